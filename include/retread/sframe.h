/*
 * SFrame stack-trace tables, versions 1 to 3: reading them, making them from .eh_frame, and writing them.
 * A table never changes, is safe to share between threads, and owns everything that it returns.
 */
#ifndef RETREAD_SFRAME_H
#define RETREAD_SFRAME_H

#include <retread/base.h>

enum retread_sframe_machine { RETREAD_SFRAME_X86_64 = 1, RETREAD_SFRAME_AARCH64, RETREAD_SFRAME_S390X };

enum retread_sframe_kind {
    RETREAD_SFRAME_NOT_SAVED,   /* the register still holds it */
    RETREAD_SFRAME_AT_CFA,      /* in memory at CFA + offset */
    RETREAD_SFRAME_REGISTER,    /* reg + offset */
    RETREAD_SFRAME_AT_REGISTER, /* in memory at reg + offset */
};

/* How to get one value. The fields that a kind does not use are zero. */
struct retread_sframe_value {
    uint16_t kind; /* enum retread_sframe_kind */
    uint16_t reg;  /* a DWARF register number */
    int32_t offset;
};

enum retread_sframe_flag {
    /* Of a rule. */
    RETREAD_SFRAME_OUTERMOST = 1 << 0,  /* there is no caller, and the values are all zero */
    RETREAD_SFRAME_MANGLED_RA = 1 << 1, /* AArch64: the return address is signed */
    /* Of a function. The rules of a table repeat them; the writer looks only at the function's. */
    RETREAD_SFRAME_SIGNAL_FRAME = 1 << 2, /* its caller was interrupted; only version 3 records this */
    RETREAD_SFRAME_KEY_B = 1 << 3,        /* AArch64: it signs with key B */
};

/* How to get the canonical frame address, the caller's frame pointer and the return address. */
struct retread_sframe_rule {
    struct retread_sframe_value cfa, fp, ra;
    uint32_t flags;
};

struct retread_sframe_row {
    uint32_t start; /* within the function, or within each of its repeats */
    struct retread_sframe_rule rule;
};

struct retread_sframe_function {
    uint64_t address;
    uint32_t size, row_count;
    uint32_t repeat; /* if not 0, the rows describe each block of this many bytes, as in a PLT */
    uint32_t flags;
};

/* Reading. */

enum retread_sframe_source { RETREAD_SFRAME_FROM_SFRAME, RETREAD_SFRAME_FROM_EH_FRAME };

struct retread_sframe_options {
    size_t size;
    uint64_t address; /* where a bare table lies; an ELF file says so itself */
    const char *name; /* of a buffer, for messages */
    enum retread_sframe_source source;
    bool salvage; /* a damaged function becomes an omission, and not a failure */
};

struct retread_sframe;

/*
 * The input is an ELF file or a bare table, and is not needed after the call. An empty section is a table
 * with no functions; a missing one is RETREAD_ERR_NOT_FOUND. `options` may be NULL.
 */
RETREAD_API enum retread_status retread_sframe_open(const char *path,
                                                    const struct retread_sframe_options *options,
                                                    struct retread_sframe **table,
                                                    struct retread_error *error);
RETREAD_API enum retread_status retread_sframe_open_memory(const void *bytes, size_t size,
                                                           const struct retread_sframe_options *options,
                                                           struct retread_sframe **table,
                                                           struct retread_error *error);
RETREAD_API void retread_sframe_close(struct retread_sframe *table);

struct retread_sframe_format {
    size_t size;
    uint64_t address; /* where the table lies: it stores its functions' addresses as distances */
    uint32_t version; /* 0 in a table that is empty or comes from .eh_frame */
    enum retread_sframe_machine machine;
    bool big_endian;
    bool pc_relative; /* the distances count from their own fields, which binutils reads from 2.45 on */
};

RETREAD_API const struct retread_sframe_format *retread_sframe_format(const struct retread_sframe *table);

/* NULL if no row covers the address. Look up a return address one byte back. */
RETREAD_API const struct retread_sframe_rule *retread_sframe_lookup(const struct retread_sframe *table,
                                                                    uint64_t address);

/* In order of address. NULL past the last. */
RETREAD_API const struct retread_sframe_function *retread_sframe_function(const struct retread_sframe *table,
                                                                          size_t index);

/* False past the last. */
RETREAD_API bool retread_sframe_row(const struct retread_sframe *table, size_t function, size_t index,
                                    struct retread_sframe_row *row);

/*
 * The code sections of an object file count as lying end to end from address 0. This gives the offset in the
 * file of an address in them. False for any other address or input.
 */
RETREAD_API bool retread_sframe_object_offset(const struct retread_sframe *table, uint64_t address,
                                              uint64_t *offset);

/* A function of the input that the table lacks. */
struct retread_sframe_omission {
    uint64_t address, size; /* both 0 if they could not be read */
    uint64_t position;      /* in the input */
    const char *cause;
    bool damaged; /* otherwise it is valid, but SFrame cannot express it */
};

/* NULL past the last. */
RETREAD_API const struct retread_sframe_omission *retread_sframe_omission(const struct retread_sframe *table,
                                                                          size_t index);

/*
 * Checks one function of `table` against `reference`. RETREAD_ERR_MISMATCH if their rules differ somewhere
 * in it; otherwise RETREAD_ERR_NOT_FOUND if `reference` covers none of it. *address is the first such place.
 */
RETREAD_API enum retread_status retread_sframe_compare(const struct retread_sframe *table, size_t function,
                                                       const struct retread_sframe *reference,
                                                       uint64_t *address);

/* The DWARF numbers of a machine's stack pointer and frame pointer. False for an unknown machine. */
RETREAD_API bool retread_sframe_registers(enum retread_sframe_machine machine, uint16_t *sp, uint16_t *fp);

/* Writing. */

struct retread_sframe_writer;

RETREAD_API enum retread_status retread_sframe_writer_create(const struct retread_sframe_format *format,
                                                             struct retread_sframe_writer **writer,
                                                             struct retread_error *error);
RETREAD_API void retread_sframe_writer_destroy(struct retread_sframe_writer *writer);

/*
 * Functions may come in any order; their rows ascend. RETREAD_ERR_UNSUPPORTED says why the version cannot
 * express this one. After any failure the writer is as it was.
 */
RETREAD_API enum retread_status retread_sframe_writer_add(struct retread_sframe_writer *writer,
                                                          const struct retread_sframe_function *function,
                                                          const struct retread_sframe_row *rows,
                                                          struct retread_error *error);

/* The table of the functions so far. The bytes last until the next call on the writer. */
RETREAD_API enum retread_status retread_sframe_writer_finish(struct retread_sframe_writer *writer,
                                                             const uint8_t **bytes, size_t *size,
                                                             struct retread_error *error);

#endif
