#include "callstack/reduce.h"

#include "callstack/frame.h"

/* The bits of a run's `kind`. The first two are also the operations that a plain transfer gives. */
enum {
    /* How control leaves its last block, if not by a direct jump. */
    CALLS = RT_OP_CALL,
    RETURNS = RT_OP_LEAVE,
    JUMPS_INDIRECTLY = 1 << 2,
    EXIT = CALLS | RETURNS | JUMPS_INDIRECTLY,

    IS_STUB = 1 << 3,
    STRADDLES = 1 << 4,
    IS_SPECIAL = 1 << 5, /* the rules must see its last block */
    UNUSUAL = IS_STUB | STRADDLES | IS_SPECIAL,

    IS_ENTRY = 1 << 6,
    IN_UNNAMED_COLD_PART = 1 << 7,
};

_Static_assert(CALLS == 1 && RETURNS == 2, "the plain loop computes with them");

/* A frame that the reducer has opened. */
struct rt_plain_frame {
    uint64_t return_place; /* see place_key(); NOWHERE for a tail call */
    uint32_t op;
    uint32_t function;
};

/* No function has the id 0. */
enum { NOWHERE = 0 };

static inline uint64_t place_key(uint32_t function, uint32_t offset)
{
    return (uint64_t)offset << 32 | function;
}

bool rt_run_is_stub(const struct rt_run *run)
{
    return run->kind & IS_STUB;
}

static uint8_t kind_at_start(struct rt_block_info info)
{
    return (info.flags & RT_INFO_STUB ? IS_STUB : 0) | (info.flags & RT_INFO_STRADDLES ? STRADDLES : 0) |
           (info.flags & RT_INFO_ENTRY ? IS_ENTRY : 0) |
           (info.flags & RT_INFO_UNNAMED_COLD ? IN_UNNAMED_COLD_PART : 0);
}

static uint8_t kind_at_end(const struct retread_block *block, struct rt_block_info info)
{
    static const uint8_t exits[RT_EXIT_SIGRETURN + 1] = {
        [RT_EXIT_INDIRECT] = JUMPS_INDIRECTLY, [RT_EXIT_CALL] = CALLS, [RT_EXIT_RETURN] = RETURNS
    };
    /* A return from an interrupt brings back whatever the rules were waiting for. */
    bool is_special = rt_block_is_special(info) || info.flags & (RT_INFO_BINDS | RT_INFO_STARTS_PROGRAM) ||
                      block->branch == RETREAD_BRANCH_FAR_RETURN;

    return exits[info.exit] | (is_special ? IS_SPECIAL : 0);
}

static size_t cut_runs(struct rt_run_cutter *cutter, const struct retread_block *const *blocks, size_t count,
                       struct rt_run *runs)
{
    struct rt_block_infos *infos = &((struct rt_reducer *)cutter)->block_infos;
    struct rt_block_info info = rt_block_info_of(infos, blocks[0]), next = { 0 };
    size_t run_count = 0;

    for (size_t i = 0; i < count; info = next) {
        const struct retread_block *first = blocks[i];
        struct rt_run run = { info.function, (uint32_t)first->offset, .kind = kind_at_start(info),
                              .first_block = i, .is_far = first->offset > UINT32_MAX };
        if (!info.function)
            return 0;
        for (; ++i < count; info = next) {
            next = rt_block_info_of(infos, blocks[i]);
            if (info.ends_run || next.starts_run || next.function != info.function)
                break;
        }
        run.end = (uint32_t)(blocks[i - 1]->offset + blocks[i - 1]->size);
        run.kind |= kind_at_end(blocks[i - 1], info);
        runs[run_count++] = run;
    }
    return run_count;
}

void rt_reducer_init(struct rt_reducer *reducer, struct rt_shared_block_infos *shared,
                     const struct rt_code *code, bool settles_nothing)
{
    reducer->cutter.cut = cut_runs;
    rt_block_infos_init(&reducer->block_infos, shared);
    reducer->code = code;
    reducer->settles_nothing = settles_nothing;
}

void rt_reducer_release(struct rt_reducer *reducer)
{
    rt_block_infos_release(&reducer->block_infos);
    RT_RELEASE(&reducer->frames);
}

/* The state of reducing the code after one mark. */
struct reduction {
    struct rt_reducer *reducer;
    struct rt_chunk *chunk;
    struct rt_reduced_chunk *reduced;
    const struct rt_mark *mark;
    struct rt_interpolation times;
    bool out_of_memory;

    uint32_t run, position;
    struct rt_stack_op *op;     /* the next one */
    struct rt_plain_frame *top; /* the first of the reducer's frames stands for all that the join has */
    uint32_t function;          /* of the last run */
    uint8_t last_kind, exit;    /* the transfer that is under way, perhaps through stubs */
    uint64_t return_place;      /* if that is a call */
    bool rules_may_wait;        /* for the next call, return or indirect jump */

    /* Where the fragment that is being made began. */
    uint32_t first_run, first_position, first_op;
};

static const struct retread_block *block_of_run(const struct reduction *r, uint32_t run, bool last)
{
    size_t count;
    const uint32_t *exits = rt_run_exits(r->chunk->runs.items[run], &count);
    return rt_block_of_exit(r->reducer->code, exits[last ? count - 1 : 0]);
}

static void add_item(struct reduction *r, struct rt_fragment fragment, uint64_t key)
{
    r->out_of_memory |= !RT_PUSH(&r->reduced->fragments, fragment) || !RT_PUSH(&r->chunk->order, key);
}

/* Ends the fragment before a run. The next one begins there, with the operation after `skipped_ops` more. */
static void end_fragment(struct reduction *r, uint32_t run, uint32_t position, uint32_t op,
                         uint32_t skipped_ops)
{
    struct rt_block_infos *infos = &r->reducer->block_infos;
    const struct retread_block *first = block_of_run(r, r->first_run, false);
    struct rt_fragment fragment = {
        .mark = r->mark - r->chunk->marks.items,
        .position = r->first_position,
        .end_position = position,
        .run = r->first_run,
        .end_run = run,
        .op = r->first_op,
        .end_op = op,
        .time = rt_time_at(&r->times, r->first_position),
        .arrival = { first, rt_chunk_bias(r->chunk, r->first_run) + first->offset,
                     rt_block_info_of(infos, first) },
        .stub_run = run,
    };

    fragment.anchor = r->times.next - 1 - r->chunk->anchors.items;
    fragment.anchor -= r->chunk->anchors.items[fragment.anchor].position > fragment.position;
    fragment.end_time = rt_time_at(&r->times, position);
    while (fragment.stub_run > fragment.run + 1 &&
           r->chunk->runs.items[fragment.stub_run - 1]->kind & IS_STUB)
        fragment.stub_run--;
    fragment.last = block_of_run(r, fragment.stub_run - 1, true);
    fragment.last_info = rt_block_info_of(infos, fragment.last);
    fragment.end_address =
        rt_chunk_bias(r->chunk, fragment.stub_run - 1) + fragment.last->offset + fragment.last->size;
    /* An estimated time must not put the code after what another CPU did later. */
    add_item(r, fragment, rt_order_key(RT_MIN(fragment.time, r->mark[1].packet_time), false));
    r->first_run = run;
    r->first_position = position;
    r->first_op = op + skipped_ops;
}

/* The join takes over before the next run. It learns of the frames that are open here by their calls. */
static void leave_to_join(struct reduction *r)
{
    struct rt_plain_frame *base = r->reducer->frames.items;
    const struct rt_stack_op *ops = r->reduced->ops.items;

    for (const struct rt_plain_frame *frame = base + 1; frame <= r->top; frame++)
        end_fragment(r, ops[frame->op].run, ops[frame->op].position, frame->op, 1);
    if (r->run > r->first_run)
        end_fragment(r, r->run, r->position, r->op - ops, 0);
    r->top = base;
}

static void add_op(struct reduction *r, enum rt_stack_op_kind kind, const struct rt_run *run)
{
    *r->op++ = (struct rt_stack_op){ r->position, run->function, kind, r->run };
}

static void open_frame(struct reduction *r, enum rt_stack_op_kind kind, const struct rt_run *run)
{
    *++r->top = (struct rt_plain_frame){ kind == RT_OP_CALL ? r->return_place : NOWHERE,
                                         r->op - r->reduced->ops.items, run->function };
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

    while (frame > r->reducer->frames.items && frame->return_place == NOWHERE)
        frame--;
    return frame;
}

/* As complete_jump() and tail_call() of the rules would. False if it is for them to decide. */
static bool settle_jump(struct reduction *r, const struct rt_run *run)
{
    bool is_indirect = r->exit & JUMPS_INDIRECTLY, at_entry = run->kind & IS_ENTRY;

    if (run->function == r->function || run->function == r->top->function ||
        (!is_indirect && run->kind & IN_UNNAMED_COLD_PART))
        return true;

    struct rt_plain_frame *callee = callee_of(r), *same = r->top;
    if (callee == r->reducer->frames.items || r->top - callee >= RT_LONGEST_TAIL_CHAIN ||
        (is_indirect && (!at_entry || run->kind & IS_SPECIAL || callee->return_place >> 32 == run->start)))
        return false;
    while (same >= callee && same->function != run->function)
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
    if (r->run == r->first_run || r->last_kind & IS_SPECIAL || r->reducer->settles_nothing)
        return false;
    if (run->kind & IS_STUB)
        return r->exit != RETURNS;
    if (r->rules_may_wait && r->exit)
        return false;
    if (r->exit == CALLS) {
        open_frame(r, RT_OP_CALL, run);
        return true;
    }
    if (r->exit != RETURNS)
        return settle_jump(r, run);

    const struct rt_plain_frame *callee = callee_of(r);
    if (callee->return_place != place_key(run->function, run->start))
        return false;
    close_frames_above(r, callee - 1, run);
    return true;
}

/* A stub passes the transfer on, as in rt_transfer_begin(). */
static uint8_t exit_through_stub(uint8_t exit, uint8_t stub_exit)
{
    if (stub_exit == RETURNS)
        return exit == CALLS ? 0 : RETURNS;
    return exit && exit != JUMPS_INDIRECTLY ? exit : exit | stub_exit;
}

/* Takes one run of any kind. */
static void take_run(struct reduction *r)
{
    const struct rt_run *run = r->chunk->runs.items[r->run];
    const struct rt_stack_op *first_op = r->op;

    if (!settle(r, run)) {
        /* The reducer does not know what transfer the rules have under way at the start of a fragment. */
        bool is_known = r->run > r->first_run && !(r->last_kind & IS_SPECIAL);
        leave_to_join(r);
        r->rules_may_wait = !is_known || run->kind & IS_STUB || (r->rules_may_wait && !r->exit);
        r->exit = is_known ? r->exit : RETURNS;
    } else if (run->kind & STRADDLES) {
        add_op(r, RT_OP_STRADDLE, run);
    } else if (r->op == first_op && (run->function != r->function || r->last_kind & STRADDLES)) {
        add_op(r, RT_OP_RUN_IN, run);
    }
    if (run->kind & IS_STUB) {
        r->exit = r->rules_may_wait ? RETURNS : exit_through_stub(r->exit, run->kind & EXIT);
    } else {
        r->exit = run->kind & EXIT;
        r->return_place = place_key(run->function, run->end);
    }
    r->last_kind = run->kind;
    r->function = run->function;
    r->position += run->instructions;
    r->run++;
}

/* Takes calls, also through a stub, returns to the expected place and jumps within a function, up to anything
 * else. */
__attribute__((noinline)) static void take_plain_runs(struct reduction *r, uint32_t end)
{
    const struct rt_run *const *runs = r->chunk->runs.items;
    struct rt_stack_op *ops = r->reduced->ops.items;
    struct rt_plain_frame *top = r->top;
    uint64_t return_place = r->return_place;
    uint32_t index = r->run, position = r->position, op = r->op - ops;
    uint32_t transfer = r->exit & (CALLS | RETURNS);

    for (; index < end; index++) {
        const struct rt_run *run = runs[index];
        uint32_t kind = run->kind, function = run->function;

        if (RT_UNLIKELY(kind & UNUSUAL)) {
            if (transfer != CALLS || (kind & (UNUSUAL | CALLS | RETURNS)) != IS_STUB)
                break;
            ops[op++] = (struct rt_stack_op){ position, function, RT_OP_RUN_IN, index };
            position += run->instructions;
            continue;
        }
        if (transfer == CALLS) {
            *++top = (struct rt_plain_frame){ return_place, op, function };
            ops[op++] = (struct rt_stack_op){ position, function, RT_OP_CALL, index };
        } else if (transfer == RETURNS) {
            if (RT_UNLIKELY(place_key(function, run->start) != top->return_place))
                break;
            top--;
            ops[op++] = (struct rt_stack_op){ position, function, RT_OP_LEAVE, index };
        } else if (RT_UNLIKELY(function != (uint32_t)return_place)) {
            break;
        }
        position += run->instructions;
        transfer = kind & (CALLS | RETURNS);
        return_place = place_key(function, run->end);
    }
    if (index == r->run)
        return;
    r->last_kind = runs[index - 1]->kind;
    r->exit = r->last_kind & IS_STUB ? CALLS : r->last_kind & EXIT;
    r->function = runs[index - 1]->function;
    r->return_place = return_place;
    r->top = top;
    r->op = ops + op;
    r->run = index;
    r->position = position;
}

/* A run can open a frame and straddle, and each frame closes once. */
static bool make_room_for(struct reduction *r, uint32_t runs)
{
    size_t ops = r->op - r->reduced->ops.items, depth = r->top - r->reducer->frames.items;

    r->out_of_memory |= !RT_RESERVE(&r->reduced->ops, ops + depth + 3 * (size_t)runs + 1) ||
                        !RT_RESERVE(&r->reducer->frames, depth + runs + 2);
    r->op = r->reduced->ops.items + ops;
    r->top = r->reducer->frames.items + depth;
    r->reduced->depth = RT_MAX(r->reduced->depth, depth + runs + 1);
    return !r->out_of_memory;
}

static void reduce_code(struct reduction *r)
{
    enum { RUNS_AT_A_TIME = 512 };
    uint32_t end = r->mark[1].run;

    r->times = rt_interpolation_from(&r->chunk->anchors.items[r->mark->anchor]);
    r->run = r->first_run = r->mark->run;
    r->position = r->first_position = r->mark->position;
    r->first_op = r->op - r->reduced->ops.items;
    for (uint32_t limit = r->run; r->run < end;) {
        if (r->run == limit) {
            limit += RT_MIN(end - limit, (uint32_t)RUNS_AT_A_TIME);
            if (!make_room_for(r, limit - r->run))
                return;
        }
        take_run(r);
        if (!r->rules_may_wait && !(r->last_kind & UNUSUAL) && !r->reducer->settles_nothing)
            take_plain_runs(r, limit);
    }
    leave_to_join(r);
}

bool rt_reduce(struct rt_reducer *reducer, struct rt_chunk *chunk)
{
    struct rt_reduced_chunk *reduced = chunk->reduced = chunk->reduced ?: calloc(1, sizeof *reduced);

    if (!reduced || !RT_RESERVE(&reduced->ops, 1) || !RT_RESERVE(&reducer->frames, 1))
        return false;
    reduced->fragments.count = reduced->depth = 0;
    reducer->frames.items[0] = (struct rt_plain_frame){ NOWHERE };

    struct reduction r = { reducer, chunk, reduced, .op = reduced->ops.items, .top = reducer->frames.items };
    RT_EACH (mark, &chunk->marks) {
        r.mark = mark;
        if (mark->kind != RT_MARK_CONTEXT)
            add_item(&r, (struct rt_fragment){ mark - chunk->marks.items, true },
                     rt_order_key(mark->packet_time, mark->flags & RT_MARK_AFTER_IDLE));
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
