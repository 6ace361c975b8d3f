/* The recorder's side of a run under the emulator. The program can scribble on the area, so it is checked. */
#ifndef RT_RECORD_EMULATOR_EMULATION_H
#define RT_RECORD_EMULATOR_EMULATION_H

#include "record/recorder.h"
#include "recording/perf/writer.h"
#include "symbolize/functions.h"

/* What the recorder keeps for a slot. */
struct rt_traced {
    bool announced;
    bool ended;
    bool watched; /* `watch` is open: it counts the hits of the kernel probe */
    int watch;
    int32_t pid, tid;
    uint32_t stream;
    uint64_t offset; /* in the stream, of the next piece */
    uint64_t saved;  /* the ring's head when it was last written out */
};

enum { RT_ENDED_RINGS = 64 };

struct rt_emulation {
    struct retread_recorder *recorder;
    struct rt_area *area;
    struct rt_area_setup setup;
    struct rt_perf_writer writer;
    struct rt_traced *traced; /* by slot */
    uint8_t *piece;           /* room for a ring and an ending */
    uint32_t streams;
    uint32_t program_ended;
    int fatal_signal; /* that ended it, or 0 */

    /* Symbols, which only snapshots need. */
    struct retread_image *image;
    struct rt_functions functions;

    /* The slots of the threads that ended last, whose rings wait for a snapshot. */
    uint32_t ended[RT_ENDED_RINGS];
    uint64_t ended_first, ended_count;

    struct rt_emulated_trigger *trigger; /* NULL if there is none */
    uint64_t trigger_snapshots;
};

enum { RT_ENDING_BYTES = 64, RT_NO_SLOT = -1 };

static inline uint32_t rt_slots_used(const struct rt_emulation *emulation)
{
    uint32_t used = RT_LOAD(emulation->area->slots_used);
    return RT_MIN(used, emulation->setup.slot_count);
}

/* threads.c */
void rt_thread_announce(struct rt_emulation *emulation, uint32_t index);
/* Writes out what the thread has added, if that is at least `least` bytes. */
void rt_thread_drain(struct rt_emulation *emulation, uint32_t index, uint64_t least);
/* Writes out the rest of its trace, and ends that properly even if the thread runs on. */
void rt_thread_save(struct rt_emulation *emulation, uint32_t index);
/* It has died. */
void rt_thread_end(struct rt_emulation *emulation, uint32_t index);

enum rt_snapshot_content { RT_SNAPSHOT_TRACE, RT_SNAPSHOT_WITH_CALLERS };
/* Writes out every ring. `hit` is the slot of the thread that caused it, or RT_NO_SLOT. */
void rt_take_snapshot(struct rt_emulation *emulation, enum rt_snapshot_content content, int hit);

/* requests.c */
void rt_answer_request(struct rt_emulation *emulation, uint32_t index);

/* mappings.c */
#define RT_ANONYMOUS "//anon" /* the kernel's name, for perf, of memory that no file holds */
/* NULL when memory runs out. */
struct retread_binary *rt_binary_of(struct rt_emulation *emulation, const struct rt_written_mapping *mapping);
/* Answers with the extent of the function at an address. */
void rt_find_function(struct rt_emulation *emulation, const struct rt_traced *traced,
                      struct rt_request *request);
/* The mapping of a thread's process that holds an address. `path` receives the text that it points to. */
bool rt_find_mapping(int32_t tid, uint64_t address, struct rt_written_mapping *mapping,
                     char path[static PATH_MAX]);

#endif
