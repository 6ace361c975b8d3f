/* Copying the join's state for a checkpoint, and releasing it. */
#include "callstack/stack.h"

static bool copy_thread(struct rt_join *to, const struct rt_thread *from)
{
    struct rt_thread *thread = malloc(sizeof *thread);

    if (!thread || !RT_PUSH(&to->threads, thread)) {
        free(thread);
        return false;
    }
    *thread = *from;
    thread->join = to;
    thread->process = NULL;
    thread->likely_caller = NULL;
    memset(&thread->frames, 0, sizeof thread->frames);
    memset(&thread->resuming, 0, sizeof thread->resuming);
    memset(&thread->revealed, 0, sizeof thread->revealed);
    thread->output = (struct rt_thread_output){ .is_muted = to->flow && rt_join_mutes(to, thread) };

    size_t saved_size = from->before_transaction.count * sizeof *from->before_transaction.frames;
    thread->before_transaction.frames = saved_size ? malloc(saved_size) : NULL;
    if (thread->before_transaction.frames)
        memcpy(thread->before_transaction.frames, from->before_transaction.frames, saved_size);
    return (thread->before_transaction.frames || !saved_size) && RT_COPY(&thread->frames, &from->frames) &&
           RT_COPY(&thread->revealed, &from->revealed);
}

bool rt_join_copy(struct rt_join *to, const struct rt_join *from)
{
    size_t cursor = 0;

    to->timed = from->timed;
    to->first_time = from->first_time;
    to->last_time = from->last_time;
    to->items = from->items;
    to->chunks = from->chunks;
    to->stack_count = from->stack_count;
    RT_EACH (thread, &from->threads)
        if (!copy_thread(to, *thread))
            return false;
    for (const struct rt_map_entry *entry; (entry = rt_map_next(&from->thread_numbers, &cursor));) {
        uint64_t *number = rt_map_insert(&to->thread_numbers, entry->key);
        if (!number)
            return false;
        *number = entry->value;
    }
    return RT_COPY(&to->last_breaks, &from->last_breaks) && rt_stack_copy_processes(to, from);
}

size_t rt_join_size(const struct rt_join *join)
{
    size_t size = sizeof *join + 2 * rt_stack_suspended_frames(join) * sizeof(struct rt_frame);

    RT_EACH (thread, &join->threads)
        size += sizeof **thread +
                ((*thread)->frames.count + (*thread)->revealed.count + 8) * sizeof(struct rt_frame);
    return size;
}

void rt_join_release(struct rt_join *join)
{
    RT_EACH (thread, &join->threads) {
        rt_stack_release(*thread);
        rt_outer_frames_release((*thread)->output.outer_frames);
        RT_RELEASE(&(*thread)->revealed);
        free(*thread);
    }
    RT_RELEASE(&join->threads);
    rt_stack_release_processes(join);
    rt_map_release(&join->thread_numbers);
    RT_RELEASE(&join->last_breaks);
    rt_block_infos_release(&join->block_infos);
}
