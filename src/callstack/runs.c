#include "callstack/runs.h"

static uint8_t kind_at_start(struct rt_block_info info)
{
    return (info.flags & RT_INFO_STUB ? RT_RUN_IS_STUB : 0) |
           (info.flags & RT_INFO_STRADDLES ? RT_RUN_STRADDLES : 0) |
           (info.flags & RT_INFO_ENTRY ? RT_RUN_IS_ENTRY : 0) |
           (info.flags & RT_INFO_UNNAMED_COLD ? RT_RUN_IN_UNNAMED_COLD_PART : 0);
}

static uint8_t kind_at_end(const struct retread_block *block, struct rt_block_info info)
{
    static const uint8_t exits[RT_EXIT_SIGRETURN + 1] = { [RT_EXIT_INDIRECT] = RT_RUN_JUMPS_INDIRECTLY,
                                                          [RT_EXIT_CALL] = RT_RUN_CALLS,
                                                          [RT_EXIT_RETURN] = RT_RUN_RETURNS };
    /* A return from an interrupt brings back whatever the rules were waiting for. */
    bool is_special = rt_block_is_special(info) || info.flags & (RT_INFO_BINDS | RT_INFO_STARTS_PROGRAM) ||
                      block->branch == RETREAD_BRANCH_FAR_RETURN;

    return exits[info.exit] | (is_special ? RT_RUN_IS_SPECIAL : 0);
}

static size_t cut_runs(struct rt_run_cutter *cutter, const struct retread_block *const *blocks, size_t count,
                       struct rt_run *runs)
{
    struct rt_block_infos *infos = &((struct rt_stack_cutter *)cutter)->block_infos;
    size_t run_count = 0;

    for (size_t i = 0; i < count; i++)
        rt_block_info_prefetch(infos, blocks[i]);
    struct rt_block_info info = rt_block_info_of(infos, blocks[0]), next = { 0 };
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
        run.last_block = blocks[i - 1]->id;
        run.kind |= kind_at_end(blocks[i - 1], info);
        runs[run_count++] = run;
    }
    return run_count;
}

/* A summary, while it is worked out. */
struct summing {
    struct rt_walk_summary *summary;
    const struct rt_code *code;
    uint32_t position, function;
};

static bool add_op(const struct summing *summing, enum rt_stack_op_kind kind, uint32_t run, uint32_t function)
{
    struct rt_walk_summary *summary = summing->summary;

    if (summary->ops_size == sizeof summary->ops)
        return false;
    *rt_op_at(summary->ops, summary->ops_size) =
        (struct rt_stack_op){ summing->position, kind, run, function };
    summary->ops_size += sizeof *summary->ops;
    return true;
}

/* These give false if the walk is not plain. */
static bool pass_stub(const struct summing *summing, const struct rt_run *run)
{
    struct rt_walk_summary *summary = summing->summary;

    if (summary->transfer != RT_RUN_CALLS || !rt_run_is_plain_stub(run))
        return false;
    summary->frames[summary->depth_change - 1].op += sizeof *summary->ops;
    return add_op(summing, RT_OP_RUN_IN, run->index, run->function);
}

static bool arrive(const struct summing *summing, const struct rt_run *run)
{
    const struct rt_walk_summary *summary = summing->summary;

    if (!summary->transfer)
        return run->function == summing->function;
    if (summary->transfer == RT_RUN_RETURNS &&
        (summary->depth_change < 0 ||
         summary->frames[summary->depth_change].return_block != rt_run_first_block(summing->code, run)->id))
        return false;
    return add_op(summing, summary->transfer, run->index, run->function);
}

static bool depart(struct summing *summing, const struct rt_run *run)
{
    struct rt_walk_summary *summary = summing->summary;

    summing->function = run->function;
    summary->transfer = run->kind & RT_RUN_TRANSFER;
    summary->depth_change -= summary->transfer == RT_RUN_RETURNS;
    if (summary->transfer != RT_RUN_CALLS)
        return true;
    if (summary->depth_change == RT_MEMO_MOST_PUSHES)
        return false;
    summary->frames[summary->depth_change++] =
        (struct rt_plain_frame){ rt_run_return_block(summing->code, run), summary->ops_size };
    return true;
}

static void summarize(struct rt_walk *walk, struct rt_code_writer *writer)
{
    struct rt_walk_summary *summary = rt_summary_of(walk);
    struct summing summing = { summary, writer->code, .function = walk->runs->function };
    bool is_plain = true;

    *summary = (struct rt_walk_summary){ { RT_NOT_PLAIN, RT_NOT_PLAIN, RT_NOT_PLAIN } };
    for (const struct rt_run *run = walk->runs; run < walk->runs + walk->run_count; run++) {
        /* This makes the link that rt_run_return_block() reads, also for a walk that is not plain. */
        if (run->kind & RT_RUN_CALLS)
            rt_code_follow(writer, rt_code_block(writer->code, run->last_block), RT_LINK_FOLLOWING);
        is_plain =
            is_plain && (run->kind & RT_RUN_IS_UNUSUAL ? pass_stub(&summing, run)
                                                       : arrive(&summing, run) && depart(&summing, run));
        summing.position += run->instructions;
    }
    if (!is_plain || (summary->transfer && !add_op(&summing, summary->transfer, RT_RUNS_A_WALK, 0)))
        return;
    summary->arrivals[0] = walk->runs->function;
    summary->arrivals[RT_RUN_CALLS] = 0;
    summary->arrivals[RT_RUN_RETURNS] = *rt_walk_exits(walk) / 2;
    if (summary->transfer != RT_RUN_RETURNS)
        summary->frames[summary->depth_change].return_block = summary->transfer ? 0 : summing.function;
}

void rt_stack_cutter_init(struct rt_stack_cutter *cutter, struct rt_shared_block_infos *shared)
{
    cutter->cutter = (struct rt_run_cutter){ cut_runs, summarize };
    rt_block_infos_init(&cutter->block_infos, shared);
}
