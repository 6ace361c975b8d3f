#include "flow/fast/chunk_plan.h"

#include "base/search.h"
#include "flow/fast/chunk.h"
#include "flow/step/cursor.h"

enum {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    LARGE_CHUNK = 256, /* so that small inputs have several */
    SMALL_CHUNK = 256,
#else
    LARGE_CHUNK = 64 << 10,
    SMALL_CHUNK = 8 << 10,
#endif
    /* A pass holds a decoded chunk of each stream that is under way. */
    TRACE_OF_ALL_STREAMS = 2 << 20,
    /* A short trace still needs enough chunks to fill the lanes, and should take little memory. */
    FEWEST_CHUNKS = 128,
};

bool rt_chunk_plan_init(struct rt_chunk_plan *plan, const struct retread_recording *recording)
{
    const struct retread_stretch *stretch;
    uint64_t size = 0;

    *plan = (struct rt_chunk_plan){ LARGE_CHUNK };
    for (; (stretch = retread_recording_stretch(recording, plan->stretch_count)); plan->stretch_count++) {
        plan->stream_count = stretch->stream + 1;
        size += stretch->size;
    }
    while (plan->chunk_size > SMALL_CHUNK && (plan->chunk_size * plan->stream_count > TRACE_OF_ALL_STREAMS ||
                                              plan->chunk_size * FEWEST_CHUNKS > size))
        plan->chunk_size /= 2;

    struct rt_stretch_start *start = plan->starts = calloc(plan->stretch_count + 1, sizeof *plan->starts);
    for (size_t i = 0; start && i < plan->stretch_count; i++, start++) {
        stretch = retread_recording_stretch(recording, i);
        start[1].chunk = start->chunk + RT_MAX((stretch->size + plan->chunk_size - 1) / plan->chunk_size, 1);
        start[1].place = start->place + rt_places_in(stretch);
    }
    return start;
}

static size_t stretch_of(const struct rt_chunk_plan *plan, uint64_t number)
{
    return RT_LAST_AT_MOST(plan->starts, plan->stretch_count, chunk, number);
}

uint64_t rt_chunk_locate(const struct rt_chunk_plan *plan, struct rt_chunk *chunk)
{
    const struct rt_stretch_start *start = &plan->starts[chunk->stretch = stretch_of(plan, chunk->number)];

    chunk->from = (chunk->number - start->chunk) * plan->chunk_size;
    chunk->until = RT_MIN(chunk->from + plan->chunk_size, start[1].place - start->place - 1);
    return start->place + chunk->from;
}

/* The chunk that holds a place. */
static uint64_t chunk_at(const struct rt_chunk_plan *plan, uint64_t place)
{
    const struct rt_stretch_start *start =
        &plan->starts[RT_LAST_AT_MOST(plan->starts, plan->stretch_count, place, place)];
    return RT_MIN(start->chunk + (place - start->place) / plan->chunk_size, start[1].chunk - 1);
}

uint64_t rt_first_chunk_from(const struct rt_chunk_plan *plan, uint64_t place)
{
    return place ? chunk_at(plan, place - 1) + 1 : 0;
}

/* False if no PSB in the chunk is one to start at. */
static bool own_time(struct rt_cursor *probe, uint64_t number, uint64_t *time)
{
    const struct retread_flow *flow = probe->flow;
    struct rt_chunk chunk = { number };

    rt_chunk_locate(&flow->chunk_plan, &chunk);
    if (!rt_cursor_start(probe, chunk.stretch, chunk.from, chunk.until))
        return false;
    const struct rt_trace_event *first = rt_events_peek(&probe->stepper.events);
    uint64_t tsc = first->has_tsc ? first->tsc : probe->stretch->reference;
    *time = flow->timed && tsc ? retread_time_of_tsc(flow->processor, tsc) : 0;
    return *time || !flow->timed || first->kind != RT_TRACE_END;
}

uint64_t rt_chunk_time(struct rt_cursor *probe, uint64_t number, uint64_t end)
{
    for (uint64_t time; number < end && !probe->stepper.events.window.failed; number++)
        if (own_time(probe, number, &time))
            return time;
    return UINT64_MAX;
}

/* The first chunk of the range that begins at `time` or later. */
static uint64_t first_from(struct rt_cursor *probe, const struct rt_stream_range *range, uint64_t time)
{
    uint64_t early = range->next, late = range->end;

    while (early < late) {
        uint64_t middle = early + (late - early) / 2;
        if (rt_chunk_time(probe, middle, late) < time)
            early = middle + 1;
        else
            late = middle;
    }
    return late;
}

/* Goes back by `count` chunks that have a PSB, but not past the range's first. */
static uint64_t back_from(struct rt_cursor *probe, const struct rt_stream_range *range, uint64_t number,
                          unsigned count)
{
    for (uint64_t time; count && number > range->next && !probe->stepper.events.window.failed;)
        count -= own_time(probe, --number, &time);
    return number;
}

/* Estimated times can overshoot the next PSB's, so one more chunk at each edge is treated as crossing it. */
static void narrow_to_span(struct rt_cursor *probe, struct rt_stream_range *range, uint64_t from,
                           uint64_t until)
{
    if (until) {
        range->end = first_from(probe, range, until);
        range->inner_until = back_from(probe, range, range->end, 2);
    }
    if (from) {
        range->inner_from = first_from(probe, range, from);
        range->next = back_from(probe, range, range->inner_from, 2);
    }
}

void rt_skip_unwanted_chunks(const struct retread_flow *flow, enum rt_shard_division division,
                             struct rt_stream_range *range)
{
    bool by_thread = division == RT_DIVIDED_BY_THREAD && flow->options.shard_count > 1;
    int32_t tid;

    while ((by_thread || flow->options.tid_count) && range->next < range->end) {
        size_t stretch = stretch_of(&flow->chunk_plan, range->next);
        if (!rt_stretch_follows_thread(flow->recording, stretch, &tid) ||
            (rt_flow_keeps_thread(flow, tid) && (!by_thread || rt_shard_plan_owns(&flow->shard_plan, tid))))
            return;
        range->next = RT_MIN(flow->chunk_plan.starts[stretch + 1].chunk, range->end);
    }
}

static void narrow(const struct retread_flow *flow, struct rt_cursor *probe, struct rt_chunk_choice choice,
                   struct rt_stream_range *range)
{
    const struct rt_shard_plan *shard = &flow->shard_plan;

    rt_skip_unwanted_chunks(flow, choice.division, range);
    narrow_to_span(probe, range, choice.from, choice.until);
    if (choice.division == RT_DIVIDED_BY_POSITION) {
        range->next = RT_MAX(range->next, chunk_at(&flow->chunk_plan, shard->from));
        range->end = RT_MIN(range->end, shard->until ? chunk_at(&flow->chunk_plan, shard->until - 1) + 1 : 0);
    }
    if (choice.division == RT_DIVIDED_BY_CHUNK) {
        uint64_t first = RT_MAX(range->next, rt_first_chunk_from(&flow->chunk_plan, shard->from));
        range->end = RT_MIN(range->end, rt_first_chunk_from(&flow->chunk_plan, shard->until));
        range->next = first < range->end ? back_from(probe, range, first, 1) : first;
    }
    if (choice.last_chunks && range->next + choice.last_chunks < range->end) {
        uint64_t first = back_from(probe, range, range->end - choice.last_chunks + 1, 1);
        range->omits_start = first > range->next;
        range->next = first;
    }
    rt_skip_unwanted_chunks(flow, choice.division, range);
}

bool rt_choose_chunks(const struct retread_flow *flow, struct rt_cursor *probe, struct rt_chunk_choice choice,
                      rt_stream_ranges *ranges)
{
    const struct rt_chunk_plan *plan = &flow->chunk_plan;

    for (size_t first = 0, end = 0; first < plan->stretch_count; first = end) {
        uint32_t stream = retread_recording_stretch(flow->recording, first)->stream;
        while (end < plan->stretch_count && retread_recording_stretch(flow->recording, end)->stream == stream)
            end++;
        struct rt_stream_range range = { plan->starts[first].chunk, plan->starts[end].chunk,
                                         .inner_until = UINT64_MAX, .stream = stream };
        narrow(flow, probe, choice, &range);
        if (range.next < range.end && !RT_PUSH(ranges, range))
            return false;
    }
    return !probe->stepper.events.window.failed;
}
