/* Finds the waits: a thread waits from the event that stops its trace to the one that starts it again. */
#include "base/error.h"
#include "base/search.h"
#include "flow/flow.h"
#include "recording/recording.h"
#include "views/waits/futexes.h"
#include "views/waits/owners.h"
#include "x86/system_calls.h"

#include <linux/futex.h>

enum {
    LONG_SYSTEM_CALL = 50000, /* nanoseconds: few calls that do not block take so long */
    LOCK_PI2 = 13,            /* older kernel headers lack it */
    FUTEX_COMMAND_MASK = 127,
    WOULD_BLOCK = -11, /* EAGAIN */
};

/* What outlasts a thread's stops. */
struct thread_past {
    int32_t tid;
    bool has_just_lost_trace;
    uint64_t whole_since;        /* from then on, none of its trace is missing */
    struct rt_mutex_owner claim; /* the mutex from whose wait it has just come back, if `futex` is set */
};

struct thread_state {
    struct thread_past past;
    bool is_stopped, is_in_system_call, waits_for_mutex;
    bool has_futex_result;
    int64_t futex_result;
    uint32_t futex_command;
    uint64_t second_futex;
    struct rt_wait wait;
    struct rt_futex_call *futex_call;
    bool is_known;
};

struct rt_wait_collector {
    struct retread_waits *waits;
    const struct rt_threads *history;
    struct rt_replay *replay;
    RT_ARRAY(struct thread_state) threads;
    struct rt_futexes futexes;
    struct rt_mutex_owners owners;
    struct rt_map exits; /* by pid: when it last called exit_group() */
};

static bool has(struct rt_wait_collector *collector, bool allocated)
{
    collector->replay->out_of_memory |= !allocated;
    return allocated;
}

/* Of the thread that is being replayed. */
static struct thread_state *state_of(struct rt_wait_collector *collector)
{
    uint32_t thread = collector->replay->part->thread;
    return has(collector, RT_EXTEND(&collector->threads, (size_t)thread + 1))
               ? &collector->threads.items[thread]
               : NULL;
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

/* glibc's _exit() loads the number in another block than that of the call. */
static bool is_exit_function(struct rt_wait_collector *collector, const struct rt_moment *now)
{
    struct rt_functions *functions = collector->replay->functions;
    uint32_t id = now->top->function;

    if (!id || (id >= functions->by_id.count && !has(collector, rt_functions_refresh(functions))))
        return false;
    const char *name = functions->by_id.items[id]->linker_name;
    return name && (!strcmp(name, "_exit") || !strcmp(name, "_Exit"));
}

static bool futex_command_waits(uint32_t command)
{
    return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI ||
           command == LOCK_PI2 || command == FUTEX_WAIT_REQUEUE_PI;
}

static bool never_returns(int system_call)
{
    return system_call == RT_SYSTEM_CALL_EXIT || system_call == RT_SYSTEM_CALL_EXIT_GROUP ||
           system_call == RT_SYSTEM_CALL_SIGRETURN || system_call == RT_SYSTEM_CALL_EXECVE ||
           system_call == RT_SYSTEM_CALL_EXECVEAT;
}

/* Whether the switch records show that the thread left its CPU during the wait. It sets the kind of wait. */
static bool left_cpu(const struct rt_wait_collector *collector, struct rt_wait *wait)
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

static bool is_listed(const struct rt_wait_collector *collector, struct thread_state *state)
{
    struct rt_wait *wait = &state->wait;
    uint64_t duration = wait->end - wait->start, least = collector->waits->min_duration;

    if (!duration || duration < least || (wait->never_ends && never_returns(wait->system_call)))
        return false;
    if (collector->history->shows_blocking)
        return left_cpu(collector, wait);
    if (!state->is_in_system_call)
        return false;
    const struct rt_thread_history *thread = rt_threads_thread(collector->history, wait->tid);
    uint64_t preempted = rt_thread_preempted(thread, wait->end) - rt_thread_preempted(thread, wait->start);
    if (preempted > duration / 2 && duration - preempted < LONG_SYSTEM_CALL) {
        wait->kind = RETREAD_WAIT_PREEMPTED;
        return true;
    }
    if (state->has_futex_result && wait->futex)
        return futex_command_waits(state->futex_command) && state->futex_result != WOULD_BLOCK;
    return least || (wait->futex && futex_command_waits(state->futex_command)) ||
           duration >= LONG_SYSTEM_CALL;
}

static uint32_t capture_stack(struct rt_wait_collector *collector, const struct rt_moment *now)
{
    uint32_t capture = rt_capture_stack(&collector->waits->stacks, collector->replay, now->top);

    has(collector, capture);
    return capture;
}

static struct rt_waker waker_of(struct rt_wait_collector *collector, const struct rt_moment *now,
                                uint64_t time)
{
    return (struct rt_waker){ time, capture_stack(collector, now), collector->replay->part->tid };
}

static void end_wake(struct rt_wait_collector *collector, const struct rt_moment *now,
                     struct thread_state *state)
{
    bool hands_over = state->futex_command == FUTEX_UNLOCK_PI && !state->futex_result;
    uint64_t count = !state->has_futex_result ? 0 : hands_over ? 1 : RT_MAX(state->futex_result, 0);
    struct rt_waker waker = count ? waker_of(collector, now, state->wait.start) : (struct rt_waker){ 0 };

    bool wakes_two = state->futex_command == FUTEX_WAKE_OP;
    count = rt_futex_end_wake(&collector->futexes, RT_TAKE(state->futex_call), waker, now->time, count,
                              wakes_two);
    if (count && wakes_two) {
        struct rt_wait second = { .futex = state->second_futex, .pid = state->wait.pid };
        struct rt_futex_call *call = rt_futex_begin(&collector->futexes, &second, true);
        if (has(collector, call))
            rt_futex_end_wake(&collector->futexes, call, waker, now->time, count, false);
    }
}

/* The mutex was unlocked. Unless this thread has a timeout, it goes on until it has got it. */
static void end_wait_for_mutex(struct rt_wait_collector *collector, struct thread_state *state)
{
    const struct rt_wait *wait = &state->wait;

    rt_owners_forget(&collector->owners, wait->pid, wait->futex);
    if (state->futex_command == FUTEX_WAIT ||
        (state->futex_command != FUTEX_WAIT_BITSET && !state->futex_result))
        state->past.claim = (struct rt_mutex_owner){ NULL, wait->futex, wait->end, wait->pid, wait->tid };
}

static void end_stop(struct rt_wait_collector *collector, const struct rt_moment *now,
                     struct thread_state *state, bool never_ends)
{
    struct rt_wait *wait = &state->wait;

    if (!state->is_stopped)
        return;
    state->is_stopped = false;
    if (state->futex_call && state->futex_call->wakes)
        end_wake(collector, now, state);

    wait->end = RT_MAX(now->time, wait->start);
    wait->never_ends = never_ends;
    if (wait->system_call == RT_SYSTEM_CALL_EXIT_GROUP) {
        uint64_t *exit = rt_map_insert(&collector->exits, (uint32_t)wait->pid);
        if (has(collector, exit))
            *exit = wait->start;
    }
    if (state->waits_for_mutex && state->has_futex_result &&
        (!state->futex_result || state->futex_result == WOULD_BLOCK))
        end_wait_for_mutex(collector, state);
    wait->capture = is_listed(collector, state) ? capture_stack(collector, now) : 0;
    if (state->futex_call)
        rt_futex_end_wait(&collector->futexes, RT_TAKE(state->futex_call), wait,
                          state->has_futex_result && !state->futex_result);
    else if (wait->capture)
        rt_waits_add(collector->waits, wait);
}

static void begin_stop(const struct rt_batch_part *part, struct thread_state *state, uint64_t time,
                       bool is_system_call, const struct retread_block *last_block)
{
    *state = (struct thread_state){
        .past = state->past,
        .is_known = true,
        .is_stopped = true,
        .is_in_system_call = is_system_call,
        .wait = { .start = time,
                  .pid = part->pid,
                  .tid = part->tid,
                  .system_call = (int16_t)(is_system_call ? system_call_in(last_block) : -1),
                  .kind = is_system_call ? RETREAD_WAIT_SYSTEM_CALL : RETREAD_WAIT_OTHER },
    };
}

static void follow_mutexes(struct rt_wait_collector *collector, struct thread_state *state,
                           const struct retread_event *event)
{
    const struct rt_wait *wait = &state->wait;
    struct rt_mutex_owner claim = state->past.claim;

    /* Had it failed to get that mutex, or unlocked it since, this call would be about its futex. */
    if (claim.futex && claim.futex != event->syscall.futex)
        has(collector, rt_owners_set(&collector->owners, claim));
    state->past.claim.futex = 0;
    if (event->syscall.number != RT_SYSTEM_CALL_FUTEX)
        return;
    state->waits_for_mutex = event->syscall.mutex_owner;
    if (state->waits_for_mutex)
        has(collector, rt_owners_set(&collector->owners,
                                     (struct rt_mutex_owner){ NULL, event->syscall.futex, wait->start,
                                                              wait->pid, event->syscall.mutex_owner }));
    else if (!futex_command_waits(event->syscall.futex_operation & FUTEX_COMMAND_MASK))
        rt_owners_forget(&collector->owners, wait->pid, event->syscall.futex);
}

static void note_continuity(const struct rt_batch_part *part, struct thread_past *past, uint64_t time,
                            const struct retread_record *record)
{
    past->tid = part->tid;
    if (past->has_just_lost_trace)
        past->whole_since = time;
    past->has_just_lost_trace = record->kind != RETREAD_RECORD_EVENT;
    if (past->has_just_lost_trace || record->event->type == RETREAD_EVENT_SIGNAL)
        past->claim.futex = 0;
}

static void name_system_call(struct rt_wait_collector *collector, const struct rt_moment *now,
                             struct thread_state *state, const struct retread_event *event)
{
    struct rt_wait *wait = &state->wait;
    bool exits = event->syscall.number == RT_SYSTEM_CALL_EXIT;

    state->is_in_system_call = true;
    wait->kind = RETREAD_WAIT_SYSTEM_CALL;
    wait->system_call = (int16_t)(event->syscall.number <= INT16_MAX ? (int)event->syscall.number : -1);
    follow_mutexes(collector, state, event);
    if (!event->syscall.futex || state->futex_call ||
        (!exits && event->syscall.number != RT_SYSTEM_CALL_FUTEX))
        return;
    wait->futex = event->syscall.futex;
    state->second_futex = event->syscall.second_futex;
    state->futex_command = exits ? FUTEX_WAKE : event->syscall.futex_operation & FUTEX_COMMAND_MASK;
    state->futex_call = rt_futex_begin(&collector->futexes, wait, !futex_command_waits(state->futex_command));
    /* As a thread ends, the kernel wakes the one that joins it. No result follows. */
    if (has(collector, state->futex_call) && exits)
        rt_futex_end_wake(&collector->futexes, RT_TAKE(state->futex_call),
                          waker_of(collector, now, wait->start), UINT64_MAX, 1, false);
}

static void take_record(void *view, struct rt_replay *replay, const struct rt_moment *now,
                        const struct retread_record *record)
{
    struct rt_wait_collector *collector = view;
    struct thread_state *state = state_of(collector);
    const struct retread_event *event = record->kind == RETREAD_RECORD_EVENT ? record->event : NULL;

    if (state)
        note_continuity(replay->part, &state->past, now->time, record);
    if (!state || !event || event->flags & RETREAD_EVENT_STATUS)
        return;
    state->is_known = true;
    if (event->type == RETREAD_EVENT_DISABLE && !state->is_stopped && rt_replay_depth(replay, now->top)) {
        bool is_system_call = !(event->flags & RETREAD_EVENT_ASYNCHRONOUS) && now->last_block &&
                              now->last_block->branch == RETREAD_BRANCH_FAR_CALL;
        begin_stop(replay->part, state, now->time, is_system_call, now->last_block);
        if (is_system_call && state->wait.system_call < 0 && is_exit_function(collector, now))
            state->wait.system_call = RT_SYSTEM_CALL_EXIT_GROUP;
    } else if (event->type == RETREAD_EVENT_SYSCALL && state->is_stopped) {
        name_system_call(collector, now, state, event);
    } else if (event->type == RETREAD_EVENT_FUTEX_RESULT) {
        state->has_futex_result = true;
        state->futex_result = event->result;
    } else if (event->type == RETREAD_EVENT_ENABLE || event->type == RETREAD_EVENT_SIGNAL) {
        end_stop(collector, now, state, event->type == RETREAD_EVENT_SIGNAL && event->signal.is_fatal);
    }
}

/* A span of time may begin in the middle of a wait, after the events that say what it is. */
static void take_idle_span(void *view, struct rt_replay *replay, const struct rt_moment *now,
                           const struct rt_span *span)
{
    struct thread_state *state = state_of(view);
    uint64_t start = now->time - span->time;

    if (state && !state->is_known && span->kind == RT_SPAN_WAIT && now->top->flags & RT_FRAME_CLIPPED_START &&
        start == ((struct rt_wait_collector *)view)->waits->flow->options.from)
        begin_stop(replay->part, state, start, true, NULL);
}

/* The trace of a thread ends, or has a gap, while it is stopped. */
static void leave(void *view, struct rt_replay *replay, const struct rt_moment *now)
{
    struct thread_state *state =
        now->top->flags & (RETREAD_FRAME_UNFINISHED | RT_FRAME_CLIPPED_END) ? state_of(view) : NULL;

    (void)replay;
    if (state)
        end_stop(view, now, state, !(now->top->flags & RT_FRAME_CLIPPED_END));
}

struct rt_wait_collector *rt_wait_collector_create(struct retread_waits *waits,
                                                   const struct retread_flow *flow)
{
    struct rt_wait_collector *collector = calloc(1, sizeof *collector);

    if (collector) {
        collector->waits = collector->futexes.waits = waits;
        collector->history = &flow->recording->threads;
    }
    return collector;
}

enum retread_status rt_wait_collector_take(struct rt_wait_collector *collector, struct rt_replay *replay,
                                           const struct rt_batch *batch, struct retread_error *error)
{
    static const struct rt_replay_hooks hooks = {
        .leave = leave, .span = take_idle_span, .record = take_record, .skips_code = true
    };

    collector->replay = replay;
    return rt_replay_batch(replay, batch, &hooks, collector) ? RETREAD_OK : rt_fail_memory(error);
}

/* `states` has an index + 1 for each tid. */
static void explain_open_wait(struct rt_wait_collector *collector, const struct rt_map *states,
                              struct rt_wait *wait)
{
    const uint64_t *exit = rt_map_find(&collector->exits, (uint32_t)wait->pid);
    const struct rt_mutex_owner *owner = rt_owners_find(&collector->owners, wait->pid, wait->futex);
    const uint64_t *index = owner ? rt_map_find(states, (uint32_t)owner->tid) : NULL;
    const struct thread_state *holder = index ? &collector->threads.items[*index - 1] : NULL;

    wait->ended_by_exit = exit && *exit <= wait->end &&
                          *exit >= rt_threads_life(collector->history, wait->pid, wait->start).start;
    wait->waker = wait->holder = (struct rt_waker){ 0 };
    /* The holder may have unlocked it where its trace is missing. */
    if (!holder || holder->past.has_just_lost_trace || holder->past.whole_since > owner->since ||
        owner->since > wait->end)
        return;
    wait->holder = (struct rt_waker){ .time = owner->since, .tid = owner->tid };
    wait->is_deadlocked = holder->wait.system_call == RT_SYSTEM_CALL_EXIT;
}

static bool explain_open_waits(struct rt_wait_collector *collector)
{
    struct rt_map states = { 0 };
    bool fits = true;

    for (size_t i = 0; fits && i < collector->threads.count; i++) {
        uint64_t *index = rt_map_insert(&states, (uint32_t)collector->threads.items[i].past.tid);
        if ((fits = index))
            *index = i + 1;
    }
    RT_EACH (wait, &collector->waits->never_ending)
        explain_open_wait(collector, &states, wait);
    rt_map_release(&states);
    return fits;
}

bool rt_wait_collector_flush(struct rt_wait_collector *collector)
{
    RT_EACH (state, &collector->threads) {
        if (state->futex_call && state->futex_call->wakes)
            rt_futex_end_wake(&collector->futexes, state->futex_call, (struct rt_waker){ 0 }, 0, 0, false);
        else if (state->futex_call)
            rt_futex_end_wait(&collector->futexes, state->futex_call, &state->wait, false);
    }
    bool fits = explain_open_waits(collector);
    RT_RELEASE(&collector->threads);
    rt_owners_release(&collector->owners);
    rt_map_release(&collector->exits);
    return fits;
}
