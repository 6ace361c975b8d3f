/* Finds the block at an address, and decodes it if it is new. */
#ifndef RT_FLOW_CODE_FETCH_H
#define RT_FLOW_CODE_FETCH_H

#include "base/util.h"
#include "flow/code/code.h"

/* A unit at its address. The two have the same size. */
struct rt_region {
    uint64_t start, size;
    uint64_t bias; /* address minus offset */
    struct rt_unit *unit;
};

/* Where code comes from. A view is any number: what it maps must never change. */
struct rt_code_source {
    /* The region must outlive every use of the view. If there is none, may name the binary that is at fault.
     */
    const struct rt_region *(*find)(struct rt_code_source *source, uint64_t view, uint64_t address,
                                    struct retread_binary **lacking);
    /* May be NULL. For addresses in no region: memory that is read anew for each instruction. */
    size_t (*read)(struct rt_code_source *source, uint64_t address, uint8_t *bytes, size_t size);
};

struct rt_place {
    struct rt_block *block;
    const struct rt_region *region;
};

struct rt_fetch_failure {
    enum retread_gap_cause cause;
    uint64_t address; /* the first that is missing */
    struct retread_binary *binary;
};

enum { RT_FETCH_CACHE_BITS = 12 };

/* One for each thread. Zero it, and set `writer.code` and `source`. */
struct rt_fetcher {
    struct rt_code_writer writer;
    struct rt_code_source *source;
    struct rt_fetch_failure failure;
    /* The latest instruction from source->read. Its block has id 0. */
    struct {
        struct rt_block block;
        struct rt_unit unit;
        struct rt_region region;
        uint8_t bytes[RT_X86_LOOKAHEAD];
    } uncached;
    struct rt_fetched {
        uint64_t address, view;
        struct rt_place place;
    } cache[1 << RT_FETCH_CACHE_BITS];
};

struct rt_place rt_fetch_anew(struct rt_fetcher *fetcher, uint64_t view, enum retread_mode mode,
                              uint64_t address);

static inline struct rt_fetched *rt_fetch_slot(struct rt_fetcher *fetcher, uint64_t address)
{
    return &fetcher->cache[rt_hash(address) >> (64 - RT_FETCH_CACHE_BITS)];
}

/* NULL unless the cache has it. */
static inline const struct rt_place *rt_fetch_known(struct rt_fetcher *fetcher, uint64_t view,
                                                    enum retread_mode mode, uint64_t address)
{
    const struct rt_fetched *known = rt_fetch_slot(fetcher, address);
    bool is_it = known->address == address && known->view == view && known->place.block &&
                 known->place.block->shown.mode == mode;
    return RT_LIKELY(is_it) ? &known->place : NULL;
}

/* If the block is NULL, `failure` says why, unless `writer.out_of_memory` does. */
static inline struct rt_place rt_fetch(struct rt_fetcher *fetcher, uint64_t view, enum retread_mode mode,
                                       uint64_t address)
{
    const struct rt_place *known = rt_fetch_known(fetcher, view, mode, address);
    return known ? *known : rt_fetch_anew(fetcher, view, mode, address);
}

#endif
