#include "symbolize/functions.h"

#include "base/search.h"
#include "base/util.h"
#include "image/binary.h"
#include "image/demangle.h"

#include <inttypes.h>
#include <limits.h>

const char *rt_module_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && slash[1] ? slash + 1 : path;
}

const char *rt_function_module(const struct retread_function *function)
{
    return function->binary ? rt_module_name(retread_binary_path(function->binary)) : RT_UNKNOWN_NAME;
}

/* Without the suffix of a part that the compiler has moved away, which a number may follow. */
static size_t parent_length(const char *name)
{
    static const char *const suffixes[] = { ".cold", ".eh", ".__part" };

    for (const char *dot = name; *dot && (dot = strchr(dot + 1, '.'));) {
        for (size_t i = 0; i < RT_COUNT(suffixes); i++) {
            size_t length = strlen(suffixes[i]);
            if (!strncmp(dot, suffixes[i], length) && !dot[length + strspn(dot + length, ".0123456789")])
                return dot - name;
        }
    }
    return strlen(name);
}

static bool identify(struct rt_functions *functions, struct rt_extent *extent, const char *name,
                     size_t length)
{
    const void *identity[] = { rt_binary_original(extent->binary),
                               rt_intern_text(&functions->names, name, length) };
    uint32_t index;

    if (!identity[1] || !rt_intern(&functions->identities, identity, sizeof identity, &index) ||
        !RT_EXTEND(&functions->by_id, (size_t)index + 2))
        return false;
    extent->function = index + 1;

    struct rt_function **function = &functions->by_id.items[extent->function];
    if (!*function && (*function = rt_arena_alloc(&functions->arena, sizeof **function)))
        **function = (struct rt_function){ { NULL, rt_binary_original(extent->binary), extent->function },
                                           identity[1] };
    return *function;
}

static bool find_named(struct rt_functions *functions, struct rt_extent *extent,
                       const struct retread_symbol *symbol)
{
    size_t length = parent_length(symbol->linker_name);

    extent->start = symbol->offset;
    extent->end = RT_MIN(extent->end, symbol->offset + symbol->size);
    extent->kind = symbol->flags & RETREAD_SYMBOL_PLT ? RT_EXTENT_PLT
                   : symbol->linker_name[length]      ? RT_EXTENT_COLD
                                                      : RT_EXTENT_FUNCTION;
    return identify(functions, extent, symbol->linker_name, length);
}

static bool find_unnamed(struct rt_functions *functions, struct rt_extent *extent)
{
    char name[NAME_MAX + 32] = RT_UNKNOWN_NAME;
    uint64_t address;

    extent->kind = RT_EXTENT_UNBOUNDED;
    if (extent->binary && retread_binary_link_address(extent->binary, extent->first, &address)) {
        const struct rt_unwind_info *info = rt_functions_unwind_info(functions, extent->binary);
        struct rt_unwind_range range;
        if (!info)
            return false;
        if (rt_unwind_info_range(info, address, &range)) {
            extent->start = extent->first - (address - range.start);
            extent->kind = range.continues ? RT_EXTENT_UNNAMED_COLD : RT_EXTENT_FUNCTION;
            snprintf(name, sizeof name, "%.*s+0x%" PRIx64, NAME_MAX,
                     rt_module_name(retread_binary_path(extent->binary)), range.start);
        }
        extent->end = extent->first + RT_MIN(extent->end - extent->first, range.end - address);
    }
    return identify(functions, extent, name, strlen(name));
}

const struct rt_extent *rt_functions_search(struct rt_functions *functions, struct retread_binary *binary,
                                            uint64_t offset)
{
    struct rt_extent extent = { binary, offset, UINT64_MAX };
    const struct retread_symbol *symbols, *symbol = NULL;
    size_t count;
    enum retread_status status =
        binary ? retread_binary_symbols(binary, &symbols, &count, NULL) : RETREAD_END;

    if (status == RETREAD_ERR_MEMORY)
        return NULL;
    if (status == RETREAD_OK) {
        size_t before = RT_COUNT_UP_TO(symbols, count, offset, offset);
        extent.end = before < count ? symbols[before].offset : UINT64_MAX;
        symbol = retread_binary_symbol(binary, offset);
    }
    if (!(symbol ? find_named(functions, &extent, symbol) : find_unnamed(functions, &extent)))
        return NULL;
    functions->recent = extent;
    return &functions->recent;
}

const struct retread_function *rt_function_name(struct rt_functions *functions, struct rt_function *function)
{
    function->shown.name = rt_demangled_copy(function->linker_name, &functions->arena);
    return function->shown.name ? &function->shown : NULL;
}

const struct rt_unwind_info *rt_functions_unwind_info(struct rt_functions *functions,
                                                      struct retread_binary *binary)
{
    uint64_t *slot = rt_map_insert(&functions->unwind_infos, (uintptr_t)binary);
    if (!slot || *slot)
        return slot ? (const struct rt_unwind_info *)*slot : NULL;

    struct rt_unwind_info *info = rt_arena_alloc(&functions->arena, sizeof *info);
    const struct rt_elf *elf;
    *slot = (uintptr_t)info;
    return info && (rt_binary_elf(binary, &elf, NULL) || rt_unwind_info_open(info, elf)) ? info : NULL;
}

void rt_functions_release(struct rt_functions *functions)
{
    size_t cursor = 0;
    for (const struct rt_map_entry *entry; (entry = rt_map_next(&functions->unwind_infos, &cursor));)
        if (entry->value)
            rt_unwind_info_release((struct rt_unwind_info *)entry->value);
    rt_map_release(&functions->unwind_infos);
    RT_RELEASE(&functions->by_id);
    rt_interner_release(&functions->names);
    rt_interner_release(&functions->identities);
    rt_arena_release(&functions->arena);
}
