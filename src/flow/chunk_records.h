/* A chunk as the records of <retread/flow.h>. */
#ifndef RT_FLOW_CHUNK_RECORDS_H
#define RT_FLOW_CHUNK_RECORDS_H

#include "flow/pipeline.h"

struct rt_chunk_records {
    RT_ARRAY(struct retread_record) records;
    RT_ARRAY(const struct retread_block *) blocks;
};

/* For a pipeline whose context is the flow. It keeps the flow's threads and span of time. */
bool rt_chunk_make_records(void *flow, struct rt_chunk *chunk, struct rt_chunk_decoder *decoder,
                           size_t worker);
void rt_chunk_free_records(void *records);

/* For a mark of an event, a gap or a snapshot. The record points into the mark. */
struct retread_record rt_record_of_mark(const struct retread_flow *flow, const struct rt_chunk *chunk,
                                        const struct rt_mark *mark);

#endif
