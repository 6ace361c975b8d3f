/* An annotation as text for people, and as JSON. */
#include "views/annotate/annotate.h"

#include "base/error.h"

enum { SHARE_WIDTH = 7, COMMENT_COLUMN = 34, MOST_TARGETS_SHOWN = 12 };

/* The listing of one function. */
struct listing {
    struct rt_writer *writer;
    const struct retread_annotated_function *function;
    int count_width, address_width;
};

static double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

static void write_heading(const struct listing *listing, uint64_t total)
{
    const struct retread_annotated_function *function = listing->function;

    rt_write_text(listing->writer, function->name);
    if (function->inlined_in) {
        rt_write_string(listing->writer, ", inlined in ");
        rt_write_text(listing->writer, function->inlined_in);
    }
    rt_write_string(listing->writer, " (");
    rt_write_text(listing->writer, rt_module_name(function->module));
    rt_write_format(listing->writer, "): %lu instructions, %.2f%% of all\n\n%*s  %*s\n", function->self,
                    percent(function->self, total), SHARE_WIDTH, "share", listing->count_width, "count");
}

static void write_counts(const struct listing *listing, uint64_t instructions, uint64_t runs)
{
    if (runs)
        rt_write_format(listing->writer, "%*.2f%%  %*lu  ", SHARE_WIDTH - 1,
                        percent(instructions, listing->function->self), listing->count_width, runs);
    else
        rt_write_format(listing->writer, "%*s  ", SHARE_WIDTH + 2 + listing->count_width, "0");
}

static void skip_counts(const struct listing *listing)
{
    rt_write_spaces(listing->writer, SHARE_WIDTH + listing->count_width + 4);
}

static bool starts_line(const struct retread_quoted_place *place, const struct retread_quoted_place *before)
{
    return place->file && (!before || !before->file || place->line != before->line ||
                           place->inlined != before->inlined || strcmp(place->file, before->file) != 0);
}

static void write_line_above(const struct listing *listing, const struct retread_quoted_place *place)
{
    struct rt_writer *writer = listing->writer;

    skip_counts(listing);
    rt_write_text(writer, rt_module_name(place->file));
    rt_write_format(writer, ":%u", place->line);
    if (place->inlined) {
        rt_write_string(writer, " (");
        rt_write_text(writer, place->inlined->name);
        rt_write_string(writer, ", inlined)");
    }
    if (place->source) {
        rt_write_string(writer, " | ");
        rt_write_text(writer, place->source + strspn(place->source, " "));
    }
    rt_write_char(writer, '\n');
}

static bool is_indirect(const struct retread_annotated_instruction *instruction)
{
    return instruction->branch == RETREAD_BRANCH_INDIRECT_JUMP ||
           instruction->branch == RETREAD_BRANCH_INDIRECT_CALL;
}

/* Names the function that a direct branch leaves for, and gives a conditional one's ratio. */
static void write_comment(struct rt_writer *writer, const struct retread_annotated_instruction *instruction)
{
    const char *target = instruction->target_count ? instruction->targets->place.function : NULL;
    bool is_named =
        target && !is_indirect(instruction) &&
        (instruction->branch == RETREAD_BRANCH_CALL || strcmp(target, instruction->place.function) != 0);
    bool has_ratio = instruction->branch == RETREAD_BRANCH_CONDITIONAL && instruction->runs;

    if (!is_named && !has_ratio)
        return;
    rt_write_spaces(writer, COMMENT_COLUMN - (int)strlen(instruction->text));
    rt_write_string(writer, " ; ");
    if (is_named)
        rt_write_text(writer, target);
    if (has_ratio)
        rt_write_format(writer, "%staken %lu of %lu (%.1f%%)", is_named ? ", " : "", instruction->taken,
                        instruction->runs, percent(instruction->taken, instruction->runs));
}

static void write_targets(const struct listing *listing,
                          const struct retread_annotated_instruction *instruction)
{
    for (size_t i = 0; i < RT_MIN(instruction->target_count, (size_t)MOST_TARGETS_SHOWN + 1); i++) {
        const struct retread_annotated_target *target = &instruction->targets[i];
        skip_counts(listing);
        rt_write_spaces(listing->writer, listing->address_width + 6);
        if (i == MOST_TARGETS_SHOWN) {
            rt_write_format(listing->writer, "(%zu more; --format json lists all)\n",
                            instruction->target_count - i);
            break;
        }
        rt_write_format(listing->writer, "%lu (%.1f%%) to ", target->runs,
                        percent(target->runs, instruction->runs));
        rt_write_quoted_place(listing->writer, &target->place);
        rt_write_char(listing->writer, '\n');
    }
}

static void write_instructions(const struct listing *listing)
{
    const struct retread_annotated_instruction *before = NULL;

    for (size_t i = 0; i < listing->function->instruction_count; i++) {
        const struct retread_annotated_instruction *instruction = &listing->function->instructions[i];
        if (before && before->place.address + before->length < instruction->place.address) {
            skip_counts(listing);
            rt_write_string(listing->writer, "...\n");
        }
        if (starts_line(&instruction->place, before ? &before->place : NULL))
            write_line_above(listing, &instruction->place);
        write_counts(listing, instruction->runs, instruction->runs);
        rt_write_format(listing->writer, "  %*lx  %s", listing->address_width, instruction->place.address,
                        instruction->text);
        write_comment(listing->writer, instruction);
        rt_write_char(listing->writer, '\n');
        if (is_indirect(instruction))
            write_targets(listing, instruction);
        before = instruction;
    }
}

static void write_lines(const struct listing *listing)
{
    const struct retread_annotated_line *lines = listing->function->lines;

    for (size_t i = 0; i < listing->function->line_count; i++) {
        bool starts_file = !i || strcmp(lines[i].file, lines[i - 1].file) != 0;
        if (starts_file || lines[i].number != lines[i - 1].number + 1) {
            skip_counts(listing);
            rt_write_text(listing->writer, starts_file ? lines[i].file : "  ...");
            rt_write_char(listing->writer, '\n');
        }
        if (lines[i].has_code)
            write_counts(listing, lines[i].instructions, lines[i].runs);
        else
            skip_counts(listing);
        rt_write_format(listing->writer, "%5u |%s", lines[i].number,
                        lines[i].source && *lines[i].source ? " " : "");
        rt_write_text(listing->writer, lines[i].source);
        rt_write_char(listing->writer, '\n');
    }
}

static void write_text(struct rt_writer *writer, const struct retread_annotation *annotation,
                       bool only_source)
{
    RT_EACH (function, &annotation->functions) {
        struct listing listing = { writer, function };
        uint64_t most = 0, last = function->instructions[function->instruction_count - 1].place.address;
        for (size_t i = 0; i < function->instruction_count; i++)
            most = RT_MAX(most, function->instructions[i].runs);
        listing.count_width = RT_MAX(snprintf(NULL, 0, "%lu", most), (int)strlen("count"));
        listing.address_width = snprintf(NULL, 0, "%lx", last);

        if (function != annotation->functions.items)
            rt_write_char(writer, '\n');
        write_heading(&listing, annotation->total);
        (only_source ? write_lines : write_instructions)(&listing);
    }
}

static void write_json_instruction(struct rt_writer *writer,
                                   const struct retread_annotated_instruction *instruction)
{
    const struct retread_quoted_place *place = &instruction->place;

    rt_json_break(writer);
    rt_json_begin_object(writer, NULL);
    rt_json_hex(writer, "address", place->address);
    rt_json_string(writer, "text", instruction->text);
    rt_json_unsigned(writer, "count", instruction->runs);
    if (instruction->branch == RETREAD_BRANCH_CONDITIONAL)
        rt_json_unsigned(writer, "taken", instruction->taken);
    if (place->file) {
        rt_json_string(writer, "file", place->file);
        rt_json_unsigned(writer, "line", place->line);
    }
    if (place->inlined)
        rt_json_string(writer, "inlined", place->inlined->name);
    if (instruction->target_count) {
        rt_json_begin_array(writer, "targets");
        for (size_t i = 0; i < instruction->target_count; i++) {
            rt_json_begin_object(writer, NULL);
            rt_json_place(writer, &instruction->targets[i].place);
            rt_json_unsigned(writer, "count", instruction->targets[i].runs);
            rt_json_end_object(writer);
        }
        rt_json_end_array(writer);
    }
    rt_json_end_object(writer);
}

static void write_json_line(struct rt_writer *writer, const struct retread_annotated_line *line)
{
    rt_json_break(writer);
    rt_json_begin_object(writer, NULL);
    rt_json_string(writer, "file", line->file);
    rt_json_unsigned(writer, "line", line->number);
    rt_json_string(writer, "source", line->source);
    if (line->has_code) {
        rt_json_unsigned(writer, "count", line->runs);
        rt_json_unsigned(writer, "instructions", line->instructions);
    }
    rt_json_end_object(writer);
}

static void write_json(struct rt_writer *writer, const struct retread_annotation *annotation)
{
    rt_json_begin_object(writer, NULL);
    rt_json_unsigned(writer, "total", annotation->total);
    rt_json_begin_array(writer, "functions");
    RT_EACH (function, &annotation->functions) {
        rt_json_break(writer);
        rt_json_begin_object(writer, NULL);
        rt_json_string(writer, "name", function->name);
        rt_json_string(writer, "module", function->module);
        if (function->inlined_in)
            rt_json_string(writer, "inlined_in", function->inlined_in);
        rt_json_unsigned(writer, "self", function->self);
        rt_json_begin_array(writer, "instructions");
        for (size_t i = 0; i < function->instruction_count; i++)
            write_json_instruction(writer, &function->instructions[i]);
        rt_json_end_array(writer);
        rt_json_begin_array(writer, "lines");
        for (size_t i = 0; i < function->line_count; i++)
            write_json_line(writer, &function->lines[i]);
        rt_json_end_array(writer);
        rt_json_end_object(writer);
    }
    rt_json_end_array(writer);
    rt_json_end_object(writer);
    rt_json_end_line(writer);
}

enum retread_status retread_annotation_write(const struct retread_annotation *annotation,
                                             enum retread_annotation_format format, FILE *stream,
                                             struct retread_error *error)
{
    struct rt_writer writer = { stream };
    size_t line_count = 0;

    RT_REQUIRE(annotation && stream && format <= RETREAD_ANNOTATION_JSON, error);
    RT_EACH (function, &annotation->functions)
        line_count += function->line_count;
    if (format == RETREAD_ANNOTATION_SOURCE && !line_count)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                       "the function has no source lines; build it with -g, or use --format text");
    if (format == RETREAD_ANNOTATION_JSON)
        write_json(&writer, annotation);
    else
        write_text(&writer, annotation, format == RETREAD_ANNOTATION_SOURCE);
    return rt_writer_finish(&writer, "the annotation", error);
}
