/* Opening, slicing and releasing sections. */
#include "image/section.h"

#include "base/error.h"
#include "base/util.h"
#include "image/section_private.h"

#include <inttypes.h>
#include <sys/mman.h>

static void release_source(struct rt_section_source *source)
{
    if (!source || --source->references)
        return;
    if (source->release)
        source->release((void *)source->memory);
    if (source->own_pages)
        rt_file_unmap((uint8_t *)source->memory, source->own_pages);
    rt_file_release(&source->file);
    rt_section_cache_release(source->cache);
    free(source);
}

static void release_source_at(struct rt_section_source **source)
{
    release_source(*source);
}

#define AUTO_RELEASE __attribute__((cleanup(release_source_at)))

static enum retread_status create_source(struct retread_section_cache *cache,
                                         struct rt_section_source **source, struct retread_error *error)
{
    *source = malloc(sizeof **source);
    if (!*source)
        return rt_fail_memory(error);
    **source = (struct rt_section_source){ .references = 1, .file.fd = -1, .cache = cache };
    if (!cache)
        return retread_section_cache_create(0, &(*source)->cache, error);
    cache->references++;
    return RETREAD_OK;
}

static enum retread_status cut(struct rt_section_source *source, uint64_t offset, uint64_t size,
                               struct retread_section **section, struct retread_error *error)
{
    *section = malloc(sizeof **section);
    if (!*section)
        return rt_fail_memory(error);
    **section = (struct retread_section){ .references = 1, .source = source, .offset = offset, .size = size };
    source->references++;
    return RETREAD_OK;
}

static enum retread_status fail_past_end(const char *name, uint64_t offset, uint64_t size,
                                         struct retread_error *error)
{
    return rt_fail_at(error, RETREAD_ERR_NOT_MAPPED, offset,
                      "%s has no byte at offset 0x%" PRIx64 ": its size is 0x%" PRIx64, name, offset, size);
}

static enum retread_status open_file(const char *name, int fd, const struct retread_section_options *given,
                                     struct retread_section **section, struct retread_error *error)
{
    struct retread_section_options options;
    AUTO_RELEASE struct rt_section_source *source = NULL;

    *section = NULL;
    RT_TRY(rt_copy_options(&options, sizeof options, given, error));
    RT_REQUIRE(options.backing == RETREAD_SECTION_MMAP || options.backing == RETREAD_SECTION_READ, error);
    RT_TRY(create_source(options.cache, &source, error));
    RT_TRY(rt_file_init(&source->file, name, fd, error));
    source->backing = options.backing;

    uint64_t file_size = source->file.identity.st_size;
    if (options.offset && options.offset >= file_size)
        return fail_past_end(name, options.offset, file_size, error);
    uint64_t rest = file_size - options.offset;
    return cut(source, options.offset, options.length ? RT_MIN(options.length, rest) : rest, section, error);
}

enum retread_status retread_section_open(const char *path, const struct retread_section_options *options,
                                         struct retread_section **section, struct retread_error *error)
{
    RT_REQUIRE(path && section, error);
    return open_file(path, -1, options, section, error);
}

enum retread_status retread_section_open_fd(int fd, const char *name,
                                            const struct retread_section_options *options,
                                            struct retread_section **section, struct retread_error *error)
{
    RT_REQUIRE(fd >= 0 && name && section, error);
    return open_file(name, fd, options, section, error);
}

enum retread_status retread_section_open_memory(const void *bytes, size_t size, void (*release)(void *bytes),
                                                const char *name, struct retread_section **section,
                                                struct retread_error *error)
{
    AUTO_RELEASE struct rt_section_source *source = NULL;

    RT_REQUIRE(bytes && name && section, error);
    *section = NULL;
    RT_TRY(create_source(NULL, &source, error));
    source->memory = bytes;
    source->file.name = strdup(name);
    if (!source->file.name)
        return rt_fail_memory(error);
    RT_TRY(cut(source, 0, size, section, error));
    source->release = release;
    return RETREAD_OK;
}

enum retread_status retread_section_slice(struct retread_section *whole, uint64_t offset, uint64_t size,
                                          struct retread_section **section, struct retread_error *error)
{
    RT_REQUIRE(whole && section, error);
    *section = NULL;
    if (offset > whole->size || size > whole->size - offset)
        return fail_past_end(whole->source->file.name, RT_MAX(offset, whole->size), whole->size, error);
    return cut(whole->source, whole->offset + offset, size, section, error);
}

struct retread_section *retread_section_retain(struct retread_section *section)
{
    if (section)
        section->references++;
    return section;
}

void retread_section_release(struct retread_section *section)
{
    if (!section || --section->references)
        return;
    rt_section_unload(section);
    release_source(section->source);
    free(section);
}

const char *retread_section_name(const struct retread_section *section)
{
    return section ? section->source->file.name : NULL;
}

uint64_t retread_section_size(const struct retread_section *section)
{
    return section ? section->size : 0;
}

enum retread_status retread_section_read(struct retread_section *section, uint64_t offset, void *buffer,
                                         size_t size, size_t *copied, struct retread_error *error)
{
    RT_REQUIRE(section && buffer && copied, error);
    *copied = 0;
    if (offset >= section->size)
        return fail_past_end(section->source->file.name, offset, section->size, error);
    size = RT_MIN(size, section->size - offset);

    if (rt_section_would_stay_loaded(section)) {
        const uint8_t *bytes = NULL;
        uint64_t all;
        RT_TRY(retread_section_map(section, &bytes, &all, error));
        memcpy(buffer, bytes + offset, size);
        RT_TRY(retread_section_unmap(section, error));
    } else {
        RT_TRY(rt_file_read(&section->source->file, section->offset + offset, buffer, size, error));
    }
    *copied = size;
    return RETREAD_OK;
}

static uint8_t *blank_pages(size_t size)
{
    void *pages =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

enum retread_status rt_section_blank(uint64_t size, const char *name, uint8_t **bytes,
                                     struct retread_section **section, struct retread_error *error)
{
    *bytes = blank_pages(size);
    if (!*bytes)
        return rt_fail_memory(error);
    enum retread_status status = retread_section_open_memory(*bytes, size, NULL, name, section, error);
    if (status == RETREAD_OK)
        (*section)->source->own_pages = size;
    else
        rt_file_unmap(*bytes, size);
    return status;
}
