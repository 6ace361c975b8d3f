/* GCC's AutoFDO file, version 2: a table of names, then the functions. All numbers are little-endian. */
#include "views/pgo/tree.h"

enum { MAGIC = 0x67636461, VERSION = 2, INDIRECT_CALL_HISTOGRAM = 7 };

#define TAG_NAMES 0xaa000000
#define TAG_FUNCTIONS 0xac000000
#define TAG_MODULES 0xae000000

struct file {
    struct rt_writer *out;
    struct rt_writer functions; /* they wait here until all names are known */
    struct rt_interner names;
};

static void put32(struct rt_writer *writer, uint32_t number)
{
    rt_write(writer, &number, sizeof number);
}

static void put64(struct rt_writer *writer, uint64_t number)
{
    rt_write(writer, &number, sizeof number);
}

static uint32_t index_of(struct file *file, const char *name)
{
    uint32_t index = 0;

    rt_writer_require(file->out, rt_intern(&file->names, name, strlen(name), &index));
    return index;
}

static void put_position(struct rt_writer *writer, struct rt_pgo_position position)
{
    put32(writer, position.line << 16 | position.discriminator);
}

static void put_body(struct file *file, const struct rt_pgo_body *body)
{
    struct rt_writer *writer = &file->functions;

    put32(writer, index_of(file, body->name));
    put32(writer, body->line_count);
    put32(writer, body->inlined_count);
    for (size_t i = 0; i < body->line_count; i++) {
        const struct rt_pgo_line *line = body->lines[i];
        put_position(writer, line->position);
        put32(writer, line->callee_count);
        put64(writer, line->runs);
        for (size_t j = 0; j < line->callee_count; j++) {
            put32(writer, INDIRECT_CALL_HISTOGRAM);
            put64(writer, index_of(file, line->callees[j].name));
            put64(writer, line->callees[j].runs);
        }
    }
    for (size_t i = 0; i < body->inlined_count; i++) {
        put_position(writer, body->inlined[i]->call);
        put_body(file, body->inlined[i]);
    }
}

/* GCC reads no section's length. */
static void put_section(struct rt_writer *writer, uint32_t tag, uint32_t count)
{
    put32(writer, tag);
    put32(writer, 0);
    put32(writer, count);
}

void rt_write_gcc(const struct rt_pgo_tree *tree, struct rt_writer *writer)
{
    const struct rt_pgo_body *root = tree->bodies.items;
    struct file file = { writer };

    index_of(&file, ""); /* GCC takes the index 0 to mean no name */
    for (size_t i = 0; i < root->inlined_count; i++) {
        put64(&file.functions, root->inlined[i]->entries);
        put_body(&file, root->inlined[i]);
    }
    rt_writer_require(writer, !file.functions.failure);

    put32(writer, MAGIC);
    put32(writer, VERSION);
    put32(writer, 0);
    put_section(writer, TAG_NAMES, file.names.keys.count);
    RT_EACH (name, &file.names.keys) {
        put32(writer, name->size + 1);
        rt_write(writer, name->bytes, name->size + 1);
    }
    put_section(writer, TAG_FUNCTIONS, root->inlined_count);
    rt_write(writer, file.functions.start, rt_writer_size(&file.functions));
    put_section(writer, TAG_MODULES, 0);
    rt_writer_release(&file.functions);
    rt_interner_release(&file.names);
}
