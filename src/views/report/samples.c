/* The report of a sampled recording. On its timeline, frames that successive samples share are one span. */
#include "views/report/report.h"

#include "base/error.h"
#include "base/util.h"
#include "callstack/sampled_stacks.h"
#include "symbolize/functions.h"

/* A sample lasts until the next, but at most twice as long as the one before: the thread may have slept. */
enum { FIRST_SAMPLE_NS = 250000, SHORTEST_SAMPLE_NS = 10000 };

struct span {
    uint32_t function;
    uint64_t start;
};

struct sampled_thread {
    int32_t pid, tid;
    uint64_t time;   /* of its last sample */
    uint64_t length; /* of the sample before that */
    RT_ARRAY(struct span) spans;
};

struct sampling {
    struct rt_report *report;
    struct rt_latencies latencies;
    struct rt_functions functions;
    struct rt_interner places;    /* in which samples fell, by their index in the profile's code */
    struct rt_map thread_numbers; /* by tid, from 1 */
    RT_ARRAY(struct sampled_thread) threads;
    RT_ARRAY(struct retread_location) frames; /* of the present sample */
};

/* It also gives the timeline the thread itself, if `call` is NULL. */
static bool add_call(struct sampling *sampling, const struct sampled_thread *thread,
                     const struct rt_kept_call *call)
{
    struct rt_picked_part part = { thread->pid,
                                   thread->tid,
                                   thread->time,
                                   call ? call->end : thread->time,
                                   call ? call->depth + 1 : 0,
                                   !!call,
                                   .calls = call,
                                   .call_count = !!call };

    return rt_report_timeline_add(&sampling->report->timeline, &sampling->functions, &part) &&
           (!call ||
            rt_latencies_add_slowly(&sampling->latencies, call->function,
                                    &(struct rt_example_call){ call->start, call->end - call->start,
                                                               .tid = thread->tid, .depth = call->depth }));
}

static bool end_spans(struct sampling *sampling, struct sampled_thread *thread, size_t depth, uint64_t time)
{
    while (thread->spans.count > depth) {
        const struct span *span = &thread->spans.items[--thread->spans.count];
        if (!add_call(sampling, thread,
                      &(struct rt_kept_call){ span->start, time, .function = span->function,
                                              .depth = thread->spans.count }))
            return false;
    }
    return true;
}

static struct sampled_thread *advance_thread(struct sampling *sampling, const struct retread_sample *sample)
{
    uint64_t time = sample->time;
    uint64_t *number = rt_map_insert(&sampling->thread_numbers, (uint32_t)sample->tid);
    struct sampled_thread fresh = { sample->pid, sample->tid, time, FIRST_SAMPLE_NS };

    if (!number || (!*number && !(RT_PUSH(&sampling->threads, fresh) && add_call(sampling, &fresh, NULL))))
        return NULL;
    *number = *number ?: sampling->threads.count;

    struct sampled_thread *thread = &sampling->threads.items[*number - 1];
    uint64_t passed = RT_MAX(time, thread->time) - thread->time;
    if (passed / 2 > thread->length) {
        if (!end_spans(sampling, thread, 0, thread->time + thread->length))
            return NULL;
        thread->length *= 2;
    } else if (passed) {
        thread->length = RT_MAX(passed, SHORTEST_SAMPLE_NS);
    }
    thread->time += passed;
    return thread;
}

static bool add_spans(struct sampling *sampling, const struct retread_sample *sample)
{
    struct sampled_thread *thread = advance_thread(sampling, sample);
    size_t count = sampling->frames.count;

    for (size_t depth = 0; thread && depth < count; depth++) {
        struct retread_location frame = sampling->frames.items[count - 1 - depth];
        const struct rt_extent *extent = rt_functions_find(&sampling->functions, frame.binary, frame.offset);
        if (!extent)
            return false;
        struct span span = { extent->function, thread->time };
        if (depth < thread->spans.count && thread->spans.items[depth].function == span.function)
            continue;
        if (!end_spans(sampling, thread, depth, span.start) || !RT_PUSH(&thread->spans, span))
            return false;
    }
    return thread && end_spans(sampling, thread, count, thread->time);
}

static bool add_stack(struct sampling *sampling)
{
    struct rt_report_profile *profile = &sampling->report->profile;
    const struct retread_location *frames = sampling->frames.items, nowhere = { 0 };
    uint32_t node = 0;

    frames = sampling->frames.count ? frames : &nowhere;
    for (size_t i = RT_MAX(sampling->frames.count, 1); i--;) {
        const struct rt_extent *extent =
            rt_functions_find(&sampling->functions, frames[i].binary, frames[i].offset);
        if (!extent || !(node = rt_weighed_paths_child(&profile->paths, node, extent->function)))
            return false;
    }
    profile->paths.nodes.items[node].self[0]++;
    sampling->report->sample_count++;

    uint32_t place;
    if (!rt_intern(&sampling->places, frames, sizeof *frames, &place) ||
        (place == profile->code.count &&
         !RT_PUSH(&profile->code, (struct rt_weighed_code){ frames->binary, frames->offset })))
        return false;
    profile->code.items[place].self[0]++;
    return true;
}

static enum retread_status add_sample(struct sampling *sampling, const struct retread_sample *sample,
                                      const struct retread_unwind_stack *stack, struct retread_error *error)
{
    if (!RT_RESERVE(&sampling->frames, stack->count))
        return rt_fail_memory(error);
    struct retread_location *frames = sampling->frames.items;
    sampling->frames.count = stack->count;
    for (size_t i = 0; i < stack->count; i++)
        frames[i] = retread_location_of_frame(&stack->frames[i]);

    return add_stack(sampling) && add_spans(sampling, sample) ? RETREAD_OK : rt_fail_memory(error);
}

static enum retread_status add_samples(struct sampling *sampling, struct retread_stacks *stacks,
                                       struct retread_error *error)
{
    const struct retread_sample *sample;
    struct retread_unwind_stack stack;
    enum retread_status status;

    while (!(status = retread_stacks_next(stacks, &sample, &stack, error)))
        RT_TRY(add_sample(sampling, sample, &stack, error));
    if (status != RETREAD_END)
        return status;
    RT_EACH (thread, &sampling->threads)
        if (!end_spans(sampling, thread, 0, thread->time + thread->length))
            return rt_fail_memory(error);

    struct rt_report *report = sampling->report;
    bool fits = rt_report_profile_finish(&report->profile, &sampling->functions, &report->timeline.numbers) &&
                rt_report_timeline_finish(&report->timeline, &sampling->functions, NULL) &&
                rt_latencies_merge(&report->latencies, &sampling->latencies, 1, &sampling->functions,
                                   &report->timeline.numbers);
    return fits ? RETREAD_OK : rt_fail_memory(error);
}

void rt_report_write_short_stacks(const struct retread_stacks *stacks, struct rt_writer *json)
{
    const struct retread_stack_group *group;
    struct retread_error damage;
    uint64_t damaged = retread_stacks_damaged(stacks, &damage);

    rt_json_begin_array(json, "gaps");
    if (damaged)
        rt_report_write_gap(json, "damaged sample", NULL, damage.message, damaged);
    for (size_t i = 0; (group = retread_stacks_group(stacks, i)); i++) {
        char text[RETREAD_GAP_TEXT_SIZE];
        if (!rt_stacks_end_early(group))
            continue;
        snprintf(text, sizeof text, "%s%s%s", group->binary ? retread_binary_path(group->binary) : "",
                 group->binary ? ": " : "", group->first.cause ?: "the cause is not known");
        rt_report_write_gap(json, "stack ends early", NULL, text, group->count);
    }
    rt_json_end_array(json);
}

enum retread_status rt_report_read_stacks(struct rt_report *report, struct retread_stacks *stacks,
                                          struct retread_error *error)
{
    struct sampling sampling = { report };

    report->profile.is_sampled = true;
    enum retread_status status = rt_weighed_paths_start(&report->profile.paths)
                                     ? add_samples(&sampling, stacks, error)
                                     : rt_fail_memory(error);
    RT_EACH (thread, &sampling.threads)
        RT_RELEASE(&thread->spans);
    RT_RELEASE(&sampling.threads);
    RT_RELEASE(&sampling.frames);
    rt_interner_release(&sampling.places);
    rt_map_release(&sampling.thread_numbers);
    rt_latencies_release(&sampling.latencies);
    rt_functions_release(&sampling.functions);
    return status;
}
