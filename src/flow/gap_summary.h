/* Groups of gaps as plain data, which outlives its flow and adds up in any order. A zeroed one is empty. */
#ifndef RT_FLOW_GAP_SUMMARY_H
#define RT_FLOW_GAP_SUMMARY_H

#include "base/interner.h"

#include <retread/flow.h>

struct rt_summed_gaps {
    uint64_t count;
    const char *file, *build_id; /* NULL unless a file's code is missing */
    /* Of the first one. */
    enum retread_gap_cause cause;
    uint32_t stream;
    uint64_t offset, address;
    const char *recording, *text;
    uint32_t key; /* the summary sets it */
};

struct rt_gap_summary {
    RT_ARRAY(struct rt_summed_gaps) groups;
    struct rt_interner texts, keys;
    RT_ARRAY(uint32_t) places; /* of the groups, by key */
};

/* These give false when memory runs out. The text is copied. */
bool rt_gap_summary_add(struct rt_gap_summary *summary, struct rt_summed_gaps gaps);
bool rt_gap_summary_add_flow(struct rt_gap_summary *summary, struct retread_flow *flow);

/* Puts the groups in the order of their first gaps. */
void rt_gap_summary_sort(struct rt_gap_summary *summary);
void rt_gap_summary_release(struct rt_gap_summary *summary);

#endif
