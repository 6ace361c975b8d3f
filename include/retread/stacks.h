/* The stacks of a recording's samples, in order of time. */
#ifndef RETREAD_STACKS_H
#define RETREAD_STACKS_H

#include <retread/profile.h>
#include <retread/sample.h>
#include <retread/unwind.h>

struct retread_stacks;

/*
 * Of `selection`, which may be NULL and whose arrays must outlive the stacks, the threads, the span of time,
 * the shard and the progress count. The recording must outlive the stacks too.
 */
RETREAD_API enum retread_status retread_stacks_open(const struct retread_recording *recording,
                                                    const struct retread_flow_options *selection,
                                                    struct retread_stacks **stacks,
                                                    struct retread_error *error);
RETREAD_API void retread_stacks_close(struct retread_stacks *stacks);

/* Both results last until the next call. RETREAD_END after the last; a damaged sample is skipped. */
RETREAD_API enum retread_status retread_stacks_next(struct retread_stacks *stacks,
                                                    const struct retread_sample **sample,
                                                    struct retread_unwind_stack *stack,
                                                    struct retread_error *error);

/* The stacks so far that ended for one reason, and in one file if that is to blame. */
struct retread_stack_group {
    uint64_t count;
    struct retread_unwind_end first;
    struct retread_binary *binary; /* may be NULL */
};

/* In order of appearance. NULL past the last. A group lasts until the next retread_stacks_next(). */
RETREAD_API const struct retread_stack_group *retread_stacks_group(const struct retread_stacks *stacks,
                                                                   size_t index);

/* The number of damaged samples so far. If there are any, *first describes one; it may be NULL. */
RETREAD_API uint64_t retread_stacks_damaged(const struct retread_stacks *stacks, struct retread_error *first);

/* Where a frame is in its file: for a caller, in its call instruction. */
RETREAD_API struct retread_location retread_location_of_frame(const struct retread_unwind_frame *frame);

/*
 * Adds the remaining stacks to a profile. By time or by instructions, only the samples of an event that
 * measures those count, and it is RETREAD_ERR_UNSUPPORTED if there are only others.
 */
RETREAD_API enum retread_status retread_profile_add_stacks(struct retread_profile *profile,
                                                           struct retread_stacks *stacks,
                                                           struct retread_error *error);

#endif
