#include "analysis/slice.h"

#include "analysis/runs.h"

enum { LARGEST_SLICE = 1 << 17, LARGEST_KEPT = 1 << 12 };

void rt_slice_finish(struct rt_thread *thread, uint64_t time)
{
    struct rt_slice *slice = &thread->slice;
    const struct retread_block **blocks = slice->blocks.items;
    struct rt_pace pace = { thread->time, RT_MAX(thread->time, RT_MAX(time, slice->until)),
                            thread->instructions };

    RT_EACH (block, &slice->blocks)
        pace.instructions += (*block)->instructions;
    pace.step = (double)(pace.until - pace.from) / (double)(pace.instructions ?: 1);
    RT_EACH (part, &slice->parts) {
        rt_walk_blocks(thread, blocks, part->count, part->bias, &pace);
        blocks += part->count;
    }
    slice->blocks.count = slice->parts.count = 0;
    slice->awaits_tick = false;
    if (slice->blocks.capacity > LARGEST_KEPT)
        rt_slice_release(slice);
}

/* Where a slice ends does not depend on how the flow has cut its records, so neither do the times. */
void rt_slice_add(struct rt_thread *thread, const struct retread_record *record, uint64_t time)
{
    struct rt_slice *slice = &thread->slice;

    slice->awaits_tick |= time > RT_MAX(slice->until, thread->time);
    slice->until = RT_MAX(slice->until, time);
    for (size_t done = 0, count; done < record->count; done += count) {
        const struct retread_block *const *blocks = record->blocks + done;
        size_t most = RT_MIN(record->count - done, LARGEST_SLICE - slice->blocks.count);
        bool ticks = false;

        for (count = slice->awaits_tick ? 0 : most; count < most && !ticks; count++)
            ticks = blocks[count]->branch >= RETREAD_BRANCH_CONDITIONAL;
        if (!rt_walker_has(thread->walker,
                           RT_RESERVE(&slice->blocks, slice->blocks.count + count) &&
                               RT_PUSH(&slice->parts, (struct rt_slice_part){ record->bias, count })))
            return;
        memcpy(slice->blocks.items + slice->blocks.count, blocks, count * sizeof *blocks);
        slice->blocks.count += count;
        if (ticks || slice->blocks.count == LARGEST_SLICE)
            rt_slice_finish(thread, 0);
    }
}

void rt_slice_release(struct rt_slice *slice)
{
    RT_RELEASE(&slice->blocks);
    RT_RELEASE(&slice->parts);
}
