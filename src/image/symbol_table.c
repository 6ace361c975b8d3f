#include "base/radix.h"
#include "base/util.h"
#include "image/symbols.h"

enum { PUBLIC_FLAGS = RETREAD_SYMBOL_PLT | RETREAD_SYMBOL_IFUNC };

static int flag_order(const struct retread_symbol *symbol, const struct retread_symbol *other, uint32_t flag)
{
    return RT_ORDER(symbol->flags & flag, other->flags & flag);
}

bool rt_symbol_is_better(const struct retread_symbol *symbol, const struct retread_symbol *other)
{
    const char *name = symbol->linker_name, *other_name = other->linker_name;
    int order = flag_order(other, symbol, RETREAD_SYMBOL_PLT);
    order = order ?: flag_order(symbol, other, RT_SYMBOL_UNSIZED);
    order = order ?: flag_order(symbol, other, RT_SYMBOL_LABEL);
    order = order ?: flag_order(symbol, other, RT_SYMBOL_LOCAL);
    order = order ?: RT_ORDER(strspn(name, "_"), strspn(other_name, "_"));
    order = order ?: flag_order(symbol, other, RT_SYMBOL_WEAK);
    order = order ?: RT_ORDER(strlen(name), strlen(other_name));
    order = order ?: strcmp(name, other_name);
    return (order ?: flag_order(symbol, other, RT_SYMBOL_OLD_VERSION)) < 0;
}

/* For the tens of thousands of symbols of a compiler, qsort costs as much as a short decode. */
static bool sort_by_offset(struct rt_symbols *symbols)
{
    size_t count = symbols->functions.count;
    RT_AUTO_FREE struct rt_keyed *order = reallocarray(NULL, count + 1, sizeof *order);

    if (!order)
        return false;
    for (size_t i = 0; i < count; i++)
        order[i] = (struct rt_keyed){ symbols->functions.items[i].offset, i };

    struct retread_symbol *sorted =
        rt_radix_sort(order, count) ? reallocarray(NULL, count + 1, sizeof *sorted) : NULL;
    if (!sorted)
        return false;
    for (size_t i = 0; i < count; i++)
        sorted[i] = symbols->functions.items[order[i].value];
    free(symbols->functions.items);
    symbols->functions.items = sorted;
    symbols->functions.capacity = count + 1;
    return true;
}

/* Merges the symbols from `first` up to `end`, which are at one place, into the function with this index. */
static bool merge_aliases(struct rt_symbols *symbols, size_t first, size_t end, uint32_t index)
{
    struct retread_symbol *all = symbols->functions.items, best = all[first];
    uint64_t largest = 0;
    for (size_t i = first; i < end; i++) {
        if (!(all[i].flags & RT_SYMBOL_UNSIZED))
            largest = RT_MAX(largest, all[i].size);
        if (i > first && rt_symbol_is_better(&all[i], &best))
            best = all[i];
    }
    /* .symtab and .dynsym list the same names. */
    for (size_t i = first; i < end; i++)
        if (all[i].linker_name != best.linker_name && strcmp(all[i].linker_name, best.linker_name) != 0 &&
            !RT_PUSH(&symbols->aliases,
                     (struct rt_alias){ all[i].linker_name, index, { all[i].index, all[i].flags } }))
            return false;

    uint64_t room = end < symbols->functions.count ? all[end].offset - best.offset : UINT64_MAX;
    best.size = RT_MIN(largest ? largest : RT_MIN(best.size, room), UINT64_MAX - best.offset);
    symbols->scopes[index] = (struct rt_symbol_scope){ best.index, best.flags };
    best.index = index;
    best.flags &= PUBLIC_FLAGS;
    all[index] = best;
    return true;
}

bool rt_symbols_finish(struct rt_symbols *symbols)
{
    if (symbols->functions.count > UINT32_MAX || !sort_by_offset(symbols))
        return false;
    const struct retread_symbol *all = symbols->functions.items;
    size_t count = symbols->functions.count;
    uint32_t kept = 0;
    uint64_t covered = 0;

    if (!(symbols->scopes = reallocarray(NULL, count + 1, sizeof *symbols->scopes)))
        return false;
    for (size_t first = 0, end = 0; first < count; first = end) {
        bool sized = false;
        for (; end < count && all[end].offset == all[first].offset; end++)
            sized |= !(all[end].flags & RT_SYMBOL_UNSIZED);
        /* A label inside a function does not split it. */
        if (!sized && all[first].offset < covered)
            continue;
        if (!merge_aliases(symbols, first, end, kept))
            return false;
        const struct retread_symbol *function = &all[kept++];
        uint64_t function_end = function->offset + function->size;
        covered = RT_MAX(covered, function_end);
        if (end < count && function_end > all[end].offset &&
            !rt_spans_add(&symbols->enclosing, function->offset, function_end, function))
            return false;
    }
    symbols->functions.count = kept;
    symbols->demangled = calloc(kept + 1, sizeof *symbols->demangled);
    return symbols->demangled && rt_spans_finish(&symbols->enclosing);
}

void rt_symbols_destroy(struct rt_symbols *symbols)
{
    if (!symbols)
        return;
    RT_RELEASE(&symbols->functions);
    RT_RELEASE(&symbols->aliases);
    RT_RELEASE(&symbols->sources);
    free(symbols->scopes);
    rt_spans_release(&symbols->enclosing);
    free(symbols->demangled);
    free(symbols);
}
