#include "views/waits/captured_stacks.h"

uint32_t rt_capture_stack(struct rt_captured_stacks *stacks, const struct rt_replay *replay,
                          const struct rt_open_frame *top)
{
    uint32_t ids[RETREAD_DEEPEST_WAIT_STACK], id;
    size_t depth = RT_MIN(rt_replay_depth(replay, top), RT_COUNT(ids));

    for (size_t i = 0; i < depth; i++)
        ids[depth - 1 - i] = (top - i)->function;
    return rt_intern(&stacks->captures, ids, depth * sizeof *ids, &id) ? id + 1 : 0;
}

bool rt_captured_stacks_finish(struct rt_captured_stacks *stacks, struct rt_functions *functions)
{
    RT_EACH (capture, &stacks->captures.keys) {
        size_t depth = capture->size / sizeof(uint32_t);
        const struct retread_function **shown = rt_arena_alloc(&stacks->arena, (depth + 1) * sizeof *shown);

        if (!shown ||
            !RT_PUSH(&stacks->shown, (struct retread_wait_stack){ shown, depth, stacks->shown.count }))
            return false;
        for (size_t i = 0; i < depth; i++) {
            shown[i] = rt_function_shown(functions,
                                         rt_load(capture->bytes + i * sizeof(uint32_t), sizeof(uint32_t)));
            if (!shown[i])
                return false;
        }
    }
    return true;
}

void rt_captured_stacks_release(struct rt_captured_stacks *stacks)
{
    rt_interner_release(&stacks->captures);
    RT_RELEASE(&stacks->shown);
    rt_arena_release(&stacks->arena);
    *stacks = (struct rt_captured_stacks){ 0 };
}
