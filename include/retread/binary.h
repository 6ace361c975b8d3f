/*
 * A file of code, with its symbols and source lines. Places in it are file offsets. It is found and opened
 * on first use, is safe to share between threads, and owns every string and struct that it returns.
 */
#ifndef RETREAD_BINARY_H
#define RETREAD_BINARY_H

#include <retread/section.h>

struct retread_binary;

enum retread_file_role { RETREAD_FILE_CODE, RETREAD_FILE_DEBUG };

/*
 * Finds a binary, or its debug file, by the recorded path and build id. On RETREAD_OK the library owns
 * *section, the whole file. On RETREAD_ERR_NOT_FOUND it goes on to the usual places.
 */
typedef enum retread_status retread_find_file(void *context, enum retread_file_role role, const char *path,
                                              const uint8_t *build_id, size_t build_id_size,
                                              struct retread_section **section, struct retread_error *error);

/* As recorded: "/usr/bin/ls", "[vdso]". */
RETREAD_API const char *retread_binary_path(const struct retread_binary *binary);

/* The recorded build id, else the file's own. Returns its size, which is 0 if there is none. */
RETREAD_API size_t retread_binary_build_id(struct retread_binary *binary, const uint8_t **build_id);

/* The whole file. A failure, such as a missing file or a wrong build id, is the same on every call. */
RETREAD_API enum retread_status retread_binary_section(struct retread_binary *binary,
                                                       struct retread_section **section,
                                                       struct retread_error *error);

/* The address that the ELF file itself gives to an offset. False if no load segment holds it. */
RETREAD_API bool retread_binary_link_address(struct retread_binary *binary, uint64_t offset,
                                             uint64_t *address);

/* The reverse. False if the file holds no byte for the address. */
RETREAD_API bool retread_binary_offset(struct retread_binary *binary, uint64_t link_address,
                                       uint64_t *offset);

enum retread_symbol_flag {
    RETREAD_SYMBOL_PLT = 1 << 0,
    RETREAD_SYMBOL_IFUNC = 1 << 1, /* the code only chooses the function that has this name */
};

struct retread_symbol {
    uint64_t offset, size;
    const char *linker_name; /* "name@plt" for a PLT stub */
    uint32_t index;          /* dense within its binary */
    uint32_t flags;
};

/* The function that holds an offset, or NULL. */
RETREAD_API const struct retread_symbol *retread_binary_symbol(struct retread_binary *binary,
                                                               uint64_t offset);

/* Every function, in order of offset and so of index. Aliases count as one. */
RETREAD_API enum retread_status retread_binary_symbols(struct retread_binary *binary,
                                                       const struct retread_symbol **symbols, size_t *count,
                                                       struct retread_error *error);

/*
 * The next function after `previous` (NULL for the first) that has this name or alias, or NULL. The name is
 * the linker's, or the demangled one with or without its parameters.
 */
RETREAD_API const struct retread_symbol *retread_binary_find_symbol(struct retread_binary *binary,
                                                                    const char *name,
                                                                    const struct retread_symbol *previous);

/* The demangled name, or the linker's if it is not mangled or is malformed. */
RETREAD_API const char *retread_symbol_name(struct retread_binary *binary,
                                            const struct retread_symbol *symbol);

struct retread_line {
    const char *file;
    uint32_t number;
    uint32_t discriminator; /* tells apart the blocks of one line; 0 without one */
    uint64_t end;           /* the first offset after this one at which the answer may differ */
};

/* False if the line is not known. */
RETREAD_API bool retread_binary_line(struct retread_binary *binary, uint64_t offset,
                                     struct retread_line *line);

struct retread_line_row {
    uint64_t offset, size; /* the size is 0 if the next row starts at the same instruction */
    const char *file;
    uint32_t number;
    bool is_statement;
};

/* The whole line table, in order of offset. It is empty if the binary has no readable line data. */
RETREAD_API enum retread_status retread_binary_lines(struct retread_binary *binary,
                                                     const struct retread_line_row **rows, size_t *count,
                                                     struct retread_error *error);

/* One place where a function was inlined. */
struct retread_inline {
    const char *name; /* demangled */
    const char *linker_name;
    const char *call_file;               /* NULL if it is not known */
    uint32_t call_line;                  /* 0 if it is not known */
    const struct retread_inline *caller; /* NULL if it was inlined straight into the symbol */
    const char *declaration_file;        /* NULL if it is not known */
    uint32_t declaration_line;
    uint32_t call_discriminator;
    bool is_static; /* other source files may have another function of its name */
};

/* The innermost inlined function at an offset, or NULL. */
RETREAD_API const struct retread_inline *retread_binary_inline(struct retread_binary *binary,
                                                               uint64_t offset);

/* A function as its debug data describes it. Later versions may add fields at the end. */
struct retread_subprogram {
    const char *linker_name;
    const char *file; /* of its declaration; NULL if it is not known */
    uint32_t line;
};

/* The function that holds an offset, whatever was inlined there. NULL if the debug data has none. */
RETREAD_API const struct retread_subprogram *retread_binary_subprogram(struct retread_binary *binary,
                                                                       uint64_t offset);

enum { RETREAD_ARGUMENT_REGISTERS = 6 };

/* What a function has in its integer registers as it is entered, and as it returns. */
struct retread_signature {
    /* rdi, rsi, rdx, rcx, r8 and r9. A parameter that takes two registers names both. */
    struct retread_argument {
        const char *name; /* NULL if it is not known */
        uint32_t size;    /* how many low bytes of the register are the value; 0 if that is not known */
    } arguments[RETREAD_ARGUMENT_REGISTERS];
    uint32_t argument_count; /* the registers after so many are known to hold no argument */
    uint32_t result_size;    /* of the value in rax, likewise */
    bool has_result;         /* false if rax is known to hold none */
};

/*
 * For the x86-64 function that holds an offset. Without debug data for it, this gives false and a signature
 * with six unnamed arguments and a result.
 */
RETREAD_API bool retread_binary_signature(struct retread_binary *binary, uint64_t offset,
                                          struct retread_signature *signature);

#endif
