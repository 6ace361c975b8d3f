/* Keeping the list of callers right when calls end without their returns. Only snapshots need it. */
#include "plugin.h"

/* Drops the innermost caller that returns to an address from `start` to `end`, and all inside it. */
static bool return_into(struct rt_callers *callers, uint64_t start, uint64_t end)
{
    for (uint64_t depth = callers->depth; depth > callers->oldest; depth--) {
        uint64_t address = callers->addresses[(depth - 1) % RT_CALLERS];
        if (address >= start && address <= end) {
            callers->depth = depth - 1;
            return true;
        }
    }
    return false;
}

bool callers_land(struct thread *thread, struct block *landing)
{
    struct rt_request *request = &thread->slot->request;

    if (!setup.overwrite)
        return false;
    if (!RT_LOAD(landing->function_end)) {
        request->address = request->start = request->end = landing->start;
        thread_ask(thread, RT_REQUEST_FUNCTION);
        landing->function_start = request->start;
        RT_STORE(landing->function_end, request->end);
    }
    /* A jump to a function's start is a tail call, such as the dynamic linker's. */
    return landing->function_start != landing->start &&
           return_into(&thread->slot->callers, landing->function_start + 1, landing->function_end);
}

void callers_return_elsewhere(struct thread *thread, const struct block *block, struct block *next)
{
    struct rt_callers *callers = &thread->slot->callers;

    if (setup.overwrite && return_into(callers, next->start, next->start))
        return;
    if (block->loads_stack_pointer && callers_land(thread, next))
        return;
    /* A signal handler or a retpoline. */
    callers->depth -= callers->depth > 0;
}
