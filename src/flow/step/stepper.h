/*
 * The exact decoder. It follows trace events through code, one block or event at a time, and knows the whole
 * protocol. A lane (fast/lane.h) borrows its state for runs of plain packets, and hands it back.
 */
#ifndef RT_FLOW_STEP_STEPPER_H
#define RT_FLOW_STEP_STEPPER_H

#include "flow/code/fetch.h"
#include "flow/events/events.h"

enum rt_stepper_outcome {
    RT_STEPPER_READY, /* from rt_stepper_poll() only: code runs next */
    RT_STEPPER_BLOCK,
    RT_STEPPER_EVENT,
    RT_STEPPER_PSB,   /* decoding has come to a PSB+; its status events follow */
    RT_STEPPER_FAULT, /* later calls go on at the first place where they can */
    RT_STEPPER_END,
    RT_STEPPER_NEEDS_CALLER, /* a compressed return, with a partial and empty stack: fill or complete it */
    RT_STEPPER_NO_MEMORY,
};

enum rt_fault {
    RT_FAULT_DAMAGE,      /* see the trace event */
    RT_FAULT_FETCH,       /* see the fetcher's failure */
    RT_FAULT_WRONG_ITEM,  /* a branch needs what the trace does not give */
    RT_FAULT_NO_TARGET,   /* its TIP has no address */
    RT_FAULT_NOT_TRACING, /* flow while tracing is off */
    RT_FAULT_TRACING,     /* TIP.PGE while it is on */
    RT_FAULT_RETURN_NOT_TAKEN,
    RT_FAULT_NO_CALLER,
    RT_FAULT_WRONG_MODE, /* a PSB+ contradicts the mode */
    RT_FAULT_ENDLESS_LOOP,
};

struct rt_stepper_result {
    /* BLOCK: the block, and the address of its start. FAULT: the address of the instruction at fault. */
    struct rt_place place;
    uint64_t address;
    /* EVENT, PSB, and FAULT for damage. It lasts until the next call. */
    const struct rt_trace_event *item;
    enum rt_fault fault;
};

enum {
    RT_RETURN_STACK_DEPTH = 64,
    RT_RETURN_STACK_RING = 128, /* larger, so that rt_stepper_pass_direct() can take back its pushes */
    RT_TNT8_BITS = 6,
    RT_TNT64_BITS = 47,
};

/* A model of the stack that the processor keeps for return compression. It is not the program's stack. */
struct rt_return_stack {
    uint32_t top, depth;
    bool partial; /* decoding started in mid-trace, so there may be older entries */
    uint64_t entries[RT_RETURN_STACK_RING];
};

static inline void rt_return_stack_push(struct rt_return_stack *stack, uint64_t address)
{
    stack->entries[stack->top++ % RT_RETURN_STACK_RING] = address;
    stack->depth += stack->depth < RT_RETURN_STACK_DEPTH;
}

/* Zero it, set up `events`, set `fetcher`, and call rt_stepper_restart(). */
struct rt_stepper {
    struct rt_fetcher *fetcher;
    uint64_t view; /* change it with rt_stepper_set_view() */
    /*
     * After a fault, do not go on from a TIP. If the processor defers TIPs, the TNT bits before one may
     * belong to the code at its target, and they have been skipped.
     */
    bool distrust_targets;

    uint64_t ip;
    struct rt_place place;  /* at `ip`, if the block is not NULL */
    enum retread_mode mode; /* while it is unknown, code is taken to be 64-bit */
    bool tracing, speculative;
    bool lost; /* after a fault, until the trace gives an address */

    uint64_t bits; /* TNT bits not yet used; the oldest is bit bit_count - 1 */
    unsigned bit_count;
    unsigned deferral_limit; /* how many of them a TIP may come after */
    uint64_t bits_offset;

    /* The block that just ran, while its last instruction may still take events and has not branched. */
    struct rt_block *held;
    uint64_t held_end;
    uint32_t held_events; /* a bit for each type that it took */

    uint64_t tsc, coarse_tsc; /* of the last trace event used */
    bool has_tsc;
    uint16_t cbr;
    uint32_t lost_mtc, lost_cyc;
    uint64_t resume_address;   /* where tracing is expected to start again; 0 for nowhere */
    uint64_t deferred_targets; /* how many TIPs came after the TNT bits of later branches */
    struct {
        const struct rt_block *from;
        uint64_t to, coarse_tsc;
    } last_jump; /* the last branch that took a TIP */

    /* Since the last trace event was used. `loop_mark` is an address, for finding an endless loop. */
    uint64_t blocks_since_packet, instructions_since_packet, loop_mark;

    struct rt_trace_event made; /* an event that no packet states */
    struct rt_return_stack returns;
    struct rt_event_reader events;
};

/* Starts afresh at a PSB. */
void rt_stepper_restart(struct rt_stepper *stepper, uint64_t offset);

static inline void rt_stepper_set_view(struct rt_stepper *stepper, uint64_t view)
{
    if (stepper->view != view)
        stepper->place = (struct rt_place){ 0 };
    stepper->view = view;
}

/*
 * Lets the last block branch, and gives what is due before more code runs, else RT_STEPPER_READY. It reads no
 * new code, but for two errata, so the view may be changed after it.
 */
enum rt_stepper_outcome rt_stepper_poll(struct rt_stepper *stepper, struct rt_stepper_result *step);

/* Only the start of a poll: gives what comes before the last block has branched, and then RT_STEPPER_READY.
 */
enum rt_stepper_outcome rt_stepper_finish_block(struct rt_stepper *stepper, struct rt_stepper_result *step);

/* Only after RT_STEPPER_READY, or after RT_STEPPER_END to go on as far as needs no trace. Gives a block, a
 * fault or RT_STEPPER_NO_MEMORY. */
enum rt_stepper_outcome rt_stepper_walk(struct rt_stepper *stepper, struct rt_stepper_result *step);

/* Goes on as after a fault: nothing is known until the trace gives an address. */
void rt_stepper_lose_track(struct rt_stepper *stepper);

static inline enum retread_mode rt_stepper_mode(const struct rt_stepper *stepper)
{
    return stepper->mode ?: RETREAD_MODE_64;
}

/* Where a direct branch goes. `end` is the address after it. */
static inline uint64_t rt_direct_target(const struct rt_block *block, uint64_t end)
{
    uint64_t target = end + block->displacement;
    if (RT_LIKELY(block->shown.mode == RETREAD_MODE_64) || rt_block_can_link(block, RT_LINK_TARGET))
        return target;
    /* The trace does not give the code segment's base, but below zero it must be 0. */
    return rt_block_traits(block) & RT_BLOCK_WRAPS16 && (int64_t)target < 0 ? (uint16_t)target
                                                                            : (uint32_t)target;
}

/* Lets the last block branch, if that takes nothing but a TNT bit or a TIP. All else is left to the poll. */
void rt_stepper_settle(struct rt_stepper *stepper);

/*
 * Does what it can of a poll without reading ahead, and says whether a lane may take over: the trace has just
 * given the address, and no event is under way.
 */
bool rt_stepper_prepare_for_lane(struct rt_stepper *stepper);

#endif
