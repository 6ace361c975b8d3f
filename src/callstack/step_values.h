/* Gives the arguments and results that a recording holds to the calls that they belong to. */
#ifndef RT_CALLSTACK_STEP_VALUES_H
#define RT_CALLSTACK_STEP_VALUES_H

#include "base/array.h"
#include "symbolize/values.h"

#include <retread/calls.h>

struct rt_kept_values {
    uint64_t arguments[RETREAD_ARGUMENT_COUNT], result;
    uint64_t offset; /* of the function's entry, if there are arguments */
    uint32_t depth;
    bool has_arguments, has_result;
};

/* One thread's. A zeroed one has seen nothing. */
struct rt_step_values {
    /* Values belong to the call that begins or ends before the thread runs another instruction. */
    struct rt_kept_values latest;
    uint64_t arguments_at, result_at; /* the thread's instructions then, plus one */
    RT_ARRAY(struct rt_kept_values) open;
};

/* Whether steps of frames need to be taken at all. */
static inline bool rt_step_values_are_pending(const struct rt_step_values *values)
{
    return values->arguments_at | values->result_at | values->open.count;
}

/*
 * Takes the thread's next step, and fills in what is known so far of the values of its call. False when
 * memory runs out.
 */
bool rt_step_values_take(struct rt_step_values *values, const struct retread_step *step,
                         struct rt_kept_values *call);

/* For spelling them. */
static inline struct rt_call_values rt_call_values_of(const struct rt_kept_values *call,
                                                      const struct retread_function *function)
{
    return (struct rt_call_values){ call->has_arguments ? function->binary : NULL, call->offset,
                                    call->has_arguments ? call->arguments : NULL,
                                    call->has_result ? &call->result : NULL };
}

#endif
