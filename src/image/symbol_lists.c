/* Symbols from text: perf maps, "START SIZE NAME", and kallsyms, "ADDRESS TYPE NAME [MODULE]". */
#include "base/error.h"
#include "base/proc_lines.h"
#include "base/text.h"
#include "base/util.h"
#include "image/derived.h"
#include "image/symbols.h"

/* kallsyms has no sizes. This keeps the last function before a hole from claiming all of it. */
enum { LARGEST_KERNEL_FUNCTION = 64 << 10 };

struct list {
    struct retread_binary *binary;
    struct rt_symbols *symbols;
    struct rt_map index_of_address; /* plus 1 */
};

static bool add(struct list *list, struct rt_slice name, uint64_t address, uint64_t size, uint32_t flags)
{
    const char *copy = rt_arena_text(&list->binary->arena, name.start, name.end - name.start);
    return copy && rt_symbols_add(list->symbols, copy, address, size, flags);
}

/* A map has no times, so of two functions at one address, the later stands for both, and its name says so. */
static bool mark_if_reused(struct list *list, struct retread_symbol *later,
                           const struct retread_symbol *earlier)
{
    static const char mark[] = " (or earlier code at its address)";

    if (!strcmp(later->linker_name, earlier->linker_name))
        return true;
    char *marked = rt_arena_alloc(&list->binary->arena, strlen(later->linker_name) + sizeof mark);
    if (marked)
        memcpy(stpcpy(marked, later->linker_name), mark, sizeof mark);
    later->linker_name = marked;
    return marked;
}

static bool read_perf_map_line(struct list *list, struct rt_slice line)
{
    uint64_t address, size;
    if (!rt_take_hex(&line, &address) || !rt_take_hex(&line, &size) || !size || line.start == line.end)
        return true;
    uint64_t *number = rt_map_insert(&list->index_of_address, address);
    if (!number || !add(list, line, address, size, 0))
        return false;
    __auto_type functions = &list->symbols->functions;
    if (!*number) {
        *number = functions->count;
        return true;
    }
    struct retread_symbol later = functions->items[--functions->count];
    if (!mark_if_reused(list, &later, &functions->items[*number - 1]))
        return false;
    functions->items[*number - 1] = later;
    return true;
}

static bool read_kallsyms_line(struct list *list, struct rt_slice line)
{
    struct rt_kallsyms_entry entry;
    if (!rt_parse_kallsyms_line(line, &entry) || !entry.address || !entry.is_code)
        return true;
    uint32_t flags = RT_SYMBOL_UNSIZED | (entry.is_local ? RT_SYMBOL_LOCAL : 0) |
                     (rt_slice_is_empty(entry.module) ? 0 : RT_SYMBOL_MODULE);
    return add(list, entry.name, entry.address, LARGEST_KERNEL_FUNCTION, flags);
}

/* Lines that make no sense are skipped: a runtime may be killed in the middle of one. */
static enum retread_status read_list(struct list list, bool (*read_line)(struct list *, struct rt_slice),
                                     struct retread_error *error)
{
    struct retread_section *file;
    const uint8_t *bytes;
    uint64_t size;

    RT_TRY(retread_binary_section(list.binary, &file, error));
    RT_TRY(retread_section_map(file, &bytes, &size, error));
    struct rt_slice rest = { (const char *)bytes, (const char *)bytes + size };
    rest.start += rt_byte_order_mark_size(rest.start, size);

    bool fits = true;
    while (fits && rest.start < rest.end) {
        const char *end = memchr(rest.start, '\n', rest.end - rest.start);
        fits = read_line(&list, rt_slice_trim((struct rt_slice){ rest.start, end ? end : rest.end }));
        rest.start = end ? end + 1 : rest.end;
    }
    rt_map_release(&list.index_of_address);
    retread_section_unmap(file, NULL);
    return fits ? RETREAD_OK : rt_fail_memory(error);
}

static enum retread_status gather_perf_map(struct retread_binary *binary, struct rt_symbols *symbols,
                                           struct retread_error *error)
{
    return read_list((struct list){ binary, symbols }, read_perf_map_line, error);
}

void rt_binary_read_as_perf_map(struct retread_binary *binary)
{
    binary->kind.gather_symbols = gather_perf_map;
    binary->kind.is_jit = true;
}

static enum retread_status gather_kallsyms(struct retread_binary *binary, struct rt_symbols *symbols,
                                           struct retread_error *error)
{
    const struct rt_kernel_anchor *anchor = binary->context;
    uint64_t slide = 0;

    RT_TRY(read_list((struct list){ binary, symbols }, read_kallsyms_line, error));
    RT_EACH (symbol, &symbols->functions)
        if (anchor->address && !(symbol->flags & RT_SYMBOL_MODULE) &&
            strcmp(symbol->linker_name, anchor->name) == 0)
            slide = anchor->address - symbol->offset;

    size_t kept = 0;
    RT_EACH (symbol, &symbols->functions) {
        symbol->offset += slide;
        if (!slide || !(symbol->flags & RT_SYMBOL_MODULE))
            symbols->functions.items[kept++] = *symbol;
    }
    symbols->functions.count = kept;
    return RETREAD_OK;
}

void rt_binary_read_as_kallsyms(struct retread_binary *binary, struct rt_kernel_anchor *anchor)
{
    binary->kind.gather_symbols = gather_kallsyms;
    binary->context = anchor;
}
