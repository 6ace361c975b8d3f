/* What the translator must know of an instruction in order to copy it. */
#ifndef TRANSLATOR_INSTRUCTION_H
#define TRANSLATOR_INSTRUCTION_H

#include <retread/instruction.h>

#include "system.h"

enum instruction_kind {
    /* These are copied. */
    INSTRUCTION_PLAIN,
    INSTRUCTION_SETS_FLAGS,    /* all six, reads none, and cannot fault */
    INSTRUCTION_FOLLOWED_JUMP, /* the next instruction of the unit is its target */
    INSTRUCTION_CALL_NEXT,

    /* These need the trace to be up to date, or end the straight run of code. */
    INSTRUCTION_CONDITIONAL,
    INSTRUCTION_COUNTED, /* JRCXZ and LOOP, which have only a short form */
    INSTRUCTION_REPEATED,
    INSTRUCTION_TIMED, /* it reads the clock, or may take or release a lock */
    INSTRUCTION_PUSH_FLAGS,
    INSTRUCTION_POP_FLAGS,
    INSTRUCTION_CALL,
    INSTRUCTION_INDIRECT_CALL,

    /* These end a unit. */
    INSTRUCTION_JUMP,
    INSTRUCTION_INDIRECT_JUMP,
    INSTRUCTION_RETURN,
    INSTRUCTION_LOADS_STACK,
    INSTRUCTION_SYSCALL,
    INSTRUCTION_BREAKPOINT,
    INSTRUCTION_TRANSACTION, /* XBEGIN */
    INSTRUCTION_SNAPSHOT,    /* the mark in retread_snapshot() */
    INSTRUCTION_FAULTS,      /* HLT, UD2 and the like */
    INSTRUCTION_INVALID,
    INSTRUCTION_USES_GS,
    INSTRUCTION_STARTS_SEQUENCE,
    INSTRUCTION_UNSUPPORTED,
};

enum { EXTEND_BASE = 1, EXTEND_INDEX = 2, EXTEND_REG = 4, WIDE_OPERAND = 8 };

struct instruction {
    const uint8_t *bytes;
    uint64_t address;
    int32_t displacement; /* of a direct branch or a RIP-relative operand, from the instruction's end */
    uint8_t length;
    uint8_t kind;
    uint8_t opcode;
    uint8_t modrm_at;        /* 0 if there is none */
    uint8_t extension_at;    /* of the byte that holds the REX bits, if `extension` has any */
    uint8_t extension;       /* the REX bits, also from a VEX or EVEX prefix */
    uint8_t vector_register; /* VEX.vvvv */
    uint8_t map;             /* 0 for one-byte opcodes */
    bool is_vector;          /* VEX, EVEX or XOP, whose REX bits are inverted */
    bool has_fs, has_address_prefix, has_operand_prefix;
    bool has_memory, is_rip_relative;
    bool is_join;                           /* an earlier branch of the unit leads here */
    bool uses_r10, may_write_r10, uses_r11; /* or perhaps only XMM10 and XMM11 */
};

static inline uint64_t instruction_end(const struct instruction *instruction)
{
    return instruction->address + instruction->length;
}

static inline uint64_t instruction_target(const struct instruction *instruction)
{
    return instruction_end(instruction) + instruction->displacement;
}

/* `bytes` must be followed by RT_X86_LOOKAHEAD readable bytes. */
void inspect_instruction(const uint8_t *bytes, uint64_t address, struct instruction *instruction);
/* Whether these start a function such as setjmp(), which stores the callee-saved registers at RDI. */
bool saves_context(const struct instruction *instructions, unsigned count);
/* False only if it certainly writes nothing but the stack. */
bool may_write_code(const struct instruction *instruction);

#endif
