/*
 * One pass over a binary's names links those that are equal but for a cold suffix or a JIT tier into a ring.
 * A ring is divided into functions when one of its symbols is first asked about.
 */
#include "symbolize/identity.h"

#include "base/error.h"
#include "base/lock.h"
#include "base/map.h"
#include "base/text.h"
#include "image/symbols.h"
#include "symbolize/spelling.h"

#include <inttypes.h>
#include <limits.h>

enum { PREFETCH_DISTANCE = 16, CACHE_LINE = 64 };

/* Names are numbered: first those of the symbols, by index, and then the aliases. */
struct rt_identities {
    uint32_t *next_in_ring;                         /* by name */
    const char **without_tier;                      /* by name; NULL unless it is JIT code */
    _Atomic(const struct rt_identity *) *of_symbol; /* by index; NULL until its ring is divided */
    const char **qualified; /* by index, for rt_symbol_shown_name(); NULL until one is needed */
};

struct name {
    const char *text;
    size_t length;  /* without a cold suffix */
    uint32_t index; /* of its symbol */
    struct rt_symbol_scope scope;
    const char *source; /* the last part of its path; may be empty */
    bool is_alias;
};

typedef RT_ARRAY(struct name) ring;

static bool is_jit(const struct retread_binary *binary)
{
    return binary->kind.is_jit || rt_starts_with(basename(binary->path), "jitted-"); /* by `perf inject` */
}

bool rt_is_cold_part(const struct retread_binary *binary, const struct retread_symbol *symbol)
{
    return !binary->kind.is_jit && symbol->linker_name[rt_length_without_cold_suffix(symbol->linker_name)];
}

static const char *text_of(const struct retread_binary *binary, uint32_t number, size_t *length)
{
    const struct rt_symbols *symbols = binary->symbols;
    size_t count = symbols->functions.count;
    const char *text = number < count ? symbols->functions.items[number].linker_name
                                      : symbols->aliases.items[number - count].name;

    if (binary->identities->without_tier)
        text = binary->identities->without_tier[number] ?: text;
    *length = binary->kind.is_jit ? strlen(text) : rt_length_without_cold_suffix(text);
    return text;
}

static bool remove_tiers(struct retread_binary *binary, size_t name_count)
{
    const char **names = rt_arena_alloc(&binary->arena, name_count * sizeof *names);

    binary->identities->without_tier = names;
    for (size_t i = 0; names && i < binary->symbols->functions.count; i++)
        if (!(names[i] =
                  rt_name_without_tier(binary->symbols->functions.items[i].linker_name, &binary->arena)))
            return false;
    return names;
}

static bool link_rings(struct retread_binary *binary, uint32_t name_count)
{
    struct slot {
        uint32_t hash, number; /* plus 1; 0 in a free slot */
    };
    size_t mask = (2ULL << (63 - __builtin_clzll(name_count + name_count / 2ULL + 1))) - 1;
    RT_AUTO_FREE struct slot *slots = calloc(mask + 1, sizeof *slots);
    uint32_t *next = binary->identities->next_in_ring;

    for (uint32_t number = 0; slots && number < name_count; number++) {
        /* The symbols are in order of address, so their names lie all over the string table. */
        if (number + PREFETCH_DISTANCE < binary->symbols->functions.count) {
            const char *later = binary->symbols->functions.items[number + PREFETCH_DISTANCE].linker_name;
            __builtin_prefetch(later);
            __builtin_prefetch(later + CACHE_LINE);
        }
        size_t length, other_length;
        const char *text = text_of(binary, number, &length);
        uint64_t hash = rt_hash_bytes(text, length);
        next[number] = number;
        for (size_t place = hash;; place++) {
            struct slot *slot = &slots[place & mask];
            if (!slot->number) {
                *slot = (struct slot){ hash >> 32, number + 1 };
                break;
            }
            const char *other =
                slot->hash == hash >> 32 ? text_of(binary, slot->number - 1, &other_length) : NULL;
            if (other && other_length == length && !memcmp(other, text, length)) {
                next[number] = next[slot->number - 1];
                next[slot->number - 1] = number;
                break;
            }
        }
    }
    return slots;
}

static enum retread_status index_names(struct retread_binary *binary, struct retread_error *error)
{
    size_t symbol_count = binary->symbols->functions.count;
    size_t name_count = symbol_count + binary->symbols->aliases.count;
    struct rt_identities *identities = binary->identities =
        rt_arena_alloc(&binary->arena, sizeof *identities);

    bool fits = identities &&
                (identities->next_in_ring = rt_arena_alloc(&binary->arena, name_count * sizeof(uint32_t))) &&
                (identities->of_symbol =
                     rt_arena_alloc(&binary->arena, symbol_count * sizeof *identities->of_symbol)) &&
                (!is_jit(binary) || remove_tiers(binary, name_count)) && link_rings(binary, name_count);
    return fits ? RETREAD_OK : rt_fail_memory(error);
}

static struct name name_of(const struct retread_binary *binary, uint32_t number)
{
    const struct rt_symbols *symbols = binary->symbols;
    struct name name = { .is_alias = number >= symbols->functions.count };
    const struct rt_alias *alias =
        name.is_alias ? &symbols->aliases.items[number - symbols->functions.count] : NULL;

    name.text = text_of(binary, number, &name.length);
    name.index = alias ? alias->index : number;
    name.scope = alias ? alias->scope : symbols->scopes[number];
    name.source = name.scope.source ? basename(symbols->sources.items[name.scope.source - 1]) : "";
    return name;
}

static bool is_cold(const struct name *name)
{
    return name->text[name->length];
}

static bool is_entry(const struct name *name)
{
    return !is_cold(name) && !name->is_alias;
}

/* Whether a program that is linked now would get this function by its name. */
static bool is_exported(const struct name *name)
{
    return !(name->scope.flags & (RT_SYMBOL_LOCAL | RT_SYMBOL_OLD_VERSION));
}

/* The names of one source file come together, and among them those of one object file, cold parts last. */
static int compare_names(const void *left, const void *right)
{
    const struct name *a = left, *b = right;
    return strcmp(a->source, b->source)
        ?: RT_ORDER(a->scope.source, b->scope.source)
        ?: RT_ORDER(is_cold(a), is_cold(b))
        ?: RT_ORDER(a->index, b->index);
}

static const struct rt_identity *make_identity(struct retread_binary *binary, const struct name *name,
                                               const char *qualifier)
{
    struct rt_identity *identity = rt_arena_alloc(&binary->arena, sizeof *identity);
    const char *plain = is_cold(name) ? rt_arena_text(&binary->arena, name->text, name->length) : name->text;
    char *unique = *qualifier ? rt_arena_alloc(&binary->arena, name->length + strlen(qualifier) + 1) : NULL;

    if (!identity || !plain || (*qualifier && !unique))
        return NULL;
    if (unique)
        memcpy(mempcpy(unique, plain, name->length), qualifier, strlen(qualifier) + 1);
    *identity =
        (struct rt_identity){ &binary->symbols->functions.items[name->index], plain, unique ?: plain };
    binary->identities->of_symbol[name->index] = identity;
    return identity;
}

static bool make_qualified(struct retread_binary *binary, const struct name *name, bool source_is_enough)
{
    char qualifier[NAME_MAX + sizeof "@:0x0123456789abcdef"];
    uint64_t address = binary->symbols->functions.items[name->index].offset;
    int length = snprintf(qualifier, sizeof qualifier, "@%.*s", NAME_MAX, name->source);

    retread_binary_link_address(binary, address, &address);
    if (!source_is_enough || !*name->source)
        snprintf(qualifier + length, sizeof qualifier - length, "%s0x%" PRIx64, *name->source ? ":" : "",
                 address);
    return make_identity(binary, name, qualifier);
}

/* The name alone is kept by the only function that has it, or by the only exported one. */
static bool identify_entries(struct retread_binary *binary, const ring *names)
{
    size_t entries = 0, exported = 0;

    RT_EACH (name, names) {
        entries += is_entry(name);
        exported += is_entry(name) && is_exported(name);
    }
    for (const struct name *first = names->items, *end = first; first < names->items + names->count;
         first = end) {
        size_t in_source = 0;
        for (; end < names->items + names->count && !strcmp(end->source, first->source); end++)
            in_source += is_entry(end);
        for (const struct name *name = first; name < end; name++) {
            if (!is_entry(name) || binary->identities->of_symbol[name->index])
                continue;
            bool is_plain = entries == 1 || (exported == 1 && is_exported(name));
            if (!(is_plain ? !!make_identity(binary, name, "")
                           : make_qualified(binary, name, in_source == 1)))
                return false;
        }
    }
    return true;
}

static const struct rt_identity *identify(struct retread_binary *binary, uint32_t index, bool may_be_cold);

/* The parent of cold parts whose object file has none: the exported function, or one that the linker made
 * local. */
static const struct name *find_shared_parent(const ring *names)
{
    const struct name *best = NULL;
    int best_rank = 0;
    bool is_tied = false;

    RT_EACH (name, names) {
        int rank = is_cold(name) ? 0 : is_exported(name) ? 3 : *name->source ? 1 : 2;
        if (rank > best_rank) {
            best = name;
            best_rank = rank;
            is_tied = false;
        }
        is_tied |= best && rank == best_rank && name->index != best->index;
    }
    return is_tied ? NULL : best;
}

/* Cold parts whose parent cannot be told are a function of their own. */
static bool identify_cold_parts(struct retread_binary *binary, const ring *names)
{
    const struct name *shared = find_shared_parent(names), *previous = NULL;
    const struct rt_identity *orphans = NULL;

    RT_EACH (name, names) {
        if (!is_cold(name))
            previous = name;
        if (!is_cold(name) || name->is_alias)
            continue;
        bool is_own = previous && name->scope.source && previous->scope.source == name->scope.source;
        const struct name *parent = is_own ? previous : shared;
        const struct rt_identity *identity;
        if (parent && !rt_is_cold_part(binary, &binary->symbols->functions.items[parent->index]))
            identity = identify(binary, parent->index, false);
        else
            identity = orphans = orphans ?: make_identity(binary, name, "");
        if (!identity)
            return false;
        binary->identities->of_symbol[name->index] = identity;
    }
    return true;
}

/* For the compilations of a JIT function, and for the PLT stubs of one target. */
static bool identify_as_one(struct retread_binary *binary, const ring *names)
{
    const struct rt_identity *identity = NULL;

    RT_EACH (name, names) {
        if (name->is_alias)
            continue;
        if (!identity && !(identity = make_identity(binary, name, "")))
            return false;
        binary->identities->of_symbol[name->index] = identity;
    }
    return true;
}

/* A parent may be in another ring, under another of its names. It is no cold part, so recursion ends there.
 */
static const struct rt_identity *identify(struct retread_binary *binary, uint32_t index, bool may_be_cold)
{
    const struct rt_identities *identities = binary->identities;
    ring names = { 0 };
    uint32_t number = index;
    bool fits;

    if (identities->of_symbol[index])
        return identities->of_symbol[index];
    do
        fits = RT_PUSH(&names, name_of(binary, number));
    while (fits && (number = identities->next_in_ring[number]) != index);

    RT_SORT(&names, compare_names);
    if (binary->kind.is_jit || binary->symbols->functions.items[index].flags & RETREAD_SYMBOL_PLT)
        fits = fits && identify_as_one(binary, &names);
    else
        fits =
            fits && identify_entries(binary, &names) && (!may_be_cold || identify_cold_parts(binary, &names));
    RT_RELEASE(&names);
    return fits ? identities->of_symbol[index] : NULL;
}

const struct rt_identity *rt_identity_of(struct retread_binary *binary, const struct retread_symbol *symbol)
{
    binary = rt_binary_original(binary);
    if (rt_binary_need(binary, RT_PART_IDENTITIES, index_names, NULL) != RETREAD_OK)
        return NULL;
    const struct rt_identity *identity = binary->identities->of_symbol[symbol->index];
    if (identity)
        return identity;

    RT_LOCK(&binary->lock);
    identity = identify(binary, symbol->index, rt_is_cold_part(binary, symbol));
    if (!identity)
        rt_finder_note(binary->finder, RETREAD_ERR_MEMORY);
    return identity;
}

const char *rt_identity_qualifier(const struct rt_identity *identity)
{
    return identity->unique_name + strlen(identity->linker_name);
}

const char *rt_symbol_shown_name(struct retread_binary *binary, const struct retread_symbol *symbol)
{
    const char *name = retread_symbol_name(binary, symbol);
    const struct rt_identity *identity = rt_identity_of(binary, symbol);

    if (!identity || identity->unique_name == identity->linker_name)
        return name;
    binary = rt_binary_original(binary);
    RT_LOCK(&binary->lock);
    const char ***all = &binary->identities->qualified, *qualifier = rt_identity_qualifier(identity);
    *all = *all ?: rt_arena_alloc(&binary->arena, binary->symbols->functions.count * sizeof **all);
    if (*all && (*all)[symbol->index])
        return (*all)[symbol->index];

    char *joined = *all ? rt_arena_alloc(&binary->arena, strlen(name) + strlen(qualifier) + 1) : NULL;
    if (!joined) {
        rt_finder_note(binary->finder, RETREAD_ERR_MEMORY);
        return name;
    }
    memcpy(stpcpy(joined, name), qualifier, strlen(qualifier) + 1);
    return (*all)[symbol->index] = joined;
}
