/* The public stream of steps. */
#include "callstack/steps.h"

#include "base/error.h"
#include "flow/flow.h"

struct retread_calls {
    struct rt_step_maker maker;
    struct retread_flow *flow;
    struct retread_calls_options options;
    struct rt_view view;
    struct rt_pass *pass;
    struct rt_steps *steps;
    struct rt_map thread_numbers; /* from the join's number to the public one plus one */

    bool has_summary;
    struct retread_calls_summary summary;
    struct retread_error failure; /* of the summary or the steps; every later call gives it again */
};

const char *rt_step_flag_name(unsigned flag)
{
    static const char *const names[] = { "inferred",      "tail",       "handler",   "resumed",
                                         "unfinished",    "unwound",    "suspended", "aborted",
                                         "began_earlier", "ends_later", "inlined" };
    return names[__builtin_ctz(flag)];
}

const char *retread_frame_flag_name(uint32_t flag)
{
    return flag <= RT_FRAME_PUBLIC_FLAGS && __builtin_popcount(flag) == 1 ? rt_step_flag_name(flag) : NULL;
}

/* The join numbers all threads, also those that the options leave out. */
static enum retread_status take_steps(void *context, struct rt_replay *replay, const struct rt_batch *batch,
                                      void *result, struct retread_error *error)
{
    struct retread_calls *calls = context;
    uint32_t joined = UINT32_MAX, number = 0;

    (void)replay, (void)batch;
    calls->steps = result;
    if (!rt_steps_complete(&calls->maker, result))
        return rt_fail_memory(error);
    RT_EACH (step, calls->steps) {
        if (step->thread != joined) {
            uint64_t *known = rt_map_insert(&calls->thread_numbers, joined = step->thread);
            if (!known)
                return rt_fail_memory(error);
            *known = *known ?: calls->thread_numbers.count;
            number = *known - 1;
        }
        step->thread = number;
    }
    return RETREAD_OK;
}

static enum retread_status open_calls(struct retread_flow *flow, const struct retread_calls_options *options,
                                      struct retread_calls *calls, struct retread_error *error)
{
    calls->flow = flow;
    calls->view = (struct rt_view){ calls, rt_replay_steps, take_steps, rt_steps_free };
    RT_TRY(rt_copy_options(&calls->options, sizeof calls->options, options, error));
    calls->maker.inlined = calls->options.inlined;
    return rt_pass_open(flow, &(struct rt_pass_options){ &calls->options, .needs_time = true }, &calls->view,
                        1, &calls->pass, error);
}

enum retread_status retread_calls_open(struct retread_flow *flow, const struct retread_calls_options *options,
                                       struct retread_calls **calls, struct retread_error *error)
{
    RT_REQUIRE(flow && calls, error);
    *calls = calloc(1, sizeof **calls);
    if (!*calls)
        return rt_fail_memory(error);

    enum retread_status status = open_calls(flow, options, *calls, error);
    if (status != RETREAD_OK)
        retread_calls_close(RT_TAKE(*calls));
    return status;
}

void retread_calls_close(struct retread_calls *calls)
{
    if (!calls)
        return;
    rt_pass_close(calls->pass);
    rt_step_maker_release(&calls->maker);
    rt_map_release(&calls->thread_numbers);
    free(calls);
}

enum retread_status retread_calls_next(struct retread_calls *calls, const struct retread_step **steps,
                                       size_t *count, struct retread_error *error)
{
    RT_REQUIRE(calls && steps && count, error);
    *count = 0;

    /* After a failure the pass may have dropped a batch, so it must not go on. */
    enum retread_status status = calls->failure.code;
    while (!status && !(status = rt_pass_next(calls->pass, &calls->failure)) && !calls->steps->count)
        continue;
    if (status && status != RETREAD_END && error)
        *error = calls->failure;
    RT_TRY(status);
    *steps = calls->steps->items;
    *count = calls->steps->count;
    return RETREAD_OK;
}

struct summing {
    struct retread_calls_summary summary;
    struct rt_map threads;
};

static enum retread_status add_to_summary(void *context, struct rt_replay *replay,
                                          const struct rt_batch *batch, void *result,
                                          struct retread_error *error)
{
    struct summing *summing = context;
    struct retread_calls_summary *summary = &summing->summary;

    (void)replay, (void)result;
    for (const struct rt_batch_part *part = batch->parts.items; part < batch->parts.items + batch->part_count;
         part++) {
        if (!rt_map_insert(&summing->threads, part->thread))
            return rt_fail_memory(error);
        RT_EACH (item, &part->items) {
            summary->first_time = RT_MIN(summary->first_time, item->time);
            summary->last_time = RT_MAX(summary->last_time, item->end_time);
            if (item->kind == RT_ITEM_OUTER_FRAMES && !item->is_carried)
                summary->frames += item->outer.all->frames.count - item->outer.revealed;
            summary->frames += item->kind == RT_ITEM_ENTER && !item->is_carried;
            if (item->kind != RT_ITEM_CODE || item->code.is_uncounted)
                continue;
            summary->instructions += item->code.end_position - item->code.start.position;
            for (const struct rt_stack_op *op = item->code.first_op; op < item->code.end_op; op++)
                summary->frames += op->kind == RT_OP_LEAVE;
        }
    }
    return RETREAD_OK;
}

/* It takes a pass of its own, on a reader of its own, so that the steps go on where they are. */
static enum retread_status sum_up(struct retread_calls *calls, struct retread_error *error)
{
    struct summing summing = { .summary.first_time = UINT64_MAX };
    struct rt_view view = { &summing, .take = add_to_summary };
    struct retread_flow *reader;

    RT_TRY(retread_flow_share(calls->flow, &calls->flow->options, &reader, error));
    enum retread_status status = rt_pass_run(
        reader, &(struct rt_pass_options){ &calls->options, .needs_time = true }, &view, 1, error);
    calls->summary = summing.summary;
    calls->summary.first_time = RT_MIN(summing.summary.first_time, summing.summary.last_time);
    calls->summary.threads = summing.threads.count;
    calls->summary.timed = calls->flow->timed;
    rt_map_release(&summing.threads);
    retread_flow_close(reader);
    return status;
}

const struct retread_calls_summary *retread_calls_summary(const struct retread_calls *calls)
{
    struct retread_calls *own = (struct retread_calls *)calls;

    if (own && !own->has_summary) {
        sum_up(own, own->failure.code ? NULL : &own->failure);
        own->has_summary = true;
    }
    return own ? &own->summary : NULL;
}
