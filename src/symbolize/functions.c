#include "symbolize/functions.h"

#include "base/lock.h"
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
    const struct rt_function *own = (const struct rt_function *)function;

    if (function->binary)
        return rt_module_name(retread_binary_path(function->binary));
    return own->is_gap ? own->linker_name : RT_UNKNOWN_NAME;
}

/* The lock is held. */
static bool copy_shared(struct rt_functions *functions)
{
    const struct rt_functions *all = &functions->shared->all;

    functions->shared->count = all->by_id.count;
    while (functions->by_id.count < all->by_id.count)
        if (!RT_PUSH(&functions->by_id, all->by_id.items[functions->by_id.count]))
            return false;
    return true;
}

bool rt_functions_refresh(struct rt_functions *functions)
{
    if (!functions->shared || functions->by_id.count == functions->shared->count)
        return true;
    RT_LOCK(&functions->shared->lock);
    return copy_shared(functions);
}

static uint32_t find_shared(struct rt_functions *functions, const struct rt_extent *extent)
{
    RT_LOCK(&functions->shared->lock);
    const struct rt_extent *found =
        rt_functions_search(&functions->shared->all, extent->binary, extent->first);

    return found && copy_shared(functions) ? found->function : 0;
}

/* Gives the extent the function that has this key. A new one has no names yet. */
static struct rt_function *function_of_key(struct rt_functions *functions, struct rt_extent *extent,
                                           const void *key)
{
    uint64_t *id = rt_map_insert(&functions->ids, (uintptr_t)key);

    if (id && !*id && functions->shared) {
        if (!(*id = find_shared(functions, extent)))
            return NULL;
    } else if (id && !*id) {
        struct rt_function *function = rt_arena_alloc(&functions->arena, sizeof *function);
        if (!function || !RT_EXTEND(&functions->by_id, 1) || !RT_PUSH(&functions->by_id, function))
            return NULL;
        *id = functions->by_id.count - 1;
        function->shown = (struct retread_function){ NULL, rt_binary_original(extent->binary), *id };
        function->linker_name = function->unique_name = RT_UNKNOWN_NAME;
    }
    extent->function = id ? *id : 0;
    return id ? functions->by_id.items[*id] : NULL;
}

static bool find_named(struct rt_functions *functions, struct rt_extent *extent,
                       const struct retread_symbol *symbol)
{
    const struct rt_identity *identity = rt_identity_of(extent->binary, symbol);
    struct rt_function *function = identity ? function_of_key(functions, extent, identity) : NULL;

    if (!function)
        return false;
    if (!function->identity) {
        function->linker_name = identity->linker_name;
        function->unique_name = identity->unique_name;
        function->identity = identity;
    }
    extent->start = symbol->offset;
    extent->end = RT_MIN(extent->end, symbol->offset + symbol->size);
    extent->kind = symbol->flags & RETREAD_SYMBOL_PLT        ? RT_EXTENT_PLT
                   : rt_is_cold_part(extent->binary, symbol) ? RT_EXTENT_COLD
                                                             : RT_EXTENT_FUNCTION;
    return true;
}

static bool name_by_address(struct rt_functions *functions, struct rt_function *function, uint64_t address)
{
    char name[NAME_MAX + 32];
    int length = snprintf(name, sizeof name, "%.*s+0x%" PRIx64, NAME_MAX,
                          rt_function_module(&function->shown), address);
    const char *copy = rt_arena_text(&functions->arena, name, length);

    if (copy)
        function->linker_name = function->unique_name = copy;
    return copy;
}

static bool find_unnamed(struct rt_functions *functions, struct rt_extent *extent)
{
    struct rt_unwind_range range = { 0 };
    uint64_t address;

    extent->kind = RT_EXTENT_UNBOUNDED;
    if (extent->binary && retread_binary_link_address(extent->binary, extent->first, &address)) {
        const struct rt_unwind_info *info = rt_functions_unwind_info(functions, extent->binary);
        if (!info)
            return false;
        if (rt_unwind_info_range(info, address, &range)) {
            extent->start = extent->first - (address - range.start);
            extent->kind = range.continues ? RT_EXTENT_UNNAMED_COLD : RT_EXTENT_FUNCTION;
        }
        extent->end = extent->first + RT_MIN(extent->end - extent->first, range.end - address);
    }

    bool is_bounded = extent->kind != RT_EXTENT_UNBOUNDED;
    uint64_t place[] = { (uintptr_t)rt_binary_original(extent->binary), is_bounded, range.start };
    size_t known = functions->by_id.count;
    const char *key = rt_intern_text(&functions->unnamed, (const char *)place, sizeof place);
    struct rt_function *function = key ? function_of_key(functions, extent, key) : NULL;
    return function && (!is_bounded || extent->function < known || functions->shared ||
                        name_by_address(functions, function, range.start));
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
    if (functions->shared) {
        RT_LOCK(&functions->shared->lock);
        return rt_function_shown(&functions->shared->all, function->shown.id);
    }
    const char *name = rt_demangled_copy(function->unique_name, &functions->arena);
    __atomic_store_n(&function->shown.name, name, __ATOMIC_RELEASE);
    return name ? &function->shown : NULL;
}

/* A function that has no code of its own. */
struct stand_in {
    struct retread_binary *binary;
    const char *name;
    const char *origin; /* tells namesakes apart */
    bool is_gap;
};

static uint32_t find_stand_in(struct rt_functions *functions, struct stand_in wanted)
{
    const char *name = rt_intern_text(&functions->unnamed, wanted.name, strlen(wanted.name));
    uint64_t identity[] = { (uintptr_t)rt_binary_original(wanted.binary), (uintptr_t)name,
                            rt_hash_bytes(wanted.origin, strlen(wanted.origin)), wanted.is_gap };
    const char *key =
        name ? rt_intern_text(&functions->unnamed, (const char *)identity, sizeof identity) : NULL;
    struct rt_extent extent = { wanted.binary };
    size_t known = functions->by_id.count;
    struct rt_function *function = key ? function_of_key(functions, &extent, key) : NULL;

    if (function && extent.function >= known) {
        function->linker_name = function->unique_name = name;
        function->is_gap = wanted.is_gap;
    }
    return function ? extent.function : 0;
}

/* `key` is any address that always means this function, or NULL. */
static uint32_t stand_in_of(struct rt_functions *functions, const void *key, struct stand_in wanted)
{
    uint32_t function;

    if (functions->shared) {
        RT_LOCK(&functions->shared->lock);
        function = find_stand_in(&functions->shared->all, wanted);
        function = copy_shared(functions) ? function : 0;
    } else {
        function = find_stand_in(functions, wanted);
    }
    if (!key)
        return function;
    uint64_t *id = function ? rt_map_insert(&functions->ids, (uintptr_t)key) : NULL;
    return id ? *id = function : 0;
}

uint32_t rt_functions_of_gap(struct rt_functions *functions, enum retread_gap_cause cause,
                             struct retread_binary *binary)
{
    const void *key = binary ?: (const void *)retread_gap_name(cause);
    const uint64_t *id = rt_map_find(&functions->ids, (uintptr_t)key);
    char name[NAME_MAX + 32];

    if (id)
        return *id;
    snprintf(name, sizeof name, "[gap: %.*s]", NAME_MAX,
             binary ? rt_module_name(retread_binary_path(binary)) : retread_gap_name(cause));
    return stand_in_of(functions, key, (struct stand_in){ NULL, name, "", .is_gap = true });
}

uint32_t rt_functions_of_unknown_callers(struct rt_functions *functions, size_t segment)
{
    char name[64];

    snprintf(name, sizeof name, "[unknown callers %zu]", segment);
    return stand_in_of(functions, NULL, (struct stand_in){ NULL, name, "" });
}

uint32_t rt_functions_of_inlined(struct rt_functions *functions, struct retread_binary *binary,
                                 const struct retread_inline *inlined)
{
    const uint64_t *id = rt_map_find(&functions->ids, (uintptr_t)inlined);
    const char *name = inlined->linker_name ?: inlined->name ?: RT_UNKNOWN_NAME;
    const char *file = inlined->is_static ? inlined->declaration_file : NULL;

    return id ? *id : stand_in_of(functions, inlined, (struct stand_in){ binary, name, file ?: "" });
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
    rt_map_release(&functions->ids);
    rt_interner_release(&functions->unnamed);
    rt_arena_release(&functions->arena);
}
