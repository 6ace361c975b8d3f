#include "callstack/replay.h"

uint64_t rt_run_last_offset(const struct rt_code *code, const struct rt_run *run)
{
    const struct retread_block *last = rt_run_last_block(code, run);

    return last->offset + last->size - last->lengths[last->instructions - 1];
}

struct retread_location rt_replay_call_site(const struct rt_replay *replay, struct rt_moment now)
{
    const struct rt_open_frame *caller = now.top - 1;

    if (now.top->joined) {
        uint64_t site = now.top->joined->caller_site ?: caller->joined ? caller->joined->site : 0;
        return (struct retread_location){
            site ? replay->functions->by_id.items[caller->function]->shown.binary : NULL, site
        };
    }
    uint32_t number = rt_run_before(now.chunk, now.run);
    while (number && rt_run_is_stub(rt_chunk_run(now.chunk, number)))
        number = rt_run_before(now.chunk, number);
    const struct rt_run *run = rt_chunk_run(now.chunk, number);
    return (struct retread_location){ replay->functions->by_id.items[run->function]->shown.binary,
                                      rt_run_last_offset(replay->code, run) };
}

bool rt_replay_grow(struct rt_replay *replay, struct rt_moment *now, size_t more)
{
    size_t depth = rt_replay_depth(replay, now->top);

    replay->out_of_memory |= !RT_EXTEND(&replay->frames, depth + more + 1);
    now->top = replay->frames.items + depth;
    return !replay->out_of_memory;
}
