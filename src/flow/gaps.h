/* Gaps, summed up. A zeroed summary is empty. */
#ifndef RT_FLOW_GAPS_H
#define RT_FLOW_GAPS_H

#include <retread/flow.h>

#include "base/array.h"
#include "base/map.h"

struct rt_gap_groups {
    RT_ARRAY(struct retread_gap_group) groups;
    struct rt_map places; /* cause and binary, to the group's index plus one */
    bool sorted;
};

/* False when memory runs out. The order of the calls makes no difference. */
bool rt_gap_groups_add(struct rt_gap_groups *gaps, const struct retread_gap *gap, uint64_t count);
const struct retread_gap_group *rt_gap_groups_at(struct rt_gap_groups *gaps, size_t index);
void rt_gap_groups_release(struct rt_gap_groups *gaps);

#endif
