/* The hot lines, with their text. */
#include "views/report/profile.h"

#include "symbolize/source_files.h"
#include "views/report/cutoff.h"

enum { MOST_LINES = 5000 };

struct line_finder {
    struct rt_report_profile *profile;
    struct rt_functions functions; /* its own, so that it may run on any thread */
    struct rt_function_numbers numbers;
    struct retread_binary *binary; /* of the last lookup, which holds from `start` up to `line.end` */
    uint64_t start;
    struct retread_line line;
};

static bool add_instruction(struct line_finder *finder, struct retread_binary *binary, uint64_t offset,
                            const uint64_t *self)
{
    __auto_type lines = &finder->profile->lines;

    if (binary != finder->binary || offset < finder->start || offset >= finder->line.end) {
        finder->binary = binary;
        finder->start = offset;
        if (!binary || !retread_binary_line(binary, offset, &finder->line))
            finder->line = (struct retread_line){ .end = offset + RETREAD_INSTRUCTION_MAX_SIZE *
                                                                      RETREAD_BLOCK_MAX_INSTRUCTIONS };
    }
    if (!finder->line.file)
        return true;
    const struct rt_extent *extent = rt_functions_find(&finder->functions, binary, offset);
    struct rt_weighed_line line = { extent ? extent->function : 0, finder->line.number, finder->line.file };
    if (!extent || !rt_function_number(&finder->numbers, &finder->functions, &line.function))
        return false;

    struct rt_weighed_line *last = lines->count ? &lines->items[lines->count - 1] : NULL;
    if ((!last || last->line != line.line || last->file != line.file || last->function != line.function) &&
        !RT_PUSH(lines, line))
        return false;
    for (size_t weight = 0; weight < RT_WEIGHTS; weight++)
        lines->items[lines->count - 1].self[weight] += self[weight];
    return true;
}

static bool add_code(struct line_finder *finder, const struct rt_weighed_code *code)
{
    size_t count = code->block ? code->block->instructions : 1;
    uint64_t offset = code->offset, self[RT_WEIGHTS];

    finder->binary = NULL;
    finder->line.end = 0;
    for (size_t i = 0; i < count; offset += code->block ? code->block->lengths[i] : 0, i++) {
        for (size_t weight = 0; weight < RT_WEIGHTS; weight++)
            self[weight] = code->self[weight] / count + (i < code->self[weight] % count);
        if (!add_instruction(finder, code->binary, offset, self))
            return false;
    }
    return true;
}

static int compare_lines(const void *left, const void *right)
{
    const struct rt_weighed_line *a = left, *b = right;
    return RT_ORDER(a->function, b->function) ?: (a->file == b->file ? 0 : strcmp(a->file, b->file)) ?: RT_ORDER(a->line, b->line);
}

bool rt_report_profile_find_lines(struct rt_report_profile *profile, struct rt_report_names *names)
{
    struct line_finder finder = { profile, .numbers.names = names };
    size_t count = 0;
    bool fits = true;

    RT_EACH (code, &profile->code)
        fits = fits && add_code(&finder, code);
    RT_RELEASE(&profile->code);
    RT_RELEASE(&finder.numbers.by_id);
    rt_functions_release(&finder.functions);

    RT_SORT(&profile->lines, compare_lines);
    RT_EACH (line, &profile->lines) {
        struct rt_weighed_line *last = count ? &profile->lines.items[count - 1] : NULL;
        if (!last || compare_lines(last, line) != 0)
            profile->lines.items[count++] = *line;
        else
            for (size_t weight = 0; weight < RT_WEIGHTS; weight++)
                last->self[weight] += line->self[weight];
    }
    profile->lines.count = count;
    return fits;
}

struct line_writer {
    struct rt_report_names *names;
    bool quotes;
    struct rt_source_files sources;
    struct rt_interner files;
    RT_ARRAY(const char *) refusals; /* by file */
};

static bool write_line(struct line_writer *writer, const struct rt_weighed_line *line, size_t weight,
                       struct rt_writer *json)
{
    struct retread_binary *binary = rt_report_names_binary(writer->names, line->function);
    struct rt_quotation quotation = { 0 };
    uint32_t file;

    if (!rt_intern(&writer->files, line->file, strlen(line->file), &file) ||
        !RT_EXTEND(&writer->refusals, (size_t)file + 1) ||
        (writer->quotes && !rt_source_quote(&writer->sources, binary, line->file, line->line, &quotation)))
        return false;
    writer->refusals.items[file] = writer->refusals.items[file] ?: quotation.refusal;

    rt_json_begin_object(json, NULL);
    rt_json_unsigned(json, "file", file);
    rt_json_unsigned(json, "line", line->line);
    rt_json_unsigned(json, "function", line->function);
    rt_json_unsigned(json, "self", line->self[weight]);
    if (quotation.text)
        rt_json_string(json, "text", quotation.text);
    rt_json_end_object(json);
    return true;
}

static void write_hottest(struct line_writer *writer, const struct rt_report_profile *profile, size_t weight,
                          struct rt_writer *json)
{
    struct rt_cutoff cutoff = { .least = 1 };
    uint64_t placed = 0;

    RT_EACH (line, &profile->lines) {
        rt_cutoff_add(&cutoff, rt_log_rank(line->self[weight], RT_CUTOFF_BITS), MOST_LINES, RT_CUTOFF_RANKS);
        placed += line->self[weight];
    }
    /* The lines just below the cutoff fill what room is left, since many may be equally hot. */
    uint64_t spare = cutoff.least > 1 ? MOST_LINES - cutoff.kept : 0;
    rt_json_begin_object(json, rt_report_profile_key(profile, weight));
    rt_json_unsigned(json, "placed", placed);
    rt_json_begin_array(json, "lines");
    RT_EACH (line, &profile->lines) {
        unsigned rank = rt_log_rank(line->self[weight], RT_CUTOFF_BITS);
        bool is_spare = rank + 1 == cutoff.least && spare;
        spare -= is_spare;
        if (rank >= cutoff.least || is_spare)
            rt_writer_require(json, write_line(writer, line, weight, json));
    }
    rt_json_end_array(json);
    rt_json_end_object(json);
}

void rt_report_write_lines(const struct rt_report_profile *profile, struct rt_report_names *names,
                           struct rt_quoting quoting, struct rt_writer *json)
{
    struct line_writer writer = { names, quoting.is_wanted, { quoting.folder } };

    rt_json_begin_object(json, "lines");
    for (size_t weight = 0; weight < RT_WEIGHTS && rt_report_profile_key(profile, weight); weight++)
        write_hottest(&writer, profile, weight, json);
    rt_json_begin_array(json, "files");
    for (size_t file = 0; file < writer.refusals.count; file++) {
        rt_json_begin_object(json, NULL);
        rt_json_string(json, "path", writer.files.keys.items[file].bytes);
        rt_json_string(json, "refusal", writer.refusals.items[file]);
        rt_json_end_object(json);
    }
    rt_json_end_array(json);
    rt_json_end_object(json);
    rt_source_files_release(&writer.sources);
    rt_interner_release(&writer.files);
    RT_RELEASE(&writer.refusals);
}
