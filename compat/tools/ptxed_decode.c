/* Drives the stepper, and adds what ptxed shows beyond it: ticks, long blocks, and its own places for errors.
 */
#include "common/errors.h"
#include "ptxed.h"
#include "ptxed_processes.h"
#include "trace_options.h"

#include <stdio.h>

struct decoder {
    const struct tool_file *trace;
    struct ptxed_counts *counts;
    struct code_source source;
    struct ptxed_mode mode;
    uint64_t last_psb, last_address;
    uint64_t event_tsc;                   /* of the last event or tick */
    const struct rt_region *block_region; /* of the long block that is open, or NULL */
    unsigned block_instructions;
    struct rt_stepper stepper;
    struct rt_fetcher fetcher;
};

/* ptxed reads one trace event ahead, and stays on its last packet if further events could belong to that. */
static uint64_t offset_at(const struct rt_trace_event *item)
{
    bool is_on_packet = item->offset != item->last_offset || item->kind == RT_TRACE_DAMAGE ||
                        item->packet == RETREAD_PACKET_TIP || item->packet == RETREAD_PACKET_TIP_PGE;
    return is_on_packet ? item->last_offset : item->end_offset;
}

static uint64_t current_offset(struct decoder *decoder)
{
    struct rt_stepper *stepper = &decoder->stepper;
    if (!stepper->bit_count)
        return offset_at(rt_events_peek(&stepper->events));
    return stepper->bits_offset + (decoder->trace->bytes[stepper->bits_offset] == RT_OP_EXTENDED ? 8 : 1);
}

static struct ptxed_moment moment_at(const struct decoder *decoder, uint64_t offset)
{
    return (struct ptxed_moment){ offset, decoder->stepper.tsc, decoder->stepper.has_tsc };
}

static void after_event(struct decoder *decoder, enum location location)
{
    decoder->event_tsc = decoder->stepper.tsc;
    decoder->block_region = NULL;
    decoder->source.space = follow_sideband(decoder->event_tsc, location);
    rt_stepper_set_view(&decoder->stepper, decoder->source.space->view);
}

/* A branch has used a trace event that is later than the last event. */
static void take_tick(struct decoder *decoder)
{
    struct rt_stepper *stepper = &decoder->stepper;

    if (!ptxed_settings.ticks || !stepper->has_tsc || stepper->tsc == decoder->event_tsc)
        return;
    ptxed_print_tick(stepper->ip, moment_at(decoder, current_offset(decoder)));
    after_event(decoder, location_of_address(stepper->ip));
}

static void take_event(struct decoder *decoder, const struct rt_trace_event *item)
{
    struct retread_event event = item->event;

    /* ptxed shows the address of a PTWRITE only if a FUP gave it. */
    if (item->packet == RETREAD_PACKET_PTW)
        event.flags &= ~RETREAD_EVENT_HAS_ADDRESS;
    ptxed_print_event(&event, moment_at(decoder, offset_at(item)), &decoder->mode);
    after_event(decoder, location_after(&item->event));
}

static void take_psb(struct decoder *decoder, const struct rt_trace_event *item)
{
    decoder->last_psb = item->offset;
    after_event(decoder, item->psb.tracing ? location_of_address(item->psb.address) : LOCATION_ELSEWHERE);
}

static bool ends_long_block(const struct rt_block *block)
{
    switch (block->shown.branch) {
    case RETREAD_BRANCH_NONE: return false;
    case RETREAD_BRANCH_JUMP: return ptxed_settings.end_on_jump;
    case RETREAD_BRANCH_CALL:
    case RETREAD_BRANCH_CALL_NEXT: return ptxed_settings.end_on_call;
    default: return true;
    }
}

/* ptxed's blocks are longer than the stepper's: they run on through direct branches, within one section. */
static void group_block(struct decoder *decoder, struct rt_place place)
{
    const struct rt_block *block = place.block;

    decoder->block_instructions += block->shown.instructions;
    if (place.region != decoder->block_region || decoder->block_instructions > UINT16_MAX) {
        decoder->block_instructions = block->shown.instructions;
        decoder->counts->blocks++;
        if (ptxed_settings.show_blocks && !ptxed_settings.quiet)
            puts("[block]");
    }
    decoder->block_region = ends_long_block(block) ? NULL : place.region;
}

static void take_block(struct decoder *decoder, const struct rt_stepper_result *step)
{
    const struct retread_block *block = &step->place.block->shown;

    decoder->counts->instructions += block->instructions;
    decoder->last_address = step->address + block->size - block->lengths[block->instructions - 1];
    if (!ptxed_settings.by_instruction)
        group_block(decoder, step->place);
    if (!ptxed_settings.quiet || ptxed_settings.check)
        ptxed_print_instructions(step, moment_at(decoder, current_offset(decoder)),
                                 decoder->stepper.speculative);
}

static void start_at(struct decoder *decoder, uint64_t psb)
{
    rt_stepper_restart(&decoder->stepper, psb);
    decoder->last_psb = psb;
    decoder->last_address = 0;
    decoder->mode.known = false;
}

static void take_end(bool was_tracing)
{
    if (was_tracing && !ptxed_settings.quiet)
        puts("[end of trace]");
}

/* The PSB+ is the next trace event, and its status events follow. */
static uint64_t offset_of_mode(const struct rt_event_reader *events)
{
    const struct rt_trace_event *item = &events->queue[events->head], *last = item + events->queued - 1;
    while (item < last && (item->kind != RT_TRACE_EVENT || item->event.type != RETREAD_EVENT_MODE))
        item++;
    return item->offset;
}

static void diagnose(uint64_t offset, uint64_t address, const char *activity, enum compat_error error)
{
    printf("[%lx, %lx: %s: %s]\n", offset, address, activity, compat_error_text(error));
}

static void take_fault(struct decoder *decoder, const struct rt_stepper_result *step, uint64_t offset)
{
    enum compat_error error = compat_error_of_fault(&decoder->stepper, step);
    bool can_resync = step->fault != RT_FAULT_DAMAGE && step->fault != RT_FAULT_WRONG_MODE;
    uint64_t address = step->address;

    if (step->fault == RT_FAULT_DAMAGE) {
        offset = step->item->offset;
        address = decoder->last_address;
    } else if (step->fault == RT_FAULT_WRONG_MODE) {
        offset = offset_of_mode(&decoder->stepper.events);
    }
    decoder->block_region = NULL;
    diagnose(offset, address, "error", error);
    if (ptxed_settings.resync && !can_resync)
        diagnose(offset, address, "resync error", error);
    if (!ptxed_settings.resync || !can_resync)
        start_at(decoder, psb_after_error(decoder->trace, decoder->last_psb, offset));
}

static bool uses_its_item(enum rt_fault fault)
{
    return fault == RT_FAULT_DAMAGE || fault == RT_FAULT_NO_TARGET || fault == RT_FAULT_RETURN_NOT_TAKEN ||
           fault == RT_FAULT_NO_CALLER;
}

/* Sets *offset to the place for a fault's message. */
static enum rt_stepper_outcome next_step(struct decoder *decoder, struct rt_stepper_result *step,
                                         uint64_t *offset)
{
    struct rt_stepper *stepper = &decoder->stepper;
    bool was_held = stepper->held;

    *offset = current_offset(decoder);
    rt_stepper_settle(stepper);
    if (was_held && !stepper->held)
        take_tick(decoder);

    was_held = stepper->held;
    enum rt_stepper_outcome kind = rt_stepper_poll(stepper, step);
    if (kind == RT_STEPPER_READY || (kind == RT_STEPPER_FAULT && !uses_its_item(step->fault)))
        *offset = current_offset(decoder);
    if (kind != RT_STEPPER_READY)
        return kind;
    if (was_held)
        take_tick(decoder);
    return rt_stepper_walk(stepper, step);
}

static void decode(struct decoder *decoder)
{
    const struct rt_stepper *stepper = &decoder->stepper;

    for (;;) {
        struct rt_stepper_result step;
        uint64_t offset;
        bool was_tracing = stepper->tracing && !stepper->lost;

        switch (next_step(decoder, &step, &offset)) {
        case RT_STEPPER_BLOCK: take_block(decoder, &step); break;
        case RT_STEPPER_EVENT: take_event(decoder, step.item); break;
        case RT_STEPPER_PSB: take_psb(decoder, step.item); break;
        case RT_STEPPER_END: take_end(was_tracing || (stepper->tracing && !stepper->lost)); return;
        case RT_STEPPER_FAULT:
            if (compat_error_of_fault(stepper, &step) == COMPAT_EOS) {
                take_end(was_tracing);
                tool_note("%s: the trace is cut short at offset 0x%lx", decoder->trace->path,
                          step.item->offset);
                return;
            }
            take_fault(decoder, &step, offset);
            break;
        default: tool_need_memory(false);
        }
    }
}

bool ptxed_decode(const struct tool_file *trace, struct ptxed_counts *counts)
{
    static struct decoder decoder;
    uint64_t first_psb = rt_psb_next(trace->bytes, trace->size, 0);

    if (cpu_is_unknown())
        diagnose(0, 0, "config error", COMPAT_BAD_CPU);
    if (first_psb == trace->size)
        return false;

    decoder.trace = trace;
    decoder.counts = counts;
    code_source_init(&decoder.source);
    decoder.source.space = &initial_space;
    decoder.fetcher.writer.code = decoder.source.code;
    decoder.fetcher.source = &decoder.source.source;
    decoder.stepper.fetcher = &decoder.fetcher;
    decoder.stepper.events.window = rt_window_of(trace->bytes, trace->size);
    decoder.stepper.events.options = (struct rt_event_reader_options){
        .processor = &traced_processor,
        .keep_calibration_on_overflow = ptxed_settings.keep_calibration,
    };
    start_at(&decoder, first_psb);
    decode(&decoder);
    return true;
}
