/*
 * Which source lines of two builds are the same. The old source is seldom at hand, so this goes by the lines
 * that ran: those of one function and file move together, except that an edit within the function moves its
 * last lines further than its first.
 */
#include "views/diff/diff.h"

#include "base/util.h"

/* The items of one function and file, in order of line. */
struct group {
    struct rt_diff_item *items;
    size_t count;
};

static int compare_groups(const struct rt_diff_item *a, const struct rt_diff_item *b)
{
    return RT_ORDER((uintptr_t)a->module, (uintptr_t)b->module)
        ?: RT_ORDER((uintptr_t)a->name, (uintptr_t)b->name)
        ?: RT_ORDER((uintptr_t)a->file, (uintptr_t)b->file);
}

static int compare_items(const void *left, const void *right)
{
    const struct rt_diff_item *a = left, *b = right;
    return compare_groups(a, b) ?: RT_ORDER(a->line, b->line) ?: RT_ORDER(a->index, b->index);
}

static struct group group_at(const struct rt_diff_side *side, size_t first)
{
    struct group group = { side->items.items + first, 1 };

    while (first + group.count < side->items.count && !compare_groups(group.items, &group.items[group.count]))
        group.count++;
    return group;
}

/* How many lines meet if BEFORE's are moved so far. Two that also have the same weight count double. */
static size_t agreement(struct group before, struct group after, int64_t shift)
{
    size_t score = 0;

    for (size_t i = 0, j = 0; i < before.count && j < after.count;) {
        int order = RT_ORDER(before.items[i].line + shift, after.items[j].line);
        score += order ? 0 : 1 + (before.items[i].row->self == after.items[j].row->self);
        i += order <= 0;
        j += order >= 0;
    }
    return score;
}

static void align(struct group before, struct group after)
{
    int64_t front = after.items[0].line - before.items[0].line;
    int64_t back = after.items[after.count - 1].line - before.items[before.count - 1].line;
    size_t moved = before.count, matched = after.count;

    if (agreement(before, after, 0) >= agreement(before, after, front))
        front = 0;
    /* The lines after an edit are known by their unchanged weights. */
    while (back != front && moved > 1 && matched > 1 &&
           before.items[moved - 1].line + back == after.items[matched - 1].line &&
           before.items[moved - 1].row->self == after.items[matched - 1].row->self) {
        moved--;
        matched--;
    }
    int64_t first_taken = matched < after.count ? after.items[matched].line : INT64_MAX;
    for (size_t i = 0; i < before.count; i++) {
        int64_t line = before.items[i].line + (i < moved ? front : back);
        /* A line that was deleted must not meet the one that has its number now. No line of AFTER is
         * negative. */
        before.items[i].line = i < moved && line >= first_taken ? -before.items[i].line : line;
    }
}

void rt_align_lines(struct rt_diff_side sides[RETREAD_SIDES])
{
    RT_SORT(&sides[RETREAD_BEFORE].items, compare_items);
    RT_SORT(&sides[RETREAD_AFTER].items, compare_items);
    for (size_t i = 0, j = 0;
         i < sides[RETREAD_BEFORE].items.count && j < sides[RETREAD_AFTER].items.count;) {
        int order =
            compare_groups(&sides[RETREAD_BEFORE].items.items[i], &sides[RETREAD_AFTER].items.items[j]);
        if (order) {
            ++*(order < 0 ? &i : &j);
            continue;
        }
        struct group before = group_at(&sides[RETREAD_BEFORE], i), after = group_at(&sides[RETREAD_AFTER], j);
        const char *build_id = before.items->row->build_id;
        if (!*build_id || strcmp(build_id, after.items->row->build_id) != 0)
            align(before, after);
        i += before.count;
        j += after.count;
    }
}
