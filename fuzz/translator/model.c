#include "model.h"

#include "fuzz.h"

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9 + value;
    return (hash ^ hash >> 32) * 0x94d049bb133111eb + 1;
}

/* The general register that holds this one, or -1. */
static int number_of(ZydisRegister name)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15 ? (int)(whole - ZYDIS_REGISTER_RAX)
                                                                      : -1;
}

static uint64_t register_value(const struct model *model, ZydisRegister name)
{
    int number = number_of(name);
    return number >= 0 ? model->registers[number] : name ? mix(0, name) : 0;
}

bool model_decode(const uint8_t *bytes, size_t size, uint64_t address, struct model_instruction *instruction)
{
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MPX, ZYAN_FALSE);
    instruction->address = address;
    return ZYAN_SUCCESS(
               ZydisDecoderDecodeFull(&decoder, bytes, size, &instruction->info, instruction->operands)) &&
           instruction->info.encoding != ZYDIS_INSTRUCTION_ENCODING_MVEX &&
           !(instruction->info.meta.isa_ext >= ZYDIS_ISA_EXT_KNC &&
             instruction->info.meta.isa_ext <= ZYDIS_ISA_EXT_KNCV);
}

static bool is_in_thread(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.segment == ZYDIS_REGISTER_GS;
}

bool model_accesses_memory(const struct model_instruction *instruction)
{
    for (unsigned i = 0; i < instruction->info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN &&
            !is_in_thread(operand))
            return true;
    }
    return false;
}

uint64_t model_address(const struct model *model, const struct model_instruction *instruction, unsigned index)
{
    const ZydisDecodedOperandMem *memory = &instruction->operands[index].mem;
    bool is_relative = memory->base == ZYDIS_REGISTER_RIP || memory->base == ZYDIS_REGISTER_EIP;
    uint64_t base =
        is_relative ? instruction->address + instruction->info.length : register_value(model, memory->base);
    uint64_t address = base + register_value(model, memory->index) * memory->scale + memory->disp.value;

    return instruction->info.address_width == 32 ? (uint32_t)address : address;
}

uint64_t model_value(const struct model *model, const struct model_instruction *instruction, unsigned index)
{
    const ZydisDecodedOperand *operand = &instruction->operands[index];

    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return register_value(model, operand->reg.value);
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
        return operand->imm.value.u;

    uint64_t address = model_address(model, instruction, index);
    if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
        return address;
    if (!is_in_thread(operand))
        return mix(address, operand->mem.segment == ZYDIS_REGISTER_FS);
    REQUIRE(address < sizeof model->thread);
    return model->thread[address / 8];
}

/* The forms of MOV and LEA that the translator adds. False for any other instruction. */
static bool move(struct model *model, const struct model_instruction *instruction)
{
    const ZydisDecodedOperand *to = &instruction->operands[0];
    ZydisMnemonic mnemonic = instruction->info.mnemonic;

    if ((mnemonic != ZYDIS_MNEMONIC_MOV && mnemonic != ZYDIS_MNEMONIC_LEA) || to->size < 32)
        return false;
    uint64_t value = model_value(model, instruction, 1);
    if (is_in_thread(to)) {
        REQUIRE(to->size == 64 && model_address(model, instruction, 0) < sizeof model->thread);
        model->thread[model_address(model, instruction, 0) / 8] = value;
        return true;
    }
    if (to->type != ZYDIS_OPERAND_TYPE_REGISTER || number_of(to->reg.value) < 0)
        return false;
    model->registers[number_of(to->reg.value)] = to->size == 32 ? (uint32_t)value : value;
    return true;
}

void model_step(struct model *model, const struct model_instruction *instruction)
{
    const ZydisDecodedInstruction *info = &instruction->info;
    const ZydisInstructionAttributes prefixes =
        ZYDIS_ATTRIB_HAS_LOCK | ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE;
    uint64_t hash = mix(info->mnemonic, info->attributes & prefixes);

    /* A NOP uses none of its operands. */
    if (info->mnemonic == ZYDIS_MNEMONIC_NOP || move(model, instruction))
        return;
    for (unsigned i = 0; i < info->operand_count; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];
        bool is_register = operand->type == ZYDIS_OPERAND_TYPE_REGISTER;
        hash = mix(mix(hash, operand->size), is_register ? operand->reg.value : 0);
        if (!is_register || operand->actions != ZYDIS_OPERAND_ACTION_WRITE || operand->size < 32)
            hash = mix(hash, model_value(model, instruction, i));
    }
    for (unsigned i = 0; i < info->operand_count; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE && number_of(operand->reg.value) >= 0)
            model->registers[number_of(operand->reg.value)] = mix(hash, i);
    }
    model->effects = mix(model->effects, hash);
}
