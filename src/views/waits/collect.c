/* Finds the waits: a thread waits from the event that stops its trace to the one that starts it again. */
#include "base/error.h"
#include "base/search.h"
#include "flow/flow.h"
#include "recording/recording.h"
#include "views/waits/futexes.h"

#include <linux/futex.h>

/* The numbers are those of x86-64, whatever machine decodes the trace. */
enum {
    SYSTEM_CALL_SIGRETURN = 15,
    SYSTEM_CALL_EXECVE = 59,
    SYSTEM_CALL_EXIT = 60,
    SYSTEM_CALL_FUTEX = 202,
    SYSTEM_CALL_EXIT_GROUP = 231,
    SYSTEM_CALL_EXECVEAT = 322,
};

enum {
    LONG_SYSTEM_CALL = 50000, /* nanoseconds: few calls that do not block take so long */
    LOCK_PI2 = 13,            /* older kernel headers lack it */
    FUTEX_COMMAND_MASK = 127,
    WOULD_BLOCK = -11, /* EAGAIN */
};

struct thread_state {
    bool is_stopped, is_in_system_call;
    bool has_futex_result;
    int64_t futex_result;
    uint32_t futex_command;
    uint64_t second_futex;
    struct rt_wait wait;
    struct rt_futex_call *futex_call;
    const struct retread_block *last_block;
};

struct collector {
    struct retread_waits *waits;
    const struct rt_threads *history;
    RT_ARRAY(struct thread_state) threads;
    struct rt_futexes futexes;
};

static bool has(struct collector *collector, bool allocated)
{
    return rt_walker_has(&collector->waits->walker, allocated);
}

static struct thread_state *state_of(struct collector *collector, const struct rt_thread *thread)
{
    bool fits = has(collector, RT_EXTEND(&collector->threads, (size_t)thread->index + 1));
    return fits ? &collector->threads.items[thread->index] : NULL;
}

/* A processor does not trace registers, but most system calls load their number just before. Else -1. */
static int system_call_in(const struct retread_block *block)
{
    if (!block || block->mode != RETREAD_MODE_64)
        return -1;
    const uint8_t *code = retread_block_code(block);
    int64_t number = -1;

    for (unsigned i = 0; i + 1 < block->instructions; code += block->lengths[i++]) {
        unsigned length = block->lengths[i], rex = (code[0] & 0xf0) == 0x40 ? code[0] : 0;
        const uint8_t *opcode = code + !!rex;
        if (length == 5 && code[0] == 0xb8)
            number = rt_load(code + 1, 4); /* mov $N, %eax */
        else if (length == 7 && !memcmp(code, "\x48\xc7\xc0", 3))
            number = rt_load(code + 3, 4); /* mov $N, %rax */
        else if (length == 2 && !memcmp(code, "\x31\xc0", 2))
            number = 0; /* xor %eax, %eax */
        else if (length >= 2U + !!rex && ((opcode[0] == 0x89 && opcode[1] % 8 == 0 && !(rex & 1)) ||
                                          (opcode[0] == 0x8b && opcode[1] / 8 % 8 == 0 && !(rex & 4))))
            number = -1; /* another move to %rax */
    }
    return number <= INT16_MAX ? (int)number : -1;
}

static bool futex_command_waits(uint32_t command)
{
    return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI ||
           command == LOCK_PI2 || command == FUTEX_WAIT_REQUEUE_PI;
}

static bool never_returns(int system_call)
{
    return system_call == SYSTEM_CALL_EXIT || system_call == SYSTEM_CALL_EXIT_GROUP ||
           system_call == SYSTEM_CALL_SIGRETURN || system_call == SYSTEM_CALL_EXECVE ||
           system_call == SYSTEM_CALL_EXECVEAT;
}

/* Whether the switch records show that the thread left its CPU during the wait. It sets the kind of wait. */
static bool left_cpu(const struct collector *collector, struct rt_wait *wait)
{
    const struct rt_thread_history *thread = rt_threads_thread(collector->history, wait->tid);
    size_t count = thread ? RT_COUNT_UP_TO(thread->off_cpu.items, thread->off_cpu.count, from, wait->end) : 0;
    bool left = false;

    /* With the kernel traced, the record of a switch comes just before the trace stops. */
    for (; count && thread->off_cpu.items[count - 1].until > wait->start; count--) {
        if (!thread->off_cpu.items[count - 1].is_preemption)
            return true;
        left = true;
    }
    wait->kind = left ? RETREAD_WAIT_PREEMPTED : wait->kind;
    return left;
}

static bool is_listed(const struct collector *collector, struct thread_state *state)
{
    struct rt_wait *wait = &state->wait;
    uint64_t duration = wait->end - wait->start, least = collector->waits->min_duration;

    if (!duration || duration < least || (wait->never_ends && never_returns(wait->system_call)))
        return false;
    if (collector->history->shows_blocking)
        return left_cpu(collector, wait);
    if (!state->is_in_system_call)
        return false;
    if (state->has_futex_result)
        return futex_command_waits(state->futex_command) && state->futex_result != WOULD_BLOCK;
    return least || duration >= LONG_SYSTEM_CALL;
}

static uint32_t capture_stack(struct collector *collector, const struct rt_thread *thread)
{
    uint32_t capture = rt_capture_stack(&collector->waits->stacks, thread);

    has(collector, capture);
    return capture;
}

static struct rt_waker waker_of(struct collector *collector, const struct rt_thread *thread, uint64_t time)
{
    return (struct rt_waker){ time, capture_stack(collector, thread), thread->tid };
}

static void end_wake(struct collector *collector, const struct rt_thread *thread, struct thread_state *state)
{
    bool hands_over = state->futex_command == FUTEX_UNLOCK_PI && !state->futex_result;
    uint64_t count = !state->has_futex_result ? 0 : hands_over ? 1 : RT_MAX(state->futex_result, 0);
    struct rt_waker waker = count ? waker_of(collector, thread, state->wait.start) : (struct rt_waker){ 0 };

    count = rt_futex_end_wake(&collector->futexes, RT_TAKE(state->futex_call), waker, thread->time, count);
    if (count && state->futex_command == FUTEX_WAKE_OP) {
        struct rt_wait second = { .futex = state->second_futex, .pid = thread->pid };
        struct rt_futex_call *call = rt_futex_begin(&collector->futexes, &second, true);
        if (has(collector, call))
            rt_futex_end_wake(&collector->futexes, call, waker, thread->time, count);
    }
}

static void end_stop(struct collector *collector, const struct rt_thread *thread, struct thread_state *state,
                     bool never_ends)
{
    struct rt_wait *wait = &state->wait;

    if (!state->is_stopped)
        return;
    state->is_stopped = false;
    if (state->futex_call && state->futex_call->wakes)
        end_wake(collector, thread, state);

    wait->end = RT_MAX(thread->time, wait->start);
    wait->never_ends = never_ends;
    wait->capture = is_listed(collector, state) ? capture_stack(collector, thread) : 0;
    if (state->futex_call)
        rt_futex_end_wait(&collector->futexes, RT_TAKE(state->futex_call), wait,
                          state->has_futex_result && !state->futex_result);
    else if (wait->capture)
        rt_waits_add(collector->waits, wait);
}

static void begin_stop(const struct rt_thread *thread, struct thread_state *state,
                       const struct retread_event *event)
{
    bool is_system_call =
        !(event->flags & RETREAD_EVENT_ASYNCHRONOUS) && thread->transfer.exit == RT_EXIT_SYSTEM_CALL;

    *state = (struct thread_state){
        .is_stopped = true,
        .is_in_system_call = is_system_call,
        .wait = { .start = thread->time,
                  .pid = thread->pid,
                  .tid = thread->tid,
                  .system_call = (int16_t)(is_system_call ? system_call_in(state->last_block) : -1),
                  .kind = is_system_call ? RETREAD_WAIT_SYSTEM_CALL : RETREAD_WAIT_OTHER },
    };
}

static void name_system_call(struct collector *collector, const struct rt_thread *thread,
                             struct thread_state *state, const struct retread_event *event)
{
    struct rt_wait *wait = &state->wait;
    bool exits = event->syscall.number == SYSTEM_CALL_EXIT;

    state->is_in_system_call = true;
    wait->kind = RETREAD_WAIT_SYSTEM_CALL;
    wait->system_call = (int16_t)(event->syscall.number <= INT16_MAX ? (int)event->syscall.number : -1);
    if (!event->syscall.futex || state->futex_call || (!exits && event->syscall.number != SYSTEM_CALL_FUTEX))
        return;
    wait->futex = event->syscall.futex;
    state->second_futex = event->syscall.second_futex;
    state->futex_command = exits ? FUTEX_WAKE : event->syscall.futex_operation & FUTEX_COMMAND_MASK;
    state->futex_call = rt_futex_begin(&collector->futexes, wait, !futex_command_waits(state->futex_command));
    /* As a thread ends, the kernel wakes the one that joins it. No result follows. */
    if (has(collector, state->futex_call) && exits)
        rt_futex_end_wake(&collector->futexes, RT_TAKE(state->futex_call),
                          waker_of(collector, thread, wait->start), UINT64_MAX, 1);
}

static void take_record(void *context, struct rt_thread *thread, const struct retread_record *record)
{
    struct collector *collector = context;
    struct thread_state *state = state_of(collector, thread);
    const struct retread_event *event = record->kind == RETREAD_RECORD_EVENT ? record->event : NULL;

    if (!state || !event || event->flags & RETREAD_EVENT_STATUS)
        return;
    if (event->type == RETREAD_EVENT_DISABLE && !state->is_stopped && rt_depth(thread)) {
        begin_stop(thread, state, event);
    } else if (event->type == RETREAD_EVENT_SYSCALL && state->is_stopped) {
        name_system_call(collector, thread, state, event);
    } else if (event->type == RETREAD_EVENT_FUTEX_RESULT) {
        state->has_futex_result = true;
        state->futex_result = event->result;
    } else if (event->type == RETREAD_EVENT_ENABLE || event->type == RETREAD_EVENT_SIGNAL) {
        end_stop(collector, thread, state, event->type == RETREAD_EVENT_SIGNAL && event->signal.is_fatal);
    }
}

static void enter(void *context, struct rt_thread *thread, struct rt_frame *frame, uint64_t offset)
{
    struct collector *collector = context;

    (void)offset;
    if (RT_UNLIKELY(frame->flags & RT_FRAME_OUTER))
        has(collector, rt_captured_stacks_add_outer(&collector->waits->stacks, thread, frame));
}

/* The trace of a thread ends, or has a gap, while it is stopped. */
static void leave(void *context, struct rt_thread *thread, struct rt_frame *frame)
{
    struct collector *collector = context;

    if (RT_UNLIKELY(frame->flags & RETREAD_FRAME_UNFINISHED) && thread->index < collector->threads.count)
        end_stop(collector, thread, &collector->threads.items[thread->index], true);
}

static void run(void *context, struct rt_thread *thread, const struct rt_run *run)
{
    const struct retread_block *last = run->count ? run->blocks[run->count - 1] : NULL;
    struct thread_state *state =
        last && last->branch == RETREAD_BRANCH_FAR_CALL ? state_of(context, thread) : NULL;

    if (state)
        state->last_block = last;
}

enum retread_status rt_waits_collect(struct retread_waits *waits, struct retread_error *error)
{
    static const struct rt_observer observer = {
        .enter = enter, .leave = leave, .run = run, .record = take_record
    };
    RT_AUTO_FREE struct collector *collector = calloc(1, sizeof *collector);

    if (!collector)
        return rt_fail_memory(error);
    collector->waits = collector->futexes.waits = waits;
    collector->history = &waits->walker.flow->recording->threads;
    enum retread_status status = rt_walker_run(&waits->walker, &observer, collector, true, error);

    RT_EACH (state, &collector->threads) {
        if (state->futex_call && state->futex_call->wakes)
            rt_futex_end_wake(&collector->futexes, state->futex_call, (struct rt_waker){ 0 }, 0, 0);
        else if (state->futex_call)
            rt_futex_end_wait(&collector->futexes, state->futex_call, &state->wait, false);
    }
    RT_RELEASE(&collector->threads);
    return status;
}
