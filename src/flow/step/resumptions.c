/*
 * perf turns PT off while it copies a snapshot. The bytes of the ring go on afterwards as if nothing had
 * happened, although threads may have run. Such a thread does not go on at the address at which it stopped.
 * It may have moved to another CPU, so the trace around all snapshots is decoded once, when the flow is
 * opened.
 */
#include "flow/step/cursor.h"

#include "base/error.h"
#include "base/search.h"

enum { BUFFER_SIZE = 4 * RT_WINDOW_LEAST, REACH = 2 << 20, SYSCALL_SIZE = 2 };

/* Tracing stopped or started. */
struct boundary {
    struct rt_trace_place place;
    uint64_t tsc;
    uint64_t address; /* for a stop, where the thread should go on; 0 if that is not known */
    int32_t tid;
    bool is_stop, is_asynchronous;
};

struct interval {
    uint64_t from, until;
};

struct search {
    struct rt_cursor *cursor;
    const struct retread_recording *recording;
    RT_ARRAY(struct boundary) boundaries;
    RT_ARRAY(struct interval) skipped; /* TSC values between which some trace was not decoded */
    RT_ARRAY(struct interval) copies;  /* `from` is the TSC value at which a snapshot was copied */
    uint64_t reached;                  /* the TSC value up to which the current stretch was decoded */
};

static bool add_boundary(struct search *search)
{
    const struct rt_cursor *cursor = search->cursor;
    const struct rt_trace_event *item = cursor->step.item;
    bool is_stop = item->event.type == RETREAD_EVENT_DISABLE;

    if (!is_stop && item->event.type != RETREAD_EVENT_ENABLE)
        return true;
    return RT_PUSH(&search->boundaries,
                   (struct boundary){ { cursor->stretch_index, item->offset },
                                      item->coarse_tsc,
                                      is_stop ? cursor->stepper.resume_address : item->event.address,
                                      cursor->turn.tid,
                                      is_stop,
                                      item->event.flags & RETREAD_EVENT_ASYNCHRONOUS });
}

static enum retread_status decode_part(struct search *search, size_t stretch, uint64_t from, uint64_t until,
                                       struct retread_error *error)
{
    struct rt_cursor *cursor = search->cursor;
    enum rt_move move;

    if (!rt_cursor_start(cursor, stretch, from, until))
        return RETREAD_OK;
    struct interval skipped = { search->reached, rt_events_peek(&cursor->stepper.events)->coarse_tsc };
    if (from && !RT_PUSH(&search->skipped, skipped))
        return rt_fail_memory(error);
    while ((move = rt_cursor_skip_to_move(cursor, UINT64_MAX)) < RT_MOVE_END)
        if (move == RT_MOVE_EVENT && !add_boundary(search))
            return rt_fail_memory(error);
    search->reached = cursor->stepper.coarse_tsc;
    return move == RT_MOVE_FAILED
               ? rt_fail_at(error, cursor->error.code, cursor->error.position, "%s", cursor->error.message)
               : RETREAD_OK;
}

/* Decodes the start of each stretch, and what is within reach of a snapshot's end. */
static enum retread_status find_boundaries(struct search *search, struct retread_error *error)
{
    const struct rt_snapshot_end *end = search->recording->snapshot_ends.items;
    const struct rt_snapshot_end *last = end + search->recording->snapshot_ends.count;

    while (end < last) {
        size_t stretch = end->stretch;
        uint64_t from = 0, until = REACH;
        search->reached = 0;
        for (; end < last && end->stretch == stretch; end++) {
            if (!RT_PUSH(&search->copies, (struct interval){ end->tsc }))
                return rt_fail_memory(error);
            if (end->offset > until + REACH) {
                RT_TRY(decode_part(search, stretch, from, until, error));
                from = end->offset - REACH;
            }
            until = end->offset + REACH;
        }
        RT_TRY(decode_part(search, stretch, from, until, error));
    }
    return RETREAD_OK;
}

static int compare_places(const void *left, const void *right)
{
    const struct rt_trace_place *a = left, *b = right;
    return RT_ORDER(a->stretch, b->stretch) ?: RT_ORDER(a->offset, b->offset);
}

static int compare_boundaries(const void *left, const void *right)
{
    const struct boundary *a = left, *b = right;
    return RT_ORDER(a->tid, b->tid) ?: RT_ORDER(a->tsc, b->tsc) ?: compare_places(&a->place, &b->place);
}

static int compare_intervals(const void *left, const void *right)
{
    return RT_ORDER(((const struct interval *)left)->from, ((const struct interval *)right)->from);
}

static int compare_end_with_place(const struct rt_snapshot_end *end, const struct rt_trace_place *place)
{
    return compare_places(&(struct rt_trace_place){ end->stretch, end->offset }, place);
}

static size_t snapshots_before(const struct search *search, const struct rt_trace_place *place)
{
    return RT_COUNT_UP_TO_KEY(search->recording->snapshot_ends.items, search->recording->snapshot_ends.count,
                              place, compare_end_with_place);
}

static bool has_snapshot_between(const struct search *search, const struct boundary *stop,
                                 const struct boundary *start)
{
    const struct rt_stretch *all = search->recording->stretches.items;

    /* Within one stream, a new stretch has a snapshot record or a gap of its own. */
    if (all[stop->place.stretch].public.stream == all[start->place.stretch].public.stream)
        return stop->place.stretch == start->place.stretch &&
               snapshots_before(search, &stop->place) < snapshots_before(search, &start->place);
    size_t copies = RT_COUNT_UP_TO(search->copies.items, search->copies.count, from, start->tsc);
    return stop->tid > 0 && copies && search->copies.items[copies - 1].from >= stop->tsc;
}

static bool ran_unseen(const struct search *search, const struct boundary *stop, const struct boundary *start)
{
    /* The kernel restarts an interrupted system call by going back to its instruction. */
    if (!stop->is_stop || start->is_stop || stop->tid != start->tid || !stop->address ||
        start->address == stop->address ||
        (!stop->is_asynchronous && start->address == stop->address - SYSCALL_SIZE) ||
        !has_snapshot_between(search, stop, start))
        return false;
    RT_EACH (skipped, &search->skipped)
        if (skipped->from < start->tsc && stop->tsc < skipped->until)
            return false;
    return true;
}

static enum retread_status find_resumptions(struct search *search, struct retread_flow *flow,
                                            struct retread_error *error)
{
    RT_TRY(find_boundaries(search, error));
    RT_SORT(&search->boundaries, compare_boundaries);
    RT_SORT(&search->copies, compare_intervals);
    for (size_t i = 1; i < search->boundaries.count; i++) {
        const struct boundary *start = &search->boundaries.items[i];
        if (ran_unseen(search, start - 1, start) && !RT_PUSH(&flow->late_resumptions, start->place))
            return rt_fail_memory(error);
    }
    RT_SORT(&flow->late_resumptions, compare_places);
    return RETREAD_OK;
}

static bool has_joined_snapshots(const struct retread_recording *recording)
{
    for (size_t i = 1; i < recording->snapshot_ends.count; i++)
        if (recording->snapshot_ends.items[i].stretch == recording->snapshot_ends.items[i - 1].stretch)
            return !(recording->flags & RETREAD_RECORDING_EMULATED);
    return false;
}

enum retread_status rt_find_late_resumptions(struct retread_flow *flow, struct retread_error *error)
{
    if (!has_joined_snapshots(flow->recording))
        return RETREAD_OK;

    RT_AUTO_FREE struct rt_image_fetcher *fetcher = rt_image_fetcher_create(flow->regions);
    struct search search = { fetcher ? rt_cursor_create(flow, &fetcher->fetcher, BUFFER_SIZE) : NULL,
                             flow->recording };
    enum retread_status status =
        search.cursor ? find_resumptions(&search, flow, error) : rt_fail_memory(error);

    rt_cursor_destroy(search.cursor);
    RT_RELEASE(&search.boundaries);
    RT_RELEASE(&search.skipped);
    RT_RELEASE(&search.copies);
    return status;
}

bool rt_is_late_resumption(const struct retread_flow *flow, struct rt_trace_place place)
{
    return flow->late_resumptions.count &&
           bsearch(&place, flow->late_resumptions.items, flow->late_resumptions.count, sizeof place,
                   compare_places);
}
