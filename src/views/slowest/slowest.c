/* The second pass: what each of the two calls did. They may overlap, even on one thread. */
#include "views/slowest/slowest.h"

#include "base/error.h"
#include "symbolize/selection.h"

enum { LONGEST_TRAIL = 1 << 22, FUNCTION_ITSELF = 1 };

/* One of the two calls, while it runs. */
struct watch {
    const struct rt_thread *thread; /* NULL before and after */
    size_t depth;
    uint32_t node;
    RT_ARRAY(const struct retread_block *) trail; /* its first blocks */
    size_t branch; /* the index + 1 of the conditional branch that has just run, or 0 */
};

struct watcher {
    struct rt_comparison *comparison;
    struct rt_selection selection;
    uint64_t ordinal;
    struct watch watches[RT_SIDES];
    struct rt_paths paths;              /* their rows are functions */
    RT_ARRAY(struct rt_callee) callees; /* by node; `total` holds only a frame's own cost until the end */
    struct rt_map branch_indexes;       /* by function and offset, to an index + 1 */
};

static bool has(struct watcher *watcher, bool allocated)
{
    return rt_walker_has(&watcher->comparison->walker, allocated);
}

static void enter(void *context, struct rt_thread *thread, struct rt_frame *frame, uint64_t offset)
{
    struct watcher *watcher = context;
    bool selected = rt_is_selected_call(thread->walker, &watcher->selection, frame);

    (void)offset;
    for (int side = 0; side < RT_SIDES && !thread->walker->failure; side++) {
        struct watch *watch = &watcher->watches[side];
        if (selected && watcher->ordinal == watcher->comparison->calls[side].ordinal) {
            *watch = (struct watch){ thread, rt_depth(thread), FUNCTION_ITSELF };
            if (side == RT_SLOWEST)
                watcher->paths.nodes.items[FUNCTION_ITSELF].row = frame->function;
        } else if (watch->thread == thread) {
            watch->node = rt_paths_child(&watcher->paths, watch->node, frame->function);
        } else {
            continue;
        }
        if (has(watcher, watch->node && RT_EXTEND(&watcher->callees, watcher->paths.nodes.count)))
            watcher->callees.items[watch->node].calls[side] += rt_frame_is_call(frame);
    }
    watcher->ordinal += selected;
}

static void leave(void *context, struct rt_thread *thread, struct rt_frame *frame)
{
    struct watcher *watcher = context;

    (void)frame;
    for (int side = 0; side < RT_SIDES && !thread->walker->failure; side++) {
        struct watch *watch = &watcher->watches[side];
        if (watch->thread != thread)
            continue;
        watch->node = watcher->paths.nodes.items[watch->node].parent;
        if (rt_depth(thread) == watch->depth)
            watch->thread = NULL;
    }
}

/* Gives the branch's index + 1, or 0 when memory runs out. */
static size_t find_branch(struct watcher *watcher, const struct retread_block *block, uint32_t function,
                          uint32_t depth)
{
    __auto_type branches = &watcher->comparison->branches;
    uint64_t *index = rt_map_insert(&watcher->branch_indexes,
                                    (uint64_t)function << 32 | (uint32_t)(block->offset + block->size));

    if (!has(watcher, index && (*index || RT_PUSH(branches, (struct rt_branch){ block, function, depth }))))
        return 0;
    *index = *index ?: branches->count;
    branches->items[*index - 1].depth = RT_MIN(branches->items[*index - 1].depth, depth);
    return *index;
}

static void follow_block(struct watcher *watcher, enum rt_side side, const struct retread_block *block,
                         uint32_t function)
{
    struct watch *watch = &watcher->watches[side];

    if (watch->branch) {
        struct rt_branch *branch = &watcher->comparison->branches.items[watch->branch - 1];
        uint64_t next = branch->block->offset + branch->block->size;
        /* Neither, if a signal came in between. */
        branch->not_taken[side] += block->offset == next;
        branch->taken[side] +=
            block->offset != next && block->offset == next + retread_block_displacement(branch->block);
    }
    watch->branch = block->branch == RETREAD_BRANCH_CONDITIONAL
                        ? find_branch(watcher, block, function, rt_depth(watch->thread) - watch->depth)
                        : 0;
    if (watch->trail.count < LONGEST_TRAIL)
        has(watcher, RT_PUSH(&watch->trail, block));
}

static void run(void *context, struct rt_thread *thread, const struct rt_run *run)
{
    struct watcher *watcher = context;

    for (int side = 0; side < RT_SIDES; side++) {
        if (watcher->watches[side].thread != thread)
            continue;
        struct rt_callee *callee = &watcher->callees.items[watcher->watches[side].node];
        callee->total[side] += thread->walker->timed ? run->time : run->instructions;
        callee->waited[side] += run->count ? 0 : run->time;
        for (size_t i = 0; i < run->count; i++)
            follow_block(watcher, side, run->blocks[i], run->function);
    }
}

static uint64_t end_of(const struct retread_block *block)
{
    return block->offset + block->size;
}

/* Skips the blocks that end in no branch, because an interrupt may cut them anywhere. */
static const struct retread_block *next_branch(const struct watch *watch, size_t *place)
{
    while (*place < watch->trail.count)
        if (watch->trail.items[(*place)++]->branch != RETREAD_BRANCH_NONE)
            return watch->trail.items[*place - 1];
    return NULL;
}

static void find_fork(const struct watcher *watcher)
{
    const struct watch *watches = watcher->watches;
    size_t places[RT_SIDES] = { 0 };

    for (;;) {
        const struct retread_block *slow = next_branch(&watches[RT_SLOWEST], &places[RT_SLOWEST]);
        const struct retread_block *usual = next_branch(&watches[RT_MEDIAN], &places[RT_MEDIAN]);
        if (!slow || !usual || end_of(slow) != end_of(usual) ||
            places[RT_SLOWEST] == watches[RT_SLOWEST].trail.count ||
            places[RT_MEDIAN] == watches[RT_MEDIAN].trail.count)
            return;
        const struct retread_block *a = watches[RT_SLOWEST].trail.items[places[RT_SLOWEST]];
        const struct retread_block *b = watches[RT_MEDIAN].trail.items[places[RT_MEDIAN]];
        if (a->offset != b->offset || retread_block_binary(a) != retread_block_binary(b)) {
            watcher->comparison->fork = slow;
            watcher->comparison->after_fork[RT_SLOWEST] = a;
            watcher->comparison->after_fork[RT_MEDIAN] = b;
            return;
        }
    }
}

static uint64_t difference(const struct rt_branch *branch)
{
    return llabs(rt_excess(branch->taken)) + llabs(rt_excess(branch->not_taken));
}

/* One that both calls reached, and that only the slowest ever took in some direction, is a decision. */
static bool decides(const struct rt_branch *branch)
{
    return branch->taken[RT_MEDIAN] + branch->not_taken[RT_MEDIAN] &&
           ((branch->taken[RT_SLOWEST] && !branch->taken[RT_MEDIAN]) ||
            (branch->not_taken[RT_SLOWEST] && !branch->not_taken[RT_MEDIAN]));
}

static int compare_branches(const void *left, const void *right)
{
    const struct rt_branch *a = left, *b = right;

    if (decides(a) != decides(b))
        return RT_ORDER(decides(b), decides(a));
    if (decides(a) && a->depth != b->depth)
        return RT_ORDER(a->depth, b->depth);
    if (difference(a) != difference(b))
        return RT_ORDER(difference(b), difference(a));
    return RT_ORDER(a->function, b->function) ?: RT_ORDER(end_of(a->block), end_of(b->block));
}

static void order_branches(struct rt_comparison *comparison)
{
    size_t count = 0;
    RT_EACH (branch, &comparison->branches)
        if (difference(branch))
            comparison->branches.items[count++] = *branch;
    comparison->branches.count = count;
    RT_SORT(&comparison->branches, compare_branches);
}

static int compare_excess(const void *left, const void *right)
{
    const struct rt_callee *a = *(const struct rt_callee *const *)left,
                           *b = *(const struct rt_callee *const *)right;
    return RT_ORDER(rt_excess(b->total), rt_excess(a->total)) ?: RT_ORDER(a, b);
}

/* Paths are listed by their rows, so each node gets its rank for a row. */
static bool order_callees(struct watcher *watcher)
{
    struct rt_callee *callees = watcher->callees.items;
    struct rt_path *nodes = watcher->paths.nodes.items;
    size_t count = watcher->callees.count;
    RT_AUTO_FREE struct rt_callee **ranked = calloc(count, sizeof *ranked);
    rt_profile_nodes list = { 0 };

    if (!ranked)
        return false;
    for (size_t i = count; i--;) {
        for (int side = 0; i && side < RT_SIDES; side++)
            callees[nodes[i].parent].total[side] += callees[i].total[side];
        callees[i].function = nodes[i].row;
        ranked[i] = &callees[i];
    }
    qsort(ranked, count, sizeof *ranked, compare_excess);
    for (size_t rank = 0; rank < count; rank++)
        nodes[ranked[rank] - callees].row = rank;

    bool listed =
        rt_paths_list(&watcher->paths, &list) && RT_EXTEND(&watcher->comparison->callees, list.count);
    for (size_t i = 0; listed && i < list.count; i++) {
        struct rt_callee *callee = &watcher->comparison->callees.items[i];
        *callee = *ranked[list.items[i].row];
        callee->parent = list.items[i].parent;
        callee->depth = list.items[i].depth;
    }
    RT_RELEASE(&list);
    return listed;
}

static enum retread_status compare(struct watcher *watcher, struct retread_error *error)
{
    static const struct rt_observer observer = { enter, leave, run };
    struct rt_comparison *comparison = watcher->comparison;
    uint32_t root;

    RT_TRY(rt_choose_calls(comparison, &watcher->selection, error));
    if (!rt_paths_add_root(&watcher->paths, &root) || !rt_paths_child(&watcher->paths, root, 0))
        return rt_fail_memory(error);
    RT_TRY(rt_walker_run(&comparison->walker, &observer, watcher, true, error));
    if (!watcher->paths.nodes.items[FUNCTION_ITSELF].row)
        return rt_fail(error, RETREAD_ERR_MISMATCH, "the recording changed while it was read; try again");
    find_fork(watcher);
    order_branches(comparison);
    return order_callees(watcher) ? RETREAD_OK : rt_fail_memory(error);
}

enum retread_status rt_compare_calls(struct rt_comparison *comparison, const char *function,
                                     struct retread_error *error)
{
    struct watcher watcher = { comparison, { function } };
    enum retread_status status = compare(&watcher, error);

    rt_selection_release(&watcher.selection);
    for (int side = 0; side < RT_SIDES; side++)
        RT_RELEASE(&watcher.watches[side].trail);
    rt_paths_release(&watcher.paths);
    RT_RELEASE(&watcher.callees);
    rt_map_release(&watcher.branch_indexes);
    return status;
}

void rt_comparison_release(struct rt_comparison *comparison)
{
    rt_walker_release(&comparison->walker);
    RT_RELEASE(&comparison->callees);
    RT_RELEASE(&comparison->branches);
}
