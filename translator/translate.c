/* Translates one unit: a straight run of code, through calls and branches that are not taken. */
#include "x86/decode.h"

#include "hooks.h"
#include "mappings.h"
#include "trace.h"
#include "unit.h"

enum { MOST_OUTCOMES = 6 };

/* The mutex guards these. They are too large for a thread's stack. */
static struct builder unit_builder;
static uint8_t unit_bytes[UNIT_BYTES + RT_X86_LOOKAHEAD];

static bool is_call(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_CALL || instruction->kind == INSTRUCTION_INDIRECT_CALL;
}

/* Brings the trace up to date. */
static void write_outcomes(struct builder *builder)
{
    use_cursor(builder);
    if (builder->not_taken)
        builder->at = emit_advance(emit_tag(builder->at, 1 << builder->not_taken), 1);
    builder->not_taken = 0;
}

/* Every cycle has a check of the limit, and so has every kilobyte of code, which bounds the trace between
 * two. */
static enum arrival arrival_at(const struct builder *builder, uint64_t target)
{
    return !builder->has_stamp && target > builder->start && target >> 10 == builder->start >> 10
               ? ARRIVE_JUMP
               : ARRIVE_LOOP;
}

/* A loop's head often lies within the unit, and a branch back to it closes a cycle. */
static enum arrival arrival_of(const struct builder *builder, const struct instruction *branch)
{
    return branch->displacement < 0 ? ARRIVE_LOOP : arrival_at(builder, instruction_target(branch));
}

/* An empty byte of outcomes is written only where a cycle might otherwise never reach the limit. */
static void jump_to(struct builder *builder, uint64_t target, enum arrival arrival, bool is_backward)
{
    bool needs_byte = builder->not_taken || (is_backward && !builder->has_record);

    use_cursor(builder);
    if (needs_byte)
        builder->at = emit_tag(builder->at, 1 << builder->not_taken);
    builder->at = emit_linked(builder->at, (const uint8_t[]){ OPCODE_JUMP }, 1, target, arrival,
                              needs_byte ? 0 : ADVANCE_LENGTH);
}

static void exit_at(struct builder *builder, enum exit_reason reason, uint64_t address, uint32_t detail)
{
    write_outcomes(builder);
    builder->at = emit_exit(builder->at, reason, address, detail);
}

static uint8_t outcomes_if_taken(const struct builder *builder)
{
    return 2 << builder->not_taken | 1;
}

/* Whether to go past a conditional branch with the program's R11, because it is needed again soon. */
static bool keeps_program_r11(const struct builder *builder, const struct instruction *branch)
{
    const struct instruction *end = builder->instructions + builder->count;

    if (!builder->has_program_r11 || branch->kind != INSTRUCTION_CONDITIONAL || branch->displacement < 0)
        return false;
    for (const struct instruction *next = branch + 1; next < end && next->kind <= INSTRUCTION_CONDITIONAL;
         next++)
        if (next->uses_r11)
            return true;
    return false;
}

static void store_outcomes(struct builder *builder, const struct instruction *branch)
{
    if (builder->has_outcomes || keeps_program_r11(builder, branch))
        return;
    use_cursor(builder);
    builder->at = emit_tag(builder->at, outcomes_if_taken(builder));
    builder->has_outcomes = true;
}

static void translate_conditional(struct builder *builder, const struct instruction *branch)
{
    const uint8_t opcode[] = { 0x0f, 0x80 | (branch->opcode & 15) };
    uint64_t target = instruction_target(branch);

    store_outcomes(builder, branch);
    if (builder->has_outcomes)
        save_program_r10(builder);
    if (branch->kind == INSTRUCTION_COUNTED) {
        if (branch->has_address_prefix)
            builder->at = EMIT(builder->at, 0x67);
        uint8_t *taken = EMIT(builder->at, branch->opcode, 2, 0xeb, 0);
        builder->at = emit_linked_jump(taken, target, arrival_of(builder, branch));
        taken[-1] = (uint8_t)(builder->at - taken);
    } else if (builder->has_outcomes) {
        builder->at = emit_linked(builder->at, opcode, sizeof opcode, target, arrival_of(builder, branch), 0);
    } else {
        uint8_t *field = emit_bytes(builder->at, opcode, sizeof opcode);
        builder->late[builder->late_count++] =
            (struct late_branch){ field, target, outcomes_if_taken(builder), builder->has_changed_r10 };
        builder->at = field + 4;
    }
    builder->has_outcomes = false;
    if (++builder->not_taken == MOST_OUTCOMES)
        write_outcomes(builder);
}

static void emit_late_branches(struct builder *builder)
{
    for (unsigned i = 0; i < builder->late_count; i++) {
        const struct late_branch *late = &builder->late[i];
        emit_displacement(late->field, builder->at);
        if (late->saves_r10)
            builder->at = emit_save(builder->at, R10);
        builder->at = emit_tag(emit_take_cursor(builder->at), late->outcomes);
        builder->at = emit_linked_jump(builder->at, late->target, arrival_at(builder, late->target));
    }
}

static void start_record(struct builder *builder, enum rt_raw_tag tag)
{
    use_cursor(builder);
    use_scratch(builder);
    builder->at = emit_tag(builder->at, tag | builder->not_taken);
    builder->not_taken = 0;
}

/* Stores the target, which is in R10, and leaves there its index in a table. */
static void store_target(struct builder *builder, uint8_t offset)
{
    builder->at = EMIT(emit_cursor_access(builder->at, OPCODE_STORE, R10, offset), 0x45, 0x0f, 0xb7, 0xd2);
}

/* REX OPCODE, with the operand [TABLE + r10 * 8] */
static uint8_t *emit_table_access(uint8_t *at, uint8_t rex, uint8_t opcode, unsigned reg,
                                  enum arrival arrival)
{
    return emit_32(EMIT(at, rex | EXTEND_INDEX, opcode, reg << 3 | 4, 0xd5),
                   (uint32_t)(uint64_t)lookup_table(arrival));
}

static uint8_t *emit_table_jump(uint8_t *at)
{
    return emit_table_access(at, 0x40, 0xff, 4, ARRIVE_INDIRECT_JUMP);
}

/* A branch to an address that is not canonical faults at the branch, so the translator must find that again.
 */
static void store_site_number(struct builder *builder)
{
    builder->at = emit_32(EMIT(builder->at, 0x41, 0xc7, 0x43, CURSOR_SITE), cache.site_count - 1);
}

static void translate_return(struct builder *builder, const struct instruction *branch)
{
    uint16_t arguments = branch->opcode == 0xc2 ? rt_load(branch->bytes + branch->length - 2, 2) : 0;

    start_record(builder, RT_RAW_RETURN);
    add_site(builder, branch->address, SITE_IN_BRANCH, 8 + arguments);
    builder->at = emit_stack_access(builder->at, OPCODE_LOAD, R10);
    store_site_number(builder);
    store_target(builder, offsetof(struct rt_raw_branch, target));
    if (arguments) {
        builder->at =
            emit_32(EMIT(builder->at, 0x48, 0x8d, 0xa4, 0x24), 8 + arguments); /* lea rsp, [rsp + ...] */
        builder->at = emit_table_jump(builder->at);
    } else {
        builder->at = emit_table_access(builder->at, 0x4c, OPCODE_LOAD, R10 & 7, ARRIVE_RETURN);
        builder->at = EMIT(emit_stack_access(builder->at, OPCODE_STORE, R10), 0xc3); /* ret */
    }
}

static void translate_indirect_jump(struct builder *builder, const struct instruction *branch)
{
    start_record(builder, RT_RAW_INDIRECT_JUMP);
    load_branch_target(builder, branch);
    store_site_number(builder);
    store_target(builder, offsetof(struct rt_raw_branch, target));
    builder->at = emit_table_jump(builder->at);
}

static void emit_call(struct builder *builder, const struct instruction *call)
{
    builder->at = emit_constant(builder->at, R10, instruction_end(call));
    if (call->kind == INSTRUCTION_CALL) {
        add_site(builder, call->address, SITE_IN_BRANCH, 0);
        builder->at = emit_linked(builder->at, (const uint8_t[]){ OPCODE_CALL }, 1, instruction_target(call),
                                  ARRIVE_CALL, 0);
        return;
    }
    builder->at =
        emit_cursor_access(builder->at, OPCODE_STORE, R10, offsetof(struct rt_raw_call, return_address));
    load_branch_target(builder, call);
    store_target(builder, offsetof(struct rt_raw_indirect_call, target));
    if (call->uses_r11)
        add_site(builder, call->address, SITE_IN_BRANCH, 0);
    builder->at = emit_table_access(builder->at, 0x40, 0xff, 2, ARRIVE_INDIRECT_CALL);
}

static bool has_call_site(const struct builder *builder, const struct instruction *call)
{
    const struct entry *entry = builder->may_change ? NULL : cache_find(call->address, ARRIVE_CALL_SITE);
    return entry && entry->code;
}

/* Units share one translation of each call, so that its return always goes where the processor predicts. */
static bool translate_call(struct builder *builder, const struct instruction *call)
{
    start_record(builder, call->kind == INSTRUCTION_CALL ? RT_RAW_CALL : RT_RAW_INDIRECT_CALL);
    if (has_call_site(builder, call)) {
        builder->at = emit_linked_jump(builder->at, call->address, ARRIVE_CALL_SITE);
        return false;
    }
    uint32_t code = cache_offset(builder->at);
    if (!builder->may_change)
        builder->entries[builder->entry_count++] =
            (struct new_entry){ call->address, ARRIVE_CALL_SITE, code, code };
    emit_call(builder, call);
    emit_arrival(builder, ARRIVE_RETURN, instruction_end(call), call + 1);
    return true;
}

/* push ADDRESS, in two halves */
static void translate_call_next(struct builder *builder, const struct instruction *call)
{
    add_site(builder, call->address, 0, 0);
    builder->at = emit_32(EMIT(builder->at, 0x68), (uint32_t)instruction_end(call));
    builder->at = emit_32(EMIT(builder->at, 0xc7, 0x44, 0x24, 4), instruction_end(call) >> 32);
}

/* One that repeats 65,536 times or more gets a time stamp on each side. */
static void translate_repeated(struct builder *builder, const struct instruction *instruction)
{
    write_outcomes(builder);
    use_scratch(builder);

    uint8_t *at =
        EMIT(emit_borrow_rcx(builder->at), 0x66, 0xb9, 0, 0, 0xe3, JUMP_LENGTH); /* mov cx, 0; jrcxz */
    builder->at = emit_return_rcx(emit_jump(at, cache.stubs));
    cache.stubs = emit_exit(emit_return_rcx(cache.stubs), EXIT_LONG_INSTRUCTION, instruction->address,
                            cache_offset(builder->at));
    copy_instruction(builder, instruction);
}

static void translate_stack_load(struct builder *builder, const struct instruction *instruction)
{
    builder->at = emit_thread_access(builder->at, OPCODE_STORE, RSP, THREAD_OLD_STACK);
    store_stack_source(builder, instruction);
    copy_instruction(builder, instruction);
    write_outcomes(builder);
    emit_exit_and_continue(builder, EXIT_STACK_LOADED, instruction_end(instruction));
}

/* The kernel reports these two with the address of the instruction after them, which is given a site. */
static void translate_trap(struct builder *builder, const struct instruction *instruction)
{
    write_outcomes(builder);
    copy_instruction(builder, instruction);
    add_site(builder, instruction_end(instruction), 0, 0);
    builder->at = EMIT(builder->at, 0x90, 0x90);
}

static void translate_pop_flags(struct builder *builder, const struct instruction *instruction)
{
    const struct instruction *next = instruction + 1, *end = builder->instructions + builder->count;

    while (next < end && next->kind <= INSTRUCTION_SETS_FLAGS && !next->has_memory)
        next++;
    translate_trap(builder, instruction);
    emit_exit_and_continue(
        builder, next < end && next->has_memory ? EXIT_FLAGS_POPPED_BEFORE_ACCESS : EXIT_FLAGS_POPPED,
        instruction_end(instruction));
}

/* Returns whether the next instruction can be reached from it. */
static bool translate_instruction(struct builder *builder, const struct instruction *instruction)
{
    const struct instruction *next = instruction + 1;
    uint64_t address = instruction->address, end = instruction_end(instruction);

    switch (instruction->kind) {
    case INSTRUCTION_PLAIN:
    case INSTRUCTION_SETS_FLAGS:
        /* The processor joins a comparison and a branch only if nothing comes between them. */
        if (next < builder->instructions + builder->count && next->kind == INSTRUCTION_CONDITIONAL &&
            !instruction->uses_r11 && !next->is_join && !hooks_at(next->address))
            store_outcomes(builder, next);
        if (instruction == builder->check_before)
            emit_check_and_instruction(builder, instruction);
        else
            copy_instruction(builder, instruction);
        return true;
    case INSTRUCTION_FOLLOWED_JUMP: return true;
    case INSTRUCTION_CALL_NEXT: translate_call_next(builder, instruction); return true;
    case INSTRUCTION_CONDITIONAL:
    case INSTRUCTION_COUNTED: translate_conditional(builder, instruction); return true;
    case INSTRUCTION_REPEATED: translate_repeated(builder, instruction); return true;
    case INSTRUCTION_TIMED:
        copy_instruction(builder, instruction);
        write_outcomes(builder);
        emit_time_stamp(builder, end);
        return true;
    case INSTRUCTION_PUSH_FLAGS:
        copy_instruction(builder, instruction);
        write_outcomes(builder);
        emit_exit_and_continue(builder, EXIT_FLAGS_PUSHED, end);
        return true;
    case INSTRUCTION_POP_FLAGS: translate_pop_flags(builder, instruction); return true;
    case INSTRUCTION_CALL:
    case INSTRUCTION_INDIRECT_CALL: return translate_call(builder, instruction);
    case INSTRUCTION_JUMP:
        jump_to(builder, instruction_target(instruction), arrival_of(builder, instruction),
                instruction->displacement < 0);
        break;
    case INSTRUCTION_INDIRECT_JUMP: translate_indirect_jump(builder, instruction); break;
    case INSTRUCTION_RETURN: translate_return(builder, instruction); break;
    case INSTRUCTION_LOADS_STACK: translate_stack_load(builder, instruction); return true;
    case INSTRUCTION_SYSCALL: exit_at(builder, EXIT_SYSCALL, address, 0); break;
    case INSTRUCTION_BREAKPOINT: translate_trap(builder, instruction); return true;
    case INSTRUCTION_TRANSACTION:
        exit_at(builder, EXIT_ABORT_TRANSACTION, address,
                instruction->length + rt_load(instruction->bytes + instruction->length - 4, 4));
        break;
    case INSTRUCTION_SNAPSHOT: exit_at(builder, EXIT_SNAPSHOT, address, instruction->length); break;
    case INSTRUCTION_FAULTS: copy_instruction(builder, instruction); return true;
    case INSTRUCTION_INVALID:
        add_site(builder, address, 0, 0);
        builder->at = EMIT(builder->at, 0x0f, 0x0b); /* ud2 */
        break;
    case INSTRUCTION_STARTS_SEQUENCE: exit_at(builder, EXIT_LEAVE, address, RT_NATIVE_SEQUENCE); break;
    case INSTRUCTION_USES_GS: exit_at(builder, EXIT_LEAVE, address, RT_NATIVE_GS); break;
    default: exit_at(builder, EXIT_LEAVE, address, RT_NATIVE_INSTRUCTION); break;
    }
    return false;
}

/* Code that may change is compared again after anything that could have changed it. */
static bool ends_unit(const struct builder *builder, const struct instruction *instruction)
{
    if (instruction->kind >= INSTRUCTION_JUMP)
        return true;
    if (is_call(instruction))
        return builder->may_change || has_call_site(builder, instruction);
    return builder->may_change && may_write_code(instruction);
}

/* A short jump forward needs no code at all, if the unit goes on at its target. */
static bool can_follow(const struct builder *builder, const struct instruction *jump, unsigned available)
{
    return jump->kind == INSTRUCTION_JUMP && !builder->may_change && builder->count < UNIT_INSTRUCTIONS &&
           jump->displacement >= 0 &&
           (unsigned)jump->displacement + RETREAD_INSTRUCTION_MAX_SIZE <= available;
}

/* Returns the size of the instructions that lie wholly within `available` bytes. */
static unsigned decode_unit(struct builder *builder, unsigned available)
{
    unsigned size = 0;

    for (builder->count = 0; builder->count < UNIT_INSTRUCTIONS;) {
        struct instruction *instruction = &builder->instructions[builder->count];
        inspect_instruction(unit_bytes + size, builder->start + size, instruction);
        unsigned needed = instruction->kind == INSTRUCTION_INVALID && size ? RETREAD_INSTRUCTION_MAX_SIZE
                                                                           : instruction->length;
        if (size + needed > available)
            break;
        size += instruction->length;
        builder->count++;
        if (instruction->kind >= INSTRUCTION_CONDITIONAL)
            cache_prefetch(instruction_target(instruction));
        if (can_follow(builder, instruction, available - size)) {
            instruction->kind = INSTRUCTION_FOLLOWED_JUMP;
            size += instruction->displacement;
        } else if (ends_unit(builder, instruction))
            break;
    }
    return size;
}

/* Reads no further than the page's end, unless the first instruction may cross it. Returns the size. */
static unsigned read_code(struct thread *thread, uint64_t address, unsigned *flags)
{
    unsigned size = RT_MIN(UNIT_BYTES, page_start(address) + PAGE - address);

    *flags = mapping_flags(thread, address);
    if (!(*flags & RT_CODE_EXECUTABLE) || !copy_checked(unit_bytes, (const void *)address, size))
        return 0;
    memset(unit_bytes + size, 0, RT_X86_LOOKAHEAD);
    if (size >= RETREAD_INSTRUCTION_MAX_SIZE)
        return size;

    unsigned next_flags = mapping_flags(thread, address + size);
    if (!(next_flags & RT_CODE_EXECUTABLE) ||
        !copy_checked(unit_bytes + size, (const void *)(address + size), RETREAD_INSTRUCTION_MAX_SIZE))
        return size;
    *flags |= next_flags;
    return size + RETREAD_INSTRUCTION_MAX_SIZE;
}

/* Marks the targets of forward branches within the unit, so that the code from there on is translated once.
 */
static void mark_joins(struct builder *builder)
{
    struct instruction *end = builder->instructions + builder->count;

    for (const struct instruction *branch = builder->instructions; branch < end; branch++) {
        uint64_t target = instruction_target(branch);
        if (branch->kind != INSTRUCTION_CONDITIONAL || target > end[-1].address ||
            arrival_of(builder, branch) != ARRIVE_JUMP)
            continue;
        struct instruction *next = (struct instruction *)branch + 1;
        while (next->address < target)
            next++;
        next->is_join |= next->address == target;
    }
}

/* Returns false if another unit has the code from here on. */
static bool join(struct builder *builder, const struct instruction *next)
{
    const struct entry *entry = cache_find(next->address, ARRIVE_JUMP);
    const struct instruction *check_before = builder->check_before;

    if (check_before && check_before >= next) /* the last entry's check is still to come */
        return true;
    if (entry && entry->code && !builder->has_stamp) {
        jump_to(builder, next->address, ARRIVE_JUMP, false);
        return false;
    }
    if (!builder->not_taken)
        return true;
    use_cursor(builder);
    use_scratch(builder);
    builder->at = emit_tag(builder->at, 1 << builder->not_taken);
    builder->not_taken = 0;
    emit_arrival(builder, ARRIVE_JUMP, next->address, next);
    return true;
}

static void translate_instructions(struct builder *builder, enum arrival arrival)
{
    const struct instruction *next = builder->instructions, *end = next + builder->count;

    for (; next < end; next++) {
        if (next->is_join && !join(builder, next))
            return;
        if (hooks_at(next->address) && !(arrival == ARRIVE_AFTER_HOOK && next == builder->instructions)) {
            bool is_called =
                next == builder->instructions && (arrival == ARRIVE_CALL || arrival == ARRIVE_INDIRECT_CALL);
            exit_at(builder, EXIT_HOOK, next->address,
                    hooks_at(next->address) | (is_called ? HOOK_BY_CALL : 0));
            return;
        }
        if (!translate_instruction(builder, next))
            return;
    }
    jump_to(builder, instruction_end(end - 1), arrival_at(builder, instruction_end(end - 1)), false);
}

enum translation translate(struct thread *thread, uint64_t address, enum arrival arrival)
{
    struct builder *builder = &unit_builder;
    unsigned flags, available = read_code(thread, address, &flags);

    if (!cache_make_room() || LOAD(thread->process->leaving))
        return CANNOT_TRANSLATE;
    builder->start = address;
    builder->may_change = flags & (RT_CODE_WRITABLE | RT_CODE_SHARED);
    unsigned size = decode_unit(builder, available);
    if (!size)
        return !available && flags & RT_CODE_EXECUTABLE && !(flags & RT_CODE_UNKNOWN) ? CANNOT_TRANSLATE
                                                                                      : NO_CODE_THERE;
    if (builder->may_change) {
        cache_forget_changed(address, size, unit_bytes);
        if (!cache_make_room())
            return CANNOT_TRANSLATE;
    }
    builder->is_sent = builder->may_change || flags & (RT_CODE_NO_FILE | CODE_WAS_WRITABLE);
    if (builder->is_sent)
        trace_code(thread, address, unit_bytes, size);

    builder->has_stamp = false;
    if (!builder->is_sent)
        mark_joins(builder);
    builder->at = cache.code;
    builder->not_taken = builder->entry_count = builder->late_count = 0;
    builder->has_program_r11 = builder->has_program_r10 = builder->has_changed_r10 = false;
    builder->has_outcomes = false;
    emit_arrival(builder, arrival, address, builder->instructions);
    if (builder->may_change)
        emit_comparison(builder, arrival, unit_bytes, size);
    /* Also after a return, which is how a retpoline enters setjmp. */
    if (saves_context(builder->instructions, builder->count))
        emit_exit_and_continue(builder, EXIT_STACK_SAVED, address);
    translate_instructions(builder, arrival);
    emit_late_branches(builder);
    cache.code = builder->at;
    cache_add_unit(address, size, builder->may_change ? unit_bytes : NULL, builder->entries,
                   builder->entry_count);
    return TRANSLATED;
}
