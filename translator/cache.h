/*
 * The code cache. A unit is the translation of one straight run of code. It has one or more entries, each for
 * one address and one way of arriving there. All of this needs the address space's mutex unless it says not.
 */
#ifndef TRANSLATOR_CACHE_H
#define TRANSLATOR_CACHE_H

#include "thread.h"

/* How an entry is reached, which says what part of a record its first instructions still have to write. */
enum arrival {
    /* These three look up their target in a table, and the entry checks that it is the right one. */
    ARRIVE_RETURN,
    ARRIVE_INDIRECT_JUMP,
    ARRIVE_INDIRECT_CALL,

    ARRIVE_CALL,      /* R10 has the return address */
    ARRIVE_JUMP,      /* a byte of outcomes is at the cursor */
    ARRIVE_LOOP,      /* the same, and the entry checks the cursor against its limit */
    ARRIVE_CALL_SITE, /* at a call instruction, whose tag is at the cursor */
    ARRIVE_AFTER_HOOK,
};

enum { LOOKUP_TABLES = 3, LOOKUP_TABLE_SIZE = 1 << 16 };

/* Past the cursor, an indirect branch leaves the number of its site, and a value can be put aside. */
enum { CURSOR_SITE = 20, CURSOR_SPARE = 24 };

/* Code is named by its offset in the cache, and everything else by its index. 0 is none. */
struct entry {
    uint64_t key; /* the address and the arrival */
    uint32_t code;
    uint32_t body; /* where the translator comes in, having completed the record itself */
    uint32_t stub; /* stands in for `code` until that exists */
    uint32_t first_link;
    uint32_t next_in_bucket;
};

/* Where an instruction that may fault lies, and what must be undone to get the program's state there. */
struct site {
    uint64_t address;
    uint32_t code;
    uint8_t not_taken; /* conditional branches that are not yet in the trace */
    uint8_t state;
    union {
        uint16_t borrowed; /* one bit for each register that is saved in the thread */
        uint16_t popped;   /* with SITE_IN_BRANCH: what the branch will add to RSP */
    };
};

enum site_state {
    SITE_COPIED = 1,      /* more instructions follow, at the same distances as in the program */
    SITE_PROGRAM_R11 = 2, /* R11 is the program's, and the cursor is in the thread */
    SITE_PROGRAM_R10 = 4,
    SITE_IN_BRANCH = 8, /* the tag at the cursor counts the branches that were not taken */
};

enum exit_reason {
    EXIT_TIME,
    EXIT_TIME_IN_COMPARISON,
    EXIT_LONG_INSTRUCTION,
    EXIT_SYSCALL,
    EXIT_CHANGED_CODE,
    EXIT_HOOK,
    EXIT_WATCHED_RETURN,
    EXIT_SNAPSHOT,
    EXIT_FLAGS_PUSHED,
    EXIT_FLAGS_POPPED,
    EXIT_FLAGS_POPPED_BEFORE_ACCESS, /* the code after it has a memory operand */
    EXIT_STACK_LOADED,
    EXIT_STACK_SAVED,
    EXIT_ABORT_TRANSACTION,
    EXIT_LEAVE,
};

/* THREAD_EXIT is twice the offset of one of these, or twice the index of an entry plus one. */
struct RT_RAW exit {
    uint64_t address;
    uint32_t detail; /* the code at which to go on, a length, a displacement or an enum rt_native_cause */
    uint8_t reason;
};

/* The least room that cache_make_room() leaves. */
enum { UNIT_INSTRUCTIONS = 96, UNIT_BYTES = 512, UNIT_CODE = 32 << 10 };
enum { ENTRIES_PER_UNIT = 5 * UNIT_INSTRUCTIONS };

struct cache {
    uint8_t *start;
    uint64_t size;
    uint8_t *code, *stubs; /* where the next of each goes. Stubs are the code that seldom runs */
    uint64_t *tables;      /* below 2 GB, so that one instruction can index them */
    struct entry *entries;
    struct site *sites;
    uint32_t site_count;
    uint32_t is_emptying;
};

extern struct cache cache;

/* The cache starts with jumps to the translator's own routines, which may be more than 2 GB away. */
enum { THUNK_SIZE = 32, THUNK_ENTER = LOOKUP_TABLES * THUNK_SIZE };

static inline uint32_t cache_offset(const uint8_t *code)
{
    return (uint32_t)(code - cache.start);
}

static inline uint64_t entry_address(const struct entry *entry)
{
    return (uint64_t)((int64_t)entry->key >> 3);
}

static inline enum arrival entry_arrival(const struct entry *entry)
{
    return entry->key & 7;
}

static inline uint64_t *lookup_table(enum arrival arrival)
{
    return cache.tables + (size_t)arrival * LOOKUP_TABLE_SIZE;
}

/* Keeps clear of the addresses from `start` to `end`. False if there is no room. */
bool cache_create(uint64_t start, uint64_t end);
void cache_destroy(void);
bool cache_overlaps(uint64_t start, uint64_t end);
/* Waits until no thread uses the cache, and creates an empty one. */
bool cache_replace(uint64_t start, uint64_t end);
bool cache_make_room(void);

/* These three need only `uses_cache`. */
struct entry *cache_find(uint64_t address, enum arrival arrival);
void cache_add_to_table(const struct entry *entry);
void cache_prefetch(uint64_t address);
/* Needs only that the code is running. */
const struct site *cache_find_site(uint64_t code);

/* Makes the 32-bit displacement at `field` lead `skipped` bytes into an entry, whatever its code becomes. */
void cache_link(uint8_t *field, uint64_t address, enum arrival arrival, unsigned skipped);

struct new_entry {
    uint64_t address;
    enum arrival arrival;
    uint32_t code, body;
};

/* Publishes a finished unit. `bytes` are kept, if given, for cache_forget_changed(). */
void cache_add_unit(uint64_t address, uint32_t size, const uint8_t *bytes, const struct new_entry *entries,
                    unsigned entry_count);
/* Threads that are in these units run on to their ends, but none enters them again. */
void cache_forget(uint64_t start, uint64_t end);
/* Forgets the units that were made from other bytes than these. */
void cache_forget_changed(uint64_t address, uint32_t size, const uint8_t *bytes);

/* translate.c */
enum translation { TRANSLATED, NO_CODE_THERE, CANNOT_TRANSLATE };
enum translation translate(struct thread *thread, uint64_t address, enum arrival arrival);

#endif
