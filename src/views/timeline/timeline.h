/* What a timeline's formats are told. */
#ifndef RT_VIEWS_TIMELINE_TIMELINE_H
#define RT_VIEWS_TIMELINE_TIMELINE_H

#include "base/writer.h"

#include <retread/calls.h>

struct rt_track {
    uint32_t index; /* dense, from 0 */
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

/* Each gives NULL or false when memory runs out or the output has failed. A track is added before its first
 * use. */
struct rt_timeline_format {
    void *(*open)(struct rt_writer *out);
    bool (*track)(void *writer, const struct rt_track *track);
    /* ENTERs and LEAVEs, all of one thread. */
    bool (*frames)(void *writer, const struct retread_step *steps, size_t count);
    bool (*marker)(void *writer, uint32_t track, const struct rt_marker *marker);
    void (*close)(void *writer, bool is_whole);
};

extern const struct rt_timeline_format rt_perfetto_format, rt_chrome_format;

/* Only those that belong to the step's end of the frame. */
static inline unsigned rt_timeline_flags(const struct retread_step *step)
{
    enum {
        OPENING = RETREAD_FRAME_INFERRED | RETREAD_FRAME_TAIL | RETREAD_FRAME_HANDLER | RETREAD_FRAME_RESUMED
    };
    return step->flags & (step->kind == RETREAD_STEP_ENTER ? OPENING : ~OPENING);
}

#endif
