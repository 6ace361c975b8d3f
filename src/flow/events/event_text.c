#include "flow/events/event_text.h"

#include <retread/sample.h>

#include "base/util.h"

#include <linux/futex.h>
#include <stdio.h>
#include <sys/syscall.h>

#define NAME_AT(names, index) ((size_t)(index) < RT_COUNT(names) ? (names)[index] : NULL)

const char *retread_event_name(enum retread_event_type type)
{
    static const char *const names[] = {
        "enable",    "disable",     "interrupt", "overflow", "stop",   "mode",        "transaction",
        "paging",    "vmcs",        "ptwrite",   "exstop",   "mwait",  "power-entry", "power-exit",
        "frequency", "maintenance", "control",   "trigger",  "pause",  "syscall",     "futex-result",
        "signal",    "register",    "stack",     "argument", "result",
    };
    _Static_assert(RT_COUNT(names) == RETREAD_EVENT_RESULT + 1, "one name for each type");
    return NAME_AT(names, type);
}

const char *retread_syscall_name(uint32_t number)
{
    static const char *const names[] = {
#include "syscall_names.inc"
    };
    return NAME_AT(names, number);
}

const char *rt_register_name(uint32_t number)
{
    static const char *const names[] = {
        "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp", "rip", "rflags", [RETREAD_SAMPLE_R8] = "r8",
        "r9",  "r10", "r11", "r12", "r13", "r14", "r15",
    };
    return NAME_AT(names, number);
}

const char *rt_pause_cause_name(enum retread_pause_cause cause)
{
    static const char *const names[] = { "translation", "full buffer", "snapshot" };
    return NAME_AT(names, cause) ?: "other work";
}

const char *rt_futex_operation_name(uint32_t operation)
{
    static const char *const names[] = {
        "wait",           "wake",      "fd",         "requeue",     "cmp_requeue", "wake_op",
        "lock_pi",        "unlock_pi", "trylock_pi", "wait_bitset", "wake_bitset", "wait_requeue_pi",
        "cmp_requeue_pi", "lock_pi2",
    };
    return NAME_AT(names, operation & FUTEX_CMD_MASK);
}

static void describe_syscall(const struct retread_event *event, char *text, size_t capacity)
{
    const char *name = retread_syscall_name(event->syscall.number);
    const char *operation = rt_futex_operation_name(event->syscall.futex_operation) ?: "?";

    if (!name)
        snprintf(text, capacity, "%u", event->syscall.number);
    else if (event->syscall.second_futex)
        snprintf(text, capacity, "%s %s 0x%lx 0x%lx", name, operation, event->syscall.futex,
                 event->syscall.second_futex);
    else if (event->syscall.mutex_owner)
        snprintf(text, capacity, "%s %s 0x%lx owner %d", name, operation, event->syscall.futex,
                 event->syscall.mutex_owner);
    else if (event->syscall.number == SYS_futex)
        snprintf(text, capacity, "%s %s 0x%lx", name, operation, event->syscall.futex);
    else
        snprintf(text, capacity, "%s", name);
}

static void describe_signal(const struct retread_event *event, char *text, size_t capacity)
{
    const char *name = sigabbrev_np(event->signal.number);
    char subject[32], address[48] = "";

    if (name)
        snprintf(subject, sizeof subject, "SIG%s", name);
    else
        snprintf(subject, sizeof subject, "%d", event->signal.number);
    if (event->signal.is_fault)
        snprintf(address, sizeof address, ", address 0x%lx", event->signal.fault_address);
    snprintf(text, capacity, "%s%s%s", subject, address, event->signal.is_fatal ? ", fatal" : "");
}

void rt_describe_recorder_event(const struct retread_event *event, char *text, size_t capacity)
{
    const struct retread_event *e = event;

    switch (e->type) {
    case RETREAD_EVENT_PAUSE:
        snprintf(text, capacity, "%lu ns, %s", e->pause.duration, rt_pause_cause_name(e->pause.cause));
        break;
    case RETREAD_EVENT_SYSCALL: describe_syscall(e, text, capacity); break;
    case RETREAD_EVENT_FUTEX_RESULT: snprintf(text, capacity, "%ld", e->result); break;
    case RETREAD_EVENT_SIGNAL: describe_signal(e, text, capacity); break;
    case RETREAD_EVENT_REGISTER:
        snprintf(text, capacity, "%s 0x%lx", rt_register_name(e->reg.number) ?: "?", e->reg.value);
        break;
    case RETREAD_EVENT_STACK:
        snprintf(text, capacity, e->stack.context ? "0x%lx, was 0x%lx, from 0x%lx" : "0x%lx, was 0x%lx",
                 e->stack.pointer, e->stack.previous, e->stack.context);
        break;
    case RETREAD_EVENT_ARGUMENT:
        snprintf(text, capacity, "%u is 0x%lx", e->argument.index + 1, e->argument.value);
        break;
    case RETREAD_EVENT_RESULT: snprintf(text, capacity, "0x%lx", e->value); break;
    default: break;
    }
}
