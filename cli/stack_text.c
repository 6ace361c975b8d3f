#include "stack_text.h"
#include "hex.h"

#include <retread/place.h>

#include <inttypes.h>

enum { NANOSECONDS = 1000000000, MOST_GROUPS_SHOWN = 20 };

static uint64_t number_of(const struct retread_unwind_frame *frame, enum cli_stack_format format)
{
    if (format == CLI_STACK_ADDR || frame->in_kernel)
        return frame->address;
    return frame->mapping ? retread_location_of_frame(frame).offset : frame->address - frame->is_return;
}

static void print_numbers(FILE *stream, enum cli_stack_format format,
                          const struct retread_unwind_stack *stack)
{
    char text[1024], *end = text;

    for (size_t i = 0; i < stack->count; i++) {
        bool is_last = i + 1 == stack->count;

        end = cli_put_hex(end, number_of(&stack->frames[i], format), 1);
        *end++ = is_last ? '\n' : ' ';
        if (is_last || end > text + sizeof text - sizeof "0123456789abcdef") {
            fwrite_unlocked(text, 1, end - text, stream);
            end = text;
        }
    }
}

static void print_frame(FILE *stream, const struct retread_unwind_frame *frame)
{
    struct retread_location location = retread_location_of_frame(frame);
    struct retread_place place;

    fprintf(stream, "%20" PRIx64 " ", frame->address);
    if (!location.binary) {
        fputs("[unknown]\n", stream);
        return;
    }
    /* A return address is looked up one byte back, in its call, but is shown as it is. */
    retread_place_at(location.binary, location.offset, 0, &place);
    place.symbol_offset += frame->is_return;
    place.address += frame->is_return;
    retread_write_place(stream, &place);
    fputs(" (", stream);
    retread_write_text(stream, place.path);
    fputc(')', stream);
    fputc('\n', stream);
}

static bool is_early(enum retread_unwind_reason reason)
{
    return reason != RETREAD_UNWIND_COMPLETE && reason != RETREAD_UNWIND_NO_COPY;
}

static const char *position_word(enum retread_unwind_reason reason)
{
    return reason == RETREAD_UNWIND_BAD_TABLE ? "file offset" : "address";
}

void cli_print_stack(FILE *stream, enum cli_stack_format format, const struct cli_stack_owner *owner,
                     const struct retread_unwind_stack *stack)
{
    if (format != CLI_STACK_TEXT) {
        print_numbers(stream, format, stack);
        return;
    }
    retread_write_text(stream, owner->name ?: "[unknown]");
    fprintf(stream, " %d/%d %" PRIu64 ".%09" PRIu64 "%s\n", owner->pid, owner->tid, owner->time / NANOSECONDS,
            owner->time % NANOSECONDS, owner->hit_trigger ? " [hit the trigger]" : "");
    for (size_t i = 0; i < stack->count; i++)
        print_frame(stream, &stack->frames[i]);
    if (is_early(stack->end.reason)) {
        fprintf(stream, "    ends early, at %s 0x%" PRIx64 ": ", position_word(stack->end.reason),
                stack->end.position);
        retread_write_text(stream, stack->end.cause);
        fputc('\n', stream);
    }
    fputc('\n', stream);
}

static const char *remedy_for(const struct retread_stack_group *group)
{
    switch (group->first.reason) {
    case RETREAD_UNWIND_STACK_ENDS:
        return group->binary ? "" : "; record more of it, with --call-graph dwarf,65528";
    case RETREAD_UNWIND_NO_RULE: return "; build it with -fasynchronous-unwind-tables, or add CFI directives";
    case RETREAD_UNWIND_BAD_TABLE: return "; 'retread sframe verify' shows more";
    default: return "";
    }
}

uint64_t cli_report_stacks(const struct retread_stacks *stacks, bool emulated)
{
    const struct retread_stack_group *group;
    struct retread_error damage;
    uint64_t damaged = retread_stacks_damaged(stacks, &damage), early = 0, unlisted = 0;

    if (damaged)
        cli_note("damaged samples are left out (%" PRIu64 "), the first at %s", damaged, damage.message);
    for (size_t i = 0; (group = retread_stacks_group(stacks, i)); i++) {
        enum retread_unwind_reason reason = group->first.reason;

        if (reason == RETREAD_UNWIND_NO_COPY && !emulated) /* the emulator lists every caller */
            cli_note("samples with no copy of the stack (%" PRIu64 ") show only the frames that they list; "
                     "'perf record --call-graph dwarf' takes copies",
                     group->count);
        if (!is_early(reason))
            continue;
        early += group->count;
        if (i >= MOST_GROUPS_SHOWN && group->binary)
            unlisted += group->count;
        else
            cli_note("%" PRIu64 " %s early%s%s, the first at %s 0x%" PRIx64 ": %s%s", group->count,
                     group->count == 1 ? "stack ends" : "stacks end", group->binary ? " in " : "",
                     group->binary ? retread_binary_path(group->binary) : "", position_word(reason),
                     group->first.position, group->first.cause, remedy_for(group));
    }
    if (unlisted)
        cli_note("%" PRIu64 " more end early in other files", unlisted);
    return damaged + early;
}
