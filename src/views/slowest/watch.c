/* Goes back to the chosen calls, and follows them in full. They may overlap, even on one thread. */
#include "base/error.h"
#include "base/search.h"
#include "callstack/pass.h"
#include "flow/flow.h"
#include "recording/recording.h"
#include "views/slowest/comparison.h"

/* Beyond these, deeper calls count as part of their callers, and further branches are not counted. */
enum { MOST_NODES = 1 << 18, MOST_EDGES = 1 << 20 };
enum { RECENT_EDGE_BITS = 13 };
#define NO_EXIT UINT32_MAX

/* One of the chosen calls. */
struct watch {
    const struct rt_known_call *call;
    enum retread_compared_side side;
    struct watch *next;            /* that is running on the same thread */
    RT_ARRAY(uint32_t) nodes;      /* of its open frames; empty while it is not running */
    struct rt_map reached;         /* the set of its nodes */
    uint32_t last_exit, last_node; /* of the block that has just run; the exit is NO_EXIT after a break */
    uint32_t suspended_node;       /* 0 unless it is suspended */
    uint64_t suspended_at;
    bool was_seen, has_ended;
};

struct thread_watches {
    struct watch *first;
    const struct rt_thread_history *history;
};

struct watcher {
    struct rt_comparison *comparison;
    struct rt_replay *replay;
    RT_ARRAY(struct watch) watches;            /* by thread, and then by their start */
    struct rt_map watch_indexes, edge_indexes; /* these give an index + 1 */
    RT_ARRAY(bool) is_watched;                 /* by function */
    RT_ARRAY(struct thread_watches) threads;
    struct recent_edge {
        uint32_t node, from, to; /* a node + 1, and the exit ids of two blocks */
        uint32_t index;          /* + 1; 0 if the first block ends in no branch that counts */
    } * recent_edges;
    struct rt_compared_edge no_edge;     /* takes the counts that are not wanted, which saves a branch */
    bool is_due[RETREAD_COMPARED_SIDES]; /* the present passes follow this side's calls */
    uint64_t events;
    size_t ended_count, awaited_count; /* the present pass is over when so many watches have ended */
};

static bool has(struct watcher *watcher, bool allocated)
{
    watcher->replay->out_of_memory |= !allocated;
    return allocated;
}

static uint64_t key_of_call(uint32_t thread, uint64_t instructions, enum retread_compared_side side)
{
    return rt_hash((uint64_t)thread * RETREAD_COMPARED_SIDES + side) + instructions;
}

/* On the thread that is being replayed. */
static struct watch *first_watch(const struct watcher *watcher)
{
    uint32_t thread = watcher->replay->part->thread;
    return thread < watcher->threads.count && !watcher->replay->out_of_memory
               ? watcher->threads.items[thread].first
               : NULL;
}

static uint32_t top_node(const struct watch *watch)
{
    return watch->nodes.items[watch->nodes.count - 1];
}

static void open_node(struct watcher *watcher, struct watch *watch, uint32_t index, bool is_call)
{
    struct rt_comparison *comparison = watcher->comparison;
    uint32_t number = watch - watcher->watches.items + 1;

    if (!has(watcher,
             index && RT_EXTEND(&comparison->nodes, (size_t)index + 1) && RT_PUSH(&watch->nodes, index)))
        return;
    struct rt_compared_node *node = &comparison->nodes.items[index];
    node->callee.calls[watch->side] += is_call;
    if (node->last_watch == number)
        return;
    if (comparison->calls[watch->side].count > 1) {
        uint64_t *reached = rt_map_insert(&watch->reached, index);
        if (!has(watcher, reached))
            return;
        node->callee.reached_by[watch->side] += !*reached;
        *reached = true;
    } else {
        node->callee.reached_by[watch->side] = 1;
    }
    node->last_watch = number;
    if (watch->side == RETREAD_SIDE_SLOW && !node->first_seen)
        node->first_seen = ++watcher->events;
}

static void add_wait(struct watcher *watcher, const struct watch *watch, uint32_t node, uint64_t time)
{
    struct retread_compared_callee *callee = &watcher->comparison->nodes.items[node].callee;

    callee->waiting[watch->side] += time;
    callee->cost[watch->side] += watcher->comparison->by_time ? time : 0;
}

static void start_watch(struct watcher *watcher, const struct rt_moment *now, enum retread_compared_side side)
{
    const struct rt_batch_part *part = watcher->replay->part;
    const struct rt_open_frame *frame = now->top;
    const struct rt_frame_call *call = frame->joined ? &frame->joined->call : NULL;
    const uint64_t *index = rt_map_find(&watcher->watch_indexes,
                                        call ? key_of_call(call->start_thread, call->start_instructions, side)
                                             : key_of_call(part->thread, frame->start_instructions, side));
    struct watch *watch = index ? &watcher->watches.items[*index - 1] : NULL;

    if (!watch || watch->nodes.count || watch->has_ended || !watcher->is_due[side] ||
        watch->call->shown.function->id != frame->function || (call && call->origin == RT_CALL_UNSEEN) ||
        watcher->replay->out_of_memory ||
        !has(watcher, RT_EXTEND(&watcher->threads, (size_t)part->thread + 1)))
        return;
    struct thread_watches *watches = &watcher->threads.items[part->thread];
    watches->history = rt_threads_thread(&watcher->comparison->flow->recording->threads, part->tid);
    watch->next = watches->first;
    watches->first = watch;
    watch->was_seen = true;
    watch->last_exit = NO_EXIT;
    open_node(watcher, watch, RT_FUNCTION_NODE, rt_open_frame_is_call(frame));
    if (watch->suspended_node && now->time > watch->suspended_at)
        add_wait(watcher, watch, watch->suspended_node, now->time - watch->suspended_at);
    watch->suspended_node = 0;
}

static void enter(void *view, struct rt_replay *replay, const struct rt_moment *now)
{
    struct watcher *watcher = view;
    struct rt_paths *paths = &watcher->comparison->paths;
    const struct rt_open_frame *frame = now->top;

    for (struct watch *watch = first_watch(watcher); watch && !replay->out_of_memory; watch = watch->next) {
        bool fits = paths->nodes.count < MOST_NODES;
        open_node(watcher, watch,
                  fits ? rt_paths_child(paths, top_node(watch), frame->function) : top_node(watch),
                  fits && rt_open_frame_is_call(frame));
    }
    if (frame->function < watcher->is_watched.count && watcher->is_watched.items[frame->function])
        for (int side = 0; side < RETREAD_COMPARED_SIDES; side++)
            start_watch(watcher, now, side);
}

static void leave(void *view, struct rt_replay *replay, const struct rt_moment *now)
{
    struct watcher *watcher = view;
    bool is_suspended = now->top->flags & RETREAD_FRAME_SUSPENDED;

    for (struct watch *watch = first_watch(watcher); watch; watch = watch->next) {
        if (is_suspended && !watch->suspended_node) {
            watch->suspended_node = top_node(watch);
            watch->suspended_at = now->time;
        }
        if (--watch->nodes.count)
            continue;
        /* Watches nest as their frames do, so the one that ends is the first. */
        watcher->threads.items[replay->part->thread].first = watch->next;
        if (!is_suspended) {
            watch->has_ended = true;
            watcher->ended_count++;
            RT_RELEASE(&watch->nodes);
            rt_map_release(&watch->reached);
        }
    }
}

/* An interrupt may cut a block anywhere, so an edge is known by its addresses and not by its blocks. */
static __attribute__((noinline)) uint32_t find_edge(struct watcher *watcher, uint32_t node,
                                                    uint32_t from_exit, uint32_t to_exit)
{
    struct rt_comparison *comparison = watcher->comparison;
    const struct retread_block *from =
        from_exit == NO_EXIT ? NULL : rt_block_of_exit(watcher->replay->code, from_exit);
    const struct retread_block *to = rt_block_of_exit(watcher->replay->code, to_exit);

    if (!from ||
        (from->branch != RETREAD_BRANCH_CONDITIONAL && from->branch != RETREAD_BRANCH_INDIRECT_JUMP &&
         from->branch != RETREAD_BRANCH_INDIRECT_CALL))
        return 0;
    uint64_t key = rt_hash(rt_hash(node) + (uintptr_t)retread_block_binary(from));
    key = rt_hash(key + from->offset + from->size) + to->offset;
    uint64_t *index = rt_map_find(&watcher->edge_indexes, key);
    if (index || comparison->edges.count == MOST_EDGES)
        return index ? *index : 0;
    index = rt_map_insert(&watcher->edge_indexes, key);
    if (!has(watcher,
             index && RT_PUSH(&comparison->edges, (struct rt_compared_edge){ from, to, .node = node })))
        return 0;
    return *index = comparison->edges.count;
}

RT_INLINE void count_edge(struct watcher *watcher, enum retread_compared_side side, uint32_t node,
                          uint32_t from, uint32_t to)
{
    struct recent_edge *recent =
        &watcher->recent_edges[rt_hash(((uint64_t)from << 20) + ((uint64_t)node << 40) + to) >>
                               (64 - RECENT_EDGE_BITS)];

    if (RT_UNLIKELY((recent->node ^ (node + 1)) | (recent->from ^ from) | (recent->to ^ to)))
        *recent = (struct recent_edge){ node + 1, from, to, find_edge(watcher, node, from, to) };
    struct rt_compared_edge *edge =
        recent->index ? &watcher->comparison->edges.items[recent->index - 1] : &watcher->no_edge;
    if (RT_UNLIKELY(!edge->runs[side]++) && side == RETREAD_SIDE_SLOW)
        edge->first_seen = ++watcher->events;
}

/* Only the edge of a span of time cuts a run, and a chosen call lies inside the span. */
static void follow_blocks(struct watcher *watcher, struct watch *watch, const struct rt_span *span)
{
    uint32_t node = top_node(watch), last_exit = watch->last_exit, last_node = watch->last_node;
    const struct rt_chunk *chunk = span->chunk;

    /* The sides can part only where both have been, so elsewhere the counts of all paths go together. */
    if (!watcher->is_due[RETREAD_SIDE_USUAL] &&
        !watcher->comparison->nodes.items[node].callee.reached_by[RETREAD_SIDE_USUAL])
        node = 0;
    for (uint32_t position = span->start.position, run = span->start.run; position < span->end_position;
         run = rt_run_after(chunk, run)) {
        size_t count;
        const uint32_t *exits = rt_run_exits(rt_chunk_run(chunk, run), &count);
        position += rt_chunk_run(chunk, run)->instructions;
        for (size_t i = 0; i < count; last_exit = exits[i++], last_node = node)
            count_edge(watcher, watch->side, last_node, last_exit, exits[i]);
    }
    watch->last_exit = last_exit;
    watch->last_node = last_node;
}

static void take_span(void *view, struct rt_replay *replay, const struct rt_moment *now,
                      const struct rt_span *span)
{
    struct watcher *watcher = view;
    struct rt_comparison *comparison = watcher->comparison;
    struct watch *watch = first_watch(watcher);

    for (; watch && span->kind == RT_SPAN_WAIT; watch = watch->next)
        add_wait(watcher, watch, top_node(watch), span->time);
    if (!watch || span->kind != RT_SPAN_CODE)
        return;
    /* The software recorder's trace goes on unbroken across a preemption, which is no callee's fault. */
    const struct rt_thread_history *history = watcher->threads.items[replay->part->thread].history;
    uint64_t preempted =
        rt_thread_preempted(history, now->time) - rt_thread_preempted(history, now->time - span->time);
    for (; watch; watch = watch->next) {
        struct retread_compared_callee *callee = &comparison->nodes.items[top_node(watch)].callee;
        comparison->shown.preempted[watch->side] += preempted;
        callee->instructions[watch->side] += span->instructions;
        callee->cost[watch->side] += comparison->by_time ? span->time - preempted : span->instructions;
        follow_blocks(watcher, watch, span);
    }
}

/* After a signal, the next block is not the branch's target. */
static void take_record(void *view, struct rt_replay *replay, const struct rt_moment *now,
                        const struct retread_record *record)
{
    (void)replay, (void)now;
    if (record->kind != RETREAD_RECORD_EVENT || record->event->type == RETREAD_EVENT_DISABLE ||
        record->event->type == RETREAD_EVENT_INTERRUPT)
        for (struct watch *watch = first_watch(view); watch; watch = watch->next)
            watch->last_exit = NO_EXIT;
}

static int compare_watches(const void *left, const void *right)
{
    const struct rt_known_call *a = ((const struct watch *)left)->call,
                               *b = ((const struct watch *)right)->call;
    return RT_ORDER(a->start_thread, b->start_thread)
               ?: RT_ORDER(a->start_instructions, b->start_instructions);
}

/* Whether a chosen call begins within the item, which is code. */
static bool starts_watch(const struct watcher *watcher, const struct rt_item *item)
{
    struct rt_known_call end = { .start_instructions =
                                     item->instructions + item->code.end_position - item->code.start.position,
                                 .start_thread = watcher->replay->part->thread };
    struct watch key = { &end };
    size_t count = RT_COUNT_UP_TO_KEY(watcher->watches.items, watcher->watches.count, &key, compare_watches);
    const struct rt_known_call *last = count ? watcher->watches.items[count - 1].call : NULL;

    return last && last->start_thread == end.start_thread && last->start_instructions >= item->instructions;
}

static enum retread_status take_batch(void *context, struct rt_replay *replay, const struct rt_batch *batch,
                                      void *result, struct retread_error *error)
{
    static const struct rt_replay_hooks hooks = {
        .enter = enter, .leave = leave, .span = take_span, .record = take_record, .needs_time = true
    };
    struct watcher *watcher = context;

    (void)result;
    watcher->replay = replay;
    for (size_t i = 0; i < batch->part_count; i++) {
        struct rt_moment now = { replay->frames.items };
        replay->part = &batch->parts.items[i];
        RT_EACH (item, &replay->part->items) {
            if (item->kind != RT_ITEM_CODE || first_watch(watcher) || starts_watch(watcher, item))
                rt_replay_item(replay, &now, item, &hooks, watcher);
            if (replay->out_of_memory)
                return rt_fail_memory(error);
        }
    }
    return watcher->ended_count >= watcher->awaited_count ? RETREAD_END : RETREAD_OK;
}

static bool prepare(struct watcher *watcher)
{
    struct rt_comparison *comparison = watcher->comparison;
    uint32_t root;

    for (int side = 0; side < RETREAD_COMPARED_SIDES; side++)
        RT_EACH (call, &comparison->calls[side])
            if (!RT_PUSH(&watcher->watches, (struct watch){ *call, side }))
                return false;
    RT_SORT(&watcher->watches, compare_watches);
    RT_EACH (watch, &watcher->watches) {
        const struct rt_known_call *call = watch->call;
        uint64_t *index = rt_map_insert(
            &watcher->watch_indexes, key_of_call(call->start_thread, call->start_instructions, watch->side));
        if (!index || !RT_EXTEND(&watcher->is_watched, (size_t)call->shown.function->id + 1))
            return false;
        *index = watch - watcher->watches.items + 1;
        watcher->is_watched.items[call->shown.function->id] = true;
    }
    return rt_paths_add_root(&comparison->paths, &root) &&
           rt_paths_child(&comparison->paths, root,
                          comparison->calls[RETREAD_SIDE_SLOW].items[0]->shown.function->id);
}

static int compare_starts(const void *left, const void *right)
{
    const struct rt_known_call *const *a = left, *const *b = right;
    return RT_ORDER((*a)->shown.start, (*b)->shown.start);
}

/* Makes a pass over each span of time that holds chosen calls. Calls that are close together share one. */
static enum retread_status visit_calls(struct watcher *watcher, struct retread_flow *flow,
                                       const rt_call_list *calls, struct retread_error *error)
{
    const struct rt_comparison *comparison = watcher->comparison;
    struct rt_pass_options options = { comparison->options, .needs_time = true, .interleaves_threads = true };
    struct rt_view view = { watcher, .take = take_batch };
    uint64_t first_time, last_time;
    size_t ended_before = watcher->ended_count;
    bool can_seek = retread_flow_span(flow, &first_time, &last_time);
    double seek_time = can_seek ? (double)(last_time - first_time) * RT_INSTRUCTIONS_FOR_A_SEEK /
                                      (double)(comparison->trace_instructions + 1)
                                : 0;

    for (size_t next = 0; next < calls->count;) {
        uint64_t from = calls->items[next]->shown.start, until = from;
        for (; next < calls->count &&
               (!can_seek || (double)calls->items[next]->shown.start <= (double)until + seek_time + 2);
             next++)
            until = RT_MAX(until, calls->items[next]->shown.end);
        watcher->awaited_count = ended_before + next;
        if (can_seek)
            RT_TRY(retread_flow_seek(flow, from - !!from, until + 1, error));
        RT_TRY(rt_pass_run(flow, &options, &view, 1, error));
    }
    return RETREAD_OK;
}

static enum retread_status visit_sides(struct watcher *watcher, struct retread_flow *flow, bool slow,
                                       bool usual, struct retread_error *error)
{
    rt_call_list calls = { 0 };
    bool fits = true;

    watcher->is_due[RETREAD_SIDE_SLOW] = slow;
    watcher->is_due[RETREAD_SIDE_USUAL] = usual;
    RT_EACH (watch, &watcher->watches)
        fits = fits && (!watcher->is_due[watch->side] || RT_PUSH(&calls, watch->call));
    RT_SORT(&calls, compare_starts);
    enum retread_status status = fits ? visit_calls(watcher, flow, &calls, error) : rt_fail_memory(error);
    RT_RELEASE(&calls);
    return status;
}

/* Long slow calls are much cheaper to follow once the usual ones are known, which is worth some more seeks.
 */
static enum retread_status visit_all(struct watcher *watcher, struct retread_flow *flow,
                                     struct retread_error *error)
{
    const rt_call_list *calls = watcher->comparison->calls;
    uint64_t instructions = 0;

    RT_EACH (call, &calls[RETREAD_SIDE_SLOW])
        instructions += (*call)->shown.instructions;
    bool apart = retread_flow_is_timed(flow) &&
                 instructions > RT_MIN(calls[RETREAD_SIDE_SLOW].count, calls[RETREAD_SIDE_USUAL].count) *
                                    (RT_INSTRUCTIONS_FOR_A_SEEK / 2);
    RT_TRY(visit_sides(watcher, flow, !apart, true, error));
    if (apart)
        RT_TRY(visit_sides(watcher, flow, true, false, error));
    RT_EACH (watch, &watcher->watches)
        if (!watch->was_seen)
            return rt_fail(error, RETREAD_ERR_MISMATCH, "the recording changed while it was read; try again");
    return RETREAD_OK;
}

enum retread_status rt_comparison_watch(struct rt_comparison *comparison, struct retread_error *error)
{
    RT_AUTO_FREE struct recent_edge *recent_edges = calloc(1 << RECENT_EDGE_BITS, sizeof *recent_edges);
    struct watcher watcher = { comparison, .recent_edges = recent_edges };
    struct retread_flow_options options = comparison->flow->options;
    struct retread_flow *flow = NULL;

    /* With a reader of its own, the caller's flow keeps its span of time and its list of gaps. */
    options.progress = NULL;
    enum retread_status status = recent_edges && prepare(&watcher)
                                     ? retread_flow_share(comparison->flow, &options, &flow, error)
                                     : rt_fail_memory(error);
    status = status ?: visit_all(&watcher, flow, error);

    retread_flow_close(flow);
    RT_EACH (watch, &watcher.watches) {
        RT_RELEASE(&watch->nodes);
        rt_map_release(&watch->reached);
    }
    RT_RELEASE(&watcher.watches);
    rt_map_release(&watcher.watch_indexes);
    rt_map_release(&watcher.edge_indexes);
    RT_RELEASE(&watcher.is_watched);
    RT_RELEASE(&watcher.threads);
    return status;
}

void rt_comparison_release(struct rt_comparison *comparison)
{
    for (int side = 0; side < RETREAD_COMPARED_SIDES; side++)
        RT_RELEASE(&comparison->calls[side]);
    rt_paths_release(&comparison->paths);
    RT_RELEASE(&comparison->nodes);
    RT_RELEASE(&comparison->edges);
    rt_places_release(&comparison->places);
}
