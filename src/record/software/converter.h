/* From one thread's raw trace (see protocol.h) to PT. The program may have damaged it, so it is checked. */
#ifndef RT_RECORD_SOFTWARE_CONVERTER_H
#define RT_RECORD_SOFTWARE_CONVERTER_H

#include "record/software/clock.h"
#include "record/software/encoder.h"
#include "record/software/protocol.h"
#include "record/software/shadow_stack.h"

enum {
    RT_MOST_CONVERTED = 16 * RT_RAW_CHUNK, /* more than any chunk gives */
    RT_MOST_ENDING = 128 << 10,            /* the same for rt_converter_stop() and rt_converter_restart() */
    RT_REMEMBERED_FORKS = 8,
    RT_RAW_READ_AHEAD =
        4096, /* the trace comes from another core's cache, too late for a processor's own prefetch */
};

struct rt_converter_options {
    const struct rt_tsc_clock *clock;
    enum retread_timing timing;
    uint64_t psb_period;
    uint64_t start_time;   /* no packet is dated earlier */
    bool is_for_snapshots; /* or for anything else that needs all open calls */
    bool is_portable;      /* use no instructions that need a run-time check */
};

struct rt_converter {
    struct rt_converter_options options;
    struct rt_pt_encoder encoder;
    struct rt_shadow_stack callers;

    uint64_t ip;                   /* the instruction that runs next, as of the last event */
    uint64_t calls_without_packet; /* the direct calls since a decoder last learnt where the thread is */
    uint8_t *last_tip;             /* in the output, if nothing has been written after it */
    int64_t until_psb;             /* bytes */
    uint8_t *counted;              /* how much of the output `until_psb` takes into account */

    /* The owner sets these: when the process's code last changed, and when a mapping last did. */
    uint64_t code_time, mapping_time;
    struct rt_repeats *repeats; /* the owner may set it too, to save time: see repeats.h */

    uint64_t resume_time; /* as the trace shows it */
    int32_t open_syscall; /* RT_RAW_NO_SYSCALL if there is none */
    int32_t fatal_signal;
    uint64_t handler_caller; /* the instruction at which a signal came, until its handler starts */
    bool has_started, has_left;
    uint8_t native_cause;            /* why it has left */
    bool is_damaged, has_lost_track; /* ever, and now */

    /* For snapshots: the calls that were open at the latest system calls that may have forked. */
    struct {
        uint64_t time;
        rt_shadow_frames calls;
    } forks[RT_REMEMBERED_FORKS];
    uint64_t fork_count;
};

/* False when memory runs out. Release it in any case. */
bool rt_converter_init(struct rt_converter *converter, const struct rt_converter_options *options);
void rt_converter_release(struct rt_converter *converter);

/* These three write at `out`, and return the end of what they wrote. */

/* Whole records of one chunk. 64 bytes after them must be readable. */
uint8_t *rt_convert(struct rt_converter *converter, const uint8_t *raw, size_t size, uint8_t *out);
/* Ends the trace at the last event, as a processor does when it is stopped from outside. */
uint8_t *rt_converter_stop(struct rt_converter *converter, uint8_t *out);
/* Goes on after that, from a PSB. */
uint8_t *rt_converter_restart(struct rt_converter *converter, bool was_running, uint8_t *out);

/* Gives a child the calls that were open when its parent forked, just after `time`. */
void rt_converter_inherit(struct rt_converter *child, const struct rt_converter *parent, uint64_t time);

/* branches.c: converts records up to the first that is no branch, and returns its place, or at least `end`.
 */
const uint8_t *rt_convert_branches(struct rt_converter *converter, const uint8_t *raw, const uint8_t *end);

static inline uint64_t rt_raw_return_address(const uint8_t *call)
{
    enum { SIZE = sizeof(((struct rt_raw_call *)0)->return_address) };
    return rt_load(call + offsetof(struct rt_raw_call, return_address), 8) & ((1ULL << 8 * SIZE) - 1);
}

bool rt_has_fast_bit_instructions(void);

#endif
