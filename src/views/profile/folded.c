/* Folded stacks, as flame graph tools read them: "outer;inner WEIGHT". */
#include "views/profile/write.h"

#include "base/error.h"
#include "base/util.h"
#include "symbolize/functions.h"

#include <inttypes.h>

/* Every row's label, end to end; `starts` has one item more than there are rows. */
struct labels {
    struct rt_writer text;
    size_t *starts;
};

static void write_label(struct rt_writer *out, const struct retread_profile_row *row)
{
    if (strcmp(row->name, RT_UNKNOWN_NAME) == 0 && strcmp(row->module, RT_UNKNOWN_NAME) != 0) {
        rt_write_char(out, '[');
        rt_write_text(out, row->module);
        rt_write_char(out, ']');
    } else {
        rt_write_text(out, row->name);
    }
    if (*row->file) {
        rt_write_string(out, " (");
        rt_write_text(out, rt_module_name(row->file));
        rt_write_format(out, ":%" PRIu32 ")", row->line);
    }
    if (row->inlined)
        rt_write_string(out, "_[i]"); /* the mark that flamegraph.pl colours */
}

static bool make_labels(const struct retread_profile *profile, struct labels *labels)
{
    labels->starts = calloc(profile->sorted.count + 1, sizeof *labels->starts);
    for (size_t i = 0; labels->starts && i < profile->sorted.count; i++) {
        write_label(&labels->text, &profile->sorted.items[i]);
        labels->starts[i + 1] = rt_writer_size(&labels->text);
    }
    if (!labels->starts || !rt_writer_text(&labels->text))
        return false;
    /* The format has no way to quote its separator. */
    for (char *separator = labels->text.start; (separator = strchr(separator, ';'));)
        *separator = ':';
    return true;
}

static bool write_paths(const struct retread_profile_node *nodes, size_t count, const struct labels *labels,
                        struct rt_writer *out)
{
    RT_ARRAY(char) line = { 0 };
    size_t lengths[RT_LONGEST_WRITTEN_PATH + 1] = { 0 }; /* of the line, above each depth */
    size_t i = 0;

    for (; i < count; i++) {
        const struct retread_profile_node *node = &nodes[i];
        size_t start = labels->starts[node->row], size = labels->starts[node->row + 1] - start;
        size_t above = lengths[node->depth];
        if (!RT_RESERVE(&line, above + size + 1))
            break;
        memcpy(line.items + above, labels->text.start + start, size);
        line.items[above + size] = ';';
        lengths[node->depth + 1] = above + size + 1;
        if (node->self) {
            rt_write(out, line.items, above + size);
            rt_write_char(out, ' ');
            rt_write_decimal(out, node->self);
            rt_write_char(out, '\n');
        }
    }
    RT_RELEASE(&line);
    return i == count;
}

enum retread_status rt_write_folded(struct retread_profile *profile, struct rt_writer *out,
                                    struct retread_error *error)
{
    const struct retread_profile_node *nodes;
    struct labels labels = { 0 };
    size_t count;

    RT_TRY(retread_profile_tree(profile, RT_LONGEST_WRITTEN_PATH, &nodes, &count, error));
    bool written = make_labels(profile, &labels) && write_paths(nodes, count, &labels, out);
    rt_writer_release(&labels.text);
    free(labels.starts);
    return written ? RETREAD_OK : rt_fail_memory(error);
}
