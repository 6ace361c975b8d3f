#include "instruction.h"

#include "record/snapshot.h"
#include "x86/decode.h"

#include "thread.h"

#include <linux/rseq.h>

/* One bit for each opcode that a ModRM byte follows, sixteen opcodes to a row. */
static const uint16_t modrm_rows[2][16] = {
    { 0x0f0f, 0x0f0f, 0x0f0f, 0x0f0f, 0, 0, 0x0a08, 0, 0xffff, 0, 0, 0, 0x00c3, 0xff0f, 0, 0xc0c0 },
    { 0xa00f, 0xffff, 0xff00, 0, 0xffff, 0xffff, 0xffff, 0xff7f, 0, 0xffff, 0xf838, 0xffff, 0x00ff, 0xffff,
      0xffff, 0xffff },
};

enum { REPEAT_PREFIX = 1, GS_PREFIX = 2, LOCK_PREFIX = 4, APX_PREFIX = 8 };

static unsigned take_prefixes(struct instruction *instruction, unsigned *at)
{
    unsigned prefixes = 0;

    for (;; ++*at) {
        uint8_t byte = instruction->bytes[*at];
        switch (byte) {
        case 0x40 ... 0x4f:
            instruction->extension = byte & 15;
            instruction->extension_at = *at;
            continue;
        case 0x64: instruction->has_fs = true; break;
        case 0x65: prefixes |= GS_PREFIX; break;
        case 0x66: instruction->has_operand_prefix = true; break;
        case 0x67: instruction->has_address_prefix = true; break;
        case 0xf0: prefixes |= LOCK_PREFIX; break;
        case 0xf2:
        case 0xf3: prefixes |= REPEAT_PREFIX; break;
        case 0x26:
        case 0x2e:
        case 0x36:
        case 0x3e: break;
        default: return prefixes;
        }
        instruction->extension = 0; /* a REX counts only as the last prefix */
    }
}

/* Returns APX_PREFIX if it may name one of the registers R16 to R31. */
static unsigned take_opcode(struct instruction *instruction, unsigned *at)
{
    const uint8_t *bytes = instruction->bytes + *at;
    unsigned size = 0, prefixes = 0;

    if (bytes[0] == 0x0f) {
        instruction->map = bytes[1] == 0x38 ? 2 : bytes[1] == 0x3a ? 3 : 1;
        size = instruction->map == 1 ? 1 : 2;
    } else if (bytes[0] == 0xc5) {
        instruction->is_vector = true;
        instruction->map = 1;
        instruction->extension = ~bytes[1] >> 5 & EXTEND_REG;
        instruction->vector_register = ~bytes[1] >> 3 & 15;
        size = 2;
    } else if (bytes[0] == 0xc4 || bytes[0] == 0x62 || (bytes[0] == 0x8f && (bytes[1] & 31) >= 8)) {
        bool is_evex = bytes[0] == 0x62;
        instruction->is_vector = true;
        instruction->map = bytes[1] & (is_evex ? 7 : 31);
        instruction->extension = ~bytes[1] >> 5 & 7;
        instruction->extension_at = *at + 1;
        instruction->vector_register = ~bytes[2] >> 3 & 15;
        size = is_evex ? 4 : 3;
        if (is_evex && (instruction->map == 4 || bytes[1] & 8))
            prefixes = APX_PREFIX;
    } else if (bytes[0] == 0xd5) {
        prefixes = APX_PREFIX;
    }
    instruction->opcode = bytes[size];
    *at += size + 1;
    return prefixes;
}

static unsigned extended(const struct instruction *instruction, unsigned field, unsigned bit)
{
    return (field & 7) | (instruction->extension & bit ? 8 : 0);
}

static unsigned reg_field(const struct instruction *instruction)
{
    return instruction->bytes[instruction->modrm_at] >> 3 & 7;
}

static unsigned reg_operand(const struct instruction *instruction)
{
    return extended(instruction, reg_field(instruction), EXTEND_REG);
}

/* The register that the r/m field names, or the base of its memory operand. */
static unsigned base_operand(const struct instruction *instruction)
{
    const uint8_t *modrm = instruction->bytes + instruction->modrm_at;
    return extended(instruction, modrm[instruction->has_memory && (modrm[0] & 7) == RSP], EXTEND_BASE);
}

static bool may_write_register(const struct instruction *instruction, unsigned number)
{
    bool is_reg = reg_operand(instruction) == number;
    bool is_rm = !instruction->has_memory && base_operand(instruction) == number;
    uint8_t opcode = instruction->opcode;

    if (instruction->map == 1 && !instruction->is_vector && (opcode >> 4 == 4 || (opcode | 9) == 0xbf))
        return is_reg; /* CMOV, MOVZX and MOVSX */
    if (instruction->map)
        return is_reg || is_rm || instruction->vector_register == number;
    switch (opcode) {
    case 0x38 ... 0x3b:
    case 0x84:
    case 0x85: return false;
    case 0x00 ... 0x33:
    case 0x63:
    case 0x88 ... 0x8b: return opcode & 2 ? is_reg : is_rm;
    case 0x80 ... 0x83: return is_rm && reg_field(instruction) != 7;
    default: return is_reg || is_rm;
    }
}

static void take_operands(struct instruction *instruction, unsigned at)
{
    const uint8_t *modrm = instruction->bytes + at;
    uint8_t opcode = instruction->opcode;

    if (instruction->map < 2 && !(modrm_rows[instruction->map][opcode >> 4] >> (opcode & 15) & 1) &&
        !(instruction->is_vector && opcode != 0x77)) {
        bool in_opcode = instruction->map
                             ? opcode >> 3 == 0xc8 >> 3
                             : opcode >> 4 == 5 || opcode >> 3 == 0x90 >> 3 || opcode >> 4 == 0xb;
        unsigned number = in_opcode ? extended(instruction, opcode, EXTEND_BASE) : RAX;
        instruction->uses_r10 = instruction->may_write_r10 = number == R10;
        instruction->uses_r11 = number == R11;
        return;
    }
    instruction->modrm_at = at;
    instruction->has_memory = modrm[0] < 0xc0;
    instruction->is_rip_relative = (modrm[0] & 0xc7) == 5;
    if (instruction->is_rip_relative)
        instruction->displacement = (int32_t)rt_load(modrm + 1, 4);

    bool has_index = instruction->has_memory && (modrm[0] & 7) == RSP;
    unsigned base = base_operand(instruction);
    unsigned index = has_index ? extended(instruction, modrm[1] >> 3, EXTEND_INDEX) : RSP;
    unsigned named =
        1U << reg_operand(instruction) | 1U << base | 1U << index | 1U << instruction->vector_register;
    instruction->uses_r11 = named >> R11 & 1;
    instruction->uses_r10 = named >> R10 & 1;
    instruction->may_write_r10 = instruction->uses_r10 && may_write_register(instruction, R10);
}

static bool is_frame_register(unsigned number)
{
    return number == RSP || number == RBP;
}

/* MOV, XCHG or LEA into RSP, other than those of a function's prologue and epilogue. */
static bool loads_stack(const struct instruction *instruction)
{
    unsigned reg = reg_operand(instruction), base = base_operand(instruction);
    bool to_base = !instruction->has_memory && base == RSP;

    if (!(instruction->extension & WIDE_OPERAND))
        return false;
    switch (instruction->opcode) {
    case 0x87: return reg == RSP || to_base;
    case 0x89: return to_base && !is_frame_register(reg);
    case 0x8b: return reg == RSP && (instruction->has_memory || !is_frame_register(base));
    default: return reg == RSP && (instruction->is_rip_relative || !is_frame_register(base));
    }
}

/* ADD, OR, AND, SUB, XOR and CMP, by their number in the opcode map. ADC and SBB read the carry. */
static enum instruction_kind arithmetic_kind(const struct instruction *instruction, unsigned operation)
{
    return instruction->has_memory || operation == 2 || operation == 3 ? INSTRUCTION_PLAIN
                                                                       : INSTRUCTION_SETS_FLAGS;
}

/* A restartable sequence starts by taking the address of its descriptor, which points just after that. */
static bool starts_restartable_sequence(const struct instruction *instruction)
{
    enum { NEAR = 64 };
    struct rseq_cs sequence;

    return space.boot.start == RT_ASK_START_ATTACHED && instruction->is_rip_relative &&
           instruction_target(instruction) % sizeof sequence == 0 &&
           copy_checked(&sequence, (const void *)instruction_target(instruction), sizeof sequence) &&
           !sequence.version && sequence.start_ip - instruction_end(instruction) < NEAR &&
           sequence.post_commit_offset - 1 < PAGE;
}

static enum instruction_kind one_byte_kind(const struct instruction *instruction, unsigned prefixes)
{
    enum { GS_SEGMENT = 5 };

    switch (instruction->opcode) {
    case 0x00 ... 0x3f: return arithmetic_kind(instruction, instruction->opcode >> 3);
    case 0x80 ... 0x83: return arithmetic_kind(instruction, reg_field(instruction));
    case 0x84:
    case 0x85:
    case 0xa8:
    case 0xa9: return arithmetic_kind(instruction, 0);
    case 0xf6:
    case 0xf7: return reg_field(instruction) ? INSTRUCTION_PLAIN : arithmetic_kind(instruction, 0);
    case 0x5c: return instruction->extension & EXTEND_BASE ? INSTRUCTION_PLAIN : INSTRUCTION_LOADS_STACK;
    case 0x8d:
        if (starts_restartable_sequence(instruction))
            return INSTRUCTION_STARTS_SEQUENCE;
        __attribute__((fallthrough));
    case 0x89:
    case 0x8b: return loads_stack(instruction) ? INSTRUCTION_LOADS_STACK : INSTRUCTION_PLAIN;
    case 0x86:
    case 0x87:
        if (instruction->opcode == 0x87 && loads_stack(instruction))
            return INSTRUCTION_LOADS_STACK;
        return instruction->has_memory ? INSTRUCTION_TIMED : INSTRUCTION_PLAIN;
    case 0x8e: return reg_field(instruction) == GS_SEGMENT ? INSTRUCTION_USES_GS : INSTRUCTION_PLAIN;
    case 0x9c: return instruction->has_operand_prefix ? INSTRUCTION_PLAIN : INSTRUCTION_PUSH_FLAGS;
    case 0x9d: return INSTRUCTION_POP_FLAGS;
    case 0xa4 ... 0xa7:
    case 0xaa ... 0xaf: return prefixes & REPEAT_PREFIX ? INSTRUCTION_REPEATED : INSTRUCTION_PLAIN;
    case 0xc7:
        return instruction->bytes[instruction->modrm_at] == 0xf8 ? INSTRUCTION_TRANSACTION
                                                                 : INSTRUCTION_PLAIN;
    case 0xf4: return INSTRUCTION_FAULTS;
    default: return INSTRUCTION_PLAIN;
    }
}

static enum instruction_kind two_byte_kind(const struct instruction *instruction, unsigned prefixes)
{
    static const uint8_t snapshot_mark[] = { RT_SNAPSHOT_MARK };

    switch (instruction->opcode) {
    case 0x01:
        return instruction->bytes[instruction->modrm_at] == 0xf9 ? INSTRUCTION_TIMED : INSTRUCTION_PLAIN;
    case 0x31: return INSTRUCTION_TIMED;
    case 0x0b:
    case 0xb9:
    case 0xff: return INSTRUCTION_FAULTS;
    case 0x1f:
        return space.setup.snapshots && !memcmp(instruction->bytes, snapshot_mark, sizeof snapshot_mark)
                   ? INSTRUCTION_SNAPSHOT
                   : INSTRUCTION_PLAIN;
    case 0xa9: /* POP GS */
    case 0xb5: /* LGS */ return INSTRUCTION_USES_GS;
    case 0xae: /* RDGSBASE and WRGSBASE */
        return prefixes & REPEAT_PREFIX && !instruction->has_memory && (reg_field(instruction) | 2) == 3
                   ? INSTRUCTION_USES_GS
                   : INSTRUCTION_PLAIN;
    default: return INSTRUCTION_PLAIN;
    }
}

/* CMPXCHG and XCHG, of which locks are made. The others mostly count references, and are too common. */
static enum instruction_kind locked_kind(const struct instruction *instruction)
{
    return (instruction->opcode | 1) == (instruction->map ? 0xb1 : 0x87) ? INSTRUCTION_TIMED
                                                                         : INSTRUCTION_PLAIN;
}

static enum instruction_kind branch_kind(const struct instruction *instruction, enum retread_branch branch)
{
    /* Processors differ on what this prefix does to a branch, unless REX.W overrides it. */
    if (instruction->has_operand_prefix && !(instruction->extension & WIDE_OPERAND))
        return INSTRUCTION_UNSUPPORTED;
    switch (branch) {
    case RETREAD_BRANCH_CONDITIONAL:
        return instruction->opcode >= 0xe0 ? INSTRUCTION_COUNTED : INSTRUCTION_CONDITIONAL;
    case RETREAD_BRANCH_JUMP: return INSTRUCTION_JUMP;
    case RETREAD_BRANCH_CALL: return INSTRUCTION_CALL;
    case RETREAD_BRANCH_CALL_NEXT: return INSTRUCTION_CALL_NEXT;
    case RETREAD_BRANCH_RETURN: return INSTRUCTION_RETURN;
    case RETREAD_BRANCH_INDIRECT_JUMP: return INSTRUCTION_INDIRECT_JUMP;
    case RETREAD_BRANCH_INDIRECT_CALL: return INSTRUCTION_INDIRECT_CALL;
    default: break;
    }
    if (instruction->map)
        return instruction->opcode == 0x05 && instruction->length == SYSCALL_LENGTH ? INSTRUCTION_SYSCALL
                                                                                    : INSTRUCTION_UNSUPPORTED;
    bool is_breakpoint =
        instruction->opcode == 0xcc || (instruction->opcode == 0xcd && instruction->bytes[1] == 3);
    return is_breakpoint ? INSTRUCTION_BREAKPOINT : INSTRUCTION_UNSUPPORTED;
}

void inspect_instruction(const uint8_t *bytes, uint64_t address, struct instruction *instruction)
{
    struct rt_x86_instruction decoded;
    unsigned at = 0;

    *instruction = (struct instruction){ .bytes = bytes, .address = address };
    if (!rt_x86_decode(bytes, RETREAD_MODE_64, &decoded)) {
        instruction->length = 1;
        instruction->kind = INSTRUCTION_INVALID;
        return;
    }
    instruction->length = decoded.length;
    instruction->displacement = decoded.displacement;

    unsigned prefixes = take_prefixes(instruction, &at);
    prefixes |= take_opcode(instruction, &at);
    take_operands(instruction, at);
    if (prefixes & GS_PREFIX)
        instruction->kind = INSTRUCTION_USES_GS;
    else if (prefixes & APX_PREFIX)
        instruction->kind = INSTRUCTION_UNSUPPORTED;
    else if (prefixes & LOCK_PREFIX)
        instruction->kind = decoded.branch ? INSTRUCTION_INVALID : locked_kind(instruction);
    else if (decoded.branch)
        instruction->kind = branch_kind(instruction, decoded.branch);
    else if (instruction->map == 0)
        instruction->kind = one_byte_kind(instruction, prefixes);
    else if (instruction->map == 1 && !instruction->is_vector)
        instruction->kind = two_byte_kind(instruction, prefixes);
}

static bool stores_at_rdi(const struct instruction *instruction, unsigned number)
{
    return !instruction->map && instruction->opcode == 0x89 && instruction->has_memory &&
           reg_operand(instruction) == number && base_operand(instruction) == RDI;
}

bool saves_context(const struct instruction *instructions, unsigned count)
{
    enum { R15 = 15 };
    unsigned first = instructions[0].map == 1 && instructions[0].opcode == 0x1e; /* ENDBR64 */

    if (first == count || !stores_at_rdi(&instructions[first], RBX))
        return false;
    for (unsigned i = first; i < count && instructions[i].kind <= INSTRUCTION_SETS_FLAGS; i++)
        if (stores_at_rdi(&instructions[i], R15))
            return true;
    return false;
}

static bool only_reads_operand(const struct instruction *instruction)
{
    uint8_t opcode = instruction->opcode;

    if (instruction->map == 1) /* loads, NOPs, conversions, CMOV, arithmetic, IMUL, MOVZX and MOVSX */
        return opcode == 0x10 || opcode == 0x18 || opcode == 0x1f || opcode == 0x28 || opcode == 0x2a ||
               (opcode >= 0x2c && opcode <= 0x6f) || opcode == 0xaf || (opcode | 9) == 0xbf;
    if (instruction->map)
        return false;
    switch (opcode) {
    case 0x00 ... 0x37: return opcode & 2;
    case 0x38 ... 0x6b:
    case 0x84:
    case 0x85:
    case 0x8a:
    case 0x8b:
    case 0x8d: return true;
    case 0x80 ... 0x83: return reg_field(instruction) == 7;
    case 0xf6:
    case 0xf7: return reg_field(instruction) != 2 && reg_field(instruction) != 3;
    case 0xff: return reg_field(instruction) > 1;
    default: return false;
    }
}

/* Whether it may write memory that no ModRM byte names. */
static bool writes_elsewhere(const struct instruction *instruction)
{
    uint8_t opcode = instruction->opcode | 1;

    switch (instruction->map) {
    case 0: /* INS, MOV to an absolute address, MOVS and STOS */
        return opcode == 0x6d || opcode == 0xa3 || opcode == 0xa5 || opcode == 0xab;
    case 1: /* CLZERO and its group, VIA's PadLock, and MASKMOV */
        return opcode == 0x01 || opcode == 0xa7 || opcode == 0xf7;
    case 2: /* MOVDIR64B and ENQCMD */ return instruction->opcode == 0xf8;
    default: return false;
    }
}

bool may_write_code(const struct instruction *instruction)
{
    if (writes_elsewhere(instruction))
        return true;
    return instruction->has_memory && (instruction->is_rip_relative || base_operand(instruction) != RSP) &&
           !only_reads_operand(instruction);
}
