/* Calls by their cost, in bounded memory: all but the latest wait in a temporary file. Zero it first. */
#ifndef RT_VIEWS_SLOWEST_CALL_RANKING_H
#define RT_VIEWS_SLOWEST_CALL_RANKING_H

#include "recording/store.h"

struct rt_whole_call {
    uint64_t cost, start_time, instructions;
    uint64_t ordinal; /* among the function's calls, as they begin */
    int32_t tid;
};

struct rt_call_ranking {
    uint64_t count;
    struct rt_whole_call costliest;
    RT_ARRAY(struct rt_whole_call) latest;
    struct rt_store store;
    uint64_t spool;
};

enum retread_status rt_call_ranking_add(struct rt_call_ranking *ranking, struct rt_whole_call call,
                                        struct retread_error *error);

/* The call that has `rank` cheaper ones. Equal costs go by instructions, and then the later is cheaper. */
enum retread_status rt_call_ranking_find(const struct rt_call_ranking *ranking, uint64_t rank,
                                         struct rt_whole_call *call, struct retread_error *error);
void rt_call_ranking_release(struct rt_call_ranking *ranking);

#endif
