/*
 * A unit while it is being translated.
 *
 * Translated code keeps the trace's cursor in R11 and its own values in R10, since a register that is saved
 * in memory and loaded again would hold up each call and return. Instructions that name these two get the
 * program's values swapped in. It changes no flag that the program can see, and writes
 * nothing below the stack pointer. Before each conditional branch it stores the byte that is right if the
 * branch is taken, and the target's entry moves the cursor past it. So a branch stays one instruction.
 */
#ifndef TRANSLATOR_UNIT_H
#define TRANSLATOR_UNIT_H

#include "emit.h"
#include "instruction.h"

/* A conditional branch that is taken while R11 is the program's. It goes through a stub after the unit. */
struct late_branch {
    uint8_t *field;
    uint64_t target;
    uint8_t outcomes;
    bool saves_r10;
};

struct builder {
    uint8_t *at;
    uint64_t start;
    bool is_sent;    /* the recorder gets its bytes, with the time from which they hold */
    bool may_change; /* the code is compared with memory each time that it is entered */

    struct instruction instructions[UNIT_INSTRUCTIONS + 1];
    unsigned count;

    unsigned not_taken;
    bool has_program_r11, has_program_r10;
    bool has_changed_r10; /* since it was loaded from the thread */
    bool has_stamp;       /* which is so large that the limit must be checked after the unit */
    bool has_record;      /* every way to this point from an entry of the unit has added to the trace */
    bool has_outcomes;    /* the next conditional branch's byte is already stored */
    const struct instruction *check_before; /* the limit is checked before this one, which sets the flags */

    struct new_entry entries[3 * UNIT_INSTRUCTIONS + 1];
    unsigned entry_count;
    struct late_branch late[UNIT_INSTRUCTIONS];
    unsigned late_count;
};

static inline void save_program_r10(struct builder *builder)
{
    if (builder->has_changed_r10)
        builder->at = emit_save(builder->at, R10);
    builder->has_changed_r10 = false;
}

static inline void use_scratch(struct builder *builder)
{
    save_program_r10(builder);
    builder->has_program_r10 = false;
}

static inline void use_program_r10(struct builder *builder)
{
    if (!builder->has_program_r10)
        builder->at = emit_restore(builder->at, R10);
    builder->has_program_r10 = true;
}

/* Control may leave the unit after this. */
static inline void use_cursor(struct builder *builder)
{
    save_program_r10(builder);
    if (builder->has_program_r11)
        builder->at = emit_take_cursor(builder->at);
    builder->has_program_r11 = false;
}

static inline void use_program_r11(struct builder *builder)
{
    if (!builder->has_program_r11)
        builder->at = emit_take_program_r11(builder->at);
    builder->has_program_r11 = true;
}

/* copy.c */
/* Says that the code that comes next may fault, on behalf of the instruction at `address`. */
void add_site(struct builder *builder, uint64_t address, unsigned state, uint16_t detail);
void copy_instruction(struct builder *builder, const struct instruction *instruction);
/* Loads the target of an indirect branch into R10. */
void load_branch_target(struct builder *builder, const struct instruction *branch);
/* Stores the address of the instruction's memory operand, or 0, as the thread's `stack_source`. */
void store_stack_source(struct builder *builder, const struct instruction *instruction);

/* arrive.c */
/* Starts an entry, whose first instruction is `next`. */
void emit_arrival(struct builder *builder, enum arrival arrival, uint64_t address,
                  const struct instruction *next);
/* The check of the limit that emit_arrival() has left to `check_before`, and that instruction itself. */
void emit_check_and_instruction(struct builder *builder, const struct instruction *instruction);
/* Writes an RT_RAW_TIME without entering the translator. The trace must be up to date. */
void emit_time_stamp(struct builder *builder, uint64_t address);
/* Checks the limit, and compares the program's code with the `size` bytes that the unit is made from. */
void emit_comparison(struct builder *builder, enum arrival arrival, const uint8_t *bytes, unsigned size);
/* Enters the translator, which may come back to the code after this. The trace must be up to date. */
void emit_exit_and_continue(struct builder *builder, enum exit_reason reason, uint64_t address);

#endif
