/* A pass of its own that finds the outer frames, so that they can be opened before those that they enclose.
 */
#ifndef RT_CALLSTACK_OUTER_FRAMES_H
#define RT_CALLSTACK_OUTER_FRAMES_H

#include "callstack/walker.h"

struct rt_outer_frame {
    uint64_t stack_id;
    uint32_t thread, function;
    size_t order;  /* of discovery, so from the inside out */
    uint8_t flags; /* enum retread_frame_flag */
};

/* A zeroed one is empty. */
struct rt_survey {
    RT_ARRAY(struct rt_outer_frame) outer_frames; /* by thread and stack, from the outside in */
    struct retread_calls_summary summary;
    bool is_taken;
};

/* `walker` may be in the middle of a pass. It keeps what the survey learns of the code and of time. */
enum retread_status rt_survey_take(struct rt_survey *survey, struct rt_walker *walker,
                                   struct retread_error *error);
/* The index of the stack's outermost frame, or of the first frame that comes after the stack. */
size_t rt_survey_find(const struct rt_survey *survey, uint32_t thread, uint64_t stack_id);
void rt_survey_release(struct rt_survey *survey);

/* Whether the flow begins with a program's first instruction, which has no callers. Rewinds the flow. */
enum retread_status rt_flow_starts_program(struct retread_flow *flow, bool *does,
                                           struct retread_error *error);

#endif
