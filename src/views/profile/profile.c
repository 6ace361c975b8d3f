/* Making a profile, and adding flows, samples and other profiles to it. */
#include "views/profile/profile.h"

#include "base/error.h"
#include "flow/flow.h"
#include "views/profile/collector.h"
#include "views/profile/shard_chain.h"

static const char NO_DETAIL[] = "";

enum retread_status retread_profile_create(const struct retread_profile_options *options,
                                           struct retread_profile **profile, struct retread_error *error)
{
    struct retread_profile_options ours;
    uint32_t root;

    RT_REQUIRE(profile, error);
    *profile = NULL;
    RT_TRY(rt_copy_options(&ours, sizeof ours, options, error));
    RT_REQUIRE(ours.detail <= RETREAD_PROFILE_STACKS && ours.by <= RETREAD_BY_MODULE &&
                   ours.weight <= RETREAD_WEIGHT_SAMPLES,
               error);
    ours.inlined = !!ours.inlined;

    RT_AUTO_FREE struct retread_profile *made = calloc(1, sizeof *made);
    if (!made || !rt_paths_add_root(&made->paths, &root))
        return rt_fail_memory(error);
    made->options = ours;
    *profile = RT_TAKE(made);
    return RETREAD_OK;
}

void retread_profile_destroy(struct retread_profile *profile)
{
    if (!profile)
        return;
    if (profile->sample_sites) {
        rt_functions_release(profile->sample_sites->functions);
        rt_sites_release(profile->sample_sites);
    }
    rt_interner_release(&profile->texts);
    rt_interner_release(&profile->row_keys);
    rt_paths_release(&profile->paths);
    RT_RELEASE(&profile->rows);
    RT_RELEASE(&profile->details);
    RT_RELEASE(&profile->sorted);
    RT_RELEASE(&profile->sorted_folded_names);
    RT_RELEASE(&profile->ranks);
    RT_RELEASE(&profile->nodes);
    rt_profile_links_destroy(profile->links);
    RT_RELEASE(&profile->edges);
    rt_map_release(&profile->edge_indexes);
    free(profile);
}

static bool keep_text(struct retread_profile *profile, const char **text)
{
    return (*text = rt_intern_text(&profile->texts, *text, strlen(*text)));
}

/* Most texts of a row are empty. */
static bool keep_detail(struct retread_profile *profile, const char **text, bool is_ignored)
{
    if (**text && !is_ignored)
        return keep_text(profile, text);
    *text = NO_DETAIL;
    return true;
}

bool rt_profile_detailed_row(struct retread_profile *profile, const struct retread_profile_row *like,
                             struct rt_row_details details, uint32_t *row)
{
    struct retread_profile_row kept = { NULL,           like->linker_name, NULL,       like->path,
                                        like->build_id, like->file,        like->line, like->inlined };
    if (!keep_text(profile, &kept.linker_name) || !keep_text(profile, &kept.path) ||
        !keep_text(profile, &kept.build_id) || !keep_text(profile, &kept.file) ||
        !keep_detail(profile, &details.qualifier, profile->joins_namesakes) ||
        !keep_detail(profile, &details.folded_names, profile->joins_namesakes))
        return false;
    kept.module = rt_module_name(kept.path);

    /* A name made of the module and an address still matches after the module has been renamed. */
    const char *name = kept.linker_name;
    size_t length = strlen(kept.module);
    if (!strncmp(name, kept.module, length) && name[length] == '+') {
        name += length;
        if (!keep_text(profile, &name))
            return false;
    }
    uintptr_t key[] = { (uintptr_t)name,      (uintptr_t)(*kept.build_id ? kept.build_id : kept.path),
                        (uintptr_t)kept.file, kept.line,
                        kept.inlined,         (uintptr_t)details.qualifier };
    if (!RT_RESERVE(&profile->details, profile->rows.count + 1) ||
        !RT_RESERVE(&profile->rows, profile->rows.count + 1) ||
        !rt_intern(&profile->row_keys, key, sizeof key, row))
        return false;
    if (*row == profile->rows.count)
        return RT_PUSH(&profile->details, details) && RT_PUSH(&profile->rows, kept);

    /* Where copies of a file differ in their path or names, the result must not depend on their order. */
    if (strcmp(details.folded_names, profile->details.items[*row].folded_names) > 0)
        profile->details.items[*row] = details;
    struct retread_profile_row *known = &profile->rows.items[*row];
    if (kept.path != known->path && strcmp(kept.path, known->path) < 0) {
        known->linker_name = kept.linker_name;
        known->module = kept.module;
        known->path = kept.path;
    }
    return true;
}

uint32_t rt_profile_edge(struct retread_profile *profile, uint32_t caller, uint32_t callee)
{
    uint64_t *index = rt_map_insert(&profile->edge_indexes, (uint64_t)caller << 32 | callee);

    if (index && !*index && RT_EXTEND(&profile->edges, 1) &&
        RT_PUSH(&profile->edges, (struct rt_call_edge){ caller, callee }))
        *index = profile->edges.count - 1;
    return index ? *index : 0;
}

static enum retread_status count_blocks(struct rt_sites *sites, const struct retread_counts *counts,
                                        struct retread_error *error)
{
    for (size_t i = 0; i < counts->block_count; i++) {
        /* The blocks lie in the order in which they were first run, not in this one. */
        __builtin_prefetch(counts->blocks[RT_MIN(i + 16, counts->block_count - 1)].block);
        if (!rt_sites_add_block(sites, counts->blocks[i].block, counts->blocks[i].runs))
            return rt_fail_memory(error);
    }
    return RETREAD_OK;
}

static enum retread_status add_counts(struct retread_profile *profile, struct retread_flow *flow,
                                      struct retread_error *error)
{
    const struct retread_counts *counts;
    struct rt_functions functions = { 0 };
    struct rt_sites sites = { profile, &functions };

    RT_TRY(retread_flow_count(flow, &counts, error));
    enum retread_status status = count_blocks(&sites, counts, error);
    rt_sites_release(&sites);
    rt_functions_release(&functions);
    return status;
}

static enum retread_status add_stacks(struct retread_profile *profile, struct retread_flow *flow,
                                      const struct retread_calls_options *calls, struct retread_error *error)
{
    __attribute__((
        cleanup(rt_profile_collector_release))) struct rt_profile_collector collector = { profile };
    __attribute__((cleanup(rt_shard_stacks_release))) struct rt_shard_stacks stacks = { 0 };
    bool is_linked = profile->options.for_merger && flow->options.shard_count > 1 &&
                     profile->options.by != RETREAD_BY_MODULE;
    struct rt_pass_options options = { calls, profile->options.weight == RETREAD_WEIGHT_TIME,
                                       .divides_by_position = true,
                                       .shard_stacks = is_linked ? &stacks : NULL,
                                       .shard_stands_alone = profile->options.stands_alone };
    struct rt_view view;

    RT_REQUIRE(!profile->links && !(is_linked && profile->rows.count), error);
    collector.shard_stacks = options.shard_stacks;
    if (!rt_profile_collector_open(&collector, flow, &view))
        return rt_fail_memory(error);
    RT_TRY(rt_pass_run(flow, &options, &view, 1, error));
    RT_TRY(rt_profile_collector_finish(&collector, flow, error));
    profile->has_stacks_of_flow = true;
    if (!stacks.segments.count && !stacks.has_last_frames)
        return RETREAD_OK;

    struct rt_functions *functions = rt_pass_functions(flow);
    return functions && rt_shard_stacks_finish(&stacks) && rt_profile_link(profile, functions, &stacks)
               ? RETREAD_OK
               : rt_fail_memory(error);
}

enum retread_status retread_profile_add_flow(struct retread_profile *profile,
                                             const struct retread_recording *recording,
                                             struct retread_flow *flow,
                                             const struct retread_calls_options *calls,
                                             struct retread_error *error)
{
    RT_REQUIRE(profile && recording && flow && profile->options.weight != RETREAD_WEIGHT_SAMPLES, error);
    bool by_time = profile->options.weight == RETREAD_WEIGHT_TIME;
    enum retread_status status = profile->options.detail == RETREAD_PROFILE_FLAT && !by_time
                                     ? add_counts(profile, flow, error)
                                     : add_stacks(profile, flow, calls, error);

    profile->is_sorted = false;
    if (!status && by_time && retread_flow_kept_something(flow) && !retread_flow_is_timed(flow))
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "the trace has no timing packets, so there is no time to profile; use --weight "
                       "instructions, or record with tsc=1");
    return status ?: retread_image_check(retread_recording_image(recording), error);
}

static struct rt_sites *sample_sites(struct retread_profile *profile)
{
    if (!profile->sample_sites) {
        struct rt_functions *functions = rt_arena_alloc(&profile->texts.arena, sizeof *functions);
        profile->sample_sites =
            functions ? rt_arena_alloc(&profile->texts.arena, sizeof(struct rt_sites)) : NULL;
        if (profile->sample_sites)
            *profile->sample_sites = (struct rt_sites){ profile, functions };
    }
    return profile->sample_sites;
}

enum retread_status retread_profile_add_stack(struct retread_profile *profile,
                                              const struct retread_location *frames, size_t count,
                                              uint64_t weight, struct retread_error *error)
{
    RT_REQUIRE(profile && frames && count, error);
    struct rt_sites *sites = sample_sites(profile);
    uint32_t node = 0;

    profile->is_sorted = false;
    for (size_t i = profile->options.detail == RETREAD_PROFILE_FLAT ? 1 : count; i--;) {
        const struct rt_extent *extent =
            sites ? rt_functions_find(sites->functions, frames[i].binary, frames[i].offset) : NULL;
        uint32_t site = extent ? rt_site_at(sites, extent->function, frames[i].offset) : 0;
        if (!site || !(node = rt_site_path(sites, site, &profile->paths, node)))
            return rt_fail_memory(error);
    }
    profile->paths.nodes.items[node].self += weight;
    return RETREAD_OK;
}

bool rt_profile_add_rows(struct retread_profile *profile, const struct retread_profile *other, uint32_t *rows)
{
    bool drops_lines = profile->options.by != other->options.by;

    profile->is_sorted = false;
    profile->emulated |= other->emulated;
    for (size_t i = 0; i < other->rows.count; i++) {
        struct retread_profile_row row = other->rows.items[i];
        if (rows[i] == RETREAD_NO_PARENT)
            continue;
        row.file = drops_lines ? "" : row.file;
        row.line = drops_lines ? 0 : row.line;
        if (!rt_profile_detailed_row(profile, &row, other->details.items[i], &rows[i]))
            return false;
        profile->rows.items[rows[i]].self += row.self;
        profile->rows.items[rows[i]].total += row.total;
        profile->rows.items[rows[i]].calls += row.calls;
    }
    return true;
}

enum retread_status retread_profile_merge(struct retread_profile *profile,
                                          const struct retread_profile *other, struct retread_error *error)
{
    RT_REQUIRE(profile && other && profile != other && !profile->links && !other->links, error);
    const struct retread_profile_options *ours = &profile->options, *theirs = &other->options;
    bool drops_lines = ours->by == RETREAD_BY_FUNCTION && theirs->by == RETREAD_BY_LINE;
    bool drops_stacks = ours->detail == RETREAD_PROFILE_TOTALS && theirs->detail == RETREAD_PROFILE_STACKS;

    if ((ours->detail != theirs->detail && !drops_stacks) || (ours->by != theirs->by && !drops_lines) ||
        ours->weight != theirs->weight || ours->inlined != theirs->inlined)
        return rt_fail(error, RETREAD_ERR_MISMATCH,
                       "the profiles differ in their weight, their rows or their detail; make them with the "
                       "same options");
    RT_AUTO_FREE uint32_t *rows = calloc(other->rows.count + 1, sizeof *rows);
    RT_AUTO_FREE uint32_t *places = calloc(other->paths.nodes.count, sizeof *places);
    if (!rows || !places || !rt_profile_add_rows(profile, other, rows))
        return rt_fail_memory(error);
    for (size_t i = 1; i < other->edges.count; i++) {
        struct rt_call_edge edge = other->edges.items[i];
        uint32_t index = rt_profile_edge(
            profile, edge.caller == RETREAD_NO_PARENT ? edge.caller : rows[edge.caller], rows[edge.callee]);
        if (!index)
            return rt_fail_memory(error);
        profile->edges.items[index].calls += edge.calls;
        profile->edges.items[index].total += edge.total;
    }
    return rt_paths_add(&profile->paths, &other->paths, places, rows, 0) ? RETREAD_OK : rt_fail_memory(error);
}
