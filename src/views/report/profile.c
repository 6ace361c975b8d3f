/* A report's table of functions and its flame graph, for one weight. */
#include "views/report/report.h"

#include "base/error.h"
#include "base/util.h"

#include <inttypes.h>

enum { MOST_PATHS = 100000, MOST_LEVELS = 1000 };

struct entry {
    uint32_t function, depth;
    uint64_t self, total, calls;
};

typedef RT_ARRAY(struct entry) entries;

enum retread_status rt_report_profiles_create(struct rt_report_profiles *profiles, enum retread_weight weight,
                                              struct retread_error *error)
{
    struct retread_profile_options paths = { sizeof paths, RETREAD_PROFILE_STACKS, RETREAD_BY_FUNCTION,
                                             weight };
    struct retread_profile_options lines = { sizeof lines, RETREAD_PROFILE_FLAT, RETREAD_BY_LINE, weight };

    *profiles = (struct rt_report_profiles){ weight };
    return retread_profile_create(&paths, &profiles->paths, error)
               ?: retread_profile_create(&lines, &profiles->lines, error);
}

void rt_report_profiles_destroy(struct rt_report_profiles *profiles)
{
    retread_profile_destroy(profiles->paths);
    retread_profile_destroy(profiles->lines);
}

static void write_weights(struct rt_report *report, const entries *list)
{
    RT_REPORT_COLUMN(report, list, function);
    RT_REPORT_COLUMN(report, list, self);
    RT_REPORT_COLUMN(report, list, total);
    RT_REPORT_COLUMN(report, list, calls);
}

static enum retread_status write_rows(struct rt_report *report, struct retread_profile *profile,
                                      entries *table, struct retread_error *error)
{
    const struct retread_profile_row *rows;
    size_t count;

    RT_TRY(retread_profile_rows(profile, &rows, &count, error));
    for (size_t i = 0; i < count; i++) {
        struct entry entry = { 0, 0, rows[i].self, rows[i].total, rows[i].calls };
        if (!rt_report_function(report, rows[i].name, rows[i].linker_name, rows[i].path, &entry.function) ||
            !RT_PUSH(table, entry))
            return rt_fail_memory(error);
    }
    fputs("\"rows\":{", report->json);
    write_weights(report, table);
    fprintf(report->json, "\"count\":%zu},", count);
    return RETREAD_OK;
}

/* No path weighs more than its parent, so the heaviest ones are still a tree. */
static enum retread_status write_tree(struct rt_report *report, struct retread_profile *profile,
                                      const entries *table, entries *tree, struct retread_error *error)
{
    struct rt_cutoff cutoff = { MOST_PATHS };
    const struct retread_profile_node *nodes;
    size_t count;

    RT_TRY(retread_profile_tree(profile, MOST_LEVELS, &nodes, &count, error));
    for (size_t i = 0; i < count; i++)
        rt_cutoff_add(&cutoff, nodes[i].total);
    for (size_t i = 0; i < count && table->count; i++) {
        const struct retread_profile_node *node = &nodes[i];
        struct entry entry = { table->items[node->row].function, node->depth, node->self, node->total,
                               node->calls };
        if (node->total >= cutoff.least && !RT_PUSH(tree, entry))
            return rt_fail_memory(error);
    }
    fputs("\"tree\":{", report->json);
    write_weights(report, tree);
    RT_REPORT_COLUMN(report, tree, depth);
    fprintf(report->json, "\"least\":%" PRIu64 ",\"levels\":%d},", cutoff.least, MOST_LEVELS);
    return RETREAD_OK;
}

enum retread_status rt_report_write_profiles(struct rt_report *report,
                                             const struct rt_report_profiles *profiles,
                                             struct retread_error *error)
{
    static const char *const keys[] = { [RETREAD_WEIGHT_INSTRUCTIONS] = "instructions",
                                        [RETREAD_WEIGHT_TIME] = "time",
                                        [RETREAD_WEIGHT_SAMPLES] = "samples" };
    entries table = { 0 }, tree = { 0 };

    fprintf(report->json, "\"%s\":{", keys[profiles->weight]);
    enum retread_status status = write_rows(report, profiles->paths, &table, error)
        ?: write_tree(report, profiles->paths, &table, &tree, error)
        ?: rt_report_write_lines(report, profiles->lines, error);
    fputs("},", report->json);
    RT_RELEASE(&table);
    RT_RELEASE(&tree);
    return status;
}
