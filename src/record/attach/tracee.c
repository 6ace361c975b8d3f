#include "record/attach/tracee.h"

#include "base/clock.h"

#include <errno.h>
#include <signal.h>
#include <sys/uio.h>

enum { CONTROL_REGISTER = 7 };

static int set_debug_register(const struct rt_tracee *tracee, size_t index, uint64_t value)
{
    size_t place = offsetof(struct user, u_debugreg) + index * sizeof(uint64_t);
    return ptrace(PTRACE_POKEUSER, tracee->tid, place, value) == 0 ? 0 : errno;
}

/* Only the local enable bits are set: zeros in the other fields mean a break on execution. */
static uint64_t control_for(const uint64_t addresses[RT_DEBUG_REGISTERS])
{
    uint64_t control = 0;
    for (size_t i = 0; i < RT_DEBUG_REGISTERS; i++)
        control |= (uint64_t)(addresses[i] != 0) << (2 * i);
    return control;
}

int rt_tracee_arm(struct rt_tracee *tracee)
{
    uint64_t wanted[RT_DEBUG_REGISTERS];
    int number = 0;

    memcpy(wanted, tracee->plan.addresses, sizeof wanted);
    if (tracee->calls.count)
        wanted[RT_DEBUG_REGISTERS - 1] = tracee->calls.items[tracee->calls.count - 1].return_address;
    for (size_t i = 0; i < RT_DEBUG_REGISTERS && !number; i++)
        if (wanted[i] && wanted[i] != tracee->armed[i])
            number = set_debug_register(tracee, i, wanted[i]);
    if (!number && control_for(wanted) != control_for(tracee->armed))
        number = set_debug_register(tracee, CONTROL_REGISTER, control_for(wanted));
    if (!number)
        memcpy(tracee->armed, wanted, sizeof wanted);
    /* It may be killed at any moment. */
    return number == ESRCH ? 0 : number;
}

bool rt_tracee_has_pending_trap(const struct rt_tracee *tracee)
{
    siginfo_t pending;
    for (struct __ptrace_peeksiginfo_args which = { .nr = 1 };
         ptrace(PTRACE_PEEKSIGINFO, tracee->tid, &which, &pending) == 1; which.off++)
        if (pending.si_signo == SIGTRAP && pending.si_code == TRAP_HWBKPT)
            return true;
    return false;
}

size_t rt_tracee_read(const struct rt_tracee *tracee, uint64_t address, void *buffer, size_t size)
{
    struct iovec here = { buffer, size };
    struct iovec there = { (void *)address, size }; /* NOLINT(performance-no-int-to-ptr) */
    ssize_t got = process_vm_readv(tracee->tid, &here, 1, &there, 1, 0);
    return got > 0 ? (size_t)got : 0;
}

/* Drops the timed calls that longjmp or an exception has left. */
static void drop_calls_below(struct rt_tracee *tracee, uint64_t stack_pointer)
{
    while (tracee->calls.count && tracee->calls.items[tracee->calls.count - 1].stack_pointer < stack_pointer)
        tracee->calls.count--;
}

bool rt_tracee_begin_call(struct rt_tracee *tracee, const struct user_regs_struct *registers, bool is_timed)
{
    struct rt_watched_call call = { .stack_pointer = registers->rsp + sizeof call.return_address,
                                    .function = registers->rip,
                                    .is_timed = is_timed };
    __auto_type calls = &tracee->calls;

    drop_calls_below(tracee, call.stack_pointer);
    if (!rt_tracee_read(tracee, registers->rsp, &call.return_address, sizeof call.return_address))
        return true;
    /* A call at this very depth goes on only if it has made a tail call to another function. */
    for (size_t i = calls->count; i-- && calls->items[i].stack_pointer == call.stack_pointer;) {
        const struct rt_watched_call *open = &calls->items[i];
        if (open->return_address != call.return_address ||
            (open->function == call.function && open->is_timed == is_timed))
            memmove(&calls->items[i], open + 1, (--calls->count - i) * sizeof call);
    }
    call.start = rt_monotonic_time();
    return RT_PUSH(calls, call);
}

bool rt_tracee_end_call(struct rt_tracee *tracee, const struct user_regs_struct *registers,
                        struct rt_watched_call *call)
{
    drop_calls_below(tracee, registers->rsp);
    if (!tracee->calls.count)
        return false;
    *call = tracee->calls.items[tracee->calls.count - 1];
    if (call->stack_pointer != registers->rsp || call->return_address != registers->rip)
        return false;
    tracee->calls.count--;
    return true;
}
