#include "views/replay/range_pass.h"

#include "base/error.h"

enum retread_status rt_range_pass_run(const struct rt_view *view, struct retread_error *error)
{
    struct rt_range_pass *range_pass = view->context;
    const struct rt_execution *execution = range_pass->execution;
    struct rt_pass_options options = RT_EXECUTION_PASS_OPTIONS;
    struct rt_pass *pass;

    options.before_instructions = range_pass->range.first;
    RT_TRY(rt_pass_open(execution->flow, &options, view, 1, &pass, error));
    range_pass->position = rt_pass_skipped_instructions(pass);

    enum retread_status status;
    while (!(status = rt_pass_next(pass, error)))
        if (execution->is_interrupted && execution->is_interrupted(execution->interrupt_context))
            break;
    rt_pass_close(pass);
    if (status == RETREAD_ERR_MEMORY)
        return rt_fail_memory(error);
    if (status == RETREAD_OK)
        return rt_fail(error, RETREAD_ERR_CANCELLED, "interrupted");
    return status == RETREAD_END ? RETREAD_OK : status;
}
