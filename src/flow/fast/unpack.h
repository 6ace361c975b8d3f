/* Turns a stretch of plain packets into a vector of TNT bits and an array of targets. */
#ifndef RT_FLOW_FAST_UNPACK_H
#define RT_FLOW_FAST_UNPACK_H

#include "flow/fast/states.h"
#include "packet/clock.h"
#include "packet/packet.h"

enum {
    RT_UNPACK_MOST_BYTES = 20 << 10,
    /* A byte holds at most six TNT bits, and a TIP takes at least three. Both have room for stray stores. */
    RT_UNPACK_OUTCOME_BYTES = RT_UNPACK_MOST_BYTES * 6 / 8 + 64,
    RT_UNPACK_TARGETS = RT_UNPACK_MOST_BYTES / 3 + 32,
};

/* Targets are an array of states and, this far after it, one of how many TNT bits come before each. */
enum { RT_TARGET_STATE = 0, RT_TARGET_POSITION = RT_UNPACK_TARGETS };

struct rt_unpacker {
    /* Packets that start before `limit` and end by `boundary` are read. */
    const uint8_t *at, *limit, *boundary;
    uint64_t last_ip;
    struct rt_translation *translation;
    /* If not NULL, it takes every MTC, and reading stops before one that would bring it to the deadline. */
    struct rt_clock *clock;
    const struct retread_processor *processor;
    uint64_t deadline;

    uint8_t *outcomes; /* the oldest is bit 0 of byte 0 */
    uint32_t outcome_count;
    uint32_t *targets; /* moves on */
};

typedef void rt_unpack_function(struct rt_unpacker *unpacker);

/* They give the same result, and stop at the first packet that is not TNT, TIP, PAD, MTC or CYC. */
rt_unpack_function rt_unpack_portable, rt_unpack_avx2;

/* Whether this processor has AVX2 and a fast PEXT. */
bool rt_unpack_avx2_pays(void);

/* For the vector version's odd ends: reads on to at least `until`. False if it came to a stop first. */
bool rt_unpack_some(struct rt_unpacker *unpacker, const uint8_t *until);

/* Gives the clock an MTC, unless that would bring it to the deadline. */
bool rt_unpack_mtc(struct rt_unpacker *unpacker, uint8_t payload);

#endif
