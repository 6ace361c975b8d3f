/* What the rules, the batches and the views all know of a frame. */
#ifndef RT_CALLSTACK_FRAME_H
#define RT_CALLSTACK_FRAME_H

#include <retread/calls.h>

enum {
    RT_DEEPEST_STACK = 1 << 22,
    RT_HUGE_STACK = 1 << 14, /* few copies of a deeper one fit in memory */
    RT_LONGEST_TAIL_CHAIN = 256,
};

/* In batches, beside enum retread_frame_flag. */
enum {
    RT_FRAME_PUBLIC_FLAGS = 0xff,
    RT_FRAME_CLIPPED_START = RETREAD_CLIPPED_START << 8,
    RT_FRAME_CLIPPED_END = RETREAD_CLIPPED_END << 8,
    RT_FRAME_INLINED = 1 << 10, /* only from rt_step_flags() */
};

/* All that marks a step's frame, in one word. */
static inline unsigned rt_step_flags(const struct retread_step *step)
{
    return step->flags | step->clipped << 8 | (step->is_inlined ? RT_FRAME_INLINED : 0);
}

/* For one of those flags. */
const char *rt_step_flag_name(unsigned flag);

enum rt_call_origin {
    RT_CALL_SEEN,
    RT_CALL_GUESSED, /* one of several suspended calls went on, and the trace does not say which */
    RT_CALL_UNSEEN,  /* it began before the trace or in a gap; its start is that of the stack around it */
};

/* The call that a frame stands for. It stays the same when the frame is suspended or changes threads. */
struct rt_frame_call {
    uint64_t start_time, start_instructions; /* those of the thread that made the call */
    uint64_t instruction_base; /* the present thread's count, minus what the call has run on all threads */
    int64_t suspended_time;    /* during which it was on no thread */
    uint32_t start_thread;     /* its index */
    uint8_t origin;            /* enum rt_call_origin */
};

#endif
