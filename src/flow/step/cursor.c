#include "flow/step/cursor.h"

#include "base/error.h"
#include "recording/values.h"

static bool read_trace(void *context, uint64_t offset, uint8_t *bytes, size_t size)
{
    struct rt_cursor *cursor = context;
    return retread_recording_read(cursor->flow->recording, cursor->stretch_index, offset, bytes, size,
                                  &cursor->error) == RETREAD_OK;
}

struct rt_cursor *rt_cursor_create(struct retread_flow *flow, struct rt_fetcher *fetcher, size_t buffer_size)
{
    struct rt_cursor *cursor = malloc(sizeof *cursor + buffer_size + RT_WINDOW_SLACK);
    if (!cursor)
        return NULL;

    *cursor = (struct rt_cursor){ .flow = flow, .stepper.fetcher = fetcher };
    cursor->stepper.events.options = (struct rt_event_reader_options){
        flow->processor,
        .timed = flow->timed,
        .cuts_while_disabled = true,
        .has_notes = retread_recording_flags(flow->recording) & RETREAD_RECORDING_EMULATED,
        .start_segment = rt_cursor_start_segment,
    };
    cursor->stepper.events.window = (struct rt_window){
        .psb_cuts_packets = true,
        .read = read_trace,
        .context = cursor,
        .buffer = (uint8_t *)(cursor + 1),
        .capacity = buffer_size,
    };
    return cursor;
}

void rt_cursor_destroy(struct rt_cursor *cursor)
{
    if (cursor)
        rt_skipper_destroy(cursor->skipper);
    free(cursor);
}

/* The time from which the trace is shown is that of an exec, at which the view changes too. */
static void set_kept(struct rt_cursor *cursor, uint64_t time)
{
    cursor->kept =
        rt_flow_keeps_thread(cursor->flow, cursor->turn.tid) && time >= cursor->flow->recording->shown_from;
}

bool rt_cursor_keeps_all(const struct retread_flow *flow)
{
    return !flow->options.tid_count && !flow->recording->shown_from;
}

static void set_turn(struct rt_cursor *cursor, uint64_t time)
{
    cursor->turn = retread_recording_turn(cursor->flow->recording, cursor->stretch_index, time);
    set_kept(cursor, time);
}

static void set_view(struct rt_cursor *cursor, uint64_t time)
{
    cursor->view =
        retread_image_view(retread_recording_image(cursor->flow->recording), cursor->turn.pid, time);
    rt_stepper_set_view(&cursor->stepper, cursor->view.id);
    set_kept(cursor, time);
}

enum switching {
    VIEW_ONLY, /* user code runs, so the thread cannot have changed, whatever a coarse clock says */
    FORWARD,
    ANY_TIME, /* as if nothing had come before */
};

static void locate(struct rt_cursor *cursor, uint64_t tsc, enum switching switching)
{
    uint64_t time = retread_time_of_tsc(cursor->flow->processor, tsc);
    int32_t pid = cursor->turn.pid;

    cursor->located_at = tsc;
    if ((switching != VIEW_ONLY && time >= cursor->turn.until) ||
        (switching == ANY_TIME && time < cursor->turn.from))
        set_turn(cursor, time);
    if (pid != cursor->turn.pid || time >= cursor->view.until ||
        (switching == ANY_TIME && time < cursor->view.from))
        set_view(cursor, time);
}

static void follow_time(struct rt_cursor *cursor, enum switching switching)
{
    const struct rt_stepper *stepper = &cursor->stepper;

    if (switching == VIEW_ONLY && cursor->flow->traces_kernel && (int64_t)stepper->ip < 0)
        switching = FORWARD;
    if ((switching != VIEW_ONLY || stepper->coarse_tsc != cursor->located_at) && cursor->flow->timed &&
        stepper->has_tsc)
        locate(cursor, stepper->coarse_tsc, switching);
}

uint64_t rt_cursor_deadline(const struct rt_cursor *cursor)
{
    const struct retread_processor *processor = cursor->flow->processor;
    uint64_t until =
        cursor->flow->traces_kernel ? RT_MIN(cursor->turn.until, cursor->view.until) : cursor->view.until;
    if (until == UINT64_MAX || !cursor->flow->timed || !cursor->stepper.has_tsc)
        return UINT64_MAX;

    uint64_t tsc = cursor->stepper.coarse_tsc, now = retread_time_of_tsc(processor, tsc);
    if (until <= now + 1)
        return 0;
    /* Rounded down twice, so that it is never late. */
    unsigned __int128 ticks = until - now - 1;
    if (processor->time_mult)
        ticks = (ticks << RT_MIN(processor->time_shift, 63)) / processor->time_mult;
    return ticks < UINT64_MAX - tsc ? tsc + (uint64_t)ticks : UINT64_MAX - 1;
}

/* Before the first PSB, only padding and time are expected. Returns the offset of anything else. */
static uint64_t skip_padding(struct rt_window *window)
{
    for (struct retread_packet packet;; window->position += packet.size) {
        if (window->position >= window->limit)
            rt_window_advance(window);
        if (rt_packet_parse(rt_window_at(window, window->position), window->boundary - window->position, 0,
                            &packet) ||
            (packet.type != RETREAD_PACKET_PAD && packet.type != RETREAD_PACKET_CYC &&
             packet.type != RETREAD_PACKET_MTC))
            return window->position;
    }
}

static void start_at_first_psb(struct rt_cursor *cursor)
{
    struct rt_window *window = &cursor->stepper.events.window;
    enum retread_stretch_start start = cursor->stretch->start;

    /* The empty stretch of a turn that is missing has no packet, and its reference is the turn's time. */
    if (!window->total && cursor->stretch->cpu >= 0 && cursor->flow->timed && cursor->stretch->reference)
        rt_clock_start_segment(&cursor->stepper.events.clock, cursor->stretch->reference, UINT64_MAX);
    cursor->junk_offset = skip_padding(window);
    rt_window_find_psb(window, UINT64_MAX);
    cursor->first_psb = RT_MIN(window->position, window->total);
    if (start == RETREAD_STRETCH_SNAPSHOT)
        cursor->pending = RT_PENDING_SNAPSHOT;
    else if (start != RETREAD_STRETCH_FIRST || cursor->junk_offset < cursor->first_psb)
        cursor->pending = RT_PENDING_START_GAP;
}

static bool start_at_independent_psb(struct rt_cursor *cursor, uint64_t until)
{
    struct rt_event_reader *events = &cursor->stepper.events;

    while (rt_window_find_psb(&events->window, until)) {
        cursor->first_psb = events->window.position;
        const struct rt_trace_event *item = rt_events_peek(events);
        if (item->kind == RT_TRACE_PSB && item->psb.stands_alone)
            return true;
        rt_events_restart(events, cursor->first_psb + 1);
    }
    return events->window.failed;
}

bool rt_cursor_start(struct rt_cursor *cursor, size_t stretch, uint64_t from, uint64_t until)
{
    struct rt_stepper *stepper = &cursor->stepper;
    struct rt_window *window = &stepper->events.window;

    cursor->stretch_index = stretch;
    cursor->stretch = retread_recording_stretch(cursor->flow->recording, stretch);
    cursor->stop = until;
    cursor->from = from;
    cursor->nearby_until = 0;
    rt_skipper_restart(cursor->skipper);
    cursor->segment.exists = false;
    cursor->pending = RT_PENDING_NOTHING;
    cursor->ended_at_psb = false;
    cursor->open_gap = (struct rt_open_gap){ .known = !from };
    window->bytes = window->buffer;
    window->start = window->end = window->boundary = 0;
    window->total = cursor->stretch->size;
    window->wanted_end = until;
    stepper->events.clock.reference = cursor->stretch->reference;
    rt_stepper_restart(stepper, from);
    stepper->returns.partial = from;
    if (!from)
        start_at_first_psb(cursor);
    else if (!start_at_independent_psb(cursor, until))
        return false;

    const struct rt_trace_event *first = rt_events_peek(&stepper->events);
    uint64_t time = cursor->flow->timed && first->has_tsc
                        ? retread_time_of_tsc(cursor->flow->processor, first->coarse_tsc)
                        : retread_recording_untimed(cursor->flow->recording, stretch);
    set_turn(cursor, time);
    set_view(cursor, time);
    return true;
}

static void describe_gap(struct rt_cursor *cursor, enum retread_gap_cause cause, uint64_t offset,
                         const char *detail)
{
    cursor->gap = (struct retread_gap){ cause, cursor->stretch->stream, cursor->stretch->offset + offset,
                                        .detail = detail };
}

static void describe_fault(struct rt_cursor *cursor)
{
    static const char *const damages[] = {
        [RT_DAMAGE_UNKNOWN_OPCODE] = "an unknown opcode",
        [RT_DAMAGE_BAD_PACKET] = "a packet with a bad payload",
        [RT_DAMAGE_TRUNCATED] = "a packet that is cut short",
        [RT_DAMAGE_OUT_OF_PLACE] = "a packet out of place",
        [RT_DAMAGE_NO_ADDRESS] = "a packet that lacks its address",
    };
    static const char *const mismatches[] = {
        [RT_FAULT_WRONG_ITEM] = "a branch has no packet",
        [RT_FAULT_NO_TARGET] = "a branch's packet has no address",
        [RT_FAULT_NOT_TRACING] = "a branch while tracing is off",
        [RT_FAULT_TRACING] = "tracing starts while it is on",
        [RT_FAULT_RETURN_NOT_TAKEN] = "a return is not taken",
        [RT_FAULT_WRONG_MODE] = "the mode changed with no packet",
    };
    const struct rt_fetch_failure *failure = &cursor->stepper.fetcher->failure;
    struct retread_gap *gap = &cursor->gap;

    describe_gap(cursor, RETREAD_GAP_MISMATCH, cursor->stepper.events.packet_offset, NULL);
    gap->address = cursor->step.address;
    switch (cursor->step.fault) {
    case RT_FAULT_DAMAGE:
        describe_gap(cursor, RETREAD_GAP_DAMAGE, cursor->step.item->offset,
                     damages[cursor->step.item->damage]);
        break;
    case RT_FAULT_FETCH:
        gap->cause = failure->cause;
        gap->address = failure->address;
        gap->binary = failure->binary;
        break;
    case RT_FAULT_NO_CALLER: gap->cause = RETREAD_GAP_UNKNOWN_CALLER; break;
    case RT_FAULT_ENDLESS_LOOP: gap->cause = RETREAD_GAP_ENDLESS_LOOP; break;
    default: gap->detail = mismatches[cursor->step.fault]; break;
    }
}

/* The faults that follow once the decoder has taken a wrong path. */
static bool is_symptom(enum retread_gap_cause cause)
{
    return cause == RETREAD_GAP_NO_MAPPING || cause == RETREAD_GAP_BAD_INSTRUCTION ||
           cause == RETREAD_GAP_MISMATCH;
}

static enum rt_move open_gap(struct rt_cursor *cursor)
{
    const struct retread_gap *gap = &cursor->gap;
    struct rt_open_gap *open = &cursor->open_gap;
    bool may_continue = is_symptom(gap->cause) || gap->cause == RETREAD_GAP_NO_CODE;

    if (may_continue && !open->known && !cursor->replaying && !rt_cursor_recall_gap(cursor))
        return RT_MOVE_FAILED;
    bool continues = may_continue && open->exists && open->tid == cursor->turn.tid &&
                     (gap->binary ? gap->binary == open->binary : is_symptom(open->cause));
    *open = (struct rt_open_gap){ true, true, gap->cause, gap->binary, cursor->turn.tid };
    return continues ? RT_MOVE_NOTHING : RT_MOVE_GAP;
}

/* Packets were lost up to this TSC value. If other threads had turns in that time, they get the gap too. */
static void spread_loss(struct rt_cursor *cursor, uint64_t tsc)
{
    cursor->lost_turns = 0;
    cursor->loss_until = retread_time_of_tsc(cursor->flow->processor, tsc);
    if (cursor->flow->timed && tsc != UINT64_MAX && cursor->turn.until <= cursor->loss_until)
        cursor->pending = RT_PENDING_LOST_TURNS;
}

static bool is_traced_turn(const struct rt_cursor *cursor)
{
    return rt_threads_is_traced(&cursor->flow->recording->threads, cursor->turn.pid);
}

static enum rt_move take_lost_turn(struct rt_cursor *cursor)
{
    /* Without a limit, a file whose time goes back and forth could take quadratic time. */
    enum { MOST_LOST_TURNS = 4096 };
    uint64_t time = ++cursor->lost_turns < MOST_LOST_TURNS ? cursor->turn.until : cursor->loss_until;

    set_turn(cursor, time);
    bool is_last = cursor->turn.until > cursor->loss_until || cursor->turn.until == UINT64_MAX;
    set_view(cursor, is_last ? cursor->loss_until : time);
    /* Nothing is read from damage up to the next PSB, so the clock is free to date the gap. */
    struct rt_clock *clock = &cursor->stepper.events.clock;
    if (cursor->gap.cause == RETREAD_GAP_DAMAGE)
        clock->tsc =
            RT_MAX(clock->tsc, RT_MIN(rt_tsc_of_time(cursor->flow->processor, time), clock->ceiling));
    cursor->pending = is_last ? RT_PENDING_NOTHING : RT_PENDING_LOST_TURNS;
    return is_traced_turn(cursor) || (is_last && cursor->gap.cause == RETREAD_GAP_OVERFLOW) ? open_gap(cursor)
                                                                                            : RT_MOVE_NOTHING;
}

static enum rt_move take_overflow(struct rt_cursor *cursor, const struct rt_trace_event *item)
{
    describe_gap(cursor, RETREAD_GAP_OVERFLOW, item->offset, NULL);
    cursor->gap.address = item->event.address;
    spread_loss(cursor, item->has_tsc ? item->coarse_tsc : UINT64_MAX);
    if (cursor->pending)
        return is_traced_turn(cursor) ? open_gap(cursor) : RT_MOVE_NOTHING;
    follow_time(cursor, FORWARD);
    return open_gap(cursor);
}

static enum rt_move put_gap_before_resumption(struct rt_cursor *cursor, const struct rt_trace_event *item)
{
    cursor->resumption = *item;
    cursor->pending = RT_PENDING_RESUMPTION;
    describe_gap(cursor, RETREAD_GAP_LOST, item->offset,
                 "the thread ran on while perf had turned tracing off to copy a snapshot; take fewer or "
                 "smaller snapshots");
    cursor->gap.address = item->event.address;
    return open_gap(cursor);
}

static enum rt_move take_fault(struct rt_cursor *cursor)
{
    describe_fault(cursor);
    if (cursor->gap.cause == RETREAD_GAP_DAMAGE)
        spread_loss(cursor, cursor->stepper.events.clock.ceiling ?: UINT64_MAX);
    if (cursor->gap.cause != RETREAD_GAP_DAMAGE && !cursor->probing && !rt_cursor_probe_deferral(cursor))
        return RT_MOVE_FAILED;
    return open_gap(cursor);
}

/* On hardware, values are taken by breakpoints, each of which shows in the trace as an interrupt. */
static void add_probed_values(struct rt_cursor *cursor, const struct rt_trace_event *interrupt)
{
    uint64_t address = interrupt->event.address, words[RETREAD_ARGUMENT_COUNT];
    const struct rt_probed_values *values;
    size_t count = rt_probed_values_find(cursor->flow->recording, cursor->turn.tid,
                                         retread_time_of_tsc(cursor->flow->processor, interrupt->coarse_tsc),
                                         address, &values);

    for (size_t i = 0; i < count; i++) {
        memcpy(words, (const uint8_t *)&values[i].taken + offsetof(struct rt_perf_values, words),
               sizeof words);
        rt_events_add_values(&cursor->stepper.events, address, values[i].taken.is_result, words);
    }
}

static enum rt_move take_event(struct rt_cursor *cursor)
{
    const struct rt_trace_event *item = cursor->step.item;
    enum retread_event_type type = item->event.type;

    if (type == RETREAD_EVENT_OVERFLOW)
        return take_overflow(cursor, item);
    if (type == RETREAD_EVENT_MAINTENANCE && cursor->stepper.events.options.has_notes &&
        item->event.value >> RT_NOTE_FIELD_BITS == RT_NOTE_NATIVE) {
        describe_gap(cursor, RETREAD_GAP_NATIVE, item->offset,
                     rt_native_cause_text(item->event.value & RT_NOTE_FIELD_MASK));
        cursor->gap.address = item->event.address;
        return open_gap(cursor);
    }
    if (cursor->stepper.lost && type == RETREAD_EVENT_INTERRUPT) { /* its TIP had no address */
        cursor->step.fault = RT_FAULT_NO_TARGET;
        cursor->step.address = item->event.address;
        return take_fault(cursor);
    }
    if ((type == RETREAD_EVENT_DISABLE || type == RETREAD_EVENT_INTERRUPT) &&
        item->event.flags & RETREAD_EVENT_ASYNCHRONOUS && item->has_tsc)
        add_probed_values(cursor, item);
    bool may_switch =
        type == RETREAD_EVENT_ENABLE || (!cursor->stepper.tracing && type != RETREAD_EVENT_DISABLE);
    follow_time(cursor, may_switch ? FORWARD : VIEW_ONLY);
    if (type == RETREAD_EVENT_ENABLE &&
        rt_is_late_resumption(cursor->flow, (struct rt_trace_place){ cursor->stretch_index, item->offset }))
        return put_gap_before_resumption(cursor, item);
    return item->event.flags & RETREAD_EVENT_STATUS ? RT_MOVE_NOTHING : RT_MOVE_EVENT;
}

static void describe_start_gap(struct rt_cursor *cursor)
{
    if (cursor->stretch->start == RETREAD_STRETCH_LOST)
        describe_gap(cursor, RETREAD_GAP_LOST, 0, NULL);
    else if (cursor->stretch->start == RETREAD_STRETCH_OVERWRITTEN)
        describe_gap(
            cursor, RETREAD_GAP_LOST, 0,
            "a thread ran on this CPU in a part of its ring that was overwritten; record with a larger ring");
    else
        describe_gap(cursor, RETREAD_GAP_DAMAGE, cursor->junk_offset, "bytes before the first PSB");
}

static enum rt_move take_pending(struct rt_cursor *cursor)
{
    enum rt_pending_move pending = cursor->pending;

    cursor->pending = RT_PENDING_NOTHING;
    switch (pending) {
    case RT_PENDING_SNAPSHOT: return RT_MOVE_SNAPSHOT;
    case RT_PENDING_LOST_TURNS: return take_lost_turn(cursor);
    case RT_PENDING_RESUMPTION: cursor->step.item = &cursor->resumption; return RT_MOVE_EVENT;
    default: describe_start_gap(cursor); return RT_MOVE_GAP;
    }
}

static enum rt_move take_step(struct rt_cursor *cursor, enum rt_stepper_outcome kind)
{
    switch (kind) {
    case RT_STEPPER_READY: follow_time(cursor, VIEW_ONLY); return RT_MOVE_READY;
    case RT_STEPPER_BLOCK: rt_cursor_close_gap(cursor); return RT_MOVE_BLOCK;
    case RT_STEPPER_EVENT: return take_event(cursor);
    case RT_STEPPER_FAULT: return take_fault(cursor);
    case RT_STEPPER_PSB:
        cursor->ended_at_psb =
            cursor->step.item->psb.stands_alone && cursor->step.item->offset >= cursor->stop;
        if (cursor->ended_at_psb)
            return RT_MOVE_END;
        follow_time(cursor, ANY_TIME);
        return cursor->step.item->psb.stands_alone ? RT_MOVE_PSB : RT_MOVE_NOTHING;
    case RT_STEPPER_NEEDS_CALLER:
        if (cursor->seeks_callers)
            return RT_MOVE_NEEDS_PAST;
        return rt_cursor_recall_callers(cursor) ? RT_MOVE_NOTHING : RT_MOVE_FAILED;
    case RT_STEPPER_END: rt_cursor_end_segment(cursor); return RT_MOVE_END;
    default: (void)rt_fail_memory(&cursor->error); return RT_MOVE_FAILED;
    }
}

enum rt_move rt_cursor_poll(struct rt_cursor *cursor)
{
    if (RT_UNLIKELY(cursor->pending))
        return take_pending(cursor);
    enum rt_stepper_outcome kind = rt_stepper_poll(&cursor->stepper, &cursor->step);
    return cursor->stepper.events.window.failed ? RT_MOVE_FAILED : take_step(cursor, kind);
}

enum rt_move rt_cursor_walk(struct rt_cursor *cursor)
{
    return take_step(cursor, rt_stepper_walk(&cursor->stepper, &cursor->step));
}

bool rt_cursor_allows_fast_path(struct rt_cursor *cursor)
{
    if (cursor->flow->options.flags & RETREAD_FLOW_STEPPER_ONLY || cursor->pending)
        return false;
    if (!rt_stepper_prepare_for_lane(&cursor->stepper))
        return false;
    follow_time(cursor, VIEW_ONLY);
    return true;
}
