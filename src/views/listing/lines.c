#include "views/listing/lines.h"

#include <retread/output.h>

#include "flow/events/event_text.h"

#include <string.h>

enum { NANOSECONDS = 1000000000 };

static bool is_json(const struct retread_listing_options *options)
{
    return options->format == RETREAD_LISTING_JSON;
}

static void write_json_prefix(FILE *stream, const struct retread_record *record, bool in_ticks)
{
    fputc('{', stream);
    if (record->flags & RETREAD_RECORD_TIMED)
        fprintf(stream, in_ticks ? "\"tsc\":%lu," : "\"time_ns\":%lu,", record->time);
    fprintf(stream, "\"pid\":%d,\"tid\":%d,", record->pid, record->tid);
    if (record->cpu >= 0)
        fprintf(stream, "\"cpu\":%d,", record->cpu);
    if (record->flags & RETREAD_RECORD_SPECULATIVE)
        fputs("\"speculative\":true,", stream);
}

void rt_listing_prefix(FILE *stream, const struct retread_listing_options *options,
                       const struct retread_recording *recording, const struct retread_record *record)
{
    bool in_ticks = !retread_recording_processor(recording)->time_mult;

    if (is_json(options)) {
        write_json_prefix(stream, record, in_ticks);
        return;
    }
    if (record->flags & RETREAD_RECORD_TIMED && in_ticks)
        fprintf(stream, "%lu ", record->time);
    else if (record->flags & RETREAD_RECORD_TIMED)
        fprintf(stream, "%lu.%09lu ", record->time / NANOSECONDS, record->time % NANOSECONDS);
    if (record->tid != -1) {
        uint64_t time = record->flags & RETREAD_RECORD_TIMED ? record->time : UINT64_MAX;
        retread_write_text(stream, retread_recording_thread_name(recording, record->tid, time) ?: "?");
        fprintf(stream, " %d ", record->tid);
    }
    if (record->cpu >= 0)
        fprintf(stream, "[%03d] ", record->cpu);
    fputs(record->flags & RETREAD_RECORD_SPECULATIVE ? "? " : " ", stream);
}

struct instruction {
    uint64_t address;
    const char *module, *symbol;
    uint64_t offset; /* in the symbol, else in the module */
    struct retread_line line;
    char text[256];
};

static void write_text_instruction(FILE *stream, const struct instruction *instruction)
{
    const char *module = basename(instruction->module);

    fprintf(stream, "%12lx ", instruction->address);
    retread_write_text(stream, instruction->symbol ?: module);
    fprintf(stream, "+0x%lx", instruction->offset);
    if (instruction->symbol) {
        fputs(" (", stream);
        retread_write_text(stream, module);
        fputc(')', stream);
    }
    fprintf(stream, "  %s", instruction->text);
    if (instruction->line.file) {
        fputs("  ; ", stream);
        retread_write_text(stream, instruction->line.file);
        fprintf(stream, ":%u", instruction->line.number);
    }
    fputc('\n', stream);
}

static void write_json_instruction(FILE *stream, const struct instruction *instruction)
{
    fprintf(stream, "\"address\":\"0x%lx\",\"module\":", instruction->address);
    retread_write_json(stream, instruction->module);
    fputs(",\"symbol\":", stream);
    retread_write_json(stream, instruction->symbol);
    fprintf(stream, ",\"offset\":%lu,\"text\":", instruction->offset);
    retread_write_json(stream, instruction->text);
    if (instruction->line.file) {
        fputs(",\"file\":", stream);
        retread_write_json(stream, instruction->line.file);
        fprintf(stream, ",\"line\":%u", instruction->line.number);
    }
    fputs("}\n", stream);
}

void rt_listing_block(FILE *stream, const struct retread_listing_options *options,
                      const struct retread_block *block, uint64_t bias)
{
    struct retread_binary *binary = retread_block_binary(block);

    for (size_t i = 0, within = 0; i < block->instructions; within += block->lengths[i++]) {
        uint64_t offset = block->offset + within;
        const struct retread_symbol *symbol = retread_binary_symbol(binary, offset);
        struct instruction instruction = {
            .address = bias + offset,
            .module = retread_binary_path(binary),
            .symbol = symbol ? retread_symbol_name(binary, symbol) : NULL,
            .offset = offset - (symbol ? symbol->offset : 0),
        };
        if (options->source_lines && !retread_binary_line(binary, offset, &instruction.line))
            instruction.line.file = NULL;
        retread_disassemble(retread_block_code(block) + within, block->lengths[i], instruction.address,
                            block->mode, options->syntax, instruction.text, sizeof instruction.text, NULL);
        (is_json(options) ? write_json_instruction : write_text_instruction)(stream, &instruction);
    }
}

static bool is_inexact_mark(const struct retread_event *event)
{
    return event->type == RETREAD_EVENT_MAINTENANCE && event->value == RETREAD_MAINTENANCE_INEXACT;
}

bool rt_listing_shows(const struct retread_listing_options *options, const struct retread_record *record)
{
    if (options->format == RETREAD_LISTING_ADDRESSES)
        return false;
    return record->kind != RETREAD_RECORD_EVENT || options->all_events || is_inexact_mark(record->event) ||
           record->event->type == RETREAD_EVENT_PTWRITE || record->event->type == RETREAD_EVENT_TRANSACTION;
}

static void describe_event(const struct retread_event *e, char *text, size_t capacity)
{
    switch (e->type) {
    case RETREAD_EVENT_MODE: snprintf(text, capacity, "%d-bit", e->mode.mode ? 8 << e->mode.mode : 0); break;
    case RETREAD_EVENT_TRANSACTION:
        snprintf(text, capacity,
                 e->transaction.aborted          ? "abort"
                 : e->transaction.in_transaction ? "begin"
                                                 : "commit");
        break;
    case RETREAD_EVENT_PAGING:
        snprintf(text, capacity, "0x%lx%s", e->paging.cr3, e->paging.non_root ? " non-root" : "");
        break;
    case RETREAD_EVENT_PTWRITE: snprintf(text, capacity, "0x%lx", e->ptwrite.payload); break;
    case RETREAD_EVENT_VMCS:
    case RETREAD_EVENT_MAINTENANCE: snprintf(text, capacity, "0x%lx", e->value); break;
    case RETREAD_EVENT_FREQUENCY: snprintf(text, capacity, "%lu", e->value); break;
    case RETREAD_EVENT_MWAIT:
        snprintf(text, capacity, "0x%x 0x%x", e->mwait.hints, e->mwait.extensions);
        break;
    case RETREAD_EVENT_POWER_ENTRY:
        snprintf(text, capacity, "state %u.%u", e->power_entry.state, e->power_entry.sub_state);
        break;
    case RETREAD_EVENT_POWER_EXIT:
        snprintf(text, capacity, "state %u, deepest %u, wake 0x%x", e->power_exit.last, e->power_exit.deepest,
                 e->power_exit.wake);
        break;
    case RETREAD_EVENT_CONTROL:
        snprintf(text, capacity, "type %u, vector %u", e->control.type, e->control.vector);
        break;
    case RETREAD_EVENT_TRIGGER: snprintf(text, capacity, "0x%x", e->trigger.triggers); break;
    default: rt_describe_recorder_event(e, text, capacity); break;
    }
}

void rt_listing_note(FILE *stream, const struct retread_listing_options *options,
                     const struct retread_record *record)
{
    static const struct retread_event none;
    const struct retread_event *event = record->kind == RETREAD_RECORD_EVENT ? record->event : &none;
    const char *name = "snapshot";
    char detail[RETREAD_GAP_TEXT_SIZE] = "";

    if (record->kind == RETREAD_RECORD_GAP) {
        name = "gap";
        retread_gap_describe(record->gap, detail, sizeof detail);
    } else if (is_inexact_mark(event)) {
        name = "inexact";
        strcpy(detail, "the thread stopped somewhere in the block that follows the last instruction listed");
    } else if (record->kind == RETREAD_RECORD_EVENT) {
        name = retread_event_name(event->type);
        describe_event(event, detail, sizeof detail);
    }

    bool json = is_json(options);
    fprintf(stream, json ? "\"event\":\"%s\"" : "[%s", name);
    if (json && record->kind == RETREAD_RECORD_GAP)
        fprintf(stream, ",\"cause\":\"%s\"", retread_gap_name(record->gap->cause));
    if (*detail) {
        fputs(json ? ",\"detail\":" : ": ", stream);
        (json ? retread_write_json : retread_write_text)(stream, detail);
    }
    if (event->flags & RETREAD_EVENT_HAS_ADDRESS)
        fprintf(stream, json ? ",\"at\":\"0x%lx\"" : " at %lx", event->address);
    if (event->flags & RETREAD_EVENT_HAS_TARGET)
        fprintf(stream, json ? ",\"to\":\"0x%lx\"" : " to %lx", event->target);
    fputs(json ? "}\n" : "]\n", stream);
}
