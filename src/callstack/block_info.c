#include "callstack/block_info.h"

#include "base/lock.h"
#include "callstack/excerpt.h"
#include "image/binary.h"

enum { FARTHEST_THUNK_BODY = 32, LONGEST_THUNK_BODY = 6, LONGEST_RESTORER = 9 };

#define STARTS_WITH(code, size, text) ((size) >= sizeof(text) - 1 && !memcmp(code, text, sizeof(text) - 1))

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

static enum rt_exit thunk_body_at(const struct retread_block *block, int distance)
{
    struct rt_excerpt excerpt = rt_excerpt_at(block, distance);
    return thunk_body_exit(excerpt.code, sizeof excerpt.code);
}

static bool calls_thunk_body(const struct retread_block *block)
{
    int32_t distance = block->branch == RETREAD_BRANCH_CALL ? retread_block_displacement(block) : 0;
    return distance > 0 && distance <= FARTHEST_THUNK_BODY && thunk_body_at(block, block->size + distance);
}

/* For a block that ends in a return. */
static enum rt_exit thunk_body_ended_by(const struct retread_block *block)
{
    if (block->instructions > 1)
        return thunk_body_exit(retread_block_code(block), block->size);
    /* A mov has three bytes after its prefix, and a lea four. */
    return thunk_body_at(block, -3) ?: thunk_body_at(block, block->mode == RETREAD_MODE_64 ? -5 : -4);
}

/* Without symbols, a thunk is known only by holding nothing but its call. */
static bool is_thunk(const struct retread_block *block, const struct rt_function *function, bool at_entry)
{
    const char *name = function->linker_name;
    return strstr(name, "_thunk") || strstr(name, "retpoline") ||
           (block->instructions == 1 && (!at_entry || strstr(name, "+0x")));
}

/* What a signal handler returns to: the number of sigreturn or rt_sigreturn, and the system call. */
static bool is_in_restorer(const struct retread_block *block)
{
    static const struct {
        uint8_t size, code[LONGEST_RESTORER];
    } restorers[] = {
        { 9, { 0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05 } },
        { 7, { 0xb8, 15, 0, 0, 0, 0x0f, 0x05 } },
        { 7, { 0xb8, 173, 0, 0, 0, 0xcd, 0x80 } },
        { 8, { 0x58, 0xb8, 119, 0, 0, 0, 0xcd, 0x80 } },
    };

    for (size_t i = 0; i < RT_COUNT(restorers); i++) {
        const uint8_t *code = restorers[i].code, *end = code + restorers[i].size;
        const uint8_t *part = memmem(code, end - code, retread_block_code(block), block->size);
        if (part && !memcmp(rt_excerpt_at(block, code - part).code, code, end - code))
            return true;
    }
    return false;
}

/* The PLT's header pushes a word of the GOT. */
static bool binds_lazily(const struct retread_block *block)
{
    const uint8_t *code = retread_block_code(block);

    for (unsigned i = 0; i < block->instructions; code += block->lengths[i++])
        if (STARTS_WITH(code, block->lengths[i], "\xff\x35") ||
            STARTS_WITH(code, block->lengths[i], "\xff\xb3"))
            return true;
    return false;
}

/* Corrects the exit of a block that belongs to a stub or leads into one. */
static bool recognise_stub(const struct retread_block *block, const struct rt_function *function, bool in_plt,
                           struct rt_block_info *info)
{
    bool is_cut = block->branch == RETREAD_BRANCH_NONE;

    /* The entries of a PLT that is made of retpolines share one body, far away. */
    if (info->exit == RT_EXIT_CALL && (in_plt || calls_thunk_body(block))) {
        info->exit = RT_EXIT_DIRECT;
        return in_plt || is_thunk(block, function, info->flags & RT_INFO_ENTRY);
    }
    if (info->exit == RT_EXIT_RETURN && block->size <= LONGEST_THUNK_BODY && !(info->flags & RT_INFO_ENTRY)) {
        /* An ordinary epilogue can end in the same lea, but means a return too. */
        enum rt_exit exit = thunk_body_ended_by(block);
        info->exit = exit ?: RT_EXIT_RETURN;
        return exit != RT_EXIT_DIRECT;
    }
    if (info->exit == RT_EXIT_SYSTEM_CALL && is_in_restorer(block)) {
        info->exit = RT_EXIT_SIGRETURN;
        return true;
    }
    if (is_cut && block->size < LONGEST_RESTORER && !in_plt)
        return is_in_restorer(block) || (!(info->flags & RT_INFO_ENTRY) && thunk_body_at(block, 0));
    return in_plt && info->exit <= RT_EXIT_INDIRECT;
}

struct rt_shared_block_infos *rt_shared_block_infos_create(void)
{
    struct rt_shared_block_infos *shared = calloc(1, sizeof *shared);

    if (shared)
        pthread_mutex_init(&shared->functions.lock, NULL);
    return shared;
}

void rt_shared_block_infos_destroy(struct rt_shared_block_infos *shared)
{
    for (size_t i = 0; i < shared->slab_limit; i++)
        free(shared->slabs[i]);
    rt_functions_release(&shared->functions.all);
    pthread_mutex_destroy(&shared->functions.lock);
    free(shared);
}

/* NULL when memory runs out. */
static _Atomic struct rt_block_info *slab_at(struct rt_shared_block_infos *shared, size_t index)
{
    if (shared->slabs[index])
        return shared->slabs[index];
    RT_LOCK(&shared->functions.lock);
    if (!shared->slabs[index])
        shared->slabs[index] = calloc(RT_SLAB_BLOCKS, sizeof(struct rt_block_info));
    shared->slab_limit = RT_MAX(shared->slab_limit, index + 1);
    return shared->slabs[index];
}

struct rt_block_info rt_block_info_compute(struct rt_block_infos *block_infos,
                                           const struct retread_block *block)
{
    _Atomic struct rt_block_info *slab = slab_at(block_infos->shared, block->id / RT_SLAB_BLOCKS);
    const struct rt_extent *extent =
        rt_functions_find(&block_infos->functions, retread_block_binary(block), block->offset);
    if (!extent || !slab)
        return (struct rt_block_info){ 0 };

    bool in_plt = extent->kind == RT_EXTENT_PLT;
    const struct rt_function *function = block_infos->functions.by_id.items[extent->function];
    struct rt_block_info info = { .function = extent->function,
                                  block->instructions,
                                  exit_of(block->branch),
                                  .flags =
                                      extent->end - block->offset < block->size ? RT_INFO_STRADDLES : 0 };

    if (in_plt && binds_lazily(block))
        info.flags |= RT_INFO_BINDS;
    if (extent->start == block->offset && (extent->kind == RT_EXTENT_FUNCTION || in_plt))
        info.flags |= RT_INFO_ENTRY;
    if (info.flags & RT_INFO_ENTRY && rt_block_starts_program(block))
        info.flags |= RT_INFO_STARTS_PROGRAM;
    if (extent->kind == RT_EXTENT_UNNAMED_COLD)
        info.flags |= RT_INFO_UNNAMED_COLD;
    if (extent->kind == RT_EXTENT_UNBOUNDED)
        info.flags |= RT_INFO_UNBOUNDED;
    if (recognise_stub(block, function, in_plt, &info))
        info.flags |= RT_INFO_STUB;
    else
        info.stack_use = rt_stack_use_of(block, extent, function->linker_name);
    info.starts_run = !!(info.flags & (RT_INFO_STUB | RT_INFO_STRADDLES));
    info.ends_run = info.starts_run || info.stack_use || info.exit > RT_EXIT_INDIRECT ||
                    info.flags & RT_INFO_STARTS_PROGRAM ||
                    (info.exit == RT_EXIT_INDIRECT && info.flags & RT_INFO_UNBOUNDED);
    atomic_store_explicit(&slab[block->id % RT_SLAB_BLOCKS], info, memory_order_release);
    return info;
}

bool rt_block_follows_call(const struct retread_block *block)
{
    struct rt_excerpt before = rt_excerpt_at(block, -6);
    return before.code[1] == 0xe8 || STARTS_WITH(before.code, sizeof before.code, "\xff\x15");
}

bool rt_block_may_follow_call(const struct retread_block *block)
{
    enum { LONGEST_CALL = 7 }; /* without its prefixes */

    for (int length = 2; length <= LONGEST_CALL && (uint64_t)length <= block->offset; length++) {
        struct rt_excerpt before = rt_excerpt_at(block, -length);
        struct rt_x86_instruction call;
        if (rt_x86_decode(before.code, block->mode, &call) && call.length == length &&
            exit_of(call.branch) == RT_EXIT_CALL)
            return true;
    }
    return false;
}

bool rt_is_entry_point(struct retread_binary *binary, uint64_t offset)
{
    const struct rt_elf *elf;
    uint64_t address;

    return binary && !rt_binary_elf(binary, &elf, NULL) && elf->header.e_entry &&
           retread_binary_link_address(binary, offset, &address) && address == elf->header.e_entry;
}
