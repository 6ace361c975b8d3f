/* What happens between two stretches of translated code. */
#include "cache.h"
#include "hooks.h"
#include "leave.h"
#include "signals.h"
#include "syscalls.h"
#include "trace.h"

#define VSYSCALL_PAGE 0xffffffffff600000

static bool has_work(const struct thread *thread)
{
    return LOAD(thread->interrupted) | LOAD(thread->process->leaving);
}

/* The processor raises the fault itself, so that the program gets exactly what it would natively. */
static _Noreturn void raise_fault(struct thread *thread, uint64_t target)
{
    thread->fault_ip = thread->registers.ip;
    thread->registers.ip = target;
    thread->expects_fault = true;
    jump_to_fault();
}

static uint32_t find_body(struct thread *thread, enum arrival arrival)
{
    if (!thread->uses_cache)
        STORE_FENCED(thread->uses_cache, 1);

    const struct entry *entry = LOAD(cache.is_emptying) ? NULL : cache_find(thread->registers.ip, arrival);
    if (entry && (unsigned)arrival < LOOKUP_TABLES)
        cache_add_to_table(entry);
    return entry ? LOAD(entry->body) : 0;
}

static void translate_here(struct thread *thread, enum arrival arrival)
{
    uint64_t start = now(), address = thread->registers.ip;
    enum translation result = CANNOT_TRANSLATE;

    lock_space(thread);
    const struct entry *entry = cache.start ? cache_find(address, arrival) : NULL;
    if (entry && entry->code)
        result = TRANSLATED;
    else if (page_start(address) != VSYSCALL_PAGE)
        result = translate(thread, address, arrival);
    bool has_cache = cache.start;
    unlock_space();
    trace_pause(thread, RT_PAUSE_TRANSLATE, start);

    if (result == NO_CODE_THERE)
        raise_fault(thread, address);
    if (result == CANNOT_TRANSLATE) {
        request_leave(thread, has_cache ? RT_NATIVE_INSTRUCTION : RT_NATIVE_MEMORY);
        leave(thread);
    }
}

/* Other arrivals still owe a hook or a time stamp, so a signal waits for the next check of the limit. */
static uint64_t arrive(struct thread *thread, enum arrival arrival)
{
    for (;;) {
        if (arrival == ARRIVE_JUMP && has_work(thread)) {
            deliver_signals(thread);
            if (LOAD(thread->process->leaving))
                leave(thread);
        }
        if (!thread->is_running)
            trace_resume(thread);

        uint32_t body = find_body(thread, arrival);
        if (!body) {
            translate_here(thread, arrival);
            continue;
        }
        if ((uint64_t)thread->cursor >= LOAD(thread->limit)) {
            trace_time(thread);
            heed_recorder(thread);
        }
        /* Every way back may lead through here, past the check of the limit at the entry. */
        if (has_work(thread) && arrival != ARRIVE_AFTER_HOOK && arrival != ARRIVE_JUMP &&
            !(arrival == ARRIVE_RETURN && thread->open_call_count)) {
            arrival = ARRIVE_JUMP;
            continue;
        }
        return (uint64_t)cache.start + body;
    }
}

uint64_t continue_program(struct thread *thread)
{
    return arrive(thread, ARRIVE_JUMP);
}

static bool is_canonical(uint64_t address)
{
    return (uint64_t)rt_sign_extend(address, 48) == address;
}

/* Such a branch faults at its own address, so what translated code has done of it is undone. */
static _Noreturn void undo_branch(struct thread *thread, enum arrival arrival, uint64_t target)
{
    uint64_t *stack = &thread->registers.general[RSP];
    const struct site *site = arrival == ARRIVE_INDIRECT_CALL
                                  ? cache_find_site(*(uint64_t *)*stack - 1)
                                  : &cache.sites[rt_load(thread->cursor + CURSOR_SITE, 4)];

    *stack += arrival == ARRIVE_INDIRECT_CALL ? sizeof(uint64_t) : -(uint64_t)site->popped;
    thread->registers.ip = site->address;
    keep_outcomes(thread, *thread->cursor & RT_RAW_NOT_TAKEN_MASK);
    raise_fault(thread, target);
}

static void complete_call(struct thread *thread, uint64_t return_address)
{
    struct rt_raw_call *call = (struct rt_raw_call *)thread->cursor;
    uint64_t stack = thread->registers.general[RSP];

    __builtin_memcpy((void *)stack, &return_address, sizeof return_address);
    __builtin_memcpy(call->return_address, &return_address, sizeof call->return_address);
    call->stack = (uint32_t)stack;
}

/* Does what the entry of the target would have done. */
static uint64_t complete_indirect(struct thread *thread, enum arrival arrival)
{
    uint64_t *general = thread->registers.general;
    size_t size =
        arrival == ARRIVE_INDIRECT_CALL ? sizeof(struct rt_raw_indirect_call) : sizeof(struct rt_raw_branch);
    uint64_t target = rt_load(thread->cursor + size - sizeof target, sizeof target);

    if (arrival == ARRIVE_RETURN)
        __builtin_memcpy((uint64_t *)general[RSP] - 1, &target, sizeof target);
    if (RT_UNLIKELY(!is_canonical(target)))
        undo_branch(thread, arrival, target);
    if (arrival == ARRIVE_INDIRECT_CALL)
        complete_call(thread, rt_load(thread->cursor + 1, 8));
    thread->cursor += size;
    thread->registers.ip = target;
    return arrive(thread, arrival);
}

static uint64_t complete_direct(struct thread *thread, const struct entry *entry)
{
    enum arrival arrival = entry_arrival(entry);

    thread->registers.ip = entry_address(entry);
    if (arrival == ARRIVE_CALL) {
        complete_call(thread, thread->scratch);
        thread->cursor += sizeof(struct rt_raw_call);
    } else if (arrival == ARRIVE_CALL_SITE) {
        keep_outcomes(thread, *thread->cursor & RT_RAW_NOT_TAKEN_MASK);
        arrival = ARRIVE_JUMP;
    }
    return arrive(thread, arrival);
}

static void note_stack(struct thread *thread, uint64_t from, uint64_t context)
{
    struct rt_raw_stack *note = trace_begin(thread, RT_RAW_STACK, sizeof *note);

    note->from = from;
    note->to = thread->registers.general[RSP];
    note->context = context;
    trace_publish(thread);
}

/* Goes back into the unit, unless something else must happen first. */
static uint64_t go_on(struct thread *thread, const struct exit *exit)
{
    if (RT_UNLIKELY(has_work(thread) | LOAD(cache.is_emptying)))
        return continue_program(thread);
    return (uint64_t)cache.start + exit->detail;
}

static uint64_t take_time(struct thread *thread, const struct exit *exit)
{
    uint8_t outcomes = *thread->cursor; /* of a conditional branch that is about to run */

    trace_time(thread);
    heed_recorder(thread);
    *thread->cursor = outcomes;
    if (exit->reason == EXIT_LONG_INSTRUCTION)
        stamp_soon(thread);
    return go_on(thread, exit);
}

/*
 * Translated code cannot run with the alignment check on. Programs set that flag for a few instructions, to
 * see whether the processor has it, so the translator only keeps its value. One that may use it runs
 * natively.
 */
static uint64_t note_popped_flags(struct thread *thread, const struct exit *exit)
{
    thread->alignment_flag = thread->registers.flags & ALIGNMENT_FLAG;
    if (thread->alignment_flag && exit->reason == EXIT_FLAGS_POPPED_BEFORE_ACCESS)
        request_leave(thread, RT_NATIVE_INSTRUCTION);
    return go_on(thread, exit);
}

static uint64_t handle_reason(struct thread *thread, const struct exit *exit)
{
    uint64_t address = thread->registers.ip = exit->address;
    uint32_t detail = exit->detail;

    switch (exit->reason) {
    case EXIT_TIME:
    case EXIT_LONG_INSTRUCTION: return take_time(thread, exit);
    /* The unit may have been replaced, and the new stamp would then name other code, so it is looked up
     * again. */
    case EXIT_TIME_IN_COMPARISON:
        trace_time(thread);
        heed_recorder(thread);
        return has_work(thread) ? continue_program(thread) : arrive(thread, detail);
    case EXIT_SYSCALL: handle_syscall(thread); break;
    case EXIT_CHANGED_CODE:
        lock_space(thread);
        cache_forget(address, address + detail);
        unlock_space();
        break;
    case EXIT_HOOK: hook_function(thread, detail); return arrive(thread, ARRIVE_AFTER_HOOK);
    case EXIT_WATCHED_RETURN: hook_return(thread); return take_time(thread, exit);
    case EXIT_STACK_LOADED:
        note_stack(thread, thread->old_stack, thread->stack_source);
        return go_on(thread, exit);
    case EXIT_STACK_SAVED:
        note_stack(thread, thread->registers.general[RSP], 0);
        return (uint64_t)cache.start + detail;
    case EXIT_FLAGS_PUSHED:
        *(uint32_t *)thread->registers.general[RSP] |= thread->alignment_flag;
        return go_on(thread, exit);
    case EXIT_FLAGS_POPPED:
    case EXIT_FLAGS_POPPED_BEFORE_ACCESS: return note_popped_flags(thread, exit);
    case EXIT_SNAPSHOT:
        take_snapshot(thread, RT_ASK_SNAPSHOT);
        thread->registers.ip += detail;
        break;
    case EXIT_ABORT_TRANSACTION: /* which any transaction may do, for no reason */
        trace_stop(thread);
        thread->registers.general[RAX] = 0;
        thread->registers.ip += (int32_t)detail;
        break;
    default: request_leave(thread, detail); break;
    }
    return continue_program(thread);
}

uint64_t handle_exit(struct thread *thread)
{
    uint32_t exit = thread->exit;

    if (exit & 1)
        return complete_direct(thread, &cache.entries[exit / 2]);
    if (exit <= EXIT_MISSED_CALL)
        return complete_indirect(thread, exit / 2);
    return handle_reason(thread, (const struct exit *)(cache.start + exit / 2));
}
