#include "image/section.h"

#include "base/error.h"
#include "base/lock.h"
#include "base/util.h"
#include "image/file.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/queue.h>

/* A section that was given no cache has one of its own, with a limit of 0. */
struct retread_section_cache {
    atomic_size_t references;
    pthread_mutex_t lock; /* also guards the changing part of each of its sections */
    uint64_t limit, memory;
    TAILQ_HEAD(, retread_section) idle; /* loaded but not mapped, the least recently used first */
};

/* What a section and its slices are cut from: a file, or the caller's memory. */
struct source {
    atomic_size_t references;
    struct rt_file file;
    enum retread_section_backing backing;
    const uint8_t *memory;
    void (*release)(void *bytes);
    size_t own_pages; /* the size of `memory`, if we mapped it */
    struct retread_section_cache *cache;
};

struct retread_section {
    atomic_size_t references;
    struct source *source;
    uint64_t offset, size;

    uint8_t *loaded;
    size_t maps;
    TAILQ_ENTRY(retread_section) link;
};

static const uint8_t no_bytes[1];

static bool needs_loading(const struct retread_section *section)
{
    return section->size && !section->source->memory;
}

static uint64_t memory_when_loaded(const struct retread_section *section)
{
    uint64_t page = getpagesize();
    if (section->source->backing == RETREAD_SECTION_READ)
        return section->size;
    return (section->offset % page + section->size + page - 1) / page * page;
}

static enum retread_status load(struct retread_section *section, struct retread_error *error)
{
    struct source *source = section->source;
    if (source->backing == RETREAD_SECTION_MMAP) {
        RT_TRY(rt_file_map(&source->file, section->offset, section->size, false, &section->loaded, error));
    } else {
        RT_AUTO_FREE uint8_t *bytes = malloc(section->size);
        if (!bytes)
            return rt_fail_memory(error);
        RT_TRY(rt_file_read(&source->file, section->offset, bytes, section->size, error));
        section->loaded = RT_TAKE(bytes);
    }
    source->cache->memory += memory_when_loaded(section);
    return RETREAD_OK;
}

static void unload(struct retread_section *section)
{
    struct retread_section_cache *cache = section->source->cache;
    if (!section->maps)
        TAILQ_REMOVE(&cache->idle, section, link);
    if (section->source->backing == RETREAD_SECTION_MMAP)
        rt_file_unmap(section->loaded, section->size);
    else
        free(section->loaded);
    section->loaded = NULL;
    cache->memory -= memory_when_loaded(section);
}

static void trim(struct retread_section_cache *cache)
{
    while (cache->memory > cache->limit && !TAILQ_EMPTY(&cache->idle))
        unload(TAILQ_FIRST(&cache->idle));
}

enum retread_status retread_section_cache_create(uint64_t limit, struct retread_section_cache **cache,
                                                 struct retread_error *error)
{
    RT_REQUIRE(cache, error);
    *cache = malloc(sizeof **cache);
    if (!*cache)
        return rt_fail_memory(error);
    **cache =
        (struct retread_section_cache){ .references = 1, .lock = PTHREAD_MUTEX_INITIALIZER, .limit = limit };
    TAILQ_INIT(&(*cache)->idle);
    return RETREAD_OK;
}

static void release_cache(struct retread_section_cache *cache)
{
    if (cache && --cache->references == 0)
        free(cache);
}

void retread_section_cache_destroy(struct retread_section_cache *cache)
{
    retread_section_cache_set_limit(cache, 0);
    release_cache(cache);
}

void retread_section_cache_set_limit(struct retread_section_cache *cache, uint64_t limit)
{
    if (!cache)
        return;
    RT_LOCK(&cache->lock);
    cache->limit = limit;
    trim(cache);
}

uint64_t retread_section_cache_memory(struct retread_section_cache *cache)
{
    if (!cache)
        return 0;
    RT_LOCK(&cache->lock);
    return cache->memory;
}

static void release_source(struct source *source)
{
    if (!source || --source->references)
        return;
    if (source->release)
        source->release((void *)source->memory);
    if (source->own_pages)
        rt_file_unmap((uint8_t *)source->memory, source->own_pages);
    rt_file_release(&source->file);
    release_cache(source->cache);
    free(source);
}

static void release_source_at(struct source **source)
{
    release_source(*source);
}

#define AUTO_RELEASE __attribute__((cleanup(release_source_at)))

static enum retread_status create_source(struct retread_section_cache *cache, struct source **source,
                                         struct retread_error *error)
{
    *source = malloc(sizeof **source);
    if (!*source)
        return rt_fail_memory(error);
    **source = (struct source){ .references = 1, .file.fd = -1, .cache = cache };
    if (!cache)
        return retread_section_cache_create(0, &(*source)->cache, error);
    cache->references++;
    return RETREAD_OK;
}

static enum retread_status cut(struct source *source, uint64_t offset, uint64_t size,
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
    AUTO_RELEASE struct source *source = NULL;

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
    AUTO_RELEASE struct source *source = NULL;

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
    {
        RT_LOCK(&section->source->cache->lock);
        if (section->loaded)
            unload(section);
    }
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

uint64_t retread_section_memory(struct retread_section *section)
{
    if (!section)
        return 0;
    RT_LOCK(&section->source->cache->lock);
    return section->loaded ? memory_when_loaded(section) : 0;
}

enum retread_status retread_section_map(struct retread_section *section, const uint8_t **bytes,
                                        uint64_t *size, struct retread_error *error)
{
    RT_REQUIRE(section && bytes && size, error);
    struct retread_section_cache *cache = section->source->cache;
    RT_LOCK(&cache->lock);

    if (!needs_loading(section)) {
        *bytes = section->size ? section->source->memory + section->offset : no_bytes;
    } else {
        if (!section->loaded)
            RT_TRY(load(section, error));
        else if (!section->maps)
            TAILQ_REMOVE(&cache->idle, section, link);
        *bytes = section->loaded;
    }
    *size = section->size;
    section->maps++;
    trim(cache);
    return RETREAD_OK;
}

enum retread_status retread_section_unmap(struct retread_section *section, struct retread_error *error)
{
    RT_REQUIRE(section, error);
    struct retread_section_cache *cache = section->source->cache;
    RT_LOCK(&cache->lock);

    if (!section->maps)
        return rt_fail(error, RETREAD_ERR_NOT_MAPPED, "%s is unmapped more often than it was mapped",
                       section->source->file.name);
    if (--section->maps || !section->loaded)
        return RETREAD_OK;
    TAILQ_INSERT_TAIL(&cache->idle, section, link);
    /* One that can never fit must not push out all the others first. */
    if (memory_when_loaded(section) > cache->limit)
        unload(section);
    trim(cache);
    return RETREAD_OK;
}

static bool would_stay_loaded(struct retread_section *section)
{
    struct retread_section_cache *cache = section->source->cache;
    RT_LOCK(&cache->lock);
    return !needs_loading(section) || section->loaded || memory_when_loaded(section) <= cache->limit;
}

enum retread_status retread_section_read(struct retread_section *section, uint64_t offset, void *buffer,
                                         size_t size, size_t *copied, struct retread_error *error)
{
    RT_REQUIRE(section && buffer && copied, error);
    *copied = 0;
    if (offset >= section->size)
        return fail_past_end(section->source->file.name, offset, section->size, error);
    size = RT_MIN(size, section->size - offset);

    if (would_stay_loaded(section)) {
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

enum retread_status rt_section_copy(struct retread_section *section, uint8_t **bytes,
                                    struct retread_error *error)
{
    struct source *source = section->source;
    if (!source->memory && source->backing == RETREAD_SECTION_MMAP)
        return rt_file_map(&source->file, section->offset, section->size, true, bytes, error);

    uint8_t *pages = blank_pages(section->size);
    if (!pages)
        return rt_fail_memory(error);
    size_t copied;
    enum retread_status status = retread_section_read(section, 0, pages, section->size, &copied, error);
    if (status == RETREAD_OK)
        *bytes = pages;
    else
        rt_file_unmap(pages, section->size);
    return status;
}
