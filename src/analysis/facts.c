#include "analysis/facts.h"

#include "image/binary.h"

enum { FARTHEST_THUNK_BODY = 32, LONGEST_THUNK_BODY = 6 };

#define STARTS_WITH(code, size, text) ((size) >= sizeof(text) - 1 && !memcmp(code, text, sizeof(text) - 1))
#define IS(code, size, text) ((size) == sizeof(text) - 1 && STARTS_WITH(code, size, text))

static enum rt_exit exit_of(enum retread_branch branch)
{
    switch (branch) {
    case RETREAD_BRANCH_CALL:
    case RETREAD_BRANCH_INDIRECT_CALL: return RT_EXIT_CALL;
    case RETREAD_BRANCH_RETURN:
    case RETREAD_BRANCH_FAR_RETURN: return RT_EXIT_RETURN;
    case RETREAD_BRANCH_INDIRECT_JUMP:
    case RETREAD_BRANCH_FAR_JUMP: return RT_EXIT_INDIRECT;
    case RETREAD_BRANCH_FAR_CALL: return RT_EXIT_SYSTEM_CALL;
    default: return RT_EXIT_DIRECT;
    }
}

/*
 * A retpoline calls a body that replaces or drops the return address, and returns. Gives what the two
 * amount to, or RT_EXIT_DIRECT if this is no such body.
 */
static enum rt_exit thunk_body_exit(const uint8_t *code, size_t size)
{
    size_t prefix = size && (code[0] == 0x48 || code[0] == 0x4c);
    code += prefix;
    size -= prefix;
    if (size >= 4 && code[0] == 0x89 && (code[1] & 0xc7) == 0x04 && code[2] == 0x24 && code[3] == 0xc3)
        return RT_EXIT_INDIRECT;                                          /* mov %reg, (%rsp) */
    bool drops = prefix ? STARTS_WITH(code, size, "\x8d\x64\x24\x08\xc3") /* lea 8(%rsp), %rsp */
                        : STARTS_WITH(code, size, "\x8d\x64\x24\x04\xc3");
    return drops ? RT_EXIT_RETURN : RT_EXIT_DIRECT;
}

static bool calls_thunk_body(const struct retread_block *block)
{
    int32_t distance = block->branch == RETREAD_BRANCH_CALL ? retread_block_displacement(block) : 0;
    uint64_t target = block->offset + block->size + distance, size;
    struct retread_section *file;
    const uint8_t *bytes;

    if (distance <= 0 || distance > FARTHEST_THUNK_BODY ||
        retread_binary_section(retread_block_binary(block), &file, NULL) ||
        retread_section_map(file, &bytes, &size, NULL))
        return false;
    bool found = target < size && thunk_body_exit(bytes + target, size - target) != RT_EXIT_DIRECT;
    retread_section_unmap(file, NULL);
    return found;
}

/* Without symbols, a thunk is known only by holding nothing but its call. */
static bool is_thunk(const struct retread_block *block, const struct rt_function *function, bool at_entry)
{
    const char *name = function->linker_name;
    return strstr(name, "_thunk") || strstr(name, "retpoline") ||
           (block->instructions == 1 && (!at_entry || strstr(name, "+0x")));
}

/* What a signal handler returns to: the number of sigreturn or rt_sigreturn, and the system call. */
static bool is_restorer(const uint8_t *code, size_t size)
{
    return IS(code, size, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05") || IS(code, size, "\xb8\x0f\0\0\0\x0f\x05") ||
           IS(code, size, "\xb8\xad\0\0\0\xcd\x80") || IS(code, size, "\x58\xb8\x77\0\0\0\xcd\x80");
}

/* A mov to %rsp, other than an epilogue's from %rbp. */
static bool moves_stack(const uint8_t *code, size_t length)
{
    if (length < 3 || (code[0] & 0xf8) != 0x48)
        return false;
    if (code[1] == 0x89)
        return !(code[0] & 1) && (code[2] & 0xc7) == 0xc4 && !IS(code, length, "\x48\x89\xec");
    return code[1] == 0x8b && !(code[0] & 4) && (code[2] & 0x38) == 0x20 && !IS(code, length, "\x48\x8b\xe5");
}

static unsigned instruction_flags(const struct retread_block *block, bool in_plt)
{
    const uint8_t *code = retread_block_code(block);
    unsigned flags = 0;

    for (unsigned i = 0; i < block->instructions; code += block->lengths[i++]) {
        size_t length = block->lengths[i];
        if (moves_stack(code, length) && block->mode == RETREAD_MODE_64)
            flags |= RT_FACT_MOVES_STACK | RT_FACT_ENDS_RUN;
        /* The PLT's header pushes a word of the GOT. */
        if (in_plt && (STARTS_WITH(code, length, "\xff\x35") || STARTS_WITH(code, length, "\xff\xb3")))
            flags |= RT_FACT_BINDS;
    }
    return flags;
}

/* Corrects the exit of a block that belongs to a stub or leads into one. */
static bool recognise_stub(const struct retread_block *block, const struct rt_function *function, bool in_plt,
                           struct rt_fact *fact)
{
    const uint8_t *code = retread_block_code(block);

    if (fact->exit == RT_EXIT_CALL && calls_thunk_body(block)) {
        fact->exit = RT_EXIT_DIRECT;
        return is_thunk(block, function, fact->flags & RT_FACT_ENTRY);
    }
    if (fact->exit == RT_EXIT_RETURN && block->size <= LONGEST_THUNK_BODY && !(fact->flags & RT_FACT_ENTRY)) {
        /* An ordinary epilogue can end in the same lea, but means a return too. */
        enum rt_exit exit = thunk_body_exit(code, block->size);
        fact->exit = exit ?: RT_EXIT_RETURN;
        return exit != RT_EXIT_DIRECT;
    }
    if (fact->exit == RT_EXIT_SYSTEM_CALL && is_restorer(code, block->size)) {
        fact->exit = RT_EXIT_SIGRETURN;
        return true;
    }
    return in_plt && fact->exit <= RT_EXIT_INDIRECT;
}

bool rt_facts_learn(struct rt_facts *facts, const struct retread_block *block)
{
    const struct rt_extent *extent =
        rt_functions_find(&facts->functions, retread_block_binary(block), block->offset);
    if (!extent || !RT_EXTEND(&facts->by_block, (size_t)block->id + 1))
        return false;

    bool in_plt = extent->kind == RT_EXTENT_PLT;
    struct rt_fact fact = { block->instructions, exit_of(block->branch),
                            extent->end - block->offset < block->size, instruction_flags(block, in_plt),
                            extent->function };
    if (extent->start == block->offset && (extent->kind == RT_EXTENT_FUNCTION || in_plt))
        fact.flags |= RT_FACT_ENTRY;
    if (extent->kind == RT_EXTENT_UNNAMED_COLD)
        fact.flags |= RT_FACT_UNNAMED_COLD;
    if (extent->kind == RT_EXTENT_UNBOUNDED)
        fact.flags |= RT_FACT_UNBOUNDED;
    if (recognise_stub(block, facts->functions.by_id.items[fact.function], in_plt, &fact))
        fact.flags |= RT_FACT_STUB | RT_FACT_STARTS_RUN | RT_FACT_ENDS_RUN;
    if (fact.straddles)
        fact.flags |= RT_FACT_STARTS_RUN | RT_FACT_ENDS_RUN;
    if (fact.exit > RT_EXIT_INDIRECT || (fact.exit == RT_EXIT_INDIRECT && fact.flags & RT_FACT_UNBOUNDED))
        fact.flags |= RT_FACT_ENDS_RUN;
    facts->by_block.items[block->id] = fact;
    return true;
}

void rt_facts_release(struct rt_facts *facts)
{
    rt_functions_release(&facts->functions);
    RT_RELEASE(&facts->by_block);
}

bool rt_block_starts_program(const struct retread_block *block)
{
    struct retread_binary *binary = retread_block_binary(block);
    const struct rt_elf *elf;
    uint64_t address;

    return !rt_binary_elf(binary, &elf, NULL) && elf->header.e_entry &&
           retread_binary_link_address(binary, block->offset, &address) && address == elf->header.e_entry;
}
