/* One decoder's view of its image: the code source of its stepper. */
#ifndef IPT_MEMORY_H
#define IPT_MEMORY_H

#include "flow/code/fetch.h"
#include "image.h"

/* A section that the decoder uses, with its right to add to that section's code. */
struct ipt_lease {
    struct ipt_section *section;
    struct rt_code_writer writer;
};

struct ipt_region {
    struct rt_region region;
    struct ipt_region *next;
    size_t lease;
    int isid;
};

struct ipt_memory {
    struct rt_code_source source;
    struct pt_image *image;
    uint64_t changes_seen;
    struct pt_asid asid;

    int error;                  /* why the latest fetch failed, if not for lack of a mapping */
    size_t first_piece;         /* how many bytes the latest fetch got from its first section or read */
    struct ipt_region *regions; /* of this view, the most recently found first */
    RT_ARRAY(struct ipt_lease) leases;
    size_t writing; /* the lease whose writer the fetcher has, if there is any */

    struct pt_image default_image;
    struct rt_fetcher fetcher;
};

/* It must be zeroed. */
void ipt_memory_init(struct ipt_memory *memory);
void ipt_memory_release(struct ipt_memory *memory);

static inline bool ipt_memory_has_changed(const struct ipt_memory *memory)
{
    return memory->changes_seen != memory->image->changes;
}

/* Makes ipt_memory_has_changed() true, for a new image or address space. */
static inline void ipt_memory_mark_changed(struct ipt_memory *memory)
{
    memory->changes_seen = memory->image->changes - 1;
}

/* Starts a new view. No block or region of an earlier one may be used again. */
void ipt_memory_refresh(struct ipt_memory *memory);

/* NULL for memory that came from the callback. */
static inline const struct ipt_region *ipt_region_of(const struct ipt_memory *memory,
                                                     const struct rt_region *region)
{
    return region == &memory->fetcher.uncached.region ? NULL : (const struct ipt_region *)region;
}

/* Each section has a graph of its own, so the fetcher must be told which one it may have to extend. */
void ipt_memory_write_to(struct ipt_memory *memory, const struct ipt_region *region);

#endif
