#include "base/error.h"
#include "x86/decode.h"

#include <Zydis/Zydis.h>
#include <stdio.h>
#include <string.h>

static bool disassemble(const uint8_t *bytes, size_t size, uint64_t address, enum retread_mode mode,
                        enum retread_syntax syntax, char *text, size_t capacity)
{
    static const struct {
        ZydisMachineMode machine;
        ZydisStackWidth stack;
    } modes[] = {
        [RETREAD_MODE_16] = { ZYDIS_MACHINE_MODE_LEGACY_16, ZYDIS_STACK_WIDTH_16 },
        [RETREAD_MODE_32] = { ZYDIS_MACHINE_MODE_LEGACY_32, ZYDIS_STACK_WIDTH_32 },
        [RETREAD_MODE_64] = { ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64 },
    };
    ZydisDecoder decoder;
    ZydisFormatter formatter;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    bool att = syntax == RETREAD_SYNTAX_ATT;

    ZydisDecoderInit(&decoder, modes[mode].machine, modes[mode].stack);
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, size, &instruction, operands)))
        return false;
    ZydisFormatterInit(&formatter, att ? ZYDIS_FORMATTER_STYLE_ATT : ZYDIS_FORMATTER_STYLE_INTEL);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_FORCE_SIZE, ZYAN_TRUE);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_PADDING_DISABLED);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_PADDING_DISABLED);
    return ZYAN_SUCCESS(ZydisFormatterFormatInstruction(&formatter, &instruction, operands,
                                                        instruction.operand_count_visible, text, capacity,
                                                        address, NULL));
}

static void show_bytes(const uint8_t *bytes, size_t size, enum retread_mode mode, char *text, size_t capacity)
{
    uint8_t padded[RT_X86_LOOKAHEAD] = { 0 };
    struct rt_x86_instruction instruction;

    size = size < RETREAD_INSTRUCTION_MAX_SIZE ? size : RETREAD_INSTRUCTION_MAX_SIZE;
    if (rt_x86_decode(memcpy(padded, bytes, size), mode, &instruction) && instruction.length < size)
        size = instruction.length;
    size_t used = snprintf(text, capacity, ".byte");
    for (size_t i = 0; i < size && used < capacity; i++)
        used += snprintf(text + used, capacity - used, "%s 0x%02x", i ? "," : "", bytes[i]);
}

enum retread_status retread_disassemble(const uint8_t *bytes, size_t size, uint64_t address,
                                        enum retread_mode mode, enum retread_syntax syntax, char *text,
                                        size_t capacity, struct retread_error *error)
{
    RT_REQUIRE(bytes && size && text && capacity, error);
    RT_REQUIRE(mode >= RETREAD_MODE_16 && mode <= RETREAD_MODE_64, error);
    if (!disassemble(bytes, size, address, mode, syntax, text, capacity))
        show_bytes(bytes, size, mode, text, capacity);
    return RETREAD_OK;
}
