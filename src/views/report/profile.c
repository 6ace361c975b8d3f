/* The table of functions and the flame graph. */
#include "views/report/profile.h"

#include "views/report/cutoff.h"

enum { MOST_PATHS = 100000, MOST_LEVELS = 1000 };

void rt_report_profile_release(struct rt_report_profile *profile)
{
    rt_weighed_paths_release(&profile->paths);
    RT_RELEASE(&profile->code);
    RT_RELEASE(&profile->lines);
}

bool rt_report_profile_finish(struct rt_report_profile *profile, struct rt_functions *functions,
                              struct rt_function_numbers *numbers)
{
    struct rt_weighed_paths *paths = &profile->paths;
    rt_function_set seen = { 0 };
    bool fits = rt_weighed_paths_start(paths);

    free(RT_TAKE(paths->slots));
    for (size_t node = 1; fits && node < paths->nodes.count; node++)
        fits = rt_function_set_add(&seen, paths->nodes.items[node].function);
    fits = fits && rt_function_numbers_add_all(numbers, functions, &seen);
    for (size_t node = 1; fits && node < paths->nodes.count; node++)
        paths->nodes.items[node].function = numbers->by_id.items[paths->nodes.items[node].function] - 1;
    RT_RELEASE(&seen);
    return fits;
}

const char *rt_report_profile_key(const struct rt_report_profile *profile, size_t weight)
{
    if (weight == RT_BY_TIME)
        return profile->is_timed ? "time" : NULL;
    return profile->is_sampled ? "samples" : "instructions";
}

struct entry {
    uint32_t function, depth;
    uint32_t size; /* of a path: the number of entries from it to its last descendant */
    uint64_t self[RT_WEIGHTS], total[RT_WEIGHTS], calls;
};

typedef RT_ARRAY(struct entry) entries;

/* The nodes below the root in order of function, by a counting sort. */
static uint32_t *sort_by_function(const struct rt_weighed_paths *paths)
{
    const struct rt_weighed_path *nodes = paths->nodes.items;
    size_t count = paths->nodes.count, function_count = 0;

    for (size_t i = 1; i < count; i++)
        function_count = RT_MAX(function_count, (size_t)nodes[i].function + 1);
    RT_AUTO_FREE uint32_t *starts = calloc(function_count + 1, sizeof *starts);
    uint32_t *order = starts ? calloc(count, sizeof *order) : NULL;
    for (size_t i = 1; order && i < count; i++)
        starts[nodes[i].function + 1]++;
    for (size_t function = 0; order && function < function_count; function++)
        starts[function + 1] += starts[function];
    for (size_t i = 1; order && i < count; i++)
        order[starts[nodes[i].function]++] = i;
    return order;
}

/* Depth first, from the root, with siblings by function: an order that does not depend on that of the nodes.
 */
static bool list_paths(const struct rt_weighed_paths *paths, entries *list)
{
    const struct rt_weighed_path *nodes = paths->nodes.items;
    size_t count = paths->nodes.count;
    RT_AUTO_FREE uint32_t *order = sort_by_function(paths);
    RT_AUTO_FREE struct {
        uint32_t size, placed, place;
    } *of = calloc(count, sizeof *of);

    if (!order || !of || !RT_EXTEND(list, count))
        return false;
    for (size_t i = count; --i;)
        of[nodes[i].parent].size += ++of[i].size;
    for (size_t i = 0; i + 1 < count; i++) {
        of[order[i]].place = 1 + of[nodes[order[i]].parent].placed;
        of[nodes[order[i]].parent].placed += of[order[i]].size;
    }
    list->items[0].depth = -1;
    for (size_t i = 1; i < count; i++) {
        const struct rt_weighed_path *node = &nodes[i];
        uint32_t parent = of[node->parent].place;
        list->items[of[i].place += parent] = (struct entry){ node->function,
                                                             list->items[parent].depth + 1,
                                                             of[i].size,
                                                             { node->self[0], node->self[1] },
                                                             { node->self[0], node->self[1] },
                                                             node->calls };
    }
    for (size_t i = count; --i;)
        for (size_t weight = 0; weight < RT_WEIGHTS; weight++)
            list->items[of[nodes[i].parent].place].total[weight] += list->items[of[i].place].total[weight];
    return true;
}

/* By function. Recursion counts once towards a total, so `size` is where the last path that counted ends. */
static bool sum_functions(const entries *list, entries *rows, uint32_t *levels)
{
    size_t count = 0;

    for (size_t i = 1; i < list->count; i++) {
        const struct entry *path = &list->items[i];
        if (!RT_EXTEND(rows, (size_t)path->function + 1))
            return false;
        struct entry *row = &rows->items[path->function];
        for (size_t weight = 0; weight < RT_WEIGHTS; weight++) {
            row->self[weight] += path->self[weight];
            row->total[weight] += i >= row->size ? path->total[weight] : 0;
        }
        row->function = path->function;
        row->calls += path->calls;
        row->size = RT_MAX(row->size, i + path->size);
        *levels = RT_MAX(*levels, path->depth + 1);
    }
    RT_EACH (row, rows)
        if (row->size)
            rows->items[count++] = *row;
    rows->count = count;
    return true;
}

static void write_rows(const entries *rows, size_t weight, struct rt_report_output *output)
{
    rt_json_begin_object(&output->json, "rows");
    RT_WRITE_FIELD(output, rows, function);
    RT_WRITE_COLUMN(output, "self", i, rows->count, rows->items[i].self[weight]);
    RT_WRITE_COLUMN(output, "total", i, rows->count, rows->items[i].total[weight]);
    RT_WRITE_FIELD(output, rows, calls);
    rt_json_end_object(&output->json);
}

/* No path weighs more than its parent, so the heaviest ones are still a tree. */
static void write_tree(const entries *list, size_t weight, struct rt_report_output *output)
{
    struct rt_cutoff cutoff = { 0 };
    RT_ARRAY(const struct entry *) kept = { 0 };

    for (size_t i = 1; i < list->count; i++)
        rt_cutoff_add(&cutoff, rt_log_rank(list->items[i].total[weight], RT_CUTOFF_BITS), MOST_PATHS,
                      RT_CUTOFF_RANKS);
    uint64_t least = rt_log_rank_start(cutoff.least, RT_CUTOFF_BITS);
    for (size_t i = 1; i < list->count; i++)
        if (list->items[i].total[weight] >= least)
            rt_writer_require(&output->json, RT_PUSH(&kept, &list->items[i]));

    rt_json_begin_object(&output->json, "tree");
    RT_WRITE_COLUMN(output, "function", i, kept.count, kept.items[i]->function);
    RT_WRITE_COLUMN(output, "depth", i, kept.count, kept.items[i]->depth);
    RT_WRITE_COLUMN(output, "self", i, kept.count, kept.items[i]->self[weight]);
    RT_WRITE_COLUMN(output, "total", i, kept.count, kept.items[i]->total[weight]);
    RT_WRITE_COLUMN(output, "calls", i, kept.count, kept.items[i]->calls);
    rt_json_unsigned(&output->json, "least", least);
    rt_json_unsigned(&output->json, "levels", MOST_LEVELS);
    rt_json_end_object(&output->json);
    RT_RELEASE(&kept);
}

void rt_report_write_paths(const struct rt_report_profile *profile, struct rt_report_output *output)
{
    struct rt_weighed_paths shallow = { 0 };
    entries list = { 0 }, rows = { 0 };
    uint32_t levels = 0;
    bool fits = list_paths(&profile->paths, &list) && sum_functions(&list, &rows, &levels);

    if (fits && levels > MOST_LEVELS) {
        list.count = 0;
        fits = rt_weighed_paths_add(&shallow, &profile->paths, MOST_LEVELS) && list_paths(&shallow, &list);
    }
    rt_json_begin_object(&output->json, "paths");
    for (size_t weight = 0; weight < RT_WEIGHTS && rt_writer_require(&output->json, fits) &&
                            rt_report_profile_key(profile, weight);
         weight++) {
        rt_json_begin_object(&output->json, rt_report_profile_key(profile, weight));
        write_rows(&rows, weight, output);
        write_tree(&list, weight, output);
        rt_json_end_object(&output->json);
    }
    rt_json_end_object(&output->json);
    rt_weighed_paths_release(&shallow);
    RT_RELEASE(&list);
    RT_RELEASE(&rows);
}
