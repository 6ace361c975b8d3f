#ifndef RT_CALLSTACK_STEPS_H
#define RT_CALLSTACK_STEPS_H

#include <retread/calls.h>

/*
 * Like retread_calls_open(), but puts off the first pass for as long as every stack has begun at a program's
 * entry point. Until then the summary knows nothing, and its last time is UINT64_MAX.
 */
enum retread_status rt_calls_open_lazily(struct retread_flow *flow,
                                         const struct retread_calls_options *options,
                                         struct retread_calls **calls, struct retread_error *error);

#endif
