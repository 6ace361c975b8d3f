/* Bringing the bytes of sections into memory, and dropping them again. */
#include "base/error.h"
#include "base/lock.h"
#include "base/util.h"
#include "image/section_private.h"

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
    struct rt_section_source *source = section->source;
    if (rt_section_uses_mmap(section)) {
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
    if (rt_section_uses_mmap(section))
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

void rt_section_cache_release(struct retread_section_cache *cache)
{
    if (cache && --cache->references == 0)
        free(cache);
}

void retread_section_cache_destroy(struct retread_section_cache *cache)
{
    retread_section_cache_set_limit(cache, 0);
    rt_section_cache_release(cache);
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

void rt_section_unload(struct retread_section *section)
{
    RT_LOCK(&section->source->cache->lock);
    if (section->loaded)
        unload(section);
}

bool rt_section_would_stay_loaded(struct retread_section *section)
{
    struct retread_section_cache *cache = section->source->cache;
    RT_LOCK(&cache->lock);
    return !needs_loading(section) || section->loaded || memory_when_loaded(section) <= cache->limit;
}
