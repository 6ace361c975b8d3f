/* LLVM's sample profile as text. Each level of inlining is indented by one more space. */
#include "views/pgo/tree.h"

static void write_position(struct rt_writer *writer, int depth, struct rt_pgo_position position)
{
    rt_write_spaces(writer, depth);
    rt_write_format(writer, position.discriminator ? "%u.%u: " : "%u: ", position.line,
                    position.discriminator);
}

static void write_named_count(struct rt_writer *writer, const char *name, uint64_t count)
{
    rt_write_text(writer, name);
    rt_write_format(writer, ":%lu", count);
}

static void write_body(struct rt_writer *writer, const struct rt_pgo_body *body, int depth)
{
    for (size_t i = 0; i < body->line_count; i++) {
        const struct rt_pgo_line *line = body->lines[i];
        write_position(writer, depth, line->position);
        rt_write_decimal(writer, line->runs);
        for (size_t j = 0; j < line->callee_count; j++) {
            rt_write_char(writer, ' ');
            write_named_count(writer, line->callees[j].name, line->callees[j].runs);
        }
        rt_write_char(writer, '\n');
    }
    for (size_t i = 0; i < body->inlined_count; i++) {
        const struct rt_pgo_body *inner = body->inlined[i];
        if (depth)
            write_position(writer, depth, inner->call);
        write_named_count(writer, inner->name, inner->total);
        rt_write_format(writer, depth ? "\n" : ":%lu\n", inner->entries);
        write_body(writer, inner, depth + 1);
    }
}

void rt_write_llvm(const struct rt_pgo_tree *tree, struct rt_writer *writer)
{
    write_body(writer, tree->bodies.items, 0);
}
