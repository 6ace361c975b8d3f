/*
 * One pass over a flow's call stacks, for any number of views. They see only the threads and the window of
 * time that the flow's options select. docs/architecture.md has an example and a glossary.
 *
 *     workers: decode a chunk -> reduce it      calling thread: join      workers: replay a batch
 */
#ifndef RT_CALLSTACK_PASS_H
#define RT_CALLSTACK_PASS_H

#include "callstack/replay.h"
#include "callstack/shard_stacks.h"

/* Each function may be NULL. */
struct rt_view {
    void *context;
    /*
     * Runs on a worker, for batches in any order, and usually calls rt_replay_batch(). It adds to the state
     * of `replay->worker`, or fills in `*result`, which starts as NULL and is kept for later batches. False
     * when memory runs out.
     */
    bool (*replay)(void *context, struct rt_replay *replay, const struct rt_batch *batch, void **result);
    /* Runs on the calling thread afterwards, for batches in order. RETREAD_END stops the pass early. */
    enum retread_status (*take)(void *context, struct rt_replay *replay, const struct rt_batch *batch,
                                void *result, struct retread_error *error);
    void (*free_result)(void *result);
    /*
     * Forgets all that it has been given. If every view can, the pass assumes that a stack which has lasted
     * long has no further callers, and starts over if it is wrong. Otherwise it first looks for them in a
     * light pass, which joins the rest of the trace and shows nothing. A view that can start over must not
     * stop the pass early.
     */
    void (*start_over)(void *context);
};

struct rt_pass_options {
    const struct retread_calls_options *calls; /* may be NULL */
    bool needs_time;                           /* without it, all times may be 0 */
    /*
     * A shard then shows a range of the trace's bytes, and not some of its threads. Frames may leave without
     * having entered, so only sums make sense.
     */
    bool divides_by_position;
    /*
     * May be NULL. With `divides_by_position`, it lets the pass decode only its own shard if it can, and is
     * filled in. Every view must be able to start over. Call rt_shard_stacks_finish() after the pass.
     */
    struct rt_shard_stacks *shard_stacks;
    bool shard_stands_alone; /* the shard decodes the trace before it, and so needs no stand-ins */
    /*
     * By default a batch has one part for each thread, so events of different threads are not in order of
     * time. `interleaves_threads` begins a new part whenever the thread changes, which puts everything in
     * order. `orders_records` does so only as often as it takes to put the records in order.
     */
    bool orders_records, interleaves_threads;
    /*
     * If not 0, it begins about so many checkpoints of the index before the end. The frames that are open
     * there enter first, with their true starts. It needs a flow without a window of time.
     */
    size_t last_checkpoints;
    /*
     * If not 0, it begins at the last checkpoint before which all threads together have run fewer
     * instructions than this. It needs a flow without a window of time.
     */
    uint64_t before_instructions;
};

/* How many workers a pass over the flow may have. */
size_t rt_pass_workers(const struct retread_flow *flow);

/* The functions of every id that a pass has given, for the calling thread. NULL when memory runs out. */
struct rt_functions *rt_pass_functions(struct retread_flow *flow);

/* Rewinds the flow and makes a whole pass. */
enum retread_status rt_pass_run(struct retread_flow *flow, const struct rt_pass_options *options,
                                const struct rt_view *views, size_t view_count, struct retread_error *error);

/* The same, one batch at a time. The views must outlive the pass. */
struct rt_pass;

enum retread_status rt_pass_open(struct retread_flow *flow, const struct rt_pass_options *options,
                                 const struct rt_view *views, size_t view_count, struct rt_pass **pass,
                                 struct retread_error *error);
/* Lets the views take the next batch, which lasts until the next call. RETREAD_END after the last. */
enum retread_status rt_pass_next(struct rt_pass *pass, struct retread_error *error);
void rt_pass_close(struct rt_pass *pass);

/* Whether it began at the start of the trace. If not, `horizon` is the latest time that it has skipped. */
bool rt_pass_is_whole(const struct rt_pass *pass, uint64_t *horizon);
/* How many instructions all threads together have run before its beginning. */
uint64_t rt_pass_skipped_instructions(const struct rt_pass *pass);

#endif
