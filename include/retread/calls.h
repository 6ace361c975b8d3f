/* Call stacks: the frames that each thread opened and closed, in order. */
#ifndef RETREAD_CALLS_H
#define RETREAD_CALLS_H

#include <retread/flow.h>

#include <stdio.h>

/* A symbol with its cold parts, or code without a symbol. */
struct retread_function {
    const char *name; /* demangled; without a symbol "MODULE+0xADDRESS", or "[unknown]" */
    struct retread_binary *binary;
    uint32_t id; /* small: an index for side tables */
};

/* One frame of a stack that was taken by other means. For a caller, any byte of its call instruction. */
struct retread_location {
    struct retread_binary *binary; /* NULL if nothing is mapped there */
    uint64_t offset;
};

/* A thread's whole stack at one moment. It supplies the callers that the trace around it never shows. */
struct retread_known_stack {
    int32_t tid;
    uint64_t time;
    const struct retread_location *frames; /* innermost first */
    size_t count;
};

enum retread_frame_flag {
    /* How it began. */
    RETREAD_FRAME_INFERRED = 1 << 0, /* its call was not seen: it came before the trace, or in a gap */
    RETREAD_FRAME_TAIL = 1 << 1,     /* by a jump; it nests in the frame that jumped, and ends with it */
    RETREAD_FRAME_HANDLER = 1 << 2,  /* by a signal, an interrupt, or entry to the kernel */
    RETREAD_FRAME_RESUMED = 1 << 3,  /* no new call: a suspended frame goes on */
    /* How it ended, if not by a return. */
    RETREAD_FRAME_UNFINISHED = 1 << 4, /* still open at a gap, or at the end of its trace */
    RETREAD_FRAME_UNWOUND = 1 << 5,    /* by longjmp, an exception or exec */
    RETREAD_FRAME_SUSPENDED = 1 << 6,  /* the thread went to another stack */
    RETREAD_FRAME_ABORTED = 1 << 7,    /* with its transaction */
};

/* "inferred", "tail" and so on, for one flag; else NULL. */
RETREAD_API const char *retread_frame_flag_name(uint32_t flag);

/* How the flow's span of time has cut a frame. */
enum retread_clipping {
    RETREAD_CLIPPED_START = 1 << 0, /* it began before the span, and is shown from the span's start */
    RETREAD_CLIPPED_END = 1 << 1,   /* it goes on after the span, and is shown up to the span's end */
};

enum retread_step_kind {
    RETREAD_STEP_ENTER,
    RETREAD_STEP_LEAVE,
    RETREAD_STEP_RECORD, /* an event, a gap or a snapshot; the frames that it cuts have just left */
};

/* Within a thread, every ENTER gets its LEAVE, they nest, and neither clock ever goes back. */
struct retread_step {
    uint8_t kind;    /* enum retread_step_kind */
    uint8_t flags;   /* enum retread_frame_flag; only LEAVE knows how a frame ended */
    uint8_t clipped; /* enum retread_clipping; only LEAVE knows of the end */
    bool is_inlined; /* the frame is an inlined call: see struct retread_calls_options */
    uint32_t depth;  /* of the frame, from 0; for a record, the number of open frames */
    int32_t pid, tid;
    uint32_t thread;       /* dense, from 0, in order of appearance */
    uint64_t time;         /* spread by instructions between the trace's own times; 0 without any */
    uint64_t instructions; /* that the thread has run so far */
    uint64_t start_time, start_instructions; /* of the frame */
    uint64_t offset; /* ENTER, unless inferred or resumed: where the call went, in the function's binary */
    union {
        const struct retread_function *function; /* valid until the calls are closed */
        const struct retread_record *record;
    };
};

struct retread_calls_options {
    size_t size;
    /* In order of time; they must outlive their use. NULL for those that the recording's triggers took. */
    const struct retread_known_stack *stacks;
    size_t stack_count;
    uint64_t inlined; /* if not 0, steps also show the calls that the compiler inlined, from the debug data */
};

struct retread_calls;

/* Rewinds the flow, which must outlive the calls. `options` may be NULL. */
RETREAD_API enum retread_status retread_calls_open(struct retread_flow *flow,
                                                   const struct retread_calls_options *options,
                                                   struct retread_calls **calls, struct retread_error *error);
RETREAD_API void retread_calls_close(struct retread_calls *calls);

struct retread_calls_summary {
    uint64_t frames, instructions;
    uint64_t first_time, last_time;
    uint32_t threads;
    bool timed; /* false if the trace has no timing packets */
};

/* What the steps will add up to. It may be asked for at any time; the first time takes a pass over the trace.
 */
RETREAD_API const struct retread_calls_summary *retread_calls_summary(const struct retread_calls *calls);

/* The next batch of steps, valid until the next call; RETREAD_END after the last. */
RETREAD_API enum retread_status retread_calls_next(struct retread_calls *calls,
                                                   const struct retread_step **steps, size_t *count,
                                                   struct retread_error *error);

enum retread_calls_format { RETREAD_CALLS_TEXT, RETREAD_CALLS_JSON };

struct retread_calls_view {
    size_t size;
    enum retread_calls_format format;
    const char *function;                      /* only its calls, and those within them; may be NULL */
    uint64_t levels;                           /* of the tree to show; 0 for all */
    uint64_t min_duration;                     /* in nanoseconds */
    uint64_t last;                             /* only so many calls, those that began last; 0 for all */
    const struct retread_calls_options *calls; /* may be NULL */
    uint64_t
        selects_value; /* if not 0, only the calls that took or gave `value`; text also shows their callers */
    uint64_t value;
};

/* Writes each thread's call tree, in the order in which the calls began. Rewinds the flow. */
RETREAD_API enum retread_status retread_write_calls(const struct retread_recording *recording,
                                                    struct retread_flow *flow,
                                                    const struct retread_calls_view *view, FILE *stream,
                                                    struct retread_error *error);

/* Sets the slowest call of `function` beside its median one, and says what differs. Rewinds the flow. */
RETREAD_API enum retread_status retread_write_slowest(const struct retread_recording *recording,
                                                      struct retread_flow *flow, const char *function,
                                                      enum retread_calls_format format, FILE *stream,
                                                      struct retread_error *error);

#endif
