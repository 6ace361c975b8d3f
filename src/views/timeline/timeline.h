/* What a timeline's formats are told. */
#ifndef RT_VIEWS_TIMELINE_TIMELINE_H
#define RT_VIEWS_TIMELINE_TIMELINE_H

#include "base/writer.h"

#include "callstack/frame.h"
#include "symbolize/values.h"

#include <retread/calls.h>

struct rt_track {
    uint32_t index; /* small */
    int32_t pid, tid;
    const char *name;
    const char *process_name; /* NULL if an earlier track has this process */
    const char *time_label;   /* what to know about the clock; may be NULL */
};

struct rt_marker {
    const char *name;
    const char *text; /* may be NULL */
    bool has_value;
    uint64_t value;
    uint64_t time;
};

/* Time in which a thread did not run. */
struct rt_idle_slice {
    const char *name;
    uint32_t track;
    uint64_t start, end;
    uint64_t arrow; /* a number of its own if a waker is known, else 0 */
    uint32_t waker_track;
    uint64_t waker_time;
    bool is_pause; /* the recorder's, which may overlap a wait */
};

/* Each gives NULL or false when memory runs out or the output has failed. A track is added before its first
 * use. */
struct rt_timeline_format {
    void *(*open)(struct rt_writer *out);
    bool (*track)(void *writer, const struct rt_track *track);
    /* ENTERs and LEAVEs, all of one thread. */
    bool (*frames)(void *writer, const struct retread_step *steps, size_t count);
    /* One LEAVE. */
    bool (*end_with_values)(void *writer, const struct retread_step *step,
                            const struct rt_call_values *values);
    bool (*idle)(void *writer, const struct rt_idle_slice *slice);
    bool (*marker)(void *writer, uint32_t track, const struct rt_marker *marker);
    void (*close)(void *writer, bool is_whole);
};

extern const struct rt_timeline_format rt_perfetto_format, rt_chrome_format;

/* Only those that belong to the step's end of the frame. */
static inline unsigned rt_timeline_flags(const struct retread_step *step)
{
    enum {
        OPENING = RETREAD_FRAME_INFERRED | RETREAD_FRAME_TAIL | RETREAD_FRAME_HANDLER |
                  RETREAD_FRAME_RESUMED | RT_FRAME_CLIPPED_START | RT_FRAME_INLINED
    };
    return rt_step_flags(step) & (step->kind == RETREAD_STEP_ENTER ? OPENING : ~OPENING);
}

#endif
