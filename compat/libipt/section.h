/* A range of a file, with the code that any decoder has decoded from it. Threads may share one. */
#ifndef IPT_SECTION_H
#define IPT_SECTION_H

#include <retread/section.h>

#include "base/array.h"
#include "config.h"
#include "flow/code/code.h"

#include <pthread.h>

struct ipt_section {
    _Atomic size_t references;
    struct retread_section *file;
    uint64_t offset, size; /* in the file */

    pthread_mutex_t lock; /* for the rest */
    size_t users;
    const uint8_t *bytes;             /* while it has users */
    struct rt_code *code;             /* while it has users, or its bytes stay cached */
    RT_ARRAY(struct rt_unit *) units; /* one for each part of it that an image maps */
};

/* The size is cut to the file's. `cache` may be NULL. Returns 0 or an error. */
int ipt_section_open(const char *path, uint64_t offset, uint64_t size, struct retread_section_cache *cache,
                     struct ipt_section **section);
struct ipt_section *ipt_section_retain(struct ipt_section *section);
void ipt_section_release(struct ipt_section *section);

/* A user holds a reference, and keeps the bytes and the code alive. Returns 0 or an error. */
int ipt_section_begin_use(struct ipt_section *section);
void ipt_section_end_use(struct ipt_section *section);

/* For users. `first` counts from the section's start. NULL when memory runs out. */
struct rt_unit *ipt_section_unit(struct ipt_section *section, uint64_t first, uint64_t size);

/* Drops the code if the cache has dropped the bytes. */
void ipt_section_trim(struct ipt_section *section);

#endif
