#include "views/coverage/sources.h"

#include "base/search.h"
#include "base/text.h"
#include "image/demangle.h"
#include "symbolize/identity.h"

struct maker {
    struct rt_sources *sources;
    bool skips_system_modules;
    const struct rt_covered_module *module;
    bool skips_module;              /* its functions are listed, but not its source files */
    RT_ARRAY(uint32_t) function_of; /* by part of that module */
    struct rt_map file_indexes;     /* by path; they follow the order of the paths */
};

/* Whether the distribution or the compiler has installed it. The vdso and the kernel have names in brackets.
 */
static bool is_system_path(const char *path)
{
    static const char *const starts[] = { "/usr/", "/lib/",  "/lib32/", "/lib64/",
                                          "/bin/", "/sbin/", "/rustc/", "[" };

    if (rt_starts_with(path, "/usr/local/") || rt_starts_with(path, "/usr/src/"))
        return false;
    for (size_t i = 0; i < RT_COUNT(starts); i++)
        if (rt_starts_with(path, starts[i]))
            return true;
    return false;
}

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

/* A loop may start at a function's first instruction, and its iterations are not calls. */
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
    if (!place->file || maker->skips_module)
        return true;
    item.kind = kind;
    item.file = *rt_map_find(&maker->file_indexes, (uintptr_t)place->file);
    item.line = place->line;
    item.order = maker->sources->items.count;
    return RT_PUSH(&maker->sources->items, item);
}

/* A function that the linker folded with others is listed under each of their names. */
static bool add_function_items(struct maker *maker, const struct rt_function_coverage *function)
{
    const struct rt_outlined_part *entry = function->entry;
    struct rt_source_item item = { .linker_name = entry->linker_name, entry->qualifier, function->calls };
    RT_AUTO_WRITER struct rt_writer name = { 0 };
    /* Its first line may start no statement, and a function needs that line listed. */
    struct rt_source_item line = { .function = function - maker->sources->functions.items,
                                   .runs = function->calls };
    bool fits = add_item(maker, RT_SOURCE_FUNCTION, &entry->start, item) &&
                add_item(maker, RT_SOURCE_LINE, &entry->start, line);

    for (const char *list = entry->folded_names; fits && rt_next_folded_name(&list, &name);)
        fits =
            (item.linker_name = rt_intern_text(&maker->sources->names, name.start, rt_writer_size(&name))) &&
            add_item(maker, RT_SOURCE_FUNCTION, &entry->start, item);
    return fits && !name.failure;
}

static bool add_functions(struct maker *maker)
{
    const struct rt_covered_module *module = maker->module;
    const struct rt_outlined_part *parts = module->outline.parts.items;
    __auto_type functions = &maker->sources->functions;
    size_t first = functions->count;

    maker->function_of.count = 0;
    if (!RT_EXTEND(&maker->function_of, module->outline.parts.count))
        return false;
    for (size_t i = 0; i < module->outline.parts.count; i++) {
        maker->function_of.items[i] = functions->count;
        if (parts[i].owner == i && !RT_PUSH(functions, (struct rt_function_coverage){ module, &parts[i] }))
            return false;
    }
    for (size_t i = 0; i < module->outline.parts.count; i++) {
        maker->function_of.items[i] = maker->function_of.items[parts[i].owner];
        struct rt_function_coverage *function = &functions->items[maker->function_of.items[i]];
        uint64_t start = parts[i].start.offset;
        function->calls += parts[i].is_entry ? calls_of(module, &parts[i]) : 0;
        function->bytes.reached += bytes_reached(module, start, start + parts[i].size);
        function->bytes.all += parts[i].size;
    }
    for (size_t i = first; i < functions->count; i++)
        if (!add_function_items(maker, &functions->items[i]))
            return false;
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
        item.not_taken = rt_covered_not_taken(module, branch);
    }
    if (item.function != RT_NO_FUNCTION) {
        rt_ratio_add(&maker->sources->functions.items[item.function].branches, item.not_taken);
        rt_ratio_add(&maker->sources->functions.items[item.function].branches, item.taken);
    }
    /* Its line may start no statement, and a branch needs its line listed. */
    return add_item(maker, RT_SOURCE_BRANCH, place, item) && add_item(maker, RT_SOURCE_LINE, place, item);
}

static bool add_module(struct maker *maker, const struct rt_covered_module *module)
{
    maker->module = module;
    maker->skips_module = maker->skips_system_modules && is_system_path(module->path);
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

/* Static functions of one name in one file are copies, as from a header, only if they share their line. */
static bool are_copies(const struct rt_source_item *a, const struct rt_source_item *b)
{
    if (a->file != b->file || a->kind != b->kind || a->kind == RT_SOURCE_BRANCH)
        return false;
    if (a->kind == RT_SOURCE_LINE)
        return a->line == b->line;
    return !strcmp(a->linker_name, b->linker_name) && (a->line == b->line || a->qualifier == b->qualifier);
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
            rt_ratio_add(&sources->functions.items[item->function].lines, item->runs);
}

/* Inlining, templates and static libraries make copies of a line or a function. They add up. */
static void join_copies(struct rt_sources *sources)
{
    struct rt_source_item *items = sources->items.items;
    size_t kept = 0;

    RT_EACH (item, &sources->items) {
        struct rt_source_item *last = kept ? &items[kept - 1] : NULL;
        if (!last || !are_copies(last, item))
            items[kept++] = *item;
        else if (!last->runs && item->runs) /* a function's copies may start on different lines */
            *last = *item;
        else
            last->runs += item->runs;
    }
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
            rt_ratio_add(&file->branches, item->not_taken);
            rt_ratio_add(&file->branches, item->taken);
        } else {
            rt_ratio_add(item->kind == RT_SOURCE_LINE ? &file->lines : &file->functions, item->runs);
        }
    }
    RT_EACH (file, &sources->files) {
        sources->has_lines |= file->lines.all != 0;
        if (file->lines.all && !(view->skips_system && is_system_path(file->path)) &&
            (!view->keeps_source || view->keeps_source(view->context, file->path)))
            sources->files.items[kept++] = *file;
    }
    sources->files.count = kept;
}

bool rt_sources_make(struct rt_sources *sources, const struct retread_coverage *coverage,
                     const struct retread_coverage_view *view)
{
    struct maker maker = { sources, view->skips_system && !coverage->wanted.count };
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
    rt_interner_release(&sources->names);
}

static void add_ratio(struct rt_covered_ratio *sum, struct rt_covered_ratio ratio)
{
    sum->reached += ratio.reached;
    sum->all += ratio.all;
}

struct rt_module_coverage rt_sources_module(const struct rt_sources *sources,
                                            const struct rt_covered_module *module, size_t *next)
{
    struct rt_module_coverage sum = { 0 };

    for (; *next < sources->functions.count && sources->functions.items[*next].module == module; ++*next) {
        const struct rt_function_coverage *function = &sources->functions.items[*next];
        sum.first = sum.first ?: function;
        rt_ratio_add(&sum.functions, function->bytes.reached);
        add_ratio(&sum.bytes, function->bytes);
        add_ratio(&sum.branches, function->branches);
    }
    return sum;
}

struct rt_source_file rt_sources_total(const struct rt_sources *sources)
{
    struct rt_source_file sum = { 0 };

    RT_EACH (file, &sources->files) {
        add_ratio(&sum.functions, file->functions);
        add_ratio(&sum.lines, file->lines);
        add_ratio(&sum.branches, file->branches);
    }
    return sum;
}

const char *rt_covered_function_name(const struct rt_function_coverage *function, struct rt_writer *scratch)
{
    const char *name = function->entry->linker_name;
    struct rt_demangled demangled;

    scratch->next = scratch->start;
    rt_write_string(scratch, rt_demangle(name, true, &demangled) ? demangled.text : name);
    rt_write_string(scratch, function->entry->qualifier);
    return rt_writer_text(scratch) ?: "";
}
