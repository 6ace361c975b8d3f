/*
 * A place in the trace, as the query, instruction and block decoders show it. libipt always reads on to the
 * next packet that a query can ask for, so its offsets and some of its errors run one trace event ahead.
 */
#ifndef IPT_CURSOR_H
#define IPT_CURSOR_H

#include "flow/step/stepper.h"
#include "packets.h"

/* What a damaged packet seems to be. Its error comes when that is asked for, or else on reading up to it. */
enum ipt_damage_role { IPT_DAMAGE_PASSED_OVER, IPT_DAMAGE_OUTCOMES, IPT_DAMAGE_TARGET, IPT_DAMAGE_EVENT };

/* Reading never goes past damage, so there is one at most. */
struct ipt_damage {
    int error;
    enum ipt_damage_role role;
    enum retread_packet_type type; /* as far as its opcode says */
};

/* A flow decoder reads an event as soon as no TNT bits are left before it, and then waits until it is due. */
enum ipt_early_event { IPT_NO_EARLY_EVENT, IPT_EVENT_IS_NEXT, IPT_EVENT_IS_AT_TARGET };

struct ipt_cursor {
    struct rt_stepper
        stepper; /* the query decoder uses its TNT bits, time and trace events, and gives it no code */
    struct pt_config config;
    struct retread_processor processor;
    struct ipt_damage damage;
    enum ipt_early_event early_event;
    bool synchronized;
    bool in_first_psb;
    bool was_in_psb, was_tracing; /* before the current packet */
    uint32_t ctc_of_cyc;          /* the clock's, also before that packet */
    uint64_t
        event_offset; /* of the first packet since the last trace event that announces an event; 0 for none */
    uint64_t sync_offset;
    struct rt_trace_event aside[RT_EVENTS_WAITING]; /* waiting events that the current packet must not see */
    unsigned aside_count;
};

enum ipt_direction { IPT_FORWARD, IPT_BACKWARD, IPT_EXACTLY };

/* It must be zeroed. False if the configuration is invalid. */
bool ipt_cursor_init(struct ipt_cursor *cursor, const struct pt_config *config);

/* Reads a PSB+, and gives the stepper its address, if any. `offset` is for IPT_EXACTLY. 0 or an error. */
int ipt_cursor_sync(struct ipt_cursor *cursor, enum ipt_direction direction, uint64_t offset);

/* The error of reading up to the trace event, or 0. */
static inline int ipt_cursor_error_before(const struct ipt_cursor *cursor, const struct rt_trace_event *item)
{
    bool is_met = item->kind == RT_TRACE_DAMAGE && cursor->damage.role == IPT_DAMAGE_PASSED_OVER;
    return is_met ? cursor->damage.error : 0;
}

/* The error of a query that the next trace event does not answer. */
int ipt_cursor_refusal(struct ipt_cursor *cursor, enum ipt_damage_role wanted);

/* Makes a target the next trace event. A deferred one comes after one packet of later TNT bits. 0 or an
 * error. */
int ipt_cursor_reach_target(struct ipt_cursor *cursor);

/* pts_event_pending and pts_eos, for the query decoder. */
int ipt_cursor_status(struct ipt_cursor *cursor);

/* The trace event `ahead` places after the next one, which must have been read. */
static inline const struct rt_trace_event *ipt_cursor_item(const struct ipt_cursor *cursor, unsigned ahead)
{
    return &cursor->stepper.events.queue[cursor->stepper.events.head + ahead];
}

/* These take a NULL cursor, as libipt's functions do. */
int ipt_cursor_offset(const struct ipt_cursor *cursor, uint64_t *offset);
int ipt_cursor_sync_offset(const struct ipt_cursor *cursor, uint64_t *offset);
int ipt_cursor_time(const struct ipt_cursor *cursor, uint64_t *time, uint32_t *lost_mtc, uint32_t *lost_cyc);
int ipt_cursor_core_bus_ratio(const struct ipt_cursor *cursor, uint32_t *cbr);

#endif
