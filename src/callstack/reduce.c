#include "callstack/reduce.h"

#include "callstack/frame.h"
#include "callstack/plain_walks.h"

enum { WALKS_AT_A_TIME = 128, USUAL_OPS_A_WALK = 2 };

void rt_reducer_init(struct rt_reducer *reducer, struct rt_shared_block_infos *shared,
                     const struct rt_code *code, bool settles_nothing)
{
    rt_stack_cutter_init(&reducer->cutter, shared);
    reducer->code = code;
    reducer->settles_nothing = settles_nothing;
}

void rt_reducer_release(struct rt_reducer *reducer)
{
    rt_block_infos_release(&reducer->cutter.block_infos);
    RT_RELEASE(&reducer->frames);
}

/* The state of reducing the code after one mark. */
struct reduction {
    struct rt_reducer *reducer;
    struct rt_chunk *chunk;
    struct rt_reduced_chunk *reduced;
    const struct rt_mark *mark;
    size_t first_fragment; /* of the code after the mark */
    struct rt_interpolation times;
    bool out_of_memory;

    uint32_t run, position;
    struct rt_stack_op *op;     /* the next one */
    struct rt_plain_frame *top; /* the first of the reducer's frames stands for all that the join has */
    uint32_t function;          /* of the last run */
    uint8_t last_kind, exit;    /* the transfer that is under way, perhaps through stubs */
    uint32_t return_block;      /* if that is a call */
    uint32_t straddles_until;   /* the operation after the last RT_OP_STRADDLE */
    bool rules_may_wait;        /* for the next call, return or indirect jump */

    /* Where the fragment that is being made began. */
    uint32_t first_run, first_position, first_op;
};

static void add_item(struct reduction *r, struct rt_fragment fragment, uint64_t key)
{
    r->out_of_memory |= !RT_PUSH(&r->reduced->fragments, fragment) || !RT_PUSH(&r->chunk->order, key);
}

/*
 * An estimated time must not put code after what another CPU did later. That matters most for a stack
 * switch, since another thread may soon resume the stack. The join makes the switch at the second fragment
 * after its note.
 */
static uint64_t time_for_merging(const struct reduction *r, const struct rt_fragment *fragment)
{
    bool is_switching = r->mark->kind == RT_MARK_EVENT && r->mark->event.type == RETREAD_EVENT_STACK &&
                        r->reduced->fragments.count - r->first_fragment < 2;

    return RT_MIN(fragment->time, is_switching ? r->mark->packet_time : r->mark[1].packet_time);
}

/* Ends the fragment before a run. The next one begins there, with the operation after `skipped_ops` more. */
static void end_fragment(struct reduction *r, uint32_t run, uint32_t position, uint32_t op,
                         uint32_t skipped_ops)
{
    struct rt_block_infos *infos = &r->reducer->cutter.block_infos;
    const struct retread_block *first =
        rt_run_first_block(r->reducer->code, rt_chunk_run(r->chunk, r->first_run));
    struct rt_fragment fragment = {
        .mark = r->mark - r->chunk->marks.items,
        .position = r->first_position,
        .end_position = position,
        .run = r->first_run,
        .end_run = run,
        .op = r->first_op,
        .end_op = op,
        .has_straddle_op = r->first_op < r->straddles_until,
        .time = rt_time_at(&r->times, r->first_position),
        .arrival = { first, rt_chunk_bias(r->chunk, r->first_run) + first->offset,
                     rt_block_info_of(infos, first) },
    };

    fragment.anchor = r->times.first - r->chunk->anchors.items;
    fragment.end_time = rt_time_at(&r->times, position);
    uint32_t last = rt_run_before(r->chunk, fragment.stub_run = run);
    while (last > fragment.run && rt_run_is_stub(rt_chunk_run(r->chunk, last)))
        last = rt_run_before(r->chunk, fragment.stub_run = last);
    fragment.last = rt_run_last_block(r->reducer->code, rt_chunk_run(r->chunk, last));
    fragment.last_info = rt_block_info_of(infos, fragment.last);
    fragment.end_address = rt_chunk_bias(r->chunk, last) + fragment.last->offset + fragment.last->size;
    add_item(r, fragment, rt_order_key(time_for_merging(r, &fragment), false));
    r->first_run = run;
    r->first_position = position;
    r->first_op = op + skipped_ops;
}

/* The join takes over before the next run. It learns of the frames that are open here by their calls. */
static void leave_to_join(struct reduction *r)
{
    struct rt_plain_frame *base = r->reducer->frames.items;
    struct rt_stack_op *ops = r->reduced->ops.items;

    for (const struct rt_plain_frame *frame = base + 1; frame <= r->top; frame++) {
        const struct rt_stack_op *call = rt_op_at(ops, frame->op);
        end_fragment(r, call->run, call->position, call - ops, 1);
    }
    if (r->run > r->first_run)
        end_fragment(r, r->run, r->position, r->op - ops, 0);
    r->top = base;
}

/* For a frame that the next operation opens. */
static uint32_t next_op_in_bytes(const struct reduction *r)
{
    return (char *)r->op - (char *)r->reduced->ops.items;
}

static void add_op(struct reduction *r, enum rt_stack_op_kind kind, const struct rt_run *run)
{
    *r->op++ = (struct rt_stack_op){ r->position, kind, r->run, run->function };
}

static void open_frame(struct reduction *r, enum rt_stack_op_kind kind, const struct rt_run *run)
{
    *++r->top =
        (struct rt_plain_frame){ kind == RT_OP_CALL ? r->return_block : RT_NO_CALL, next_op_in_bytes(r) };
    add_op(r, kind, run);
}

static void close_frames_above(struct reduction *r, const struct rt_plain_frame *kept,
                               const struct rt_run *run)
{
    for (; r->top > kept; r->top--)
        add_op(r, RT_OP_LEAVE, run);
}

/* The frame that the next return ends, along with its tail calls. */
static struct rt_plain_frame *callee_of(const struct reduction *r)
{
    struct rt_plain_frame *frame = r->top;

    while (frame > r->reducer->frames.items && frame->return_block == RT_NO_CALL)
        frame--;
    return frame;
}

/* 0 for the frame that stands for all that the join has. */
static uint32_t function_of(const struct reduction *r, const struct rt_plain_frame *frame)
{
    return frame > r->reducer->frames.items ? rt_op_at(r->reduced->ops.items, frame->op)->function : 0;
}

/* Whether an indirect jump to the run may be the frame's return. */
static bool may_return_to(const struct reduction *r, const struct rt_plain_frame *frame,
                          const struct rt_run *run)
{
    return frame->return_block == RT_NO_RETURN_BLOCK ||
           (uint32_t)rt_code_block(r->reducer->code, frame->return_block)->shown.offset == run->start;
}

/* As complete_jump() and tail_call() of the rules would. False if it is for them to decide. */
static bool settle_jump(struct reduction *r, const struct rt_run *run)
{
    bool is_indirect = r->exit & RT_RUN_JUMPS_INDIRECTLY, at_entry = run->kind & RT_RUN_IS_ENTRY;

    if (run->function == r->function || run->function == function_of(r, r->top) ||
        (!is_indirect && run->kind & RT_RUN_IN_UNNAMED_COLD_PART))
        return true;

    struct rt_plain_frame *callee = callee_of(r), *same = r->top;
    if (callee == r->reducer->frames.items || r->top - callee >= RT_LONGEST_TAIL_CHAIN ||
        (is_indirect && (!at_entry || run->kind & RT_RUN_IS_SPECIAL || may_return_to(r, callee, run))))
        return false;
    while (same >= callee && function_of(r, same) != run->function)
        same--;
    if (same >= callee && !at_entry) {
        close_frames_above(r, same, run);
        return true;
    }
    if (same > callee)
        close_frames_above(r, same - 1, run);
    open_frame(r, RT_OP_TAIL_CALL, run);
    return true;
}

/* Settles the transfer that has come to the run, or gives false if that is for the rules. */
static bool settle(struct reduction *r, const struct rt_run *run)
{
    if (r->run == r->first_run || r->last_kind & RT_RUN_IS_SPECIAL || r->reducer->settles_nothing)
        return false;
    if (run->kind & RT_RUN_IS_STUB)
        return r->exit != RT_RUN_RETURNS;
    if (r->rules_may_wait && r->exit)
        return false;
    if (r->exit == RT_RUN_CALLS) {
        open_frame(r, RT_OP_CALL, run);
        return true;
    }
    if (r->exit != RT_RUN_RETURNS)
        return settle_jump(r, run);

    const struct rt_plain_frame *callee = callee_of(r);
    if (callee->return_block != rt_walk_exits(rt_walk_of_run(run))[run->first_block] / 2)
        return false;
    close_frames_above(r, callee - 1, run);
    return true;
}

/* A stub passes the transfer on, as in rt_transfer_begin(). */
static uint8_t exit_through_stub(uint8_t exit, uint8_t stub_exit)
{
    if (stub_exit == RT_RUN_RETURNS)
        return exit == RT_RUN_CALLS ? 0 : RT_RUN_RETURNS;
    return exit && exit != RT_RUN_JUMPS_INDIRECTLY ? exit : exit | stub_exit;
}

/* Takes one run of any kind. */
static void take_run(struct reduction *r, const struct rt_run *run)
{
    const struct rt_stack_op *first_op = r->op;

    if (!settle(r, run)) {
        /* The reducer does not know what transfer the rules have under way at the start of a fragment. */
        bool is_known = r->run > r->first_run && !(r->last_kind & RT_RUN_IS_SPECIAL);
        leave_to_join(r);
        r->rules_may_wait = !is_known || run->kind & RT_RUN_IS_STUB || (r->rules_may_wait && !r->exit);
        r->exit = is_known ? r->exit : RT_RUN_RETURNS;
        /* It belongs to no fragment. It gives the fast path a last operation with the function that runs. */
        add_op(r, RT_OP_RUN_IN, run);
        r->first_op++;
    } else if (run->kind & RT_RUN_STRADDLES) {
        add_op(r, RT_OP_STRADDLE, run);
        r->straddles_until = r->op - r->reduced->ops.items;
    } else if (r->op == first_op && (run->function != r->function || r->last_kind & RT_RUN_STRADDLES)) {
        add_op(r, RT_OP_RUN_IN, run);
    }
    if (run->kind & RT_RUN_IS_STUB) {
        r->exit = r->rules_may_wait ? RT_RUN_RETURNS : exit_through_stub(r->exit, run->kind & RT_RUN_EXIT);
    } else {
        r->exit = run->kind & RT_RUN_EXIT;
        if (r->exit == RT_RUN_CALLS)
            r->return_block = rt_run_return_block(r->reducer->code, run);
    }
    r->last_kind = run->kind;
    r->function = run->function;
    r->position += run->instructions;
    r->run += run->is_last ? RT_RUNS_A_WALK - run->index : 1;
}

/* Takes plain walks and the usual runs of others, up to anything else or to the walk with the index `end`. */
static void take_plain_walks(struct reduction *r, size_t end)
{
    struct rt_plain_state state = { r->reduced->ops.items, r->op,  r->reducer->frames.items, r->top,
                                    r->position,           r->run, r->exit & RT_RUN_TRANSFER };

    if (state.transfer == RT_RUN_CALLS)
        *++state.top = (struct rt_plain_frame){ r->return_block, next_op_in_bytes(r) };
    if (state.transfer == RT_RUN_RETURNS)
        state.top--;
    else
        state.top[1].return_block = state.transfer ? 0 : r->function;
    rt_take_plain_walks(&state, r->reducer->code, r->chunk->walks.items, end);
    if (state.run == r->run)
        return;

    const struct rt_run *last = rt_chunk_run(r->chunk, rt_run_before(r->chunk, state.run));
    r->last_kind = last->kind;
    r->exit = state.transfer ?: last->kind & RT_RUN_JUMPS_INDIRECTLY;
    r->function = last->function;
    r->return_block = state.transfer == RT_RUN_CALLS ? state.top->return_block : RT_NO_CALL;
    r->top = state.top + (state.transfer == RT_RUN_RETURNS) - (state.transfer == RT_RUN_CALLS);
    r->op = state.op;
    r->run = state.run;
    r->position = state.position;
}

/* A run can open a frame and straddle, and each frame closes once. A summary is copied whole, even if less of
 * it counts. */
static bool make_room_for(struct reduction *r, size_t runs)
{
    size_t frames = runs + RT_COUNT(((struct rt_walk_summary *)0)->frames) + 1;
    size_t ops = r->op - r->reduced->ops.items, depth = r->top - r->reducer->frames.items;

    r->out_of_memory |= !RT_RESERVE(&r->reduced->ops, ops + depth + 3 * frames) ||
                        !RT_RESERVE(&r->reducer->frames, depth + frames);
    r->op = r->reduced->ops.items + ops;
    r->top = r->reducer->frames.items + depth;
    r->reduced->depth = RT_MAX(r->reduced->depth, depth + frames);
    return !r->out_of_memory;
}

static void reduce_code(struct reduction *r)
{
    const struct rt_walk *const *walks = r->chunk->walks.items;
    size_t end = r->mark[1].run / RT_RUNS_A_WALK;

    r->times = rt_interpolation_from(&r->chunk->anchors.items[r->mark->anchor]);
    r->run = r->first_run = r->mark->run;
    r->position = r->first_position = r->mark->position;
    r->first_op = r->op - r->reduced->ops.items;
    for (size_t index; (index = r->run / RT_RUNS_A_WALK) < end;) {
        size_t plain_end = RT_MIN(end, index + WALKS_AT_A_TIME);
        if (!make_room_for(r, walks[index]->run_count + (plain_end - index - 1) * RT_PLAIN_RUNS))
            return;
        for (size_t i = r->run % RT_RUNS_A_WALK; i < walks[index]->run_count; i++)
            take_run(r, &walks[index]->runs[i]);
        if (!r->rules_may_wait && !(r->last_kind & RT_RUN_IS_UNUSUAL) && !r->reducer->settles_nothing)
            take_plain_walks(r, plain_end);
    }
    leave_to_join(r);
}

bool rt_reduce(struct rt_reducer *reducer, struct rt_chunk *chunk)
{
    struct rt_reduced_chunk *reduced = chunk->reduced = chunk->reduced ?: calloc(1, sizeof *reduced);

    if (!reduced || !RT_RESERVE(&reduced->ops, USUAL_OPS_A_WALK * chunk->walks.count + 1) ||
        !RT_RESERVE(&reducer->frames, 1) ||
        !RT_RESERVE(&chunk->walks, chunk->walks.count + RT_WALKS_FETCHED_AHEAD))
        return false;
    for (size_t i = 0; chunk->walks.count && i < RT_WALKS_FETCHED_AHEAD; i++)
        chunk->walks.items[chunk->walks.count + i] = chunk->walks.items[0];
    reduced->fragments.count = reduced->depth = 0;
    reducer->frames.items[0] = (struct rt_plain_frame){ RT_NO_CALL };

    struct reduction r = { reducer, chunk, reduced, .op = reduced->ops.items, .top = reducer->frames.items };
    RT_EACH (mark, &chunk->marks) {
        r.mark = mark;
        if (mark->kind != RT_MARK_CONTEXT)
            add_item(&r, (struct rt_fragment){ mark - chunk->marks.items, true },
                     rt_order_key(mark->packet_time, mark->flags & RT_MARK_AFTER_IDLE));
        r.first_fragment = reduced->fragments.count;
        if (mark->kind != RT_MARK_END && mark[1].run > mark->run)
            reduce_code(&r);
    }
    reduced->ops.count = r.op - reduced->ops.items;
    return !r.out_of_memory;
}

void rt_reduced_chunk_free(void *reduced)
{
    RT_RELEASE(&((struct rt_reduced_chunk *)reduced)->ops);
    RT_RELEASE(&((struct rt_reduced_chunk *)reduced)->fragments);
    free(reduced);
}
