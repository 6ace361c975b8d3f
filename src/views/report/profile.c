#include "views/report/profile.h"

#include "base/error.h"
#include "views/report/cutoff.h"

enum { MOST_PATHS = 100000, MOST_LEVELS = 1000 };

struct entry {
    uint32_t function, depth;
    uint64_t self, total, calls;
};

typedef RT_ARRAY(struct entry) entries;

enum retread_status rt_report_profiles_add(struct rt_report_profiles *profiles, enum retread_weight weight,
                                           struct retread_error *error)
{
    struct retread_profile_options paths = { sizeof paths, RETREAD_PROFILE_STACKS, RETREAD_BY_FUNCTION,
                                             weight };
    struct retread_profile_options lines = { sizeof lines, RETREAD_PROFILE_FLAT, RETREAD_BY_LINE, weight };
    struct rt_weighed_profiles *added = &profiles->items[profiles->count++];

    added->weight = weight;
    return retread_profile_create(&paths, &added->paths, error)
               ?: retread_profile_create(&lines, &added->lines, error);
}

void rt_report_profiles_release(struct rt_report_profiles *profiles)
{
    for (size_t i = 0; i < profiles->count; i++) {
        retread_profile_destroy(profiles->items[i].paths);
        retread_profile_destroy(profiles->items[i].lines);
    }
    *profiles = (struct rt_report_profiles){ 0 };
}

const char *rt_weight_key(enum retread_weight weight)
{
    return weight == RETREAD_WEIGHT_TIME      ? "time"
           : weight == RETREAD_WEIGHT_SAMPLES ? "samples"
                                              : "instructions";
}

static void write_weights(const entries *list, struct rt_report_output *output)
{
    RT_WRITE_FIELD(output, list, function);
    RT_WRITE_FIELD(output, list, self);
    RT_WRITE_FIELD(output, list, total);
    RT_WRITE_FIELD(output, list, calls);
}

static enum retread_status write_rows(struct retread_profile *profile, struct rt_report_names *names,
                                      entries *table, struct rt_report_output *output,
                                      struct retread_error *error)
{
    const struct retread_profile_row *rows;
    size_t count;

    RT_TRY(retread_profile_rows(profile, &rows, &count, error));
    for (size_t i = 0; i < count; i++) {
        struct entry entry = { 0, 0, rows[i].self, rows[i].total, rows[i].calls };
        if (!rt_report_name(names, rows[i].name, rows[i].linker_name, rows[i].path, NULL, &entry.function) ||
            !RT_PUSH(table, entry))
            return rt_fail_memory(error);
    }
    rt_json_begin_object(&output->json, "rows");
    write_weights(table, output);
    rt_json_end_object(&output->json);
    return RETREAD_OK;
}

/* No path weighs more than its parent, so the heaviest ones are still a tree. */
static enum retread_status write_tree(struct retread_profile *profile, const entries *table, entries *tree,
                                      struct rt_report_output *output, struct retread_error *error)
{
    struct rt_cutoff cutoff = { 0 };
    const struct retread_profile_node *nodes;
    size_t count;

    RT_TRY(retread_profile_tree(profile, MOST_LEVELS, &nodes, &count, error));
    for (size_t i = 0; i < count; i++)
        rt_cutoff_add(&cutoff, rt_log_rank(nodes[i].total, RT_CUTOFF_BITS), MOST_PATHS, RT_CUTOFF_RANKS);
    uint64_t least = rt_log_rank_start(cutoff.least, RT_CUTOFF_BITS);
    for (size_t i = 0; i < count && table->count; i++) {
        const struct retread_profile_node *node = &nodes[i];
        struct entry entry = { table->items[node->row].function, node->depth, node->self, node->total,
                               node->calls };
        if (node->total >= least && !RT_PUSH(tree, entry))
            return rt_fail_memory(error);
    }
    rt_json_begin_object(&output->json, "tree");
    write_weights(tree, output);
    RT_WRITE_FIELD(output, tree, depth);
    rt_json_unsigned(&output->json, "least", least);
    rt_json_unsigned(&output->json, "levels", MOST_LEVELS);
    rt_json_end_object(&output->json);
    return RETREAD_OK;
}

enum retread_status rt_report_profiles_write(const struct rt_report_profiles *profiles,
                                             struct rt_report_names *names, struct rt_quoting quoting,
                                             struct rt_report_output *output, struct retread_error *error)
{
    struct rt_source_files sources = { quoting.folder };
    enum retread_status status = RETREAD_OK;

    for (size_t i = 0; i < profiles->count && !status; i++) {
        const struct rt_weighed_profiles *own = &profiles->items[i];
        entries table = { 0 }, tree = { 0 };
        rt_json_begin_object(&output->json, rt_weight_key(own->weight));
        status = write_rows(own->paths, names, &table, output, error)
            ?: write_tree(own->paths, &table, &tree, output, error)
            ?: rt_report_write_lines(own->lines, names, quoting.is_wanted ? &sources : NULL, &output->json, error);
        rt_json_end_object(&output->json);
        RT_RELEASE(&table);
        RT_RELEASE(&tree);
    }
    rt_source_files_release(&sources);
    return status;
}
