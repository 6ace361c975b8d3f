#include "callstack/replay.h"

uint64_t rt_run_last_offset(const struct rt_code *code, const struct rt_run *run)
{
    size_t count;
    const uint32_t *exits = rt_run_exits(run, &count);
    const struct retread_block *last = rt_block_of_exit(code, exits[count - 1]);

    return last->offset + last->size - last->lengths[last->instructions - 1];
}

bool rt_replay_grow(struct rt_replay *replay, struct rt_moment *now, size_t more)
{
    size_t depth = rt_replay_depth(replay, now->top);

    replay->out_of_memory |= !RT_EXTEND(&replay->frames, depth + more + 1);
    now->top = replay->frames.items + depth;
    return !replay->out_of_memory;
}
