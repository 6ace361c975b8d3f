/* A binary's functions: gathered in any order from its symbol sources, then sorted and freed of aliases. */
#ifndef RT_IMAGE_SYMBOLS_H
#define RT_IMAGE_SYMBOLS_H

#include "image/binary.h"
#include "image/spans.h"

/* Flags that the public `struct retread_symbol` has only while it is gathered. */
enum {
    RT_SYMBOL_UNSIZED = 1 << 8, /* its size is only a bound: it ends where the next one starts */
    RT_SYMBOL_LABEL = 1 << 9,   /* not declared as a function */
    RT_SYMBOL_LOCAL = 1 << 10,
    RT_SYMBOL_WEAK = 1 << 11,
    RT_SYMBOL_MODULE = 1 << 12,      /* in kallsyms, not part of the kernel proper */
    RT_SYMBOL_OLD_VERSION = 1 << 13, /* kept for programs that were linked against an earlier library */
};

/* Where a name is visible. */
struct rt_symbol_scope {
    uint32_t source; /* for a static function, its object file's place in `sources`, from 1; else 0 */
    uint32_t flags;  /* as they were gathered */
};

/* Another name of a function. */
struct rt_alias {
    const char *name;
    uint32_t index;
    struct rt_symbol_scope scope;
};

struct rt_symbols {
    RT_ARRAY(struct retread_symbol) functions; /* while they are gathered, `index` holds the scope's source */
    struct rt_symbol_scope *scopes;            /* by index */
    RT_ARRAY(const char *) sources;            /* the source file of each object file that was linked */
    RT_ARRAY(struct rt_alias) aliases;         /* in order of index */
    struct rt_spans enclosing;                 /* only the functions that reach past the start of the next */
    _Atomic(const char *) *demangled;          /* by index; NULL until it is asked for */
};

/* The name must last as long as the binary. False when memory runs out. */
static inline bool rt_symbols_add(struct rt_symbols *symbols, const char *name, uint64_t offset,
                                  uint64_t size, uint32_t flags)
{
    return RT_PUSH(&symbols->functions,
                   (struct retread_symbol){ offset, size, .linker_name = name, .flags = flags });
}

/* Whether, of two gathered symbols at one place, the first has the name that people know. */
bool rt_symbol_is_better(const struct retread_symbol *symbol, const struct retread_symbol *other);

bool rt_symbols_finish(struct rt_symbols *symbols);
void rt_symbols_destroy(struct rt_symbols *symbols);

/* The sources. Stubs come last, because some are named after other symbols. */
enum retread_status rt_gather_elf_symbols(struct retread_binary *binary, struct rt_symbols *symbols,
                                          struct retread_error *error);
bool rt_gather_plt_stubs(const struct rt_elf *elf, struct rt_symbols *symbols, struct rt_arena *names);

/* Needs the binary's lock. Without memory, it notes that and gives the linker's name. */
const char *rt_binary_demangle(struct retread_binary *binary, const char *linker_name);

#endif
