#include "views/waits/captured_stacks.h"

enum { DEEPEST = RETREAD_DEEPEST_WAIT_STACK };

static struct rt_outer_chain *chain_of(const struct rt_captured_stacks *stacks,
                                       const struct rt_thread *thread)
{
    struct rt_outer_chain *chain =
        thread->index < stacks->chains.count ? &stacks->chains.items[thread->index] : NULL;
    return chain && chain->last && chain->stack_id == thread->stack_id ? chain : NULL;
}

/* The link of the outermost frame, to which later callers are added. 0 when memory runs out. */
static uint32_t outermost_link(struct rt_captured_stacks *stacks, const struct rt_thread *thread)
{
    if (!chain_of(stacks, thread)) {
        if (!RT_EXTEND(&stacks->chains, (size_t)thread->index + 1) ||
            !RT_PUSH(&stacks->links, (struct rt_outer_link){ 0 }))
            return 0;
        stacks->chains.items[thread->index] =
            (struct rt_outer_chain){ thread->stack_id, stacks->links.count };
    }
    return stacks->chains.items[thread->index].last;
}

uint32_t rt_capture_stack(struct rt_captured_stacks *stacks, const struct rt_thread *thread)
{
    uint32_t key[1 + DEEPEST], id;
    size_t depth = RT_MIN(rt_depth(thread), (size_t)DEEPEST);
    bool may_gain_callers =
        depth && depth < DEEPEST && thread->frames.items[1].flags & RETREAD_FRAME_INFERRED;

    key[0] = may_gain_callers ? outermost_link(stacks, thread) : 0;
    if (may_gain_callers && !key[0])
        return 0;
    for (size_t i = 1; i <= depth; i++)
        key[i] = thread->frames.items[rt_depth(thread) - depth + i].function;
    return rt_intern(&stacks->captures, key, (1 + depth) * sizeof *key, &id) ? id + 1 : 0;
}

bool rt_captured_stacks_add_outer(struct rt_captured_stacks *stacks, const struct rt_thread *thread,
                                  const struct rt_frame *frame)
{
    struct rt_outer_chain *chain = chain_of(stacks, thread);

    if (!chain)
        return true;
    if (!RT_PUSH(&stacks->links, (struct rt_outer_link){ frame->function }))
        return false;
    chain->last = stacks->links.items[chain->last - 1].caller = stacks->links.count;
    return true;
}

static const struct retread_wait_stack *make_stack(struct rt_captured_stacks *stacks,
                                                   struct rt_functions *functions, const uint32_t *ids,
                                                   size_t depth)
{
    uint32_t id;

    if (!rt_intern(&stacks->distinct, ids, depth * sizeof *ids, &id))
        return NULL;
    if (id < stacks->by_id.count)
        return stacks->by_id.items[id];

    struct retread_wait_stack *stack = rt_arena_alloc(&stacks->arena, sizeof *stack);
    const struct retread_function **shown = rt_arena_alloc(&stacks->arena, (depth + 1) * sizeof *shown);
    if (!stack || !shown)
        return NULL;
    for (size_t i = 0; i < depth; i++)
        if (!(shown[i] = rt_function_shown(functions, ids[i])))
            return NULL;
    *stack = (struct retread_wait_stack){ shown, depth, id };
    return RT_PUSH(&stacks->by_id, stack) ? stack : NULL;
}

bool rt_captured_stacks_finish(struct rt_captured_stacks *stacks, struct rt_functions *functions)
{
    RT_EACH (capture, &stacks->captures.keys) {
        uint32_t ids[DEEPEST], link = rt_load(capture->bytes, sizeof link);
        size_t depth = capture->size / sizeof link - 1;

        memcpy(ids + DEEPEST - depth, capture->bytes + sizeof link, depth * sizeof *ids);
        while (link && depth < DEEPEST && (link = stacks->links.items[link - 1].caller))
            ids[DEEPEST - ++depth] = stacks->links.items[link - 1].function;
        const struct retread_wait_stack *stack = make_stack(stacks, functions, ids + DEEPEST - depth, depth);
        if (!stack || !RT_PUSH(&stacks->of_capture, stack))
            return false;
    }
    return true;
}

void rt_captured_stacks_release(struct rt_captured_stacks *stacks)
{
    rt_interner_release(&stacks->captures);
    rt_interner_release(&stacks->distinct);
    RT_RELEASE(&stacks->links);
    RT_RELEASE(&stacks->chains);
    RT_RELEASE(&stacks->of_capture);
    RT_RELEASE(&stacks->by_id);
    rt_arena_release(&stacks->arena);
}
