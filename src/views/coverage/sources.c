#include "views/coverage/sources.h"

#include "base/search.h"
#include "base/util.h"

struct maker {
    struct rt_sources *sources;
    const struct rt_covered_module *module;
    RT_ARRAY(uint32_t) function_of; /* by part of that module */
    struct rt_map file_indexes;     /* by path; they follow the order of the paths */
};

static uint64_t bytes_reached(const struct rt_covered_module *module, uint64_t start, uint64_t end)
{
    const struct rt_covered_block *blocks = module->blocks.items;
    uint64_t reached = 0;

    for (size_t i = RT_COUNT_UP_TO(blocks, module->blocks.count, offset + UINT8_MAX, start);
         i < module->blocks.count && blocks[i].offset < end; i++) {
        uint64_t from = RT_MAX(blocks[i].offset, start), to = RT_MIN(blocks[i].offset + blocks[i].size, end);
        if (from < to) {
            reached += to - from;
            start = to;
        }
    }
    return reached;
}

/* The index of the first branch at or after the offset. */
static size_t first_branch(const struct rt_covered_module *module, uint64_t offset)
{
    return RT_COUNT_UP_TO(module->branches.items, module->branches.count, offset + 1, offset);
}

/* A loop may start at a function's first instruction, and its rounds are no calls. */
static uint64_t calls_of(const struct rt_covered_module *module, const struct rt_outlined_part *entry)
{
    const struct rt_covered_branch *branches = module->branches.items;
    uint64_t start = entry->start.offset, runs = rt_covered_runs(module, start);

    for (size_t i = first_branch(module, start);
         i < module->branches.count && branches[i].offset - start < entry->size; i++)
        if (branches[i].kind != RETREAD_BRANCH_CALL &&
            branches[i].offset + branches[i].length + branches[i].displacement == start)
            runs -= RT_MIN(runs, branches[i].taken);
    return runs;
}

static uint32_t function_at(const struct maker *maker, uint64_t offset)
{
    const struct rt_outlined_part *parts = maker->module->outline.parts.items;
    size_t next = RT_COUNT_UP_TO(parts, maker->function_of.count, start.offset, offset);
    bool holds = next && offset - parts[next - 1].start.offset < parts[next - 1].size;
    return holds ? maker->function_of.items[next - 1] : RT_NO_FUNCTION;
}

static bool add_item(struct maker *maker, enum rt_source_item_kind kind, const struct rt_source_place *place,
                     struct rt_source_item item)
{
    if (!place->file)
        return true;
    item.kind = kind;
    item.file = *rt_map_find(&maker->file_indexes, (uintptr_t)place->file);
    item.line = place->line;
    item.order = maker->sources->items.count;
    return RT_PUSH(&maker->sources->items, item);
}

static bool add_functions(struct maker *maker)
{
    const struct rt_covered_module *module = maker->module;
    const struct rt_outlined_part *parts = module->outline.parts.items;
    __auto_type functions = &maker->sources->functions;

    maker->function_of.count = 0;
    if (!RT_EXTEND(&maker->function_of, module->outline.parts.count))
        return false;
    for (size_t i = 0; i < module->outline.parts.count; i++) {
        if (parts[i].owner != i)
            continue;
        struct rt_source_item item = { .linker_name = parts[i].linker_name,
                                       .runs = calls_of(module, &parts[i]) };
        maker->function_of.items[i] = functions->count;
        if (!RT_PUSH(functions, (struct rt_function_coverage){ module, &parts[i], item.runs }) ||
            !add_item(maker, RT_SOURCE_FUNCTION, &parts[i].start, item))
            return false;
    }
    for (size_t i = 0; i < module->outline.parts.count; i++) {
        maker->function_of.items[i] = maker->function_of.items[parts[i].owner];
        struct rt_covered_share *bytes = &functions->items[maker->function_of.items[i]].bytes;
        bytes->reached += bytes_reached(module, parts[i].start.offset, parts[i].start.offset + parts[i].size);
        bytes->all += parts[i].size;
    }
    return true;
}

static bool add_conditional(struct maker *maker, const struct rt_source_place *place)
{
    const struct rt_covered_module *module = maker->module;
    struct rt_source_item item = { .function = function_at(maker, place->offset) };
    size_t index = first_branch(module, place->offset);

    if (index < module->branches.count && module->branches.items[index].offset == place->offset) {
        const struct rt_covered_branch *branch = &module->branches.items[index];
        item.runs = branch->runs;
        item.taken = branch->taken;
        item.falls = rt_covered_falls(module, branch);
    }
    if (item.function != RT_NO_FUNCTION) {
        rt_share_add(&maker->sources->functions.items[item.function].outcomes, item.falls);
        rt_share_add(&maker->sources->functions.items[item.function].outcomes, item.taken);
    }
    /* Its line may start no statement, and a branch needs its line listed. */
    return add_item(maker, RT_SOURCE_BRANCH, place, item) && add_item(maker, RT_SOURCE_LINE, place, item);
}

static bool add_module(struct maker *maker, const struct rt_covered_module *module)
{
    maker->module = module;
    if (!add_functions(maker))
        return false;
    RT_EACH (place, &module->outline.conditionals)
        if (!add_conditional(maker, place))
            return false;
    RT_EACH (place, &module->outline.statements)
        if (!add_item(maker, RT_SOURCE_LINE, place,
                      (struct rt_source_item){ .function = function_at(maker, place->offset),
                                               .runs = rt_covered_runs(module, place->offset) }))
            return false;
    return true;
}

static bool note_file(struct maker *maker, const char *path)
{
    if (!path || rt_map_find(&maker->file_indexes, (uintptr_t)path))
        return true;
    return rt_map_insert(&maker->file_indexes, (uintptr_t)path) &&
           RT_PUSH(&maker->sources->files, (struct rt_source_file){ path });
}

static int compare_files(const void *a, const void *b)
{
    return strcmp(((const struct rt_source_file *)a)->path, ((const struct rt_source_file *)b)->path);
}

static bool list_files(struct maker *maker, const struct retread_coverage *coverage)
{
    __auto_type files = &maker->sources->files;
    bool fits = true;

    RT_EACH (module, &coverage->modules) {
        RT_EACH (part, &(*module)->outline.parts)
            fits = fits && note_file(maker, part->start.file);
        RT_EACH (place, &(*module)->outline.statements)
            fits = fits && note_file(maker, place->file);
        RT_EACH (place, &(*module)->outline.conditionals)
            fits = fits && note_file(maker, place->file);
    }
    RT_SORT(files, compare_files);
    for (size_t i = 0; i < files->count; i++)
        *rt_map_find(&maker->file_indexes, (uintptr_t)files->items[i].path) = i;
    return fits;
}

static int compare_items(const void *left, const void *right)
{
    const struct rt_source_item *a = left, *b = right;
    return RT_ORDER(a->file, b->file)
        ?: RT_ORDER(a->kind, b->kind)
        ?: (a->kind == RT_SOURCE_FUNCTION ? strcmp(a->linker_name, b->linker_name) : 0)
        ?: RT_ORDER(a->line, b->line)
        ?: RT_ORDER(a->function, b->function)
        ?: RT_ORDER(a->order, b->order);
}

static bool are_copies(const struct rt_source_item *a, const struct rt_source_item *b)
{
    return a->file == b->file && a->kind == b->kind && a->kind != RT_SOURCE_BRANCH &&
           (a->kind == RT_SOURCE_FUNCTION ? a->linker_name == b->linker_name : a->line == b->line);
}

/* Within a function, a line ran as often as its busiest statement. */
static void join_statements(struct rt_sources *sources)
{
    struct rt_source_item *items = sources->items.items;
    size_t kept = 0;

    RT_EACH (item, &sources->items) {
        struct rt_source_item *last = kept ? &items[kept - 1] : NULL;
        if (last && item->kind == RT_SOURCE_LINE && are_copies(last, item) &&
            last->function == item->function)
            last->runs = RT_MAX(last->runs, item->runs);
        else
            items[kept++] = *item;
    }
    sources->items.count = kept;
    RT_EACH (item, &sources->items)
        if (item->kind == RT_SOURCE_LINE && item->function != RT_NO_FUNCTION)
            rt_share_add(&sources->functions.items[item->function].lines, item->runs);
}

/* Inlining, templates and static libraries make copies of a line or a function. They add up. */
static void join_copies(struct rt_sources *sources)
{
    struct rt_source_item *items = sources->items.items;
    size_t kept = 0;

    RT_EACH (item, &sources->items)
        if (kept && are_copies(&items[kept - 1], item))
            items[kept - 1].runs += item->runs;
        else
            items[kept++] = *item;
    sources->items.count = kept;
}

static void sum_up_files(struct rt_sources *sources, const struct retread_coverage_view *view)
{
    size_t kept = 0;

    RT_EACH (item, &sources->items) {
        struct rt_source_file *file = &sources->files.items[item->file];
        file->items = file->items ?: item;
        file->item_count++;
        if (item->kind == RT_SOURCE_BRANCH) {
            rt_share_add(&file->outcomes, item->falls);
            rt_share_add(&file->outcomes, item->taken);
        } else {
            rt_share_add(item->kind == RT_SOURCE_LINE ? &file->lines : &file->functions, item->runs);
        }
    }
    RT_EACH (file, &sources->files) {
        sources->has_lines |= file->lines.all != 0;
        if (file->lines.all && (!view->keeps_source || view->keeps_source(view->context, file->path)))
            sources->files.items[kept++] = *file;
    }
    sources->files.count = kept;
}

bool rt_sources_make(struct rt_sources *sources, const struct retread_coverage *coverage,
                     const struct retread_coverage_view *view)
{
    struct maker maker = { sources };
    bool fits = list_files(&maker, coverage);

    RT_EACH (module, &coverage->modules)
        fits = fits && add_module(&maker, *module);
    RT_RELEASE(&maker.function_of);
    rt_map_release(&maker.file_indexes);
    if (!fits)
        return false;
    RT_SORT(&sources->items, compare_items);
    join_statements(sources);
    join_copies(sources);
    sum_up_files(sources, view);
    return true;
}

void rt_sources_release(struct rt_sources *sources)
{
    RT_RELEASE(&sources->functions);
    RT_RELEASE(&sources->files);
    RT_RELEASE(&sources->items);
}
