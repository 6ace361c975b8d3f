/*
 * Breakpoints and signals, through ptrace. A stop at exec and another in the dynamic loader give each
 * file's address before any of its code runs, and a thread that is held can lose neither a hit nor trace.
 * All of this runs in the keeper's process.
 */
#include "base/clock.h"
#include "base/error.h"
#include "record/attach/keeper.h"
#include "record/attach/refusals.h"
#include "record/attach/tracee.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

enum {
    OPTIONS = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC |
              PTRACE_O_TRACEEXIT,
    /* The loader reports before and after it maps the first libraries. */
    LOADER_STOPS_BEFORE_MAIN = 2,
};

struct tracer {
    const struct rt_keeper *keeper;
    struct rt_watcher *watcher;
    struct rt_planner planner;
    rt_code_mappings code;
    RT_ARRAY(struct rt_tracee) tracees;
    RT_ARRAY(uint8_t) stack;
    bool is_detaching;
    uint64_t loader_stops;
};

static struct rt_tracee *find_tracee(const struct tracer *tracer, int32_t tid)
{
    RT_EACH (tracee, &tracer->tracees)
        if (tracee->tid == tid)
            return tracee;
    return NULL;
}

static void remove_tracee(struct tracer *tracer, int32_t tid)
{
    struct rt_tracee *tracee = find_tracee(tracer, tid);
    if (!tracee)
        return;
    RT_RELEASE(&tracee->calls);
    *tracee = tracer->tracees.items[--tracer->tracees.count];
}

/* Each thread is detached at its next stop, once its breakpoints are off. */
static void start_detaching(struct tracer *tracer)
{
    if (tracer->is_detaching)
        return;
    tracer->is_detaching = true;
    for (size_t i = tracer->tracees.count; i--;)
        if (rt_ptrace(PTRACE_INTERRUPT, tracer->tracees.items[i].tid, 0) != 0)
            remove_tracee(tracer, tracer->tracees.items[i].tid);
}

/* Gives the new plan to every thread of the process. The others take it up at a stop of their own. */
static enum retread_status update_breakpoints(struct tracer *tracer, const struct rt_tracee *stopped,
                                              struct retread_error *error)
{
    struct rt_plan plan;
    RT_TRY(rt_read_code_mappings(tracer->watcher, stopped->pid, stopped->tid, &tracer->code, error));
    RT_TRY(rt_plan_breakpoints(&tracer->planner, &tracer->code, &plan, error));
    RT_EACH (tracee, &tracer->tracees) {
        if (tracee->pid != stopped->pid || memcmp(&tracee->plan, &plan, sizeof plan) == 0)
            continue;
        tracee->plan = plan;
        if (tracee != stopped)
            rt_ptrace(PTRACE_INTERRUPT, tracee->tid, 0);
    }
    return RETREAD_OK;
}

static enum retread_status add_tracee(struct tracer *tracer, int32_t tid, struct retread_error *error)
{
    struct rt_tracee added = { rt_process_of_thread(tid), tid };
    bool has_plan = !*tracer->planner.program;

    for (size_t i = 0; i < tracer->tracees.count && !has_plan; i++) {
        has_plan = tracer->tracees.items[i].pid == added.pid;
        if (has_plan)
            added.plan = tracer->tracees.items[i].plan;
    }
    if (!RT_PUSH(&tracer->tracees, added))
        return rt_fail_memory(error);
    return has_plan ? RETREAD_OK : update_breakpoints(tracer, find_tracee(tracer, tid), error);
}

static struct rt_hit hit_of(const struct rt_tracee *tracee, const struct user_regs_struct *r, uint64_t number)
{
    return (struct rt_hit){
        tracee->pid,
        tracee->tid,
        number,
        rt_monotonic_time(),
        .held = true,
        .registers = { r->rax, r->rbx, r->rcx, r->rdx, r->rsi, r->rdi, r->rbp, r->rsp, r->rip, r->eflags,
                       r->cs,  r->ss,  r->r8,  r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15 },
    };
}

/* `function` is 0 at a call. */
static void report_values(struct tracer *tracer, struct rt_hit hit, uint64_t function)
{
    hit.kind = function ? RT_HIT_RESULT : RT_HIT_ARGUMENTS;
    hit.function = function;
    if (!rt_keeper_report_hit(tracer->keeper, &hit))
        start_detaching(tracer);
}

static enum retread_status report(struct tracer *tracer, const struct rt_tracee *tracee,
                                  const struct user_regs_struct *r, uint64_t number,
                                  struct retread_error *error)
{
    const struct rt_watcher_options *options = &tracer->watcher->options;
    struct rt_stack_range range = rt_find_stack(tracee->tid, r->rsp);
    struct rt_hit hit = hit_of(tracee, r, number);

    size_t size = RT_MIN(range.end - r->rsp, options->stack_limit);
    if (!RT_RESERVE(&tracer->stack, size + 1))
        return rt_fail_memory(error);
    hit.stack = tracer->stack.items;
    size_t absent = RT_MIN(range.start - r->rsp, size);
    memset(tracer->stack.items, 0, absent);
    hit.stack_size =
        absent + rt_tracee_read(tracee, r->rsp + absent, tracer->stack.items + absent, size - absent);
    if (!rt_keeper_report_hit(tracer->keeper, &hit))
        start_detaching(tracer);
    return RETREAD_OK;
}

static enum retread_status count_hit(struct tracer *tracer, const struct rt_tracee *tracee,
                                     const struct user_regs_struct *registers, struct retread_error *error)
{
    uint64_t number = rt_watcher_count_hit(tracer->watcher);
    if (number)
        RT_TRY(report(tracer, tracee, registers, number, error));
    if (rt_watcher_has_enough(tracer->watcher))
        start_detaching(tracer);
    return RETREAD_OK;
}

static enum retread_status at_roles(struct tracer *tracer, struct rt_tracee *tracee, uint64_t roles,
                                    const struct user_regs_struct *registers, struct retread_error *error)
{
    if (roles >> RT_AT_SNAPSHOT_CALL & 1)
        return report(tracer, tracee, registers, 0, error);
    if (roles >> RT_AT_LOADER & 1) {
        tracer->loader_stops++;
        return update_breakpoints(tracer, tracee, error);
    }
    if (!(roles >> RT_AT_PROBE & 1))
        return RETREAD_OK;
    if (!tracer->watcher->options.slower_than)
        return count_hit(tracer, tracee, registers, error);
    return rt_tracee_begin_call(tracee, registers, true) ? RETREAD_OK : rt_fail_memory(error);
}

/* start_detaching() may move the tracee, so it is not used after that. */
static enum retread_status at_breakpoint(struct tracer *tracer, struct rt_tracee *tracee,
                                         const struct user_regs_struct *registers,
                                         struct retread_error *error)
{
    struct rt_hit hit = hit_of(tracee, registers, 0);
    uint64_t roles = 0;
    bool was_slow = false;

    for (size_t i = 0; i < tracee->plan.count; i++)
        roles |= tracee->plan.addresses[i] == registers->rip ? tracee->plan.roles[i] : 0;
    for (struct rt_watched_call call;
         !tracer->is_detaching && rt_tracee_end_call(tracee, registers, &call);) {
        if (call.is_timed)
            was_slow |= hit.time - call.start > tracer->watcher->options.slower_than;
        else
            report_values(tracer, hit, call.function);
    }
    if (was_slow && !tracer->is_detaching)
        RT_TRY(count_hit(tracer, tracee, registers, error));
    if (roles >> RT_AT_VALUES & 1 && !tracer->is_detaching) {
        if (!rt_tracee_begin_call(tracee, registers, false))
            return rt_fail_memory(error);
        report_values(tracer, hit, 0);
    }
    return tracer->is_detaching ? RETREAD_OK : at_roles(tracer, tracee, roles, registers, error);
}

static bool is_our_trap(int32_t tid, int signal)
{
    siginfo_t cause;
    return signal == SIGTRAP && ptrace(PTRACE_GETSIGINFO, tid, NULL, &cause) == 0 &&
           cause.si_code == TRAP_HWBKPT;
}

/* Follows a stop that was for `event`, or else for `signal`, which is 0 at a breakpoint. */
static enum retread_status handle_stop_cause(struct tracer *tracer, int32_t tid, int event, int signal,
                                             struct retread_error *error)
{
    struct user_regs_struct registers;
    unsigned long former_tid;

    if (event == PTRACE_EVENT_EXEC) {
        if (!*tracer->planner.program)
            rt_program_of_thread(tid, tracer->planner.program);
        else
            tracer->loader_stops += LOADER_STOPS_BEFORE_MAIN;
        if (ptrace(PTRACE_GETEVENTMSG, tid, NULL, &former_tid) == 0)
            remove_tracee(tracer, (int32_t)former_tid);
        remove_tracee(tracer, tid);
    }
    if (!find_tracee(tracer, tid))
        RT_TRY(add_tracee(tracer, tid, error));
    bool is_probe = signal && signal == retread_probe_signal(tracer->watcher->options.probe);
    if (event || (signal && !is_probe) || ptrace(PTRACE_GETREGS, tid, NULL, &registers) != 0)
        return RETREAD_OK;
    struct rt_tracee *tracee = find_tracee(tracer, tid);
    return is_probe ? count_hit(tracer, tracee, &registers, error)
                    : at_breakpoint(tracer, tracee, &registers, error);
}

static void detach_thread(struct tracer *tracer, int32_t tid, int signal)
{
    struct rt_tracee *tracee = find_tracee(tracer, tid);
    if (tracee) {
        tracee->plan = (struct rt_plan){ 0 };
        tracee->calls.count = 0;
        rt_tracee_arm(tracee);
        /* A pending SIGTRAP would kill it once detached. It stops for that at once, and is detached then. */
        if (rt_tracee_has_pending_trap(tracee) && rt_ptrace(PTRACE_CONT, tid, signal) == 0)
            return;
    }
    rt_ptrace(PTRACE_DETACH, tid, signal);
    remove_tracee(tracer, tid);
}

static enum retread_status at_stop(struct tracer *tracer, int32_t tid, int code, struct retread_error *error)
{
    const struct rt_watcher_options *options = &tracer->watcher->options;
    int event = code >> 8, stop_signal = code & 0xff;
    int signal = event || is_our_trap(tid, stop_signal) ? 0 : stop_signal;
    enum retread_status status = RETREAD_OK;

    if (event == PTRACE_EVENT_EXEC || (event != PTRACE_EVENT_EXIT && !tracer->is_detaching))
        status = handle_stop_cause(tracer, tid, event, signal, error);
    struct rt_tracee *tracee = find_tracee(tracer, tid);
    int number = tracee && status == RETREAD_OK && !tracer->is_detaching ? rt_tracee_arm(tracee) : 0;
    if (number)
        status = rt_fail_to_attach(options->probe, RT_BREAKPOINT, number, error);
    if (status != RETREAD_OK) {
        bool loading = event == PTRACE_EVENT_EXEC || !tracer->watcher->counts.placed;
        if (options->starting && tid == options->pid && loading &&
            tracer->loader_stops <= LOADER_STOPS_BEFORE_MAIN)
            kill(tid, SIGKILL);
        start_detaching(tracer);
    }

    if (tracer->is_detaching || event == PTRACE_EVENT_EXIT)
        detach_thread(tracer, tid, signal);
    else
        rt_ptrace(event == PTRACE_EVENT_STOP && stop_signal != SIGTRAP ? PTRACE_LISTEN : PTRACE_CONT, tid,
                  signal);
    return status;
}

/* Once the tracer has collected the end of a process, its parent can collect it. */
static enum retread_status follow(struct tracer *tracer, struct retread_error *error)
{
    enum retread_status status = RETREAD_OK;

    while (!tracer->is_detaching || tracer->tracees.count) {
        int change;
        pid_t tid = waitpid(-1, &change, WNOHANG | __WALL);
        if (tid < 0)
            break;
        if (!tid) {
            rt_keeper_sleep(tracer->keeper, !tracer->is_detaching);
        } else if (WIFSTOPPED(change)) {
            enum retread_status outcome = at_stop(tracer, tid, change >> 8, status ? NULL : error);
            status = status ?: outcome;
        } else {
            remove_tracee(tracer, tid);
            if (tid == tracer->watcher->options.pid)
                start_detaching(tracer);
        }
        if (!tracer->is_detaching && rt_keeper_must_detach(tracer->keeper))
            start_detaching(tracer);
    }
    return status;
}

/* A thread that starts meanwhile is caught by the next round, or through the thread that made it. */
static enum retread_status seize(struct tracer *tracer, struct retread_error *error)
{
    const struct rt_watcher_options *options = &tracer->watcher->options;
    enum retread_status status = RETREAD_OK;
    rt_thread_ids threads = { 0 };
    int refusal = ESRCH;

    if (!options->starting)
        rt_program_of_thread(options->pid, tracer->planner.program);
    for (size_t known = SIZE_MAX; status == RETREAD_OK && known != tracer->tracees.count;) {
        known = tracer->tracees.count;
        if (!rt_list_threads(options->pid, &threads))
            status = rt_fail_memory(error);
        RT_EACH (tid, &threads) {
            if (status != RETREAD_OK || find_tracee(tracer, *tid))
                continue;
            if (rt_ptrace(PTRACE_SEIZE, *tid, OPTIONS) != 0) {
                refusal = errno;
                continue;
            }
            rt_ptrace(PTRACE_INTERRUPT, *tid, 0);
            status = add_tracee(tracer, *tid, error);
        }
    }
    RT_RELEASE(&threads);
    if (status == RETREAD_OK && !tracer->tracees.count)
        return rt_fail_to_attach(options->probe, RT_PTRACE, refusal, error);
    return status;
}

enum retread_status rt_trace_program(const struct rt_keeper *keeper, struct retread_error *error)
{
    struct rt_watcher *watcher = keeper->watcher;
    struct tracer tracer = { keeper, watcher, .planner.watcher = watcher };

    watcher->counts.placed = retread_probe_signal(watcher->options.probe);
    enum retread_status status = seize(&tracer, error);
    if (status == RETREAD_OK)
        rt_keeper_report_attached(keeper);
    else
        start_detaching(&tracer);
    enum retread_status outcome = follow(&tracer, status ? NULL : error);

    while (tracer.tracees.count)
        remove_tracee(&tracer, tracer.tracees.items->tid);
    RT_RELEASE(&tracer.tracees);
    RT_RELEASE(&tracer.stack);
    RT_RELEASE(&tracer.code);
    RT_RELEASE(&tracer.planner.files);
    return status ?: outcome;
}
