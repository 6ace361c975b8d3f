/* Folded stacks, as flame graph tools read them: "outer;inner WEIGHT". */
#include "views/profile/write.h"

#include "base/error.h"
#include "base/util.h"
#include "symbolize/functions.h"

#include <retread/output.h>

#include <inttypes.h>

/* Every row's label, end to end; `starts` has one item more than there are rows. */
struct labels {
    char *text;
    size_t size, *starts;
};

static void write_label(FILE *stream, const struct retread_profile_row *row)
{
    if (strcmp(row->name, RT_UNKNOWN_NAME) == 0 && strcmp(row->module, RT_UNKNOWN_NAME) != 0) {
        fputc('[', stream);
        retread_write_text(stream, row->module);
        fputc(']', stream);
    } else {
        retread_write_text(stream, row->name);
    }
    if (*row->file) {
        fputs(" (", stream);
        retread_write_text(stream, rt_module_name(row->file));
        fprintf(stream, ":%" PRIu32 ")", row->line);
    }
    if (row->inlined)
        fputs("_[i]", stream); /* the mark that flamegraph.pl colours */
}

static bool make_labels(const struct retread_profile *profile, struct labels *labels)
{
    labels->starts = calloc(profile->sorted.count + 1, sizeof *labels->starts);
    FILE *stream = labels->starts ? open_memstream(&labels->text, &labels->size) : NULL;

    if (!stream)
        return false;
    for (size_t i = 0; i < profile->sorted.count; i++) {
        write_label(stream, &profile->sorted.items[i]);
        labels->starts[i + 1] = ftell(stream);
    }
    bool failed = ferror(stream);
    if (fclose(stream) || failed || !labels->text)
        return false;
    /* The format has no way to quote its separator. */
    for (char *separator = labels->text; (separator = strchr(separator, ';'));)
        *separator = ':';
    return true;
}

static bool write_paths(const struct retread_profile_node *nodes, size_t count, const struct labels *labels,
                        FILE *stream)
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
        memcpy(line.items + above, labels->text + start, size);
        line.items[above + size] = ';';
        lengths[node->depth + 1] = above + size + 1;
        if (node->self) {
            fwrite(line.items, 1, above + size, stream);
            fprintf(stream, " %" PRIu64 "\n", node->self);
        }
    }
    RT_RELEASE(&line);
    return i == count;
}

enum retread_status rt_write_folded(struct retread_profile *profile, FILE *stream,
                                    struct retread_error *error)
{
    const struct retread_profile_node *nodes;
    struct labels labels = { 0 };
    size_t count;

    RT_TRY(retread_profile_tree(profile, RT_LONGEST_WRITTEN_PATH, &nodes, &count, error));
    bool written = make_labels(profile, &labels) && write_paths(nodes, count, &labels, stream);
    free(labels.text);
    free(labels.starts);
    return written ? RETREAD_OK : rt_fail_memory(error);
}
