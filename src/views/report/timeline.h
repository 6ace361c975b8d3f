/*
 * A report's timeline. Of too many calls it keeps the longest and the last. A caller lasts at least as long
 * as its callees and ends after them, so the calls that are kept always have their callers.
 */
#ifndef RT_VIEWS_REPORT_TIMELINE_H
#define RT_VIEWS_REPORT_TIMELINE_H

#include "views/report/report.h"

enum rt_marker_kind { RT_MARKER_GAP, RT_MARKER_SNAPSHOT, RT_MARKER_PTWRITE, RT_MARKER_KINDS };

struct rt_report_call {
    uint64_t start, duration, instructions;
    uint64_t ordinal; /* among its thread's calls, by their start */
    uint64_t within;  /* calls at any depth */
    uint64_t omitted; /* those of them that no callee on the timeline accounts for */
    uint32_t thread, depth, function;
    uint8_t flags;
    bool is_late;
};

struct rt_report_marker {
    uint64_t at;
    uint64_t value; /* a gap's cause, or PTWRITE's payload */
    uint32_t thread;
    enum rt_marker_kind kind;
};

struct rt_report_thread {
    int32_t pid, tid;
    uint64_t calls;
    RT_ARRAY(uint64_t) open; /* ordinals */
};

struct rt_report_timeline {
    struct rt_report *report;
    RT_ARRAY(struct rt_report_thread) threads;
    RT_ARRAY(struct rt_report_call) calls;
    RT_ARRAY(struct rt_report_marker) markers;
    RT_ARRAY(uint32_t) numbers; /* by a function's id: its number in the report + 1, or 0 */
    uint64_t marker_counts[RT_MARKER_KINDS];
    uint64_t ended, first_late;
    struct rt_cutoff cutoff;
};

/* `expected` is the number of calls to come, or 0 if that is not known. */
void rt_report_timeline_init(struct rt_report_timeline *timeline, struct rt_report *report,
                             uint64_t expected);
void rt_report_timeline_release(struct rt_report_timeline *timeline);

/* These take times on the timeline's axis, and give false when memory runs out. */
bool rt_report_timeline_enter(struct rt_report_timeline *timeline, const struct retread_step *step);
bool rt_report_timeline_leave(struct rt_report_timeline *timeline, const struct retread_step *step);
bool rt_report_timeline_mark(struct rt_report_timeline *timeline, const struct retread_step *step,
                             enum rt_marker_kind kind, uint64_t value);

/* The axis is time since `origin` on the recording's clock, or else each thread's instructions. */
bool rt_report_timeline_write(struct rt_report_timeline *timeline, bool timed, uint64_t origin);

#endif
