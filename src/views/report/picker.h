/*
 * A view of the pass that picks out a few calls. The workers look at every call; the calling thread gets only
 * those that were picked, in order, so it does not hold the workers up.
 */
#ifndef RT_VIEWS_REPORT_PICKER_H
#define RT_VIEWS_REPORT_PICKER_H

#include "callstack/pass.h"
#include "views/report/kept_calls.h"
#include "views/report/latencies.h"

#include <stdatomic.h>

struct rt_picked_record {
    const struct retread_record *record;
    uint64_t at;
};

/* What one thread did in one part of a batch. Its calls have the flow's ids of their functions. */
struct rt_picked_part {
    int32_t pid, tid;
    uint64_t start, end;
    uint32_t levels; /* its greatest depth + 1 */
    uint64_t ended_calls, instructions;
    const struct rt_kept_call *calls; /* that were picked, in the order in which they ended */
    const struct rt_kept_call *open;  /* at its end, from the inside out; they end there */
    const struct rt_picked_record *records;
    /* With `leaves_out_pauses`: the calls that a pause may lie within, which the latencies have not been
     * given. */
    const struct rt_kept_call *joined;
    size_t call_count, open_count, record_count, joined_count;
    const struct rt_batch_part *source;
};

struct rt_late_call {
    struct rt_kept_call call;
    int32_t tid;
};

typedef RT_ARRAY(struct rt_late_call) rt_late_calls;

/* Set the fields down to `context`, and zero the rest. */
struct rt_picker {
    bool timed; /* if not, the axis is each thread's count of instructions */
    enum rt_call_rule rule;
    _Atomic unsigned least_rank;    /* of the calls to pick; `take` may raise it */
    uint64_t from, to;              /* only calls that overlap this span are picked */
    struct rt_latencies *latencies; /* one for each worker, which gets every call; may be NULL */
    bool leaves_out_pauses;
    size_t late_room; /* so many of the last calls to end are kept, whether picked or not */
    /* RETREAD_END stops the pass. The only failure is for lack of memory. */
    enum retread_status (*take)(void *context, struct rt_functions *functions,
                                const struct rt_picked_part *part);
    void (*start_over)(void *context);
    void *context;

    RT_ARRAY(rt_late_calls) late; /* oldest first; the first may have more than are needed */
    size_t late_count;
};

struct rt_view rt_picker_view(struct rt_picker *picker);
void rt_picker_release(struct rt_picker *picker);

#endif
