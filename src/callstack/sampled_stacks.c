/* Going through a recording's samples, and keeping count of how their stacks end. */
#include "callstack/sampled_stacks.h"

#include "base/error.h"
#include "flow/flow.h"

enum { PROGRESS_STEP = 4096, REASON_BITS = 4 };

enum retread_status retread_stacks_open(const struct retread_recording *recording,
                                        const struct retread_flow_options *selection,
                                        struct retread_stacks **stacks, struct retread_error *error)
{
    struct retread_flow_options chosen;

    RT_REQUIRE(recording && stacks, error);
    RT_TRY(rt_copy_flow_options(&chosen, selection, error));
    struct retread_stacks *made = malloc(sizeof *made);
    if (!made)
        return rt_fail_memory(error);
    *made = (struct retread_stacks){ recording, chosen };
    made->first = made->next =
        rt_shard_start(retread_sample_count(recording), chosen.shard, chosen.shard_count);
    made->end = rt_shard_start(retread_sample_count(recording), chosen.shard + 1, chosen.shard_count);
    enum retread_status status =
        retread_sample_reader_create(recording, &made->reader, error)
            ?: retread_unwinder_create(retread_recording_image(recording), &made->unwinder, error);
    if (status)
        retread_stacks_close(made);
    else
        *stacks = made;
    return status;
}

void retread_stacks_close(struct retread_stacks *stacks)
{
    if (!stacks)
        return;
    retread_sample_reader_destroy(stacks->reader);
    retread_unwinder_destroy(stacks->unwinder);
    RT_RELEASE(&stacks->groups);
    rt_map_release(&stacks->group_numbers);
    free(stacks);
}

bool rt_stacks_select(const struct retread_stacks *stacks, const struct retread_sample *sample)
{
    const struct retread_flow_options *selection = &stacks->selection;
    size_t i = 0;

    if (sample->time < selection->from || (selection->until && sample->time >= selection->until))
        return false;
    while (i < selection->tid_count && selection->tids[i] != sample->tid)
        i++;
    return !selection->tid_count || i < selection->tid_count;
}

static enum retread_status next_sample(struct retread_stacks *stacks, const struct retread_sample **sample,
                                       struct retread_error *error)
{
    const struct retread_flow_options *selection = &stacks->selection;
    struct retread_error failure;

    while (stacks->next < stacks->end) {
        if (selection->progress && !(stacks->next % PROGRESS_STEP))
            selection->progress(selection->progress_context, stacks->next - stacks->first,
                                stacks->end - stacks->first);
        enum retread_status status = retread_sample_read(stacks->reader, stacks->next++, sample, &failure);
        if (status == RETREAD_OK && rt_stacks_select(stacks, *sample))
            return RETREAD_OK;
        if (status == RETREAD_ERR_FORMAT && !stacks->damaged++)
            stacks->first_damage = failure;
        if (status && status != RETREAD_ERR_FORMAT)
            return rt_fail_at(error, status, failure.position, "%s", failure.message);
    }
    return RETREAD_END;
}

static struct retread_binary *binary_to_blame(const struct retread_unwind_stack *stack)
{
    const struct retread_unwind_frame *last = &stack->frames[stack->count - 1];

    switch (stack->end.reason) {
    case RETREAD_UNWIND_STACK_ENDS: /* the code is to blame if no larger copy would help */
        return stack->end.position < last->stack_pointer ? retread_location_of_frame(last).binary : NULL;
    case RETREAD_UNWIND_NO_FILE:
    case RETREAD_UNWIND_NO_RULE:
    case RETREAD_UNWIND_BAD_TABLE: return retread_location_of_frame(last).binary;
    default: return NULL;
    }
}

static bool count_end(struct retread_stacks *stacks, const struct retread_unwind_stack *stack)
{
    struct retread_binary *binary = binary_to_blame(stack);
    uint64_t *number =
        rt_map_insert(&stacks->group_numbers, (uintptr_t)binary << REASON_BITS | stack->end.reason);

    if (!number ||
        (!*number && !RT_PUSH(&stacks->groups, (struct retread_stack_group){ 0, stack->end, binary })))
        return false;
    *number = *number ?: stacks->groups.count;
    stacks->groups.items[*number - 1].count++;
    return true;
}

enum retread_status retread_stacks_next(struct retread_stacks *stacks, const struct retread_sample **sample,
                                        struct retread_unwind_stack *stack, struct retread_error *error)
{
    RT_REQUIRE(stacks && sample && stack, error);
    RT_TRY(next_sample(stacks, sample, error));
    RT_TRY(retread_unwind_sample(stacks->unwinder, *sample, stack, error));
    return count_end(stacks, stack) ? RETREAD_OK : rt_fail_memory(error);
}

const struct retread_stack_group *retread_stacks_group(const struct retread_stacks *stacks, size_t index)
{
    return stacks && index < stacks->groups.count ? &stacks->groups.items[index] : NULL;
}

uint64_t retread_stacks_damaged(const struct retread_stacks *stacks, struct retread_error *first)
{
    if (stacks && stacks->damaged && first)
        *first = stacks->first_damage;
    return stacks ? stacks->damaged : 0;
}

struct retread_location retread_location_of_frame(const struct retread_unwind_frame *frame)
{
    const struct retread_mapping *mapping = frame ? frame->mapping : NULL;

    if (!mapping)
        return (struct retread_location){ 0 };
    return (struct retread_location){ mapping->binary,
                                      frame->address - frame->is_return - mapping->start + mapping->offset };
}
