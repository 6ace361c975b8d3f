/* Attaching to a process that is already running. */
#include "record/software/launcher_private.h"

#include "base/array.h"
#include "base/error.h"
#include "base/util.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <time.h>

enum { USER_CODE_SEGMENT = 0x33 };

struct attachment {
    struct rt_launcher *launcher; /* NULL to wake a translator that is there already */
    pid_t pid;
    RT_ARRAY(struct rt_stopped_thread) threads;
    int failure;
    bool uses_gs;
};

static bool has_thread(const struct attachment *attachment, pid_t tid)
{
    for (size_t i = 0; i < attachment->threads.count; i++)
        if (attachment->threads.items[i].tid == tid)
            return true;
    return false;
}

/* The value of a line of /proc/TID/status, or 0. */
static uint64_t status_value(pid_t tid, const char *name, int base, char *first)
{
    char path[64], line[256];
    uint64_t value = 0;

    snprintf(path, sizeof path, "/proc/%d/status", tid);
    FILE *file = fopen(path, "re");
    while (file && fgets(line, sizeof line, file)) {
        if (strncmp(line, name, strlen(name)) != 0)
            continue;
        value = strtoull(line + strlen(name), NULL, base);
        *first = line[strlen(name)];
    }
    if (file)
        fclose(file);
    return value;
}

static bool has_ended(pid_t tid)
{
    char state = 'X';
    status_value(tid, "State:\t", 10, &state);
    return state == 'X' || state == 'Z';
}

/* Signals that come first are delivered. Returns 0 also for a thread that has ended meanwhile. */
static int stop_thread(struct attachment *attachment, pid_t tid)
{
    struct rt_stopped_thread thread = { .tid = tid };
    int status;

    if (ptrace(PTRACE_SEIZE, tid, NULL, PTRACE_O_TRACESYSGOOD)) {
        int cause = errno;
        return has_ended(tid) ? 0 : cause;
    }
    for (;;) {
        ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
        if (rt_wait_for_stop(tid, &status) < 0)
            return 0;
        if (status >> 8 == PTRACE_EVENT_STOP)
            break;
        ptrace(PTRACE_CONT, tid, NULL, (long)status);
    }
    if (ptrace(PTRACE_GETREGS, tid, NULL, &thread.registers))
        return 0;
    attachment->uses_gs |= thread.registers.gs_base || thread.registers.gs;
    return RT_PUSH(&attachment->threads, thread) ? 0 : ENOMEM;
}

/* A thread may start another before it is stopped, so the list is read until it has nothing new. */
static int stop_threads(struct attachment *attachment)
{
    char path[64];
    int failure = 0;

    snprintf(path, sizeof path, "/proc/%d/task", attachment->pid);
    for (size_t known = SIZE_MAX; !failure && known != attachment->threads.count;) {
        DIR *folder = opendir(path);
        if (!folder)
            return errno == ENOENT ? ESRCH : errno;
        known = attachment->threads.count;
        for (const struct dirent *entry; !failure && (entry = readdir(folder));) {
            pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
            if (tid > 0 && !has_thread(attachment, tid))
                failure = stop_thread(attachment, tid);
        }
        closedir(folder);
    }
    return failure || attachment->threads.count ? failure : ESRCH;
}

/*
 * The private signal would kill a process that has no translator. One that has is known by the mark
 * at GS. Such a thread blocks the signal before it leaves, and cannot leave while it is stopped.
 */
static void wake_translator(const struct attachment *attachment)
{
    const siginfo_t info = { .si_signo = RT_PRIVATE_SIGNAL,
                             .si_errno = RT_PRIVATE_INTERRUPT,
                             .si_code = SI_QUEUE };

    for (size_t i = 0; i < attachment->threads.count; i++) {
        const struct rt_stopped_thread *thread = &attachment->threads.items[i];
        uint64_t base = thread->registers.gs_base, mask;

        if (base &&
            (uint64_t)ptrace(PTRACE_PEEKDATA, thread->tid, base + RT_THREAD_MARK_OFFSET, NULL) ==
                RT_THREAD_MARK &&
            ptrace(PTRACE_PEEKDATA, thread->tid, base + RT_THREAD_IN_SYSCALL_OFFSET, NULL) &&
            !ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof mask, &mask) &&
            !(mask >> (RT_PRIVATE_SIGNAL - 1) & 1))
            syscall(SYS_rt_tgsigqueueinfo, attachment->pid, thread->tid, RT_PRIVATE_SIGNAL, &info);
    }
}

static void *attach(void *context)
{
    struct attachment *attachment = context;

    attachment->failure = stop_threads(attachment);
    if (!attachment->failure && attachment->uses_gs) {
        wake_translator(attachment);
    } else if (!attachment->failure && attachment->launcher) {
        struct rt_injection injection = { &attachment->launcher->handle, attachment->pid,
                                          attachment->threads.items, attachment->threads.count,
                                          RT_ASK_START_ATTACHED };
        attachment->failure =
            attachment->threads.items[0].registers.cs == USER_CODE_SEGMENT ? rt_inject(&injection) : ENOEXEC;
    }
    for (size_t i = 0; i < attachment->threads.count; i++) {
        if (!attachment->launcher || attachment->failure || attachment->uses_gs)
            rt_undo_interruption(&attachment->threads.items[i]);
        ptrace(PTRACE_DETACH, attachment->threads.items[i].tid, NULL, NULL);
    }
    return NULL;
}

static struct attachment try_to_attach(struct rt_launcher *launcher, pid_t pid)
{
    struct attachment attachment = { .launcher = launcher, .pid = pid };
    int failure = rt_run_as_tracer(attach, &attachment);

    if (failure)
        attachment.failure = failure;
    RT_RELEASE(&attachment.threads);
    return attachment;
}

void rt_launcher_wake_process(pid_t pid)
{
    try_to_attach(NULL, pid);
}

/* The launcher's system calls could kill it, and a filter that is in place cannot be read without privilege.
 */
static bool has_own_filter(pid_t pid)
{
    char unused;
    return status_value(pid, "Seccomp:", 10, &unused) > status_value(getpid(), "Seccomp:", 10, &unused) ||
           status_value(pid, "Seccomp_filters:", 10, &unused) >
               status_value(getpid(), "Seccomp_filters:", 10, &unused);
}

enum retread_status rt_launcher_attach(struct rt_launcher *launcher, pid_t pid, struct retread_error *error)
{
    enum { TRIES = 20 };
    const struct timespec pause = { .tv_nsec = 25 * 1000 * 1000 };
    char unused;
    pid_t leader = (pid_t)status_value(pid, "Tgid:", 10, &unused);

    if (leader && leader != pid)
        return rt_fail(error, RETREAD_ERR_ARGUMENT, "cannot attach to %d: it is a thread of process %d", pid,
                       leader);
    if (has_own_filter(pid))
        return rt_fail(
            error, RETREAD_ERR_UNSUPPORTED,
            "cannot attach to process %d: its seccomp filter may forbid what the software recorder needs; "
            "start it under 'retread record'",
            pid);

    /* The translator of a recorder that was killed leaves once it is woken. */
    struct attachment attachment = try_to_attach(launcher, pid);
    for (int i = 0; i < TRIES && !attachment.failure && attachment.uses_gs; i++) {
        nanosleep(&pause, NULL);
        attachment = try_to_attach(launcher, pid);
    }
    if (attachment.failure == ESRCH)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND, "cannot attach to process %d: there is no such process",
                       pid);
    if (attachment.failure == EPERM || attachment.failure == EACCES)
        return rt_fail(
            error, RETREAD_ERR_PERMISSION,
            "cannot attach to process %d: ptrace is refused; it must be yours and have no debugger, and "
            "kernel.yama.ptrace_scope must be 0, or else run retread as root",
            pid);
    if (attachment.failure == ENOEXEC)
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "cannot attach to process %d: it is not an x86-64 program", pid);
    errno = attachment.failure;
    if (errno)
        return rt_fail_errno(error, "cannot attach to process %d", pid);
    if (attachment.uses_gs)
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "cannot attach to process %d: it is being recorded already, or uses the GS register",
                       pid);
    launcher->attached = pid;
    return RETREAD_OK;
}
