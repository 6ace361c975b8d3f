#include "base/threads.h"

#include <sched.h>
#include <unistd.h>

size_t rt_usable_cpus(void)
{
    cpu_set_t usable;
    return sched_getaffinity(0, sizeof usable, &usable) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&usable);
}

static int cpu_after(const cpu_set_t *usable, int cpu, size_t steps)
{
    for (steps %= CPU_COUNT(usable); steps; steps -= CPU_ISSET(cpu, usable) != 0)
        cpu = (cpu + 1) % CPU_SETSIZE;
    return cpu;
}

bool rt_start_helper(pthread_t *thread, size_t number, void *(*work)(void *), void *argument)
{
    cpu_set_t usable, first;
    pthread_attr_t attributes;
    int here = sched_getcpu();

    if (here >= 0 && !sched_getaffinity(0, sizeof usable, &usable) && !pthread_attr_init(&attributes)) {
        CPU_ZERO(&first);
        CPU_SET(cpu_after(&usable, here, number), &first);
        bool started = !pthread_attr_setaffinity_np(&attributes, sizeof first, &first) &&
                       !pthread_create(thread, &attributes, work, argument);
        pthread_attr_destroy(&attributes);
        if (started) {
            pthread_setaffinity_np(*thread, sizeof usable, &usable);
            return true;
        }
    }
    return !pthread_create(thread, NULL, work, argument);
}
