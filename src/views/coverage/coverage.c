/* A coverage's modules, and keeping their counts in order. */
#include "views/coverage/coverage.h"

#include "base/error.h"
#include "base/search.h"
#include "base/util.h"
#include "symbolize/functions.h"

const char *rt_coverage_text(struct retread_coverage *coverage, const char *text)
{
    return rt_intern_text(&coverage->texts, text, strlen(text));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct rt_wanted_module *)a)->name, ((const struct rt_wanted_module *)b)->name);
}

static enum retread_status take_options(struct retread_coverage *coverage,
                                        const struct retread_coverage_options *options,
                                        struct retread_error *error)
{
    struct retread_coverage_options ours;

    RT_TRY(rt_copy_options(&ours, sizeof ours, options, error));
    RT_REQUIRE(ours.detail <= RETREAD_COVERAGE_CODE && (ours.modules || !ours.module_count), error);
    coverage->detail = ours.detail;
    for (size_t i = 0; i < ours.module_count; i++) {
        RT_REQUIRE(ours.modules[i], error);
        size_t known = coverage->texts.keys.count;
        const char *name = rt_coverage_text(coverage, ours.modules[i]);
        if (!name || (coverage->texts.keys.count > known &&
                      !RT_PUSH(&coverage->wanted, (struct rt_wanted_module){ name })))
            return rt_fail_memory(error);
    }
    RT_SORT(&coverage->wanted, compare_names);
    return RETREAD_OK;
}

enum retread_status retread_coverage_create(const struct retread_coverage_options *options,
                                            struct retread_coverage **coverage, struct retread_error *error)
{
    RT_REQUIRE(coverage, error);
    *coverage = calloc(1, sizeof **coverage);
    if (!*coverage)
        return rt_fail_memory(error);

    enum retread_status status = take_options(*coverage, options, error);
    if (status != RETREAD_OK)
        retread_coverage_destroy(RT_TAKE(*coverage));
    return status;
}

static void destroy_module(struct rt_covered_module *module)
{
    RT_RELEASE(&module->segments);
    RT_RELEASE(&module->blocks);
    RT_RELEASE(&module->branches);
    RT_RELEASE(&module->targets);
    RT_RELEASE(&module->outline.parts);
    RT_RELEASE(&module->outline.statements);
    RT_RELEASE(&module->outline.conditionals);
    free(module);
}

void retread_coverage_destroy(struct retread_coverage *coverage)
{
    if (!coverage)
        return;
    RT_EACH (module, &coverage->modules)
        destroy_module(*module);
    RT_RELEASE(&coverage->modules);
    RT_RELEASE(&coverage->wanted);
    rt_map_release(&coverage->by_identity);
    rt_interner_release(&coverage->texts);
    free(coverage);
}

static uint64_t identity_of(const char *path, const char *build_id, uint32_t checksum)
{
    return *build_id ? (uintptr_t)build_id : (uintptr_t)path ^ rt_hash(checksum);
}

struct rt_covered_module *rt_coverage_module(struct retread_coverage *coverage,
                                             const struct rt_covered_module *like)
{
    const char *path = rt_coverage_text(coverage, like->path),
               *build_id = rt_coverage_text(coverage, like->build_id);
    if (!path || !build_id || !RT_RESERVE(&coverage->modules, coverage->modules.count + 1))
        return NULL;
    uint64_t *known = rt_map_insert(&coverage->by_identity, identity_of(path, build_id, like->checksum));
    if (!known)
        return NULL;

    struct rt_covered_module *module = (struct rt_covered_module *)*known;
    if (!module && (module = calloc(1, sizeof *module))) {
        *module = (struct rt_covered_module){ path, build_id, like->checksum };
        *known = (uintptr_t)module;
        coverage->modules.items[coverage->modules.count++] = module;
    }
    /* Of the paths of one file's copies, the same one wins in any order. */
    if (module && strcmp(path, module->path) < 0)
        module->path = path;
    return module;
}

static int compare_modules(const void *left, const void *right)
{
    const struct rt_covered_module *const *a = left, *const *b = right;
    return strcmp((*a)->path, (*b)->path) ?: strcmp((*a)->build_id, (*b)->build_id) ?: RT_ORDER((*a)->checksum, (*b)->checksum);
}

static int compare_blocks(const void *left, const void *right)
{
    const struct rt_covered_block *a = left, *b = right;
    return RT_ORDER(a->offset, b->offset) ?: RT_ORDER(a->size, b->size);
}

static int compare_branches(const void *left, const void *right)
{
    const struct rt_covered_branch *a = left, *b = right;
    return RT_ORDER(a->offset, b->offset)
        ?: RT_ORDER(a->kind, b->kind)
        ?: RT_ORDER(a->length, b->length)
        ?: RT_ORDER(a->displacement, b->displacement);
}

static int compare_targets(const void *left, const void *right)
{
    const struct rt_covered_target *a = left, *b = right;

    if (a->offset != b->offset || a->module == b->module)
        return RT_ORDER(a->offset, b->offset) ?: RT_ORDER(a->to, b->to) ?: RT_ORDER(a->kind, b->kind);
    return a->module && b->module ? compare_modules(&a->module, &b->module)
                                  : RT_ORDER(!a->module, !b->module);
}

static void add_block(struct rt_covered_block *sum, const struct rt_covered_block *block)
{
    sum->runs += block->runs;
}

static void add_branch(struct rt_covered_branch *sum, const struct rt_covered_branch *branch)
{
    sum->runs += branch->runs;
    sum->taken += branch->taken;
}

static void add_target(struct rt_covered_target *sum, const struct rt_covered_target *target)
{
    sum->runs += target->runs;
}

/* What one flow adds is mostly in order already. */
#define SORT_AND_ADD_UP(array, compare, add)                                                                 \
    do {                                                                                                     \
        __auto_type items_ = (array)->items;                                                                 \
        size_t ordered_ = 1, kept_ = 0;                                                                      \
        while (ordered_ < (array)->count && compare(&items_[ordered_ - 1], &items_[ordered_]) <= 0)          \
            ordered_++;                                                                                      \
        if (ordered_ < (array)->count)                                                                       \
            RT_SORT(array, compare);                                                                         \
        for (size_t i_ = 0; i_ < (array)->count; i_++)                                                       \
            if (kept_ && !compare(&items_[kept_ - 1], &items_[i_]))                                          \
                add(&items_[kept_ - 1], &items_[i_]);                                                        \
            else                                                                                             \
                items_[kept_++] = items_[i_];                                                                \
        (array)->count = kept_;                                                                              \
    } while (0)

void rt_coverage_sort(struct retread_coverage *coverage)
{
    RT_SORT(&coverage->modules, compare_modules);
    RT_EACH (module, &coverage->modules) {
        SORT_AND_ADD_UP(&(*module)->blocks, compare_blocks, add_block);
        SORT_AND_ADD_UP(&(*module)->branches, compare_branches, add_branch);
        SORT_AND_ADD_UP(&(*module)->targets, compare_targets, add_target);
    }
}

uint64_t rt_covered_runs(const struct rt_covered_module *module, uint64_t offset)
{
    const struct rt_covered_block *blocks = module->blocks.items;
    uint64_t runs = 0;

    for (size_t i = RT_COUNT_UP_TO(blocks, module->blocks.count, offset, offset);
         i-- && offset - blocks[i].offset < UINT8_MAX;)
        runs += offset - blocks[i].offset < blocks[i].size ? blocks[i].runs : 0;
    return runs;
}

/* A trace may end at a branch without its outcome, so the next instruction must have run as well. */
uint64_t rt_covered_not_taken(const struct rt_covered_module *module, const struct rt_covered_branch *branch)
{
    const struct rt_covered_block *blocks = module->blocks.items;
    uint64_t next = branch->offset + branch->length, untaken = branch->runs - branch->taken, arrivals = 0;

    if (!untaken)
        return 0;
    for (size_t i = RT_COUNT_UP_TO(blocks, module->blocks.count, offset, next);
         i-- && blocks[i].offset == next;)
        arrivals += blocks[i].runs;
    return RT_MIN(untaken, arrivals);
}
