/* Copies instructions, so that they reach the same memory from their new place. */
#include "unit.h"

void add_site(struct builder *builder, uint64_t address, unsigned state, uint16_t detail)
{
    struct site site = { address,
                         cache_offset(builder->at),
                         builder->not_taken,
                         state | (builder->has_program_r11 ? SITE_PROGRAM_R11 : 0),
                         { detail } };
    const struct site *last = &cache.sites[cache.site_count] - 1;

    if (state & SITE_COPIED && cache.site_count && last->state == site.state &&
        last->not_taken == site.not_taken && site.code - last->code == address - last->address)
        return;
    cache.sites[cache.site_count] = site;
    STORE(cache.site_count, cache.site_count + 1);
}

/* Writes 16 bytes, whatever the size. */
static uint8_t *emit_piece(uint8_t *at, const uint8_t *bytes, unsigned size)
{
    emit_64(emit_64(at, rt_load(bytes, 8)), rt_load(bytes + 8, 8));
    return at + size;
}

/* Whether it has a RIP-relative operand that a new displacement cannot reach from `at`. */
static bool is_far(const uint8_t *at, const struct instruction *instruction)
{
    int64_t distance = (int64_t)(instruction_target(instruction) - (uint64_t)at);
    return instruction->is_rip_relative &&
           (instruction->has_address_prefix || distance < INT32_MIN + PAGE || distance > INT32_MAX - PAGE);
}

/* Copies all before the ModRM byte, without the bits that extend the base and the index. */
static uint8_t *emit_opcode(uint8_t *at, const struct instruction *instruction)
{
    unsigned bits = instruction->extension & (EXTEND_BASE | EXTEND_INDEX);

    emit_piece(at, instruction->bytes, instruction->modrm_at);
    at[instruction->extension_at] ^= instruction->is_vector ? bits << 5 : bits;
    return at + instruction->modrm_at;
}

static uint8_t *emit_immediate(uint8_t *at, const struct instruction *instruction)
{
    unsigned start = instruction->modrm_at + 5;
    return emit_piece(at, instruction->bytes + start, instruction->length - start);
}

/* No instruction with a memory operand uses RSI, RDI or RBP without naming it. */
static unsigned register_to_borrow(const struct instruction *instruction, unsigned reg)
{
    unsigned number = RBP;
    while (number == reg || number == (instruction->vector_register & 7U))
        number++;
    return number;
}

static void copy_far(struct builder *builder, const struct instruction *instruction)
{
    uint64_t target = instruction_target(instruction);
    unsigned reg = instruction->bytes[instruction->modrm_at] >> 3 & 7;
    bool is_plain = !instruction->has_address_prefix;

    if (is_plain && !instruction->map && instruction->opcode == OPCODE_LEA &&
        instruction->extension & WIDE_OPERAND) {
        builder->at = emit_constant(builder->at, reg | (instruction->extension & EXTEND_REG ? 8 : 0), target);
    } else if (is_plain && target <= INT32_MAX && instruction->length < RETREAD_INSTRUCTION_MAX_SIZE) {
        add_site(builder, instruction->address, 0, 0);
        uint8_t *at = EMIT(emit_opcode(builder->at, instruction), reg << 3 | 4, 0x25);
        builder->at = emit_immediate(emit_32(at, (uint32_t)target), instruction);
    } else {
        unsigned base = register_to_borrow(instruction, reg);
        builder->at = emit_constant(emit_save(builder->at, base), base, target);
        add_site(builder, instruction->address, 0, 1 << base);
        uint8_t *at = EMIT(emit_opcode(builder->at, instruction), 0x80 | reg << 3 | base);
        builder->at = emit_restore(emit_immediate(emit_32(at, 0), instruction), base);
    }
}

void copy_instruction(struct builder *builder, const struct instruction *instruction)
{
    if (instruction->uses_r11)
        use_program_r11(builder);
    if (is_far(builder->at, instruction)) {
        copy_far(builder, instruction);
        return;
    }
    if (instruction->kind != INSTRUCTION_SETS_FLAGS)
        add_site(builder, instruction->address, SITE_COPIED, 0);

    uint8_t *start = builder->at;
    builder->at = emit_piece(start, instruction->bytes, instruction->length);
    if (instruction->is_rip_relative)
        emit_32(start + instruction->modrm_at + 1,
                (uint32_t)(instruction_target(instruction) - (uint64_t)builder->at));
}

/* OPCODE rcx, OPERAND, where the instruction has no immediate. A far address must be in RCX already. */
static uint8_t *emit_with_operand(uint8_t *at, uint8_t opcode, const struct instruction *instruction,
                                  bool far)
{
    const uint8_t *modrm = instruction->bytes + instruction->modrm_at;

    if (instruction->has_fs)
        at = EMIT(at, 0x64);
    if (instruction->has_address_prefix)
        at = EMIT(at, 0x67);
    if (far)
        return EMIT(at, 0x48, opcode, RCX << 3 | RCX);
    at = EMIT(at, 0x48 | (instruction->extension & (EXTEND_BASE | EXTEND_INDEX)), opcode,
              (modrm[0] & 0xc7) | RCX << 3);
    return instruction->is_rip_relative
               ? emit_displacement(at, (const uint8_t *)instruction_target(instruction))
               : emit_piece(at, modrm + 1, instruction->length - instruction->modrm_at - 1);
}

/* Returns whether the operand is far. */
static bool prepare_operand(struct builder *builder, const struct instruction *instruction)
{
    if (instruction->uses_r11)
        use_program_r11(builder);
    if (!is_far(builder->at, instruction))
        return false;
    builder->at = emit_constant(builder->at, RCX, instruction_target(instruction));
    return true;
}

void load_branch_target(struct builder *builder, const struct instruction *branch)
{
    bool far = prepare_operand(builder, branch);

    add_site(builder, branch->address, SITE_RCX_AT_CURSOR, 0);
    builder->at = emit_with_operand(builder->at, OPCODE_LOAD, branch, far);
    use_cursor(builder);
}

void store_stack_source(struct builder *builder, const struct instruction *instruction)
{
    builder->at = emit_save(builder->at, RCX);
    if (instruction->has_memory && instruction->opcode != OPCODE_LEA) {
        bool far = prepare_operand(builder, instruction);
        builder->at = emit_with_operand(builder->at, OPCODE_LEA, instruction, far);
    } else {
        builder->at = emit_constant(builder->at, RCX, 0);
    }
    builder->at = emit_restore(emit_thread_access(builder->at, OPCODE_STORE, RCX, THREAD_STACK_SOURCE), RCX);
}
