/*
 * The memo remembers where a place in the code leads with the next TNT bits. Threads share it: an entry never
 * changes once it is there, so reading takes no lock. A memo that is full is replaced by an empty one, and
 * lives on for as long as anything points to its walks.
 */
#ifndef RT_FLOW_FAST_MEMO_H
#define RT_FLOW_FAST_MEMO_H

#include "base/array.h"
#include "base/pages.h"
#include "base/util.h"
#include "flow/fast/walk.h"

#include <pthread.h>

enum {
    RT_MEMO_WIDTH = 12, /* TNT bits in a key: more give fewer steps, but more entries to work out */
    RT_MEMO_MOST_PUSHES = 3,
    RT_MEMO_HOME_BITS = 26, /* of a key's hash; enough for an offset in the largest table */
    RT_MEMO_LINE = 64,      /* in a memo for stacks, each walk's summary starts at a multiple of this */
    RT_MEMO_MOST_WALKS = 3 << 18,
};

/*
 * A code id names a byte of code in 32 bits. Each unit has a range of them for each mode, so what the memo
 * learns in one process holds in every other that maps the same bytes.
 */
enum {
    RT_CODE_ID_NONE,    /* no caller, or no TIP */
    RT_CODE_ID_UNKNOWN, /* an address that has no code id */
    RT_CODE_ID_FIRST,
    RT_CODE_ID_LAST = INT32_MAX,
};

/*
 * This plus an exit id stands for the place to which a direct branch leads in another unit. Where that unit
 * lies differs from process to process, so each use of the walk looks it up.
 */
#define RT_CODE_ID_AFTER_EXIT (1U << 31)

static inline bool rt_is_code_id(uint32_t id)
{
    return (int32_t)id >= RT_CODE_ID_FIRST;
}

struct rt_code_range {
    uint32_t first;
    enum retread_mode mode;
    struct rt_unit *unit;
};

struct rt_memo_entry {
    /*
     * To be stored on top of the return stack: the code ids that the walk's calls push, and then the code id
     * at which it ends. If a TIP gives that, its place holds the block id of the indirect jump or call, or 0.
     */
    uint32_t words[RT_MEMO_MOST_PUSHES + 1];
    _Atomic uint64_t key; /* 0 in a free slot */
    uint32_t walk;        /* its id: see rt_memo_walk() */
    uint8_t tnt_count;
    int8_t stack_change; /* -1 for a return to a caller from before the walk */
    uint8_t takes_tip;
    uint8_t stack_peak; /* the most that it has pushed at any point */
};

/*
 * The key is a code id and up to 12 TNT bits, with a 1 above the last. Fewer than 12 means that a TIP comes
 * next.
 */
static inline uint64_t rt_memo_key(uint64_t code_id, uint32_t tnt_bits)
{
    return (uint64_t)tnt_bits << 32 | code_id;
}

/* Added to a key with fewer than 12 TNT bits if no TIP follows them, because the unpacked packets end there.
 */
#define RT_MEMO_KEY_AT_END (1ULL << 62)
/*
 * Added to a key without TNT bits whose walk does not reach the TIP. The usual lookup must not find such a
 * walk, because it cannot tell a TIP from the end of the packets, where an event may be due first.
 */
#define RT_MEMO_KEY_BEFORE_TIP (1ULL << 61)

/*
 * Nearly every key lies in its home slot, since the table is kept sparse. One that found its home taken lies
 * in the other slot of that cache line, or else in a later line.
 */
struct rt_memo_table {
    struct rt_memo_entry *slots;
    size_t slot_count;
    unsigned users;
};

/* In bytes. `mask` is the offset of the table's last slot. */
static inline size_t rt_memo_home(uint64_t key, size_t mask)
{
    return rt_hash(key) >> (64 - RT_MEMO_HOME_BITS) & mask;
}

static inline size_t rt_memo_mask(const struct rt_memo_table *table)
{
    return (table->slot_count - 1) * sizeof *table->slots;
}

_Static_assert(sizeof(struct rt_memo_entry) == 32, "two entries are one cache line");

struct rt_memo {
    /* These are read without the lock. */
    const struct rt_walk **walks; /* by walk id; NULL in a memo for stacks */
    const struct rt_walk *first_walk;
    struct rt_code_range *ranges; /* by rising code id */
    _Atomic uint32_t range_count;
    _Atomic uint32_t walk_limit; /* how many walks its users have reserved room for */
    struct rt_memo_table *_Atomic table;
    _Atomic bool is_full;
    bool has_runs;
    uint64_t serial; /* a memo that replaces another has a higher one */

    _Alignas(64) pthread_mutex_t lock;
    _Atomic size_t references;
    RT_ARRAY(uint32_t) range_of_unit; /* by unit and mode: an index plus one */
    struct rt_reservation index_pages, range_pages, walk_pages;
    size_t walk_bytes; /* given out so far */
};

/* Walk ids are dense where walks are counted. For stacks, an id is the walk's place, which saves a load. */
static inline const struct rt_walk *rt_memo_walk(const struct rt_memo *memo, uint32_t id)
{
    return memo->walks ? memo->walks[id] : memo->first_walk + id;
}

/* In a memo for stacks, these two turn a walk into a small number and back: that of its summary's first line.
 */
static inline size_t rt_memo_line_of(const struct rt_walk *first_walk, const struct rt_walk *walk)
{
    return ((const char *)walk - RT_WALK_SUMMARY_SIZE - (const char *)first_walk) / (size_t)RT_MEMO_LINE;
}

static inline const struct rt_walk *rt_memo_walk_at_line(const struct rt_memo *memo, size_t line)
{
    return (const struct rt_walk *)((const char *)memo->first_walk + line * RT_MEMO_LINE +
                                    RT_WALK_SUMMARY_SIZE);
}

_Static_assert(sizeof(struct rt_walk) == sizeof(struct rt_run),
               "a walk with runs lies at a multiple of its size");

/* What each walk holds besides its blocks: nothing, one run, or a run for each change of the call stack. */
enum rt_memo_kind { RT_MEMO_FOR_COUNTS, RT_MEMO_FOR_BLOCKS, RT_MEMO_FOR_STACKS, RT_MEMO_KINDS };

/* The current memo of each kind, for one graph of code. */
struct rt_memos {
    pthread_mutex_t lock;
    struct rt_memo *current[RT_MEMO_KINDS];
    uint64_t created;
    uint64_t trace_size; /* how much is to be decoded, or 0 if that is not known */
};

void rt_memos_init(struct rt_memos *memos, uint64_t trace_size);
void rt_memos_release(struct rt_memos *memos);

static inline struct rt_memo *rt_memo_retain(struct rt_memo *memo)
{
    memo->references++;
    return memo;
}

void rt_memo_release(struct rt_memo *memo);

/* One thread's use of a memo. Zero it, and set the first four fields. */
struct rt_memo_user {
    struct rt_memos *memos;
    enum rt_memo_kind kind;
    struct rt_code_writer *writer; /* also told when memory runs out */
    struct rt_run_cutter *cutter;  /* without one, a walk is one run */

    struct rt_memo *memo;
    struct rt_memo_table *table;
    uint32_t next_walk, end_walk; /* indexes that it has reserved */
    char *room, *room_end;
    uint32_t recent_range;
    RT_ARRAY(uint32_t) range_of_unit; /* its own copy of what it has looked up */
    struct {
        uint32_t exit;
        const struct rt_walk *walk;
    } single_blocks[1 << 10];
};

/* Takes the current memo, or a new one if that is full. False when memory runs out. */
bool rt_memo_attach(struct rt_memo_user *user);
void rt_memo_detach(struct rt_memo_user *user);

/* Changes to the memo's newest table. True if there was a newer one. */
bool rt_memo_follow_growth(struct rt_memo_user *user);

/* The index of the unit's code ids for a mode. False if it has none, which only costs speed. */
bool rt_memo_range_of(struct rt_memo_user *user, struct rt_unit *unit, enum retread_mode mode,
                      uint32_t *range);
/* The index of the range that holds a code id. */
uint32_t rt_memo_range_at(struct rt_memo_user *user, uint32_t code_id);

/* NULL if the key is not there. */
const struct rt_memo_entry *rt_memo_find(const struct rt_memo_table *table, uint64_t key);

/* An entry and its walk, while they are worked out. */
struct rt_walk_draft {
    struct rt_memo_entry entry;
    uint32_t range;
    unsigned block_count;
    bool leaves_unit, defers_tip;
    uint32_t exits[RT_WALK_MOST_BLOCKS];
    const struct retread_block *blocks[RT_WALK_MOST_BLOCKS];
};

/* Works out where the key leads. False if the walk cannot even start: the stepper must look at it. */
bool rt_memo_work_out(struct rt_memo_user *user, uint64_t key, bool tip_follows, struct rt_walk_draft *draft);

/* Adds the draft, and sets its entry's `walk`. False if the memo is full. */
bool rt_memo_add(struct rt_memo_user *user, uint64_t key, struct rt_walk_draft *draft);

/* The walk of one block that the stepper has decoded. NULL when memory runs out. */
const struct rt_walk *rt_memo_single_block(struct rt_memo_user *user, const struct retread_block *block,
                                           bool taken);

#endif
