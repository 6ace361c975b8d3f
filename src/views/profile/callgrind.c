/* The callgrind format, for callgrind_annotate and KCachegrind. */
#include "views/profile/write.h"

#include "base/error.h"
#include "flow/flow.h"

#include <inttypes.h>

/* Each kind of name is spelled out once, and later given by its number. */
enum name_kind { OBJECT, SOURCE_FILE, FUNCTION, NAME_KINDS };

struct writer {
    const struct retread_profile *profile;
    struct rt_writer *out;
    struct rt_interner names[NAME_KINDS];
    RT_ARRAY(uint32_t)
    entry_rows;                          /* by row: the row of its function at which calls arrive */
    RT_ARRAY(struct rt_call_edge) edges; /* between sorted rows; the callee's is its function's entry row */
    struct rt_map edge_indexes;
    bool failed;
};

static bool find_entry_rows(struct writer *writer)
{
    const struct retread_profile_row *rows = writer->profile->sorted.items;
    size_t count = writer->profile->sorted.count;
    struct rt_interner functions = { 0 };
    RT_AUTO_FREE uint32_t *best = calloc(count + 1, sizeof *best);
    bool found = best && RT_EXTEND(&writer->entry_rows, count);

    for (uint32_t row = 0; found && row < count; row++) {
        const char *key[] = { rows[row].linker_name, rows[row].path, rows[row].build_id };
        size_t known = functions.keys.count;
        uint32_t *function = &writer->entry_rows.items[row];
        found = rt_intern(&functions, key, sizeof key, function);
        if (found && (*function == known || rows[row].calls > rows[best[*function]].calls))
            best[*function] = row;
    }
    for (size_t row = 0; found && row < count; row++)
        writer->entry_rows.items[row] = best[writer->entry_rows.items[row]];
    rt_interner_release(&functions);
    return found;
}

static int compare_edges(const void *left, const void *right)
{
    const struct rt_call_edge *a = left, *b = right;
    return RT_ORDER(a->caller, b->caller) ?: RT_ORDER(a->callee, b->callee);
}

static bool add_edge(struct writer *writer, struct rt_call_edge edge)
{
    edge.callee = writer->entry_rows.items[edge.callee];

    uint64_t *index = rt_map_insert(&writer->edge_indexes, (uint64_t)edge.caller << 32 | edge.callee);
    if (!index || (!*index && !RT_PUSH(&writer->edges, (struct rt_call_edge){ edge.caller, edge.callee })))
        return false;
    *index = *index ?: writer->edges.count;
    writer->edges.items[*index - 1].calls += edge.calls;
    writer->edges.items[*index - 1].total += edge.total;
    return true;
}

static bool find_edges(struct writer *writer, const struct retread_profile_node *nodes, size_t count)
{
    const struct retread_profile *profile = writer->profile;

    for (const struct retread_profile_node *node = nodes; count--; node++)
        if (node->parent != RETREAD_NO_PARENT &&
            !add_edge(writer,
                      (struct rt_call_edge){ nodes[node->parent].row, node->row, node->calls, node->total }))
            return false;
    for (size_t i = 1; i < profile->edges.count; i++) {
        struct rt_call_edge edge = profile->edges.items[i];
        if (edge.caller != RETREAD_NO_PARENT &&
            !add_edge(writer,
                      (struct rt_call_edge){ profile->ranks.items[edge.caller],
                                             profile->ranks.items[edge.callee], edge.calls, edge.total }))
            return false;
    }
    RT_SORT(&writer->edges, compare_edges);
    return true;
}

static void write_name(struct writer *writer, const char *key, enum name_kind kind, const char *name)
{
    size_t known = writer->names[kind].keys.count;
    uint32_t id = 0;

    name = *name ? name : "???";
    writer->failed |= !rt_intern(&writer->names[kind], name, strlen(name), &id);
    rt_write_string(writer->out, key);
    rt_write_string(writer->out, "=(");
    rt_write_decimal(writer->out, id + 1);
    rt_write_char(writer->out, ')');
    if (id == known) {
        rt_write_char(writer->out, ' ');
        rt_write_text(writer->out, name);
    }
    rt_write_char(writer->out, '\n');
}

static void write_pair(struct rt_writer *out, uint64_t first, uint64_t second)
{
    rt_write_decimal(out, first);
    rt_write_char(out, ' ');
    rt_write_decimal(out, second);
    rt_write_char(out, '\n');
}

static void write_edge(struct writer *writer, const struct rt_call_edge *edge)
{
    const struct retread_profile_row *rows = writer->profile->sorted.items, *callee = &rows[edge->callee];

    write_name(writer, "cob", OBJECT, callee->path);
    /* callgrind_annotate shortens the one path and not the other, and would see two files. */
    if (callee->file != rows[edge->caller].file)
        write_name(writer, "cfi", SOURCE_FILE, callee->file);
    write_name(writer, "cfn", FUNCTION, callee->name);
    /* Readers take the cost after a count of 0 for the caller's own. */
    rt_write_string(writer->out, "calls=");
    write_pair(writer->out, edge->calls ?: 1, callee->line);
    write_pair(writer->out, rows[edge->caller].line, edge->total);
}

static void write_rows(struct writer *writer)
{
    const struct retread_profile_row *rows = writer->profile->sorted.items;
    size_t edge = 0;

    for (uint32_t i = 0; i < writer->profile->sorted.count; i++) {
        const struct retread_profile_row *row = &rows[i], *entry = &rows[writer->entry_rows.items[i]];
        rt_write_char(writer->out, '\n');
        write_name(writer, "ob", OBJECT, row->path);
        write_name(writer, "fl", SOURCE_FILE, entry->file);
        write_name(writer, "fn", FUNCTION, row->name);
        if (row->file != entry->file)
            write_name(writer, "fi", SOURCE_FILE, row->file);
        write_pair(writer->out, row->line, row->self);
        for (; edge < writer->edges.count && writer->edges.items[edge].caller == i; edge++)
            write_edge(writer, &writer->edges.items[edge]);
    }
}

static void write_head(const struct retread_profile *profile, struct rt_writer *out)
{
    static const char *const events[] = { "Ir", "ns", "Samples" };
    const char *event = events[profile->options.weight];

    rt_write_format(out, "# callgrind format\nversion: 1\ncreator: retread %s\n", retread_version());
    if (profile->emulated)
        rt_write_string(out, "desc: Note: " RETREAD_EMULATED_NOTE "\n");
    rt_write_format(out, "positions: line\nevents: %s\nsummary: %" PRIu64 "\n", event, profile->total);
}

enum retread_status rt_write_callgrind(struct retread_profile *profile, struct rt_writer *out,
                                       struct retread_error *error)
{
    const struct retread_profile_node *nodes;
    struct writer writer = { profile, out };
    size_t count;

    RT_TRY(retread_profile_tree(profile, 0, &nodes, &count, error));
    writer.failed = !find_entry_rows(&writer) || !find_edges(&writer, nodes, count);
    if (!writer.failed) {
        write_head(profile, out);
        write_rows(&writer);
    }
    for (int kind = 0; kind < NAME_KINDS; kind++)
        rt_interner_release(&writer.names[kind]);
    RT_RELEASE(&writer.entry_rows);
    RT_RELEASE(&writer.edges);
    rt_map_release(&writer.edge_indexes);
    return writer.failed ? rt_fail_memory(error) : RETREAD_OK;
}

enum retread_status retread_write_call_graph(const struct retread_recording *recording,
                                             struct retread_flow *flow, FILE *stream,
                                             struct retread_error *error)
{
    struct retread_profile_options options = { sizeof options, .detail = RETREAD_PROFILE_STACKS,
                                               .by = RETREAD_BY_LINE };
    RT_AUTO_WRITER struct rt_writer out = { stream };
    struct retread_profile *profile;

    RT_REQUIRE(recording && flow && stream, error);
    RT_TRY(retread_profile_create(&options, &profile, error));
    /* A shard's calls are divided at other places than its counts. */
    profile->keeps_edges = flow->options.shard_count == 1;
    enum retread_status status = retread_profile_add_flow(profile, recording, flow, NULL, error)
                                     ?: rt_write_callgrind(profile, &out, error);
    retread_profile_destroy(profile);
    return status ?: rt_writer_finish(&out, "the profile", error);
}
