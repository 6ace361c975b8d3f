#include "callstack/stack_use.h"

#include "callstack/excerpt.h"
#include "flow/code/code.h"

enum {
    MOST_INSTRUCTIONS_BEFORE_LOAD = 128, /* in a function that does nothing but switch */
    LONGEST_INLINE_THUNK = 32,           /* in bytes */
};

enum { RSP = 4, RBP = 5, NO_REGISTER = 16 };

/* A 64-bit mov, lea, xchg or pop. All other instructions are taken to leave the stack's address alone. */
struct move {
    enum { MOVE_NONE, MOVE_REGISTER, MOVE_ADDRESS, MOVE_LOAD, MOVE_STORE, MOVE_EXCHANGE } kind;
    uint8_t to, from; /* registers; for a memory operand, its base */
};

static uint8_t base_register(const uint8_t *modrm, uint8_t rex)
{
    bool has_sib = (modrm[0] & 7) == RSP;
    uint8_t base = modrm[has_sib] & 7;
    return base == RBP && modrm[0] < 0x40 ? NO_REGISTER : base | (rex & 1) << 3;
}

static struct move decode_move(const uint8_t *code)
{
    code += code[0] == 0x64 || code[0] == 0x65; /* %fs or %gs */
    uint8_t rex = (code[0] & 0xf0) == 0x40 ? *code++ : 0;

    if ((code[0] & 0xf8) == 0x58)
        return (struct move){ MOVE_LOAD, (code[0] & 7) | (rex & 1) << 3, RSP };
    if (!(rex & 8) || (code[0] != 0x87 && code[0] != 0x89 && code[0] != 0x8b && code[0] != 0x8d))
        return (struct move){ MOVE_NONE };

    bool is_memory = code[1] < 0xc0;
    uint8_t reg = (code[1] >> 3 & 7) | (rex & 4) << 1;
    uint8_t other = is_memory ? base_register(code + 1, rex) : (code[1] & 7) | (rex & 1) << 3;
    switch (code[0]) {
    case 0x87:
        return other == RSP && !is_memory ? (struct move){ MOVE_EXCHANGE, other, reg }
                                          : (struct move){ MOVE_EXCHANGE, reg, other };
    case 0x89: return (struct move){ is_memory ? MOVE_STORE : MOVE_REGISTER, other, reg };
    case 0x8b: return (struct move){ is_memory ? MOVE_LOAD : MOVE_REGISTER, reg, other };
    default: return (struct move){ MOVE_ADDRESS, reg, other };
    }
}

static bool loads_stack_pointer(struct move move)
{
    bool is_copy = move.kind == MOVE_REGISTER && move.from != RBP;
    return move.to == RSP && (is_copy || move.kind == MOVE_LOAD || move.kind == MOVE_EXCHANGE);
}

/* The epilogue of a function with a frame pointer: leave, or a mov or lea from %rbp. */
static bool restores_stack_pointer(const uint8_t *code)
{
    struct move move = decode_move(code);
    return code[0] == 0xc9 ||
           ((move.kind == MOVE_REGISTER || move.kind == MOVE_ADDRESS) && move.to == RSP && move.from == RBP);
}

/* Reads the instructions around a block. */
struct reader {
    const struct retread_block *block;
    int64_t position; /* of the next instruction, from the block's first byte */
    struct rt_excerpt excerpt;
    struct rt_x86_instruction instruction;
};

static bool read_instruction(struct reader *reader)
{
    reader->excerpt = rt_excerpt_at(reader->block, reader->position);
    if (!rt_x86_decode(reader->excerpt.code, RETREAD_MODE_64, &reader->instruction))
        return false;
    reader->position += reader->instruction.length;
    return true;
}

enum ending { ENDS_OTHERWISE, ENDS_IN_RETURN, ENDS_IN_JUMP };

/*
 * How control leaves the code that follows a load of the stack pointer. A switch leaves soon, by a return or
 * a jump. The end of a variable-length array, or a call on a borrowed stack, is followed by other things.
 */
static enum ending ending_after(const struct retread_block *block, const struct rt_extent *extent,
                                int64_t position)
{
    struct reader reader = { block, position };

    for (int i = 0; i < RT_LONGEST_SWITCH && read_instruction(&reader); i++) {
        int32_t distance = reader.instruction.displacement;
        uint64_t target = block->offset + reader.position + distance;

        if (restores_stack_pointer(reader.excerpt.code))
            return ENDS_OTHERWISE;
        switch (reader.instruction.branch) {
        case RETREAD_BRANCH_NONE:
        case RETREAD_BRANCH_CONDITIONAL: break;
        case RETREAD_BRANCH_RETURN: return ENDS_IN_RETURN;
        case RETREAD_BRANCH_INDIRECT_JUMP: return ENDS_IN_JUMP;
        case RETREAD_BRANCH_JUMP:
            /* A jump out of the function may go to a retpoline. */
            if (target < extent->start || target >= extent->end)
                return ENDS_IN_JUMP;
            reader.position += distance;
            break;
        case RETREAD_BRANCH_CALL: /* an inline retpoline begins with a call over a pause */
            return distance > 0 && distance <= LONGEST_INLINE_THUNK &&
                           RT_STARTS_WITH(rt_excerpt_at(block, reader.position).code, "\xf3\x90")
                       ? ENDS_IN_JUMP
                       : ENDS_OTHERWISE;
        default: return ENDS_OTHERWISE;
        }
    }
    return ENDS_OTHERWISE;
}

/* Sets of registers, a bit for each. */
struct registers {
    uint32_t point_into_stack, loaded_from_stack;
    bool saved_stack_pointer;
};

static void follow_move(struct registers *registers, struct move move)
{
    bool from_stack = registers->point_into_stack >> move.from & 1;
    bool from_spill = registers->loaded_from_stack >> move.from & 1;
    bool is_load = move.kind == MOVE_LOAD || move.kind == MOVE_EXCHANGE;
    uint32_t to = 1U << move.to;

    if (move.kind == MOVE_NONE || (move.to == RSP && move.kind != MOVE_STORE))
        return;
    if (move.kind == MOVE_STORE) {
        registers->saved_stack_pointer |= from_stack && !(registers->point_into_stack & to);
        return;
    }
    /* Boost.Context hands the old stack pointer to the other side in %rax. */
    registers->saved_stack_pointer |= move.kind == MOVE_REGISTER && move.from == RSP && move.to == 0;
    registers->point_into_stack &= ~to;
    registers->loaded_from_stack &= ~to;
    registers->point_into_stack |= from_stack && !is_load ? to : 0;
    registers->loaded_from_stack |= (is_load ? from_stack : from_spill) ? to : 0;
}

/*
 * Whether the code from the start of the function to a load puts the old stack pointer away, calls nothing,
 * and takes the new one from outside its own frame. Code that only restores its own stack pointer does not.
 */
static bool swaps_stacks(const struct retread_block *block, const struct rt_extent *extent, int64_t position,
                         struct move load)
{
    bool has_start = extent->kind == RT_EXTENT_FUNCTION;
    struct reader reader = { block, has_start ? -(int64_t)(block->offset - extent->start) : 0 };
    struct registers registers = { 1U << RSP | (has_start ? 0 : 1U << RBP) };
    bool loaded_before = false;

    for (int i = 0; reader.position < position; i++) {
        if (i == MOST_INSTRUCTIONS_BEFORE_LOAD || !read_instruction(&reader) ||
            reader.instruction.branch == RETREAD_BRANCH_CALL ||
            reader.instruction.branch == RETREAD_BRANCH_INDIRECT_CALL)
            return false;
        struct move move = decode_move(reader.excerpt.code);
        /* libco points the stack pointer at its context, and pushes the registers there. */
        loaded_before |= move.to == RSP && move.kind == MOVE_ADDRESS &&
                         !(registers.point_into_stack >> move.from & 1) && registers.point_into_stack & 1;
        follow_move(&registers, move);
    }
    uint32_t own =
        registers.point_into_stack | (load.kind == MOVE_REGISTER ? registers.loaded_from_stack : 0);
    bool saves = registers.saved_stack_pointer || loaded_before || load.kind == MOVE_EXCHANGE;
    return saves && !(own >> load.from & 1);
}

bool rt_is_go_runtime_function(const char *name, const char *function)
{
    static const char package[] = "runtime.";
    size_t length = strlen(function);

    if (strncmp(name, package, sizeof package - 1) != 0)
        return false;
    name += sizeof package - 1;
    return !strncmp(name, function, length) && (!name[length] || !strcmp(name + length, ".abi0"));
}

static enum rt_stack_use use_of_load(const struct retread_block *block, const struct rt_extent *extent,
                                     const char *name, int64_t position, struct move load)
{
    if (rt_is_go_runtime_function(name, "mcall") || rt_is_go_runtime_function(name, "morestack"))
        return load.kind == MOVE_LOAD ? RT_STACK_GO_LEAVE : RT_STACK_UNUSED;
    if (rt_is_go_runtime_function(name, "gogo") || !strcmp(name, "gogo"))
        return RT_STACK_GO_RESUME;

    enum ending ending = ending_after(block, extent, position);
    if (ending != ENDS_OTHERWISE && swaps_stacks(block, extent, position, load))
        return RT_STACK_SWAPPED;
    /* A return needs no warning: if it goes to another stack, it goes to an address that is not expected. */
    return ending == ENDS_IN_JUMP ? RT_STACK_LOADED : RT_STACK_UNUSED;
}

/* swapcontext begins as getcontext does, but its caller then waits for a plain return. */
static bool goes_on_to_load(const struct retread_block *block)
{
    struct reader reader = { block };

    for (int i = 0; i < MOST_INSTRUCTIONS_BEFORE_LOAD && read_instruction(&reader); i++) {
        enum retread_branch branch = reader.instruction.branch;
        if (loads_stack_pointer(decode_move(reader.excerpt.code)))
            return true;
        if (branch != RETREAD_BRANCH_NONE && branch != RETREAD_BRANCH_CONDITIONAL &&
            branch != RETREAD_BRANCH_FAR_CALL)
            break;
    }
    return false;
}

/* Only what saves a context begins by storing %rbx through its argument. */
static bool saves_context(const struct retread_block *block, const char *name)
{
    struct rt_excerpt start = rt_excerpt_at(block, 0);
    const uint8_t *code = start.code + (RT_STARTS_WITH(start.code, "\xf3\x0f\x1e\xfa") ? 4 : 0); /* endbr64 */

    return strstr(name, "setjmp") || strstr(name, "getcontext") ||
           (code[0] == 0x48 && code[1] == 0x89 && code[2] < 0xc0 && (code[2] & 0x3f) == 0x1f &&
            !goes_on_to_load(block));
}

/* musl's assembly has no unwind information, so in a stripped program only its bytes show what it is. */
static enum rt_stack_use use_by_musl(const struct retread_block *block)
{
    const uint8_t *code = retread_block_code(block);

    if (code[0] != 0x85 && code[0] != 0xff && code[0] != 0x48)
        return RT_STACK_UNUSED;
    if (block->size >= 3 && (code[0] == 0x85 ? code[1] != 0xf6 : code[2] != (code[0] == 0xff ? 0x40 : 0x1f)))
        return RT_STACK_UNUSED;

    struct rt_excerpt start = rt_excerpt_at(block, 0);
    if (RT_STARTS_WITH(start.code, "\xff\x73\x40\x48\x89\xdf\x89\xc6")) /* push 64(%rbx), and two movs */
        return RT_STACK_RETURNED;
    bool is_setjmp = RT_STARTS_WITH(start.code, "\x48\x89\x1f\x48\x89\x6f\x08\x4c\x89\x67\x10");
    bool is_sigsetjmp = RT_STARTS_WITH(start.code, "\x85\xf6\x74") && /* test, je, pop 64(%rdi) */
                        RT_STARTS_WITH(start.code + 4, "\x8f\x47\x40");
    return is_setjmp || is_sigsetjmp ? RT_STACK_SAVED : RT_STACK_UNUSED;
}

/* Rules out nearly all blocks without a branch for each instruction. */
static bool may_load_stack_pointer(const struct retread_block *block)
{
    const struct rt_unit *unit = rt_block_of(block)->unit;
    const uint8_t *code = retread_block_code(block);
    bool may = false;

    if (block->offset + block->size + sizeof(uint32_t) > unit->first + unit->size)
        return true;
    for (unsigned i = 0; i < block->instructions; code += block->lengths[i++]) {
        uint32_t bytes = rt_load(code, sizeof bytes);
        may |= (bytes & 0xfe) == 0x64;         /* %fs or %gs */
        may |= (bytes & 0xff) == 0x5c;         /* pop %rsp */
        may |= (bytes & 0xfff1) == 0x5c40;     /* the same with a REX prefix */
        may |= (bytes & 0xfff8) == 0x8748;     /* xchg */
        may |= (bytes & 0x38fffc) == 0x208b48; /* mov to %rsp, in its two forms */
        may |= (bytes & 0xc7fff9) == 0xc48948;
    }
    return may;
}

enum rt_stack_use rt_stack_use_of(const struct retread_block *block, const struct rt_extent *extent,
                                  const char *name)
{
    const uint8_t *code = retread_block_code(block);

    if (extent->kind == RT_EXTENT_FUNCTION && extent->start == block->offset) {
        if (saves_context(block, name))
            return RT_STACK_SAVED;
        if (rt_is_go_runtime_function(name, "goschedImpl") || rt_is_go_runtime_function(name, "preemptPark"))
            return RT_STACK_GO_SCHEDULE;
    }
    if (block->mode != RETREAD_MODE_64)
        return RT_STACK_UNUSED;

    enum rt_stack_use use = use_by_musl(block);
    if (!may_load_stack_pointer(block))
        return use;
    for (unsigned i = 0, position = 0; i < block->instructions; position += block->lengths[i++]) {
        uint8_t instruction[8] = { 0 };
        memcpy(instruction, code + position, RT_MIN((size_t)block->lengths[i], sizeof instruction));
        struct move move = decode_move(instruction);
        if (loads_stack_pointer(move))
            use = RT_MAX(use, use_of_load(block, extent, name, position, move));
    }
    return use;
}
