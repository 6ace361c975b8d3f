/* Joins the stepper's blocks into libipt's, which go on through direct branches. */
#include "flow_functions.h"

struct pt_block_decoder {
    struct ipt_flow flow;
    uint32_t ending_branches; /* a bit for each enum retread_branch */
};

IPT_FLOW_FUNCTIONS(pt_blk, pt_block_decoder)

struct pt_block_decoder *pt_blk_alloc_decoder(const struct pt_config *config)
{
    RT_AUTO_FREE struct pt_block_decoder *decoder = calloc(1, sizeof *decoder);

    if (!decoder || !ipt_flow_init(&decoder->flow, config))
        return NULL;
    __auto_type flags = decoder->flow.cursor.config.flags.variant.block;
    decoder->flow.wants_ticks = flags.enable_tick_events;
    decoder->flow.gives_blocks = true;
    decoder->ending_branches = ~0U << RETREAD_BRANCH_CONDITIONAL;
    if (flags.end_on_call)
        decoder->ending_branches |= 1U << RETREAD_BRANCH_CALL | 1U << RETREAD_BRANCH_CALL_NEXT;
    if (flags.end_on_jump)
        decoder->ending_branches |= 1U << RETREAD_BRANCH_JUMP;
    return RT_TAKE(decoder);
}

/* Whether the located block may be added to those so far. */
static bool continues(const struct ipt_flow *flow, const struct pt_block *block,
                      const struct rt_region *region)
{
    return flow->cursor.stepper.place.region == region &&
           block->ninsn <= UINT16_MAX - flow->cursor.stepper.place.block->shown.instructions;
}

/* Then libipt ends the block without a look at the code that follows, unless it is on its way to an event. */
static bool has_left_section(const struct ipt_flow *flow, const struct rt_region *region)
{
    return ipt_region_of(&flow->memory, region) && flow->cursor.stepper.ip - region->start >= region->size &&
           !flow->cursor.early_event;
}

static void append_held(const struct ipt_flow *flow, struct pt_block *block)
{
    const struct rt_stepper *stepper = &flow->cursor.stepper;
    const struct retread_block *held = &stepper->held->shown;

    block->ninsn += held->instructions;
    block->end_ip = stepper->held_end - held->lengths[held->instructions - 1];
    block->iclass = ipt_class_of(stepper->held);
    if (RT_UNLIKELY(ipt_flow_is_truncated(flow))) {
        block->truncated = true;
        block->size = held->size;
        memcpy(block->raw, retread_block_code(held), held->size);
    }
}

__attribute__((noinline)) static int next(struct pt_block_decoder *decoder, struct pt_block *block)
{
    struct ipt_flow *flow = &decoder->flow;
    const struct rt_stepper *stepper = &flow->cursor.stepper;

    *block = (struct pt_block){ .ip = stepper->ip,
                                .mode = (enum pt_exec_mode)stepper->mode,
                                .speculative = stepper->speculative };
    if (RT_UNLIKELY(flow->obstacle))
        return flow->has_event ? flow->status : flow->obstacle;
    if (RT_UNLIKELY(ipt_memory_has_changed(&flow->memory)))
        ipt_flow_refresh(flow);
    int status = RT_UNLIKELY(flow->must_look) ? ipt_flow_look_ahead(flow) : 0;
    if (flow->obstacle || (status = ipt_flow_locate(flow)) < 0)
        return status;

    const struct rt_region *region = stepper->place.region;
    block->isid = ipt_flow_isid(flow);
    for (;;) {
        if ((status = ipt_flow_walk(flow)) < 0)
            return status;
        append_held(flow, block);
        bool ends = decoder->ending_branches >> stepper->held->shown.branch & 1 || block->truncated;
        status = ipt_flow_branch(flow);
        if (ends || flow->obstacle)
            return status;
        int error = ipt_flow_locate(flow);
        if (RT_UNLIKELY(error || !continues(flow, block, region)))
            return error && !has_left_section(flow, region) ? error : status;
    }
}

RT_INLINE bool is_undisturbed(const struct ipt_flow *flow)
{
    return !(flow->obstacle | flow->must_look | flow->wants_ticks) && !ipt_memory_has_changed(&flow->memory);
}

RT_INLINE void describe(const struct ipt_flow *flow, struct pt_block *block, uint64_t ip,
                        unsigned instructions, const struct rt_block *last, uint64_t last_ip,
                        enum pt_insn_class class)
{
    *block = (struct pt_block){
        .ip = ip,
        .end_ip = last_ip + last->shown.size - last->shown.lengths[last->shown.instructions - 1],
        .isid = ipt_flow_isid(flow),
        .mode = ptem_64bit,
        .iclass = class,
        .ninsn = instructions + last->shown.instructions,
        .speculative = flow->cursor.stepper.speculative,
    };
}

/* For blocks that no event and no edge of a section comes near. */
__attribute__((noinline)) static int next_plainly(struct pt_block_decoder *decoder, struct pt_block *block)
{
    struct ipt_flow *flow = &decoder->flow;
    struct rt_stepper *stepper = &flow->cursor.stepper;
    uint64_t ip = stepper->ip;

    if (RT_UNLIKELY(stepper->mode != RETREAD_MODE_64 || !ipt_flow_is_plain(flow) ||
                    !ipt_flow_locate_known(flow) ||
                    rt_block_traits(stepper->place.block) & RT_BLOCK_STRADDLES))
        return next(decoder, block);

    unsigned instructions = 0;
    if (!rt_block_needs_trace(stepper->place.block) &&
        RT_UNLIKELY(!rt_stepper_pass_direct(stepper, decoder->ending_branches, &instructions)))
        return next(decoder, block);
    const struct rt_block *last = stepper->place.block;
    if (RT_UNLIKELY(!rt_stepper_walk_usual(stepper)))
        return next(decoder, block);
    describe(flow, block, ip, instructions, last, stepper->ip, ipt_class_of(last));
    return ipt_flow_branch(flow);
}

__attribute__((noinline)) static int status_after_outcomes(struct ipt_flow *flow)
{
    return RT_LIKELY(ipt_flow_is_plain(flow)) ? 0 : ipt_flow_look_ahead(flow);
}

__attribute__((noinline)) static int next_of_another_size(struct pt_block_decoder *decoder,
                                                          struct pt_block *block, size_t size)
{
    struct pt_block ours;
    int status = next(decoder, &ours);
    ipt_copy_out(block, size, &ours, sizeof ours);
    return status;
}

int pt_blk_next(struct pt_block_decoder *decoder, struct pt_block *block, size_t size)
{
    if (RT_UNLIKELY(!decoder || !block))
        return -pte_invalid;
    if (RT_UNLIKELY(size != sizeof *block))
        return next_of_another_size(decoder, block, size);
    if (RT_UNLIKELY(!is_undisturbed(&decoder->flow)))
        return next(decoder, block);

    /* The commonest block by far: one of the stepper's, whose conditional branch has its TNT bit at hand. */
    struct rt_stepper *stepper = &decoder->flow.cursor.stepper;
    const struct rt_block *first = stepper->place.block;
    uint64_t ip = stepper->ip;

    if (!first || !rt_stepper_pass_conditional(stepper))
        return next_plainly(decoder, block);
    describe(&decoder->flow, block, ip, 0, first, ip, ptic_cond_jump);
    return stepper->bit_count ? 0 : status_after_outcomes(&decoder->flow);
}
