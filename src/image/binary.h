/* A binary's parts. Each is made on first use, under the binary's lock, and then only read. */
#ifndef RT_IMAGE_BINARY_H
#define RT_IMAGE_BINARY_H

#include "base/arena.h"
#include "image/finder.h"

#include <pthread.h>
#include <stdatomic.h>

enum rt_binary_part {
    RT_PART_FILE,
    RT_PART_ELF,
    RT_PART_DEBUG_ELF,
    RT_PART_SYMBOLS,
    RT_PART_IDENTITIES,
    RT_PART_DWARF,
    RT_PART_LINE_TABLE,
    RT_PARTS
};

/* Whether a part could be loaded, and if not, why. */
struct rt_outcome {
    atomic_bool known;
    enum retread_status status;
    const char *message;
};

typedef enum retread_status rt_part_maker(struct retread_binary *binary, struct retread_error *error);

struct rt_symbols;
struct rt_dwarf_unit;

/* Fills a unit with lines that are not from DWARF. False when memory runs out. */
typedef bool rt_row_gatherer(struct retread_binary *binary, struct rt_dwarf_unit *unit);

/* How the parts of a binary that is no ELF file are made. Each may be NULL, for the usual way. */
struct rt_binary_kind {
    rt_part_maker *open; /* sets the binary's `file` */
    enum retread_status (*gather_symbols)(struct retread_binary *binary, struct rt_symbols *symbols,
                                          struct retread_error *error);
    rt_row_gatherer *gather_rows;
    bool is_jit; /* its symbols are compilations, and one function may have several */
};

struct retread_binary {
    const struct rt_finder *finder;
    const char *path;
    struct rt_build_id recorded_id;
    bool is_optional; /* no code is lost without its file */
    struct rt_binary_kind kind;
    void *context;                          /* its kind's */
    struct retread_binary *original;        /* of which this is a patched copy, or NULL */
    struct rt_patched_copy *patched_copies; /* that hold changes to its code, the latest first */
    uint64_t start, end; /* the addresses of a binary that is only ever in one place, or 0 */

    pthread_mutex_t lock; /* recursive, because one part needs another */
    struct rt_arena arena;
    struct rt_outcome outcomes[RT_PARTS];
    struct retread_section *file;
    struct rt_elf elf, debug_elf;
    struct rt_elf mini_debug_elf; /* from .gnu_debugdata */
    struct rt_symbols *symbols;
    struct rt_identities *identities; /* see symbolize/identity.h; it lies in the arena */
    struct rt_dwarf *dwarf;
};

struct retread_binary *rt_binary_create(const struct rt_finder *finder, const char *path,
                                        const struct rt_build_id *id);
void rt_binary_destroy(struct retread_binary *binary);

/* Gives a new binary its bytes, so that they are not searched for. It retains the section. */
void rt_binary_set_file(struct retread_binary *binary, struct retread_section *file);

/* The same with the file at `path`, which is taken as it is. It replaces the result of an earlier search. */
enum retread_status rt_binary_set_path(struct retread_binary *binary, const char *path,
                                       struct retread_error *error);

/* Made from a recording's records or from other binaries, not from a file of its own. */
static inline bool rt_binary_is_derived(const struct retread_binary *binary)
{
    return binary->kind.open || binary->original;
}

/* A patched copy has only its own bytes; its symbols and lines are those of the original. NULL for NULL. */
static inline struct retread_binary *rt_binary_original(struct retread_binary *binary)
{
    return binary && binary->original ? binary->original : binary;
}

/* retread_binary_build_id() in hex. It is empty for NULL. */
struct rt_build_id_text rt_binary_build_id_text(struct retread_binary *binary);

/* Makes the part unless that was tried before. Every call has the same result. */
enum retread_status rt_binary_need(struct retread_binary *binary, enum rt_binary_part part,
                                   rt_part_maker *make, struct retread_error *error);

/* Both last as long as the binary. Having no debug file is RETREAD_ERR_NOT_FOUND. */
enum retread_status rt_binary_elf(struct retread_binary *binary, const struct rt_elf **elf,
                                  struct retread_error *error);
enum retread_status rt_binary_debug_elf(struct retread_binary *binary, const struct rt_elf **elf,
                                        struct retread_error *error);

#endif
