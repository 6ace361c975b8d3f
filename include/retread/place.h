/* What an address is: its function, its inlined frames and its source line, spelt as every view spells them.
 */
#ifndef RETREAD_PLACE_H
#define RETREAD_PLACE_H

#include <retread/binary.h>

#include <stdio.h>

/* These two read the binary's debug data, which takes far longer than its symbols do. */
enum retread_place_flag {
    RETREAD_PLACE_LINE = 1 << 0,
    RETREAD_PLACE_INLINED = 1 << 1,
};

/* Its text lasts as long as the binary. */
struct retread_place {
    const char *path;   /* of the binary; "[unknown]" without one */
    const char *module; /* the last part of `path` */
    uint64_t address;   /* as the file itself gives it, for objdump and addr2line; else the offset */
    /* Demangled, and ending in "@FILE" if static functions share the name. NULL if there is no symbol. */
    const char *symbol;
    uint64_t symbol_offset;
    const char *file; /* NULL if it is not known or was not asked for */
    uint32_t line;
    const struct retread_inline *inlined; /* the innermost; NULL likewise */
};

/* `binary` may be NULL. `flags` are enum retread_place_flag. It is safe from any thread. */
RETREAD_API void retread_place_at(struct retread_binary *binary, uint64_t offset, uint32_t flags,
                                  struct retread_place *place);

/* Writes "SYMBOL+0xOFFSET", or without a symbol "MODULE+0xADDRESS", escaped as by retread_write_text(). */
RETREAD_API void retread_write_place(FILE *stream, const struct retread_place *place);

#endif
