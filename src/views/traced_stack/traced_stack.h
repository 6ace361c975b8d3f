/* A thread's stack at one moment, for the views that explain how it came to be there. */
#ifndef RT_VIEWS_TRACED_STACK_TRACED_STACK_H
#define RT_VIEWS_TRACED_STACK_TRACED_STACK_H

#include "symbolize/quoted_place.h"

#include <retread/traced_stack.h>

/* A frame, before it has been given its names. */
struct rt_unnamed_frame {
    struct retread_location at; /* its present instruction; without `has_address`, anywhere in its function */
    bool has_address;
    uint8_t flags;
};

struct rt_replay;
struct rt_open_frame;

/* `site` is the offset of the last instruction that ran in the frame, or 0 if that is not known. */
struct rt_unnamed_frame rt_unnamed_frame_of(const struct rt_replay *replay, const struct rt_open_frame *frame,
                                            uint64_t site);

/* `frames` are outermost first. The result lives in `places` and `arena`. False when memory runs out. */
bool rt_traced_stack_make(const struct rt_unnamed_frame *frames, size_t count, struct rt_places *places,
                          struct rt_arena *arena, struct retread_traced_stack *stack);

/* For retread_flow_share(): the options of `whole`, but for one thread and with no report of progress. */
struct retread_flow_options rt_options_for_thread(const struct retread_flow *whole, const int32_t *tid);

/* The stack of a flow's only thread while it ran its instruction with this number, from 0, which is `at`. */
enum retread_status rt_traced_stack_at(struct retread_flow *flow, uint64_t number, struct retread_location at,
                                       struct rt_places *places, struct rt_arena *arena,
                                       struct retread_traced_stack *stack, struct retread_error *error);

/* One line a frame. */
void rt_write_traced_stack(struct rt_writer *writer, const struct retread_traced_stack *stack);
/* The keys "stack" (names, outermost first), "depth" and "frames" of the open object. */
void rt_json_traced_stack(struct rt_writer *writer, const struct retread_traced_stack *stack);

#endif
