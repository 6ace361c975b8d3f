#include "cases.h"

#include <linux/futex.h>

static long counter;
static pthread_barrier_t barrier;

static void *count(void *unused)
{
    __atomic_add_fetch(&counter, 1, __ATOMIC_RELAXED);
    return unused;
}

static void *meet(void *unused)
{
    pthread_barrier_wait(&barrier);
    return count(unused);
}

CASE(thousands_in_turn)
{
    for (int i = 0; i < 2000; i++) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, NULL, count, NULL) && !pthread_join(thread, NULL));
    }
    SHOW(counter);
}

CASE(thousands_at_once)
{
    enum { THREADS = 2000 };
    static pthread_t threads[THREADS];
    pthread_attr_t small;

    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], &small, meet, NULL));
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    SHOW(counter);
}

static int count_raw(void *unused)
{
    return count(unused) != NULL;
}

/* The C library makes its threads with clone3(). */
CASE(older_clone)
{
    const int flags = CLONE_VM | CLONE_SIGHAND | CLONE_THREAD | CLONE_CHILD_CLEARTID;
    static int running = 1;

    CHECK(clone(count_raw, map_pages(16, PROT_READ | PROT_WRITE) + 16 * PAGE, flags, NULL, NULL, NULL,
                &running) > 0);
    while (__atomic_load_n(&running, __ATOMIC_ACQUIRE))
        syscall(SYS_futex, &running, FUTEX_WAIT, 1, NULL);
    SHOW(counter);
    SHOW((syscall(SYS_clone, CLONE_THREAD, 0, 0, 0, 0), errno));
    SHOW((syscall(SYS_clone3, 8, 88), errno));
}

static void clean_up(void *text)
{
    puts(text);
}

static void *wait_to_be_cancelled(void *spins)
{
    pthread_cleanup_push(clean_up, "cleaned up");
    if (spins)
        pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    __atomic_store_n(&counter, 1, __ATOMIC_RELEASE);
    for (;;)
        if (!spins)
            pause();
    pthread_cleanup_pop(0);
}

CASE(cancel)
{
    for (long spins = 0; spins < 2; spins++) {
        pthread_t thread;
        void *result;
        counter = 0;
        pthread_create(&thread, NULL, wait_to_be_cancelled, (void *)spins);
        while (!__atomic_load_n(&counter, __ATOMIC_ACQUIRE))
            usleep(100);
        pthread_cancel(thread);
        pthread_join(thread, &result);
        SHOW(result == PTHREAD_CANCELED);
    }
}

static void *outlive(void *first)
{
    pthread_join((pthread_t)first, NULL);
    puts("the last");
    return NULL;
}

CASE(first_thread_ends_first)
{
    pthread_t thread;
    pthread_create(&thread, NULL, outlive, (void *)pthread_self());
    pthread_exit(NULL);
}

static void *lock_and_end(void *mutex)
{
    pthread_mutex_lock(mutex);
    return NULL;
}

CASE(robust_mutex)
{
    pthread_mutexattr_t robust;
    pthread_mutex_t mutex;
    pthread_t thread;

    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mutex, &robust);
    pthread_create(&thread, NULL, lock_and_end, &mutex);
    pthread_join(thread, NULL);
    SHOW(pthread_mutex_lock(&mutex));
    SHOW(sched_getcpu() >= 0);
}

CASE(_rseq)
{
    static _Alignas(32) char area[32];
    SHOW((syscall(SYS_rseq, area, sizeof area, 0, 0), errno));
}
