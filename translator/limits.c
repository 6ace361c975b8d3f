/* A limit that the program sets on its address space is raised by what the translator takes of it. */
#include "cache.h"
#include "syscalls.h"

#include <sys/resource.h>

/* For the lookup tables, the image, and some hundred threads. */
enum { OTHER_MEMORY = 64 << 20 };

static struct rlimit shifted(struct rlimit limit, uint64_t amount)
{
    if (limit.rlim_cur != RLIM_INFINITY)
        limit.rlim_cur += amount;
    if (limit.rlim_max != RLIM_INFINITY)
        limit.rlim_max += amount;
    return limit;
}

static struct rlimit real_limit(void)
{
    struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
    SYSTEM(SYS_prlimit64, 0, RLIMIT_AS, NULL, &limit);
    return limit;
}

static struct rlimit program_limit(const struct process *process)
{
    struct rlimit limit = real_limit();
    /* Another process may have lowered it since. */
    return shifted(limit, limit.rlim_cur >= process->added_address_limit ? -process->added_address_limit : 0);
}

void restore_address_limit(struct process *process)
{
    if (!process->added_address_limit)
        return;

    struct rlimit limit = program_limit(process);
    SYSTEM(SYS_prlimit64, 0, RLIMIT_AS, &limit, NULL);
    process->added_address_limit = 0;
}

static long set_limit(struct process *process, struct rlimit limit)
{
    uint64_t added = space.boot.area_size + cache.size + OTHER_MEMORY, most = real_limit().rlim_max;
    uint64_t largest = limit.rlim_max == RLIM_INFINITY ? limit.rlim_cur : limit.rlim_max;

    if (limit.rlim_cur > limit.rlim_max)
        return -EINVAL;
    if (limit.rlim_max <= program_limit(process).rlim_max) /* lowering it needs no privilege */
        added = RT_MIN(added, most - largest);
    else if (largest + added < largest)
        added = 0;

    struct rlimit raised = shifted(limit, added);
    long result = SYSTEM(SYS_prlimit64, 0, RLIMIT_AS, &raised, NULL);
    if (!result)
        process->added_address_limit = added;
    return result;
}

long limit_syscall(struct thread *thread, long number, const uint64_t arguments[6])
{
    bool names_process = number == SYS_prlimit64;
    uint64_t given = names_process ? arguments[2] : number == SYS_setrlimit ? arguments[1] : 0;
    uint64_t wanted = names_process ? arguments[3] : number == SYS_getrlimit ? arguments[1] : 0;
    int32_t pid = names_process ? (int32_t)arguments[0] : 0;
    struct rlimit limit;

    if ((uint32_t)arguments[names_process] != RLIMIT_AS || (pid && pid != thread->process->pid) ||
        !(given | wanted))
        return program_syscall(number, arguments);
    if (given && !copy_checked(&limit, (const void *)given, sizeof limit))
        return -EFAULT;

    lock_space(thread);
    struct rlimit old = program_limit(thread->process);
    long result = given ? set_limit(thread->process, limit) : 0;
    unlock_space();
    return !result && wanted && !copy_checked((void *)wanted, &old, sizeof old) ? -EFAULT : result;
}
