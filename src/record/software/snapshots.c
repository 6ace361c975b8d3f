/* Writes the threads' rings into the file. */
#include "record/software/software.h"

/* The time in the PSB+ at the start of a trace, which has the low 56 bits of it. */
static uint64_t first_time(const uint8_t *trace, size_t size, uint64_t last_time)
{
    enum { TIME_AT = RT_PSB_SIZE + 1, TIME_SIZE = 7 };

    if (size < TIME_AT + TIME_SIZE)
        return last_time;
    return last_time - ((last_time - rt_load(trace + TIME_AT, TIME_SIZE)) << 8 >> 8);
}

/* Says whether there was any trace. Only what follows a PSB is of use. */
static bool write_ring(struct rt_software *software, struct rt_recorded_thread *thread, uint64_t time)
{
    uint64_t capacity = software->recorder->options.snapshot_size,
             size = RT_MIN(thread->ring_bytes, capacity);
    uint64_t dropped = thread->ring_bytes - size, oldest = dropped % capacity;
    RT_AUTO_FREE uint8_t *trace = size ? malloc(size) : NULL;

    thread->ring_bytes = 0;
    if (!size || !rt_has_memory(software, trace))
        return false;
    memcpy(mempcpy(trace, thread->ring + oldest, size - oldest), thread->ring, oldest);
    size_t start = rt_psb_next(trace, size, 0);
    if (start == size)
        return false;
    rt_preemptions_write(
        &thread->preemptions, &software->writer,
        rt_stamp_of(thread, first_time(trace + start, size - start, thread->converter.encoder.time)));
    thread->offset += (dropped + start) & ~7ULL;
    rt_write_piece(software, thread, time, trace + start, size - start);
    return true;
}

static void write_callers(struct rt_software *software, const struct rt_recorded_thread *thread, bool is_hit)
{
    const struct rt_converter *converter = &thread->converter;
    uint64_t frames[RT_WRITER_MOST_FRAMES];

    frames[0] = converter->ip;
    size_t count = 1 + rt_shadow_stack_list(&converter->callers, frames + 1, RT_COUNT(frames) - 1);
    rt_write_frames(&software->writer, rt_stamp_of(thread, converter->encoder.time), frames, count, is_hit);
}

void rt_write_attached_callers(struct rt_software *software, const struct rt_recorded_thread *thread)
{
    if (software->recorder->options.pid && !software->setup.snapshots && rt_thread_is_blocked(thread))
        write_callers(software, thread, false);
}

static void write_thread(struct rt_software *software, struct rt_recorded_thread *thread,
                         enum rt_snapshot_callers callers, bool is_hit)
{
    bool was_running = thread->converter.encoder.tracing;
    uint64_t time = thread->converter.encoder.time;

    if (thread->preemptions.was_tried)
        rt_preemptions_collect(&thread->preemptions, &software->preemptions, thread->tid);
    /* A thread that is blocked, or that died so, has run nothing since its last event. */
    if (!is_hit && thread->converter.open_syscall != RT_RAW_NO_SYSCALL)
        time = RT_MAX(time, rt_tsc_clock_now(&software->clock));
    rt_drain_ending(software, thread);
    if ((write_ring(software, thread, time) || is_hit) &&
        (callers == RT_WITH_CALLERS || thread->converter.fatal_signal))
        write_callers(software, thread, is_hit);
    if (!is_hit)
        rt_write_blocked_until_now(software, thread);
    if (thread->process)
        rt_drain_restart(software, thread, was_running);
}

void rt_write_snapshot(struct rt_software *software, enum rt_snapshot_callers callers,
                       const struct rt_recorded_thread *hit)
{
    RT_EACH (thread, &software->ended) {
        write_thread(software, *thread, callers, *thread == hit);
        rt_thread_destroy(*thread);
    }
    software->ended.count = 0;
    for (uint32_t slot = 0; slot < rt_slots_in_use(software); slot++)
        if (software->threads[slot])
            write_thread(software, software->threads[slot], callers, software->threads[slot] == hit);
    rt_write_queue_flush(&software->writer.queue);
}
