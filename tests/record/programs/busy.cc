// Threads that throw while signals rain on them, and faults that are caught.
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <pthread.h>
#include <stdexcept>
#include <thread>
#include <unistd.h>
#include <vector>

static std::atomic<int> signals, working(3);
static sigjmp_buf recovery;

extern "C" __attribute__((noinline)) void on_signal(int)
{
    signals++;
}

static void on_fault(int)
{
    siglongjmp(recovery, 1);
}

__attribute__((noinline)) static int descend(int depth)
{
    if (!depth)
        throw std::runtime_error("bottom");
    volatile int result = descend(depth - 1);
    return result;
}

extern "C" __attribute__((noinline)) void count_catch(int *caught)
{
    ++*caught;
}

static void work(int *caught)
{
    pthread_setname_np(pthread_self(), "thrower");
    for (int round = 0; round < 8; round++) {
        try {
            descend(round);
        } catch (const std::runtime_error &) {
            count_catch(caught);
        }
    }
    working--;
}

int main()
{
    int caught[3] = {};
    std::vector<std::thread> threads;

    signal(SIGUSR1, on_signal);
    signal(SIGSEGV, on_fault);
    raise(SIGUSR1);
    for (int &count : caught)
        threads.emplace_back(work, &count);
    for (int round = 0; working && round < 300; round++) {
        pthread_kill(threads[round % 3].native_handle(), SIGUSR1);
        usleep(50);
    }
    for (std::thread &thread : threads)
        thread.join();
    if (!sigsetjmp(recovery, 1))
        *(volatile int *)8 = 1;
    printf("%d %d\n", caught[0] + caught[1] + caught[2], signals.load());
}
