/* What the trace cares about in an x86 instruction, and its text. */
#ifndef RETREAD_INSTRUCTION_H
#define RETREAD_INSTRUCTION_H

#include <retread/base.h>

enum retread_mode { RETREAD_MODE_UNKNOWN, RETREAD_MODE_16, RETREAD_MODE_32, RETREAD_MODE_64 };

enum retread_branch {
    RETREAD_BRANCH_NONE,
    RETREAD_BRANCH_JUMP,
    RETREAD_BRANCH_CALL_NEXT, /* a call to the next instruction, which only reads the address */
    RETREAD_BRANCH_CALL,
    /* Those from here on need the trace. */
    RETREAD_BRANCH_CONDITIONAL,
    RETREAD_BRANCH_RETURN,
    RETREAD_BRANCH_INDIRECT_JUMP,
    RETREAD_BRANCH_INDIRECT_CALL,
    RETREAD_BRANCH_FAR_JUMP,
    RETREAD_BRANCH_FAR_CALL,   /* also SYSCALL, SYSENTER, INT and VMCALL */
    RETREAD_BRANCH_FAR_RETURN, /* also SYSRET, SYSEXIT, IRET and VM entry */
};

enum { RETREAD_INSTRUCTION_MAX_SIZE = 15 };

enum retread_syntax { RETREAD_SYNTAX_INTEL, RETREAD_SYNTAX_ATT };

/* Writes one instruction as text. One that the disassembler does not know is shown as its bytes. */
RETREAD_API enum retread_status retread_disassemble(const uint8_t *bytes, size_t size, uint64_t address,
                                                    enum retread_mode mode, enum retread_syntax syntax,
                                                    char *text, size_t capacity, struct retread_error *error);

#endif
