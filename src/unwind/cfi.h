/*
 * DWARF call frame information, as .eh_frame or .debug_frame holds it. A backtrace runs this code inside
 * signal handlers, so it allocates nothing, which rules out elfutils; the tests hold the two against each
 * other.
 */
#ifndef RT_UNWIND_CFI_H
#define RT_UNWIND_CFI_H

#include "base/reader.h"
#include "sframe/machine.h"
#include "sframe/table.h"

struct rt_cfi_place {
    uint64_t address, entry;
};

struct rt_cfi {
    const struct rt_sframe_machine *machine;
    bool big_endian;
    struct rt_sframe_section frames;
    bool is_debug_frame;
    /* The entries by address: the search table of .eh_frame_hdr, or else our own. */
    struct rt_sframe_section search;
    uint64_t search_origin;
    RT_ARRAY(struct rt_cfi_place) places;
};

struct rt_cfi_problem {
    const char *cause; /* NULL if all is well */
    uint64_t position; /* in the file */
    bool damaged;
};

/* Offsets count from the start of the section. */
struct rt_cfi_function {
    uint64_t address, size;
    uint64_t entry, common_program, common_end, program, end;
    uint64_t code_factor, ra_column;
    int64_t data_factor;
    uint32_t flags; /* enum retread_sframe_flag */
    uint8_t pointer_encoding;
    uint8_t call_sites_encoding; /* DW_EH_PE_omit if it has no exception table */
    uint64_t augmentation;       /* its data, which then starts with the table's address */
};

/* cfi_entries.c */

/* Takes the search table from .eh_frame_hdr, if it has a usable one, and gives the address of .eh_frame. */
uint64_t rt_cfi_use_header(struct rt_cfi *cfi, const struct rt_sframe_section *header);
/* Makes sure that there is a way to search. False when memory runs out. */
bool rt_cfi_prepare_search(struct rt_cfi *cfi);

/* Goes on to the next function from *cursor, which starts at 0. With a problem, it may be incomplete. */
bool rt_cfi_next_function(const struct rt_cfi *cfi, uint64_t *cursor, struct rt_cfi_function *function,
                          struct rt_cfi_problem *problem);
bool rt_cfi_find_function(const struct rt_cfi *cfi, uint64_t address, struct rt_cfi_function *function,
                          struct rt_cfi_problem *problem);

/* Where the first function after an address starts, or UINT64_MAX. */
uint64_t rt_cfi_next_address(const struct rt_cfi *cfi, uint64_t address);

/* `address` is where the reader's first byte is loaded. An unknown encoding fails the reader. */
uint64_t rt_cfi_read_pointer(struct rt_reader *reader, uint8_t encoding, uint64_t address);

static inline struct rt_reader rt_cfi_reader(const struct rt_cfi *cfi, uint64_t from, uint64_t until)
{
    return (struct rt_reader){ cfi->frames.bytes, until, from, cfi->big_endian };
}

/* cfi_program.c */

enum rt_cfi_kind {
    RT_CFI_SAME,
    RT_CFI_UNDEFINED,
    RT_CFI_AT_CFA,
    RT_CFI_CFA_PLUS,
    RT_CFI_REGISTER,
    RT_CFI_AT_EXPRESSION,
    RT_CFI_EXPRESSION,
};

struct rt_cfi_column {
    uint32_t kind;
    int32_t value; /* an offset from the CFA, a register, or the place of an expression */
};

/* The columns are those of x86-64. Of another machine, only the three that SFrame needs are kept. */
enum { RT_CFI_FP = 6, RT_CFI_SP = 7, RT_CFI_RA = 16, RT_CFI_COLUMNS, RT_CFI_MOST_REMEMBERED = 16 };

struct rt_cfi_row {
    struct rt_cfi_column cfa; /* a register, an expression, or RT_CFI_SAME before there is any rule */
    int32_t cfa_offset;
    bool ra_is_mangled;
    struct rt_cfi_column columns[RT_CFI_COLUMNS];
};

struct rt_cfi_run {
    const struct rt_cfi *cfi;
    const struct rt_cfi_function *function;
    struct rt_reader program;
    struct rt_cfi_problem problem;
    uint64_t from, until; /* where in the function `row` holds */
    size_t depth;
    struct rt_cfi_row row, initial, remembered[RT_CFI_MOST_REMEMBERED];
};

void rt_cfi_start(struct rt_cfi_run *run, const struct rt_cfi *cfi, const struct rt_cfi_function *function);
/* False after the last row, or at a problem. */
bool rt_cfi_next_row(struct rt_cfi_run *run);

/* cfi_expression.c */

/* The operations of the expression at a column's place. */
struct rt_reader rt_cfi_expression(const struct rt_cfi *cfi, int32_t place);

/* What an expression sees of a frame. Each call gives false if the value is not to be had. */
struct rt_cfi_frame {
    bool (*get_register)(void *context, uint64_t reg, uint64_t *value);
    bool (*load)(void *context, uint64_t address, uint64_t *value);
    void *context;
};

enum rt_cfi_outcome { RT_CFI_EVALUATED, RT_CFI_LACKS_VALUE, RT_CFI_MALFORMED };

/* `cfa`, unless it is NULL, starts on the stack. */
enum rt_cfi_outcome rt_cfi_evaluate(struct rt_reader expression, const struct rt_cfi_frame *frame,
                                    const uint64_t *cfa, uint64_t *result);

/* cfi_convert.c */

/* The SFrame rule of the run's row at an address. Returns NULL, or why there is none. */
const char *rt_cfi_rule(const struct rt_cfi_run *run, uint64_t address, struct retread_sframe_rule *rule);

/* Adds each function to the table that `except`, which may be NULL, lacks. False when memory runs out. */
bool rt_cfi_convert(const struct rt_cfi *cfi, const struct rt_cfi *except, struct retread_sframe *table);

#endif
