/* Turns a stretch of plain packets into a vector of TNT bits, an array of TIP targets and one of times. */
#ifndef RT_FLOW_FAST_UNPACK_H
#define RT_FLOW_FAST_UNPACK_H

#include "flow/fast/code_ids.h"
#include "packet/clock.h"
#include "packet/packet.h"

enum {
    RT_UNPACK_MOST_BYTES = 17 << 10,
    /* A byte holds at most six TNT bits, and a TIP takes at least three. Both have room for stray stores. */
    RT_UNPACK_TNT_BYTES = RT_UNPACK_MOST_BYTES * 6 / 8 + 64,
    RT_UNPACK_TIPS = RT_UNPACK_MOST_BYTES / 3 + 32,
    RT_UNPACK_TICKS = RT_UNPACK_MOST_BYTES / 2 + 32,
};

_Static_assert(8 * RT_UNPACK_TNT_BYTES < 1 << RT_TIP_SHIFT, "an amount of trace fits in one number");

/* TIP targets are an array of code ids and, this far after it, one of how many TNT bits come before each. */
enum { RT_TIP_CODE_ID = 0, RT_TIP_POSITION = RT_UNPACK_TIPS };

/* An MTC or a CYC packet that moved the clock. */
struct rt_tick {
    uint32_t trace_before; /* see RT_TIP_SHIFT */
    uint64_t tsc;
};

struct rt_unpacker {
    /* Packets that start before `limit` and end by `boundary` are read. */
    const uint8_t *at, *limit, *boundary;
    uint64_t last_ip;
    struct rt_translation *translation;
    /* If not NULL, it takes every MTC, and reading stops before one that would bring it to the deadline. */
    struct rt_clock *clock;
    const struct retread_processor *processor;
    uint64_t deadline;

    uint8_t *tnt_bits; /* the oldest is bit 0 of byte 0 */
    uint32_t tnt_count;
    const uint32_t *first_tip;
    uint32_t *tip_targets; /* moves on */
    /* If not NULL: the last tick so far, which moves on. The clock then takes CYC packets too. */
    struct rt_tick *tick;
};

typedef void rt_unpack_function(struct rt_unpacker *unpacker);

/* They give the same result, and stop at the first packet that is not TNT, TIP, PAD, MTC or CYC. */
rt_unpack_function rt_unpack_portable, rt_unpack_avx2;

/* Whether this processor has AVX2 and a fast PEXT. */
bool rt_unpack_avx2_pays(void);

/* For the vector version's odd ends: reads on to at least `until`. False if it came to a stop first. */
bool rt_unpack_some(struct rt_unpacker *unpacker, const uint8_t *until);

/* Gives the clock the MTC or CYC at `packet`. False, with nothing done, if that would reach the deadline. */
bool rt_unpack_time(struct rt_unpacker *unpacker, const uint8_t *packet, uint32_t trace_before);

#endif
