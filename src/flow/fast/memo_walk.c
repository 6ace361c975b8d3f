/* Works out a memo entry. It does what the stepper would, and stops before anything that might be a fault. */
#include "flow/fast/memo.h"
#include "flow/step/stepper.h"

enum { LONGEST_DIRECT_CHAIN = 4096 };

struct walker {
    struct rt_code_writer *writer;
    struct rt_walk_draft *draft;
    const struct rt_unit *unit;
    uint32_t id_bias; /* a code id minus its offset */
    uint32_t tnt_bits;
    unsigned tnt_count;
    bool tip_follows;

    struct rt_block *block;
    unsigned block_count, used, depth, peak;
    unsigned transfers_left; /* calls and returns that may still come before the last block */
    const struct rt_block *callers[RT_MEMO_MOST_PUSHES];
};

static inline uint64_t end_of(const struct rt_block *block)
{
    return block->shown.offset + block->shown.size;
}

/* The walk so far becomes the result. What is added later and not committed is dropped. */
RT_INLINE void commit(const struct walker *w, uint32_t next)
{
    struct rt_memo_entry *entry = &w->draft->entry;

    for (unsigned i = 0; i < w->depth; i++)
        entry->words[i] = w->id_bias + end_of(w->callers[i]);
    entry->words[w->depth] = next;
    entry->tnt_count = w->used;
    entry->stack_change = (int8_t)w->depth;
    entry->stack_peak = w->peak;
    w->draft->block_count = w->block_count;
}

RT_INLINE void push(struct walker *w)
{
    w->callers[w->depth++] = w->block;
    w->peak = RT_MAX(w->peak, w->depth);
}

RT_INLINE void add_block(struct walker *w, bool taken)
{
    /* Blocks lie in the order in which they first ran, so the next ones in memory are likely to follow. */
    __builtin_prefetch((const char *)w->block + 2 * sizeof *w->block);
    __builtin_prefetch((const char *)w->block + 3 * sizeof *w->block);
    w->draft->blocks[w->block_count] = &w->block->shown;
    w->draft->exits[w->block_count++] = rt_exit_id(&w->block->shown, taken);
}

static bool may_leave_unit(const struct rt_block *block, enum rt_link link)
{
    return block->shown.mode == RETREAD_MODE_64 && !rt_block_can_link(block, link);
}

RT_INLINE void leave_unit(struct walker *w)
{
    commit(w, RT_CODE_ID_AFTER_EXIT + w->draft->exits[w->block_count - 1]);
    w->draft->leaves_unit = true;
}

/* Passes blocks that need no trace. False if it cannot come to one that does. */
RT_INLINE bool pass_direct_branches(struct walker *w)
{
    while (!rt_block_needs_trace(w->block)) {
        bool calls = w->block->shown.branch == RETREAD_BRANCH_CALL;
        enum rt_link link = w->block->shown.branch != RETREAD_BRANCH_NONE;
        struct rt_block *next = rt_code_follow(w->writer, w->block, link);
        if ((!next && !may_leave_unit(w->block, link)) ||
            (calls && (w->depth == RT_MEMO_MOST_PUSHES || !w->transfers_left)) ||
            w->block_count + 2 > RT_WALK_MOST_BLOCKS)
            return false;
        if (calls)
            push(w);
        w->transfers_left -= calls;
        add_block(w, false);
        if (!next) {
            leave_unit(w);
            return false;
        }
        w->block = next;
    }
    return w->block_count < RT_WALK_MOST_BLOCKS;
}

RT_INLINE bool go_on(struct walker *w, struct rt_block *from, enum rt_link link)
{
    uint64_t offset = rt_block_link_offset(from, link);

    if (offset - w->unit->first >= w->unit->size) {
        if (from == w->block && may_leave_unit(from, link))
            leave_unit(w);
        return false;
    }
    commit(w, w->id_bias + offset);
    if (w->used == w->tnt_count && !w->tip_follows)
        return false;
    w->block = rt_code_follow(w->writer, from, link);
    return w->block;
}

RT_INLINE void take_tip(struct walker *w)
{
    enum retread_branch branch = w->block->shown.branch;
    bool pops = branch == RETREAD_BRANCH_RETURN && !w->depth;

    if (!w->tip_follows || w->tnt_count - w->used > RT_TNT8_BITS ||
        (branch == RETREAD_BRANCH_INDIRECT_CALL && w->depth == RT_MEMO_MOST_PUSHES))
        return;
    if (branch == RETREAD_BRANCH_INDIRECT_CALL)
        push(w);
    w->depth -= branch == RETREAD_BRANCH_RETURN && w->depth;
    commit(w, branch == RETREAD_BRANCH_INDIRECT_CALL || branch == RETREAD_BRANCH_INDIRECT_JUMP
                  ? w->block->shown.id
                  : 0);
    w->draft->entry.stack_change -= pops;
    w->draft->entry.takes_tip = true;
    w->draft->defers_tip = w->used < w->tnt_count;
}

/* Takes a branch that needs the trace. False at the end of the walk. */
RT_INLINE bool take_branch(struct walker *w)
{
    enum retread_branch branch = w->block->shown.branch;
    bool has_bit = w->used < w->tnt_count, taken = w->tnt_bits >> w->used & 1;

    add_block(w, branch == RETREAD_BRANCH_CONDITIONAL && taken);
    if (branch == RETREAD_BRANCH_CONDITIONAL) {
        w->used++;
        return has_bit && go_on(w, w->block, taken);
    }
    if (branch != RETREAD_BRANCH_RETURN || !has_bit) {
        take_tip(w);
        return false;
    }
    if (!taken)
        return false;
    w->used++;
    if (w->depth)
        return go_on(w, (struct rt_block *)w->callers[--w->depth], RT_LINK_FOLLOWING) && w->transfers_left--;
    commit(w, RT_CODE_ID_NONE);
    w->draft->entry.stack_change = -1;
    return false;
}

/* So that a walk which uses no trace is not the start of an endless loop. */
static bool comes_to_trace(struct rt_code_writer *writer, struct rt_block *block)
{
    for (unsigned i = 0; block && i < LONGEST_DIRECT_CHAIN; i++) {
        if (rt_block_needs_trace(block))
            return true;
        block = rt_code_follow(writer, block, block->shown.branch != RETREAD_BRANCH_NONE);
    }
    return false;
}

bool rt_memo_work_out(struct rt_memo_user *user, uint64_t key, bool tip_follows, struct rt_walk_draft *draft)
{
    draft->range = rt_memo_range_at(user, (uint32_t)key);

    const struct rt_code_range *range = &user->memo->ranges[draft->range];
    uint32_t within = (uint32_t)key - range->first;
    struct walker w = {
        .writer = user->writer,
        .draft = draft,
        .unit = range->unit,
        .id_bias = range->first - range->unit->first,
        .tnt_bits = key >> 32,
        .tnt_count = 31 - __builtin_clz(key >> 32),
        .tip_follows = tip_follows,
        .transfers_left = user->cutter ? RT_WALK_MOST_TRANSFERS : RT_WALK_MOST_BLOCKS,
    };

    w.block = within < w.unit->size ? rt_code_find(w.writer, range->unit, w.unit->first + within, range->mode)
                                    : NULL;
    memset(&draft->entry, 0, sizeof draft->entry);
    draft->block_count = 0;
    draft->leaves_unit = draft->defers_tip = false;
    if (!w.block)
        return false;

    /* Should the first branch not fit, the blocks before it are a walk of their own. */
    bool at_branch = pass_direct_branches(&w);
    if (w.block_count && !draft->leaves_unit && (at_branch || comes_to_trace(w.writer, w.block)))
        commit(&w, w.id_bias + w.block->shown.offset);
    while (at_branch && take_branch(&w))
        at_branch = pass_direct_branches(&w);
    return draft->block_count;
}
