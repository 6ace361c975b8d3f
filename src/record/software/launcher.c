/* The shared area, and following a process through exec. */
#include "record/software/launcher_private.h"

#include "base/error.h"
#include "base/util.h"
#include "record/process.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

enum { USER_CODE_SEGMENT = 0x33, TRACER_STACK = 256 << 10, ANSWERING = 2 };

/* An exec can take long, so each is followed by a thread of its own. */
struct rt_exec_follower {
    struct rt_launcher *launcher;
    struct rt_thread_slot *slot;
    pid_t tid;
    bool has_answered;
    pthread_t thread;
    struct rt_exec_follower *next;
};

static void wake(uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static void ring_doorbell(struct rt_shared *area)
{
    __atomic_add_fetch(&area->doorbell, 1, __ATOMIC_SEQ_CST);
    wake(&area->doorbell);
}

/* A memfd can be handed to any process, but counts against 'ulimit -f'. A System V segment does not. */
static void *map_area(struct rt_area_handle *handle)
{
    struct rlimit limit;

    if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur >= handle->size) {
        handle->fd = memfd_create("retread", MFD_CLOEXEC);
        if (handle->fd < 0 || ftruncate(handle->fd, (off_t)handle->size))
            return MAP_FAILED;
        return mmap(NULL, handle->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, handle->fd, 0);
    }
    handle->segment = shmget(IPC_PRIVATE, handle->size, IPC_CREAT | SHM_NORESERVE | 0600);
    if (handle->segment < 0)
        return MAP_FAILED;

    void *area = shmat(handle->segment, NULL, 0);
    int cause = errno;
    shmctl(handle->segment, IPC_RMID, NULL); /* it goes with its last user, and others can still attach */
    errno = cause;
    return area;
}

enum retread_status rt_launcher_create(const struct rt_shared_setup *setup, struct rt_launcher **launcher,
                                       struct retread_error *error)
{
    struct rt_launcher *created = calloc(1, sizeof *created);
    pthread_mutexattr_t attributes;

    if (!created)
        return rt_fail_memory(error);
    created->handle = (struct rt_area_handle){ -1, -1, rt_shared_queue_offset(setup, setup->slot_count) };
    created->area = map_area(&created->handle);
    if (created->area == MAP_FAILED) {
        enum retread_status status =
            rt_fail(error, RETREAD_ERR_MEMORY,
                    "cannot reserve %lu MB of addresses for the trace (%s); raise 'ulimit -v'",
                    created->handle.size >> 20, strerror(errno));
        rt_close_at(&created->handle.fd);
        free(created);
        return status;
    }
    madvise(created->area, created->handle.size, MADV_DONTDUMP);
    created->area->setup = *setup;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&created->area->recorder_alive, &attributes);
    pthread_mutexattr_destroy(&attributes);
    pthread_mutex_lock(&created->area->recorder_alive);
    *launcher = created;
    return RETREAD_OK;
}

struct rt_shared *rt_launcher_area(const struct rt_launcher *launcher)
{
    return launcher->area;
}

/* The recorder's signal handlers are kept out of it. */
static int start_tracer(pthread_t *thread, void *(*function)(void *), void *context)
{
    pthread_attr_t attributes;
    sigset_t all, old;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, TRACER_STACK);
    int failure = pthread_create(thread, &attributes, function, context);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return failure;
}

int rt_run_as_tracer(void *(*function)(void *), void *context)
{
    pthread_t thread;
    int failure = start_tracer(&thread, function, context);
    return failure ? failure : pthread_join(thread, NULL);
}

static bool seize(pid_t tid)
{
    return !ptrace(PTRACE_SEIZE, tid, NULL, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD);
}

/* Returns the process, stopped in its new program; or -1 if the exec has failed or the thread has ended. */
static pid_t wait_for_exec(void)
{
    int status;
    siginfo_t info;

    for (pid_t tid; (tid = rt_wait_for_stop(-1, &status)) >= 0;) {
        if (status >> 8 == PTRACE_EVENT_EXEC)
            return tid;
        if (status >> 8 == PTRACE_EVENT_STOP) {
            ptrace((status & 0xff) == SIGTRAP ? PTRACE_CONT : PTRACE_LISTEN, tid, NULL, NULL);
        } else if (!ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) &&
                   rt_is_private_signal(&info, RT_PRIVATE_EXEC_FAILED)) {
            ptrace(PTRACE_DETACH, tid, NULL, NULL);
            break;
        } else {
            ptrace(PTRACE_CONT, tid, NULL, (long)status);
        }
    }
    return -1;
}

static void count_native(struct rt_shared *area, enum rt_native_cause cause)
{
    __atomic_add_fetch(&area->native_processes[cause], 1, __ATOMIC_SEQ_CST);
}

/* Leaves it stopped. Returns 0, or 1 + enum rt_native_cause. */
static uint32_t enter_new_program(struct rt_launcher *launcher, pid_t pid, uint64_t added_address_limit)
{
    struct rt_stopped_thread thread = { .tid = pid };
    struct rt_injection injection = { &launcher->handle,  pid, &thread, 1, RT_ASK_START_PROGRAM,
                                      added_address_limit };
    int status;

    /* It is still inside execve(), which would overwrite RAX. */
    if (ptrace(PTRACE_SYSCALL, pid, NULL, NULL) || rt_wait_for_stop(pid, &status) < 0 ||
        ptrace(PTRACE_GETREGS, pid, NULL, &thread.registers))
        return 0;

    int failure = thread.registers.cs == USER_CODE_SEGMENT ? rt_inject(&injection) : ENOEXEC;
    if (!failure || failure == ESRCH)
        return 0;
    enum rt_native_cause cause = failure == ENOEXEC  ? RT_NATIVE_32_BIT
                                 : failure == ENOMEM ? RT_NATIVE_MEMORY
                                                     : RT_NATIVE_NO_PTRACE;
    count_native(launcher->area, cause);
    return 1 + cause;
}

static void answer_exec(struct rt_thread_slot *slot, bool is_followed)
{
    slot->question.address = is_followed;
    __atomic_store_n(&slot->asking, 0, __ATOMIC_RELEASE);
    wake(&slot->asking);
}

static void *follow_exec(void *context)
{
    struct rt_exec_follower *follower = context;
    struct rt_thread_slot *slot = follower->slot;
    uint64_t added_address_limit = slot->added_address_limit;
    bool is_seized = seize(follower->tid);

    answer_exec(slot, is_seized);
    __atomic_store_n(&follower->has_answered, true, __ATOMIC_RELEASE);
    pid_t pid = is_seized ? wait_for_exec() : -1;
    if (pid < 0)
        return NULL;

    uint32_t live = RT_THREAD_LIVE, native = enter_new_program(follower->launcher, pid, added_address_limit);
    if (__atomic_load_n(&slot->tid, __ATOMIC_RELAXED) == follower->tid) {
        slot->native_exec = native;
        __atomic_compare_exchange_n(&slot->state, &live, RT_THREAD_ENDED, false, __ATOMIC_SEQ_CST,
                                    __ATOMIC_SEQ_CST);
    }
    ptrace(PTRACE_DETACH, pid, NULL, NULL);
    ring_doorbell(follower->launcher->area);
    return NULL;
}

static void join_followers(struct rt_launcher *launcher, bool waits)
{
    for (struct rt_exec_follower **next = &launcher->followers, *follower; (follower = *next);) {
        if (waits ? pthread_join(follower->thread, NULL) : pthread_tryjoin_np(follower->thread, NULL)) {
            next = &follower->next;
        } else {
            *next = follower->next;
            free(follower);
        }
    }
}

void rt_launcher_follow_exec(struct rt_launcher *launcher, uint32_t slot, pid_t tid)
{
    struct rt_exec_follower *follower = malloc(sizeof *follower);
    struct rt_thread_slot *asker = &launcher->area->slots[slot];

    join_followers(launcher, false);
    __atomic_store_n(&asker->asking, ANSWERING, __ATOMIC_RELEASE);
    if (follower)
        *follower = (struct rt_exec_follower){ launcher, asker, tid, .next = launcher->followers };
    if (follower && !start_tracer(&follower->thread, follow_exec, follower)) {
        launcher->followers = follower;
    } else {
        free(follower);
        answer_exec(asker, false);
    }
}

struct first_program {
    struct rt_launcher *launcher;
    pid_t child;
    int gate;
    int refusal; /* of ptrace */
};

/* If the exec fails, the child ends, and leaves the errno at the gate. */
static void *follow_first_program(void *context)
{
    struct first_program *first = context;

    if (!seize(first->child)) {
        first->refusal = errno;
        return NULL;
    }
    send(first->gate, "", 1, MSG_NOSIGNAL);
    if (wait_for_exec() == first->child) {
        enter_new_program(first->launcher, first->child, 0);
        ptrace(PTRACE_DETACH, first->child, NULL, NULL);
    }
    return NULL;
}

static bool gains_rights(const char *program)
{
    struct stat file;

    return !stat(program, &file) &&
           ((file.st_mode & S_ISUID && file.st_uid != geteuid()) ||
            (file.st_mode & S_ISGID && file.st_mode & S_IXGRP && file.st_gid != getegid()) ||
            (geteuid() && getxattr(program, "security.capability", NULL, 0) > 0));
}

static enum retread_status release_child(struct first_program *first, const char *program,
                                         struct retread_error *error)
{
    int failure;

    if (gains_rights(program)) {
        count_native(first->launcher->area, RT_NATIVE_PRIVILEGED);
        return rt_release_held(program, first->gate, error);
    }
    if ((failure = rt_run_as_tracer(follow_first_program, first)))
        return rt_fail(error, RETREAD_ERR_MEMORY, "cannot start a thread: %s", strerror(failure));
    if (first->refusal)
        return rt_fail(
            error, RETREAD_ERR_PERMISSION,
            "cannot record %s: ptrace is refused (%s); the software recorder needs it for a moment at each "
            "exec, so kernel.yama.ptrace_scope must be at most 1, and no debugger may follow retread's "
            "children",
            program, strerror(first->refusal));
    if (recv(first->gate, &failure, sizeof failure, MSG_DONTWAIT) != sizeof failure)
        return RETREAD_OK;
    errno = failure;
    return rt_fail_errno(error, "cannot run %s", program);
}

enum retread_status rt_launcher_start(struct rt_launcher *launcher, const char *program, char *const *command,
                                      pid_t *child, struct retread_error *error)
{
    struct first_program first = { .launcher = launcher, .gate = -1 };
    enum retread_status status = rt_start_held(program, command, &first.child, &first.gate, error);

    if (status == RETREAD_OK)
        status = release_child(&first, program, error);
    rt_close_at(&first.gate);
    if (status == RETREAD_OK)
        *child = first.child;
    else if (first.child > 0)
        rt_wait_for(first.child);
    return status;
}

void rt_launcher_close(struct rt_launcher *launcher)
{
    struct rt_shared *area = launcher->area;
    uint64_t slots = (launcher->handle.size - sizeof *area) / sizeof *area->slots;

    if (launcher->is_closed)
        return;
    launcher->is_closed = true;
    /* A thread must learn that it is traced, or its follower would wait for an exec that never comes. */
    for (struct rt_exec_follower *follower = launcher->followers; follower; follower = follower->next)
        while (!__atomic_load_n(&follower->has_answered, __ATOMIC_ACQUIRE))
            sched_yield();
    __atomic_or_fetch(&area->attention, RT_ATTENTION_CLOSED, __ATOMIC_SEQ_CST);
    wake(&area->attention);
    for (uint32_t i = 0; i < RT_MIN(__atomic_load_n(&area->slots_used, __ATOMIC_ACQUIRE), slots); i++) {
        wake(&area->slots[i].asking);
        wake(&area->slots[i].drains);
    }
    if (launcher->attached)
        rt_launcher_wake_process(launcher->attached);
}

void rt_launcher_destroy(struct rt_launcher *launcher)
{
    if (!launcher)
        return;
    rt_launcher_close(launcher);
    join_followers(launcher, true);
    pthread_mutex_unlock(&launcher->area->recorder_alive);
    munmap(launcher->area, launcher->handle.size);
    rt_close_at(&launcher->handle.fd);
    free(launcher);
}
