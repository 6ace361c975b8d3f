#include "hooks.h"

#include "cache.h"
#include "trace.h"

enum { MOST_HOOKS = 4096, HOOK_FILTER = 1 << 12, WATCHED_BITS = 17, PROBE_MAPPING = 2 * PAGE };

uint32_t hook_count;
static struct rt_hook hooks[MOST_HOOKS];
static bool may_have_hook[HOOK_FILTER];

/*
 * A hash set of the addresses that hooked functions have been seen to return to. The stack keeps the true
 * return address, and the code there tells the translator of the return.
 */
static uint64_t watched[1 << WATCHED_BITS];
static uint32_t watched_count;

void add_hook(struct rt_hook hook)
{
    if (hook_count == MOST_HOOKS || !(hook.flags & ~find_hooks(hook.address)))
        return;
    hooks[hook_count++] = hook;
    may_have_hook[hook.address % HOOK_FILTER] = true;
}

void remove_hooks(uint64_t start, uint64_t end)
{
    for (uint32_t i = hook_count; i--;)
        if (hooks[i].address >= start && hooks[i].address < end)
            hooks[i] = hooks[--hook_count];
}

unsigned find_hooks(uint64_t address)
{
    unsigned flags = 0;

    for (uint32_t i = 0; i < hook_count && may_have_hook[address % HOOK_FILTER]; i++)
        if (hooks[i].address == address)
            flags |= hooks[i].flags;
    return flags;
}

static uint64_t *watched_slot(uint64_t address)
{
    uint64_t index = rt_hash(address) >> (64 - WATCHED_BITS);

    while (LOAD(watched[index]) && watched[index] != address)
        index = (index + 1) % RT_COUNT(watched);
    return &watched[index];
}

bool is_watched_return(uint64_t address)
{
    return watched_count && *watched_slot(address);
}

static void watch_return(struct thread *thread, uint64_t address)
{
    if (!address || LOAD(*watched_slot(address)) == address)
        return;
    lock_space(thread);
    if (watched_count < RT_COUNT(watched) / 8 * 7) {
        cache_forget(address - 1, address + 1);
        watched_count++;
        STORE(*watched_slot(address), address);
    }
    unlock_space();
}

void take_snapshot(struct thread *thread, enum rt_ask reason)
{
    bool was_running = thread->is_running;
    uint64_t start = now();

    if (!has_recorder(thread))
        return;
    trace_stop(thread);
    thread->slot->question.registers = thread->registers;
    __atomic_or_fetch(&space.area->attention, RT_ATTENTION_FROZEN, __ATOMIC_SEQ_CST);
    ask_recorder(thread, reason);
    trace_pause(thread, RT_PAUSE_SNAPSHOT, start);
    if (was_running)
        trace_resume(thread);
}

static void count_hit(struct thread *thread)
{
    uint64_t hit = ADD(space.area->hits, 1) - 1;

    if (hit >= space.setup.skip && hit - space.setup.skip < space.setup.count)
        take_snapshot(thread, RT_ASK_TRIGGER);
}

static uint64_t time_without_pauses(const struct thread *thread)
{
    return now() - thread->paused;
}

/*
 * A call that never returns, as after longjmp(), stays here until one further out does. It is not dropped for
 * lying below the stack pointer, since it may be on the stack of a coroutine that goes on later.
 */
static void begin_call(struct thread *thread, unsigned hooks_here, bool is_called)
{
    uint64_t stack = thread->registers.general[RSP], function = thread->registers.ip, return_address;
    struct open_call *calls = thread->open_calls;

    if (!copy_checked(&return_address, (const void *)stack, sizeof return_address))
        return;
    watch_return(thread, return_address);

    /* A loop or a tail call back to the function's start continues the call that is open. */
    uint32_t count = thread->open_call_count;
    if (count && calls[count - 1].stack == stack && calls[count - 1].function == function) {
        if (!is_called && calls[count - 1].return_address == return_address)
            return;
        count--;
    }
    if (count == MOST_OPEN_CALLS) {
        count /= 2;
        memcpy(calls, calls + count, count * sizeof *calls);
    }
    calls[count] =
        (struct open_call){ stack, function, return_address, time_without_pauses(thread), hooks_here };
    thread->open_call_count = count + 1;
}

void hook_function(struct thread *thread, unsigned hooks_here)
{
    bool is_called = hooks_here & HOOK_BY_CALL;
    static const uint8_t argument_registers[] = { RDI, RSI, RDX, RCX, R8, R9 };

    hooks_here &= ~HOOK_BY_CALL;
    if (hooks_here & RT_HOOK_VALUES) {
        struct rt_raw_arguments *event = trace_begin(thread, RT_RAW_ARGUMENTS, sizeof *event);
        for (size_t i = 0; i < RT_COUNT(argument_registers); i++)
            event->values[i] = thread->registers.general[argument_registers[i]];
        trace_publish(thread);
    }
    if (hooks_here & RT_HOOK_TRIGGER && !space.setup.slower_than) {
        hooks_here &= ~RT_HOOK_TRIGGER;
        count_hit(thread);
    }
    if (hooks_here) {
        uint64_t start = now();
        begin_call(thread, hooks_here, is_called);
        if (!thread->uses_cache) /* it had to wait for the mutex */
            trace_pause(thread, RT_PAUSE_TRANSLATE, start);
    }
}

static void end_call(struct thread *thread, const struct open_call *call)
{
    uint64_t duration = time_without_pauses(thread) - call->start;

    if (call->hooks & RT_HOOK_VALUES) {
        struct rt_raw_result *event = trace_begin(thread, RT_RAW_RESULT, sizeof *event);
        event->function = call->function;
        event->value = thread->registers.general[RAX];
        trace_publish(thread);
    }
    if (call->hooks & RT_HOOK_TRIGGER && (int64_t)duration > (int64_t)space.setup.slower_than)
        count_hit(thread);
}

/* Several calls end at once if one hooked function has made a tail call to another. */
void hook_return(struct thread *thread)
{
    enum { SEARCHED = 256, SAME_STACK = 16 << 10 };
    uint64_t stack = thread->registers.general[RSP] - sizeof(uint64_t);
    struct open_call *calls = thread->open_calls;
    uint32_t count = thread->open_call_count;

    for (uint32_t i = count; i-- && count - i < SEARCHED;) {
        struct open_call call = calls[i];
        if (call.stack != stack || call.return_address != thread->registers.ip)
            continue;
        /* Later calls close below it on the stack were abandoned. Others may belong to a coroutine. */
        uint32_t kept = i;
        for (uint32_t later = i + 1; later < count; later++)
            if (stack - calls[later].stack > SAME_STACK)
                calls[kept++] = calls[later];
        thread->open_call_count = count = kept;
        end_call(thread, &call);
        if (!i || calls[i - 1].stack != stack)
            break;
    }
}

void hook_signal(struct thread *thread, int signal)
{
    if (space.setup.trigger == RT_HIT_SIGNAL && space.setup.signal == signal)
        count_hit(thread);
}

/* The mapping keeps the event open without a descriptor, and its head counts the hits without a system call.
 */
void probe_open(struct thread *thread)
{
    struct perf_event_attr attributes = space.setup.probe;

    thread->probe = NULL; /* a fork does not copy the mapping */
    if (space.setup.trigger != RT_HIT_KERNEL || !has_recorder(thread))
        return;
    long fd = SYSTEM(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    long page = failed(fd) ? fd : SYSTEM(SYS_mmap, 0, PROBE_MAPPING, PROT_READ, MAP_SHARED, fd);
    if (!failed(fd))
        SYSTEM(SYS_close, fd);
    if (failed(page))
        ADD(space.area->unprobed_threads, 1);
    else
        thread->probe = (struct perf_event_mmap_page *)page;
}

void probe_close(struct thread *thread)
{
    if (thread->probe)
        SYSTEM(SYS_munmap, thread->probe, PROBE_MAPPING);
    thread->probe = NULL;
}

void probe_before_syscall(struct thread *thread, bool may_not_return)
{
    if (!thread->probe || !thread->slot)
        return;
    if (may_not_return) {
        ask_recorder(thread, RT_ASK_WATCH_END);
        thread->slot->in_last_call = true;
    }
    thread->probe_head = LOAD(thread->probe->data_head);
}

void probe_after_syscall(struct thread *thread)
{
    if (!thread->probe || !thread->slot)
        return;
    thread->slot->in_last_call = false;
    for (uint64_t hits =
             (LOAD(thread->probe->data_head) - thread->probe_head) / sizeof(struct perf_event_header);
         hits; hits--)
        count_hit(thread);
}
