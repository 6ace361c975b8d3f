/*
 * Lets a shard follow call stacks without the trace before it. Its first thread gets a stand-in frame for the
 * callers that it does not know, and above that the base frame, of the function that is running. Each return
 * or tail call of the base frame begins a segment with a new stand-in. The shard before this one tells what
 * its last thread's stack was, so whoever merges them can work out what each stand-in stands for.
 *
 * If the rules need more than that, as for a longjmp or a gap, the pass starts over from the start of the
 * trace.
 */
#ifndef RT_CALLSTACK_SHARD_STACKS_H
#define RT_CALLSTACK_SHARD_STACKS_H

#include "callstack/batch.h"

struct rt_join;

enum rt_segment_end {
    RT_SEGMENT_RETURNS,
    RT_SEGMENT_JUMPS,         /* a tail call, to the function of the next segment */
    RT_SEGMENT_JUMPS_TO_BIND, /* the same, to the dynamic linker's resolver */
    RT_SEGMENT_LEAVES_PART,   /* a jump back to the function that the part was split from */
    RT_SEGMENT_ENDS_STACK,
    RT_SEGMENT_GOES_ON, /* in the next shard, with the last frames above it */
};

struct rt_shard_frame {
    uint32_t function;
    bool is_tail, forwards;
    uint64_t site, return_address;
};

struct rt_base_segment {
    uint32_t stand_in;
    enum rt_segment_end end;
    struct rt_shard_frame base; /* at that end; its `return_address` is where control went */
    /* `base` is a cold part of a function that is not known. It has no frame, and the stand-in includes that
     * function. */
    bool is_in_part;
};

/* A zeroed one is empty. */
struct rt_shard_stacks {
    RT_ARRAY(struct rt_base_segment) segments;
    /* The stack of the thread whose stream goes on in the next shard, from the outside in. */
    bool has_last_frames;
    RT_ARRAY(struct rt_shard_frame) last_frames;

    /* Only during the pass. */
    bool is_relative;                     /* it skips the trace before the shard, and uses stand-ins */
    struct rt_thread *first_thread;       /* whose stream began in an earlier shard */
    uint32_t first_stream, last_stream;   /* the second is UINT32_MAX if none goes on */
    struct rt_outer_frames *outer_frames; /* around the last frames, from `revealed` on */
    size_t revealed;
};

void rt_shard_stacks_release(struct rt_shard_stacks *stacks);

/* For a join that has such stacks: before and after each item. */
void rt_shard_begin_item(struct rt_join *join, const struct rt_chunk *chunk);
void rt_shard_end_item(struct rt_join *join, const struct rt_chunk *chunk, bool ends_chunk);
/* Before the threads end. */
void rt_shard_begin_end(struct rt_join *join);
/* After the last batch. False when memory runs out. */
bool rt_shard_stacks_finish(struct rt_shard_stacks *stacks);

/* For the rules of any join. */

/* The rules are about to need the trace before the shard. A relative pass then starts over. */
void rt_shard_needs_past(struct rt_thread *thread) __attribute__((cold, noinline));
/* A stack has begun that may have outer frames. */
void rt_shard_begin_unrooted_stack(struct rt_thread *thread);
/* The stack is about to end. */
void rt_shard_end_stack(struct rt_thread *thread);

/* Whether the call that the next return ends is the base frame's. */
bool rt_shard_is_at_base(const struct rt_thread *thread);
/* The base frame returns or jumps to the arrival. */
void rt_shard_leave_base(struct rt_thread *thread, const struct rt_arrival *arrival, bool returns);

#endif
