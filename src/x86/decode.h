/* The length of an x86 instruction, and where it sends control. */
#ifndef RT_X86_DECODE_H
#define RT_X86_DECODE_H

#include <retread/instruction.h>

/* Instructions to which an event of the trace can belong. */
enum rt_x86_role {
    RT_X86_ORDINARY,
    RT_X86_PTWRITE,
    RT_X86_MOV_CR3,
    RT_X86_VMPTRLD,
    RT_X86_VM_ENTRY,
    RT_X86_INTERRUPT_RETURN, /* IRET, ERETS, ERETU */
    RT_X86_UIRET,
};

struct rt_x86_instruction {
    int32_t displacement; /* of a direct branch, from the instruction's end */
    uint8_t length;
    uint8_t branch; /* enum retread_branch */
    uint8_t role;   /* enum rt_x86_role */
    bool wraps16;   /* a direct branch whose target is cut to 16 bits */
};

/* Reading never goes past this many bytes, whatever they hold. */
enum { RT_X86_LOOKAHEAD = 32 };

/*
 * `bytes` must have RT_X86_LOOKAHEAD readable bytes: pad a shorter buffer, and compare the length with its
 * size. False if no instruction starts this way.
 */
bool rt_x86_decode(const uint8_t *bytes, enum retread_mode mode, struct rt_x86_instruction *instruction);

/*
 * Decodes up to `most` instructions within `available` bytes, through the first that branches or has a role,
 * and stops before an invalid one. Returns their number. The same lookahead applies after each.
 */
unsigned rt_x86_decode_run(const uint8_t *bytes, uint64_t available, enum retread_mode mode, uint8_t *lengths,
                           unsigned most, size_t *size, struct rt_x86_instruction *last);

#endif
