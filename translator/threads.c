/* The translator's start in a process, and the memory and start of each thread. */
#include "cache.h"
#include "hooks.h"
#include "leave.h"
#include "mutexes.h"
#include "signals.h"
#include "syscalls.h"
#include "trace.h"

#include <asm/prctl.h>
#include <linux/prctl.h>

#define AT(field, offset) _Static_assert(offsetof(struct thread, field) == (offset), #field)
AT(registers, THREAD_REGISTERS);
AT(registers.ip, THREAD_IP);
AT(registers.flags, THREAD_FLAGS);
AT(cursor, THREAD_CURSOR);
AT(limit, THREAD_LIMIT);
AT(negated_limit, THREAD_NEGATED_LIMIT);
AT(self, THREAD_SELF);
AT(next_code, THREAD_NEXT_CODE);
AT(old_stack, THREAD_OLD_STACK);
AT(stack_source, THREAD_STACK_SOURCE);
AT(mark, RT_THREAD_MARK_OFFSET);
AT(scratch, THREAD_SCRATCH);
AT(in_syscall, RT_THREAD_IN_SYSCALL_OFFSET);
AT(exit, THREAD_EXIT);
AT(interrupted, THREAD_INTERRUPTED);

extern const char image_start[];

struct address_space space;

/* A child of vfork() takes the mutex over from a parent that has died with it. */
void lock_space(struct thread *thread)
{
    const struct process *process = thread->process;

    STORE(thread->uses_cache, 0);
    while (!lock(&space.mutex, process->shares_memory))
        if (SYSTEM(SYS_getppid) != process->parent_pid)
            return;
}

/* Next to the image, away from where the kernel puts the program's mappings. It is never given back. */
static void *allocate(uint64_t size)
{
    void *memory = map_memory(space.own_end, page_end(size), PROT_READ | PROT_WRITE);

    if ((uint64_t)memory == space.own_end)
        space.own_end += page_end(size);
    return memory;
}

struct process *process_create(void)
{
    struct process *process = space.free_processes;

    if (!process)
        return allocate(sizeof *process);
    space.free_processes = process->next_free;
    return memset(process, 0, sizeof *process);
}

struct thread *thread_create(struct process *process)
{
    struct thread *thread = space.threads;

    while (thread && !LOAD(thread->is_free))
        thread = thread->next;
    if (!thread) {
        uint8_t *memory = allocate(CATCH_STACK + THREAD_STACK + sizeof *thread +
                                   MOST_OPEN_CALLS * sizeof(struct open_call));
        if (!memory)
            return NULL;
        thread = (struct thread *)(memory + CATCH_STACK + THREAD_STACK);
        thread->next = space.threads;
        STORE(space.threads, thread);
    }
    struct thread *next = thread->next;
    memset(thread, 0, sizeof *thread);
    thread->self = thread;
    thread->mark = RT_THREAD_MARK;
    thread->next = next;
    thread->process = process;
    thread->signal_stack.ss_flags = SS_DISABLE;
    process->members++;
    space.thread_count++;
    return thread;
}

void thread_remove(struct thread *thread)
{
    probe_close(thread);
    space.thread_count--;
}

void thread_start(struct thread *thread, enum rt_ask how)
{
    SYSTEM(SYS_arch_prctl, ARCH_SET_GS, thread);
    install_catch_stack(thread);
    trace_open(thread);

    struct rt_thread_slot *slot = thread->slot;
    if (slot) {
        struct rt_question *question = &slot->question;
        bool is_child = how == RT_ASK_START_CHILD;
        /* Without a parent, these are the thread's own ids as the launcher sees them. */
        slot->pid = is_child ? thread->process->pid : thread->birth.parent_pid;
        slot->tid = is_child ? thread->tid : thread->birth.parent_tid;
        question->in_pid_namespace = is_child && thread->in_pid_namespace;
        question->is_thread = is_child ? thread->birth.flags & CLONE_THREAD : slot->pid != slot->tid;
        question->parent_pid = is_child ? thread->birth.parent_pid : 0;
        question->parent_tid = is_child ? thread->birth.parent_tid : 0;
        question->shares_memory = is_child && thread->birth.flags & CLONE_VM;
        question->registers = thread->registers;
        SYSTEM(SYS_prctl, PR_GET_NAME, question->name);
        STORE(slot->state, RT_THREAD_LIVE);
        ask_recorder(thread, how);
        remember_thread(thread);
    }
    probe_open(thread);
    install_mask(thread);
}

static bool map_area(const struct rt_boot *given)
{
    /* Below the image, since the threads go above it. */
    uint64_t hint = space.own_start - page_end(given->area_size);
    long area;

    if (given->area_fd < 0) {
        area = SYSTEM(SYS_shmat, given->area_segment, hint, 0);
        if (failed(area))
            area = SYSTEM(SYS_shmat, given->area_segment, 0, 0);
    } else {
        area = SYSTEM(SYS_mmap, hint, given->area_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE,
                      given->area_fd);
        SYSTEM(SYS_close, given->area_fd);
    }
    if (failed(area))
        return false;
    SYSTEM(SYS_madvise, area, given->area_size, MADV_DONTDUMP);
    space.area = (struct rt_shared *)area;
    space.setup = space.area->setup;
    return true;
}

/* The first thread to arrive makes room for all, so that either all of them are translated or none. */
static struct process *set_up(const struct rt_boot *given)
{
    space.boot = *given;
    space.starting_threads = (int32_t)given->thread_count;
    space.own_start = (uint64_t)image_start;
    space.own_end = space.own_start + given->image_size;
    if (!map_area(given))
        return NULL;

    struct process *process = process_create();
    bool has_room = process && cache_create(0, 0);
    for (uint32_t i = 0; has_room && i < given->thread_count; i++)
        has_room = thread_create(process);
    if (!has_room) {
        ADD(space.area->native_processes[RT_NATIVE_MEMORY], 1);
        cache_destroy();
        SYSTEM(SYS_munmap, space.area, given->area_size);
        return NULL;
    }
    process->pid = (int32_t)SYSTEM(SYS_getpid);
    process->added_address_limit = given->added_address_limit;
    read_actions(process);
    install_actions(process);
    return process;
}

void boot(const struct rt_boot *given)
{
    static struct thread *unclaimed;

    lock(&space.mutex, false);
    if (!space.own_start && set_up(given))
        unclaimed = space.threads;
    struct thread *thread = unclaimed;
    unclaimed = thread ? thread->next : NULL;
    unlock_space();

    if (!thread) {
        set_real_mask(given->signal_mask);
        run_natively(&given->registers);
    }
    thread->registers = given->registers;
    thread->signal_mask = given->signal_mask;
    thread->tid = (int32_t)SYSTEM(SYS_gettid);
    thread->birth.parent_pid = given->pid;
    thread->birth.parent_tid = given->tid;
    thread->in_pid_namespace = thread->tid != given->tid;
    SYSTEM(SYS_sigaltstack, NULL, &thread->signal_stack);
    thread->signal_stack.ss_flags &= ~SS_ONSTACK;
    if (given->start == RT_ASK_START_ATTACHED)
        SYSTEM(SYS_prctl, PR_GET_TID_ADDRESS, &thread->exit_futex);
    thread_start(thread, given->start);
    thread->is_starting = true;
    continue_on_own_stack();
}
