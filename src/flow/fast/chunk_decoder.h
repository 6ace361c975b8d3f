/* Decodes chunks on one thread. It works on several at a time, each with a stepper and a lane. */
#ifndef RT_FLOW_FAST_CHUNK_DECODER_H
#define RT_FLOW_FAST_CHUNK_DECODER_H

#include "flow/fast/block_counts.h"
#include "flow/flow.h"

struct rt_decoding {
    enum rt_memo_kind kind; /* with RT_MEMO_FOR_COUNTS, every chunk must be only counted */
    bool keeps_time;        /* else every time in a chunk is 0 */
    bool wants_edges;
    bool counts; /* some chunks may be only counted */
};

struct rt_chunk_decoder;

/* `cutter` may be NULL. NULL when memory runs out. */
struct rt_chunk_decoder *rt_chunk_decoder_create(struct retread_flow *flow, struct rt_decoding decoding,
                                                 struct rt_run_cutter *cutter);
void rt_chunk_decoder_destroy(struct rt_chunk_decoder *decoder);

/* How many more chunks it can take now. */
size_t rt_chunk_decoder_room(const struct rt_chunk_decoder *decoder);
/* A later part of a chunk brings its cursor, in `rest`. */
void rt_chunk_decoder_add(struct rt_chunk_decoder *decoder, struct rt_chunk *chunk);

/* Decodes until a chunk is finished. RETREAD_END if it has none. After a failure, it can only be destroyed.
 */
enum retread_status rt_chunk_decoder_run(struct rt_chunk_decoder *decoder, struct rt_chunk **finished,
                                         struct retread_error *error);

/* The counts of the chunks that were only counted. Others may be added to them. */
struct rt_block_counts *rt_chunk_decoder_counts(struct rt_chunk_decoder *decoder);
/* Brings them up to date. */
void rt_chunk_decoder_flush(struct rt_chunk_decoder *decoder);

/* Whether an event shows that its thread was traced. */
static inline bool rt_event_shows_thread(const struct retread_event *event)
{
    return event->type == RETREAD_EVENT_ENABLE || event->type == RETREAD_EVENT_PTWRITE;
}

#endif
