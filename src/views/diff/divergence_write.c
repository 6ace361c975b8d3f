/* The place where two runs part, as text and as JSON. */
#include "views/diff/divergence.h"

#include "base/error.h"
#include "views/traced_stack/traced_stack.h"

static const char *const side_names[] = { "before", "after" };

static void write_agreement(struct rt_writer *writer, const struct retread_divergence *divergence)
{
    const struct retread_divergence_result *result = &divergence->result;

    rt_write_format(writer, "The runs never part: all %lu instructions that were compared are the same.\n",
                    result->compared);
    if (divergence->leaves_out_system_code)
        rt_write_string(writer,
                        "System libraries were left out; --module libc.so.6 compares the C library.\n");
}

static void write_run(struct rt_writer *writer, const struct retread_divergence_result *result, int side)
{
    const struct retread_divergent_run *run = &result->runs[side];

    rt_write_format(writer, "%-6s ", side_names[side]);
    if (run->ends) {
        rt_write_string(writer, "runs no more of the compared code\n");
        return;
    }
    if (result->branch == RETREAD_BRANCH_CONDITIONAL)
        rt_write_string(writer, run->taken ? "takes the branch, and " : "does not take the branch, and ");
    rt_write_string(writer, result->has_last ? "goes on in " : "starts in ");
    rt_write_quoted_place(writer, &run->next);
    rt_write_char(writer, '\n');
    rt_write_quoted_line(writer, sizeof "before ", &run->next);
}

static void write_parting(struct rt_writer *writer, const struct retread_divergence_result *result)
{
    if (result->has_last) {
        rt_write_string(writer, "The runs first part in ");
        rt_write_quoted_place(writer, &result->last);
        rt_write_char(writer, '\n');
        rt_write_quoted_line(writer, 4, &result->last);
        rt_write_format(writer, "    %lx  %s    ; execution %lu of this instruction\n\n",
                        result->last.address, result->text, result->occurrence);
    } else {
        rt_write_string(writer, "The runs differ from their first instruction on.\n\n");
    }
    write_run(writer, result, RETREAD_BEFORE);
    write_run(writer, result, RETREAD_AFTER);
    if (result->follows_gap)
        rt_write_string(writer,
                        "\nTrace is missing at this point, so the runs themselves may not differ here.\n");
    if (result->has_last) {
        rt_write_format(writer, "\nThe stack there, in thread %d before and %d after:\n",
                        result->runs[RETREAD_BEFORE].tid, result->runs[RETREAD_AFTER].tid);
        rt_write_traced_stack(writer, &result->stack);
    }
    if (result->parting_threads > 1)
        rt_write_format(writer, "\n%zu threads part, and this one did first; --tid chooses another pair.\n",
                        result->parting_threads);
}

static void write_text(struct rt_writer *writer, const struct retread_divergence *divergence)
{
    const struct retread_divergence_result *result = &divergence->result;

    if (result->parting_threads)
        write_parting(writer, result);
    else
        write_agreement(writer, divergence);
    if (result->threads[RETREAD_BEFORE] != result->threads[RETREAD_AFTER])
        rt_write_format(writer, "The number of threads differs: %zu before, %zu after.\n",
                        result->threads[RETREAD_BEFORE], result->threads[RETREAD_AFTER]);
}

static void json_run(struct rt_writer *writer, const struct retread_divergence_result *result, int side)
{
    const struct retread_divergent_run *run = &result->runs[side];

    rt_json_begin_object(writer, side_names[side]);
    rt_json_unsigned(writer, "threads", result->threads[side]);
    if (result->parting_threads) {
        rt_json_signed(writer, "tid", run->tid);
        rt_json_unsigned(writer, "instructions", run->instructions);
        rt_json_unsigned(writer, "time_ns", run->time);
        rt_json_bool(writer, "ends", run->ends);
    }
    if (result->parting_threads && !run->ends) {
        if (result->branch == RETREAD_BRANCH_CONDITIONAL)
            rt_json_bool(writer, "taken", run->taken);
        rt_json_place(writer, &run->next);
    }
    rt_json_end_object(writer);
}

static void write_json(struct rt_writer *writer, const struct retread_divergence_result *result)
{
    rt_json_begin_object(writer, NULL);
    rt_json_bool(writer, "parts", result->parting_threads);
    rt_json_unsigned(writer, "compared", result->compared);
    rt_json_unsigned(writer, "parting_threads", result->parting_threads);
    if (result->has_last) {
        rt_json_place(writer, &result->last);
        rt_json_string(writer, "text", result->text);
        rt_json_unsigned(writer, "occurrence", result->occurrence);
        rt_json_traced_stack(writer, &result->stack);
    }
    rt_json_bool(writer, "follows_gap", result->follows_gap);
    json_run(writer, result, RETREAD_BEFORE);
    json_run(writer, result, RETREAD_AFTER);
    rt_json_end_object(writer);
    rt_json_end_line(writer);
}

enum retread_status retread_divergence_write(const struct retread_divergence *divergence,
                                             enum retread_diff_format format, FILE *stream,
                                             struct retread_error *error)
{
    struct rt_writer writer = { stream };

    RT_REQUIRE(divergence && stream && format <= RETREAD_DIFF_JSON, error);
    if (format == RETREAD_DIFF_JSON)
        write_json(&writer, &divergence->result);
    else
        write_text(&writer, divergence);
    return rt_writer_finish(&writer, "the comparison", error);
}
