#include "cursor.h"

#include "dialect.h"

bool ipt_cursor_init(struct ipt_cursor *cursor, const struct pt_config *config)
{
    struct rt_event_reader *events = &cursor->stepper.events;

    if (!ipt_config_copy(&cursor->config, config))
        return false;
    cursor->processor = ipt_processor_of(&cursor->config);
    events->window = rt_window_of(cursor->config.begin, ipt_trace_size(&cursor->config));
    events->options =
        (struct rt_event_reader_options){ .processor = &cursor->processor, .dialect = &ipt_dialect };
    return true;
}

static void forget_time(struct rt_stepper *stepper)
{
    stepper->has_tsc = false;
    stepper->tsc = stepper->cbr = stepper->lost_mtc = stepper->lost_cyc = 0;
}

static int start(struct ipt_cursor *cursor, uint64_t offset)
{
    struct rt_stepper *stepper = &cursor->stepper;

    if (offset >= ipt_trace_size(&cursor->config))
        return -pte_eos;
    rt_stepper_restart(stepper, offset);
    forget_time(stepper);
    cursor->damage = (struct ipt_damage){ 0 };
    cursor->early_event = IPT_NO_EARLY_EVENT;
    cursor->event_offset = cursor->aside_count = 0;
    cursor->sync_offset = offset;
    cursor->synchronized = cursor->in_first_psb = true;

    const struct rt_trace_event *item = rt_events_peek(&stepper->events);
    return item->kind == RT_TRACE_END ? -pte_eos : ipt_cursor_error_before(cursor, item);
}

/* Passes over segments that are cut short, and those that are so empty that they lead back to `from`. */
static int sync_backward(struct ipt_cursor *cursor, uint64_t from)
{
    for (uint64_t psb = from;
         (psb = ipt_psb_before(&cursor->config, psb)) < ipt_trace_size(&cursor->config);) {
        int status = start(cursor, psb);
        if (status < 0 ? status != -pte_eos : ipt_cursor_item(cursor, 0)->last_offset < from)
            return status;
    }
    return -pte_eos;
}

static int check_psb(const struct pt_config *config, uint64_t offset)
{
    size_t size = ipt_trace_size(config);
    if (offset > size || size - offset < 2)
        return -pte_eos;

    const uint8_t *bytes = config->begin + offset;
    if (bytes[0] != RT_OP_EXTENDED || bytes[1] != RT_EXT_PSB)
        return -pte_nosync;
    return size - offset < RT_PSB_SIZE ? -pte_eos : rt_psb_next(bytes, RT_PSB_SIZE, 0) ? -pte_bad_packet : 0;
}

int ipt_cursor_sync(struct ipt_cursor *cursor, enum ipt_direction direction, uint64_t offset)
{
    const struct pt_config *config = &cursor->config;
    size_t size = ipt_trace_size(config);

    if (direction != IPT_EXACTLY)
        ipt_cursor_offset(cursor, &offset);
    if (direction == IPT_BACKWARD)
        return sync_backward(cursor, cursor->synchronized ? offset : size);
    if (direction == IPT_FORWARD) {
        bool has_moved = offset != cursor->sync_offset;
        offset = !cursor->synchronized ? 0 : has_moved ? offset : offset + RT_PSB_SIZE;
        return start(cursor, ipt_psb_ending_after(config, offset));
    }
    return check_psb(config, offset) ?: start(cursor, offset);
}

int ipt_cursor_refusal(struct ipt_cursor *cursor, enum ipt_damage_role wanted)
{
    struct rt_trace_event *item = rt_events_peek(&cursor->stepper.events);
    enum ipt_damage_role role = cursor->damage.role;

    if (item->kind == RT_TRACE_END)
        return -pte_eos;
    if (item->kind != RT_TRACE_DAMAGE || (role != wanted && role != IPT_DAMAGE_PASSED_OVER))
        return -pte_bad_query;
    item->last_offset = item->offset;
    if (cursor->damage.type == RETREAD_PACKET_OVF)
        forget_time(&cursor->stepper); /* libipt gets it back only where the overflow ends */
    return cursor->damage.error;
}

int ipt_cursor_reach_target(struct ipt_cursor *cursor)
{
    struct rt_stepper *stepper = &cursor->stepper;
    const struct rt_trace_event *item = rt_events_peek(&stepper->events);

    if (item->kind == RT_TRACE_TNT && !stepper->bit_count) {
        stepper->bits = item->tnt.bits;
        stepper->bit_count = stepper->deferral_limit = item->tnt.count;
        rt_events_pop(&stepper->events); /* its time does not count */
        item = rt_events_peek(&stepper->events);
    }
    if (item->kind != RT_TRACE_TIP)
        return ipt_cursor_refusal(cursor, IPT_DAMAGE_TARGET);
    /* A target that changes the mode is never deferred. */
    return stepper->bit_count && stepper->events.queued > 1 ? -pte_bad_query : 0;
}

int ipt_cursor_status(struct ipt_cursor *cursor)
{
    const struct rt_trace_event *item = rt_events_peek(&cursor->stepper.events);
    bool is_damage = item->kind == RT_TRACE_DAMAGE;

    if (cursor->stepper.bit_count)
        return 0;
    if (item->kind == RT_TRACE_EVENT || (is_damage && cursor->damage.role == IPT_DAMAGE_EVENT))
        return pts_event_pending;
    return item->kind == RT_TRACE_END ? pts_eos : 0;
}

int ipt_cursor_offset(const struct ipt_cursor *cursor, uint64_t *offset)
{
    if (!cursor)
        return -pte_invalid;
    const struct rt_trace_event *next = ipt_cursor_item(cursor, cursor->early_event == IPT_EVENT_IS_NEXT);
    return ipt_give_offset(cursor->synchronized, next->last_offset, offset);
}

int ipt_cursor_sync_offset(const struct ipt_cursor *cursor, uint64_t *offset)
{
    return cursor ? ipt_give_offset(cursor->synchronized, cursor->sync_offset, offset) : -pte_invalid;
}

/* The stepper has these of the last trace event that it used. */
#define LATEST(cursor, field)                                                                                \
    ((cursor)->early_event ? ipt_cursor_item(cursor, 0)->field : (cursor)->stepper.field)

int ipt_cursor_time(const struct ipt_cursor *cursor, uint64_t *time, uint32_t *lost_mtc, uint32_t *lost_cyc)
{
    if (!cursor || !time)
        return -pte_invalid;
    *time = LATEST(cursor, tsc);
    if (lost_mtc)
        *lost_mtc = LATEST(cursor, lost_mtc);
    if (lost_cyc)
        *lost_cyc = LATEST(cursor, lost_cyc);
    return LATEST(cursor, has_tsc) ? 0 : -pte_no_time;
}

int ipt_cursor_core_bus_ratio(const struct ipt_cursor *cursor, uint32_t *cbr)
{
    if (!cursor || !cbr)
        return -pte_invalid;
    if (!LATEST(cursor, cbr))
        return -pte_no_cbr;
    *cbr = LATEST(cursor, cbr) - 1;
    return 0;
}
