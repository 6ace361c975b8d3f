#ifndef RT_RECORD_SOFTWARE_LAUNCHER_PRIVATE_H
#define RT_RECORD_SOFTWARE_LAUNCHER_PRIVATE_H

#include "record/software/inject.h"
#include "record/software/launcher.h"

struct rt_launcher {
    struct rt_shared *area;
    struct rt_area_handle handle;
    struct rt_exec_follower *followers;
    bool is_closed;
    pid_t attached; /* 0 unless a running process was attached to */
};

/* Makes a process that waits in system calls see that its recording is over. */
void rt_launcher_wake_process(pid_t pid);

/* Runs a function in a thread that ends with it, so that the kernel lets go of whatever that still traces. */
int rt_run_as_tracer(void *(*function)(void *), void *context);

#endif
