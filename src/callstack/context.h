/* What call stacks keep with a flow from one pass to the next, and share with the flows shared from it. */
#ifndef RT_CALLSTACK_CONTEXT_H
#define RT_CALLSTACK_CONTEXT_H

#include "callstack/index.h"

/* What a join's result depends on, beside the trace. */
struct rt_stack_basis {
    struct retread_flow *selection; /* whose threads it follows */
    struct rt_known_stacks known;
    struct rt_stack_index indexes[2]; /* without time, and with it */
};

struct rt_stack_context {
    struct rt_shared_block_infos *block_infos; /* the origin's */
    struct rt_functions functions;             /* for the thread that uses the flow */
    struct rt_stack_basis *basis;              /* with the recording's own known stacks; NULL until needed */
    bool is_origin;
};

/* NULL when memory runs out. */
struct rt_stack_context *rt_stack_context_of(struct retread_flow *flow);

/* With stacks that the caller gives, the basis is a new one, which `own` then holds for the caller to
 * destroy. */
enum retread_status rt_stack_basis_for(struct retread_flow *flow, const struct retread_calls_options *options,
                                       struct rt_stack_basis **basis, struct rt_stack_basis **own,
                                       struct retread_error *error);
void rt_stack_basis_destroy(struct rt_stack_basis *basis);

#endif
