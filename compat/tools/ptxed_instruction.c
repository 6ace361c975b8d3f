/* An instruction as ptxed prints it. */
#include "ptxed.h"

#include <Zydis/Zydis.h>
#include <stdio.h>

enum { LONGEST_TEXT = 256, LONGEST_LINE = LONGEST_TEXT + 128 };

struct instruction {
    uint64_t address;
    const uint8_t *bytes;
    size_t size;
    enum retread_mode mode;
};

/* Lines come by the million, and printf would take most of the time. */
static char *put_hex(char *at, uint64_t value, int digits)
{
    while (digits--)
        *at++ = "0123456789abcdef"[value >> 4 * digits & 15];
    return at;
}

static char *put_column(char *at, uint64_t value)
{
    return stpcpy(put_hex(at, value, 16), "  ");
}

static char *put_bytes(char *at, const struct instruction *instruction)
{
    for (size_t i = 0; i < instruction->size; i++)
        at = put_hex(stpcpy(at, " "), instruction->bytes[i], 2);
    for (size_t i = instruction->size; i < RETREAD_INSTRUCTION_MAX_SIZE && !ptxed_settings.no_text; i++)
        at = stpcpy(at, "   ");
    return at;
}

static char *put_text(char *at, const struct instruction *instruction)
{
    enum retread_syntax syntax = ptxed_settings.att ? RETREAD_SYNTAX_ATT : RETREAD_SYNTAX_INTEL;

    at = stpcpy(at, "  ");
    if (retread_disassemble(instruction->bytes, instruction->size, instruction->address, instruction->mode,
                            syntax, at, LONGEST_TEXT, NULL))
        return stpcpy(at, "<unknown>");
    return strchr(at, '\0');
}

static void print(const struct instruction *instruction, struct ptxed_moment moment, bool speculative)
{
    char line[LONGEST_LINE], *at = line;

    if (ptxed_settings.show_offset)
        at = put_column(at, moment.offset);
    if (ptxed_settings.show_time)
        at = put_column(at, moment.tsc);
    if (speculative)
        at = stpcpy(at, "? ");
    at = put_hex(at, instruction->address, 16);
    if (ptxed_settings.show_bytes)
        at = put_bytes(at, instruction);
    if (!ptxed_settings.no_text)
        at = put_text(at, instruction);
    *at++ = '\n';
    fwrite_unlocked(line, 1, at - line, stdout);
}

/* Compares our length with that of Zydis. It lacks the newest instructions, so its refusal proves nothing. */
static void check(const struct instruction *instruction, struct ptxed_moment moment)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;

    if (instruction->mode == RETREAD_MODE_64)
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    else if (instruction->mode == RETREAD_MODE_32)
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LEGACY_32, ZYDIS_STACK_WIDTH_32);
    else
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LEGACY_16, ZYDIS_STACK_WIDTH_16);

    ZyanStatus status =
        ZydisDecoderDecodeInstruction(&decoder, NULL, instruction->bytes, instruction->size, &decoded);
    if (ZYAN_SUCCESS(status) && decoded.length != instruction->size)
        printf("[%lx, %lx: check error: %zu bytes, but the disassembler takes %u]\n", moment.offset,
               instruction->address, instruction->size, decoded.length);
}

void ptxed_print_instructions(const struct rt_stepper_result *step, struct ptxed_moment moment,
                              bool speculative)
{
    const struct retread_block *block = &step->place.block->shown;
    struct instruction instruction = { step->address, retread_block_code(block), 0, block->mode };

    for (unsigned i = 0; i < block->instructions; i++) {
        instruction.size = block->lengths[i];
        if (!ptxed_settings.quiet)
            print(&instruction, moment, speculative);
        if (ptxed_settings.check)
            check(&instruction, moment);
        instruction.address += instruction.size;
        instruction.bytes += instruction.size;
    }
}
