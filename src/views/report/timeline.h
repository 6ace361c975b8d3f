/* A run's threads, with the calls and markers that there is room for. */
#ifndef RT_VIEWS_REPORT_TIMELINE_H
#define RT_VIEWS_REPORT_TIMELINE_H

#include "views/report/kept_calls.h"
#include "views/report/markers.h"
#include "views/report/names.h"

struct rt_report_thread {
    int32_t pid, tid;
    uint32_t levels; /* its greatest depth + 1 */
    uint64_t start, end;
    RT_ARRAY(struct rt_kept_call) open; /* its stack, without ends */
};

struct rt_late_call {
    struct rt_kept_call call;
    uint32_t thread;
};

/* Zero it, then set `timed`, `numbers.names`, the rules of `calls` and `markers`, and perhaps `late_room`. */
struct rt_report_timeline {
    bool timed; /* if not, the axis is each thread's count of instructions */
    struct rt_function_numbers numbers;
    struct rt_kept_calls calls;
    struct rt_markers markers;

    /* The last calls to end are kept too, whatever their rank: they lead up to a crash or a trigger. */
    size_t late_room;
    RT_ARRAY(struct rt_late_call) late; /* a ring */
    size_t oldest_late;

    RT_ARRAY(struct rt_report_thread) threads;
    struct rt_map thread_numbers; /* by tid, from 1 */
    uint64_t origin, end;         /* of the axis */
    uint64_t call_count, instruction_count;

    struct {
        bool happened, is_fault;
        int number;
        uint32_t thread;
        uint64_t at, address;
    } crash;
};

void rt_report_timeline_release(struct rt_report_timeline *timeline);

static inline uint64_t rt_step_end(const struct retread_step *step, bool timed)
{
    return timed ? step->time : step->instructions;
}

static inline uint64_t rt_step_start(const struct retread_step *step, bool timed)
{
    return timed ? step->start_time : step->start_instructions;
}

/* These give false when memory runs out. */
bool rt_report_timeline_add(struct rt_report_timeline *timeline, const struct retread_step *step);
bool rt_report_timeline_finish(struct rt_report_timeline *timeline);

/* Writes the members of the summary that it knows. */
void rt_report_timeline_describe(const struct rt_report_timeline *timeline,
                                 const struct retread_recording *recording, struct rt_writer *json);

#endif
