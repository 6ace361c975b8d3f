#include "copies.h"

#include "fuzz.h"
#include "model.h"

#include "translator/unit.h"

enum { CURSOR = 0x5eed, CURSOR_WORD = THREAD_CURSOR / 8, REGISTER_WORDS = THREAD_REGISTERS / 8 };

static struct builder builder;
static struct model native, translated;

/* Whether the program's registers are where a site with this state says. */
static bool has_program_registers(unsigned state, unsigned borrowed)
{
    unsigned saved =
        borrowed | (state & SITE_PROGRAM_R10 ? 0 : 1 << R10) | (state & SITE_PROGRAM_R11 ? 0 : 1 << R11);

    for (unsigned i = 0; i < MODEL_REGISTERS; i++)
        if (native.registers[i] !=
            (saved >> i & 1 ? translated.thread[REGISTER_WORDS + i] : translated.registers[i]))
            return false;
    return CURSOR == (state & SITE_PROGRAM_R11 ? translated.thread[CURSOR_WORD] : translated.registers[R11]);
}

/* A fault here must show the program its own address and registers. */
static void check_site(const uint8_t *at, uint64_t address)
{
    const struct site *site = cache.sites + cache.site_count;

    do
        REQUIRE(site-- > cache.sites);
    while (site->code > cache_offset(at));
    REQUIRE(address == site->address + (site->state & SITE_COPIED ? cache_offset(at) - site->code : 0));
    REQUIRE(has_program_registers(site->state, site->borrowed));
}

static void run_translation(const uint8_t *at, uint64_t address)
{
    for (struct model_instruction step; at < builder.at; at += step.info.length) {
        REQUIRE(model_decode(at, builder.at - at, (uint64_t)at, &step));
        if (model_accesses_memory(&step) && step.info.mnemonic != ZYDIS_MNEMONIC_NOP)
            check_site(at, address);
        model_step(&translated, &step);
    }
}

static void check_description(const struct instruction *ours, const struct model_instruction *theirs)
{
    const ZydisAccessedFlagsMask arithmetic = ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_AF |
                                              ZYDIS_CPUFLAG_ZF | ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_OF;
    const ZydisAccessedFlags *flags = theirs->info.cpu_flags;

    if (ours->kind == INSTRUCTION_SETS_FLAGS)
        REQUIRE(!flags->tested && (flags->modified | flags->set_0 | flags->undefined) == arithmetic &&
                !model_accesses_memory(theirs));
    for (unsigned i = 0; i < theirs->info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &theirs->operands[i];
        bool is_written = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && is_written &&
            operand->mem.base != ZYDIS_REGISTER_RSP && operand->mem.base != ZYDIS_REGISTER_ESP)
            REQUIRE(may_write_code(ours));
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && is_written)
            REQUIRE(operand->reg.value != ZYDIS_REGISTER_GS &&
                    (operand->reg.value != ZYDIS_REGISTER_RIP || ours->kind > INSTRUCTION_POP_FLAGS));
    }
}

static bool is_indirect(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_INDIRECT_CALL || instruction->kind == INSTRUCTION_INDIRECT_JUMP;
}

static bool is_copied(const struct instruction *instruction)
{
    enum instruction_kind kind = instruction->kind;
    return kind <= INSTRUCTION_SETS_FLAGS ||
           (kind >= INSTRUCTION_REPEATED && kind <= INSTRUCTION_POP_FLAGS) ||
           kind == INSTRUCTION_LOADS_STACK || kind == INSTRUCTION_FAULTS;
}

static void check_copy(const struct instruction *ours, const struct model_instruction *theirs)
{
    const uint8_t *start = builder.at;

    check_description(ours, theirs);
    if (is_indirect(ours)) {
        load_branch_target(&builder, ours);
        run_translation(start, ours->address);
        REQUIRE(translated.registers[R10] == model_value(&native, theirs, 0));
    } else {
        if (ours->kind == INSTRUCTION_LOADS_STACK)
            store_stack_source(&builder, ours);
        copy_instruction(&builder, ours);
        run_translation(start, ours->address);
        model_step(&native, theirs);
    }
    REQUIRE(translated.effects == native.effects);
    REQUIRE(has_program_registers((builder.has_program_r10 ? SITE_PROGRAM_R10 : 0) |
                                      (builder.has_program_r11 ? SITE_PROGRAM_R11 : 0),
                                  0));
}

void check_copies(const uint8_t *code, size_t size, uint64_t address)
{
    struct instruction ours;
    struct model_instruction theirs;

    native = (struct model){ 0 };
    for (unsigned i = 0; i < MODEL_REGISTERS; i++)
        native.registers[i] = (i + 1) * 0x9e3779b97f4a7c15;
    translated = native;
    translated.thread[REGISTER_WORDS + R10] = native.registers[R10];
    translated.thread[REGISTER_WORDS + R11] = native.registers[R11];
    translated.registers[R10] = 0;
    translated.registers[R11] = CURSOR;
    builder = (struct builder){ .at = cache.code };

    for (size_t at = 0, count = 0; at < size && count < UNIT_INSTRUCTIONS; at += ours.length, count++) {
        inspect_instruction(code + at, address + at, &ours);
        if (!model_decode(code + at, RETREAD_INSTRUCTION_MAX_SIZE, address + at, &theirs))
            continue;
        REQUIRE(ours.kind != INSTRUCTION_INVALID && ours.length == theirs.info.length);
        if (theirs.info.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED || theirs.info.mnemonic == ZYDIS_MNEMONIC_RSM)
            continue; /* it only faults */
        if (is_copied(&ours) || is_indirect(&ours))
            check_copy(&ours, &theirs);
    }

    /* As where control leaves the unit. */
    const uint8_t *end = builder.at;
    use_cursor(&builder);
    run_translation(end, 0);
    REQUIRE(has_program_registers(0, 0));
}
