#include "image/image.h"

#include "base/error.h"
#include "base/util.h"
#include "image/binary.h"

#include <inttypes.h>

enum { X86_PAGE_SIZE = 4096 };

enum retread_status retread_image_create(const struct retread_image_options *options,
                                         struct retread_image **image, struct retread_error *error)
{
    struct retread_image_options ours;
    RT_REQUIRE(image, error);
    *image = NULL;
    RT_TRY(rt_copy_options(&ours, sizeof ours, options, error));
    *image = calloc(1, sizeof **image);
    if (!*image)
        return rt_fail_memory(error);
    enum retread_status status = rt_finder_init(&(*image)->finder, &ours, error);
    if (status != RETREAD_OK)
        retread_image_destroy(RT_TAKE(*image));
    return status;
}

void retread_image_destroy(struct retread_image *image)
{
    if (!image)
        return;
    RT_EACH (binary, &image->binaries)
        rt_binary_destroy(*binary);
    RT_RELEASE(&image->binaries);
    rt_map_release(&image->binary_of_hash);
    rt_history_release(&image->history);
    rt_arena_release(&image->arena);
    rt_finder_release(&image->finder);
    free(image);
}

struct retread_binary *rt_image_new_binary(struct retread_image *image, const char *path,
                                           const struct rt_build_id *id)
{
    struct retread_binary *binary = rt_binary_create(&image->finder, path, id);
    if (binary && !RT_PUSH(&image->binaries, binary))
        rt_binary_destroy(RT_TAKE(binary));
    return binary;
}

enum retread_status retread_image_binary(struct retread_image *image, const char *path,
                                         const uint8_t *build_id, size_t build_id_size,
                                         struct retread_binary **binary, struct retread_error *error)
{
    static const uint8_t zeros[RT_BUILD_ID_MAX];
    RT_REQUIRE(image && path && binary && (build_id || !build_id_size), error);
    struct rt_build_id id = rt_build_id_of(build_id, build_id_size);
    if (memcmp(id.bytes, zeros, sizeof zeros) == 0)
        id.size = 0;

    /* Padding does not make an id another one, so its size is left out. */
    uint64_t hash = rt_hash_bytes(path, strlen(path)) ^ rt_hash_bytes(id.bytes, sizeof id.bytes);
    for (;; hash++) {
        uint64_t *slot = rt_map_insert(&image->binary_of_hash, hash);
        if (slot && !*slot)
            *slot = (uintptr_t)rt_image_new_binary(image, path, &id);
        *binary = slot ? (struct retread_binary *)*slot : NULL;
        if (!*binary)
            return rt_fail_memory(error);
        if (strcmp((*binary)->path, path) == 0 &&
            memcmp((*binary)->recorded_id.bytes, id.bytes, sizeof id.bytes) == 0)
            return RETREAD_OK;
    }
}

enum retread_status retread_image_add_binary(struct retread_image *image, const char *path,
                                             struct retread_section *section, struct retread_binary **binary,
                                             struct retread_error *error)
{
    RT_REQUIRE(image && path && section && binary, error);
    *binary = rt_image_new_binary(image, path, &(struct rt_build_id){ 0 });
    if (!*binary)
        return rt_fail_memory(error);
    rt_binary_set_file(*binary, section);
    return RETREAD_OK;
}

struct retread_binary *retread_image_binary_at(const struct retread_image *image, size_t index)
{
    return image && index < image->binaries.count ? image->binaries.items[index] : NULL;
}

static enum retread_status map_segments(struct retread_image *image, int32_t pid, uint64_t time,
                                        struct retread_binary *binary, uint64_t base,
                                        struct retread_error *error)
{
    const struct rt_elf *elf;
    RT_TRY(rt_binary_elf(binary, &elf, error));
    uint64_t lowest = UINT64_MAX;
    RT_EACH (segment, &elf->segments)
        lowest = RT_MIN(lowest, segment->address / X86_PAGE_SIZE * X86_PAGE_SIZE);

    bool has_code = false;
    RT_EACH (segment, &elf->segments) {
        if (!segment->executable || !segment->size)
            continue;
        uint64_t start = base ? base + (segment->address - lowest) : segment->address;
        struct retread_mapping mapping = { start, start + segment->size, segment->offset, binary };
        if (start < base || mapping.end < start)
            return rt_fail(error, RETREAD_ERR_ARGUMENT, "%s does not fit at 0x%" PRIx64 ": use a lower base",
                           binary->path, base);
        RT_TRY(retread_image_map(image, pid, time, &mapping, error));
        has_code = true;
    }
    if (!has_code)
        return rt_fail(error, RETREAD_ERR_FORMAT,
                       "%s has no executable segment: name a program or a shared library, not an object or "
                       "debug file",
                       binary->path);
    return RETREAD_OK;
}

enum retread_status retread_image_map_elf(struct retread_image *image, int32_t pid, uint64_t time,
                                          const char *path, uint64_t base, struct retread_error *error)
{
    RT_REQUIRE(image && path, error);
    struct retread_binary *binary = rt_image_new_binary(image, path, &(struct rt_build_id){ 0 });
    if (!binary)
        return rt_fail_memory(error);
    RT_TRY(rt_binary_set_path(binary, path, error));
    return map_segments(image, pid, time, binary, base, error);
}

enum retread_status retread_image_check(const struct retread_image *image, struct retread_error *error)
{
    RT_REQUIRE(image, error);
    return image->finder.lacked_memory ? rt_fail_memory(error) : RETREAD_OK;
}
