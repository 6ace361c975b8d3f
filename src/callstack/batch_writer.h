/*
 * Writes what the join works out into batches. Only here is the window of time applied: the join follows the
 * whole run, and a thread's frames are cut where it crosses an end of the window.
 */
#ifndef RT_CALLSTACK_BATCH_WRITER_H
#define RT_CALLSTACK_BATCH_WRITER_H

#include "callstack/batch.h"

struct rt_thread;
struct rt_frame;

enum rt_side_of_window { RT_BEFORE_WINDOW, RT_IN_WINDOW, RT_AFTER_WINDOW };

/* What the writer keeps for a thread. It is no part of a checkpoint. A zeroed one is before the window. */
struct rt_thread_output {
    enum rt_side_of_window side;
    bool is_muted;                           /* the options leave the thread out */
    uint64_t first_time, first_instructions; /* at which it came into the window */
    uint64_t batch;                          /* the number of the batch that has its `part` */
    size_t part;
    struct rt_outer_frames *outer_frames; /* of its stack, once a batch has needed them */
};

struct rt_batch_writer {
    struct rt_batch *batch; /* NULL for a light pass, which shows nothing */
    uint64_t batch_number;  /* from 1 */
    uint64_t from, until;   /* the window; `until` is left out */
    bool clips;             /* whether frames that are open before the window get its start as theirs */
    bool is_muted;          /* what comes now is another shard's */
    bool interleaves_threads, orders_records; /* see struct rt_pass_options */
};

/* A frame has become the thread's top one, or is about to stop being that. */
void rt_batch_enter(struct rt_thread *thread, struct rt_frame *frame);
void rt_batch_leave(struct rt_thread *thread, unsigned ending);

/* These come before the thread's clocks move to their ends. The code's times are at least the thread's. */
void rt_batch_idle(struct rt_thread *thread, uint64_t until, enum rt_span_kind kind, uint32_t function);
void rt_batch_code(struct rt_thread *thread, struct rt_chunk *chunk, struct rt_item_code code,
                   uint64_t end_time);

/* Whether code that runs until then crosses an end of the window. It must then come without operations. */
bool rt_batch_cuts_code(const struct rt_thread *thread, uint64_t end_time);

/* Gives whether the record is shown. */
bool rt_batch_record(struct rt_thread *thread, struct rt_chunk *chunk, struct retread_record record);

/* The pass ends, and the thread has waited for as long as it will. Its frames leave with these flags. */
void rt_batch_end_thread(struct rt_thread *thread, unsigned flags);

void rt_outer_frames_release(struct rt_outer_frames *outer_frames);

/* What batches and the index keep of a frame. */
struct rt_joined_frame rt_joined_frame_of(const struct rt_frame *frame);

#endif
