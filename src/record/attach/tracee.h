/* One thread under ptrace. Unless they say otherwise, these need it to be stopped. */
#ifndef RT_RECORD_ATTACH_TRACEE_H
#define RT_RECORD_ATTACH_TRACEE_H

#include "record/attach/plan.h"

#include <sys/ptrace.h>
#include <sys/user.h>

/* A call that is being timed, or whose result is wanted. */
struct rt_watched_call {
    uint64_t return_address;
    uint64_t stack_pointer; /* as it is after the return */
    uint64_t function, start;
    bool is_timed;
};

struct rt_tracee {
    int32_t pid, tid;
    struct rt_plan plan;
    uint64_t armed[RT_DEBUG_REGISTERS]; /* what the registers hold; 0 if one is off */
    RT_ARRAY(struct rt_watched_call) calls;
};

/* For the requests that take a number. */
static inline long rt_ptrace(enum __ptrace_request request, int32_t tid, uintptr_t number)
{
    return ptrace(request, tid, NULL, number);
}

/* Brings the debug registers in line with the plan and the innermost call. Returns 0 or an errno. */
int rt_tracee_arm(struct rt_tracee *tracee);

/* Whether it has hit a breakpoint, but has not yet stopped for that. */
bool rt_tracee_has_pending_trap(const struct rt_tracee *tracee);

/* Returns how many bytes could be read. */
size_t rt_tracee_read(const struct rt_tracee *tracee, uint64_t address, void *buffer, size_t size);

/* At a function's first instruction. False when memory runs out. */
bool rt_tracee_begin_call(struct rt_tracee *tracee, const struct user_regs_struct *registers, bool is_timed);
/* Takes one of the calls from which it has just returned: tail calls end together. False if there is none. */
bool rt_tracee_end_call(struct rt_tracee *tracee, const struct user_regs_struct *registers,
                        struct rt_watched_call *call);

#endif
