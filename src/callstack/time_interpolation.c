#include "callstack/time_interpolation.h"

#include "callstack/runs.h"

enum { LARGEST_SLICE = 1 << 17, LARGEST_KEPT = 1 << 12 };

void rt_slice_finish(struct rt_thread *thread, uint64_t time)
{
    struct rt_slice *slice = &thread->slice;
    const struct retread_block **blocks = slice->blocks.items;
    const rt_tally *tallies = slice->tallies.items;
    struct rt_pace pace = { thread->time, RT_MAX(thread->time, RT_MAX(time, slice->until)),
                            thread->instructions, slice->instructions };

    pace.span = (double)(pace.until - pace.from);
    pace.step = pace.span / (double)(pace.instructions ?: 1);
    RT_EACH (part, &slice->parts) {
        rt_walk_runs(thread, &(struct rt_chunk){ blocks, tallies, part->run_count, part->bias, &pace });
        blocks += part->count;
        tallies += part->run_count + 1;
    }
    slice->blocks.count = slice->parts.count = slice->tallies.count = slice->instructions = 0;
    slice->awaits_tick = false;
    if (slice->blocks.capacity > LARGEST_KEPT)
        rt_slice_release(slice);
}

static bool add_part(struct rt_thread *thread, const struct retread_block *const *blocks, size_t count,
                     uint64_t bias)
{
    struct rt_slice *slice = &thread->slice;

    if (!RT_RESERVE(&slice->blocks, slice->blocks.count + count) ||
        !RT_RESERVE(&slice->tallies, slice->tallies.count + count + 1))
        return false;
    rt_tally *tallies = slice->tallies.items + slice->tallies.count;
    size_t run_count = rt_cut_runs(thread->walker, blocks, count, tallies);
    if (!run_count || !RT_PUSH(&slice->parts, (struct rt_slice_part){ bias, count, run_count }))
        return false;
    memmove(slice->blocks.items + slice->blocks.count, blocks, count * sizeof *blocks);
    slice->blocks.count += count;
    slice->tallies.count += run_count + 1;
    slice->instructions += tallies[run_count] % RT_TALLY_BLOCK;
    return true;
}

/* Where a slice ends does not depend on how the flow has cut its records, so neither do the times. */
void rt_slice_add(struct rt_thread *thread, const struct retread_record *record, uint64_t time)
{
    struct rt_slice *slice = &thread->slice;

    slice->awaits_tick |= time > RT_MAX(slice->until, thread->time);
    slice->until = RT_MAX(slice->until, time);
    for (size_t done = 0, count; done < record->count; done += count) {
        const struct retread_block *const *blocks = record->blocks + done;
        size_t most = RT_MIN(RT_MIN(record->count - done, RT_CHUNK), LARGEST_SLICE - slice->blocks.count);
        bool ticks = false;

        for (count = slice->awaits_tick ? 0 : most; count < most && !ticks; count++)
            ticks = blocks[count]->branch >= RETREAD_BRANCH_CONDITIONAL;
        if (!rt_walker_has(thread->walker, add_part(thread, blocks, count, record->bias)))
            return;
        if (ticks || slice->blocks.count == LARGEST_SLICE)
            rt_slice_finish(thread, 0);
    }
}

void rt_slice_release(struct rt_slice *slice)
{
    RT_RELEASE(&slice->blocks);
    RT_RELEASE(&slice->parts);
    RT_RELEASE(&slice->tallies);
}
