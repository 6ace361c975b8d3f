/*
 * What the join hands to the views. A batch says what some threads did over a short part of the trace, and
 * holds their whole stacks, so any worker can replay it without knowing the batches before it: see replay.h.
 */
#ifndef RT_CALLSTACK_BATCH_H
#define RT_CALLSTACK_BATCH_H

#include "callstack/frame.h"
#include "callstack/reduce.h"

/* A frame that the join knows. */
struct rt_joined_frame {
    uint32_t function;
    uint16_t flags;       /* enum retread_frame_flag, and RT_FRAME_CLIPPED_START */
    uint64_t offset;      /* at which it was entered, in its function's binary */
    uint64_t site;        /* the offset of the last instruction that ran in it; for a caller, of its call */
    uint64_t caller_site; /* for a frame that enters: the site of the one around it; 0 for an outer frame's */
    uint64_t start_time, start_instructions;
    struct rt_frame_call call;
    uint64_t return_address;   /* as in struct rt_frame */
    uint64_t interrupted_call; /* a handler's: the return address of a call that had no frame yet, or 0 */
};

/*
 * The outer frames of one stack: the callers that were there before the trace showed it, and that later
 * returns reveal. They are settled once all of them are known, and never change after that. A batch is
 * replayed only when the outer frames of all its stacks are settled.
 */
struct rt_outer_frames {
    RT_ARRAY(struct rt_joined_frame) frames; /* from the inside out */
    bool is_settled;
    struct rt_thread *thread; /* whose stack it is, until it is settled */
    size_t references;
};

/* What a thread does between two changes of its stack; see struct rt_span. */
enum rt_span_kind {
    RT_SPAN_CODE,
    RT_SPAN_WAIT,      /* the thread was blocked, or ran code that is not traced */
    RT_SPAN_PAUSE,     /* the recorder held it */
    RT_SPAN_GAP,       /* it has no frames, and the span's function is named after the gap */
    RT_SPAN_UNCOUNTED, /* only the thread's clock moves; views are not given these */
};

enum rt_item_kind {
    RT_ITEM_OUTER_FRAMES,
    RT_ITEM_ENTER,
    RT_ITEM_LEAVE,
    RT_ITEM_LEAVE_ALL,
    RT_ITEM_CODE,
    RT_ITEM_IDLE,
    RT_ITEM_RECORD,
};

/* Code at one level of the stack, with the calls that open and close within it. */
struct rt_item_code {
    const struct rt_chunk *chunk;
    const struct rt_stack_op *first_op, *end_op;
    const struct rt_anchor *anchor; /* one at or before its start */
    struct rt_chunk_place start;
    uint32_t end_position, function;
    bool straddles;
    bool is_plain;         /* see plain_code.h */
    uint32_t end_run;      /* as in struct rt_span */
    bool is_uncounted;     /* it starts before the window of time, so only its time counts */
    uint64_t pending_call; /* if it starts in a stub on the way to a callee: that call's return address */
};

/* An entry of a batch. The items of the merge are something else: for a pass, they are fragments. */
struct rt_item {
    uint8_t kind;
    bool is_carried; /* OUTER_FRAMES and ENTER: they were open already when the batch began */
    uint16_t flags;  /* LEAVE and LEAVE_ALL: how they ended. OUTER_FRAMES: added to each one's */
    uint64_t time, end_time;
    uint64_t instructions; /* the thread's count at `time` */
    union {
        struct {
            const struct rt_outer_frames *all;
            size_t revealed; /* the innermost so many have been revealed, and are not added here */
            uint64_t start_time, start_instructions;
        } outer;
        struct rt_joined_frame frame;
        struct rt_item_code code;
        struct {
            enum rt_span_kind kind;
            uint32_t function;
        } idle;
        struct {
            struct retread_record shown;
            const struct retread_block *last_block; /* that the thread has run; may be NULL */
        } record;
    };
};

/* What one thread did, in order. A batch can have several parts of a thread, which are in order too. */
struct rt_batch_part {
    int32_t pid, tid;
    uint32_t thread; /* dense, from 0, in order of appearance in the whole trace */
    RT_ARRAY(struct rt_item) items;
};

enum { RT_ITEM_WORK = 8 }; /* in a batch's `work`, an item counts as so many operations */

struct rt_batch {
    RT_ARRAY(struct rt_batch_part) parts; /* those from `part_count` on only keep their memory */
    size_t part_count, part_of_last_record;
    RT_ARRAY(struct rt_chunk *) chunks;
    RT_ARRAY(struct rt_outer_frames *) outer_frames;
    size_t settled; /* the first so many of `outer_frames` are settled */
    size_t work, carried_frames;
};

#endif
