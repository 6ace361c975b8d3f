/*
 * The code at the start of an entry. It completes the record of the branch that led there, and checks the
 * cursor against its limit, which is how a thread comes to take a time stamp, a signal or a new chunk.
 */
#include "hooks.h"
#include "unit.h"

enum { OPCODE_JRCXZ = 0xe3 };

static uint8_t record_size(enum arrival arrival)
{
    switch (arrival) {
    case ARRIVE_RETURN:
    case ARRIVE_INDIRECT_JUMP: return sizeof(struct rt_raw_branch);
    case ARRIVE_INDIRECT_CALL: return sizeof(struct rt_raw_indirect_call);
    case ARRIVE_CALL: return sizeof(struct rt_raw_call);
    default: return 1;
    }
}

/* lea rcx, [rcx + ADDEND] */
static uint8_t *emit_add_to_rcx(uint8_t *at, int32_t addend)
{
    return emit_32(EMIT(at, 0x48, 0x8d, 0x89), addend);
}

/* Leaves RCX zero if it was `value`, with no second register and no change to the flags. */
static uint8_t *emit_difference(uint8_t *at, uint64_t value)
{
    int32_t low = (int32_t)(0 - value);
    uint64_t high = __builtin_bswap64(value + low);

    at = emit_add_to_rcx(at, low);
    if (high)
        at = EMIT(at, 0x48, 0x0f, 0xc9); /* bswap rcx */
    while (high) {
        uint64_t step = RT_MIN(high, 1ULL << 31);
        at = emit_add_to_rcx(at, (int32_t)(0 - step));
        high -= step;
    }
    return at;
}

/* Jumps to `trampoline`, which is just before, if the cursor has reached its limit. */
static uint8_t *emit_check_with_rcx(uint8_t *at, const uint8_t *trampoline)
{
    at = emit_thread_access(at, OPCODE_LOAD, RCX, THREAD_NEGATED_LIMIT);
    at = EMIT(at, 0x4a, 0x8d, 0x0c, 0x19, /* lea rcx, [rcx + r11] */
              0x48, 0x0f, 0xc9,           /* bswap rcx */
              0x0f, 0xb6, 0xc9);          /* movzx ecx, cl: the sign */
    return EMIT(at, OPCODE_JRCXZ, (uint8_t)(trampoline - (at + 2)));
}

/* The flags are free to use just before an instruction that sets them all, if no branch comes first. */
static const struct instruction *find_free_flags(const struct builder *builder,
                                                 const struct instruction *next)
{
    for (; next < builder->instructions + builder->count && next->kind <= INSTRUCTION_CALL_NEXT; next++) {
        if (hooks_at(next->address))
            return NULL;
        if (next->kind == INSTRUCTION_SETS_FLAGS && !next->uses_r10 && !next->uses_r11)
            return next;
    }
    return NULL;
}

/* The slow path runs the instruction before it enters the translator, so the flags are the program's there.
 */
void emit_check_and_instruction(struct builder *builder, const struct instruction *instruction)
{
    use_cursor(builder);
    builder->at = emit_thread_access(builder->at, OPCODE_CMP, R11, THREAD_LIMIT);
    builder->at = emit_jump_if(builder->at, CONDITION_NOT_BELOW, cache.stubs);
    copy_instruction(builder, instruction);

    uint8_t *stub = cache.stubs;
    emit_64(emit_64(stub, rt_load(instruction->bytes, 8)), rt_load(instruction->bytes + 8, 8));
    cache.stubs = emit_exit(stub + instruction->length, EXIT_TIME, instruction_end(instruction),
                            cache_offset(builder->at));
}

void emit_exit_and_continue(struct builder *builder, enum exit_reason reason, uint64_t address)
{
    builder->at = emit_jump(builder->at, cache.stubs);
    cache.stubs = emit_exit(cache.stubs, reason, address, cache_offset(builder->at));
}

/* A table is indexed by the low bits of the target, so the entry may have been reached by mistake. */
static uint8_t *emit_target_check(uint8_t *at, enum arrival arrival, uint64_t address, unsigned skipped)
{
    at = emit_cursor_access(emit_borrow_rcx(at), OPCODE_LOAD, RCX, record_size(arrival) - sizeof(uint64_t));
    if (arrival == ARRIVE_RETURN)
        at = EMIT(at, 0x48, 0x89, 0x4c, 0x24, 0xf8); /* mov [rsp - 8], rcx: as the program left it */
    at = EMIT(emit_difference(at, address), OPCODE_JRCXZ, JUMP_LENGTH + skipped);
    return emit_jump(at, cache.start + (size_t)arrival * THUNK_SIZE);
}

/* The CALL instruction has pushed an address in the cache, which keeps the processor's return predictor
 * right. */
static uint8_t *emit_call_completion(uint8_t *at, enum arrival arrival)
{
    const uint8_t offset = offsetof(struct rt_raw_call, return_address);

    at = arrival == ARRIVE_CALL
             ? emit_stack_access(emit_cursor_access(at, OPCODE_STORE, R10, offset), OPCODE_STORE, R10)
             : emit_stack_access(emit_cursor_access(at, OPCODE_LOAD, RCX, offset), OPCODE_STORE, RCX);
    return EMIT(at, 0x41, 0x89, 0x63, offsetof(struct rt_raw_call, stack)); /* mov [r11 + ...], esp */
}

/* Skips to where an entry starts well, with `before` bytes of room just before that. */
static uint8_t *align_entry(uint8_t *at, enum arrival arrival, unsigned before)
{
    unsigned alignment = arrival == ARRIVE_LOOP ? 32 : arrival == ARRIVE_RETURN ? 1 : 16;
    return at + (-(uint64_t)(at + before) & (alignment - 1));
}

void emit_arrival(struct builder *builder, enum arrival arrival, uint64_t address,
                  const struct instruction *next)
{
    bool is_looked_up = (unsigned)arrival < LOOKUP_TABLES;
    bool is_call = arrival == ARRIVE_CALL || arrival == ARRIVE_INDIRECT_CALL;
    bool is_timed = space.setup.time_calls && (is_call || arrival == ARRIVE_RETURN);
    bool is_checked = arrival != ARRIVE_AFTER_HOOK && (arrival != ARRIVE_JUMP || builder->is_sent) &&
                      !(builder->may_change && address == builder->start); /* the comparison does it */

    /* Before the first instruction of code that is sent, since only a later time stamp makes it hold. */
    builder->check_before = is_checked && !builder->is_sent ? find_free_flags(builder, next) : NULL;
    unsigned trampoline_size = is_checked && !builder->check_before ? JUMP_LENGTH : 0;
    uint8_t *at = builder->entry_count
                      ? builder->at
                      : align_entry(builder->at, arrival, is_looked_up ? 0 : trampoline_size),
            *code = at;

    if (is_looked_up)
        at = emit_target_check(at, arrival, address, trampoline_size);
    uint8_t *trampoline = at;
    if (trampoline_size)
        at = emit_jump(at, cache.stubs);
    if (!is_looked_up)
        code = at;

    if (is_call)
        at = emit_call_completion(at, arrival);
    if (arrival < ARRIVE_CALL_SITE)
        at = emit_advance(at, record_size(arrival));
    if (trampoline_size)
        at = emit_check_with_rcx(is_looked_up ? at : emit_borrow_rcx(at), trampoline);
    if (trampoline_size || is_looked_up)
        at = emit_return_rcx(at);
    if (trampoline_size)
        cache.stubs = emit_exit(emit_return_rcx(cache.stubs), EXIT_TIME, address, cache_offset(at));

    builder->at = at;
    builder->entries[builder->entry_count++] =
        (struct new_entry){ address, arrival, cache_offset(code), cache_offset(at) };
    if (arrival == ARRIVE_RETURN && is_watched_return(address))
        emit_exit_and_continue(builder, EXIT_WATCHED_RETURN, address);
    else if (is_timed)
        emit_time_stamp(builder, address);
    if (arrival != ARRIVE_JUMP)
        builder->has_stamp = false; /* the entry has its own check */
    builder->has_record = arrival <= ARRIVE_CALL;
}

void emit_time_stamp(struct builder *builder, uint64_t address)
{
    const uint8_t time = offsetof(struct rt_raw_event, time);

    use_scratch(builder);

    uint8_t *at = emit_cursor_access(emit_borrow_rax(builder->at), OPCODE_STORE, RDX, CURSOR_SPARE);
    at = EMIT(at, 0x0f, 0x31, 0x41, 0x89, 0x43, time, 0x41, 0x89, 0x53,
              time + 4); /* rdtsc; store EAX and EDX */
    at = emit_cursor_access(emit_constant(at, RAX, address), OPCODE_STORE, RAX,
                            offsetof(struct rt_raw_event, address));
    at = emit_cursor_access(emit_return_rax(at), OPCODE_LOAD, RDX, CURSOR_SPARE);
    builder->at = emit_advance(emit_tag(at, RT_RAW_TIME), sizeof(struct rt_raw_event));
    builder->has_stamp = true;
}

static uint8_t *emit_restore_flags(uint8_t *at)
{
    at = EMIT(at, 0x41, OPCODE_LOAD, 0x43, CURSOR_SPARE); /* mov eax, [r11 + ...] */
    return emit_return_rax(EMIT(at, 0x04, 0x7f, 0x9e));   /* add al, 127; sahf */
}

void emit_comparison(struct builder *builder, enum arrival arrival, const uint8_t *bytes, unsigned size)
{
    uint8_t *at = builder->at, *over_limit = cache.stubs;
    uint8_t *changed =
        emit_exit(emit_restore_flags(over_limit), EXIT_TIME_IN_COMPARISON, builder->start, arrival);

    cache.stubs = emit_exit(emit_restore_flags(changed), EXIT_CHANGED_CODE, builder->start, size);
    at = EMIT(emit_borrow_rax(emit_save(at, RAX)), 0x9f, 0x0f, 0x90, 0xc0, /* lahf; seto al */
              0x41, OPCODE_STORE, 0x43, CURSOR_SPARE);                     /* mov [r11 + ...], eax */
    at = emit_jump_if(emit_thread_access(at, OPCODE_CMP, R11, THREAD_LIMIT), CONDITION_NOT_BELOW, over_limit);
    builder->at = emit_constant(at, RAX, builder->start);
    add_site(builder, builder->start, 0, 1 << RAX);
    at = builder->at;
    for (unsigned done = 0, step = size < 4 ? 1 : 4; done < size; done += step) {
        unsigned offset = RT_MIN(done, size - step);
        at = EMIT(at, step == 1 ? 0x80 : 0x81); /* cmp [rax + offset], ... */
        at = offset <= INT8_MAX ? EMIT(at, 0x78, offset) : emit_32(EMIT(at, 0xb8), offset);
        emit_32(at, rt_load(bytes + offset, 4));
        at = emit_jump_if(at + step, CONDITION_NOT_EQUAL, changed);
    }
    builder->at = emit_restore_flags(at);
}
