/* Hands out the stepper's blocks one instruction at a time. */
#include "flow_functions.h"

struct pt_insn_decoder {
    struct ipt_flow flow;
    /* The rest of the held block. */
    uint64_t ip;
    const uint8_t *length, *last_length;
    const uint8_t *code, *code_end;
    int isid;
    bool is_truncated;
};

IPT_FLOW_FUNCTIONS(pt_insn, pt_insn_decoder)

struct pt_insn_decoder *pt_insn_alloc_decoder(const struct pt_config *config)
{
    RT_AUTO_FREE struct pt_insn_decoder *decoder = calloc(1, sizeof *decoder);

    if (!decoder || !ipt_flow_init(&decoder->flow, config))
        return NULL;
    decoder->flow.wants_ticks = decoder->flow.cursor.config.flags.variant.insn.enable_tick_events;
    return RT_TAKE(decoder);
}

/* The rest of the block must be read again. */
static void follow_memory(struct pt_insn_decoder *decoder)
{
    struct rt_stepper *stepper = &decoder->flow.cursor.stepper;

    if (RT_TAKE(stepper->held)) {
        stepper->ip = decoder->ip;
        stepper->blocks_since_packet = 0;
    }
    ipt_flow_refresh(&decoder->flow);
}

RT_INLINE int start_block(struct pt_insn_decoder *decoder)
{
    struct ipt_flow *flow = &decoder->flow;
    const struct rt_stepper *stepper = &flow->cursor.stepper;

    decoder->ip = stepper->ip;
    int status = ipt_flow_locate(flow) ?: ipt_flow_walk(flow);
    if (RT_UNLIKELY(status < 0))
        return status;

    const struct retread_block *block = &stepper->held->shown;
    const struct rt_unit *unit = stepper->held->unit;
    decoder->isid = ipt_flow_isid(flow);
    decoder->is_truncated = ipt_flow_is_truncated(flow);
    decoder->length = block->lengths;
    decoder->last_length = block->lengths + block->instructions - 1;
    decoder->code = unit->bytes + (block->offset - unit->first);
    decoder->code_end = unit->bytes + unit->size;
    return 0;
}

RT_INLINE int next(struct pt_insn_decoder *decoder, struct pt_insn *insn)
{
    struct ipt_flow *flow = &decoder->flow;
    const struct rt_stepper *stepper = &flow->cursor.stepper;

    if (RT_UNLIKELY(ipt_memory_has_changed(&flow->memory)))
        follow_memory(decoder);
    int status = stepper->held ? 0 : start_block(decoder);
    memset(insn, 0, sizeof *insn);
    insn->ip = decoder->ip;
    insn->mode = (enum pt_exec_mode)stepper->mode;
    insn->speculative = stepper->speculative;
    if (RT_UNLIKELY(status < 0))
        return status;

    const uint8_t *length = decoder->length, *code = decoder->code;
    insn->isid = decoder->isid;
    insn->truncated = decoder->is_truncated;
    if (RT_LIKELY(decoder->code_end - code >= pt_max_insn_size))
        memcpy(insn->raw, code, pt_max_insn_size);
    else
        memcpy(insn->raw, code, decoder->code_end - code);
    insn->size = *length;
    if (length == decoder->last_length) {
        insn->iclass = ipt_class_of(stepper->held);
        return ipt_flow_branch(flow);
    }
    insn->iclass = ptic_other;
    decoder->ip += *length;
    decoder->code = code + *length;
    decoder->length = length + 1;
    return flow->status;
}

int pt_insn_next(struct pt_insn_decoder *decoder, struct pt_insn *insn, size_t size)
{
    if (RT_UNLIKELY(!decoder || !insn))
        return -pte_invalid;
    if (RT_UNLIKELY(decoder->flow.obstacle))
        return decoder->flow.obstacle;
    if (RT_LIKELY(size == sizeof *insn))
        return next(decoder, insn);

    struct pt_insn ours;
    int status = pt_insn_next(decoder, &ours, sizeof ours);
    ipt_copy_out(insn, size, &ours, sizeof ours);
    return status;
}
