/* What section.c and section_cache.c share. */
#ifndef RT_IMAGE_SECTION_PRIVATE_H
#define RT_IMAGE_SECTION_PRIVATE_H

#include <retread/section.h>

#include "image/file.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

/* A section that was given no cache has one of its own, with a limit of 0. */
struct retread_section_cache {
    atomic_size_t references;
    pthread_mutex_t lock; /* also guards the changing part of each of its sections */
    uint64_t limit, memory;
    TAILQ_HEAD(, retread_section) idle; /* loaded but not mapped, the least recently used first */
};

/* What a section and its slices are cut from: a file, or the caller's memory. */
struct rt_section_source {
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
    struct rt_section_source *source;
    uint64_t offset, size;

    uint8_t *loaded;
    size_t maps;
    TAILQ_ENTRY(retread_section) link;
};

void rt_section_cache_release(struct retread_section_cache *cache);

/* Gives its memory back, whether or not it is mapped. */
void rt_section_unload(struct retread_section *section);

/* Whether its bytes would still be in memory after a map and an unmap. */
bool rt_section_would_stay_loaded(struct retread_section *section);

/* A small one is read, because a process may have only about 65,000 mappings and `perf inject` writes a file
 * for each JIT function. */
static inline bool rt_section_uses_mmap(const struct retread_section *section)
{
    enum { LARGEST_READ = 8 << 10 };
    return section->source->backing == RETREAD_SECTION_MMAP && section->size > LARGEST_READ;
}

#endif
