/*
 * From packets to trace events: TNT bits, targets and whole events, each with its time. This is all of the
 * protocol that needs no code, the errata of the packet stream included.
 */
#ifndef RT_FLOW_EVENTS_EVENTS_H
#define RT_FLOW_EVENTS_EVENTS_H

#include <retread/event.h>

#include "flow/events/window.h"
#include "packet/clock.h"
#include "packet/notes.h"

enum rt_trace_event_kind {
    RT_TRACE_TNT,
    RT_TRACE_TIP,
    RT_TRACE_EVENT,
    RT_TRACE_PSB, /* its status events follow it */
    RT_TRACE_DAMAGE,
    RT_TRACE_END,
};

/* When an event happens, if tracing is on. */
enum rt_binding {
    RT_BIND_NOW,
    RT_BIND_AT_ADDRESS,     /* before the instruction at its address */
    RT_BIND_TO_INSTRUCTION, /* after the next one that can cause it, or after the one at its address */
    RT_BIND_AFTER_COUNT,    /* a trigger's number of instructions after the last trace event */
};

enum rt_damage {
    RT_DAMAGE_UNKNOWN_OPCODE,
    RT_DAMAGE_BAD_PACKET,
    RT_DAMAGE_TRUNCATED,
    RT_DAMAGE_OUT_OF_PLACE,
    RT_DAMAGE_NO_ADDRESS, /* a packet that must hold one does not */
};

struct rt_trace_event {
    uint8_t kind;    /* enum rt_trace_event_kind */
    uint8_t binding; /* enum rt_binding */
    uint8_t packet;  /* enum retread_packet_type, of its last packet */
    bool has_tsc;
    bool resumed_at; /* decoding has resumed at its address once, and must not do so again */
    uint16_t cbr;    /* the core:bus ratio plus one; 0 if it is not known */
    uint32_t lost_mtc, lost_cyc;
    uint64_t offset, last_offset, end_offset; /* its first packet, its last one, and the byte after that */
    uint64_t tsc, coarse_tsc;
    union {
        struct {
            uint64_t bits; /* the oldest is bit count - 1 */
            unsigned count;
        } tnt;
        struct {
            uint64_t address;
            bool known;
        } tip;
        struct retread_event event;
        struct {
            uint64_t address;
            bool tracing;
            bool stands_alone; /* decoding can start here, and lacks only the return stack and
                                  `resume_address` */
            enum retread_mode mode;
        } psb;
        enum rt_damage damage; /* reading goes on at the next PSB */
    };
};

struct rt_event_reader;

/* Lets an adapter read packets as another decoder does. TNT.8, TIP, PAD, MTC and short CYC packets bypass
 * `amend` and `revise` while rt_event_reader_is_plain().
 */
struct rt_event_reader_dialect {
    /* May change a packet that was just parsed, or accept one that was refused. Returns the new status. */
    enum retread_status (*amend)(struct rt_event_reader *events, struct retread_packet *packet,
                                 enum retread_status status);
    /* Takes every MTC and CYC in the clock's place. */
    void (*keep_time)(struct rt_event_reader *events, enum retread_packet_type type, uint64_t value);
    /* May change the trace events that the packet queued, which start at `head`, and those that wait. */
    void (*revise)(struct rt_event_reader *events, const struct retread_packet *packet);
};

struct rt_event_reader_options {
    const struct retread_processor *processor;
    bool timed;               /* the trace has TSC packets, so a PSB+ without one does not stand alone */
    bool cuts_while_disabled; /* a PSB+ with tracing off can stand alone, if tracing starts right after it */
    bool keep_calibration_on_overflow;
    bool has_notes; /* the software recorder wrote the trace: see packet/notes.h */
    const struct rt_event_reader_dialect *dialect; /* may be NULL */
    /* If not NULL, it takes the first TSC packet of each PSB+ in the clock's place, with the window's
     * context. */
    void (*start_segment)(void *context, uint64_t psb_offset, uint64_t packet_value);
};

enum { RT_EVENTS_QUEUE = 17, RT_EVENTS_WAITING = 12 };

/* Zero it, set `window`, `options` and `clock.reference`, and put the window on a PSB. */
struct rt_event_reader {
    struct rt_window window;
    struct rt_event_reader_options options;
    struct rt_clock clock;
    uint64_t last_ip;
    uint8_t head, queued, waiting_count;
    uint8_t bip_bytes;
    uint8_t mode; /* enum retread_mode */
    bool tracing, in_psb;
    bool psb_has_tsc;
    bool skip_fup;        /* the next one says nothing about flow */
    bool skip_pgd;        /* APL11, SKD010 */
    bool seeking_address; /* SKD010: an overflow waits for any packet with an address */
    bool after_damage;
    uint8_t has_data; /* EVDs that wait for their CFE */
    uint64_t data[3];
    uint8_t operand_count; /* operands that wait for their note */
    uint64_t operands[RT_NOTE_MOST_OPERANDS];
    uint64_t packet_offset;
    struct rt_trace_event psb;
    struct rt_trace_event queue[RT_EVENTS_QUEUE];
    struct rt_trace_event waiting[RT_EVENTS_WAITING]; /* events that lack their last packet */
};

void rt_events_fill(struct rt_event_reader *events);

/* Queues what a breakpoint at `address` took: six arguments, or else a function and its result. */
void rt_events_add_values(struct rt_event_reader *events, uint64_t address, bool is_result,
                          const uint64_t *words);

/* The trace event after the next one. Both last until the first is popped; earlier pointers to it do not. */
struct rt_trace_event *rt_events_peek_second(struct rt_event_reader *events);

/* The next trace event, which lasts until it is popped. RT_TRACE_END comes again after each pop. */
static inline struct rt_trace_event *rt_events_peek(struct rt_event_reader *events)
{
    if (!events->queued)
        rt_events_fill(events);
    return &events->queue[events->head];
}

static inline void rt_events_pop(struct rt_event_reader *events)
{
    events->head++;
    events->queued--;
}

/* For a reader that has no use for TNT bits: moves to the last of the TNT.8 packets that come next. */
void rt_events_skip_short_tnts(struct rt_event_reader *events);

/* Forgets all that was read, the time too, and goes on at `offset`, which should be a PSB. */
void rt_events_restart(struct rt_event_reader *events, uint64_t offset);

static inline bool rt_is_short_tnt(unsigned opcode)
{
    return !(opcode & 1) && opcode > RT_OP_EXTENDED;
}

/* One that has an address. */
static inline bool rt_is_tip(unsigned opcode)
{
    return (opcode & RT_OP_IP_MASK) == RT_OP_TIP && rt_ip_bytes(opcode >> 5) > 0;
}

/* Whether TNT, TIP and timing packets can be read straight from the window, and mean only themselves. */
static inline bool rt_event_reader_is_plain(const struct rt_event_reader *events)
{
    return !(events->queued | events->waiting_count | events->bip_bytes | events->in_psb | events->skip_fup |
             events->skip_pgd | events->seeking_address | events->after_damage | events->has_data |
             events->operand_count);
}

#endif
