/* Copies the translator into a process whose threads are stopped under ptrace, and starts them in it. */
#ifndef RT_RECORD_SOFTWARE_INJECT_H
#define RT_RECORD_SOFTWARE_INJECT_H

#include "record/software/boot.h"

#include <sys/user.h>

/* The shared area, as the recorder holds it. */
struct rt_area_handle {
    int fd, segment; /* one of them is -1 */
    uint64_t size;
};

struct rt_stopped_thread {
    pid_t tid;
    struct user_regs_struct registers;
};

struct rt_injection {
    const struct rt_area_handle *area;
    pid_t pid;
    const struct rt_stopped_thread *threads;
    size_t thread_count;
    enum rt_ask start;
    uint64_t added_address_limit;
};

/* Returns 0 or an errno. The threads stay stopped, and after a failure they are as they were. */
int rt_inject(const struct rt_injection *injection);

/* Some system calls fail with EINTR at any ptrace stop. This has the thread make such a call again. */
void rt_undo_interruption(const struct rt_stopped_thread *thread);

/*
 * Waits for the next ptrace stop of `tid`, or with -1 of any tracee of the calling thread, and returns its
 * id. `status` is as waitpid() gives it, shifted right by 8. Returns -1 if the tracee has ended, and leaves
 * it for its parent to reap.
 */
pid_t rt_wait_for_stop(pid_t tid, int *status);

#endif
