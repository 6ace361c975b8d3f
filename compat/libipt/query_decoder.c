#include "cursor.h"
#include "events.h"
#include "flow/step/stepper_private.h"

#include <stddef.h>

struct pt_query_decoder {
    struct ipt_cursor cursor;
};

struct pt_query_decoder *pt_qry_alloc_decoder(const struct pt_config *config)
{
    RT_AUTO_FREE struct pt_query_decoder *decoder = calloc(1, sizeof *decoder);
    return decoder && ipt_cursor_init(&decoder->cursor, config) ? RT_TAKE(decoder) : NULL;
}

void pt_qry_free_decoder(struct pt_query_decoder *decoder)
{
    free(decoder);
}

/* The next trace event. The events that take effect at a TIP's target come before that target. */
static struct rt_trace_event *next_item(struct ipt_cursor *cursor)
{
    struct rt_event_reader *events = &cursor->stepper.events;
    struct rt_trace_event *item = rt_events_peek(events);

    if (item->kind == RT_TRACE_TIP && events->queued > 1) {
        struct rt_trace_event target = *item;
        memmove(item, item + 1, (events->queued - 1) * sizeof *item);
        item->last_offset = target.last_offset;
        target.last_offset = target.offset;
        item[events->queued - 1] = target;
    }
    return item;
}

static int read_ahead(struct ipt_cursor *cursor)
{
    return ipt_cursor_error_before(cursor, next_item(cursor)) ?: ipt_cursor_status(cursor);
}

static int synchronize(struct pt_query_decoder *decoder, enum ipt_direction direction, uint64_t offset,
                       uint64_t *ip)
{
    if (!decoder)
        return -pte_invalid;

    struct ipt_cursor *cursor = &decoder->cursor;
    int status = ipt_cursor_sync(cursor, direction, offset);
    if (status < 0)
        return status;
    if (ip && cursor->stepper.tracing)
        *ip = cursor->stepper.ip;
    return read_ahead(cursor) | (ip && !cursor->stepper.tracing ? pts_ip_suppressed : 0);
}

int pt_qry_sync_forward(struct pt_query_decoder *decoder, uint64_t *ip)
{
    return synchronize(decoder, IPT_FORWARD, 0, ip);
}

int pt_qry_sync_backward(struct pt_query_decoder *decoder, uint64_t *ip)
{
    return synchronize(decoder, IPT_BACKWARD, 0, ip);
}

int pt_qry_sync_set(struct pt_query_decoder *decoder, uint64_t *ip, uint64_t offset)
{
    return synchronize(decoder, IPT_EXACTLY, offset, ip);
}

int pt_qry_get_offset(const struct pt_query_decoder *decoder, uint64_t *offset)
{
    return ipt_cursor_offset((const struct ipt_cursor *)decoder, offset);
}

int pt_qry_get_sync_offset(const struct pt_query_decoder *decoder, uint64_t *offset)
{
    return ipt_cursor_sync_offset((const struct ipt_cursor *)decoder, offset);
}

const struct pt_config *pt_qry_get_config(const struct pt_query_decoder *decoder)
{
    return decoder ? &decoder->cursor.config : NULL;
}

int pt_qry_cond_branch(struct pt_query_decoder *decoder, int *taken)
{
    if (!decoder || !taken)
        return -pte_invalid;
    if (!decoder->cursor.synchronized)
        return -pte_nosync;

    struct rt_stepper *stepper = &decoder->cursor.stepper;
    if (!stepper->bit_count) {
        const struct rt_trace_event *item = next_item(&decoder->cursor);
        if (item->kind != RT_TRACE_TNT)
            return ipt_cursor_refusal(&decoder->cursor, IPT_DAMAGE_OUTCOMES);
        rt_stepper_load_tnt_bits(stepper, item);
        int status = read_ahead(&decoder->cursor);
        if (status < 0)
            return status;
    }
    *taken = stepper->bits >> --stepper->bit_count & 1;
    return stepper->bit_count ? 0 : ipt_cursor_status(&decoder->cursor);
}

int pt_qry_indirect_branch(struct pt_query_decoder *decoder, uint64_t *ip)
{
    if (!decoder || !ip)
        return -pte_invalid;
    if (!decoder->cursor.synchronized)
        return -pte_nosync;

    struct ipt_cursor *cursor = &decoder->cursor;
    int status = ipt_cursor_reach_target(cursor);
    const struct rt_trace_event *item = next_item(cursor);
    if (status < 0 || item->kind != RT_TRACE_TIP)
        return status ?: -pte_bad_query;

    bool known = item->tip.known;
    if (known)
        *ip = item->tip.address;
    rt_stepper_use(&cursor->stepper, item);
    status = read_ahead(cursor);
    return status < 0 || known ? status : status | pts_ip_suppressed;
}

int pt_qry_event(struct pt_query_decoder *decoder, struct pt_event *event, size_t size)
{
    if (!decoder || !event || size < offsetof(struct pt_event, variant))
        return -pte_invalid;
    if (!decoder->cursor.synchronized)
        return -pte_nosync;

    struct ipt_cursor *cursor = &decoder->cursor;
    const struct rt_trace_event *item = next_item(cursor);
    if (cursor->stepper.bit_count)
        return -pte_bad_query;
    if (item->kind != RT_TRACE_EVENT)
        return ipt_cursor_refusal(cursor, IPT_DAMAGE_EVENT);

    struct pt_event exported;
    ipt_event_export(&item->event, &exported);
    memcpy(event, &exported, RT_MIN(size, sizeof exported));
    rt_stepper_use(&cursor->stepper, item);
    return read_ahead(cursor);
}

int pt_qry_time(struct pt_query_decoder *decoder, uint64_t *time, uint32_t *lost_mtc, uint32_t *lost_cyc)
{
    return ipt_cursor_time((const struct ipt_cursor *)decoder, time, lost_mtc, lost_cyc);
}

int pt_qry_core_bus_ratio(struct pt_query_decoder *decoder, uint32_t *cbr)
{
    return ipt_cursor_core_bus_ratio((const struct ipt_cursor *)decoder, cbr);
}
