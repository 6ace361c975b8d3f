/* One line for each way that a jump or a call went: FROM, TO, COUNT and KIND, with tabs between them. */
#include "symbolize/functions.h"
#include "views/coverage/write.h"

enum { ROW_WITHOUT_NAMES = 96, BUILD_ID_DIGITS = 8 };

struct label {
    const struct rt_covered_module *module;
    char *text; /* "libc.so.6+" */
    size_t length;
};

struct writer {
    struct rt_writer *out;
    RT_ARRAY(struct label) labels;
    struct rt_map label_indexes; /* by module */
};

static bool add_label(struct writer *writer, const struct rt_covered_module *module, bool is_ambiguous)
{
    const char *id = is_ambiguous ? module->build_id : "";
    RT_AUTO_WRITER struct rt_writer label = { 0 };
    uint64_t *index = rt_map_insert(&writer->label_indexes, (uintptr_t)module);

    rt_write_text(&label, is_ambiguous && !*id ? module->path : rt_module_name(module->path));
    rt_write_format(&label, "%s%.*s+", *id ? "@" : "", BUILD_ID_DIGITS, id);
    if (label.failure || !index ||
        !RT_PUSH(&writer->labels, (struct label){ module, label.start, rt_writer_size(&label) }))
        return false;
    *index = writer->labels.count - 1;
    label.start = NULL; /* the list owns it now */
    return true;
}

static uint64_t name_hash(const struct rt_covered_module *module)
{
    const char *name = rt_module_name(module->path);
    return rt_hash_bytes(name, strlen(name));
}

static bool add_labels(struct writer *writer, const struct retread_coverage *coverage)
{
    __attribute__((cleanup(rt_map_release))) struct rt_map namesakes = { 0 };

    RT_EACH (module, &coverage->modules) {
        uint64_t *count = rt_map_insert(&namesakes, name_hash(*module));
        if (!count)
            return false;
        ++*count;
    }
    RT_EACH (module, &coverage->modules)
        if (!add_label(writer, *module, *rt_map_find(&namesakes, name_hash(*module)) > 1))
            return false;
    return true;
}

RT_INLINE char *put_place(char *at, const struct label *label, uint64_t address)
{
    at = rt_put_hex(RT_PUT_LITERAL(mempcpy(at, label->text, label->length), "0x"), address);
    return RT_PUT_LITERAL(at, "\t");
}

RT_INLINE bool write_row(struct writer *writer, const struct label *from, uint64_t source,
                         const struct label *to, uint64_t target, uint64_t count, const char *kind)
{
    if (!count)
        return true;
    char *at = rt_writer_room(writer->out, from->length + to->length + ROW_WITHOUT_NAMES);
    if (!at)
        return false;
    at = rt_put_decimal(put_place(put_place(at, from, source), to, target), count);
    writer->out->next = RT_PUT_LITERAL(stpcpy(RT_PUT_LITERAL(at, "\t"), kind), "\n");
    return true;
}

static const char *name_of_kind(enum retread_branch kind)
{
    switch (kind) {
    case RETREAD_BRANCH_CALL: return "call";
    case RETREAD_BRANCH_JUMP: return "jump";
    case RETREAD_BRANCH_CONDITIONAL: return "taken";
    case RETREAD_BRANCH_INDIRECT_CALL: return "indirect-call";
    default: return "indirect-jump";
    }
}

/* `has_target`: it leaves its mapping, and where it goes is among the targets. */
static bool write_branch(struct writer *writer, const struct label *label,
                         const struct rt_covered_branch *branch, bool has_target)
{
    uint64_t source = rt_covered_address(label->module, branch->offset), next = source + branch->length;

    return write_row(writer, label, source, label, next, rt_covered_not_taken(label->module, branch),
                     "not-taken") &&
           write_row(writer, label, source, label, next + branch->displacement,
                     has_target ? 0 : branch->taken, name_of_kind(branch->kind));
}

static bool write_target(struct writer *writer, const struct label *from,
                         const struct rt_covered_target *target)
{
    static const struct label unmapped = { .text = "" };
    const struct label *to =
        target->module
            ? &writer->labels.items[*rt_map_find(&writer->label_indexes, (uintptr_t)target->module)]
            : &unmapped;

    return write_row(writer, from, rt_covered_address(from->module, target->offset), to,
                     to->module ? rt_covered_address(to->module, target->to) : target->to, target->runs,
                     name_of_kind(target->kind));
}

static bool write_module(struct writer *writer, const struct label *label)
{
    const struct rt_covered_module *module = label->module;
    size_t branch = 0, target = 0;
    bool fits = true;

    while (fits && (branch < module->branches.count || target < module->targets.count)) {
        const struct rt_covered_branch *direct =
            branch < module->branches.count ? &module->branches.items[branch] : NULL;
        const struct rt_covered_target *other =
            target < module->targets.count ? &module->targets.items[target] : NULL;
        if (direct && (!other || direct->offset <= other->offset)) {
            fits = write_branch(writer, label, direct,
                                other && other->offset == direct->offset && other->kind == direct->kind);
            branch++;
        } else {
            fits = write_target(writer, label, &module->targets.items[target++]);
        }
    }
    return fits;
}

void rt_write_edges(const struct retread_coverage *coverage, struct rt_writer *out)
{
    struct writer writer = { out };
    bool fits = add_labels(&writer, coverage);

    RT_EACH (label, &writer.labels)
        fits = fits && write_module(&writer, label);
    RT_EACH (label, &writer.labels)
        free(label->text);
    RT_RELEASE(&writer.labels);
    rt_map_release(&writer.label_indexes);
    rt_writer_require(out, fits);
}
