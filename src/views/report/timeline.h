/* A run's threads, with the calls and markers that there is room for. */
#ifndef RT_VIEWS_REPORT_TIMELINE_H
#define RT_VIEWS_REPORT_TIMELINE_H

#include "views/report/markers.h"
#include "views/report/picker.h"

/* Where one of the recorder's pauses ended, and the length of all of the thread's up to there. */
struct rt_pause_sum {
    uint64_t end, total;
};

struct rt_report_thread {
    int32_t pid, tid;
    uint32_t levels; /* its greatest depth + 1 */
    uint64_t start, end;
    RT_ARRAY(struct rt_pause_sum) pauses;
    bool is_stopped;                    /* by a signal or an interrupt, and it has not gone on */
    RT_ARRAY(struct rt_kept_call) open; /* its stack at `end`, from the inside out */
};

/* Zero it, then set `timed`, `numbers.names`, and the rules of `calls` and `markers`. */
struct rt_report_timeline {
    bool timed; /* if not, the axis is each thread's count of instructions */
    struct rt_function_numbers numbers;
    struct rt_kept_calls calls;
    struct rt_markers markers;

    RT_ARRAY(struct rt_report_thread) threads;
    struct rt_map thread_numbers; /* by tid, from 1 */
    uint64_t origin, end;         /* of the axis */
    uint64_t call_count, instruction_count;
};

void rt_report_timeline_release(struct rt_report_timeline *timeline);

/* Forgets all but the threads' numbers and the origin, which answers under way depend on. */
void rt_report_timeline_clear(struct rt_report_timeline *timeline);

/* These give false when memory runs out. */
bool rt_report_timeline_add(struct rt_report_timeline *timeline, struct rt_functions *functions,
                            const struct rt_picked_part *part);
/* Adds the picker's last calls, whatever their rank: they lead up to a crash or a trigger. `picker` may be
 * NULL. */
bool rt_report_timeline_finish(struct rt_report_timeline *timeline, struct rt_functions *functions,
                               const struct rt_picker *picker);

/* How long the recorder has held a thread up to a time that lies in no pause. */
uint64_t rt_report_paused_until(const struct rt_report_thread *thread, uint64_t time);

/* Writes the members of the summary that it knows. */
void rt_report_timeline_describe(const struct rt_report_timeline *timeline,
                                 const struct retread_recording *recording, struct rt_writer *json);

#endif
