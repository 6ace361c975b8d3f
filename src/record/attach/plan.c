#include "record/attach/plan.h"

#include "base/error.h"
#include "base/text.h"
#include "record/attach/refusals.h"
#include "record/wanted_function.h"

#include <errno.h>

static void find_function(struct retread_binary *binary, const char *name, struct rt_probe_sites *sites)
{
    const struct retread_symbol *symbol = retread_binary_find_symbol(binary, name, NULL);
    if (symbol)
        sites->offsets[sites->count++] = symbol->offset;
}

static enum retread_status find_values(const struct rt_planner *planner, struct rt_known_file *file,
                                       struct retread_error *error)
{
    struct rt_watcher *watcher = planner->watcher;
    struct rt_probe_sites *all = &file->sites[RT_AT_VALUES], sites;

    for (size_t i = 0; i < watcher->options.value_count; i++) {
        struct rt_wanted_function *function = &watcher->options.values[i];
        if (!rt_wanted_function_may_be_in(function, retread_binary_path(file->binary), planner->program))
            continue;
        if (!rt_wanted_function_find(function, file->binary, &sites)) {
            if (function->miss.code)
                return rt_fail(error, function->miss.code, "%s", function->miss.message);
            continue;
        }
        watcher->counts.found_values |= 1ULL << i;
        for (size_t k = 0; k < sites.count && all->count < RT_MOST_SITES; k++)
            all->offsets[all->count++] = sites.offsets[k];
    }
    return RETREAD_OK;
}

/* A file in another mount namespace may be named by its path in there, or by any path that leads to it from
 * here. */
static bool is_named(const struct retread_probe *probe, struct retread_binary *binary)
{
    const char *path = retread_binary_path(binary);
    struct retread_section *file;

    return !strcmp(probe->file, path) || rt_probe_names_file(probe, path) ||
           (!retread_binary_section(binary, &file, NULL) &&
            rt_probe_names_file(probe, retread_section_name(file)));
}

static enum retread_status examine(const struct rt_planner *planner, struct rt_known_file *file,
                                   struct retread_error *error)
{
    const struct rt_watcher_options *options = &planner->watcher->options;
    const char *path = retread_binary_path(file->binary);
    const struct retread_probe *probe = options->probe;
    bool is_program = strcmp(path, planner->program) == 0;

    if (options->snapshot_calls && (is_program || rt_starts_with(basename(path), "libretread.so")))
        find_function(file->binary, "retread_snapshot", &file->sites[RT_AT_SNAPSHOT_CALL]);
    if ((options->snapshot_calls || options->value_count || retread_probe_file(probe)) &&
        (is_program || rt_starts_with(basename(path), "ld-")))
        find_function(file->binary, "_dl_debug_state", &file->sites[RT_AT_LOADER]);
    RT_TRY(find_values(planner, file, error));
    if (probe && rt_probe_is_user(probe) && (probe->file ? is_named(probe, file->binary) : is_program))
        return rt_probe_sites(probe, file->binary, &file->sites[RT_AT_PROBE], error);
    return RETREAD_OK;
}

static const struct rt_known_file *find_file(const struct rt_planner *planner,
                                             const struct retread_binary *binary)
{
    RT_EACH (file, &planner->files)
        if (file->binary == binary)
            return file;
    return NULL;
}

static enum retread_status examine_new_files(struct rt_planner *planner, const rt_code_mappings *code,
                                             struct retread_error *error)
{
    RT_EACH (mapping, code) {
        if (find_file(planner, mapping->binary))
            continue;
        struct rt_known_file file = { mapping->binary };
        RT_TRY(examine(planner, &file, error));
        if (!RT_PUSH(&planner->files, file))
            return rt_fail_memory(error);
    }
    return RETREAD_OK;
}

/* False if some did not fit. */
static bool place(const struct rt_planner *planner, const rt_code_mappings *code,
                  enum rt_breakpoint_role role, struct rt_plan *plan)
{
    const struct rt_watcher_options *options = &planner->watcher->options;
    size_t capacity = RT_DEBUG_REGISTERS - (options->slower_than || options->value_count);

    RT_EACH (mapping, code) {
        const struct rt_probe_sites *sites = &find_file(planner, mapping->binary)->sites[role];
        for (size_t i = 0; i < sites->count; i++) {
            uint64_t within = sites->offsets[i] - mapping->offset;
            if (within >= mapping->end - mapping->start)
                continue;
            size_t index = 0;
            while (index < plan->count && plan->addresses[index] != mapping->start + within)
                index++;
            if (index == capacity)
                return false;
            plan->count += index == plan->count;
            plan->addresses[index] = mapping->start + within;
            plan->roles[index] |= 1 << role;
        }
    }
    return true;
}

enum retread_status rt_plan_breakpoints(struct rt_planner *planner, const rt_code_mappings *code,
                                        struct rt_plan *plan, struct retread_error *error)
{
    struct rt_watcher *watcher = planner->watcher;

    *plan = (struct rt_plan){ 0 };
    RT_TRY(examine_new_files(planner, code, error));
    if (!place(planner, code, RT_AT_PROBE, plan))
        return rt_fail_to_attach(watcher->options.probe, RT_BREAKPOINT, ENOSPC, error);
    watcher->counts.placed |= plan->count > 0;
    if (!place(planner, code, RT_AT_VALUES, plan))
        return rt_fail_to_attach(watcher->options.values->probe, RT_BREAKPOINT, ENOSPC, error);
    place(planner, code, RT_AT_SNAPSHOT_CALL, plan);
    place(planner, code, RT_AT_LOADER, plan);
    return RETREAD_OK;
}
