/* System calls: tracing stops for them, they take real time, and some change what is traced. */
#include "base/clock.h"
#include "packets.h"
#include "record/emulator/launch.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>

enum { LAST_ERRNO = 4095, PAGE_BYTES = 4096 };

static const char *own_program;

bool is_readable(uint64_t address)
{
    /* The kernel reads a signal set here, and so tests the address, before it refuses the operation. */
    return syscall(SYS_rt_sigprocmask, -1, address, NULL, sizeof(uint64_t)) && errno != EFAULT;
}

static bool is_readable_text(const char *text)
{
    for (uint64_t page = (uint64_t)text & -(uint64_t)PAGE_BYTES; is_readable(page); page += PAGE_BYTES) {
        uint64_t start = RT_MAX(page, (uint64_t)text);
        if (memchr((const void *)start, '\0', page + PAGE_BYTES - start))
            return true;
    }
    return false;
}

static bool is_readable_list(char *const *list)
{
    while (is_readable((uint64_t)list) && *list && is_readable_text(*list))
        list++;
    return !list || (is_readable((uint64_t)list) && !*list);
}

/* The exec closes descriptors and makes QEMU the process's file, so such paths are resolved before it. */
static const char *lasting_path(const char *path, char resolved[static PATH_MAX])
{
    char own[32];
    snprintf(own, sizeof own, "/proc/%d/exe", getpid());
    if (!strcmp(path, "/proc/self/exe") || !strcmp(path, own))
        return own_program;
    if (!strncmp(path, "/proc/self/fd/", 14) || !strncmp(path, "/dev/fd/", 8))
        return realpath(path, resolved);
    return path;
}

/* After a change of user or of root, the next QEMU might not get this far: the exec drops capabilities. */
static bool can_follow_exec(void)
{
    struct shmid_ds segment;
    return !shmctl(area_id, IPC_STAT, &segment) && (!geteuid() || geteuid() == segment.shm_perm.uid) &&
           !access(setup.plugin, R_OK);
}

/* QEMU would run the new program natively. If this returns, it does, or it gives the program the errno. */
static void exec_under_emulator(struct thread *thread)
{
    const char *path = (const char *)thread->arguments[0];
    char *const *arguments = (char *const *)thread->arguments[1];
    char *const *environment = (char *const *)thread->arguments[2];
    char resolved[PATH_MAX];
    struct rt_launch launch;

    if (eaccess(path, X_OK) || !is_readable_list(arguments) || !is_readable_list(environment))
        return;
    thread->slot->in_exec = true;
    path = lasting_path(path, resolved);
    if (!path)
        return;
    if (!rt_launch_prepare(&launch, &setup, area_id, path, arguments, environment) && !launch.privileged &&
        thread_has_recorder(thread) && can_follow_exec())
        execve(setup.emulator, launch.arguments.items, launch.environment.items);
    rt_launch_release(&launch);
}

/* Before the call, which may overwrite the action with the old one, and lets other threads use it at once. */
static void note_handler(uint64_t signal, uint64_t action)
{
    if (is_readable(action))
        signal_set_handler((int)signal, rt_load((const void *)action, sizeof(uint64_t)));
}

static void on_syscall(uint64_t id, unsigned cpu, int64_t number, uint64_t first, uint64_t second,
                       uint64_t third, uint64_t fourth, uint64_t fifth, uint64_t a6, uint64_t a7, uint64_t a8)
{
    struct thread *thread = current_thread();
    bool exits = number == SYS_exit || number == SYS_exit_group;

    (void)id, (void)cpu, (void)a6, (void)a7, (void)a8;
    if (thread->block != &no_block) {
        thread->slot->time += thread->block->instructions;
        stop_at_branch(thread, thread->block->end);
        thread->block = &no_block;
    }
    rt_area_advance(area, thread->slot->time);
    thread->arguments[0] = first;
    thread->arguments[1] = second;
    thread->arguments[2] = third;
    thread->arguments[3] = fourth;
    thread->arguments[4] = fifth;
    thread->leaving_handler = number == SYS_rt_sigreturn;
    if (number == SYS_rt_sigaction && second)
        note_handler(first, second);
    if (exits)
        thread_report_name(thread); /* another thread may have set it */
    trigger_before_syscall(thread, exits || number == SYS_execve);
    if (number == SYS_execve) {
        exec_under_emulator(thread);
        RT_ADD(area->untraced_programs, 1);
    }
    thread->entered_at = rt_monotonic_time();
}

static bool is_jitdump(int fd)
{
    char link[32], path[PATH_MAX] = "";

    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && !fnmatch("*/jit-*.dump", path, 0);
}

/* No code runs from a jitdump, but its mapping is how a decoder learns of it. */
static void note_mapping(struct thread *thread, uint64_t start)
{
    const uint64_t *arguments = thread->arguments;
    bool is_executable = arguments[2] & PROT_EXEC;

    code_replaced(thread, start, arguments[1], is_executable);
    if (is_executable && !(arguments[3] & MAP_ANONYMOUS) && is_jitdump((int)arguments[4])) {
        code_lock();
        code_find(thread, start);
        code_unlock();
    }
}

static void note_success(struct thread *thread, int64_t number, uint64_t result)
{
    const uint64_t *arguments = thread->arguments;

    if (number == SYS_mmap)
        note_mapping(thread, result);
    else if (number == SYS_mremap)
        code_replaced(thread, result, arguments[2], false);
    else if (number == SYS_rt_sigaction && arguments[1])
        signal_watch((int)arguments[0]);
    else if (number == SYS_prctl && arguments[0] == PR_SET_NAME)
        thread_report_name(thread);
}

static void on_syscall_return(uint64_t id, unsigned cpu, int64_t number, int64_t result)
{
    struct thread *thread = current_thread();
    struct rt_slot *slot = thread->slot;

    (void)id, (void)cpu;
    uint64_t blocked = rt_monotonic_time() - thread->entered_at;
    /* A child that was killed has not told the clock how far it came, and its death may be the trigger. */
    if ((number == SYS_wait4 && result > 0) || (number == SYS_waitid && !result))
        thread_ask(thread, RT_REQUEST_NOTHING);
    slot->time = rt_area_advance(area, slot->time + blocked) + 1;
    if (number == SYS_execve) {
        slot->in_exec = false;
        RT_ADD(area->untraced_programs, -1);
    }
    trigger_after_syscall(thread);
    if ((uint64_t)result < (uint64_t)-LAST_ERRNO)
        note_success(thread, number, result);
}

void syscalls_note_program(void)
{
    own_program = realpath(qemu_plugin_path_to_binary(), NULL);
}

void syscalls_install(uint64_t id)
{
    qemu_plugin_register_vcpu_syscall_cb(id, on_syscall);
    qemu_plugin_register_vcpu_syscall_ret_cb(id, on_syscall_return);
}
