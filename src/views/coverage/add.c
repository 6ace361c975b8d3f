/* Adding to a coverage: a flow's counts, or another coverage. */
#include "base/error.h"
#include "base/search.h"
#include "base/util.h"
#include "flow/flow.h"
#include "image/image.h"
#include "views/coverage/coverage.h"

#include <zlib.h>

enum { MOST_SUMMED = 256 << 20 };

#define APPEND(array, other)                                                                                 \
    (RT_RESERVE(array, (array)->count + (other)->count) && ({                                                \
         RT_EACH (item_, other)                                                                              \
             (array)->items[(array)->count++] = *item_;                                                      \
         true;                                                                                               \
     }))

struct adder {
    struct retread_coverage *coverage;
    const struct retread_image *image;
    struct rt_map modules;                  /* by binary */
    RT_ARRAY(struct rt_map_event) mappings; /* by binary and offset; made when it is first needed */
};

/* For a file whose code ran. Gives whether it is wanted. */
static bool note_run(struct retread_coverage *coverage, const char *path)
{
    bool is_wanted = !coverage->wanted.count;

    RT_EACH (wanted, &coverage->wanted)
        if (rt_module_is_called(path, wanted->name))
            is_wanted = wanted->ran = true;
    return is_wanted;
}

/* Without a build id, only its bytes tell a file from another that had the same path. False without memory.
 */
static bool checksum_of(struct retread_binary *binary, uint32_t *checksum)
{
    struct retread_section *section;
    enum retread_status status = retread_binary_section(binary, &section, NULL);
    uint8_t bytes[16 << 10];

    for (size_t done = 0, size = 1; status == RETREAD_OK && size && done < MOST_SUMMED; done += size) {
        status = retread_section_read(section, done, bytes, sizeof bytes, &size, NULL);
        *checksum = crc32_z(*checksum, bytes, status == RETREAD_OK ? size : 0);
    }
    return status != RETREAD_ERR_MEMORY;
}

static struct rt_covered_module *add_module(struct retread_coverage *coverage, struct retread_binary *binary)
{
    struct rt_build_id_text id = rt_binary_build_id_text(binary);
    struct rt_covered_module like = { retread_binary_path(binary), id.hex };
    const struct rt_elf *elf;

    if (!*id.hex && !checksum_of(binary, &like.checksum))
        return NULL;
    struct rt_covered_module *module = rt_coverage_module(coverage, &like);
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

static int compare_mappings(const void *left, const void *right)
{
    const struct rt_map_event *a = left, *b = right;
    return RT_ORDER((uintptr_t)a->mapping.binary, (uintptr_t)b->mapping.binary)
        ?: RT_ORDER(a->mapping.offset, b->mapping.offset)
        ?: RT_ORDER(b->time, a->time)
        ?: RT_ORDER(b->mapping.start, a->mapping.start);
}

/* In a program or a library, a direct branch stays in its file. In JIT code and in the kernel it need not. */
static bool may_leave_its_file(const struct retread_binary *binary)
{
    return binary->kind.gather_symbols || binary->original;
}

/* Where the block was mapped more than once, its first mapping decides. */
static bool add_direct_target(struct adder *adder, struct rt_covered_module *module,
                              const struct retread_block *block, uint64_t taken)
{
    struct rt_map_event key = { { .offset = block->offset, .binary = retread_block_binary(block) } };

    if (!adder->mappings.count) {
        if (!APPEND(&adder->mappings, &adder->image->history.events))
            return false;
        RT_SORT(&adder->mappings, compare_mappings);
    }
    size_t next = RT_COUNT_UP_TO_KEY(adder->mappings.items, adder->mappings.count, &key, compare_mappings);
    const struct rt_map_event *from = next ? &adder->mappings.items[next - 1] : NULL;
    if (!from || from->mapping.binary != key.mapping.binary)
        return true;
    uint64_t address = from->mapping.start + (block->offset - from->mapping.offset) + block->size +
                       retread_block_displacement(block);
    if (address >= from->mapping.start && address < from->mapping.end)
        return true;

    const struct retread_mapping *to =
        retread_image_find(adder->image, retread_image_view(adder->image, from->pid, from->time).id, address);
    struct rt_covered_target target = { last_instruction(block), taken,
                                        to ? module_of(adder, to->binary) : NULL,
                                        to ? address - to->start + to->offset : address, block->branch };
    return (!to || target.module) && RT_PUSH(&module->targets, target);
}

static bool add_block(struct adder *adder, struct rt_covered_module *module,
                      const struct retread_block_count *count)
{
    const struct retread_block *block = count->block;

    if (!RT_PUSH(&module->blocks, (struct rt_covered_block){ block->offset, count->runs, block->size }))
        return false;
    if (block->branch != RETREAD_BRANCH_JUMP && block->branch != RETREAD_BRANCH_CALL &&
        block->branch != RETREAD_BRANCH_CONDITIONAL)
        return true;
    uint64_t taken = block->branch == RETREAD_BRANCH_CONDITIONAL ? count->taken : count->runs;
    if (taken && may_leave_its_file(retread_block_binary(block)) &&
        !add_direct_target(adder, module, block, taken))
        return false;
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
        if (note_run(coverage, retread_binary_path(binary)) && !(module = module_of(adder, binary)))
            return false;
        if (module && coverage->detail == RETREAD_COVERAGE_SOURCE && !module->outline.path &&
            !rt_outline_read(coverage, &module->outline, rt_binary_original(binary)))
            return false;
        for (; count < end && retread_block_binary(count->block) == binary; count++)
            if (module && !add_block(adder, module, count))
                return false;
    }
    return true;
}

static bool add_targets(struct adder *adder, const struct retread_counts *counts)
{
    for (size_t i = 0; i < counts->edge_count; i++) {
        const struct retread_edge_count *edge = &counts->edges[i];
        struct retread_binary *binary = retread_block_binary(edge->from);
        if (!note_run(adder->coverage, retread_binary_path(binary)))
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

/* Notes the reasons for which code may have run that the counts do not show. */
static void note_losses(struct retread_coverage *coverage, struct retread_flow *flow)
{
    const struct retread_flow_options *options = &flow->options;
    const struct retread_gap_group *group;
    const struct retread_stretch *stretch;

    for (size_t i = 0; (group = retread_flow_gaps(flow, i)); i++)
        coverage->gaps += group->count;
    for (size_t i = 0; (stretch = retread_recording_stretch(flow->recording, i)); i++)
        coverage->is_excerpt |= stretch->start == RETREAD_STRETCH_SNAPSHOT;
    coverage->is_excerpt |= options->tid_count || options->from || options->until ||
                            retread_recording_processor(flow->recording)->filter_count ||
                            retread_recording_warning(flow->recording, 0);
    coverage->is_one_shard |= options->shard_count > 1;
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

    adder.image = retread_recording_image(flow->recording);
    bool fits = add_blocks(&adder, counts) && add_targets(&adder, counts);
    rt_map_release(&adder.modules);
    RT_RELEASE(&adder.mappings);
    note_losses(coverage, flow);
    rt_coverage_sort(coverage);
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
        fits = fits && adopt(coverage, &part->linker_name) && adopt(coverage, &part->qualifier) &&
               adopt(coverage, &part->folded_names) && adopt(coverage, &part->start.file);
    RT_EACH (place, &outline->statements)
        fits = fits && adopt(coverage, &place->file);
    RT_EACH (place, &outline->conditionals)
        fits = fits && adopt(coverage, &place->file);
    outline->path = other->path;
    outline->joins_namesakes = other->joins_namesakes;
    return fits && adopt(coverage, &outline->path);
}

/* Only one side may have found the debug file. Of equal copies, the first by path wins, as in one run. */
static bool says_more(const struct rt_outline *a, const struct rt_outline *b)
{
    if (!a->path || !b->path)
        return a->path;
    int by_size =
        RT_ORDER(a->statements.count, b->statements.count) ?: RT_ORDER(a->parts.count, b->parts.count) ?: RT_ORDER(b->joins_namesakes, a->joins_namesakes);
    return (by_size ?: strcmp(b->path, a->path)) > 0;
}

static bool merge_module(struct retread_coverage *coverage, const struct rt_covered_module *other)
{
    struct rt_covered_module *module = rt_coverage_module(coverage, other);

    if (!module || !APPEND(&module->blocks, &other->blocks) || !APPEND(&module->branches, &other->branches) ||
        (!module->segments.count && !APPEND(&module->segments, &other->segments)))
        return false;
    RT_EACH (target, &other->targets) {
        struct rt_covered_target ours = *target;
        if (ours.module && !(ours.module = rt_coverage_module(coverage, ours.module)))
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
    for (size_t i = 0; i < RT_MIN(coverage->wanted.count, other->wanted.count); i++)
        if (!strcmp(coverage->wanted.items[i].name, other->wanted.items[i].name))
            coverage->wanted.items[i].ran |= other->wanted.items[i].ran;
    coverage->gaps += other->gaps;
    coverage->is_excerpt |= other->is_excerpt;
    coverage->is_one_shard |= other->is_one_shard;
    RT_EACH (module, &other->modules)
        if (!merge_module(coverage, *module))
            return rt_fail_memory(error);
    rt_coverage_sort(coverage);
    return RETREAD_OK;
}
