/*
 * Unpacking turns a run of plain packets (TNT, TIP, PAD, MTC and CYC) into three arrays that a lane can
 * index: the TNT bits, the TIPs and the timing packets.
 */
#ifndef RT_FLOW_FAST_UNPACK_H
#define RT_FLOW_FAST_UNPACK_H

#include "flow/fast/code_ids.h"
#include "packet/packet.h"

enum {
    RT_UNPACK_MOST_BYTES = 8 << 10,
    RT_LONGEST_PLAIN_PACKET = 9,
    /* A byte holds at most six TNT bits, and a TIP takes at least three. Both have room for stray stores. */
    RT_UNPACK_TNT_BYTES = RT_UNPACK_MOST_BYTES * 6 / 8 + 64,
    RT_UNPACK_TIPS = RT_UNPACK_MOST_BYTES / 3 + 38,
};

_Static_assert(8 * RT_UNPACK_TNT_BYTES < 1 << RT_TIP_SHIFT, "an amount of trace fits in one number");

/* The fields of a TIP lie in parallel arrays, at these distances from a pointer to the first. */
enum {
    RT_TIP_CODE_ID = 0,                 /* of its target */
    RT_TIP_POSITION = RT_UNPACK_TIPS,   /* how many TNT bits come before it */
    RT_TIP_OFFSET = 2 * RT_UNPACK_TIPS, /* of its packet, from the unpacker's start */
    RT_TIP_SOURCE = 3 * RT_UNPACK_TIPS, /* left to the lane: the block id of an indirect jump or call, or 0 */
};

/* An MTC or a CYC packet. */
struct rt_tick {
    uint32_t trace_before; /* see RT_TIP_SHIFT */
    uint32_t offset;       /* from the unpacker's start */
    uint64_t tsc;          /* left to the lane: the time after it */
};

/* Set the fields down to `lists_cyc`, and zero the counts. */
struct rt_unpacker {
    /*
     * Packets that start before `limit` and end by `boundary` are read. RT_LONGEST_PLAIN_PACKET bytes after
     * `limit` must be readable.
     */
    const uint8_t *start, *at, *limit, *boundary;
    uint64_t last_ip;
    struct rt_translation *translation;
    bool lists_mtc, lists_cyc; /* the second needs the first */

    uint32_t tnt_count, tip_count, tick_count;
    uint8_t tnt_bits[RT_UNPACK_TNT_BYTES]; /* the oldest is bit 0 of byte 0 */
    uint32_t tips[4 * RT_UNPACK_TIPS];
    uint64_t unknown_targets[RT_UNPACK_TIPS];       /* the address of each TIP whose code id is unknown */
    struct rt_tick ticks[RT_UNPACK_MOST_BYTES + 8]; /* with room for stray stores */
};

typedef void rt_unpack_function(struct rt_unpacker *unpacker);

/* They give the same result, and stop at the first packet that is not plain. */
rt_unpack_function rt_unpack_portable, rt_unpack_avx2, rt_unpack_avx512;

/* Whether this processor has what they need. Some with AVX2 have a PEXT that is too slow. */
bool rt_unpack_avx2_pays(void);
bool rt_unpack_avx512_pays(void);

/* For what the vector versions leave: reads on to at least `until`. False if it came to a stop first. */
bool rt_unpack_some(struct rt_unpacker *unpacker, const uint8_t *until);

/* Sets the code id of a TIP. `hints` are those of the translator. */
RT_INLINE void rt_unpack_target(struct rt_unpacker *unpacker, struct rt_translation *translation,
                                const uint8_t *hints, size_t tip, uint64_t address)
{
    uint32_t *code_id = &unpacker->tips[tip + RT_TIP_CODE_ID];

    if (RT_LIKELY(rt_code_id_by_hint(translation, hints, address, code_id)))
        return;
    *code_id = rt_code_id_look_up(translation, address);
    if (*code_id == RT_CODE_ID_UNKNOWN)
        unpacker->unknown_targets[tip] = address;
}

static inline uint32_t rt_trace_amount(uint32_t tips, uint32_t tnt_bits)
{
    return tips << RT_TIP_SHIFT | tnt_bits;
}

#endif
