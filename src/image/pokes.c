/*
 * Changes to the kernel's code come by the ten thousand, so they share sheets: blank copies of their binary,
 * in which no byte is ever given two values.
 */
#include "image/derived.h"

#include "base/util.h"
#include "image/section.h"

enum { SHEETS_TRIED = 8, LARGEST_SPARE_ROOM = 64 << 20 };

struct rt_sheet {
    struct retread_binary *binary;
    uint8_t *bytes;
    uint64_t size;
    struct rt_space *written; /* by offset */
    struct rt_sheet *older;
};

static bool can_hold(const struct rt_sheet *sheet, uint64_t offset, const uint8_t *bytes, size_t size)
{
    struct retread_mapping range = { offset, offset + size };

    return range.end <= sheet->size && (rt_space_effect_of(sheet->written, &range) != RT_SPACE_REPLACES ||
                                        !memcmp(sheet->bytes + offset, bytes, size));
}

static struct rt_sheet *add_sheet(struct retread_image *image, struct retread_binary *original,
                                  uint64_t least_size)
{
    uint64_t whole = original->end ? original->end - original->start : original->elf.size;
    struct rt_sheet *sheet = rt_arena_alloc(&image->arena, sizeof *sheet);
    struct retread_section *blank;

    if (!sheet || !(sheet->binary = rt_image_new_binary(image, original->path, &original->recorded_id)))
        return NULL;
    sheet->binary->original = original;
    sheet->size = RT_MAX(least_size, RT_MIN(whole, (uint64_t)LARGEST_SPARE_ROOM));
    if (rt_section_blank(sheet->size, original->path, &sheet->bytes, &blank, NULL) != RETREAD_OK)
        return NULL;
    rt_binary_set_file(sheet->binary, blank);
    retread_section_release(blank);
    sheet->older = original->sheets;
    return original->sheets = sheet;
}

struct retread_binary *rt_image_add_poke(struct retread_image *image, struct retread_binary *poked,
                                         uint64_t offset, const uint8_t *bytes, size_t size)
{
    struct retread_binary *original = rt_binary_original(poked);
    struct rt_sheet *sheet = original->sheets;

    for (unsigned tried = 1; sheet && !can_hold(sheet, offset, bytes, size); tried++)
        sheet = tried < SHEETS_TRIED ? sheet->older : NULL;
    sheet = sheet ?: add_sheet(image, original, offset + size);
    if (!sheet)
        return NULL;

    struct retread_mapping range = { offset, offset + size, offset, sheet->binary };
    memcpy(sheet->bytes + offset, bytes, size);
    return rt_space_map(&sheet->written, &range, 1, &image->arena) ? sheet->binary : NULL;
}
