/*
 * The pipeline decodes and reduces chunks on all of a flow's threads, and hands them to the calling thread in
 * the order of their start times. That thread works too whenever it waits. With one job, there is no other.
 */
#ifndef RT_FLOW_PIPELINE_H
#define RT_FLOW_PIPELINE_H

#include "flow/fast/chunk_decoder.h"

/* A worker is known by its number, from 0 for the calling thread up to rt_pipeline_jobs(). */
struct rt_pipeline_setup {
    struct retread_flow *flow;      /* sets the number of jobs, is told the progress, and can be cancelled */
    struct retread_flow *selection; /* whose threads are kept; NULL for `flow` */
    struct rt_decoding decoding;
    struct rt_chunk_choice choice;
    bool only_counts; /* chunks inside the span of time are only counted, and the order does not matter */
    const struct rt_pipeline_position *start; /* NULL for the beginning */
    uint64_t needed_until; /* if not 0: chunks from this time on are decoded only when they are asked for */

    void *context;
    /* May be NULL. Gives what divides the memo's walks into runs on this worker. */
    struct rt_run_cutter *(*cutter)(void *context, size_t worker);
    /* May be NULL. Runs on a worker, for each chunk that has marks. False when memory runs out. */
    bool (*reduce)(void *context, struct rt_chunk *chunk, struct rt_chunk_decoder *decoder, size_t worker);
    /* May be NULL. `reduced` stays with a chunk for its next use, until this is called. */
    void (*free_reduced)(void *reduced);
};

/*
 * Where a pipeline can go on. It first gives the chunks whose numbers are in `again`, which the merge had
 * begun but not finished, and then those that `ranges` hold.
 */
struct rt_pipeline_position {
    RT_ARRAY(uint64_t) again;
    rt_stream_ranges ranges;
};

struct rt_pipeline;

/* How many workers a pipeline of this flow may have. */
size_t rt_pipeline_jobs(const struct retread_flow *flow);

enum retread_status rt_pipeline_open(const struct rt_pipeline_setup *setup, struct rt_pipeline **pipeline,
                                     struct retread_error *error);
/* Stops the workers. Tasks that have not begun never run. Chunks stay valid until it is closed. */
void rt_pipeline_stop(struct rt_pipeline *pipeline);
/* Every chunk that was taken must have been released. */
void rt_pipeline_close(struct rt_pipeline *pipeline);

/* The stream and the start time of the chunk that comes next. False after the last. */
bool rt_pipeline_peek(struct rt_pipeline *pipeline, uint32_t *stream, uint64_t *time);
/* The next chunk, with one reference. RETREAD_END after the last. */
enum retread_status rt_pipeline_take(struct rt_pipeline *pipeline, struct rt_chunk **chunk,
                                     struct retread_error *error);
/* The same for the next part of a chunk that has a `rest`. */
enum retread_status rt_pipeline_take_rest(struct rt_pipeline *pipeline, struct rt_chunk *before,
                                          struct rt_chunk **chunk, struct retread_error *error);
/* Only the calling thread counts references. */
void rt_pipeline_release(struct rt_pipeline *pipeline, struct rt_chunk *chunk);

/* Takes every chunk and every part in turn, and shows it to `visit`, which may be NULL. */
enum retread_status rt_pipeline_visit(struct rt_pipeline *pipeline,
                                      void (*visit)(void *context, const struct rt_chunk *chunk),
                                      void *context, struct retread_error *error);

/* Copies the ranges of the chunks that have not been taken. False when memory runs out. */
bool rt_pipeline_save_ranges(const struct rt_pipeline *pipeline, rt_stream_ranges *ranges);

/* After rt_pipeline_stop(): a worker's decoder, or NULL if it has none. */
struct rt_chunk_decoder *rt_pipeline_decoder(const struct rt_pipeline *pipeline, size_t worker);

/* Other work for the same threads, which they prefer to decoding. */
struct rt_task {
    void (*run)(struct rt_task *task, size_t worker);
    struct rt_task *next;
    _Atomic bool is_done;
};

void rt_pipeline_post(struct rt_pipeline *pipeline, struct rt_task *task);
enum retread_status rt_pipeline_await(struct rt_pipeline *pipeline, struct rt_task *task,
                                      struct retread_error *error);

#endif
