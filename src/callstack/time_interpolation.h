/*
 * From the trace's few times to a time for every call. A record's time is that of its first branch that needs
 * the trace, so a thread's blocks are held back until the next time is known, and share the span evenly.
 */
#ifndef RT_CALLSTACK_TIME_INTERPOLATION_H
#define RT_CALLSTACK_TIME_INTERPOLATION_H

#include "base/array.h"

#include <retread/flow.h>

struct rt_thread;

/* A number of blocks and their instructions, in one word. */
typedef uint32_t rt_tally;
enum { RT_TALLY_BLOCK = 1 << 16 };

/* Blocks that have been cut into runs. */
struct rt_slice_part {
    uint64_t bias;
    uint32_t count, run_count;
};

/* A zeroed one is empty. */
struct rt_slice {
    RT_ARRAY(const struct retread_block *) blocks;
    RT_ARRAY(struct rt_slice_part) parts;
    RT_ARRAY(rt_tally) tallies; /* for each part, one more than it has runs */
    uint64_t instructions;
    uint64_t until;   /* the latest time that is known */
    bool awaits_tick; /* the branch that has that time is still to come */
};

/* How the clock moves while a slice is walked. */
struct rt_pace {
    uint64_t from, until;
    uint64_t first_instruction, instructions;
    double span, step; /* of time: in all, and for one instruction */
};

static inline uint64_t rt_pace_time(const struct rt_pace *pace, uint64_t instructions)
{
    uint64_t done = instructions - pace->first_instruction;
    double passed = (double)(int64_t)done * pace->step;
    bool is_last = done == pace->instructions || passed >= pace->span;
    return is_last ? pace->until : pace->from + (uint64_t)passed;
}

void rt_slice_add(struct rt_thread *thread, const struct retread_record *record, uint64_t time);
/* Walks the blocks that were held back. They end at `time`, or at the latest one known if that is later. */
void rt_slice_finish(struct rt_thread *thread, uint64_t time);
void rt_slice_release(struct rt_slice *slice);

#endif
