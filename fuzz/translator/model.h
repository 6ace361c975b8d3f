/*
 * A model of the processor, on Zydis, that can tell whether two pieces of code do the same. It knows what MOV
 * and LEA do. Any other instruction gives a hash of its mnemonic and of all that it reads. No code is run.
 */
#ifndef FUZZ_TRANSLATOR_MODEL_H
#define FUZZ_TRANSLATOR_MODEL_H

#include <Zydis/Zydis.h>
#include <stdbool.h>
#include <stdint.h>

enum { MODEL_REGISTERS = 16, MODEL_THREAD_WORDS = 32 };

struct model {
    uint64_t registers[MODEL_REGISTERS];
    uint64_t thread[MODEL_THREAD_WORDS]; /* the memory at GS */
    uint64_t effects;                    /* a hash of all that the code did outside these two */
};

struct model_instruction {
    ZydisDecodedInstruction info;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    uint64_t address;
};

/* False if no instruction starts this way. */
bool model_decode(const uint8_t *bytes, size_t size, uint64_t address, struct model_instruction *instruction);
/* Whether it has a memory operand that it reads or writes, outside the thread. */
bool model_accesses_memory(const struct model_instruction *instruction);
uint64_t model_address(const struct model *model, const struct model_instruction *instruction,
                       unsigned index);
uint64_t model_value(const struct model *model, const struct model_instruction *instruction, unsigned index);
void model_step(struct model *model, const struct model_instruction *instruction);

#endif
