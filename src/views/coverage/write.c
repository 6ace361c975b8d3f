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
                                         const struct retread_coverage_view *view, FILE *stream,
                                         struct retread_error *error)
{
    __attribute__((cleanup(rt_sources_release))) struct rt_sources sources = { 0 };

    RT_REQUIRE(coverage->detail == RETREAD_COVERAGE_SOURCE, error);
    if (!rt_sources_make(&sources, coverage, view))
        return rt_fail_memory(error);
    if (view->format == RETREAD_COVERAGE_TEXT)
        return rt_write_coverage_text(coverage, &sources, stream) ? RETREAD_OK : rt_fail_memory(error);
    if (!sources.files.count)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                       "lcov needs source lines, but %s; build the program with -g, or use another format",
                       sources.has_lines ? "every source file is left out" : "no module that ran has any");
    return rt_write_lcov(&sources, stream) ? RETREAD_OK : rt_fail_memory(error);
}

enum retread_status retread_coverage_write(const struct retread_coverage *coverage,
                                           const struct retread_coverage_view *view, FILE *stream,
                                           struct retread_error *error)
{
    struct retread_coverage_view ours;

    RT_REQUIRE(coverage && stream, error);
    RT_TRY(rt_copy_options(&ours, sizeof ours, view, error));
    RT_REQUIRE(ours.format <= RETREAD_COVERAGE_EDGES, error);
    RT_EACH (wanted, &coverage->wanted)
        if (!wanted->ran && !ran(coverage, wanted->name))
            return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                           "no code ran in a module called '%s'; 'retread profile --flat --by module' lists "
                           "those that ran",
                           wanted->name);
    if (ours.format == RETREAD_COVERAGE_DRCOV)
        return rt_write_drcov(coverage, stream, error);
    if (ours.format == RETREAD_COVERAGE_EDGES)
        return rt_write_edges(coverage, stream) ? RETREAD_OK : rt_fail_memory(error);
    return write_sources(coverage, &ours, stream, error);
}
