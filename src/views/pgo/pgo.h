/*
 * What a profile for optimizers holds. Counts are only ever added, so the order of merging does not matter;
 * all that is not a sum, such as a line's count, is worked out when it is written. Addresses are the file's
 * own.
 */
#ifndef RT_VIEWS_PGO_PGO_H
#define RT_VIEWS_PGO_PGO_H

#include "base/interner.h"
#include "base/writer.h"

#include <retread/pgo.h>

enum { RT_PGO_DEEPEST_INLINING = 128, RT_PGO_LARGEST_LINE = 0xffff };

#define RT_PGO_OUTSIDE UINT64_MAX /* the address of any code in another module */

/*
 * A function's code, or a call that was inlined into a scope. A line is counted from its function's
 * declaration, so that edits elsewhere leave it valid. The struct has no padding, because it is a key.
 */
struct rt_pgo_scope {
    const char *name;             /* the linker's */
    uint64_t entry;               /* of the outermost scope: the copies of one function each have their own */
    uint32_t caller;              /* the scope that it was inlined into, which has a lower id; or 0 */
    uint32_t line, discriminator; /* of the call there */
    uint32_t depth;               /* 0 for the outermost */
};

enum rt_pgo_flag {
    RT_PGO_ENTRY = 1 << 0, /* a call of the function in the source begins here */
    RT_PGO_STUB = 1 << 1,  /* in the PLT, or in other code that no optimizer works on */
    RT_PGO_NO_LINE = 1 << 2,
};

struct rt_pgo_instruction {
    uint64_t address, runs, taken;
    int32_t displacement; /* of a direct branch */
    uint32_t scope;       /* 0 if its function has no debug data */
    uint32_t discriminator;
    uint16_t line;
    uint8_t length, branch, flags;
};

/* An indirect jump or call. */
struct rt_pgo_edge {
    uint64_t from, to, runs;
};

struct retread_pgo {
    const char *wanted; /* may be NULL */
    /* The rest is empty until some of the module's code has been added. */
    const char *path, *build_id;
    uint64_t base;           /* of a position-independent file, its first segment's address; else 0 */
    uint32_t gcc_version;    /* the highest major version that compiled a part of it, or 0 */
    bool lacks_declarations; /* some lines are counted from a guess, or are left out */
    struct rt_interner texts, scopes;
    /* Once settled, these are in order of address, with no two items for the same thing. */
    RT_ARRAY(struct rt_pgo_instruction) instructions; /* all of each function that ran */
    RT_ARRAY(struct rt_pgo_edge) edges;
};

/* The one copy of a text. NULL when memory runs out. */
const char *rt_pgo_text(struct retread_pgo *pgo, const char *text);
/* The id, from 1, of a scope like this one, whose depth need not be set. 0 when memory runs out. */
uint32_t rt_pgo_add_scope(struct retread_pgo *pgo, struct rt_pgo_scope like);

static inline const struct rt_pgo_scope *rt_pgo_scope(const struct retread_pgo *pgo, uint32_t id)
{
    return (const void *)pgo->scopes.keys.items[id - 1].bytes;
}

/* Says whose code is added next. It fails if the profile has another module's. */
enum retread_status rt_pgo_set_module(struct retread_pgo *pgo, const char *path, const char *build_id,
                                      struct retread_error *error);
/* Sorts what was appended, and adds up what is there twice. */
void rt_pgo_settle(struct retread_pgo *pgo);
/* NULL if none starts at the address. */
const struct rt_pgo_instruction *rt_pgo_instruction_at(const struct retread_pgo *pgo, uint64_t address);

/* How often a direct branch went to its target; 0 for any other instruction. */
static inline uint64_t rt_pgo_jumps(const struct rt_pgo_instruction *instruction)
{
    return instruction->branch == RETREAD_BRANCH_CONDITIONAL ? instruction->taken
           : instruction->branch == RETREAD_BRANCH_JUMP || instruction->branch == RETREAD_BRANCH_CALL
               ? instruction->runs
               : 0;
}

static inline uint64_t rt_pgo_target(const struct rt_pgo_instruction *instruction)
{
    return instruction->address + instruction->length + instruction->displacement;
}

void rt_write_bolt(const struct retread_pgo *pgo, struct rt_writer *writer);

#endif
