/* Adding to a coverage: a flow's counts, or another coverage. */
#include "analysis/coverage.h"
#include "base/error.h"
#include "base/util.h"
#include "flow/flow.h"
#include "image/binary.h"

#define APPEND(array, other)                                                                                 \
    (RT_RESERVE(array, (array)->count + (other)->count) && ({                                                \
         RT_EACH (item_, other)                                                                              \
             (array)->items[(array)->count++] = *item_;                                                      \
         true;                                                                                               \
     }))

struct adder {
    struct retread_coverage *coverage;
    struct rt_map modules; /* by binary */
};

static bool is_wanted(const struct retread_coverage *coverage, const char *path)
{
    RT_EACH (name, &coverage->wanted)
        if (rt_module_is_called(path, *name))
            return true;
    return !coverage->wanted.count;
}

static struct rt_covered_module *add_module(struct retread_coverage *coverage, struct retread_binary *binary)
{
    const uint8_t *id;
    size_t id_size = retread_binary_build_id(binary, &id);
    RT_AUTO_FREE char *hex = calloc(2 * id_size + 1, 1);
    const struct rt_elf *elf;

    if (!hex)
        return NULL;
    for (size_t i = 0; i < id_size; i++)
        sprintf(hex + 2 * i, "%02x", id[i]);
    struct rt_covered_module *module = rt_coverage_module(coverage, retread_binary_path(binary), hex);
    if (!module || module->segments.count)
        return module;

    enum retread_status status = rt_binary_elf(binary, &elf, NULL);
    bool fits =
        status == RETREAD_OK ? APPEND(&module->segments, &elf->segments) : status != RETREAD_ERR_MEMORY;
    return fits ? module : NULL;
}

/* NULL when memory runs out. */
static struct rt_covered_module *module_of(struct adder *adder, struct retread_binary *binary)
{
    binary = rt_binary_original(binary);
    uint64_t *known = rt_map_insert(&adder->modules, (uintptr_t)binary);
    if (known && !*known)
        *known = (uintptr_t)add_module(adder->coverage, binary);
    return known ? (struct rt_covered_module *)*known : NULL;
}

static uint64_t last_instruction(const struct retread_block *block)
{
    return block->offset + block->size - block->lengths[block->instructions - 1];
}

static bool add_block(struct rt_covered_module *module, const struct retread_block_count *count)
{
    const struct retread_block *block = count->block;

    if (!RT_PUSH(&module->blocks, (struct rt_covered_block){ block->offset, count->runs, block->size }))
        return false;
    if (block->branch != RETREAD_BRANCH_JUMP && block->branch != RETREAD_BRANCH_CALL &&
        block->branch != RETREAD_BRANCH_CONDITIONAL)
        return true;
    uint64_t taken = block->branch == RETREAD_BRANCH_CONDITIONAL ? count->taken : count->runs;
    return RT_PUSH(&module->branches,
                   (struct rt_covered_branch){ last_instruction(block), count->runs, taken,
                                               retread_block_displacement(block),
                                               block->lengths[block->instructions - 1], block->branch });
}

static bool add_blocks(struct adder *adder, const struct retread_counts *counts)
{
    struct retread_coverage *coverage = adder->coverage;
    const struct retread_block_count *count = counts->blocks, *end = count + counts->block_count;

    while (count < end) {
        struct retread_binary *binary = retread_block_binary(count->block);
        struct rt_covered_module *module = NULL;
        if (is_wanted(coverage, retread_binary_path(binary)) && !(module = module_of(adder, binary)))
            return false;
        if (module && coverage->detail == RETREAD_COVERAGE_SOURCE && !module->outline.is_known &&
            !rt_outline_read(coverage, &module->outline, rt_binary_original(binary)))
            return false;
        for (; count < end && retread_block_binary(count->block) == binary; count++)
            if (module && !add_block(module, count))
                return false;
    }
    return true;
}

static bool add_targets(struct adder *adder, const struct retread_counts *counts)
{
    for (size_t i = 0; i < counts->edge_count; i++) {
        const struct retread_edge_count *edge = &counts->edges[i];
        struct retread_binary *binary = retread_block_binary(edge->from);
        if (!is_wanted(adder->coverage, retread_binary_path(binary)))
            continue;

        struct rt_covered_module *from = module_of(adder, binary);
        struct rt_covered_module *to = edge->binary ? module_of(adder, edge->binary) : NULL;
        if (!from || (edge->binary && !to) ||
            !RT_PUSH(&from->targets, (struct rt_covered_target){ last_instruction(edge->from), edge->runs, to,
                                                                 edge->offset, edge->from->branch }))
            return false;
    }
    return true;
}

enum retread_status retread_coverage_add_flow(struct retread_coverage *coverage, struct retread_flow *flow,
                                              struct retread_error *error)
{
    const struct retread_counts *counts;
    struct adder adder = { coverage };

    RT_REQUIRE(coverage && flow, error);
    RT_TRY(retread_flow_count(flow, &counts, error));
    if (counts->instructions && !counts->block_count)
        return rt_fail(error, RETREAD_ERR_ARGUMENT, "coverage needs a flow without RETREAD_FLOW_TOTALS_ONLY");

    bool fits = add_blocks(&adder, counts) && add_targets(&adder, counts);
    rt_map_release(&adder.modules);
    rt_coverage_settle(coverage);
    return fits ? retread_image_check(retread_recording_image(flow->recording), error)
                : rt_fail_memory(error);
}

/* Makes another coverage's text our own. */
static bool adopt(struct retread_coverage *coverage, const char **text)
{
    return !*text || (*text = rt_coverage_text(coverage, *text));
}

static bool copy_outline(struct retread_coverage *coverage, struct rt_outline *outline,
                         const struct rt_outline *other)
{
    outline->parts.count = outline->statements.count = outline->conditionals.count = 0;
    bool fits = APPEND(&outline->parts, &other->parts) && APPEND(&outline->statements, &other->statements) &&
                APPEND(&outline->conditionals, &other->conditionals);

    RT_EACH (part, &outline->parts)
        fits = fits && adopt(coverage, &part->linker_name) && adopt(coverage, &part->start.file);
    RT_EACH (place, &outline->statements)
        fits = fits && adopt(coverage, &place->file);
    RT_EACH (place, &outline->conditionals)
        fits = fits && adopt(coverage, &place->file);
    outline->is_known = true;
    return fits;
}

/* Only one side may have found the debug file. */
static bool says_more(const struct rt_outline *a, const struct rt_outline *b)
{
    return (RT_ORDER(a->is_known, b->is_known)
                ?: RT_ORDER(a->statements.count, b->statements.count)
                ?: RT_ORDER(a->parts.count, b->parts.count)) > 0;
}

static bool merge_module(struct retread_coverage *coverage, const struct rt_covered_module *other)
{
    struct rt_covered_module *module = rt_coverage_module(coverage, other->path, other->build_id);

    if (!module || !APPEND(&module->blocks, &other->blocks) || !APPEND(&module->branches, &other->branches) ||
        (!module->segments.count && !APPEND(&module->segments, &other->segments)))
        return false;
    RT_EACH (target, &other->targets) {
        struct rt_covered_target ours = *target;
        if (ours.module &&
            !(ours.module = rt_coverage_module(coverage, ours.module->path, ours.module->build_id)))
            return false;
        if (!RT_PUSH(&module->targets, ours))
            return false;
    }
    return !says_more(&other->outline, &module->outline) ||
           copy_outline(coverage, &module->outline, &other->outline);
}

enum retread_status retread_coverage_merge(struct retread_coverage *coverage,
                                           const struct retread_coverage *other, struct retread_error *error)
{
    RT_REQUIRE(coverage && other && coverage != other, error);
    if (coverage->detail != other->detail)
        return rt_fail(error, RETREAD_ERR_MISMATCH,
                       "one coverage lists functions and lines, and the other only code; make both for the "
                       "same format");
    RT_EACH (module, &other->modules)
        if (!merge_module(coverage, *module))
            return rt_fail_memory(error);
    rt_coverage_settle(coverage);
    return RETREAD_OK;
}
