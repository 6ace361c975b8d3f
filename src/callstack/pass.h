/*
 * One pass over a flow's call stacks, for any number of views. It keeps the flow's threads and span of time.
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
    /* Runs on the calling thread afterwards, for batches in order. RETREAD_END stops the pass with success.
     */
    enum retread_status (*take)(void *context, struct rt_replay *replay, const struct rt_batch *batch,
                                void *result, struct retread_error *error);
    void (*free_result)(void *result);
    /*
     * Forgets all that it has been given. If every view can, the pass assumes that a stack which has lasted
     * long has no further callers, and starts over if it is wrong. Otherwise it first looks for them, in a
     * light pass.
     */
    void (*start_over)(void *context);
};

struct rt_pass_options {
    const struct retread_calls_options *calls; /* may be NULL */
    bool needs_time;                           /* without it, all times may be 0 */
    bool divides_by_position; /* for shards; frames then leave without entering, so only sums make sense */
    /*
     * May be NULL. With `divides_by_position`, it lets the pass decode only its own shard if it can, and is
     * filled in. Every view must be able to start over. Call rt_shard_stacks_finish() after the pass.
     */
    struct rt_shard_stacks *shard_stacks;
    bool shard_stands_alone; /* it decodes the trace before it all the same */
    bool orders_records; /* only the records of all threads are in order of time, which takes far fewer parts
                          */
    bool interleaves_threads; /* the parts of a batch are in order of time, and not one for each thread */
    /*
     * If not 0, it begins about so many checkpoints of the index before the end. The frames that are open
     * there enter first, with their true starts. It needs a flow without a span of time.
     */
    size_t last_checkpoints;
    /*
     * If not 0, it begins at the last checkpoint before which all threads together have run fewer
     * instructions than this. It needs a flow without a span of time.
     */
    uint64_t before_instructions;
};

/* How many workers a pass over the flow may have. */
size_t rt_pass_workers(const struct retread_flow *flow);

/* The flow's functions, for the calling thread. They know every id that a pass has given. NULL without
 * memory. */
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

/* With `last_checkpoints`: whether it began at the very start, and else the latest time before its beginning.
 */
bool rt_pass_is_whole(const struct rt_pass *pass, uint64_t *horizon);
/* How many instructions all threads together have run before its beginning. */
uint64_t rt_pass_skipped_instructions(const struct rt_pass *pass);

#endif
