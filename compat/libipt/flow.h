/* What the instruction and block decoders share: the stepper, driven one block or event at a time. */
#ifndef IPT_FLOW_H
#define IPT_FLOW_H

#include "cursor.h"
#include "flow/step/stepper_usual.h"
#include "memory.h"

struct ipt_flow {
    struct ipt_cursor cursor;
    int obstacle; /* the error of asking for code now; 0 if code runs next */
    int status;   /* the flags that hold until the block that runs next has branched */
    bool wants_ticks;
    bool gives_blocks;
    /* After a branch that an event held up, the block decoder looks for the next only when called again. */
    bool must_look;

    /* The stepper acts on an event at once, but the caller sees no change until it asks for the event. */
    bool enabled;
    bool has_event;
    int event_error;
    struct pt_event event; /* the one that is pending, or the last one */
    struct ipt_memory memory;
};

/* Those that take a flow from the caller accept NULL, as libipt's functions do. */
bool ipt_flow_init(struct ipt_flow *flow, const struct pt_config *config);
int ipt_flow_sync(struct ipt_flow *flow, enum ipt_direction direction, uint64_t offset);
int ipt_flow_event(struct ipt_flow *flow, struct pt_event *event, size_t size);
int ipt_flow_asid(const struct ipt_flow *flow, struct pt_asid *asid, size_t size);
int ipt_flow_set_image(struct ipt_flow *flow, struct pt_image *image);

/* To be called, with no block held, when the memory has changed. */
void ipt_flow_refresh(struct ipt_flow *flow);

/* The parts of the next three that are not inline. */
int ipt_flow_locate_anew(struct ipt_flow *flow);
int ipt_flow_walk_unusual(struct ipt_flow *flow);
int ipt_flow_branch_unusual(struct ipt_flow *flow);
int ipt_flow_after_branch(struct ipt_flow *flow, const struct rt_block *block);

RT_INLINE void ipt_flow_set_place(struct ipt_flow *flow, struct rt_place place)
{
    const struct ipt_region *region = ipt_region_of(&flow->memory, place.region);

    if (RT_UNLIKELY(region && region->lease != flow->memory.writing))
        ipt_memory_write_to(&flow->memory, region);
    flow->cursor.stepper.place = place;
}

/* Sets the stepper's place. After an error nothing has moved, so the caller may add the code and ask again.
 */
static inline int ipt_flow_locate(struct ipt_flow *flow)
{
    return RT_LIKELY(flow->cursor.stepper.place.block) ? 0 : ipt_flow_locate_anew(flow);
}

/* The same in 64-bit code, but only for an address that was located before. */
RT_INLINE bool ipt_flow_locate_known(struct ipt_flow *flow)
{
    struct rt_stepper *stepper = &flow->cursor.stepper;
    if (stepper->place.block)
        return true;

    const struct rt_place *known =
        rt_fetch_known(&flow->memory.fetcher, stepper->view, RETREAD_MODE_64, stepper->ip);
    if (RT_UNLIKELY(!known))
        return false;
    ipt_flow_set_place(flow, *known);
    return true;
}

/* Runs the located block, or the part of it before an event, which the stepper then holds. 0 or an error. */
RT_INLINE int ipt_flow_walk(struct ipt_flow *flow)
{
    return rt_stepper_walk_usual(&flow->cursor.stepper) ? 0 : ipt_flow_walk_unusual(flow);
}

/* Whether the next trace event is TNT bits or a target, with no event attached. */
RT_INLINE bool ipt_flow_is_plain(struct ipt_flow *flow)
{
    struct rt_event_reader *events = &flow->cursor.stepper.events;
    return rt_events_peek(events)->kind <= RT_TRACE_TIP && events->queued == 1;
}

/* Lets the held block branch. Returns the new status. */
RT_INLINE int ipt_flow_branch(struct ipt_flow *flow)
{
    struct rt_stepper *stepper = &flow->cursor.stepper;
    const struct rt_block *block = stepper->held;

    if (!rt_stepper_finish_usual(stepper))
        return ipt_flow_branch_unusual(flow);
    return RT_LIKELY(ipt_flow_is_plain(flow) && !flow->wants_ticks) ? 0 : ipt_flow_after_branch(flow, block);
}

/* No block is held. Returns the new status. */
int ipt_flow_look_ahead(struct ipt_flow *flow);

/* Whether the located block is one instruction that goes on past its section or read. */
static inline bool ipt_flow_is_truncated(const struct ipt_flow *flow)
{
    const struct rt_place *place = &flow->cursor.stepper.place;
    return rt_block_traits(place->block) & RT_BLOCK_STRADDLES &&
           place->block->shown.size > flow->memory.first_piece;
}

static inline int ipt_flow_isid(const struct ipt_flow *flow)
{
    const struct ipt_region *region = ipt_region_of(&flow->memory, flow->cursor.stepper.place.region);
    return region ? region->isid : 0;
}

/* Of its last instruction. */
static inline enum pt_insn_class ipt_class_of(const struct rt_block *block)
{
    static const uint8_t classes[] = {
        [RETREAD_BRANCH_NONE] = ptic_other,
        [RETREAD_BRANCH_JUMP] = ptic_jump,
        [RETREAD_BRANCH_CALL_NEXT] = ptic_call,
        [RETREAD_BRANCH_CALL] = ptic_call,
        [RETREAD_BRANCH_CONDITIONAL] = ptic_cond_jump,
        [RETREAD_BRANCH_RETURN] = ptic_return,
        [RETREAD_BRANCH_INDIRECT_JUMP] = ptic_jump,
        [RETREAD_BRANCH_INDIRECT_CALL] = ptic_call,
        [RETREAD_BRANCH_FAR_JUMP] = ptic_far_jump,
        [RETREAD_BRANCH_FAR_CALL] = ptic_far_call,
        [RETREAD_BRANCH_FAR_RETURN] = ptic_far_return,
    };
    return (rt_block_traits(block) & RT_BLOCK_ROLE) == RT_X86_PTWRITE ? ptic_ptwrite
                                                                      : classes[block->shown.branch];
}

#endif
