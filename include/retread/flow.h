/* The flow of a recording: the blocks of code that ran, the events among them, and the gaps. */
#ifndef RETREAD_FLOW_H
#define RETREAD_FLOW_H

#include <retread/event.h>
#include <retread/recording.h>

enum { RETREAD_BLOCK_MAX_INSTRUCTIONS = 15 };

/*
 * Instructions that ran one after the other; only the last can branch. A block that was interrupted is a
 * shorter block of its own, so blocks may overlap. It stays valid until its flow is closed.
 */
struct retread_block {
    uint64_t offset; /* in its binary */
    uint32_t id;     /* unique within its flow, and small: an index for side tables */
    uint8_t size;
    uint8_t instructions;
    uint8_t branch; /* enum retread_branch */
    uint8_t mode;   /* enum retread_mode */
    uint8_t lengths[RETREAD_BLOCK_MAX_INSTRUCTIONS];
    uint8_t reserved;
};

/* The block's `size` bytes of code. */
RETREAD_API const uint8_t *retread_block_code(const struct retread_block *block);
RETREAD_API struct retread_binary *retread_block_binary(const struct retread_block *block);
/* For a block that ends in a direct branch: the distance from the block's end to the target. */
RETREAD_API int32_t retread_block_displacement(const struct retread_block *block);

enum retread_gap_cause {
    RETREAD_GAP_OVERFLOW,        /* the processor dropped packets */
    RETREAD_GAP_LOST,            /* the recorder did not keep up */
    RETREAD_GAP_DAMAGE,          /* bytes that are no packets, or packets out of place */
    RETREAD_GAP_NO_MAPPING,      /* no file is known for the address */
    RETREAD_GAP_NO_CODE,         /* the file is missing, has another build id, or is too short */
    RETREAD_GAP_BAD_INSTRUCTION, /* the code is no x86 */
    RETREAD_GAP_MISMATCH,        /* the trace and the code disagree */
    RETREAD_GAP_UNKNOWN_CALLER,  /* a compressed return whose call fell into an earlier gap */
    RETREAD_GAP_ENDLESS_LOOP,    /* direct branches that never come to what the trace says next */
    RETREAD_GAP_NATIVE,          /* the software recorder had to let the thread run on unrecorded */
};

/* A short name, such as "overflow"; NULL past the last cause. */
RETREAD_API const char *retread_gap_name(enum retread_gap_cause cause);

struct retread_gap {
    enum retread_gap_cause cause;
    uint32_t stream;
    uint64_t offset;               /* in the stream */
    uint64_t address;              /* 0 if it is not known */
    struct retread_binary *binary; /* the one that lacks the code, else NULL */
    const char *detail;            /* static text, or NULL */
};

enum retread_record_kind {
    RETREAD_RECORD_BLOCKS,
    RETREAD_RECORD_EVENT,
    RETREAD_RECORD_GAP,
    RETREAD_RECORD_SNAPSHOT, /* a snapshot starts: what came before it in this stream is unrelated */
};

enum retread_record_flag {
    RETREAD_RECORD_TIMED = 1 << 0,
    RETREAD_RECORD_SPECULATIVE = 1 << 1, /* inside a transaction */
};

struct retread_record {
    uint8_t kind; /* enum retread_record_kind */
    uint8_t flags;
    int16_t cpu;      /* -1 if it is not known */
    uint32_t count;   /* of blocks */
    int32_t pid, tid; /* -1 if they are not known */
    uint64_t time;    /* of its first traced branch, or of the event; never decreases in a thread */
    uint64_t bias;    /* a block's address is this plus its offset; all have one binary */
    union {
        const struct retread_block *const *blocks;
        const struct retread_event *event;
        const struct retread_gap *gap;
    };
};

enum retread_flow_flag {
    RETREAD_FLOW_STEPPER_ONLY = 1 << 0, /* leave out the fast paths */
    RETREAD_FLOW_PORTABLE = 1 << 1,     /* use no vector instructions that need a run-time check */
    RETREAD_FLOW_EDGES = 1 << 2,        /* retread_flow_count() also counts indirect branches by target */
    RETREAD_FLOW_TOTALS_ONLY = 1 << 3,  /* retread_flow_count() lists no blocks */
    RETREAD_FLOW_CHECK_TIME = 1 << 7,   /* look for damaged timing packets even where no time is needed */
};

enum { RETREAD_MOST_SHARDS = 1000000 };

struct retread_flow_options {
    size_t size;
    uint32_t jobs; /* threads; 0 for the CPUs that the process may use */
    uint32_t flags;
    const int32_t *tids; /* keep only these threads */
    size_t tid_count;
    /*
     * Keep only this span of time; `until` is left out, and 0 means no end. It holds the blocks that start in
     * it, at the times that calls have. Call stacks are those of the whole run, cut at its ends.
     */
    uint64_t from, until;
    /* Called now and then, on the calling thread, with amounts of trace. May be NULL. */
    void (*progress)(void *context, uint64_t done, uint64_t total);
    void *progress_context;
    /*
     * Keep only one of `shard_count` parts, numbered from 0, that add up to the whole; 0 for no division.
     * Counts and profiles are divided by position. Records and calls are divided by thread.
     */
    uint32_t shard, shard_count;
    uint64_t last_instructions; /* retread_flow_next() keeps only so many, at the end; 0 for all */
};

struct retread_flow;

/* The recording must outlive the flow. `options` may be NULL. */
RETREAD_API enum retread_status retread_flow_open(const struct retread_recording *recording,
                                                  const struct retread_flow_options *options,
                                                  struct retread_flow **flow, struct retread_error *error);
RETREAD_API void retread_flow_close(struct retread_flow *flow);

/*
 * Opens another reader of the same recording, with options of its own. It shares the decoded code, the
 * functions and the index of call stacks, so a span of time that any reader has gone past costs only what it
 * holds. It may be used on another thread, and must be closed before `flow`.
 */
RETREAD_API enum retread_status retread_flow_share(struct retread_flow *flow,
                                                   const struct retread_flow_options *options,
                                                   struct retread_flow **other, struct retread_error *error);

/* Rewinds, and changes the options' `from` and `until`. What lies before the span is not decoded for it. */
RETREAD_API enum retread_status retread_flow_seek(struct retread_flow *flow, uint64_t from, uint64_t until,
                                                  struct retread_error *error);

/* From any thread: work on the flow soon fails with RETREAD_ERR_CANCELLED, until its next seek. */
RETREAD_API void retread_flow_cancel(struct retread_flow *flow);

/* Whether any reading so far has found something in the flow's threads and span of time. */
RETREAD_API bool retread_flow_kept_something(const struct retread_flow *flow);

/* Whether the trace tells the time. */
RETREAD_API bool retread_flow_is_timed(const struct retread_flow *flow);

/*
 * The first and last time of the streams that hold the kept threads, whatever `from` and `until` leave out.
 * False if there is none. It decodes only the streams' ends.
 */
RETREAD_API bool retread_flow_span(const struct retread_flow *flow, uint64_t *first, uint64_t *last);

/* Starts again, with no gaps counted. Blocks and their ids stay valid; records and counts do not. */
RETREAD_API enum retread_status retread_flow_rewind(struct retread_flow *flow, struct retread_error *error);

/*
 * The next batch of records, valid until the next call; RETREAD_END after the last. Each thread's records
 * come in the order in which it ran, and streams are merged by time.
 */
RETREAD_API enum retread_status retread_flow_next(struct retread_flow *flow,
                                                  const struct retread_record **records, size_t *count,
                                                  struct retread_error *error);

struct retread_block_count {
    const struct retread_block *block;
    uint64_t runs;
    uint64_t taken; /* of a conditional branch */
};

/* An indirect jump or call. */
struct retread_edge_count {
    const struct retread_block *from;
    struct retread_binary *binary; /* of the target; NULL if nothing is mapped there */
    uint64_t offset;               /* of the target, in that binary; else its address */
    uint64_t runs;
};

struct retread_counts {
    uint64_t instructions, conditionals, calls, returns; /* near calls and returns */
    const struct retread_block_count *blocks;            /* in order of binary, then offset */
    size_t block_count;
    const struct retread_edge_count *edges;
    size_t edge_count;
    const int32_t *tids; /* the threads that were traced, in rising order */
    size_t tid_count;
};

/*
 * How often each block ran: far faster than the records, and on all cores. It rewinds the flow first. The
 * flow owns the result.
 */
RETREAD_API enum retread_status retread_flow_count(struct retread_flow *flow,
                                                   const struct retread_counts **counts,
                                                   struct retread_error *error);

struct retread_gap_group {
    struct retread_gap first;
    uint64_t count;
};

/*
 * The gaps so far, grouped by cause and binary, in the order of their first ones. NULL past the last. A group
 * lasts until the flow is next read, counted or rewound.
 */
RETREAD_API const struct retread_gap_group *retread_flow_gaps(struct retread_flow *flow, size_t index);

/*
 * Damage met so far that leaves no gap, such as a timing packet with an impossible value. NULL past the last.
 * It lasts until the next call.
 */
RETREAD_API const struct retread_error *retread_flow_warning(struct retread_flow *flow, size_t index);

enum { RETREAD_GAP_TEXT_SIZE = 1400 }; /* enough, unless a path is very long */

/* A sentence with the gap's cause, place and remedy, cut to fit. */
RETREAD_API void retread_gap_describe(const struct retread_gap *gap, char *text, size_t capacity);

#endif
