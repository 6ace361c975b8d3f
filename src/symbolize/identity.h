/*
 * Which symbols of a binary make up one function, and what tells that function from others of its name.
 *
 * A function is the symbol at its entry, with the cold parts that the compiler moved out of it. Static
 * functions that share a name stay apart. In JIT code, all compilations of one function are that function.
 * These calls are safe from any thread, and their results last as long as the binary.
 */
#ifndef RT_SYMBOLIZE_IDENTITY_H
#define RT_SYMBOLIZE_IDENTITY_H

#include "base/writer.h"
#include "symbolize/spelling.h"

#include <retread/binary.h>

struct rt_identity {
    const struct retread_symbol *entry; /* for JIT code, the first compilation */
    const char *linker_name;            /* without the mark of a cold part or of a JIT tier */
    /* `linker_name`, and after it "@FILE", "@FILE:0xADDRESS" or "@0xADDRESS" if the name alone is not enough.
     */
    const char *unique_name;
};

/* The same pointer for each symbol of a function. NULL when memory runs out. */
const struct rt_identity *rt_identity_of(struct retread_binary *binary, const struct retread_symbol *symbol);

/* Such as "@util.c". It is empty for most functions. */
const char *rt_identity_qualifier(const struct rt_identity *identity);

/* The symbol's own demangled name, with its function's qualifier. Without memory, it lacks the qualifier. */
const char *rt_symbol_shown_name(struct retread_binary *binary, const struct retread_symbol *symbol);

bool rt_is_cold_part(const struct retread_binary *binary, const struct retread_symbol *symbol);

struct rt_alias;

/* The other names of a symbol's address. */
size_t rt_aliases_of(struct retread_binary *binary, const struct retread_symbol *symbol,
                     const struct rt_alias **aliases);

/*
 * How well a name that a user typed fits the function or one of its aliases, which `*matched` is set to.
 * "f@a.c" and "a.c:f" fit only the f that has this qualifier.
 */
enum rt_name_match rt_match_function(struct retread_binary *binary, const struct rt_identity *identity,
                                     const char *wanted, const char **matched);

/*
 * The first few aliases that look like other functions of the source, which the linker folded into this one
 * because their code is equal. They are the linker's names, unescaped, with a space between two.
 */
void rt_write_folded_names(struct rt_writer *writer, struct retread_binary *binary,
                           const struct retread_symbol *symbol);

/* Copies the next name of such a list, and moves past it. False at the end. */
bool rt_next_folded_name(const char **list, struct rt_writer *name);

/* For a table's row: "  [same code as f, g]". Nothing for an empty list. */
void rt_write_folded_note(struct rt_writer *writer, const char *list);

/* For a JSON object: "same_code_as", an array of those names. Nothing for an empty list. */
void rt_json_folded_names(struct rt_writer *writer, const char *list);

#endif
