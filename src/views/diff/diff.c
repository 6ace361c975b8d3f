/* Sets the rows or the call paths of two profiles side by side. */
#include "views/diff/diff.h"

#include "base/error.h"
#include "base/util.h"
#include "views/profile/profile.h"
#include "views/profile/write.h"

struct joiner {
    struct retread_diff *diff;
    struct retread_profile *profiles[RETREAD_SIDES];
    struct rt_diff_side sides[RETREAD_SIDES];
    struct rt_interner keys;
    RT_ARRAY(struct retread_diff_row) frames;   /* what both sides' rows come to */
    RT_ARRAY(uint32_t) frame_of[RETREAD_SIDES]; /* by a profile's row */
    struct rt_map paths;                        /* by caller and frame, to an index + 1 */
    RT_ARRAY(uint32_t) callers;                 /* by path: an index + 1, or 0 */
};

static void add_weights(struct retread_diff_row *row, int side, uint64_t self, uint64_t total, uint64_t calls)
{
    row->self[side] += self;
    row->total[side] += total;
    row->calls[side] += calls;
}

static const char *keep(struct retread_diff *diff, const char *text)
{
    return rt_intern_text(&diff->texts, text, strlen(text));
}

static bool add_item(struct joiner *joiner, int side, const struct rt_diff_item *item)
{
    const struct retread_profile_row *row = item->row;
    const uintptr_t key[] = { (uintptr_t)item->module, (uintptr_t)item->name, (uintptr_t)item->file,
                              item->line, row->inlined };
    uint32_t index;

    if (!rt_intern(&joiner->keys, key, sizeof key, &index) || !RT_EXTEND(&joiner->frames, (size_t)index + 1))
        return false;
    joiner->frame_of[side].items[item->index] = index;

    struct retread_diff_row *frame = &joiner->frames.items[index];
    /* Rows that were joined may enclose each other, as a function does the part that was split off it. */
    frame->total[side] = RT_MAX(frame->total[side], row->total);
    add_weights(frame, side, row->self, 0, row->calls);
    frame->total[side] = RT_MAX(frame->total[side], row->total ? frame->self[side] : 0);
    frame->name = *item->name == '+' ? keep(joiner->diff, row->name) : item->name;
    frame->module = item->module;
    frame->file = keep(joiner->diff, row->file);
    frame->line[side] = row->line;
    frame->inlined = row->inlined;
    joiner->diff->result.total[side] += row->self;
    return frame->name && frame->file;
}

static bool add_frames(struct joiner *joiner, int side)
{
    if (!RT_EXTEND(&joiner->frame_of[side], joiner->sides[side].items.count))
        return false;
    RT_EACH (item, &joiner->sides[side].items)
        if (!add_item(joiner, side, item))
            return false;
    return true;
}

/* Gives the index + 1 of the path that leads from a caller's to a frame, or 0 when memory runs out. */
static uint32_t path_to(struct joiner *joiner, uint32_t caller, uint32_t frame)
{
    __auto_type rows = &joiner->diff->rows;
    uint64_t *path = rt_map_insert(&joiner->paths, (uint64_t)caller << 32 | frame);

    if (!path || *path)
        return path ? *path : 0;
    const struct retread_diff_row *like = &joiner->frames.items[frame];
    struct retread_diff_row row = {
        like->name, like->module, like->file, { like->line[0], like->line[1] }, like->inlined
    };
    if (RT_PUSH(&joiner->callers, caller) && RT_PUSH(rows, row))
        *path = rows->count;
    return *path;
}

static enum retread_status add_paths(struct joiner *joiner, int side, struct retread_error *error)
{
    const struct retread_profile_node *nodes;
    size_t count;

    RT_TRY(retread_profile_tree(joiner->profiles[side], RT_LONGEST_WRITTEN_PATH, &nodes, &count, error));
    RT_AUTO_FREE uint32_t *path_of = calloc(count + 1, sizeof *path_of);
    for (size_t i = 0; path_of && i < count; i++) {
        path_of[i] = path_to(joiner, nodes[i].parent == RETREAD_NO_PARENT ? 0 : path_of[nodes[i].parent],
                             joiner->frame_of[side].items[nodes[i].row]);
        if (!path_of[i])
            return rt_fail_memory(error);
        add_weights(&joiner->diff->rows.items[path_of[i] - 1], side, nodes[i].self, nodes[i].total,
                    nodes[i].calls);
    }
    return path_of ? RETREAD_OK : rt_fail_memory(error);
}

static int compare_rows(const void *left, const void *right)
{
    const struct retread_diff_row *a = *(const struct retread_diff_row *const *)left;
    const struct retread_diff_row *b = *(const struct retread_diff_row *const *)right;

    return RT_ORDER(rt_size_of_change(b->self), rt_size_of_change(a->self))
        ?: RT_ORDER(b->self[RETREAD_AFTER], a->self[RETREAD_AFTER])
        ?: strcmp(a->name, b->name)
        ?: strcmp(a->module, b->module)
        ?: strcmp(a->file, b->file)
        ?: memcmp(a->line, b->line, sizeof a->line)
        ?: RT_ORDER(a->inlined, b->inlined)
        ?: RT_ORDER(a, b);
}

static bool rank(struct retread_diff *diff)
{
    if (!RT_RESERVE(&diff->ranked, diff->rows.count))
        return false;
    RT_EACH (row, &diff->rows)
        diff->ranked.items[diff->ranked.count++] = row;
    RT_SORT(&diff->ranked, compare_rows);
    diff->result.rows = diff->ranked.items;
    diff->result.row_count = diff->ranked.count;
    return true;
}

static enum retread_status join(struct joiner *joiner, uint32_t flags, struct retread_error *error)
{
    struct retread_diff *diff = joiner->diff;

    RT_TRY(rt_match_names(diff, joiner->profiles, flags & RETREAD_DIFF_UNRELATED, joiner->sides, error));
    if (diff->options.by == RETREAD_BY_LINE)
        rt_align_lines(joiner->sides);
    if (!add_frames(joiner, RETREAD_BEFORE) || !add_frames(joiner, RETREAD_AFTER))
        return rt_fail_memory(error);
    if (diff->by_path) {
        RT_TRY(add_paths(joiner, RETREAD_BEFORE, error) ?: add_paths(joiner, RETREAD_AFTER, error));
        for (size_t i = 0; i < diff->rows.count; i++)
            if (joiner->callers.items[i])
                diff->rows.items[i].caller = &diff->rows.items[joiner->callers.items[i] - 1];
    } else {
        diff->rows.count = diff->rows.capacity = joiner->frames.count;
        diff->rows.items = RT_TAKE(joiner->frames.items);
    }
    return rank(diff) ? RETREAD_OK : rt_fail_memory(error);
}

static void release_joiner(struct joiner *joiner)
{
    for (int side = 0; side < RETREAD_SIDES; side++) {
        RT_RELEASE(&joiner->sides[side].items);
        RT_RELEASE(&joiner->frame_of[side]);
    }
    rt_interner_release(&joiner->keys);
    rt_map_release(&joiner->paths);
    RT_RELEASE(&joiner->frames);
    RT_RELEASE(&joiner->callers);
}

enum retread_status retread_diff_create(struct retread_profile *before, struct retread_profile *after,
                                        const struct retread_diff_options *options,
                                        struct retread_diff **diff, struct retread_error *error)
{
    struct retread_diff_options ours;

    RT_REQUIRE(before && after && diff, error);
    *diff = NULL;
    RT_TRY(rt_copy_options(&ours, sizeof ours, options, error));
    const struct retread_profile_options *a = &before->options, *b = &after->options;
    RT_REQUIRE(a->detail == b->detail && a->by == b->by && a->weight == b->weight && a->inlined == b->inlined,
               error);
    RT_REQUIRE(!(ours.flags & RETREAD_DIFF_BY_PATH) || a->detail == RETREAD_PROFILE_STACKS, error);

    struct joiner joiner = { calloc(1, sizeof *joiner.diff), { before, after } };
    if (!joiner.diff)
        return rt_fail_memory(error);
    joiner.diff->options = *a;
    joiner.diff->by_path = ours.flags & RETREAD_DIFF_BY_PATH;
    joiner.diff->emulated = before->emulated || after->emulated;

    enum retread_status status = join(&joiner, ours.flags, error);
    release_joiner(&joiner);
    if (status == RETREAD_OK)
        *diff = joiner.diff;
    else
        retread_diff_destroy(joiner.diff);
    return status;
}

void retread_diff_destroy(struct retread_diff *diff)
{
    if (!diff)
        return;
    rt_interner_release(&diff->texts);
    RT_RELEASE(&diff->rows);
    RT_RELEASE(&diff->ranked);
    free(diff);
}

const struct retread_diff_result *retread_diff_result(const struct retread_diff *diff)
{
    return diff ? &diff->result : NULL;
}
