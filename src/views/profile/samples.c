/* Feeding unwound samples to a profile. */
#include "base/error.h"
#include "callstack/sampled_stacks.h"
#include "views/profile/profile.h"

#include <linux/perf_event.h>

typedef RT_ARRAY(struct retread_location) locations;

/* 0 if the sample's event does not measure this. */
static uint64_t weigh(const struct retread_sample *sample, enum retread_weight weight)
{
    uint64_t counter = sample->event_config[0];
    bool is_clock = sample->event_type == PERF_TYPE_SOFTWARE &&
                    (counter == PERF_COUNT_SW_CPU_CLOCK || counter == PERF_COUNT_SW_TASK_CLOCK);
    bool counts_instructions = sample->event_type == PERF_TYPE_HARDWARE &&
                               (counter & PERF_HW_EVENT_MASK) == PERF_COUNT_HW_INSTRUCTIONS;

    if (weight == RETREAD_WEIGHT_SAMPLES)
        return 1;
    return (weight == RETREAD_WEIGHT_TIME ? is_clock : counts_instructions) ? sample->period : 0;
}

static enum retread_status add_stack(struct retread_profile *profile,
                                     const struct retread_unwind_stack *stack, uint64_t weight,
                                     locations *frames, struct retread_error *error)
{
    if (!RT_RESERVE(frames, stack->count))
        return rt_fail_memory(error);
    for (size_t i = 0; i < stack->count; i++)
        frames->items[i] = retread_location_of_frame(&stack->frames[i]);
    return retread_profile_add_stack(profile, frames->items, stack->count, weight, error);
}

/* One shard may well hold only the samples of some other event. */
static bool weighs_in_any_shard(struct retread_stacks *stacks, enum retread_weight weight)
{
    const struct retread_sample *sample;

    for (size_t i = 0; stacks->selection.shard_count > 1 && i < retread_sample_count(stacks->recording); i++)
        if (!retread_sample_read(stacks->reader, i, &sample, NULL) && rt_stacks_select(stacks, sample) &&
            weigh(sample, weight))
            return true;
    return false;
}

enum retread_status retread_profile_add_stacks(struct retread_profile *profile, struct retread_stacks *stacks,
                                               struct retread_error *error)
{
    RT_REQUIRE(profile && stacks, error);
    bool by_time = profile->options.weight == RETREAD_WEIGHT_TIME, any_seen = false, any_added = false;
    const struct retread_sample *sample;
    struct retread_unwind_stack stack;
    enum retread_status status;
    locations frames = { 0 };

    while (!(status = retread_stacks_next(stacks, &sample, &stack, error))) {
        uint64_t weight = weigh(sample, profile->options.weight);
        any_seen = true;
        any_added |= weight > 0;
        if (weight && (status = add_stack(profile, &stack, weight, &frames, error)))
            break;
    }
    RT_RELEASE(&frames);
    if (status != RETREAD_END)
        return status;
    if (any_seen && !any_added && !weighs_in_any_shard(stacks, profile->options.weight))
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "the samples do not measure %s: count the samples themselves, or record with -e %s",
                       by_time ? "time" : "instructions", by_time ? "cpu-clock" : "instructions");
    return retread_image_check(retread_recording_image(stacks->recording), error);
}
