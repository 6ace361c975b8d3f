/*
 * The index of call stacks, in memory. Each pass adds to it as it goes past where any has been. It holds
 * checkpoints, from which the join can go on, and the outer frames of the stacks that last long.
 */
#ifndef RT_CALLSTACK_INDEX_H
#define RT_CALLSTACK_INDEX_H

#include "callstack/join.h"
#include "flow/merge.h"

/* A batch waits for the outer frames of a shorter stack. The index has those of a longer one. */
enum { RT_LONG_STACK_CHUNKS = 24 };

/* Threads share it. Zero it, and initialise the lock. */
struct rt_stack_index {
    pthread_mutex_t lock;
    RT_ARRAY(struct rt_stack_checkpoint *) checkpoints;
    size_t size;      /* of those, in bytes */
    uint64_t spacing; /* in chunks */
    _Atomic uint64_t next_due;
    struct rt_map long_stacks; /* by serial number: a struct rt_outer_frames */
    struct rt_gap_groups gaps; /* of the whole trace, for a pass that shows only its end */
    uint64_t last_gap_item;
    _Atomic bool is_complete; /* some pass has come to the end */
};

void rt_stack_index_release(struct rt_stack_index *index);

/* Adds a checkpoint if one is due. False when memory runs out. */
bool rt_stack_index_offer(struct rt_stack_index *index, const struct rt_join *join,
                          const struct rt_merge *merge);

/* Which checkpoint to start from: the last one before a time, moved back by so many more. */
struct rt_checkpoint_choice {
    uint64_t before;
    size_t back;
    bool by_instructions; /* `before` is no time, but a count of the instructions of all threads */
};

/* How many instructions all of its threads have run. */
uint64_t rt_join_instructions(const struct rt_join *join);

/*
 * Fills in an empty join and position. RETREAD_ERR_NOT_FOUND if there is no such checkpoint, so that the pass
 * begins at the start.
 */
enum retread_status rt_stack_index_restore(struct rt_stack_index *index, struct rt_checkpoint_choice choice,
                                           struct rt_join *join, struct rt_merge_position *position);

/* These give false when memory runs out. `item` is the join's count, by which a gap is counted once. */
bool rt_stack_index_add_gap(struct rt_stack_index *index, uint64_t item, const struct retread_gap *gap);
bool rt_stack_index_copy_gaps(struct rt_stack_index *index, struct rt_gap_groups *gaps);
bool rt_stack_index_add(struct rt_stack_index *index, uint64_t serial, const struct rt_joined_frame *frames,
                        size_t count);
/* Copies a long stack's outer frames. RETREAD_ERR_NOT_FOUND if it is not there. */
enum retread_status rt_stack_index_find(struct rt_stack_index *index, uint64_t serial,
                                        struct rt_outer_frames *outer);

#endif
