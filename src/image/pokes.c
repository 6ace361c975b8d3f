/*
 * The kernel changes its own code tens of thousands of times (perf's TEXT_POKE records). The new bytes go
 * into blank copies of the binary, which many changes share. Another copy is needed only to change a byte
 * again.
 */
#include "image/derived.h"

#include "base/util.h"
#include "image/section.h"

enum { COPIES_TRIED = 8, LARGEST_SPARE_ROOM = 64 << 20 };

struct rt_patched_copy {
    struct retread_binary *binary;
    uint8_t *bytes;
    uint64_t size;
    struct rt_space *written; /* by offset */
    struct rt_patched_copy *older;
};

static bool can_hold(const struct rt_patched_copy *copy, uint64_t offset, const uint8_t *bytes, size_t size)
{
    struct retread_mapping range = { offset, offset + size };

    return range.end <= copy->size && (rt_space_effect_of(copy->written, &range) != RT_SPACE_REPLACES ||
                                       !memcmp(copy->bytes + offset, bytes, size));
}

static struct rt_patched_copy *add_copy(struct retread_image *image, struct retread_binary *original,
                                        uint64_t least_size)
{
    uint64_t whole = original->end ? original->end - original->start : original->elf.size;
    struct rt_patched_copy *copy = rt_arena_alloc(&image->arena, sizeof *copy);
    struct retread_section *blank;

    if (!copy || !(copy->binary = rt_image_new_binary(image, original->path, &original->recorded_id)))
        return NULL;
    copy->binary->original = original;
    copy->size = RT_MAX(least_size, RT_MIN(whole, (uint64_t)LARGEST_SPARE_ROOM));
    if (rt_section_blank(copy->size, original->path, &copy->bytes, &blank, NULL) != RETREAD_OK)
        return NULL;
    rt_binary_set_file(copy->binary, blank);
    retread_section_release(blank);
    copy->older = original->patched_copies;
    return original->patched_copies = copy;
}

struct retread_binary *rt_image_add_poke(struct retread_image *image, struct retread_binary *poked,
                                         uint64_t offset, const uint8_t *bytes, size_t size)
{
    struct retread_binary *original = rt_binary_original(poked);
    struct rt_patched_copy *copy = original->patched_copies;

    for (unsigned tried = 1; copy && !can_hold(copy, offset, bytes, size); tried++)
        copy = tried < COPIES_TRIED ? copy->older : NULL;
    copy = copy ?: add_copy(image, original, offset + size);
    if (!copy)
        return NULL;

    struct retread_mapping range = { offset, offset + size, offset, copy->binary };
    memcpy(copy->bytes + offset, bytes, size);
    return rt_space_map(&copy->written, &range, 1, &image->arena) ? copy->binary : NULL;
}
