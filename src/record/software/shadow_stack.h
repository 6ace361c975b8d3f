/*
 * A thread's open calls. They say which returns PT can compress, and give a snapshot the callers from before
 * the start of its ring.
 */
#ifndef RT_RECORD_SOFTWARE_SHADOW_STACK_H
#define RT_RECORD_SOFTWARE_SHADOW_STACK_H

#include "base/array.h"
#include "base/util.h"

#include <stdint.h>

struct rt_shadow_frame {
    uint64_t return_address;
    uint32_t stack; /* the low half of the address at which that is stored */
};

/* Outermost first. */
typedef RT_ARRAY(struct rt_shadow_frame) rt_shadow_frames;

struct rt_shadow_stack {
    rt_shadow_frames calls; /* the first is no call, so there always is a last one */
    uint32_t compressible;  /* how many of the last ones a decoder has on its own stack */
    bool is_for_snapshots;

    /* The calls of coroutines that have been left, by number modulo their limit. Only snapshots need them. */
    RT_ARRAY(rt_shadow_frames) suspended;
    uint64_t suspended_count;
    uint32_t loaded_stack; /* the low half of the stack pointer that was last loaded */
    size_t landed_count;   /* of the calls, after the last load that ended some */
};

enum { RT_COMPRESSIBLE_RETURNS = 64 };

/* For loops that keep it in registers. The calls after `floor` are on a decoder's return stack, and no more
 * fit after `ceiling`. */
struct rt_call_window {
    struct rt_shadow_frame *last, *floor, *ceiling;
};

RT_INLINE struct rt_call_window rt_shadow_stack_window(const struct rt_shadow_stack *callers)
{
    struct rt_shadow_frame *calls = callers->calls.items;
    size_t last = callers->calls.count - 1, floor = last - callers->compressible;

    return (struct rt_call_window){ calls + last, calls + floor,
                                    calls + RT_MIN(floor + RT_COMPRESSIBLE_RETURNS,
                                                   callers->calls.capacity - 1) };
}

/* Takes over the calls and returns that have moved `last`. */
RT_INLINE void rt_shadow_stack_close_window(struct rt_shadow_stack *callers,
                                            const struct rt_call_window *window)
{
    callers->calls.count = window->last - callers->calls.items + 1;
    callers->compressible = window->last - window->floor;
}

/* False when memory runs out. Release them in any case. */
bool rt_shadow_stack_init(struct rt_shadow_stack *callers, bool is_for_snapshots);
void rt_shadow_stack_release(struct rt_shadow_stack *callers);

/* Makes room for one more call. At the limit of depth, or of memory, it forgets the outer half. */
void rt_shadow_stack_make_room(struct rt_shadow_stack *callers);
/* Adds calls that no decoder has seen. */
void rt_shadow_stack_add(struct rt_shadow_stack *callers, const struct rt_shadow_frame *calls, size_t count);
/* Replaces `copy` with the calls that are open. It is left empty when memory runs out. */
void rt_shadow_stack_copy(const struct rt_shadow_stack *callers, rt_shadow_frames *copy);

/* A signal handler starts, as if the instruction at `address` had called it. */
void rt_shadow_stack_enter_handler(struct rt_shadow_stack *callers, uint64_t address);
/* A return went to another address than the last call's. */
void rt_shadow_stack_return_elsewhere(struct rt_shadow_stack *callers, uint64_t target);
/* The stack pointer was loaded, as by longjmp(), a throw or a switch of coroutines. */
void rt_shadow_stack_load_stack(struct rt_shadow_stack *callers, uint64_t pointer);

/* The return addresses, innermost first. Returns their number. */
size_t rt_shadow_stack_list(const struct rt_shadow_stack *callers, uint64_t *addresses, size_t capacity);

#endif
