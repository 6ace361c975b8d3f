/* Copies instructions, so that they reach the same memory from their new place. */
#include "unit.h"

void add_site(struct builder *builder, uint64_t address, unsigned state, uint16_t detail)
{
    struct site site = { address,
                         cache_offset(builder->at),
                         builder->not_taken,
                         state | (builder->has_program_r11 ? SITE_PROGRAM_R11 : 0) |
                             (builder->has_program_r10 ? SITE_PROGRAM_R10 : 0),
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

/* A REX prefix would change the meaning of AH, CH, DH and BH, and the short VEX prefix has no room for R10.
 */
static bool can_address_with_r10(const struct instruction *instruction)
{
    unsigned reg = instruction->bytes[instruction->modrm_at] >> 3 & 7;
    bool names_bytes = instruction->map ? instruction->opcode >= 0xb0 && !(instruction->opcode & 1) &&
                                              instruction->opcode <= 0xc0
                                        : !(instruction->opcode & 1) && instruction->opcode != 0x80;

    if (instruction->uses_r10 || instruction->is_vector || instruction->map > 1)
        return false;
    return instruction->extension || (reg < 4 || !names_bytes);
}

static uint8_t *emit_opcode_for_r10(uint8_t *at, const struct instruction *instruction)
{
    unsigned opcode_size = 1 + instruction->map, prefixes = instruction->modrm_at - opcode_size;

    at = emit_piece(at, instruction->bytes, prefixes - !!instruction->extension);
    at = EMIT(at, 0x40 | (instruction->extension & (WIDE_OPERAND | EXTEND_REG)) | EXTEND_BASE);
    return emit_piece(at, instruction->bytes + prefixes, opcode_size);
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
    } else if (can_address_with_r10(instruction)) {
        use_scratch(builder);
        builder->at = emit_constant(builder->at, R10, target);
        add_site(builder, instruction->address, 0, 0);
        uint8_t *at = EMIT(emit_opcode_for_r10(builder->at, instruction), reg << 3 | (R10 & 7));
        builder->at = emit_immediate(at, instruction);
    } else {
        unsigned base = register_to_borrow(instruction, reg);
        builder->at = emit_constant(emit_save(builder->at, base), base, target);
        add_site(builder, instruction->address, 0, 1 << base);
        uint8_t *at = EMIT(emit_opcode(builder->at, instruction), 0x80 | reg << 3 | base);
        builder->at = emit_restore(emit_immediate(emit_32(at, 0), instruction), base);
    }
}

static void use_program_registers(struct builder *builder, const struct instruction *instruction)
{
    if (instruction->uses_r10)
        use_program_r10(builder);
    if (instruction->uses_r11)
        use_program_r11(builder);
}

void copy_instruction(struct builder *builder, const struct instruction *instruction)
{
    use_program_registers(builder, instruction);
    builder->has_changed_r10 |= instruction->may_write_r10;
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

/* OPCODE r10, OPERAND, where the instruction has no immediate. `state` is that of the site. */
static void take_operand(struct builder *builder, uint8_t opcode, const struct instruction *instruction,
                         unsigned state)
{
    const uint8_t *modrm = instruction->bytes + instruction->modrm_at;
    bool far = is_far(builder->at, instruction);

    use_program_registers(builder, instruction);
    use_scratch(builder);
    if (far)
        builder->at = emit_constant(builder->at, R10, instruction_target(instruction));
    add_site(builder, instruction->address, state, 0);

    uint8_t *at = builder->at;
    if (instruction->has_fs)
        at = EMIT(at, 0x64);
    if (instruction->has_address_prefix)
        at = EMIT(at, 0x67);
    if (far) {
        builder->at = EMIT(at, 0x4d, opcode, (R10 & 7) << 3 | (R10 & 7));
        return;
    }
    at = EMIT(at, 0x4c | (instruction->extension & (EXTEND_BASE | EXTEND_INDEX)), opcode,
              (modrm[0] & 0xc7) | (R10 & 7) << 3);
    builder->at = instruction->is_rip_relative
                      ? emit_displacement(at, (const uint8_t *)instruction_target(instruction))
                      : emit_piece(at, modrm + 1, instruction->length - instruction->modrm_at - 1);
}

void load_branch_target(struct builder *builder, const struct instruction *branch)
{
    take_operand(builder, OPCODE_LOAD, branch, SITE_IN_BRANCH);
    use_cursor(builder);
}

void store_stack_source(struct builder *builder, const struct instruction *instruction)
{
    if (instruction->has_memory && instruction->opcode != OPCODE_LEA) {
        take_operand(builder, OPCODE_LEA, instruction, 0);
    } else {
        use_scratch(builder);
        builder->at = emit_constant(builder->at, R10, 0);
    }
    builder->at = emit_thread_access(builder->at, OPCODE_STORE, R10, THREAD_STACK_SOURCE);
}
