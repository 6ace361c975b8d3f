/*
 * The walk from a frame to its callers, whether the stack is a copy or our own. It allocates nothing and
 * takes no lock. It follows only the program counter and the stack and frame pointers, by cached SFrame
 * rules. When a frame needs more, a second cursor with all the registers catches up, by way of .eh_frame.
 */
#ifndef RT_UNWIND_WALK_H
#define RT_UNWIND_WALK_H

#include "unwind/module.h"

#include <retread/unwind.h>

#include <stdatomic.h>

enum { RT_WALK_CACHE_BITS = 15 };

/* Rules by key. An entry is one word, so threads and signal handlers can share the cache. */
struct rt_walk_cache {
    _Atomic uint64_t words[1 << RT_WALK_CACHE_BITS];
    /* What each of those held before, so that two frames which collide are not worked out in every walk. */
    _Atomic uint64_t displaced[1 << RT_WALK_CACHE_BITS];
};

/* An empty entry would match a key below this. */
#define RT_WALK_FIRST_KEY ((uint64_t)1 << RT_WALK_CACHE_BITS)

/* A range of addresses that one addition turns into cache keys. Equal keys in one cache mean the same code.
 */
struct rt_walk_keys {
    uint64_t start, size;
    uint64_t to_key; /* added to an address */
};

/* Addresses that hold part of one module. */
struct rt_walk_region {
    uint64_t start, size;
    uint64_t to_link; /* added to an address */
    const struct rt_module *module;
    const uint8_t *code; /* at `start`; NULL if it cannot be read */
};

/* The addresses at which a word of the stack can be loaded. */
struct rt_walk_window {
    uint64_t start, size;
    uintptr_t to_host; /* added to an address */
};

struct rt_walk_frame {
    struct retread_unwind_registers registers;
    bool is_return;
    size_t depth;
};

struct rt_unwind_walk {
    /* Makes `region` and `keys` hold an address, or ends the walk and gives false. */
    bool (*enter)(struct rt_unwind_walk *walk, uint64_t address);
    /* Moves `window` so that it holds an address, if it can. NULL if the window is all there is. */
    bool (*widen)(struct rt_unwind_walk *walk, uint64_t address);
    void *context;
    struct rt_walk_cache *cache;

    struct rt_walk_keys keys;
    struct rt_walk_window window;

    struct rt_walk_region region;
    uint64_t pc, sp, fp; /* `fp` is 0 if it is not known */
    bool is_return;
    size_t depth;
    struct rt_walk_frame full; /* at the same depth, or behind */
    struct retread_unwind_end end;
};

/* Starts at walk->full.registers, once those and the fields up to `window` are set. */
void rt_walk_start(struct rt_unwind_walk *walk);

/* Goes up and stores the callers' addresses. If they are fewer than `capacity`, walk->end says why. */
size_t rt_walk_run(struct rt_unwind_walk *walk, uint64_t *addresses, size_t capacity);

/* The same, with their stack pointers, but only as far as cached plain rules lead within the present keys. */
size_t rt_walk_run_quickly(struct rt_unwind_walk *walk, uint64_t *addresses, uint64_t *stack_pointers,
                           size_t capacity);

/* Ends the walk, and gives false. A NULL cause stands for the usual words. */
bool rt_walk_end(struct rt_unwind_walk *walk, enum retread_unwind_reason reason, uint64_t position,
                 const char *cause);

/* step.c: one step of any kind. Each gives false, with walk->end set, if there is no caller. */

bool rt_step_by_rule(struct rt_unwind_walk *walk, const struct retread_sframe_rule *rule,
                     struct rt_walk_frame *frame);
bool rt_step_by_cfi(struct rt_unwind_walk *walk, const struct rt_cfi_run *run, struct rt_walk_frame *frame);

/* The row of .eh_frame, or else of .debug_frame, for an address. Without one, run->problem may say why. */
bool rt_find_cfi_row(const struct rt_container *container, uint64_t link_address,
                     struct rt_cfi_function *function, struct rt_cfi_run *run);

#endif
