/*
 * What a state does with the next TNT bits. Each entry is a walk over a few blocks, worked out once; using it
 * again only adds to its count, and the counts become those of blocks at the end.
 */
#ifndef RT_FLOW_FAST_MEMO_H
#define RT_FLOW_FAST_MEMO_H

#include "flow/fast/states.h"
#include "flow/fast/tally.h"

enum {
    RT_MEMO_WIDTH = 12, /* TNT bits in a key: more give fewer steps, but more entries to work out */
    RT_MEMO_MOST_PUSHES = 3,
    RT_MEMO_MOST_BLOCKS = 64,
};

struct rt_memo_entry {
    /*
     * To be stored on top of the return stack: the states that calls push, then the next state. If a target
     * gives that, its place holds the id of the indirect jump or call, or 0.
     */
    uint32_t words[RT_MEMO_MOST_PUSHES + 1];
    uint64_t key; /* 0 in a free slot */
    uint32_t count;
    uint8_t outcomes_used;
    int8_t stack_change; /* -1 for a return to a caller from before the walk */
    uint8_t takes_target;
    uint8_t stack_peak; /* the most that it has pushed at any point */
};

/* A state, and the TNT bits before the next target under a stop bit. A full width says nothing of a target.
 */
static inline uint64_t rt_memo_key(uint32_t state, uint32_t outcomes)
{
    return (uint64_t)outcomes << 32 | state;
}

struct rt_memo {
    struct rt_memo_entry *slots;
    unsigned shift; /* a hash's top bits choose the slot */
    size_t slot_count, entry_count;
    uint64_t uses; /* since the counts were last emptied, so that none can wrap */
    /* For each entry: its key in two words, its number of exits, and those. */
    uint32_t *paths;
    size_t path_words, path_capacity;

    struct rt_states states;
    struct rt_code_writer *writer;
    struct rt_tally *tally;
};

/* A walk that is not, or not yet, in the memo. */
struct rt_memo_walk {
    struct rt_memo_entry entry;
    unsigned exit_count;
    uint32_t exits[RT_MEMO_MOST_BLOCKS];
};

/* On a zeroed memo. False when memory runs out. */
bool rt_memo_init(struct rt_memo *memo, struct rt_code_writer *writer, struct rt_tally *tally, bool large);
void rt_memo_release(struct rt_memo *memo);

static inline struct rt_memo_entry *rt_memo_home(const struct rt_memo *memo, uint64_t key)
{
    return &memo->slots[rt_hash(key) >> memo->shift];
}

/* The key's entry, else the free slot where it belongs. Entries in much use move to their home slots. */
struct rt_memo_entry *rt_memo_find(struct rt_memo *memo, uint64_t key);

/* False if the walk cannot even start: the stepper must look at it. */
bool rt_memo_walk(struct rt_memo *memo, uint64_t key, bool target_follows, struct rt_memo_walk *walk);
void rt_memo_count_once(struct rt_memo *memo, const struct rt_memo_walk *walk);

/* Counts a walk once, and keeps it in `slot` if that is safe. May move the table. */
void rt_memo_add(struct rt_memo *memo, struct rt_memo_entry *slot, const struct rt_memo_walk *walk);

/* Moves every entry's count to the tally. */
void rt_memo_flush(struct rt_memo *memo);

#endif
