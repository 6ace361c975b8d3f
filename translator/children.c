/* New threads and processes, the end of a thread, and exec. */
#include "hooks.h"
#include "leave.h"
#include "mutexes.h"
#include "signals.h"
#include "syscalls.h"
#include "trace.h"

#include <fcntl.h>
#include <linux/prctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define CLONE_CLEARS_HANDLERS (1ULL << 32)

/* entry.S */
long clone_syscall(long number, const uint64_t arguments[6], struct thread *child);
_Noreturn void exit_thread(int status, uint32_t *is_free);

struct clone_request {
    uint64_t flags, pidfd, child_tid; /* the start of struct clone_args */
};

static bool read_request(long number, const uint64_t arguments[6], struct clone_request *request)
{
    *request = (struct clone_request){ number == SYS_vfork ? CLONE_VM | CLONE_VFORK : 0 };
    if (number == SYS_clone)
        *request = (struct clone_request){ (uint32_t)arguments[0], 0, arguments[3] };
    return number != SYS_clone3 || copy_checked(request, (const void *)arguments[0], sizeof *request);
}

/* Returns false, with the mask as it was, if the thread has a signal to take or is to leave. */
static bool block_signals(struct thread *thread)
{
    set_real_mask(ALL_SIGNALS);
    if (!LOAD(thread->interrupted) && !LOAD(thread->process->leaving))
        return true;
    set_real_mask(~FAULT_SIGNALS | thread->held_signals);
    STORE(thread->interrupted, 1); /* so that the program's mask is installed again */
    return false;
}

static void free_process(struct process *process)
{
    process->next_free = space.free_processes;
    space.free_processes = process;
}

/* For a child in the same address space. Needs the mutex. */
static struct thread *create_child(const struct thread *parent, uint64_t flags)
{
    struct process *process = flags & CLONE_SIGHAND ? parent->process : process_create();
    struct thread *child = process ? thread_create(process) : NULL;

    if (!child)
        return NULL;
    if (process != parent->process) {
        memcpy(process->actions, parent->process->actions, sizeof process->actions);
        process->added_address_limit = parent->process->added_address_limit;
    }
    child->registers = parent->registers;
    child->signal_mask = parent->signal_mask;
    child->in_pid_namespace = parent->in_pid_namespace;
    if (flags & CLONE_VFORK)
        child->signal_stack = parent->signal_stack;
    return child;
}

/* A child that was never started, or a child of vfork() that has gone on to another program or ended. */
static void remove_child(struct thread *parent, struct thread *child)
{
    STORE(child->uses_cache, 0);
    lock_space(parent);
    if (!child->process->has_left && !child->has_ended) {
        thread_remove(child);
        if (child->process == parent->process)
            leave_process(child);
    }
    if (child->process != parent->process)
        free_process(child->process);
    STORE(child->is_free, 1);
    unlock_space();
}

long child_syscall(struct thread *thread, long number, const uint64_t arguments[6])
{
    struct clone_request request;

    if (!read_request(number, arguments, &request))
        return program_syscall(number, arguments);
    if ((request.flags & (CLONE_SIGHAND | CLONE_THREAD)) == CLONE_SIGHAND) {
        request_leave(thread, RT_NATIVE_THREADS); /* two processes with one set of handlers */
        return SYSCALL_REPEAT;
    }
    if (!block_signals(thread))
        return SYSCALL_REPEAT;

    /* A copy of the address space must not catch another thread in the middle of a change. */
    bool shares_memory = request.flags & CLONE_VM;
    lock_space(thread);
    struct thread *child = shares_memory ? create_child(thread, request.flags) : thread;
    if (shares_memory)
        unlock_space();

    long result = SYSCALL_REPEAT;
    if (child) {
        child->birth = (struct birth){
            .flags = request.flags,
            .exit_futex = request.flags & CLONE_CHILD_CLEARTID ? request.child_tid : 0,
            .parent_pid = thread->slot ? thread->slot->pid : 0,
            .parent_tid = thread->slot ? thread->slot->tid : 0,
            .time = now(),
        };
        probe_before_syscall(thread, false);
        result = clone_syscall(number, arguments, child);
    } else {
        request_leave(thread, RT_NATIVE_MEMORY);
    }
    if (!shares_memory)
        unlock_space();
    else if (child && (failed(result) || request.flags & CLONE_VFORK))
        remove_child(thread, child);
    install_mask(thread);
    return result;
}

/* The other threads were not copied. */
static void become_only_thread(struct thread *thread)
{
    for (struct thread *other = space.threads; other; other = other->next) {
        other->is_free = other != thread;
        other->uses_cache = other->in_syscall = 0;
    }
    space.thread_count = thread->process->members = 1;
    thread->process->has_woken_all = 0;
    thread->process->is_dying = false;
    thread->held_signals = 0;
    forget_threads();
    space.mutex = 0;
}

static void start_process(struct thread *thread)
{
    struct process *process = thread->process;
    bool was_first = process->pid == 1 || thread->birth.flags & CLONE_VM;

    process->pid = thread->tid;
    process->parent_pid = (int32_t)SYSTEM(SYS_getppid);
    thread->in_pid_namespace |= !process->parent_pid; /* its parent is outside */
    process->shares_memory = thread->birth.flags & CLONE_VM;
    if (thread->birth.flags & CLONE_CLEARS_HANDLERS)
        for (int signal = 1; signal <= SIGNALS; signal++)
            process->actions[signal] =
                (struct signal_action){ process->actions[signal].handler == HANDLER_IGNORE };
    if (thread->birth.flags & CLONE_CLEARS_HANDLERS || process->pid == 1 ||
        (was_first && thread->in_pid_namespace))
        install_actions(process);
}

void start_child(struct thread *thread)
{
    thread->tid = (int32_t)SYSTEM(SYS_gettid);
    thread->exit_futex = thread->birth.exit_futex;
    thread->is_vfork_child = thread->birth.flags & CLONE_VFORK && thread->birth.flags & CLONE_VM;
    if (!(thread->birth.flags & CLONE_VM))
        become_only_thread(thread);
    if (!(thread->birth.flags & CLONE_THREAD))
        start_process(thread);
    finish_syscall(thread, 0);
    thread_start(thread, RT_ASK_START_CHILD);
    continue_on_own_stack();
}

long exit_syscall(struct thread *thread, int status)
{
    uint32_t unused;

    if (!block_signals(thread))
        return SYSCALL_REPEAT;
    probe_before_syscall(thread, true);
    trace_close(thread);

    lock_space(thread);
    thread->has_ended = true;
    thread_remove(thread);
    leave_process(thread);
    unlock_space();
    exit_thread(status, thread->is_vfork_child ? &unused : &thread->is_free);
}

enum program_file { FILE_MISSING, FILE_ORDINARY, FILE_PRIVILEGED };

/* Under ptrace, a program would not gain its rights. */
static enum program_file examine_program(long number, const uint64_t arguments[6])
{
    enum { MOUNT_IGNORES_SETUID = 2 };
    bool is_at = number == SYS_execveat;
    uint64_t path = arguments[is_at];
    struct stat file = { 0 };
    struct statfs mount = { 0 };

    long result = SYSTEM(SYS_newfstatat, is_at ? arguments[0] : (uint64_t)AT_FDCWD, path, &file,
                         is_at ? arguments[4] & (AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) : 0);
    if (result == -ENOENT || result == -ENOTDIR || result == -EACCES)
        return FILE_MISSING;

    long user = SYSTEM(SYS_geteuid);
    bool gains = (file.st_mode & S_ISUID && file.st_uid != user) ||
                 (file.st_mode & S_ISGID && file.st_mode & S_IXGRP && file.st_gid != SYSTEM(SYS_getegid)) ||
                 (user && SYSTEM(SYS_getxattr, path, "security.capability", NULL, 0) > 0);
    if (!gains || SYSTEM(SYS_prctl, PR_GET_NO_NEW_PRIVS) == 1)
        return FILE_ORDINARY;
    SYSTEM(SYS_statfs, path, &mount);
    return mount.f_flags & MOUNT_IGNORES_SETUID ? FILE_ORDINARY : FILE_PRIVILEGED;
}

/* The new program inherits the mask, the ignored signals and a flag of the stack, so for a moment they must
 * be the real ones. */
static long run_exec(struct thread *thread, long number, const uint64_t arguments[6])
{
    const struct process *process = thread->process;
    uint64_t mask = thread->signal_mask;
    stack_t no_stack = { .ss_flags = SS_DISABLE | (int)(thread->signal_stack.ss_flags & STACK_AUTODISARM) };

    for (int signal = 1; signal <= SIGNALS; signal++)
        if (SIGNAL_BIT(signal) & FAULT_SIGNALS && process->actions[signal].handler == HANDLER_IGNORE)
            install_program_action(process, signal);
    SYSTEM(SYS_sigaltstack, &no_stack, NULL);
    long result =
        program_syscall(SYS_rt_sigprocmask, (uint64_t[6]){ SIG_SETMASK, (uint64_t)&mask, 0, sizeof mask });
    if (!result)
        result = program_syscall(number, arguments);

    install_catch_stack(thread);
    set_real_mask(~FAULT_SIGNALS | thread->held_signals);
    STORE(thread->interrupted, 1); /* so that the program's mask is installed again */
    for (int signal = 1; signal <= SIGNALS; signal++)
        if (SIGNAL_BIT(signal) & FAULT_SIGNALS && process->actions[signal].handler == HANDLER_IGNORE)
            install_action(process, signal);
    return result;
}

/* Asks the launcher to watch the exec with ptrace. */
static bool is_followed(struct thread *thread)
{
    if (!has_recorder(thread))
        return false;
    /* Where Yama allows ptrace only of descendants, this covers a daemon too. */
    if (!thread->in_pid_namespace)
        SYSTEM(SYS_prctl, PR_SET_PTRACER, space.boot.recorder_pid);
    thread->slot->added_address_limit = thread->process->added_address_limit;
    thread->slot->question.address = 0;
    ask_recorder(thread, RT_ASK_EXEC);
    return thread->slot->question.address; /* which the launcher sets before it ends the recording */
}

long exec_syscall(struct thread *thread, long number, const uint64_t arguments[6])
{
    enum program_file file = examine_program(number, arguments);

    if (file == FILE_MISSING)
        return run_exec(thread, number, arguments);

    bool followed = file == FILE_ORDINARY && is_followed(thread);
    enum rt_native_cause cause = file == FILE_PRIVILEGED ? RT_NATIVE_PRIVILEGED : RT_NATIVE_NO_PTRACE;
    long result = SYSCALL_REPEAT;
    if (!followed && LOAD(thread->process->leaving))
        return result;
    if (!followed) {
        ADD(space.area->native_processes[cause], 1);
        trace_leave(thread, cause);
        restore_address_limit(thread->process);
    }
    probe_before_syscall(thread, true);
    if (!LOAD(thread->process->leaving))
        result = run_exec(thread, number, arguments);
    if (followed)
        send_private_signal(thread, RT_PRIVATE_EXEC_FAILED);
    else
        ADD(space.area->native_processes[cause], -1);
    return result;
}
