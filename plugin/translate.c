/* Describing a block when QEMU translates it, and asking for the callbacks that it needs. */
#include "base/arena.h"
#include "base/map.h"
#include "plugin.h"
#include "record/snapshot.h"
#include "x86/decode.h"

enum { PAGE_BYTES = 4096 };

/* QEMU translates the same code again and again, so equal descriptions are shared. They are never freed. */
static struct rt_map known;
static struct rt_arena blocks;

struct instruction {
    uint64_t address;
    size_t size;
    uint8_t bytes[RT_X86_LOOKAHEAD];
    struct rt_x86_instruction decoded;
    bool whole;
};

static struct instruction read_instruction(const struct qemu_block *translated, size_t index)
{
    const struct qemu_instruction *handle = qemu_plugin_tb_get_insn(translated, index);
    struct instruction read = { qemu_plugin_insn_vaddr(handle), qemu_plugin_insn_size(handle) };

    if (read.size)
        memcpy(read.bytes, qemu_plugin_insn_data(handle), RT_MIN(read.size, sizeof read.bytes));
    read.whole =
        rt_x86_decode(read.bytes, RETREAD_MODE_64, &read.decoded) && read.decoded.length <= read.size;
    return read;
}

static enum block_ending ending_of(const struct instruction *last)
{
    static const uint8_t ud2[] = { 0x0f, 0x0b }, hlt = 0xf4, int3 = 0xcc;

    if (!last->whole || !memcmp(last->bytes, ud2, sizeof ud2) || last->bytes[0] == hlt)
        return ENDS_INVALID;
    switch (last->decoded.branch) {
    case RETREAD_BRANCH_NONE: return ENDS_PLAIN;
    case RETREAD_BRANCH_JUMP:
    case RETREAD_BRANCH_CALL_NEXT: return ENDS_JUMP;
    case RETREAD_BRANCH_CALL: return ENDS_CALL;
    case RETREAD_BRANCH_CONDITIONAL: return ENDS_CONDITIONAL;
    case RETREAD_BRANCH_RETURN: return ENDS_RETURN;
    case RETREAD_BRANCH_INDIRECT_JUMP: return ENDS_INDIRECT_JUMP;
    case RETREAD_BRANCH_INDIRECT_CALL: return ENDS_INDIRECT_CALL;
    default: return last->bytes[0] == int3 ? ENDS_BREAKPOINT : ENDS_FAR;
    }
}

/* MOV to RSP, in either encoding. */
static bool loads_stack_pointer(const uint8_t *bytes, size_t size)
{
    if (size < 3)
        return false;
    return ((bytes[0] & 0xf9) == 0x48 && bytes[1] == 0x89 && (bytes[2] & 0xc7) == 0xc4) ||
           ((bytes[0] & 0xfc) == 0x48 && bytes[1] == 0x8b && (bytes[2] & 0x38) == 0x20);
}

static struct block describe(const struct qemu_block *translated)
{
    size_t count = qemu_plugin_tb_n_insns(translated);
    struct instruction last = read_instruction(translated, count - 1);

    /* QEMU lists a piece of an instruction that crosses into the next page, and runs it in the next block. */
    if (!last.whole && count > 1 && last.address % PAGE_BYTES > PAGE_BYTES - RETREAD_INSTRUCTION_MAX_SIZE)
        last = read_instruction(translated, --count - 1);

    struct block block = {
        .start = qemu_plugin_tb_vaddr(translated),
        .end = last.address + last.size,
        .instructions = count,
        .ending = ending_of(&last),
        .last_length = last.size,
    };
    block.target =
        block.end + (block.ending <= ENDS_CALL && block.ending != ENDS_PLAIN ? last.decoded.displacement : 0);
    block.other_target = block.ending == ENDS_CONDITIONAL ? block.end : block.target;
    for (size_t i = 0; i < count && block.ending >= ENDS_RETURN; i++) {
        const struct qemu_instruction *handle = qemu_plugin_tb_get_insn(translated, i);
        block.loads_stack_pointer |=
            loads_stack_pointer(qemu_plugin_insn_data(handle), qemu_plugin_insn_size(handle));
    }
    return block;
}

static bool same_code(const struct block *a, const struct block *b)
{
    return a->start == b->start && a->end == b->end && a->target == b->target &&
           a->instructions == b->instructions && a->ending == b->ending && a->last_length == b->last_length &&
           a->loads_stack_pointer == b->loads_stack_pointer;
}

static struct block *intern(const struct block *described, const struct code_range *range)
{
    uint64_t *entry = rt_map_insert(&known, described->start ^ described->end << 47);
    struct block *block = entry ? (struct block *)*entry : NULL;

    if (!block || !same_code(block, described)) {
        block = rt_arena_alloc(&blocks, sizeof *block);
        if (!block)
            out_of_memory();
        *block = *described;
        if (entry)
            *entry = (uint64_t)block;
    }
    if (block->mapped_at != range->mapped_at)
        block->function_end = 0;
    block->mapped_at = range->mapped_at;
    block->generated = range->generated;
    return block;
}

static void watch_instruction(struct qemu_instruction *handle, const struct code_range *range)
{
    static const uint8_t snapshot_mark[] = { RT_SNAPSHOT_MARK };
    uint64_t address = qemu_plugin_insn_vaddr(handle);

    if (setup.exact_faults)
        qemu_plugin_register_vcpu_insn_exec_cb(handle, on_instruction, QEMU_NO_REGISTERS, (void *)address);
    for (uint32_t i = 0; i < range->trigger_count; i++)
        if (range->triggers[i] == address)
            qemu_plugin_register_vcpu_insn_exec_cb(handle, on_trigger_function, QEMU_NO_REGISTERS,
                                                   (void *)address);
    if (setup.overwrite && qemu_plugin_insn_size(handle) == sizeof snapshot_mark &&
        !memcmp(qemu_plugin_insn_data(handle), snapshot_mark, sizeof snapshot_mark))
        qemu_plugin_register_vcpu_insn_exec_cb(handle, on_snapshot_call, QEMU_NO_REGISTERS, (void *)address);
}

void on_translation(uint64_t id, struct qemu_block *translated)
{
    struct thread *thread = current_thread();
    struct block described = describe(translated);

    (void)id;
    code_lock();
    code_find(thread, described.end - (described.end > described.start));
    const struct code_range *range = code_find(thread, described.start);
    qemu_plugin_register_vcpu_tb_exec_cb(translated, on_block, QEMU_NO_REGISTERS, intern(&described, range));
    if (described.ending == ENDS_FAR)
        qemu_plugin_register_vcpu_tb_exec_cb(translated, on_system_block, QEMU_NO_REGISTERS, NULL);
    for (size_t i = 0; i < described.instructions && (setup.exact_faults || setup.overwrite); i++)
        watch_instruction(qemu_plugin_tb_get_insn(translated, i), range);
    code_unlock();
}
