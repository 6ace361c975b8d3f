/* Threads over time: their processes, their names, and which of them ran on each CPU. */
#ifndef RT_RECORDING_THREADS_H
#define RT_RECORDING_THREADS_H

#include "base/array.h"
#include "base/map.h"

#include <retread/recording.h>

struct rt_thread_state {
    uint64_t from;
    int32_t pid;
    const char *name;
};

/* From a thread's switch out to its next switch in. */
struct rt_off_cpu {
    uint64_t from, until;      /* `until` is UINT64_MAX if it never came back */
    uint64_t preempted_before; /* the sum of the thread's earlier preemptions */
    bool is_preemption;
};

/* From a thread's creation to its exit. Its id can be given to another thread afterwards. */
struct rt_thread_life {
    uint64_t start, end; /* 0 and UINT64_MAX where they are not known */
    uint64_t next_start; /* of the next thread with its id; UINT64_MAX if there is none */
    bool is_cloned;      /* it was added to a process, so it began on an empty stack */
};

struct rt_thread_history {
    RT_ARRAY(struct rt_thread_life) lives;
    RT_ARRAY(struct rt_off_cpu) off_cpu;
    RT_ARRAY(struct rt_thread_state) states;
    uint64_t last_seen;
};

struct rt_turn_start {
    uint64_t from;
    int32_t pid, tid;
    bool is_announced; /* only the switch-out record of the thread before it has named it so far */
};

struct rt_cpu_history {
    RT_ARRAY(struct rt_turn_start) turns;
    bool has_switches;
    uint64_t vacant_since; /* when the thread of the last turn left it; 0 while that thread runs */
};

/* A zeroed one knows nothing. */
struct rt_threads {
    RT_ARRAY(struct rt_thread_history) threads;
    RT_ARRAY(struct rt_cpu_history) cpus;
    struct rt_map thread_of_tid, cpu_of_number;
    uint64_t last_time;        /* of an exit or a switch: the recording went on at least until then */
    bool shows_blocking;       /* there are switches other than preemptions */
    struct rt_map traced_pids; /* switch records for a whole CPU also name processes that are not traced */
};

/*
 * The history, each kind in order of time. These give false when memory runs out. A NULL name leaves the
 * thread's as it was; any other must outlive the table.
 */
bool rt_threads_see(struct rt_threads *threads, int32_t pid, int32_t tid, uint64_t time, const char *name);
bool rt_threads_run(struct rt_threads *threads, int32_t cpu, struct rt_turn_start turn, bool is_switch);
/* The thread has been seen. */
bool rt_threads_start(struct rt_threads *threads, int32_t tid, uint64_t time, bool is_cloned);
bool rt_threads_exit(struct rt_threads *threads, int32_t tid, uint64_t time);
bool rt_threads_switch_out(struct rt_threads *threads, int32_t tid, uint64_t time, bool is_preemption);
void rt_threads_switch_in(struct rt_threads *threads, int32_t tid, uint64_t time);
/* The kernel announces a switch a little before it happens. This says that the old thread still ran at
 * `time`. */
void rt_threads_prolong(struct rt_threads *threads, int32_t cpu, int32_t tid, uint64_t time);

/* The thread has left the CPU, or ended. The next turn then starts at this time, unless it is announced. */
void rt_threads_leave(struct rt_threads *threads, int32_t cpu, int32_t tid, uint64_t time);
/*
 * For a trace whose times cannot be compared with the sideband's: leaves each CPU one turn, whose ids are -1
 * unless only one thread or process ran there. Returns whether any CPU had several threads.
 */
bool rt_threads_forget_turns(struct rt_threads *threads);

static inline bool rt_threads_is_traced(const struct rt_threads *threads, int32_t pid)
{
    return rt_map_find(&threads->traced_pids, (uint32_t)pid);
}

/* These give NULL for a thread or CPU of which nothing is known. The first state holds for all earlier times.
 */
const struct rt_thread_history *rt_threads_thread(const struct rt_threads *threads, int32_t tid);
const struct rt_thread_state *rt_threads_state(const struct rt_threads *threads, int32_t tid, uint64_t time);
const struct rt_cpu_history *rt_threads_cpu(const struct rt_threads *threads, int32_t cpu);

/* That of the thread which had the id at this time. */
struct rt_thread_life rt_threads_life(const struct rt_threads *threads, int32_t tid, uint64_t time);

/* For how long the thread has been preempted up to this time. `thread` may be NULL. */
uint64_t rt_thread_preempted(const struct rt_thread_history *thread, uint64_t time);

/* A thread of which nothing is known counts as the first of its process. */
int32_t rt_threads_pid(const struct rt_threads *threads, int32_t tid, uint64_t time);
struct retread_turn rt_cpu_turn(const struct rt_cpu_history *cpu, uint64_t time);

void rt_threads_release(struct rt_threads *threads);

#endif
