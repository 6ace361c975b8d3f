#include "record/software/inject.h"

#include "base/util.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        ".globl rt_translator_image, rt_translator_image_end\n"
        ".hidden rt_translator_image, rt_translator_image_end\n"
        "rt_translator_image: .incbin \"" RT_TRANSLATOR_IMAGE "\"\n"
        "rt_translator_image_end:\n"
        ".popsection");
extern const uint8_t rt_translator_image[], rt_translator_image_end[];

/*
 * The kernel puts nothing here by itself, since it is just below position-independent programs. The
 * sanitizers count it as the program's memory. A process that was attached to before has the first taken.
 */
#define FIRST_PLACE 0x554000000000ULL
#define PLACE_STEP 0x80000000ULL
enum { PLACES = 32, PAGE = 4096, SYSCALL_SIZE = 2, SYSCALL_STOP = SIGTRAP | 0x80 };

/* The kernel's own errors, by which it knows to restart a system call. */
enum { RESTART_FIRST = 512, RESTART_UNLESS_HANDLED = 514, RESTART_WITH_BLOCK = 516 };

/* The thread that makes system calls for the launcher. */
struct remote {
    const struct rt_stopped_thread *thread;
    uint64_t syscall_address;
    uint64_t scratch; /* a page of its memory */
    bool missed_stop; /* a SIGSTOP came, which is sent again afterwards */
};

pid_t rt_wait_for_stop(pid_t tid, int *status)
{
    const int options = WSTOPPED | __WALL | __WNOTHREAD;
    siginfo_t info = { 0 };

    if (TEMP_FAILURE_RETRY(waitid(tid < 0 ? P_ALL : P_PID, tid, &info, options | WEXITED | WNOWAIT)) ||
        info.si_code != CLD_TRAPPED)
        return -1;
    *status = info.si_status;
    tid = info.si_pid;
    waitid(P_PID, tid, &info, options | WNOHANG);
    return tid;
}

static bool copy_out(pid_t tid, uint64_t address, const void *bytes, size_t size)
{
    struct iovec local = { (void *)bytes, size }, remote = { (void *)address, size };
    return process_vm_writev(tid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

static bool copy_in(pid_t tid, void *bytes, uint64_t address, size_t size)
{
    struct iovec local = { bytes, size }, remote = { (void *)address, size };
    return process_vm_readv(tid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

static uint64_t auxiliary_value(pid_t tid, uint64_t type)
{
    Elf64_auxv_t vector[64];
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/auxv", tid);
    RT_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, vector, sizeof vector);
    for (ssize_t i = 0; i < size / (ssize_t)sizeof *vector; i++)
        if (vector[i].a_type == type)
            return vector[i].a_un.a_val;
    return 0;
}

/* Any two bytes that spell SYSCALL will do, so no code has to be changed. */
static uint64_t find_syscall_from(pid_t tid, uint64_t start)
{
    enum { MOST_PAGES = 256 };
    uint8_t page[PAGE];

    start &= -(uint64_t)PAGE;
    for (uint64_t at = start; at < start + (uint64_t)MOST_PAGES * PAGE && copy_in(tid, page, at, PAGE);
         at += PAGE) {
        const uint8_t *found = memmem(page, PAGE, "\x0f\x05", SYSCALL_SIZE);
        if (found)
            return at + (found - page);
    }
    return 0;
}

static bool run_to_syscall_stop(struct remote *remote)
{
    pid_t tid = remote->thread->tid;

    for (int status = 0; status != SYSCALL_STOP;) {
        if (ptrace(PTRACE_SYSCALL, tid, NULL, NULL) || rt_wait_for_stop(tid, &status) < 0)
            return false;
        remote->missed_stop |= status == SIGSTOP;
        if (status != SYSCALL_STOP && status != SIGSTOP && status >> 8 != PTRACE_EVENT_STOP)
            return false; /* a fault, since other signals are blocked */
    }
    return true;
}

/* Returns the result, or a negated errno. */
static long remote_syscall(struct remote *remote, long number, const uint64_t arguments[static 6])
{
    struct user_regs_struct registers = remote->thread->registers;
    pid_t tid = remote->thread->tid;

    registers.rip = remote->syscall_address;
    registers.rax = number;
    registers.orig_rax = -1;
    registers.rdi = arguments[0];
    registers.rsi = arguments[1];
    registers.rdx = arguments[2];
    registers.r10 = arguments[3];
    registers.r8 = arguments[4];
    registers.r9 = arguments[5];
    bool has_entered = !ptrace(PTRACE_SETREGS, tid, NULL, &registers) && run_to_syscall_stop(remote);
    if (!has_entered || !run_to_syscall_stop(remote) || ptrace(PTRACE_GETREGS, tid, NULL, &registers))
        return -ESRCH;
    return (long)registers.rax;
}

#define REMOTE(remote, number, ...) remote_syscall(remote, number, (const uint64_t[6]){ __VA_ARGS__ })

static long map_image(struct remote *remote, uint64_t size)
{
    for (int i = 0;; i++) {
        uint64_t hint = FIRST_PLACE + i * PLACE_STEP;
        long address = REMOTE(remote, SYS_mmap, hint, size, PROT_READ | PROT_WRITE | PROT_EXEC,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
        if (address < 0 || (uint64_t)address == hint || i == PLACES)
            return address;
        REMOTE(remote, SYS_munmap, address, size);
    }
}

/* It works if the process has the same /proc, and the same user. */
static long open_through_proc(struct remote *remote, int fd)
{
    char path[64], as_it_sees[128];
    struct stat ours, theirs;

    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fd);
    snprintf(as_it_sees, sizeof as_it_sees, "/proc/%d/root%s", remote->thread->tid, path);
    if (fstat(fd, &ours) || stat(as_it_sees, &theirs) || ours.st_dev != theirs.st_dev ||
        ours.st_ino != theirs.st_ino || !copy_out(remote->thread->tid, remote->scratch, path, sizeof path))
        return -ENOENT;
    return REMOTE(remote, SYS_openat, AT_FDCWD, remote->scratch, O_RDWR | O_CLOEXEC);
}

/* A message that carries one descriptor, and the memory that it points to. */
struct descriptor_message {
    struct msghdr header;
    _Alignas(struct cmsghdr) uint8_t control[CMSG_SPACE(sizeof(int))];
};

static long receive_descriptor(struct remote *remote, pid_t pid, const int ends[2], int fd)
{
    struct descriptor_message message = { .header.msg_controllen = sizeof message.control };
    struct cmsghdr control = { CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS };
    pid_t tid = remote->thread->tid;

    memcpy(message.control, &control, sizeof control);
    memcpy(message.control + CMSG_LEN(0), &fd, sizeof fd);
    message.header.msg_control = message.control;
    RT_AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, pid, 0);
    RT_AUTO_CLOSE int sender = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, ends[0], 0);
    if (sender < 0 || sendmsg(sender, &message.header, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
        return -errno;

    message.header.msg_control = (void *)(remote->scratch + offsetof(struct descriptor_message, control));
    if (!copy_out(tid, remote->scratch, &message, sizeof message))
        return -errno;
    long result = REMOTE(remote, SYS_recvmsg, ends[1], remote->scratch, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    if (result < 0)
        return result;
    if (!copy_in(tid, &message, remote->scratch, sizeof message) || message.header.msg_flags & MSG_CTRUNC)
        return -EMFILE;
    return (int)rt_load(message.control + CMSG_LEN(0), sizeof fd);
}

/* This needs nothing of the process's file system, user or namespaces. */
static long pass_through_socket(struct remote *remote, pid_t pid, int fd)
{
    int ends[2];
    long result = REMOTE(remote, SYS_socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, remote->scratch);

    if (result < 0)
        return result;
    if (!copy_in(remote->thread->tid, ends, remote->scratch, sizeof ends))
        return -errno;
    result = receive_descriptor(remote, pid, ends, fd);
    REMOTE(remote, SYS_close, ends[0]);
    REMOTE(remote, SYS_close, ends[1]);
    return result;
}

/* A segment's id means something else in another IPC namespace. */
static bool shares_segments(pid_t tid)
{
    char path[64];
    struct stat ours, theirs;

    snprintf(path, sizeof path, "/proc/%d/ns/ipc", tid);
    return stat("/proc/self/ns/ipc", &ours) || (!stat(path, &theirs) && ours.st_ino == theirs.st_ino);
}

static int share_area(struct remote *remote, const struct rt_injection *injection, struct rt_boot *boot)
{
    if (injection->area->fd < 0)
        return shares_segments(remote->thread->tid) ? 0 : EPERM;

    long fd = open_through_proc(remote, injection->area->fd);
    if (fd < 0)
        fd = pass_through_socket(remote, injection->pid, injection->area->fd);
    boot->area_fd = fd < 0 ? -1 : (int)fd;
    return fd < 0 ? (int)-fd : 0;
}

/* These fail at any stop, though no handler has run. */
static bool gave_up(const struct user_regs_struct *registers)
{
    switch (registers->orig_rax) {
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_rt_sigtimedwait:
    case SYS_semop:
    case SYS_semtimedop:
    case SYS_io_getevents:
    case SYS_io_uring_enter:
    /* On a socket with a timeout. */
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_accept:
    case SYS_accept4: return -registers->rax == EINTR;
    default: return false;
    }
}

/* With this error, the kernel restarts the call unless a handler runs. */
void rt_undo_interruption(const struct rt_stopped_thread *thread)
{
    struct user_regs_struct registers;

    if (ptrace(PTRACE_GETREGS, thread->tid, NULL, &registers) || !gave_up(&registers))
        return;
    registers.rax = -(uint64_t)RESTART_UNLESS_HANDLED;
    ptrace(PTRACE_SETREGS, thread->tid, NULL, &registers);
}

/* A system call that the stop has interrupted is made again, as the kernel would have arranged. */
static struct rt_thread_registers program_registers(const struct user_regs_struct *from)
{
    struct rt_thread_registers registers = {
        { from->rax, from->rcx, from->rdx, from->rbx, from->rsp, from->rbp, from->rsi, from->rdi, from->r8,
          from->r9, from->r10, from->r11, from->r12, from->r13, from->r14, from->r15 },
        from->rip,
        from->eflags,
    };
    uint64_t error = -from->rax, number = from->orig_rax;

    if ((int64_t)number >= 0 && (gave_up(from) || error == RESTART_WITH_BLOCK ||
                                 (error >= RESTART_FIRST && error <= RESTART_UNLESS_HANDLED))) {
        registers.general[0] = error == RESTART_WITH_BLOCK ? SYS_restart_syscall : number;
        registers.ip -= SYSCALL_SIZE;
    }
    return registers;
}

static uint64_t boot_address(uint64_t stacks, size_t thread)
{
    return (stacks + (thread + 1) * RT_BOOT_STACK - sizeof(struct rt_boot)) & -16ULL;
}

static bool block_signals(pid_t tid, uint64_t *mask)
{
    const uint64_t all = UINT64_MAX;
    return !ptrace(PTRACE_GETSIGMASK, tid, sizeof *mask, mask) &&
           !ptrace(PTRACE_SETSIGMASK, tid, sizeof all, &all);
}

/* Only a process that is being killed can fail in here. */
static void start_threads(const struct rt_injection *injection, struct rt_boot *boot, uint64_t entry,
                          uint64_t stacks)
{
    for (size_t i = 0; i < injection->thread_count; i++) {
        const struct rt_stopped_thread *thread = &injection->threads[i];
        struct user_regs_struct registers = thread->registers;

        if (i)
            block_signals(thread->tid, &boot->signal_mask);
        boot->registers = program_registers(&registers);
        boot->tid = thread->tid;
        registers.rip = entry;
        registers.rsp = boot_address(stacks, i);
        registers.orig_rax = -1;
        copy_out(thread->tid, registers.rsp, boot, sizeof *boot);
        ptrace(PTRACE_SETREGS, thread->tid, NULL, &registers);
    }
}

static int load_and_start(struct remote *remote, const struct rt_injection *injection, uint64_t first_mask)
{
    pid_t tid = remote->thread->tid;
    struct rt_image_header header;

    memcpy(&header, rt_translator_image, sizeof header);
    struct rt_boot boot = {
        .signal_mask = first_mask,
        .start = injection->start,
        .pid = injection->pid,
        .thread_count = injection->thread_count,
        .area_fd = -1,
        .area_segment = injection->area->segment,
        .recorder_pid = getpid(),
        .area_size = injection->area->size,
        .image_size = header.memory_size + injection->thread_count * RT_BOOT_STACK,
        .program_address = auxiliary_value(tid, AT_ENTRY),
        .added_address_limit = injection->added_address_limit,
    };
    long image = map_image(remote, boot.image_size);
    if (image < 0)
        return image == -ESRCH ? ESRCH : ENOMEM;

    remote->scratch = image + header.memory_size;
    int failure = copy_out(tid, image, rt_translator_image, rt_translator_image_end - rt_translator_image)
                      ? share_area(remote, injection, &boot)
                      : EPERM;
    if (failure)
        REMOTE(remote, SYS_munmap, image, boot.image_size);
    else
        start_threads(injection, &boot, image + header.entry, image + header.memory_size);
    return failure;
}

int rt_inject(const struct rt_injection *injection)
{
    struct remote remote = { .thread = &injection->threads[0] };
    pid_t tid = remote.thread->tid;
    uint64_t mask;

    remote.syscall_address = find_syscall_from(tid, auxiliary_value(tid, AT_SYSINFO_EHDR));
    if (!remote.syscall_address)
        remote.syscall_address = find_syscall_from(tid, remote.thread->registers.rip);
    if (!remote.syscall_address || !block_signals(tid, &mask))
        return EPERM;

    int failure = load_and_start(&remote, injection, mask);
    if (failure) {
        struct user_regs_struct registers = remote.thread->registers;
        struct rt_thread_registers restarted = program_registers(&registers);
        registers.rax = restarted.general[0];
        registers.rip = restarted.ip;
        registers.orig_rax = -1;
        ptrace(PTRACE_SETREGS, tid, NULL, &registers);
        ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask);
    }
    if (remote.missed_stop)
        kill(injection->pid, SIGSTOP);
    return failure;
}
