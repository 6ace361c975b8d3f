/* The recorder's side of a software recording. protocol.h describes what it shares with the translator. */
#ifndef RT_RECORD_SOFTWARE_SOFTWARE_H
#define RT_RECORD_SOFTWARE_SOFTWARE_H

#include "base/map.h"
#include "record/recorder.h"
#include "record/software/converter.h"
#include "record/software/deaths.h"
#include "record/software/launcher.h"
#include "record/software/preemptions.h"
#include "recording/perf/writer.h"

struct rt_mapped_file;

/* Addresses for which the recording has an MMAP2 record. */
struct rt_announced_range {
    uint64_t start, end, time;
    const struct rt_mapped_file *file; /* NULL for anonymous memory */
    uint64_t bias;                     /* address minus file offset */
    bool is_patched;                   /* the recording holds code for it, which may differ from the file */
};

struct rt_recorded_process {
    int32_t pid;
    int pidfd; /* -1 if there is none */
    int maps;  /* /proc/PID/maps, which cannot be opened once a process has given up its rights; or -1 */
    bool has_died;
    int32_t memory_owner; /* the parent whose memory it uses until its exec, or 0 */
    uint64_t start_time;
    uint64_t end_time;                /* of its program; 0 until that has ended */
    uint64_t mapping_time, code_time; /* when a mapping was last replaced; the same, or code was stored */
    RT_ARRAY(struct rt_announced_range) ranges; /* by address */
};

struct rt_recorded_thread {
    struct rt_recorded_process *process; /* NULL once the thread has ended */
    int32_t pid, tid;
    uint32_t slot, stream;
    uint64_t head, tail, sideband_tail; /* in its slot */
    uint64_t offset;                    /* in its stream, of the next piece */
    struct rt_converter converter;

    /* With snapshots: the newest PT, and how much has gone into it since the last one. */
    uint8_t *ring;
    uint64_t ring_bytes;

    struct rt_preemption_watch preemptions;
    uint64_t tail_at_preemptions; /* when they were last collected */
    int probe; /* counts the kernel probe's hits in a system call that may not return; or -1 */
};

enum { RT_ENDED_RINGS = 64, RT_MOST_CONVERTERS = 16 };

struct rt_software {
    struct retread_recorder *recorder;
    struct rt_launcher *launcher;
    struct rt_shared *area;
    struct rt_shared_setup setup;
    struct rt_tsc_clock clock;
    bool lacked_memory, saw_damage;

    pthread_mutex_t writer_lock; /* needed only while several threads convert */
    struct rt_perf_writer writer;
    uint8_t *buffers[RT_MOST_CONVERTERS];
    struct rt_repeats *repeats[RT_MOST_CONVERTERS];

    struct rt_recorded_thread **threads; /* by slot */
    RT_ARRAY(struct rt_recorded_process *) processes;
    RT_ARRAY(struct rt_recorded_thread *) ended; /* the last to end, whose rings wait for a snapshot */
    uint32_t streams;
    struct rt_map files; /* to struct rt_mapped_file */

    struct rt_death_watch deaths;
    struct rt_preemption_setup preemptions;
    struct rt_hooks *hooks;
    struct retread_image *attached_image;
    struct retread_unwinder *attached_unwinder;
};

static inline bool rt_has_memory(struct rt_software *software, bool has)
{
    if (!has)
        RT_STORE(software->lacked_memory, true);
    return has;
}

static inline uint32_t rt_slots_in_use(const struct rt_software *software)
{
    uint32_t used = RT_LOAD(software->area->slots_used);
    return RT_MIN(used, software->setup.slot_count);
}

static inline struct rt_stamp rt_stamp_of(const struct rt_recorded_thread *thread, uint64_t time)
{
    return (struct rt_stamp){ thread->pid, thread->tid, time };
}

static inline bool rt_thread_is_blocked(const struct rt_recorded_thread *thread)
{
    return thread->process && thread->converter.open_syscall != RT_RAW_NO_SYSCALL;
}

/* threads.c. The first two give NULL when memory runs out. */
struct rt_recorded_process *rt_process_add(struct rt_software *software, int32_t pid);
struct rt_recorded_thread *rt_thread_begin(struct rt_software *software, uint32_t slot,
                                           const struct rt_question *question);
struct rt_recorded_process *rt_process_find(const struct rt_software *software, int32_t pid);
/* Marks the processes that have died. With `thoroughly`, also those that have no pidfd. */
void rt_processes_find_deaths(struct rt_software *software, bool thoroughly);
void rt_processes_remove_dead(struct rt_software *software);
/* Its trace must have been drained. */
void rt_thread_finish(struct rt_software *software, struct rt_recorded_thread *thread);
void rt_slot_free(struct rt_software *software, uint32_t slot);
void rt_thread_destroy(struct rt_recorded_thread *thread);
void rt_threads_destroy_all(struct rt_software *software);

/* drain.c: takes all sideband, and the trace of each thread that has at least `least` bytes of it. */
void rt_drain(struct rt_software *software, uint64_t least);
/* Ends the thread's trace where it is, in the file or in its ring. */
void rt_drain_ending(struct rt_software *software, struct rt_recorded_thread *thread);
/* Tells readers how long a thread has been blocked when its trace is cut off, if it is. */
void rt_write_blocked_until_now(struct rt_software *software, const struct rt_recorded_thread *thread);
void rt_drain_restart(struct rt_software *software, struct rt_recorded_thread *thread, bool was_running);
/* `time` is the last at which the trace is known to be complete. */
void rt_write_piece(struct rt_software *software, struct rt_recorded_thread *thread, uint64_t time,
                    const uint8_t *trace, size_t size);

/* snapshots.c */
enum rt_snapshot_callers { RT_WITH_CALLERS, RT_WITH_CALLERS_OF_CRASHES };
/* Writes out every ring, as it was last drained. `hit` is the thread that caused that, or NULL. */
void rt_write_snapshot(struct rt_software *software, enum rt_snapshot_callers callers,
                       const struct rt_recorded_thread *hit);
/* At the end of a whole trace under -p: a thread that is blocked may never have returned to its callers. */
void rt_write_attached_callers(struct rt_software *software, const struct rt_recorded_thread *thread);

/* mappings.c: each of these two also announces the files that the process has mapped since it last did. */
void rt_mappings_start(struct rt_software *software, struct rt_recorded_thread *thread);
void rt_mappings_answer(struct rt_software *software, struct rt_recorded_thread *thread,
                        struct rt_question *question);
void rt_mappings_inherit(struct rt_software *software, struct rt_recorded_process *child,
                         const struct rt_recorded_process *parent);
void rt_mappings_store_code(struct rt_software *software, struct rt_recorded_thread *thread, uint64_t time,
                            uint64_t address, const uint8_t *code, size_t size);

/* namespaces.c: the ids by which the recorder knows a new thread in another PID namespace. False if none. */
bool rt_find_outer_ids(const struct rt_software *software, const struct rt_question *question, int32_t *pid,
                       int32_t *tid);

/* attached.c: finds the calls that were open before the recording began, by unwinding the stack. */
void rt_unwind_attached(struct rt_software *software, struct rt_recorded_thread *thread,
                        const struct rt_thread_registers *registers);

#endif
