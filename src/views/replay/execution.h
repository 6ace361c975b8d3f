/*
 * The recorded execution of one process, as something that can be read at any point.
 *
 * The instructions of all threads are numbered in the order in which the join takes them. A position is such
 * a number, and stands for the moment just before that instruction. At a position, each thread is at its own
 * next instruction.
 */
#ifndef RT_VIEWS_REPLAY_EXECUTION_H
#define RT_VIEWS_REPLAY_EXECUTION_H

#include "base/array.h"
#include "base/map.h"

#include <retread/flow.h>

#define RT_NOWHERE UINT64_MAX

/* DWARF's numbers, and then the flags. */
enum {
    RT_RAX,
    RT_RDX,
    RT_RCX,
    RT_RBX,
    RT_RSI,
    RT_RDI,
    RT_RBP,
    RT_RSP,
    RT_R8,
    RT_R9,
    RT_RIP = 16,
    RT_EFLAGS,
    RT_REGISTERS
};

struct rt_register_set {
    uint32_t known; /* a bit for each */
    uint64_t values[RT_REGISTERS];
};

static inline void rt_set_register(struct rt_register_set *set, unsigned number, uint64_t value)
{
    set->known |= 1U << number;
    set->values[number] = value;
}

static inline bool rt_knows_register(const struct rt_register_set *set, unsigned number)
{
    return set->known >> number & 1;
}

/* `end` is left out. */
struct rt_position_range {
    uint64_t first, end;
};

struct rt_thread_gap {
    uint64_t position; /* just after the thread's last instruction before the gap */
    enum retread_gap_cause cause;
};

/* What the recording says of a thread after its last instruction so far. */
struct rt_last_stop {
    bool has_exited, has_address, follows_gap;
    int32_t signal;       /* a fatal one, or 0 */
    int32_t fault_signal; /* one that is not fatal, or 0 */
    uint64_t address;
    struct rt_register_set registers;
};

/* An instruction that faults is not in the trace, and so has no position of its own. */
struct rt_handled_fault {
    uint64_t position;        /* just after the thread's last instruction before it */
    struct rt_last_stop stop; /* as if its signal had been fatal */
};

struct rt_replayed_thread {
    int32_t pid, tid;
    uint32_t id;   /* by which gdb knows it */
    uint64_t time; /* of its last instruction */
    struct rt_position_range life;
    RT_ARRAY(struct rt_position_range) activity; /* it runs nothing between these */
    RT_ARRAY(struct rt_thread_gap) gaps;
    RT_ARRAY(uint64_t) unwindings; /* the positions just after its longjmps and exceptions */

    RT_ARRAY(struct rt_handled_fault) faults;
    struct rt_last_stop stop;
};

/* From `position` on, no code of the process is mapped or replaced until the next of these. */
struct rt_mapping_period {
    uint64_t position, time;
    uint64_t view; /* see struct retread_view */
};

typedef RT_ARRAY(struct rt_mapping_period) rt_mapping_periods;

enum { RT_CACHED_WINDOWS = 8 };

struct rt_execution {
    struct retread_flow *flow;
    const struct retread_image *image;
    int32_t pid;
    uint32_t other_processes;
    struct rt_position_range life;
    RT_ARRAY(struct rt_replayed_thread) threads;
    struct rt_map thread_numbers;                 /* by rt_part_key() */
    const struct rt_replayed_thread *last_thread; /* the one that crashed, or else ran last */
    rt_mapping_periods periods;

    struct rt_block_window *windows[RT_CACHED_WINDOWS]; /* the most recently used first */
    /* Asked now and then during long work, which fails with RETREAD_ERR_CANCELLED if it gives true. */
    bool (*is_interrupted)(void *context);
    void *interrupt_context;
};

/* overview.c */

/* Makes the one pass over the whole trace. Release the execution even after a failure. */
enum retread_status rt_execution_open(struct rt_execution *execution, struct retread_flow *flow, int32_t pid,
                                      struct retread_error *error);
void rt_execution_release(struct rt_execution *execution);
/* The view of the process's address space. */
uint64_t rt_execution_view(const struct rt_execution *execution, uint64_t position);

/* thread_state.c */

/* The thread's first instruction at or after a position, and its last one before it. RT_NOWHERE for none. */
enum retread_status rt_next_instruction(struct rt_execution *execution,
                                        const struct rt_replayed_thread *thread, uint64_t position,
                                        uint64_t *found, struct retread_error *error);
enum retread_status rt_previous_instruction(struct rt_execution *execution,
                                            const struct rt_replayed_thread *thread, uint64_t position,
                                            uint64_t *found, struct retread_error *error);

/* Where a caller goes on. A tail call has none. */
struct rt_caller {
    struct retread_binary *binary; /* if it is not NULL, `address` is an offset in it */
    uint64_t address;
    bool is_interrupted; /* by a signal, so no call comes before the address */
};

struct rt_thread_position {
    struct rt_register_set registers;   /* only recorded values */
    RT_ARRAY(struct rt_caller) callers; /* innermost first */
};

/* With a fault, the thread is at that, and not yet in its handler. `state` keeps its memory for the next
 * call. */
enum retread_status rt_thread_position_at(struct rt_execution *execution,
                                          const struct rt_replayed_thread *thread, uint64_t position,
                                          const struct rt_handled_fault *fault,
                                          struct rt_thread_position *state, struct retread_error *error);

/* search.c */

struct rt_breakpoint_search {
    const uint64_t *addresses; /* in rising order */
    size_t count;
    struct rt_position_range range;
    bool is_backward;
    const struct rt_replayed_thread *only, *except; /* each may be NULL */
};

struct rt_breakpoint_hit {
    uint64_t position;
    const struct rt_replayed_thread *thread; /* NULL if there is no hit */
};

int rt_compare_addresses(const void *a, const void *b);

/* The first instruction in the range that lies at one of the addresses, or the last. */
enum retread_status rt_find_breakpoint(struct rt_execution *execution,
                                       const struct rt_breakpoint_search *search,
                                       struct rt_breakpoint_hit *hit, struct retread_error *error);

#endif
