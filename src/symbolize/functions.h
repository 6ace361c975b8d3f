/*
 * Which function each byte of code belongs to. A function is known by the address of its entry, as
 * symbolize/identity.h describes. Code without a symbol is divided by its unwind information, and what is
 * left is one function for each binary.
 *
 * Only ids depend on the order of lookups. One thread at a time may use a `struct rt_functions`; those
 * of several threads agree on ids if they have the same `shared`.
 */
#ifndef RT_SYMBOLIZE_FUNCTIONS_H
#define RT_SYMBOLIZE_FUNCTIONS_H

#include "base/interner.h"
#include "symbolize/identity.h"
#include "symbolize/unwind_info.h"

#include <retread/calls.h>

#include <pthread.h>

enum { RT_DEEPEST_INLINING = 128 };

/* It stays at its address until the functions are released. */
struct rt_function {
    struct retread_function shown; /* its name is NULL until rt_function_shown() */
    const char *linker_name;       /* for recognising it; static functions may share one */
    const char *unique_name;       /* within its binary: with "@FILE" if it has namesakes. Not demangled */
    const struct rt_identity *identity; /* NULL if it has no symbol */
    bool is_gap;                        /* it stands for the time in a gap, and has no code */
};

enum rt_extent_kind {
    RT_EXTENT_FUNCTION,
    RT_EXTENT_COLD,         /* a part that is known by its parent's name */
    RT_EXTENT_UNNAMED_COLD, /* a part whose parent is not known */
    RT_EXTENT_PLT,
    RT_EXTENT_UNBOUNDED, /* any number of functions */
};

/* Bytes that all belong to one function. */
struct rt_extent {
    struct retread_binary *binary;
    uint64_t first, end;
    uint64_t start; /* of its symbol or unwind range */
    uint32_t function;
    enum rt_extent_kind kind;
};

/* A zeroed one is empty. */
struct rt_functions {
    RT_ARRAY(struct rt_function *) by_id; /* no function has the id 0 */
    struct rt_map ids;          /* by the address of a `struct rt_identity`, or of an entry in `unnamed` */
    struct rt_interner unnamed; /* a binary and a start address, for each function without a symbol */
    struct rt_map unwind_infos; /* by binary */
    struct rt_arena arena;
    struct rt_extent recent;
    struct rt_shared_functions *shared; /* may be NULL; it then owns the functions itself */
};

struct rt_shared_functions {
    pthread_mutex_t lock;
    struct rt_functions all;
    _Atomic size_t count; /* of `all.by_id` */
};

/* Adds to `by_id` what other threads have found. False when memory runs out. */
bool rt_functions_refresh(struct rt_functions *functions);

/* The id of a function named "[gap: ...]", after the binary that lacks its code or else the cause. 0 without
 * memory. */
uint32_t rt_functions_of_gap(struct rt_functions *functions, enum retread_gap_cause cause,
                             struct retread_binary *binary);

/* The same for one that stands for the callers in a segment of a shard: see callstack/shard_stacks.h. */
uint32_t rt_functions_of_unknown_callers(struct rt_functions *functions, size_t segment);

/* The id of a function that was inlined, which is the same for all places of that. 0 without memory. */
uint32_t rt_functions_of_inlined(struct rt_functions *functions, struct retread_binary *binary,
                                 const struct retread_inline *inlined);

/* Valid until the next call. `binary` may be NULL. NULL when memory runs out, here and below. */
const struct rt_extent *rt_functions_search(struct rt_functions *functions, struct retread_binary *binary,
                                            uint64_t offset);

static inline const struct rt_extent *rt_functions_find(struct rt_functions *functions,
                                                        struct retread_binary *binary, uint64_t offset)
{
    const struct rt_extent *recent = &functions->recent;
    bool holds = recent->binary == binary && recent->first <= offset && offset < recent->end;
    return holds ? recent : rt_functions_search(functions, binary, offset);
}

const struct retread_function *rt_function_name(struct rt_functions *functions, struct rt_function *function);

static inline const struct retread_function *rt_function_shown(struct rt_functions *functions, uint32_t id)
{
    struct rt_function *function = functions->by_id.items[id];
    return __atomic_load_n(&function->shown.name, __ATOMIC_ACQUIRE) ? &function->shown
                                                                    : rt_function_name(functions, function);
}

/* Empty for a binary that is no ELF file. */
const struct rt_unwind_info *rt_functions_unwind_info(struct rt_functions *functions,
                                                      struct retread_binary *binary);
void rt_functions_release(struct rt_functions *functions);

/* The last part of a path. */
const char *rt_module_name(const char *path);
const char *rt_function_module(const struct retread_function *function);

#define RT_UNKNOWN_NAME "[unknown]"

#endif
