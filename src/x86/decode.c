/*
 * Decoding each instruction once is a large part of a cold run, so this does no more than the trace needs.
 * It accepts some encodings that a processor refuses, and knows the lengths of ones that are yet to come.
 */
#include "x86/decode.h"

#include "base/util.h"

/* What follows an opcode. The low bits count fixed immediate bytes. */
enum form {
    IMMEDIATE = 0x07,
    MODRM = 0x08,
    SIZED = 0x10,   /* an immediate of 2 or 4 bytes, by operand size */
    SPECIAL = 0x20, /* see finish_primary() and finish_secondary() */
    PREFIX = 0x40,
    NOT_64 = 0x80,
};

/* clang-format off */
enum { O = 0, B = 1, M = MODRM, Z = SIZED, S = SPECIAL, P = PREFIX, L = NOT_64, MB = M | B, MZ = M | Z };

static const uint8_t primary_forms[256] = {
/*       0   1   2     3   4    5    6   7   8   9   a    b   c   d   e   f */
/* 0 */  M,  M,  M,    M,  B,   Z,   L,  L,  M,  M,  M,   M,  B,  Z,  L,  S,
/* 1 */  M,  M,  M,    M,  B,   Z,   L,  L,  M,  M,  M,   M,  B,  Z,  L,  L,
/* 2 */  M,  M,  M,    M,  B,   Z,   P,  L,  M,  M,  M,   M,  B,  Z,  P,  L,
/* 3 */  M,  M,  M,    M,  B,   Z,   P,  L,  M,  M,  M,   M,  B,  Z,  P,  L,
/* 4 */  O,  O,  O,    O,  O,   O,   O,  O,  O,  O,  O,   O,  O,  O,  O,  O,
/* 5 */  O,  O,  O,    O,  O,   O,   O,  O,  O,  O,  O,   O,  O,  O,  O,  O,
/* 6 */  L,  L,  S,    M,  P,   P,   P,  P,  Z,  MZ, B,   MB, O,  O,  O,  O,
/* 7 */  S,  S,  S,    S,  S,   S,   S,  S,  S,  S,  S,   S,  S,  S,  S,  S,
/* 8 */  MB, MZ, MB|L, MB, M,   M,   M,  M,  M,  M,  M,   M,  M,  M,  M,  S,
/* 9 */  O,  O,  O,    O,  O,   O,   O,  O,  O,  O,  S|L, O,  O,  O,  O,  O,
/* a */  S,  S,  S,    S,  O,   O,   O,  O,  B,  Z,  O,   O,  O,  O,  O,  O,
/* b */  B,  B,  B,    B,  B,   B,   B,  B,  S,  S,  S,   S,  S,  S,  S,  S,
/* c */  MB, MB, S,    S,  S,   S,   MB, MZ, 3,  O,  S,   S,  S,  S,  S|L,S,
/* d */  M,  M,  M,    M,  B|L, S,   L,  O,  M,  M,  M,   M,  M,  M,  M,  M,
/* e */  S,  S,  S,    S,  B,   B,   B,  B,  S,  S,  S|L, S,  O,  O,  O,  O,
/* f */  P,  S,  P,    P,  O,   O,   S,  S,  O,  O,  O,   O,  O,  O,  M,  S,
};

/* After 0f. */
static const uint8_t secondary_forms[256] = {
/*       0   1   2   3   4   5   6   7   8   9   a   b   c   d   e   f */
/* 0 */  M,  S,  M,  M,  S,  S,  O,  S,  O,  O,  S,  O,  S,  M,  O,  MB,
/* 1 */  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,
/* 2 */  B,  B,  S,  B,  S,  S,  S,  S,  M,  M,  M,  M,  M,  M,  M,  M,
/* 3 */  O,  O,  O,  O,  S,  S,  S,  O,  S,  S,  S,  S,  S,  S,  S,  S,
/* 4 */  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,
/* 5 */  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,
/* 6 */  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,
/* 7 */  MB, MB, MB, MB, M,  M,  M,  O,  S,  M,  M,  M,  M,  M,  M,  M,
/* 8 */  S,  S,  S,  S,  S,  S,  S,  S,  S,  S,  S,  S,  S,  S,  S,  S,
/* 9 */  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,
/* a */  O,  O,  O,  M,  MB, M,  M,  M,  O,  O,  O,  M,  MB, M,  S,  M,
/* b */  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  MB, M,  M,  M,  M,  M,
/* c */  M,  M,  MB, M,  MB, MB, MB, S,  O,  O,  O,  O,  O,  O,  O,  O,
/* d */  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,
/* e */  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,
/* f */  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,
};
/* clang-format on */

enum { REX_R = 0x04, REX_W = 0x08, REX2_R4 = 0x40, REX2_SECONDARY = 0x80 };

struct decoder {
    const uint8_t *at;
    struct rt_x86_instruction *out;
    enum retread_mode mode;
    uint8_t rex, repeat;
    bool operand_prefix, address_prefix;
};

RT_INLINE bool is_long_mode(const struct decoder *d)
{
    return d->mode == RETREAD_MODE_64;
}

RT_INLINE unsigned sized_immediate(const struct decoder *d)
{
    bool narrow = d->operand_prefix != (d->mode == RETREAD_MODE_16);
    return 4 - 2 * (narrow & !(d->rex & REX_W));
}

RT_INLINE unsigned address_bytes(const struct decoder *d)
{
    if (is_long_mode(d))
        return d->address_prefix ? 4 : 8;
    return d->address_prefix != (d->mode == RETREAD_MODE_16) ? 2 : 4;
}

/* The ModRM byte with its SIB and displacement. Real code is too varied for branches here. */
RT_INLINE unsigned operand_length(const struct decoder *d)
{
    unsigned mod = d->at[0] >> 6, rm = d->at[0] & 7;
    if (RT_UNLIKELY(address_bytes(d) == 2))
        return 1 + (mod == 3 ? 0 : !mod && rm == 6 ? 2 : mod);

    unsigned sib = (rm == 4) & (mod != 3);
    unsigned no_base = !mod & ((d->at[sib] & 7) == 5);
    return 1 + sib + (0x0410 >> 4 * mod & 15) + 4 * no_base;
}

RT_INLINE bool finish(struct decoder *d, unsigned form)
{
    d->at += (operand_length(d) & -!!(form & MODRM)) + (form & IMMEDIATE) +
             (sized_immediate(d) & -!!(form & SIZED));
    return true;
}

RT_INLINE bool finish_as(struct decoder *d, unsigned form, enum retread_branch branch, enum rt_x86_role role)
{
    d->out->branch = branch;
    d->out->role = role;
    return finish(d, form);
}

RT_INLINE bool finish_direct(struct decoder *d, enum retread_branch branch, bool is_short)
{
    /* Intel's processors ignore an operand-size prefix here in 64-bit mode. */
    bool narrow = !is_long_mode(d) && sized_immediate(d) == 2;
    unsigned size = is_short ? 1 : narrow ? 2 : 4;

    d->out->displacement = rt_sign_extend(rt_load(d->at, 4), 8 * size);
    d->out->branch =
        branch == RETREAD_BRANCH_CALL && !d->out->displacement ? RETREAD_BRANCH_CALL_NEXT : branch;
    d->out->wraps16 = narrow;
    d->at += size;
    return true;
}

RT_INLINE unsigned reg_field(const struct decoder *d)
{
    return d->at[0] >> 3 & 7;
}

RT_INLINE bool finish_system_group(struct decoder *d)
{
    switch (d->at[0]) {
    case 0xc1: return finish_as(d, M, RETREAD_BRANCH_FAR_CALL, RT_X86_ORDINARY);
    case 0xc2:
    case 0xc3: return finish_as(d, M, RETREAD_BRANCH_FAR_RETURN, RT_X86_VM_ENTRY);
    case 0xca:
        if (d->repeat)
            return finish_as(d, M, RETREAD_BRANCH_FAR_RETURN, RT_X86_INTERRUPT_RETURN);
        break;
    case 0xec:
        if (d->repeat == 0xf3)
            return finish_as(d, M, RETREAD_BRANCH_FAR_RETURN, RT_X86_UIRET);
        break;
    default: break;
    }
    return finish(d, M);
}

RT_INLINE bool finish_secondary(struct decoder *d)
{
    uint8_t opcode = *d->at++;
    bool matches;

    if (!(secondary_forms[opcode] & SPECIAL))
        return finish(d, secondary_forms[opcode]);
    if (opcode >> 4 == 8)
        return finish_direct(d, RETREAD_BRANCH_CONDITIONAL, false);
    switch (opcode) {
    case 0x01: return finish_system_group(d);
    case 0x05:
    case 0x34: return finish_as(d, O, RETREAD_BRANCH_FAR_CALL, RT_X86_ORDINARY);
    case 0x07:
    case 0x35: return finish_as(d, O, RETREAD_BRANCH_FAR_RETURN, RT_X86_ORDINARY);
    case 0x22:
        matches = reg_field(d) == 3 && !(d->rex & (REX_R | REX2_R4));
        return finish_as(d, B, RETREAD_BRANCH_NONE, matches ? RT_X86_MOV_CR3 : RT_X86_ORDINARY);
    case 0x38: d->at++; return finish(d, M);
    case 0x3a: d->at++; return finish(d, MB);
    case 0x78: return finish(d, d->operand_prefix || d->repeat == 0xf2 ? M | 2 : M);
    case 0xae:
        matches = reg_field(d) == 4 && d->repeat == 0xf3 && !d->operand_prefix;
        return finish_as(d, M, RETREAD_BRANCH_NONE, matches ? RT_X86_PTWRITE : RT_X86_ORDINARY);
    case 0xc7:
        matches = reg_field(d) == 6 && d->at[0] < 0xc0 && !d->repeat && !d->operand_prefix;
        return finish_as(d, M, RETREAD_BRANCH_NONE, matches ? RT_X86_VMPTRLD : RT_X86_ORDINARY);
    default: return false;
    }
}

/* APX puts the integer instructions in map 4 of EVEX. */
RT_INLINE unsigned promoted_form(const struct decoder *d, uint8_t opcode)
{
    switch (opcode) {
    case 0x24:
    case 0x2c:
    case 0x6b:
    case 0x80:
    case 0x83:
    case 0xc0:
    case 0xc1: return MB;
    case 0x69:
    case 0x81: return MZ;
    case 0xf6: return reg_field(d) < 2 ? MB : M;
    case 0xf7: return reg_field(d) < 2 ? MZ : M;
    default: return M;
    }
}

/* VEX, EVEX and XOP: `payload` bytes, an opcode, and nearly always a ModRM. */
RT_INLINE bool finish_vector(struct decoder *d, unsigned payload, unsigned map)
{
    uint8_t size_bits = d->at[1], opcode = d->at[payload];

    d->at += payload + 1;
    switch (map) {
    case 1: return finish(d, opcode == 0x77 ? O : secondary_forms[opcode] == MB ? MB : M);
    case 2:
    case 5:
    case 6:
    case 9: return finish(d, M);
    case 3:
    case 8: return finish(d, MB);
    case 4:
        d->operand_prefix = (size_bits & 3) == 1;
        d->rex = size_bits & 0x80 ? REX_W : 0;
        return payload == 3 && finish(d, promoted_form(d, opcode));
    case 7:
    case 10: return finish(d, M | 4);
    default: return false;
    }
}

RT_INLINE bool finish_group5(struct decoder *d)
{
    static const uint8_t branches[8] = {
        [2] = RETREAD_BRANCH_INDIRECT_CALL,
        [3] = RETREAD_BRANCH_FAR_CALL,
        [4] = RETREAD_BRANCH_INDIRECT_JUMP,
        [5] = RETREAD_BRANCH_FAR_JUMP,
    };
    return reg_field(d) != 7 && finish_as(d, M, branches[reg_field(d)], RT_X86_ORDINARY);
}

RT_INLINE bool finish_primary(struct decoder *d, uint8_t opcode)
{
    /* Outside 64-bit mode, the vector prefixes are older instructions unless those would be invalid. */
    bool vector = is_long_mode(d) || d->at[0] >= 0xc0;

    switch (opcode) {
    case 0x0f: return finish_secondary(d);
    case 0x62: return vector ? finish_vector(d, 3, d->at[0] & 7) : finish(d, M);
    case 0xc4: return vector ? (d->at[0] & 31) < 8 && finish_vector(d, 2, d->at[0] & 31) : finish(d, M);
    case 0xc5: return vector ? finish_vector(d, 1, 1) : finish(d, M);
    case 0x8f: return (d->at[0] & 31) >= 8 ? finish_vector(d, 2, d->at[0] & 31) : finish(d, M);
    case 0x70 ... 0x7f:
    case 0xe0 ... 0xe3: return finish_direct(d, RETREAD_BRANCH_CONDITIONAL, true);
    case 0xe8: return finish_direct(d, RETREAD_BRANCH_CALL, false);
    case 0xe9: return finish_direct(d, RETREAD_BRANCH_JUMP, false);
    case 0xeb: return finish_direct(d, RETREAD_BRANCH_JUMP, true);
    case 0xc2: return finish_as(d, 2, RETREAD_BRANCH_RETURN, RT_X86_ORDINARY);
    case 0xc3: return finish_as(d, O, RETREAD_BRANCH_RETURN, RT_X86_ORDINARY);
    case 0xca: return finish_as(d, 2, RETREAD_BRANCH_FAR_RETURN, RT_X86_ORDINARY);
    case 0xcb: return finish_as(d, O, RETREAD_BRANCH_FAR_RETURN, RT_X86_ORDINARY);
    case 0xcf: return finish_as(d, O, RETREAD_BRANCH_FAR_RETURN, RT_X86_INTERRUPT_RETURN);
    case 0xcc:
    case 0xce:
    case 0xf1: return finish_as(d, O, RETREAD_BRANCH_FAR_CALL, RT_X86_ORDINARY);
    case 0xcd: return finish_as(d, B, RETREAD_BRANCH_FAR_CALL, RT_X86_ORDINARY);
    case 0x9a: return finish_as(d, Z | 2, RETREAD_BRANCH_FAR_CALL, RT_X86_ORDINARY);
    case 0xea: return finish_as(d, Z | 2, RETREAD_BRANCH_FAR_JUMP, RT_X86_ORDINARY);
    case 0xa0 ... 0xa3: d->at += address_bytes(d); return true;
    case 0xb8 ... 0xbf: d->at += d->rex & REX_W ? 8 : sized_immediate(d); return true;
    case 0xd5: return !is_long_mode(d) && finish(d, B);
    case 0xf6: return finish(d, reg_field(d) < 2 ? MB : M);
    case 0xf7: return finish(d, reg_field(d) < 2 ? MZ : M);
    case 0xff: return finish_group5(d);
    default: return false;
    }
}

RT_INLINE void take_rex(struct decoder *d)
{
    bool present = is_long_mode(d) & (*d->at >> 4 == 4);
    d->rex = *d->at & 15 & -present;
    d->at += present;
}

/* False if they alone fill the longest instruction. A REX counts only as the last of them. */
RT_INLINE bool take_prefixes(struct decoder *d)
{
    const uint8_t *limit = d->at + RETREAD_INSTRUCTION_MAX_SIZE;

    take_rex(d);
    while (RT_UNLIKELY((primary_forms[*d->at] & PREFIX) | (is_long_mode(d) & (*d->at >> 4 == 4)))) {
        uint8_t prefix = *d->at;
        d->operand_prefix |= prefix == 0x66;
        d->address_prefix |= prefix == 0x67;
        d->repeat = (prefix | 1) == 0xf3 ? prefix : d->repeat;
        d->at += prefix >> 4 != 4;
        take_rex(d);
        if (d->at >= limit)
            return false;
    }
    return true;
}

RT_INLINE bool take_instruction(struct decoder *d)
{
    if (!take_prefixes(d))
        return false;

    uint8_t opcode = *d->at++;
    if (RT_UNLIKELY(opcode == 0xd5 && is_long_mode(d))) {
        d->rex = *d->at++;
        if (d->rex & REX2_SECONDARY)
            return finish_secondary(d);
        opcode = *d->at++;
        if (opcode == 0xa1 && !(d->rex & REX_W)) { /* JMPABS */
            d->at += 8;
            return finish_as(d, O, RETREAD_BRANCH_INDIRECT_JUMP, RT_X86_ORDINARY);
        }
        if (primary_forms[opcode] & PREFIX)
            return false;
    }

    unsigned form = primary_forms[opcode];
    if (RT_LIKELY(!(form & (SPECIAL | NOT_64))))
        return finish(d, form);
    if (form & NOT_64 && is_long_mode(d))
        return false;
    return form & SPECIAL ? finish_primary(d, opcode) : finish(d, form);
}

RT_INLINE bool decode(const uint8_t *bytes, enum retread_mode mode, struct rt_x86_instruction *instruction)
{
    struct decoder d = { .at = bytes, .out = instruction, .mode = mode };

    *instruction = (struct rt_x86_instruction){ 0 };
    bool valid = take_instruction(&d);
    instruction->length = d.at - bytes;
    return valid && instruction->length <= RETREAD_INSTRUCTION_MAX_SIZE;
}

bool rt_x86_decode(const uint8_t *bytes, enum retread_mode mode, struct rt_x86_instruction *instruction)
{
    return decode(bytes, mode, instruction);
}

unsigned rt_x86_decode_run(const uint8_t *bytes, uint64_t available, enum retread_mode mode, uint8_t *lengths,
                           unsigned most, size_t *size, struct rt_x86_instruction *last)
{
    unsigned count = 0;
    size_t used = 0;

    *last = (struct rt_x86_instruction){ 0 };
    while (count < most) {
        struct rt_x86_instruction next, other;
        bool valid;
        if (RT_LIKELY(mode == RETREAD_MODE_64)) {
            valid = decode(bytes + used, RETREAD_MODE_64, &next);
        } else {
            valid = rt_x86_decode(bytes + used, mode, &other);
            next = other;
        }
        if (!valid || used + next.length > available)
            break;
        used += lengths[count++] = next.length;
        if (next.branch | next.role) {
            *last = next;
            break;
        }
    }
    *size = used;
    return count;
}
