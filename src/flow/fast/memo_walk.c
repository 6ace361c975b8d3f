/* Works out a memo entry. It does what the stepper would, and stops before anything that might be a fault. */
#include "flow/fast/memo.h"
#include "flow/step/stepper.h"

enum { LONGEST_UNAIDED_CHAIN = 4096 };

struct walker {
    struct rt_code_writer *writer;
    struct rt_memo_walk *walk;
    const struct rt_unit *unit;
    uint32_t state_bias; /* a state minus its offset */
    uint32_t outcomes;
    unsigned outcome_count;
    bool target_follows;

    struct rt_block *block;
    unsigned exit_count, used, depth, peak;
    const struct rt_block *callers[RT_MEMO_MOST_PUSHES];
};

static inline uint64_t end_of(const struct rt_block *block)
{
    return block->shown.offset + block->shown.size;
}

/* The walk so far becomes the result. */
RT_INLINE void commit(const struct walker *w, uint32_t next)
{
    struct rt_memo_entry *entry = &w->walk->entry;

    for (unsigned i = 0; i < w->depth; i++)
        entry->words[i] = w->state_bias + end_of(w->callers[i]);
    entry->words[w->depth] = next;
    entry->outcomes_used = w->used;
    entry->stack_change = (int8_t)w->depth;
    entry->stack_peak = w->peak;
    w->walk->exit_count = w->exit_count;
}

RT_INLINE void push(struct walker *w)
{
    w->callers[w->depth++] = w->block;
    w->peak = RT_MAX(w->peak, w->depth);
}

/* Passes blocks that need no trace. False if it cannot come to one that does. */
RT_INLINE bool pass_unaided(struct walker *w)
{
    while (!rt_block_needs_trace(w->block)) {
        bool calls = w->block->shown.branch == RETREAD_BRANCH_CALL;
        struct rt_block *next =
            rt_code_follow(w->writer, w->block, w->block->shown.branch != RETREAD_BRANCH_NONE);
        if (!next || (calls && w->depth == RT_MEMO_MOST_PUSHES) || w->exit_count + 2 > RT_MEMO_MOST_BLOCKS)
            return false;
        if (calls)
            push(w);
        w->walk->exits[w->exit_count++] = rt_exit_of(&w->block->shown, false);
        w->block = next;
    }
    return w->exit_count < RT_MEMO_MOST_BLOCKS;
}

RT_INLINE bool go_on(struct walker *w, struct rt_block *from, enum rt_link link)
{
    uint64_t offset = rt_block_link_offset(from, link);
    if (offset - w->unit->first >= w->unit->size)
        return false;
    commit(w, w->state_bias + offset);
    if (w->used == w->outcome_count && !w->target_follows)
        return false;
    w->block = rt_code_follow(w->writer, from, link);
    return w->block;
}

RT_INLINE void take_target(struct walker *w)
{
    enum retread_branch branch = w->block->shown.branch;
    bool pops = branch == RETREAD_BRANCH_RETURN && !w->depth;

    if (!w->target_follows || w->outcome_count - w->used > RT_TNT8_BITS ||
        (branch == RETREAD_BRANCH_INDIRECT_CALL && w->depth == RT_MEMO_MOST_PUSHES))
        return;
    if (branch == RETREAD_BRANCH_INDIRECT_CALL)
        push(w);
    w->depth -= branch == RETREAD_BRANCH_RETURN && w->depth;
    commit(w, branch == RETREAD_BRANCH_INDIRECT_CALL || branch == RETREAD_BRANCH_INDIRECT_JUMP
                  ? w->block->shown.id
                  : 0);
    w->walk->entry.stack_change -= pops;
    w->walk->entry.takes_target = true;
}

/* Takes a branch that needs the trace. False at the end of the walk. */
RT_INLINE bool take_branch(struct walker *w)
{
    enum retread_branch branch = w->block->shown.branch;
    bool has_tnt_bit = w->used < w->outcome_count, taken = w->outcomes >> w->used & 1;

    w->walk->exits[w->exit_count++] =
        rt_exit_of(&w->block->shown, branch == RETREAD_BRANCH_CONDITIONAL && taken);
    if (branch == RETREAD_BRANCH_CONDITIONAL) {
        w->used++;
        return has_tnt_bit && go_on(w, w->block, taken);
    }
    if (branch != RETREAD_BRANCH_RETURN || !has_tnt_bit) {
        take_target(w);
        return false;
    }
    if (!taken)
        return false;
    w->used++;
    if (w->depth)
        return go_on(w, (struct rt_block *)w->callers[--w->depth], RT_LINK_FOLLOWING);
    commit(w, RT_STATE_NONE);
    w->walk->entry.stack_change = -1;
    return false;
}

/* So that a walk which uses no trace is not the start of an endless loop. */
static bool comes_to_trace(struct rt_code_writer *writer, struct rt_block *block)
{
    for (unsigned i = 0; block && i < LONGEST_UNAIDED_CHAIN; i++) {
        if (rt_block_needs_trace(block))
            return true;
        block = rt_code_follow(writer, block, block->shown.branch != RETREAD_BRANCH_NONE);
    }
    return false;
}

bool rt_memo_walk(struct rt_memo *memo, uint64_t key, bool target_follows, struct rt_memo_walk *walk)
{
    const struct rt_state_range *range = rt_states_range(&memo->states, (uint32_t)key);
    uint32_t within = (uint32_t)key - range->first;
    struct walker w = {
        .writer = memo->writer,
        .walk = walk,
        .unit = range->unit,
        .state_bias = range->first - range->unit->first,
        .outcomes = key >> 32,
        .outcome_count = 31 - __builtin_clz(key >> 32),
        .target_follows = target_follows,
    };

    w.block = within < w.unit->size ? rt_code_find(w.writer, range->unit, w.unit->first + within, range->mode)
                                    : NULL;
    walk->entry = (struct rt_memo_entry){ .key = key };
    walk->exit_count = 0;
    if (!w.block)
        return false;

    /* Should the first branch not fit, the blocks before it are a walk of their own. */
    bool at_branch = pass_unaided(&w);
    if (w.exit_count && (at_branch || comes_to_trace(w.writer, w.block)))
        commit(&w, w.state_bias + w.block->shown.offset);
    while (at_branch && take_branch(&w))
        at_branch = pass_unaided(&w);
    return walk->exit_count;
}
