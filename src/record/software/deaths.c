#include "record/software/deaths.h"

#include "base/error.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

void rt_wake_all(uint32_t *futex)
{
    syscall(SYS_futex, futex, FUTEX_WAKE, INT_MAX);
}

void rt_wait_on(uint32_t *futex, uint32_t value, long nanoseconds)
{
    syscall(SYS_futex, futex, FUTEX_WAIT, value, &(struct timespec){ .tv_nsec = nanoseconds });
}

void rt_ring_doorbell(uint32_t *doorbell)
{
    __atomic_fetch_add(doorbell, 1, __ATOMIC_SEQ_CST);
    rt_wake_all(doorbell);
}

static void *watch_deaths(void *context)
{
    struct rt_death_watch *watch = context;

    for (struct epoll_event event;;) {
        int count = epoll_wait(watch->epoll, &event, 1, -1);
        if (count < 0 ? errno != EINTR : event.data.fd == watch->stop)
            return NULL;
        __atomic_store_n(&watch->has_news, 1, __ATOMIC_RELEASE);
        rt_ring_doorbell(watch->doorbell);
    }
}

static bool listen_to(const struct rt_death_watch *watch, int fd)
{
    return !epoll_ctl(watch->epoll, EPOLL_CTL_ADD, fd,
                      &(struct epoll_event){ EPOLLIN | EPOLLONESHOT, .data.fd = fd });
}

enum retread_status rt_death_watch_start(struct rt_death_watch *watch, uint32_t *doorbell,
                                         struct retread_error *error)
{
    RT_AUTO_CLOSE int epoll = epoll_create1(EPOLL_CLOEXEC), stop = eventfd(0, EFD_CLOEXEC);

    *watch = (struct rt_death_watch){ .epoll = epoll, .stop = stop, .doorbell = doorbell };
    if (epoll < 0 || stop < 0 || !listen_to(watch, stop))
        return rt_fail_errno(error, "cannot watch for the end of the program");
    int failure = pthread_create(&watch->thread, NULL, watch_deaths, watch);
    if (failure)
        return rt_fail(error, RETREAD_ERR_MEMORY, "cannot start a thread: %s", strerror(failure));
    watch->is_running = true;
    epoll = stop = -1;
    return RETREAD_OK;
}

void rt_death_watch_stop(struct rt_death_watch *watch)
{
    if (!watch->is_running)
        return;
    eventfd_write(watch->stop, 1);
    pthread_join(watch->thread, NULL);
    close(watch->epoll);
    close(watch->stop);
    watch->is_running = false;
}

int rt_death_watch_add(struct rt_death_watch *watch, int32_t pid)
{
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);

    if (pidfd < 0 || listen_to(watch, pidfd))
        return pidfd;
    close(pidfd);
    return -1;
}

bool rt_death_watch_take_news(struct rt_death_watch *watch)
{
    return __atomic_exchange_n(&watch->has_news, 0, __ATOMIC_ACQ_REL);
}

/* A process whose first thread has ended is a zombie too, so count its threads. */
static bool is_zombie(int32_t pid)
{
    char path[32], text[4096];

    snprintf(path, sizeof path, "/proc/%d/status", pid);
    RT_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    text[RT_MAX(size, 0)] = '\0';
    return strstr(text, "\nState:\tZ") && strstr(text, "\nThreads:\t1\n");
}

bool rt_process_is_dead(int32_t pid, int pidfd)
{
    if (pidfd >= 0)
        return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ pidfd, POLLIN }, 1, 0)) > 0;
    return (kill(pid, 0) && errno == ESRCH) || is_zombie(pid);
}
