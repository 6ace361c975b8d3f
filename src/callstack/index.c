#include "callstack/index.h"

#include "base/lock.h"

enum {
    CLOSEST_CHECKPOINTS = 2,     /* in chunks */
    BYTES_FOR_A_CHUNK = 4 << 10, /* so that copying costs a small part of decoding */
    LARGEST_INDEX = 48 << 20,    /* beyond this, every other checkpoint goes */
};

struct rt_stack_checkpoint {
    struct rt_join join;
    struct rt_merge_position position;
    size_t size;
    uint64_t time; /* the latest that any thread has reached */
};

static void destroy_checkpoint(struct rt_stack_checkpoint *checkpoint)
{
    rt_join_release(&checkpoint->join);
    rt_merge_position_release(&checkpoint->position);
    free(checkpoint);
}

void rt_stack_index_release(struct rt_stack_index *index)
{
    size_t cursor = 0;

    RT_EACH (checkpoint, &index->checkpoints)
        destroy_checkpoint(*checkpoint);
    RT_RELEASE(&index->checkpoints);
    for (const struct rt_map_entry *entry; (entry = rt_map_next(&index->long_stacks, &cursor));)
        rt_outer_frames_release((struct rt_outer_frames *)entry->value);
    rt_map_release(&index->long_stacks);
    rt_gap_groups_release(&index->gaps);
    pthread_mutex_destroy(&index->lock);
}

static void thin_out(struct rt_stack_index *index)
{
    size_t kept = 0;

    RT_EACH (checkpoint, &index->checkpoints) {
        if ((checkpoint - index->checkpoints.items) % 2) {
            index->checkpoints.items[kept++] = *checkpoint;
        } else {
            index->size -= (*checkpoint)->size;
            destroy_checkpoint(*checkpoint);
        }
    }
    index->checkpoints.count = kept;
    index->spacing *= 2;
}

/* A pause of the recorder moves its thread's clock past the time of the last item. */
static uint64_t latest_time(const struct rt_join *join)
{
    uint64_t time = join->last_time;

    RT_EACH (thread, &join->threads)
        time = RT_MAX(time, (*thread)->time);
    return time;
}

bool rt_stack_index_offer(struct rt_stack_index *index, const struct rt_join *join,
                          const struct rt_merge *merge)
{
    if (join->chunks < RT_MAX(index->next_due, CLOSEST_CHECKPOINTS) || !rt_merge_can_save(merge))
        return true;
    RT_LOCK(&index->lock);
    if (join->chunks < index->next_due)
        return true;

    size_t size = rt_join_size(join) + join->flow->chunk_plan.stream_count * sizeof(struct rt_stream_range);
    uint64_t last =
        index->checkpoints.count ? index->checkpoints.items[index->checkpoints.count - 1]->join.chunks : 0;
    index->spacing = RT_MAX(index->spacing, CLOSEST_CHECKPOINTS);
    /* Measuring a state that is too large takes time too, so it is not done again at once. */
    index->next_due =
        (size > LARGEST_INDEX ? join->chunks : last) + RT_MAX(index->spacing, size / BYTES_FOR_A_CHUNK);
    if (join->chunks < index->next_due)
        return true;

    struct rt_stack_checkpoint *checkpoint = calloc(1, sizeof *checkpoint);
    if (!checkpoint)
        return false;
    if (!rt_join_copy(&checkpoint->join, join) || !rt_merge_save(merge, &checkpoint->position) ||
        !RT_PUSH(&index->checkpoints, checkpoint)) {
        destroy_checkpoint(checkpoint);
        return false;
    }
    checkpoint->time = latest_time(join);
    index->size += checkpoint->size = size;
    index->next_due = join->chunks + RT_MAX(index->spacing, size / BYTES_FOR_A_CHUNK);
    if (index->size > LARGEST_INDEX)
        thin_out(index);
    return true;
}

uint64_t rt_join_instructions(const struct rt_join *join)
{
    uint64_t instructions = 0;

    RT_EACH (thread, &join->threads)
        instructions += (*thread)->instructions;
    return instructions;
}

enum retread_status rt_stack_index_restore(struct rt_stack_index *index, struct rt_checkpoint_choice choice,
                                           struct rt_join *join, struct rt_merge_position *position)
{
    RT_LOCK(&index->lock);
    size_t count = 0;

    for (size_t left = index->checkpoints.count; left;) {
        size_t half = left / 2;
        const struct rt_stack_checkpoint *saved = index->checkpoints.items[count + half];
        bool is_before =
            (choice.by_instructions ? rt_join_instructions(&saved->join) : saved->time) < choice.before;
        count += is_before ? half + 1 : 0;
        left = is_before ? left - half - 1 : half;
    }
    if (count <= choice.back)
        return RETREAD_ERR_NOT_FOUND;

    const struct rt_stack_checkpoint *checkpoint = index->checkpoints.items[count - choice.back - 1];
    return rt_join_copy(join, &checkpoint->join) && rt_merge_position_copy(position, &checkpoint->position)
               ? RETREAD_OK
               : RETREAD_ERR_MEMORY;
}

bool rt_stack_index_add_gap(struct rt_stack_index *index, uint64_t item, const struct retread_gap *gap)
{
    RT_LOCK(&index->lock);
    if (item > index->last_gap_item && !rt_gap_groups_add(&index->gaps, gap, 1))
        return false;
    index->last_gap_item = RT_MAX(index->last_gap_item, item);
    return true;
}

bool rt_stack_index_copy_gaps(struct rt_stack_index *index, struct rt_gap_groups *gaps)
{
    RT_LOCK(&index->lock);
    RT_EACH (group, &index->gaps.groups)
        if (!rt_gap_groups_add(gaps, &group->first, group->count))
            return false;
    return true;
}

static bool copy_frames(struct rt_outer_frames *outer, const struct rt_joined_frame *frames, size_t count)
{
    if (!RT_EXTEND(&outer->frames, count))
        return false;
    if (count)
        memcpy(outer->frames.items, frames, count * sizeof *frames);
    return true;
}

bool rt_stack_index_add(struct rt_stack_index *index, uint64_t serial, const struct rt_joined_frame *frames,
                        size_t count)
{
    RT_LOCK(&index->lock);
    if (rt_map_find(&index->long_stacks, serial))
        return true;

    struct rt_outer_frames *outer = calloc(1, sizeof *outer);
    if (!outer)
        return false;
    outer->references = 1;

    uint64_t *slot = copy_frames(outer, frames, count) ? rt_map_insert(&index->long_stacks, serial) : NULL;
    if (slot)
        *slot = (uintptr_t)outer;
    else
        rt_outer_frames_release(outer);
    return slot;
}

enum retread_status rt_stack_index_find(struct rt_stack_index *index, uint64_t serial,
                                        struct rt_outer_frames *outer)
{
    RT_LOCK(&index->lock);
    const uint64_t *slot = rt_map_find(&index->long_stacks, serial);
    const struct rt_outer_frames *found = slot ? (const struct rt_outer_frames *)*slot : NULL;

    if (!found)
        return RETREAD_ERR_NOT_FOUND;
    return copy_frames(outer, found->frames.items, found->frames.count) ? RETREAD_OK : RETREAD_ERR_MEMORY;
}
