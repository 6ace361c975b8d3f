#include "image/symbols.h"

#include "base/error.h"
#include "base/lock.h"
#include "base/search.h"
#include "base/util.h"
#include "image/demangle.h"

static enum retread_status load(struct retread_binary *binary, struct retread_error *error)
{
    binary->symbols = calloc(1, sizeof *binary->symbols);
    if (!binary->symbols)
        return rt_fail_memory(error);
    RT_TRY((binary->kind.gather_symbols ?: rt_gather_elf_symbols)(binary, binary->symbols, error));
    return rt_symbols_finish(binary->symbols) ? RETREAD_OK : rt_fail_memory(error);
}

static struct rt_symbols *symbols_of(struct retread_binary *binary)
{
    binary = rt_binary_original(binary);
    return binary && rt_binary_need(binary, RT_PART_SYMBOLS, load, NULL) == RETREAD_OK ? binary->symbols
                                                                                       : NULL;
}

const struct retread_symbol *retread_binary_symbol(struct retread_binary *binary, uint64_t offset)
{
    const struct rt_symbols *symbols = symbols_of(binary);
    if (!symbols)
        return NULL;
    const struct retread_symbol *functions = symbols->functions.items;
    size_t next = RT_COUNT_UP_TO(functions, symbols->functions.count, offset, offset);
    if (next && offset - functions[next - 1].offset < functions[next - 1].size)
        return &functions[next - 1];
    return rt_spans_find(&symbols->enclosing, offset, NULL);
}

enum retread_status retread_binary_symbols(struct retread_binary *binary,
                                           const struct retread_symbol **symbols, size_t *count,
                                           struct retread_error *error)
{
    RT_REQUIRE(binary && symbols && count, error);
    *symbols = NULL;
    *count = 0;
    binary = rt_binary_original(binary);
    RT_TRY(rt_binary_need(binary, RT_PART_SYMBOLS, load, error));
    *symbols = binary->symbols->functions.items;
    *count = binary->symbols->functions.count;
    return RETREAD_OK;
}

static bool is_called(const char *linker_name, const char *name)
{
    struct rt_demangled demangled;
    return strcmp(linker_name, name) == 0 ||
           (rt_demangle(linker_name, strchr(name, '('), &demangled) && strcmp(demangled.text, name) == 0) ||
           /* Parentheses are also part of "operator()" and "(anonymous namespace)". */
           (strchr(name, '(') && rt_demangle(linker_name, false, &demangled) &&
            strcmp(demangled.text, name) == 0);
}

const struct retread_symbol *retread_binary_find_symbol(struct retread_binary *binary, const char *name,
                                                        const struct retread_symbol *previous)
{
    const struct rt_symbols *symbols = name ? symbols_of(binary) : NULL;
    if (!symbols)
        return NULL;
    const struct rt_alias *aliases = symbols->aliases.items;
    size_t alias = previous ? RT_COUNT_UP_TO(aliases, symbols->aliases.count, index, previous->index) : 0;

    for (size_t i = previous ? previous->index + (size_t)1 : 0; i < symbols->functions.count; i++) {
        bool found = is_called(symbols->functions.items[i].linker_name, name);
        for (; !found && alias < symbols->aliases.count && aliases[alias].index == i; alias++)
            found = is_called(aliases[alias].name, name);
        if (found)
            return &symbols->functions.items[i];
    }
    return NULL;
}

const char *rt_binary_demangle(struct retread_binary *binary, const char *linker_name)
{
    const char *name = rt_demangled_copy(linker_name, &binary->arena);
    if (!name)
        rt_finder_note(binary->finder, RETREAD_ERR_MEMORY);
    return name ?: linker_name;
}

const char *retread_symbol_name(struct retread_binary *binary, const struct retread_symbol *symbol)
{
    struct rt_symbols *symbols = symbol ? symbols_of(binary) : NULL;
    if (!symbols || symbol->index >= symbols->functions.count ||
        symbols->functions.items[symbol->index].linker_name != symbol->linker_name)
        return symbol ? symbol->linker_name : NULL;

    _Atomic(const char *) *name = &symbols->demangled[symbol->index];
    if (!*name) {
        binary = rt_binary_original(binary);
        RT_LOCK(&binary->lock);
        if (!*name)
            *name = rt_binary_demangle(binary, symbol->linker_name);
    }
    return *name;
}
