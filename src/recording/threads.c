#include "recording/threads.h"

#include "base/search.h"
#include "base/util.h"

/* The maps hold an index plus one, so that a new entry's 0 means "none yet". */
#define FIND_OR_ADD(map, key, array)                                                                         \
    ({                                                                                                       \
        uint64_t *number_ = rt_map_insert(map, (uint32_t)(key));                                             \
        if (number_ && !*number_ && RT_EXTEND(array, (array)->count + 1))                                    \
            *number_ = (array)->count;                                                                       \
        (number_ && *number_) ? &(array)->items[*number_ - 1] : NULL;                                        \
    })

bool rt_threads_see(struct rt_threads *threads, int32_t pid, int32_t tid, uint64_t time, const char *name)
{
    if (pid < 0 || tid < 0)
        return true;
    struct rt_thread_history *thread = FIND_OR_ADD(&threads->thread_of_tid, tid, &threads->threads);
    if (!thread)
        return false;
    thread->last_seen = time;
    if (!name && thread->states.count && thread->states.items[thread->states.count - 1].pid == pid)
        return true;
    return RT_PUSH(&thread->states, (struct rt_thread_state){ time, pid, name });
}

bool rt_threads_run(struct rt_threads *threads, int32_t cpu, struct rt_turn_start turn, bool is_switch)
{
    if (cpu < 0 || turn.tid < 0)
        return true;
    struct rt_cpu_history *on = FIND_OR_ADD(&threads->cpu_of_number, cpu, &threads->cpus);
    if (!on)
        return false;
    on->has_switches |= is_switch;
    if (turn.pid < 0)
        turn.pid = rt_threads_pid(threads, turn.tid, turn.from);

    struct rt_turn_start *last = on->turns.count ? &on->turns.items[on->turns.count - 1] : NULL;
    turn.from = on->vacant_since && !turn.is_announced ? on->vacant_since : turn.from;
    on->vacant_since = 0;
    if (!last || last->pid != turn.pid || last->tid != turn.tid)
        return RT_PUSH(&on->turns, turn);
    last->is_announced = false;
    return true;
}

static const struct rt_thread_life UNKNOWN_LIFE = { 0, UINT64_MAX, UINT64_MAX };

bool rt_threads_start(struct rt_threads *threads, int32_t tid, uint64_t time, bool is_cloned)
{
    struct rt_thread_history *thread = (struct rt_thread_history *)rt_threads_thread(threads, tid);

    if (!thread)
        return true;
    if (thread->lives.count) {
        struct rt_thread_life *before = &thread->lives.items[thread->lives.count - 1];
        if (before->end == UINT64_MAX)
            return true; /* the same creation, told twice */
        before->next_start = time;
    }
    return RT_PUSH(&thread->lives, (struct rt_thread_life){ time, UINT64_MAX, UINT64_MAX, is_cloned });
}

bool rt_threads_exit(struct rt_threads *threads, int32_t tid, uint64_t time)
{
    struct rt_thread_history *thread = (struct rt_thread_history *)rt_threads_thread(threads, tid);

    if (thread && !thread->lives.count && !RT_PUSH(&thread->lives, UNKNOWN_LIFE))
        return false;
    if (thread)
        thread->lives.items[thread->lives.count - 1].end = time;
    return true;
}

struct rt_thread_life rt_threads_life(const struct rt_threads *threads, int32_t tid, uint64_t time)
{
    const struct rt_thread_history *thread = rt_threads_thread(threads, tid);

    if (!thread || !thread->lives.count)
        return UNKNOWN_LIFE;
    return thread->lives.items[RT_LAST_AT_MOST(thread->lives.items, thread->lives.count, start, time)];
}

bool rt_threads_switch_out(struct rt_threads *threads, int32_t tid, uint64_t time, bool is_preemption)
{
    struct rt_thread_history *thread = (struct rt_thread_history *)rt_threads_thread(threads, tid);

    if (!thread || !tid)
        return true;
    threads->shows_blocking |= !is_preemption;
    /* If the switch in between is missing, nothing is known of the earlier interval. */
    if (thread->off_cpu.count && thread->off_cpu.items[thread->off_cpu.count - 1].until == UINT64_MAX)
        thread->off_cpu.count--;
    struct rt_off_cpu interval = { time, UINT64_MAX, rt_thread_preempted(thread, time), is_preemption };
    return RT_PUSH(&thread->off_cpu, interval);
}

void rt_threads_switch_in(struct rt_threads *threads, int32_t tid, uint64_t time)
{
    const struct rt_thread_history *thread = rt_threads_thread(threads, tid);

    if (thread && thread->off_cpu.count &&
        thread->off_cpu.items[thread->off_cpu.count - 1].until == UINT64_MAX)
        thread->off_cpu.items[thread->off_cpu.count - 1].until = time;
}

uint64_t rt_thread_preempted(const struct rt_thread_history *thread, uint64_t time)
{
    size_t count = thread ? RT_COUNT_UP_TO(thread->off_cpu.items, thread->off_cpu.count, from, time) : 0;
    const struct rt_off_cpu *last = count ? &thread->off_cpu.items[count - 1] : NULL;

    if (!last)
        return 0;
    bool counts = last->is_preemption && last->until != UINT64_MAX;
    return last->preempted_before + (counts ? RT_MIN(time, last->until) - last->from : 0);
}

void rt_threads_prolong(struct rt_threads *threads, int32_t cpu, int32_t tid, uint64_t time)
{
    const struct rt_cpu_history *on = rt_threads_cpu(threads, cpu);
    if (!on || on->turns.count < 2)
        return;

    struct rt_turn_start *last = &on->turns.items[on->turns.count - 1];
    if (last->is_announced && last[-1].tid == tid)
        last->from = time;
}

void rt_threads_leave(struct rt_threads *threads, int32_t cpu, int32_t tid, uint64_t time)
{
    struct rt_cpu_history *on = (struct rt_cpu_history *)rt_threads_cpu(threads, cpu);
    const struct rt_turn_start *last = on && on->turns.count ? &on->turns.items[on->turns.count - 1] : NULL;

    if (last && (last->tid == tid || !last->is_announced))
        on->vacant_since = time;
}

bool rt_threads_forget_turns(struct rt_threads *threads)
{
    bool had_several = false;

    RT_EACH (cpu, &threads->cpus) {
        struct rt_turn_start only = { .pid = -1, .tid = -1 };
        bool is_first = true;
        RT_EACH (turn, &cpu->turns) {
            if (!rt_threads_is_traced(threads, turn->pid))
                continue;
            only.pid = is_first || only.pid == turn->pid ? turn->pid : -1;
            only.tid = is_first || only.tid == turn->tid ? turn->tid : -1;
            is_first = false;
        }
        had_several |= !is_first && only.tid < 0;
        cpu->turns.items[0] = only;
        cpu->turns.count = 1;
        cpu->has_switches = false;
    }
    return had_several;
}

const struct rt_thread_history *rt_threads_thread(const struct rt_threads *threads, int32_t tid)
{
    const uint64_t *number = rt_map_find(&threads->thread_of_tid, (uint32_t)tid);
    return number ? &threads->threads.items[*number - 1] : NULL;
}

const struct rt_thread_state *rt_threads_state(const struct rt_threads *threads, int32_t tid, uint64_t time)
{
    const struct rt_thread_history *thread = rt_threads_thread(threads, tid);
    if (!thread)
        return NULL;
    return &thread->states.items[RT_LAST_AT_MOST(thread->states.items, thread->states.count, from, time)];
}

const struct rt_cpu_history *rt_threads_cpu(const struct rt_threads *threads, int32_t cpu)
{
    const uint64_t *number = rt_map_find(&threads->cpu_of_number, (uint32_t)cpu);
    return number ? &threads->cpus.items[*number - 1] : NULL;
}

int32_t rt_threads_pid(const struct rt_threads *threads, int32_t tid, uint64_t time)
{
    const struct rt_thread_state *state = rt_threads_state(threads, tid, time);
    return state ? state->pid : tid;
}

struct retread_turn rt_cpu_turn(const struct rt_cpu_history *cpu, uint64_t time)
{
    size_t index = RT_LAST_AT_MOST(cpu->turns.items, cpu->turns.count, from, time);
    const struct rt_turn_start *turn = &cpu->turns.items[index];
    return (struct retread_turn){
        .pid = turn->pid,
        .tid = turn->tid,
        .from = index ? turn->from : 0,
        .until = index + 1 < cpu->turns.count ? turn[1].from : UINT64_MAX,
    };
}

void rt_threads_release(struct rt_threads *threads)
{
    RT_EACH (thread, &threads->threads) {
        RT_RELEASE(&thread->lives);
        RT_RELEASE(&thread->states);
        RT_RELEASE(&thread->off_cpu);
    }
    RT_EACH (cpu, &threads->cpus)
        RT_RELEASE(&cpu->turns);
    RT_RELEASE(&threads->threads);
    RT_RELEASE(&threads->cpus);
    rt_map_release(&threads->thread_of_tid);
    rt_map_release(&threads->cpu_of_number);
    rt_map_release(&threads->traced_pids);
}
