/*
 * Notes: what the software recorder knows and PT has no packet for. A note is a run of MNT packets, which
 * other decoders pass over: its operands, if it has any, and then the packet that gives its kind. The top
 * byte of each payload is the kind, and the other 56 bits are a signed field. docs/formats.md lists them.
 */
#ifndef RT_PACKET_NOTES_H
#define RT_PACKET_NOTES_H

#include "packet/packet.h"

enum rt_note_kind {
    RT_NOTE_OPERAND = 1,  /* field: the next operand */
    RT_NOTE_TOP_BYTE,     /* field: the top byte of the operand before, if that is not its sign */
    RT_NOTE_PAUSE,        /* field: duration << 4 | cause */
    RT_NOTE_SYSCALL,      /* field: futex operation << 32 | number. Operands: two futexes, a mutex's owner */
    RT_NOTE_FUTEX_RESULT, /* field: the result */
    RT_NOTE_SIGNAL,       /* field: see below. Operands: the instruction, and a fault's address */
    RT_NOTE_REGISTER,     /* field: the register's number. Operand: its value */
    RT_NOTE_STACK, /* field: the next instruction. Operands: the new stack pointer, the old, the context */
    RT_NOTE_ARGUMENTS, /* field: the function. Operands: six registers */
    RT_NOTE_RESULT,    /* field: the return address. Operands: the function and the result */
    RT_NOTE_CALL,      /* the next direct call has run, in a recursion that needs no other packet */
    RT_NOTE_NEW_CODE,  /* field: the next instruction, whose code is as of the time before this note */
    RT_NOTE_NATIVE,    /* field: why the thread runs on unrecorded. Operand: from where */
    RT_NOTE_KINDS_END,
};

enum {
    RT_NOTE_FIELD_BITS = 56,
    RT_NOTE_MOST_OPERANDS = 6,
    RT_NOTE_PAUSE_CAUSE_BITS = 4,
    /* A signal's field is code << 16 | flags | number. */
    RT_NOTE_SIGNAL_IS_FAULT = 1 << 8,
    RT_NOTE_SIGNAL_IS_FATAL = 1 << 9,
    RT_NOTE_SIGNAL_CODE_SHIFT = 16,
};

#define RT_NOTE_FIELD_MASK ((1ULL << RT_NOTE_FIELD_BITS) - 1)

/* Why a process runs natively, by the field of RT_NOTE_NATIVE. */
const char *rt_native_cause_text(uint64_t cause);

/* These write at `out`, and return the end of what they wrote. */
static inline uint8_t *rt_put_note(uint8_t *out, enum rt_note_kind kind, uint64_t field)
{
    const uint8_t opcode[] = { RT_OP_EXTENDED, RT_EXT_MNT, RT_EXT_MNT_SECOND };
    uint64_t payload = (uint64_t)kind << RT_NOTE_FIELD_BITS | (field & RT_NOTE_FIELD_MASK);

    return mempcpy(mempcpy(out, opcode, sizeof opcode), &payload, sizeof payload);
}

static inline uint8_t *rt_put_note_operand(uint8_t *out, uint64_t value)
{
    out = rt_put_note(out, RT_NOTE_OPERAND, value);
    if ((uint64_t)rt_sign_extend(value, RT_NOTE_FIELD_BITS) != value)
        out = rt_put_note(out, RT_NOTE_TOP_BYTE, value >> RT_NOTE_FIELD_BITS);
    return out;
}

#endif
