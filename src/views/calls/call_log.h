/*
 * Each thread's calls, in the order in which they began. A call's end is known only after those of its
 * callees, so all but the latest rows wait in a temporary file. A zeroed log is empty.
 */
#ifndef RT_VIEWS_CALLS_CALL_LOG_H
#define RT_VIEWS_CALLS_CALL_LOG_H

#include "base/array.h"
#include "base/util.h"

#include <retread/calls.h>

/* When a call began, among those of all threads. */
struct rt_call_order {
    uint64_t time, sequence;
};

static inline int rt_compare_call_orders(const struct rt_call_order *a, const struct rt_call_order *b)
{
    return RT_ORDER(a->time, b->time) ?: RT_ORDER(a->sequence, b->sequence);
}

struct rt_call {
    const struct retread_function *function; /* NULL for a gap or the start of a snapshot */
    struct rt_call_order start;
    uint64_t end, instructions;
    uint64_t offset; /* as in struct retread_step */
    uint32_t depth : 24;
    uint32_t flags : 8;     /* enum retread_frame_flag */
    uint32_t level : 24;    /* its depth below the outermost call that is in view */
    uint32_t gap_cause : 8; /* or RT_NEW_SNAPSHOT */
};

enum { RT_NEW_SNAPSHOT = UINT8_MAX, RT_CALLS_A_PAGE = 512 };

struct rt_call_thread {
    int32_t pid, tid;
    uint64_t count;
    RT_ARRAY(uint64_t) pages;        /* their places in the file */
    size_t stored_pages;             /* those of `pages` that hold rows */
    RT_ARRAY(struct rt_call) latest; /* the rows after them */
    RT_ARRAY(uint64_t) open;         /* rows whose end is still to come */
    uint32_t top_depth;              /* of the outermost call that is in view */
};

struct rt_call_log {
    RT_ARRAY(struct rt_call_thread) threads;
    int file;
    uint64_t file_size, sequence;
    bool has_file, timed;
};

/* Keeps the calls that the view's function, levels and duration select. */
enum retread_status rt_call_log_fill(struct rt_call_log *log, struct retread_calls *calls,
                                     const struct retread_calls_view *view, struct retread_error *error);

/* Gives page `index` of a thread's rows. `buffer` may be used for it. */
enum retread_status rt_call_log_page(const struct rt_call_log *log, const struct rt_call_thread *thread,
                                     size_t index, struct rt_call buffer[RT_CALLS_A_PAGE],
                                     const struct rt_call **rows, size_t *count, struct retread_error *error);

/* The start from which on there are `count` calls; zero if there are fewer. */
enum retread_status rt_call_log_last(const struct rt_call_log *log, uint64_t count,
                                     struct rt_call_order *first, struct retread_error *error);

void rt_call_log_release(struct rt_call_log *log);

#endif
