/* A whole pass over a flow's records in the middle of another, which then goes on where it was. */
#ifndef RT_FLOW_DETOUR_H
#define RT_FLOW_DETOUR_H

#include "flow/flow.h"

struct rt_detour {
    struct rt_ordered *ordered;
    struct rt_gap_groups gaps;
    bool shows_foreign;
};

/* The flow is then at its start. The records that it gave last stay valid. */
static inline struct rt_detour rt_detour_begin(struct retread_flow *flow)
{
    struct rt_detour detour = { RT_TAKE(flow->ordered), flow->gaps, flow->shows_foreign };
    flow->gaps = (struct rt_gap_groups){ 0 };
    return detour;
}

static inline void rt_detour_end(struct retread_flow *flow, const struct rt_detour *detour)
{
    retread_flow_rewind(flow, NULL);
    flow->ordered = detour->ordered;
    flow->gaps = detour->gaps;
    flow->shows_foreign = detour->shows_foreign;
}

#endif
