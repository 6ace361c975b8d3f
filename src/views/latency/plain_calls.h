/* On a worker: finds the calls of the chosen function that open and close within a batch's code. */
#ifndef RT_VIEWS_LATENCY_PLAIN_CALLS_H
#define RT_VIEWS_LATENCY_PLAIN_CALLS_H

#include "callstack/replay.h"
#include "symbolize/selection.h"

enum rt_verdict { RT_UNDECIDED, RT_SELECTED, RT_PASSED_OVER };

/* Which functions a name means. One thread uses it. Zero it, then set the selection's name. */
struct rt_function_chooser {
    _Alignas(64) struct rt_selection selection;
    RT_ARRAY(uint8_t) verdicts; /* by function */
};

/* As rt_selection_has(), but of a C++ coroutine it takes only the part that is called. */
bool rt_selects_for_latency(struct rt_selection *selection, const struct retread_function *function);
/* When memory runs out, it tells the replay. */
bool rt_function_is_chosen(struct rt_function_chooser *chooser, struct rt_replay *replay, uint32_t function);
void rt_function_chooser_release(struct rt_function_chooser *chooser);

struct rt_plain_call {
    const struct rt_batch_part *part;
    uint64_t start_time, end_time, start_instructions, offset;
    uint32_t instructions, function, caller;
};

typedef RT_ARRAY(struct rt_plain_call) rt_plain_calls;

/* Replaces the list with the batch's calls, in the order in which they began. False when memory runs out. */
bool rt_find_plain_calls(struct rt_function_chooser *chooser, struct rt_replay *replay,
                         const struct rt_batch *batch, rt_plain_calls *calls);

#endif
