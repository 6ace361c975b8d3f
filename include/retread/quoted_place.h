/* An instruction as an explanation shows it: by function and source line, with the text of that line. */
#ifndef RETREAD_QUOTED_PLACE_H
#define RETREAD_QUOTED_PLACE_H

#include <retread/binary.h>

/* What it points to lasts as long as the result that holds it. */
struct retread_quoted_place {
    const char *function; /* demangled; without a symbol "MODULE+0xADDRESS", or "[unknown]" */
    const char *module;   /* the path of its file; NULL if nothing is mapped there */
    /* As the ELF file gives it, and objdump shows it. For other code an offset; without a module, as it ran.
     */
    uint64_t address;
    const struct retread_inline *inlined; /* the innermost function that was inlined there, or NULL */
    const char *file;                     /* NULL if the line is not known */
    const char *source;                   /* the text of that line; NULL if its file cannot be read */
    uint32_t line;
};

#endif
