/*
 * The memory that the recorder shares with the plugin in every emulated process: a header, and for each
 * thread a slot and a ring of trace. It needs no descriptor, and outlives any death of the program. Each side
 * holds a robust mutex, whose release by the kernel tells the other side of that death.
 */
#ifndef RT_RECORD_EMULATOR_AREA_H
#define RT_RECORD_EMULATOR_AREA_H

#include <retread/record.h>

#include "base/util.h"

#include <limits.h>
#include <linux/perf_event.h>
#include <pthread.h>

/* The plugin refuses an area with another value. Change it with the layout. */
#define RT_AREA_MAGIC 0x0131616572617472ULL

#define RT_LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define RT_STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)
#define RT_ADD(variable, amount) __atomic_fetch_add(&(variable), amount, __ATOMIC_SEQ_CST)

/* The emulated processor runs one instruction in each TSC tick, and a tick is a nanosecond. */
enum {
    RT_TSC_PER_CTC = 32,
    RT_MTC_PERIOD = 3,
    RT_TSC_PER_MTC = RT_TSC_PER_CTC << RT_MTC_PERIOD,
    RT_BUS_RATIO = 10,
};

enum {
    RT_RING_SLACK = 16 << 10, /* more than a thread writes between two looks at the free space */
    RT_CALLERS = 4096,
    RT_TRIGGERS_PER_MAPPING = 64,
    RT_NAME_SIZE = 16,
};

enum rt_request_type {
    RT_REQUEST_EXEC,      /* in: name; out: time */
    RT_REQUEST_FORK,      /* a new process or thread. In: parent_pid, parent_tid, time */
    RT_REQUEST_NAME,      /* in: name, time */
    RT_REQUEST_MAPPING,   /* in: address, time; out: start, end, generated, triggers */
    RT_REQUEST_FUNCTION,  /* in: address; out: start and end, which are equal if there is no symbol */
    RT_REQUEST_SNAPSHOT,  /* the program asks for one */
    RT_REQUEST_TRIGGER,   /* a hit that counts */
    RT_REQUEST_NOTHING,   /* the answer says that all deaths so far have been seen */
    RT_REQUEST_WATCH_END, /* a system call that does not return may hit the kernel probe */
};

struct rt_request {
    uint32_t type;
    int32_t parent_pid, parent_tid;
    uint32_t trigger_count;
    bool generated; /* no file holds the code */
    uint64_t time, address, start, end;
    uint64_t triggers[RT_TRIGGERS_PER_MAPPING];
    char name[RT_NAME_SIZE];
};

/* The return addresses of the open calls, by depth modulo RT_CALLERS. Those below `oldest` are overwritten.
 */
struct rt_callers {
    uint64_t depth, oldest;
    uint64_t addresses[RT_CALLERS];
};

enum rt_slot_state { RT_SLOT_FREE, RT_SLOT_CLAIMED, RT_SLOT_LIVE, RT_SLOT_ENDED };

struct rt_slot {
    uint32_t state;
    uint32_t asking; /* a futex: set until the recorder has answered `request` */
    uint32_t drains; /* a futex: it changes when `tail` has */
    int32_t pid, tid;
    int32_t signal; /* one that has come, and whose handler has not begun */
    bool in_exec;
    bool in_last_call; /* a system call that has not returned, and may never */
    uint64_t tail;
    uint64_t stopped_at; /* where the thread goes on, while tracing is off */
    pthread_mutex_t alive;
    struct rt_request request;
    _Alignas(64) uint64_t position; /* see rt_position() */
    uint64_t head, time;
    struct rt_callers callers;
};

enum rt_trigger_kind { RT_TRIGGER_NONE, RT_TRIGGER_FUNCTION, RT_TRIGGER_SIGNAL, RT_TRIGGER_KERNEL };

struct rt_trigger_setup {
    enum rt_trigger_kind kind;
    int32_t signal;
    uint64_t skip, count, slower_than;
    struct perf_event_attr probe;
};

/* What the recorder fixes before the program starts. */
struct rt_area_setup {
    uint64_t ring_size; /* a power of two */
    uint64_t psb_period;
    uint32_t slot_count;
    enum retread_timing timing;
    bool overwrite, exact_faults;
    struct rt_trigger_setup trigger;
    char emulator[PATH_MAX], plugin[PATH_MAX];
};

struct rt_area {
    uint64_t magic;
    struct rt_area_setup setup;
    pthread_mutex_t recorder_alive;
    uint32_t plugin_loaded, slots_used;
    uint32_t untraced_threads, untraced_programs, unprobed_threads;
    _Alignas(64) uint32_t closed; /* nobody listens any more */
    uint32_t frozen;              /* a futex: threads wait while a snapshot is copied */
    uint32_t snapshots;
    _Alignas(64) uint32_t doorbell; /* a futex: it changes when the recorder has work */
    uint64_t clock;                 /* no thread leaves a system call before this time */
    uint64_t hits;
    struct rt_slot slots[];
};

/*
 * One word says how far a thread has come, so that a kill at any moment leaves a trace that can be closed:
 * the next address to run (0 while tracing is off), the outcomes that are not yet written (under a stop bit,
 * as in TNT.8), and enough of the ring's head to drop the bytes of an unfinished step.
 */
enum { RT_POSITION_HEAD_MASK = 0x1ff };

static inline uint64_t rt_position(uint64_t address, uint64_t outcomes, uint64_t head)
{
    return address << 16 | outcomes << 9 | (head & RT_POSITION_HEAD_MASK);
}

static inline uint64_t rt_position_address(uint64_t position)
{
    return (uint64_t)((int64_t)position >> 16);
}

static inline unsigned rt_position_outcomes(uint64_t position)
{
    return position >> 9 & 0x7f;
}

size_t rt_area_size(const struct rt_area_setup *setup);
uint8_t *rt_area_ring(struct rt_area *area, const struct rt_area_setup *setup, size_t slot);

/* Moves the shared clock forward to at least `time`, and returns its value. */
uint64_t rt_area_advance(struct rt_area *area, uint64_t time);
/* Counts a hit of the trigger, and says whether it is one that takes a snapshot. */
bool rt_area_count_hit(struct rt_area *area);
/* Safe in a signal handler. */
void rt_area_ring_doorbell(struct rt_area *area);

/* Sets up a mutex that the calling thread holds for as long as it lives. */
void rt_life_begin(pthread_mutex_t *life);
bool rt_life_ended(pthread_mutex_t *life);

enum { RT_WAIT_NANOSECONDS = 100 * 1000 * 1000 };

/* Waits for a wake-up, at most RT_WAIT_NANOSECONDS, unless the word no longer has the value. */
void rt_futex_wait(uint32_t *word, uint32_t value);
void rt_futex_wake(uint32_t *word);

#endif
