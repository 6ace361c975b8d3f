/* A list of calls that can outgrow memory. */
#ifndef RT_VIEWS_CALLS_CALL_ROWS_H
#define RT_VIEWS_CALLS_CALL_ROWS_H

#include "callstack/step_values.h"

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
    uint64_t end, instructions, self_time;
    uint64_t offset; /* as in struct retread_step */
    struct retread_location call_site;
    uint32_t depth;
    uint32_t level;      /* its depth below the outermost call that is in view */
    uint64_t values;     /* their index in the store plus one, or 0 */
    uint16_t flags;      /* see rt_step_flags() */
    uint8_t gap_cause;   /* or RT_NEW_SNAPSHOT */
    bool is_only_caller; /* of calls that are selected by a value */
};

enum { RT_NEW_SNAPSHOT = UINT8_MAX, RT_CALLS_A_PAGE = 256 };

/* What all lists share. A zeroed one is empty. */
struct rt_call_store {
    size_t rows_in_memory;
    int file;
    uint64_t file_size;
    bool has_file, stays_in_memory;
    RT_ARRAY(struct rt_kept_values) values;
};

/* A zeroed one is empty. */
struct rt_call_rows {
    uint64_t count;
    RT_ARRAY(uint64_t) pages;        /* their places in the file */
    size_t stored_pages;             /* those of `pages` that hold rows */
    RT_ARRAY(struct rt_call) latest; /* the rows after them */
};

enum retread_status rt_call_rows_append(struct rt_call_store *store, struct rt_call_rows *rows,
                                        const struct rt_call *call, struct retread_error *error);
enum retread_status rt_call_rows_truncate(struct rt_call_store *store, struct rt_call_rows *rows,
                                          uint64_t count, struct retread_error *error);

/* Gives a row to change. If that is `*copy`, it must be put back. */
enum retread_status rt_call_rows_get(const struct rt_call_store *store, struct rt_call_rows *rows,
                                     uint64_t index, struct rt_call *copy, struct rt_call **call,
                                     struct retread_error *error);
enum retread_status rt_call_rows_put(struct rt_call_store *store, const struct rt_call_rows *rows,
                                     uint64_t index, const struct rt_call *copy, struct retread_error *error);

/* Gives one page of the rows. `buffer` may be used for it. */
enum retread_status rt_call_rows_page(const struct rt_call_store *store, const struct rt_call_rows *rows,
                                      size_t page, struct rt_call buffer[RT_CALLS_A_PAGE],
                                      const struct rt_call **calls, size_t *count,
                                      struct retread_error *error);

void rt_call_rows_release(struct rt_call_rows *rows);
void rt_call_store_release(struct rt_call_store *store);

#endif
