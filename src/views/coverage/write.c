#include "views/coverage/write.h"

#include "base/error.h"

static bool ran(const struct retread_coverage *coverage, const char *name)
{
    RT_EACH (module, &coverage->modules)
        if ((*module)->blocks.count && rt_module_is_called((*module)->path, name))
            return true;
    return false;
}

static enum retread_status write_sources(const struct retread_coverage *coverage,
                                         const struct retread_coverage_view *view, struct rt_writer *out,
                                         struct retread_error *error)
{
    __attribute__((cleanup(rt_sources_release))) struct rt_sources sources = { 0 };

    RT_REQUIRE(coverage->detail == RETREAD_COVERAGE_SOURCE, error);
    if (!rt_sources_make(&sources, coverage, view))
        return rt_fail_memory(error);
    if (view->format == RETREAD_COVERAGE_LCOV && !sources.files.count)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                       "lcov needs source lines, but %s; build the program with -g, or use another format",
                       sources.has_lines ? "every source file is left out" : "no module that ran has any");
    if (view->totals) {
        struct rt_source_file sum = rt_sources_total(&sources);
        *view->totals =
            (struct retread_coverage_totals){ sum.functions.reached, sum.functions.all,    sum.lines.reached,
                                              sum.lines.all,         sum.branches.reached, sum.branches.all };
    }
    if (view->format == RETREAD_COVERAGE_TEXT)
        rt_write_coverage_text(coverage, &sources, out);
    else if (view->format == RETREAD_COVERAGE_JSON)
        rt_write_coverage_json(coverage, &sources, out);
    else
        rt_write_lcov(&sources, out);
    return RETREAD_OK;
}

enum retread_status retread_coverage_write(const struct retread_coverage *coverage,
                                           const struct retread_coverage_view *view, FILE *stream,
                                           struct retread_error *error)
{
    struct retread_coverage_view ours;

    RT_REQUIRE(coverage && stream, error);
    RT_TRY(rt_copy_options(&ours, sizeof ours, view, error));
    RT_REQUIRE(ours.format <= RETREAD_COVERAGE_JSON, error);
    RT_EACH (wanted, &coverage->wanted)
        if (!wanted->ran && !ran(coverage, wanted->name))
            return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                           "no code ran in a module called '%s'; 'retread profile --flat --by module' lists "
                           "those that ran",
                           wanted->name);

    RT_AUTO_WRITER struct rt_writer out = { stream };
    if (ours.format == RETREAD_COVERAGE_DRCOV)
        RT_TRY(rt_write_drcov(coverage, &out, error));
    else if (ours.format == RETREAD_COVERAGE_EDGES)
        rt_write_edges(coverage, &out);
    else
        RT_TRY(write_sources(coverage, &ours, &out, error));
    return rt_writer_finish(&out, "the coverage", error);
}
