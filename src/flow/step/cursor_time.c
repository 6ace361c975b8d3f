/* Checks the time of each segment that a cursor enters, and notes damaged timing packets in the flow. */
#include "flow/step/cursor.h"

#include "base/error.h"
#include "base/lock.h"

#include <inttypes.h>

static void note_damage(const struct rt_cursor *cursor, uint64_t psb_offset)
{
    struct rt_time_damage *damage = &cursor->flow->origin->time_damage;
    uint64_t offset = cursor->stretch->offset + psb_offset;
    uint32_t stream = cursor->stretch->stream;

    RT_LOCK(&damage->lock);
    if (!damage->exists || stream < damage->first_stream ||
        (stream == damage->first_stream && offset < damage->first_offset)) {
        damage->first_stream = stream;
        damage->first_offset = offset;
    }
    damage->exists = true;
}

const struct retread_error *retread_flow_warning(struct retread_flow *flow, size_t index)
{
    if (!flow || index)
        return NULL;

    struct rt_time_damage *damage = &flow->origin->time_damage;
    RT_LOCK(&damage->lock);
    if (!damage->exists)
        return NULL;
    rt_describe(&flow->warning, RETREAD_ERR_FORMAT, damage->first_offset,
                "%s: stream %u, offset 0x%" PRIx64
                ": the trace from this PSB to the next is the first with a damaged "
                "timing packet, so its times are estimates; copy the file again",
                retread_recording_name(flow->recording), damage->first_stream, damage->first_offset);
    return &flow->warning;
}

/*
 * A lane that needs no time does not pass timing packets to the clock, so what the clock saw is only a hint.
 * The segment's packets are read again to be sure.
 */
void rt_cursor_end_segment(struct rt_cursor *cursor)
{
    const struct retread_recording *recording = cursor->flow->recording;
    const struct rt_clock *clock = &cursor->stepper.events.clock;
    bool must_check = cursor->flow->options.flags & RETREAD_FLOW_CHECK_TIME && recording->counts_cycles;

    if (!cursor->segment.exists || !clock->has_tsc || !(clock->saw_damage || must_check))
        return;
    struct rt_segment_time time = { clock->floor, clock->ceiling };
    if (rt_segment_final_clock(recording, cursor->stretch_index, cursor->segment.offset, time).saw_damage)
        note_damage(cursor, cursor->segment.offset);
}

/* The window has nearly always found it already. */
static struct rt_timed_psb next_psb(const struct rt_cursor *cursor, uint64_t offset)
{
    const struct retread_recording *recording = cursor->flow->recording;
    const struct rt_window *window = &cursor->stepper.events.window;

    if (window->boundary == window->total)
        return (struct rt_timed_psb){ 0 };
    struct rt_timed_psb next =
        rt_timed_psb_parse(&recording->stretches.items[cursor->stretch_index], window->boundary,
                           rt_window_at(window, window->boundary), window->end - window->boundary);
    return next.exists ? next : rt_timed_psb_next(recording, cursor->stretch_index, offset + 1);
}

void rt_cursor_start_segment(void *context, uint64_t psb_offset, uint64_t packet_value)
{
    struct rt_cursor *cursor = context;
    const struct retread_recording *recording = cursor->flow->recording;
    struct rt_timed_psb own = { true, .offset = psb_offset,
                                .tsc = rt_full_tsc(packet_value, cursor->stretch->reference) };
    struct rt_timed_psb previous = cursor->segment;

    rt_cursor_end_segment(cursor);
    /* There is no such PSB between the cursor's start and its first one, so that part needs no second search.
     */
    if (!previous.exists || psb_offset - previous.offset > RT_SEGMENT_LONGEST_SEARCH)
        previous =
            rt_timed_psb_previous(recording, cursor->stretch_index,
                                  psb_offset - cursor->from < RT_WINDOW_LEAST ? cursor->from : psb_offset);

    struct rt_segment_time time =
        rt_segment_time(recording, cursor->stretch_index, previous, own, next_psb(cursor, psb_offset));
    if (time.is_damaged)
        note_damage(cursor, psb_offset);
    rt_clock_start_segment(&cursor->stepper.events.clock, time.tsc, time.ceiling);
    cursor->segment = own;
}
