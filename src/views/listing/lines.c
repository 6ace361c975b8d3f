#include "views/listing/lines.h"

#include "flow/events/event_text.h"

#include "symbolize/place.h"

enum { NANOSECONDS = 1000000000 };

static bool is_json(const struct retread_listing_options *options)
{
    return options->format == RETREAD_LISTING_JSON;
}

static void write_json_prefix(struct rt_writer *out, const struct retread_record *record, bool in_ticks)
{
    rt_write_char(out, '{');
    if (record->flags & RETREAD_RECORD_TIMED)
        rt_write_format(out, in_ticks ? "\"tsc\":%lu," : "\"time_ns\":%lu,", record->time);
    rt_write_format(out, "\"pid\":%d,\"tid\":%d,", record->pid, record->tid);
    if (record->cpu >= 0)
        rt_write_format(out, "\"cpu\":%d,", record->cpu);
    if (record->flags & RETREAD_RECORD_SPECULATIVE)
        rt_write_string(out, "\"speculative\":true,");
}

void rt_listing_prefix(struct rt_writer *out, const struct retread_listing_options *options,
                       const struct retread_recording *recording, const struct retread_record *record)
{
    bool in_ticks = !retread_recording_processor(recording)->time_mult;

    if (is_json(options)) {
        write_json_prefix(out, record, in_ticks);
        return;
    }
    if (record->flags & RETREAD_RECORD_TIMED && in_ticks)
        rt_write_format(out, "%lu ", record->time);
    else if (record->flags & RETREAD_RECORD_TIMED)
        rt_write_format(out, "%lu.%09lu ", record->time / NANOSECONDS, record->time % NANOSECONDS);
    if (record->tid != -1) {
        uint64_t time = record->flags & RETREAD_RECORD_TIMED ? record->time : UINT64_MAX;
        rt_write_text(out, retread_recording_thread_name(recording, record->tid, time) ?: "?");
        rt_write_format(out, " %d ", record->tid);
    }
    if (record->cpu >= 0)
        rt_write_format(out, "[%03d] ", record->cpu);
    rt_write_string(out, record->flags & RETREAD_RECORD_SPECULATIVE ? "? " : " ");
}

struct instruction {
    uint64_t address, offset; /* in memory, and in the file */
    struct retread_place place;
    char text[256];
};

static void write_text_instruction(struct rt_writer *out, const struct instruction *instruction)
{
    const struct retread_place *place = &instruction->place;

    rt_write_format(out, "%12lx ", instruction->address);
    rt_write_place(out, place);
    if (place->symbol) {
        rt_write_string(out, " (");
        rt_write_text(out, place->module);
        rt_write_char(out, ')');
    }
    rt_write_string(out, "  ");
    rt_write_string(out, instruction->text);
    rt_write_string(out, place->file ? "  ; " : "");
    rt_write_source_line(out, place->file, place->line);
    rt_write_char(out, '\n');
}

/* The prefix has opened the object. */
static void write_json_instruction(struct rt_writer *out, const struct instruction *instruction)
{
    const struct retread_place *place = &instruction->place;

    rt_json_hex(out, "address", instruction->address);
    rt_json_string(out, "module", place->path);
    rt_json_string(out, "symbol", place->symbol);
    rt_json_unsigned(out, "offset", place->symbol ? place->symbol_offset : instruction->offset);
    rt_json_string(out, "text", instruction->text);
    if (place->file) {
        rt_json_string(out, "file", place->file);
        rt_json_unsigned(out, "line", place->line);
    }
    rt_json_end_object(out);
    rt_json_end_line(out);
}

void rt_listing_block(struct rt_writer *out, const struct retread_listing_options *options,
                      const struct retread_block *block, uint64_t bias)
{
    for (size_t i = 0, within = 0; i < block->instructions; within += block->lengths[i++]) {
        struct instruction instruction = { bias + block->offset + within, block->offset + within };
        retread_place_at(retread_block_binary(block), instruction.offset,
                         options->source_lines ? RETREAD_PLACE_LINE : 0, &instruction.place);
        retread_disassemble(retread_block_code(block) + within, block->lengths[i], instruction.address,
                            block->mode, options->syntax, instruction.text, sizeof instruction.text, NULL);
        (is_json(options) ? write_json_instruction : write_text_instruction)(out, &instruction);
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

void rt_listing_note(struct rt_writer *out, const struct retread_listing_options *options,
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
    rt_write_format(out, json ? "\"event\":\"%s\"" : "[%s", name);
    if (json && record->kind == RETREAD_RECORD_GAP)
        rt_write_format(out, ",\"cause\":\"%s\"", retread_gap_name(record->gap->cause));
    if (*detail) {
        rt_write_string(out, json ? ",\"detail\":" : ": ");
        (json ? rt_write_quoted : rt_write_text)(out, detail);
    }
    if (event->flags & RETREAD_EVENT_HAS_ADDRESS)
        rt_write_format(out, json ? ",\"at\":\"0x%lx\"" : " at %lx", event->address);
    if (event->flags & RETREAD_EVENT_HAS_TARGET)
        rt_write_format(out, json ? ",\"to\":\"0x%lx\"" : " to %lx", event->target);
    rt_write_string(out, json ? "}\n" : "]\n");
}
