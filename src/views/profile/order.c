/* Reading a profile: its rows and paths, in an order that does not depend on how it was put together. */
#include "views/profile/profile.h"

#include "base/error.h"
#include "base/writer.h"
#include "image/demangle.h"

/* Inlined rows, grouped by module, name and the start of the qualifier. */
struct inlined_groups {
    struct rt_interner keys;
    RT_ARRAY(const char *) qualifiers; /* by group: the one that all its rows have, or NULL if they differ */
    bool out_of_memory;
};

/* Puts the row into its group. Gives whether all rows there so far are of one function. */
static bool is_alone(struct inlined_groups *groups, const struct retread_profile_row *row,
                     const char *qualifier, size_t length)
{
    uint64_t key[] = { (uintptr_t)row->linker_name, (uintptr_t)row->path, rt_hash_bytes(qualifier, length) };
    uint32_t group;

    if (groups->out_of_memory || !rt_intern(&groups->keys, key, sizeof key, &group) ||
        (group == groups->qualifiers.count && !RT_PUSH(&groups->qualifiers, qualifier))) {
        groups->out_of_memory = true;
        return true;
    }
    if (groups->qualifiers.items[group] != qualifier)
        groups->qualifiers.items[group] = NULL;
    return groups->qualifiers.items[group];
}

/* How much of an inlined row's "@FILE:LINE" tells it from the other rows: none, the file, or all. */
static size_t needed_length(struct inlined_groups *groups, const struct retread_profile_row *row,
                            const char *qualifier)
{
    const char *colon = strrchr(qualifier, ':');
    size_t file_length = colon ? (size_t)(colon - qualifier) : 0;
    bool name_is_enough = is_alone(groups, row, qualifier, 0);
    bool file_is_enough = is_alone(groups, row, qualifier, file_length);

    return name_is_enough ? 0 : file_is_enough ? file_length : strlen(qualifier);
}

/* Appends each row's qualifier to its linker name. */
static bool qualify_names(struct retread_profile *profile, struct retread_profile_row *rows)
{
    const struct rt_row_details *details = profile->details.items;
    RT_AUTO_WRITER struct rt_writer name = { 0 };
    struct inlined_groups groups = { 0 };
    bool fits = true;

    for (size_t i = 0; i < profile->rows.count; i++)
        if (rows[i].inlined)
            needed_length(&groups, &rows[i], details[i].qualifier);
    for (size_t i = 0; fits && i < profile->rows.count; i++) {
        const char *qualifier = details[i].qualifier;
        size_t length = rows[i].inlined ? needed_length(&groups, &rows[i], qualifier) : strlen(qualifier);
        if (!length)
            continue;
        name.next = name.start;
        rt_write_string(&name, rows[i].linker_name);
        rt_write(&name, qualifier, length);
        fits = !name.failure &&
               (rows[i].linker_name = rt_intern_text(&profile->texts, name.start, rt_writer_size(&name)));
    }
    rt_interner_release(&groups.keys);
    RT_RELEASE(&groups.qualifiers);
    return fits && !groups.out_of_memory;
}

static int compare_rows(const void *left, const void *right)
{
    const struct retread_profile_row *a = *(const struct retread_profile_row *const *)left;
    const struct retread_profile_row *b = *(const struct retread_profile_row *const *)right;

    if (a->self != b->self)
        return RT_ORDER(b->self, a->self);
    int by_name = strcmp(a->linker_name, b->linker_name) ?: strcmp(a->path, b->path);
    int by_line = strcmp(a->file, b->file) ?: RT_ORDER(a->line, b->line);
    return by_name ?: strcmp(a->build_id, b->build_id) ?: by_line ?: RT_ORDER(a->inlined, b->inlined);
}

static bool sort_rows(struct retread_profile *profile)
{
    bool flat = profile->options.detail == RETREAD_PROFILE_FLAT;
    size_t count = profile->rows.count, kept = 0;
    RT_AUTO_FREE struct retread_profile_row *whole = calloc(count + 1, sizeof *whole);
    RT_AUTO_FREE struct retread_profile_row **order = calloc(count + 1, sizeof *order);

    if (!whole || !order || !RT_RESERVE(&profile->sorted, count) || !RT_EXTEND(&profile->ranks, count) ||
        !RT_EXTEND(&profile->sorted_folded_names, count))
        return false;
    for (size_t i = 0; i < count; i++)
        whole[i] = profile->rows.items[i];
    RT_EACH (edge, &profile->edges)
        whole[edge->callee].calls += edge->calls;
    if (!rt_paths_add_to_rows(&profile->paths, whole, count) || !qualify_names(profile, whole))
        return false;
    for (size_t i = 0; i < count; i++)
        if (whole[i].self || !flat)
            order[kept++] = &whole[i];
    qsort(order, kept, sizeof *order, compare_rows);

    profile->total = profile->named = 0;
    for (size_t rank = 0; rank < kept; rank++) {
        struct retread_profile_row *row = order[rank];
        if (flat)
            row->total = row->calls = 0;
        profile->sorted.items[rank] = *row;
        profile->sorted_folded_names.items[rank] = profile->details.items[row - whole].folded_names;
        profile->ranks.items[row - whole] = rank;
        profile->total += row->self;
    }
    profile->sorted.count = kept;
    return profile->is_sorted = true;
}

enum retread_status rt_profile_sort(struct retread_profile *profile, size_t named,
                                    struct retread_error *error)
{
    if (profile->links)
        return rt_fail(error, RETREAD_ERR_ARGUMENT,
                       "a profile with `for_merger` can only be written as a shard");
    if (!profile->is_sorted && !sort_rows(profile))
        return rt_fail_memory(error);
    for (; profile->named < RT_MIN(named, profile->sorted.count); profile->named++) {
        struct retread_profile_row *row = &profile->sorted.items[profile->named];
        if (profile->options.by == RETREAD_BY_MODULE)
            row->linker_name = row->name = row->module;
        else if (!(row->name = rt_demangled_copy(row->linker_name, &profile->texts.arena)))
            return rt_fail_memory(error);
    }
    return RETREAD_OK;
}

enum retread_status retread_profile_rows(struct retread_profile *profile,
                                         const struct retread_profile_row **rows, size_t *count,
                                         struct retread_error *error)
{
    RT_REQUIRE(profile && rows && count, error);
    RT_TRY(rt_profile_sort(profile, SIZE_MAX, error));
    *rows = profile->sorted.items;
    *count = profile->sorted.count;
    return RETREAD_OK;
}

static bool is_deeper(const struct rt_paths *paths, uint32_t levels)
{
    RT_EACH (node, &paths->nodes)
        if (node->depth > levels)
            return true;
    return false;
}

static bool list_paths(struct retread_profile *profile, uint32_t levels)
{
    if (!levels || !is_deeper(&profile->paths, levels))
        return rt_paths_list(&profile->paths, profile->ranks.items, &profile->nodes);

    RT_AUTO_FREE uint32_t *places = calloc(profile->paths.nodes.count, sizeof *places);
    struct rt_paths shallow = { 0 };
    uint32_t root;
    bool listed = places && rt_paths_add_root(&shallow, &root) &&
                  rt_paths_add(&shallow, &profile->paths, places, NULL, levels) &&
                  rt_paths_list(&shallow, profile->ranks.items, &profile->nodes);
    rt_paths_release(&shallow);
    return listed;
}

static bool list_rows(struct retread_profile *profile)
{
    profile->nodes.count = 0;
    for (uint32_t i = 0; i < profile->sorted.count && profile->sorted.items[i].self; i++) {
        const struct retread_profile_row *row = &profile->sorted.items[i];
        struct retread_profile_node node = { RETREAD_NO_PARENT, i, 0, row->self, row->self, row->calls };
        if (!RT_PUSH(&profile->nodes, node))
            return false;
    }
    return true;
}

enum retread_status retread_profile_tree(struct retread_profile *profile, uint32_t levels,
                                         const struct retread_profile_node **nodes, size_t *count,
                                         struct retread_error *error)
{
    RT_REQUIRE(profile && nodes && count, error);
    RT_TRY(rt_profile_sort(profile, SIZE_MAX, error));
    if (!(profile->options.detail == RETREAD_PROFILE_STACKS ? list_paths(profile, levels)
                                                            : list_rows(profile)))
        return rt_fail_memory(error);
    *nodes = profile->nodes.items;
    *count = profile->nodes.count;
    return RETREAD_OK;
}
