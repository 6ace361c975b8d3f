// The argument chooses what it does. The tests find lines by their tags.
#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <thread>

#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT extern "C" __attribute__((noinline, noclone))

static volatile long counter;
static void (*volatile null_function)();
static sem_t started, never;
static jmp_buf landing;

KEPT void tick()
{
    counter = counter + 1; // tick
}

KEPT void spin(long rounds)
{
    while (rounds--)
        counter = counter * 3 + 1;
}

KEPT void work()
{
    for (int i = 0; i < 40; i++) {
        tick();      // work-tick
        spin(20000); // work-spin
        usleep(100);
    }
    counter = 0;
}

KEPT void wait_for_ever()
{
    pthread_setname_np(pthread_self(), "wait<&>er");
    sem_post(&started);
    sem_wait(&never);
    counter = 0;
}

KEPT void threads()
{
    std::thread(wait_for_ever).detach();
    sem_wait(&started);
    std::thread first(work), second(work);
    first.join();
    second.join();
    abort();
}

KEPT void handler(int number)
{
    tick();
    if (number == SIGSEGV)
        abort();
}

KEPT void signals()
{
    signal(SIGUSR1, handler);
    signal(SIGSEGV, handler);
    raise(SIGUSR1);
    null_function();
    counter = 0;
}

KEPT void thrower()
{
    if (counter >= 0)
        throw std::runtime_error("thrown");
}

KEPT void jumper()
{
    if (counter >= 0)
        longjmp(landing, 1);
}

KEPT void unwinding()
{
    try {
        thrower(); // throw
    } catch (const std::exception &) {
        tick(); // catch
    }
    if (!setjmp(landing)) // setjmp
        jumper();         // longjmp
    tick();
    counter = 0;
}

KEPT void recurse(long depth)
{
    if (depth)
        recurse(depth - 1);
    counter = counter + 1;
}

KEPT void long_run()
{
    tick();        // before-spin
    spin(8000000); // spin
    counter = 0;   // after-spin
}

int main(int, char **argv)
{
    std::string scene = argv[1];

    if (scene == "threads")
        threads();
    if (scene == "signals")
        signals();
    if (scene == "unwinding")
        unwinding();
    if (scene == "overflow")
        recurse(-1);
    if (scene == "long")
        long_run();
    if (scene == "null")
        null_function();
    if (scene == "child" && !fork())
        execl(argv[0], argv[0], "null", nullptr);
    wait(nullptr);
}
