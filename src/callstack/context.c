#include "callstack/context.h"

#include "base/error.h"
#include "base/lock.h"

void rt_stack_basis_destroy(struct rt_stack_basis *basis)
{
    if (!basis)
        return;
    for (size_t i = 0; i < RT_COUNT(basis->indexes); i++)
        rt_stack_index_release(&basis->indexes[i]);
    rt_known_stacks_release(&basis->known);
    free(basis);
}

static void destroy_context(void *attachment)
{
    struct rt_stack_context *context = attachment;

    rt_stack_basis_destroy(context->basis);
    rt_functions_release(&context->functions);
    if (context->is_origin)
        rt_shared_block_infos_destroy(context->block_infos);
    free(context);
}

struct rt_stack_context *rt_stack_context_of(struct retread_flow *flow)
{
    const struct rt_stack_context *origin = flow->origin == flow ? NULL : rt_stack_context_of(flow->origin);
    RT_LOCK(&flow->attachment_lock);

    if (flow->attachment || (flow->origin != flow && !origin))
        return flow->attachment;
    RT_AUTO_FREE struct rt_stack_context *context = calloc(1, sizeof *context);
    if (!context || !(context->block_infos = origin ? origin->block_infos : rt_shared_block_infos_create()))
        return NULL;
    context->is_origin = !origin;
    context->functions.shared = &context->block_infos->functions;
    flow->destroy_attachment = destroy_context;
    return flow->attachment = RT_TAKE(context);
}

static enum retread_status create_basis(struct retread_flow *selection,
                                        const struct retread_calls_options *options,
                                        struct rt_stack_basis **basis, struct retread_error *error)
{
    if (!(*basis = calloc(1, sizeof **basis)))
        return rt_fail_memory(error);
    (*basis)->selection = selection;
    for (size_t i = 0; i < RT_COUNT((*basis)->indexes); i++)
        pthread_mutex_init(&(*basis)->indexes[i].lock, NULL);

    enum retread_status status = rt_known_stacks_open(&(*basis)->known, selection->recording, options, error);
    if (status)
        rt_stack_basis_destroy(RT_TAKE(*basis));
    return status;
}

enum retread_status rt_stack_basis_for(struct retread_flow *flow, const struct retread_calls_options *options,
                                       struct rt_stack_basis **basis, struct rt_stack_basis **own,
                                       struct retread_error *error)
{
    /* An index of all threads serves any choice of them. */
    struct retread_flow *selection = flow->origin->options.tid_count ? flow : flow->origin;
    struct rt_stack_context *context = rt_stack_context_of(selection);

    RT_REQUIRE(options->stacks || !options->stack_count, error);
    if (!context)
        return rt_fail_memory(error);
    if (options->stacks) {
        RT_TRY(create_basis(selection, options, own, error));
        *basis = *own;
        return RETREAD_OK;
    }
    RT_LOCK(&selection->attachment_lock);
    if (!context->basis)
        RT_TRY(create_basis(selection, options, &context->basis, error));
    *basis = context->basis;
    return RETREAD_OK;
}
