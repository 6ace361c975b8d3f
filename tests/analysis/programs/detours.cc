// Exceptions that take the long way. Each argument names a scenario.
#include "claims.h"

#include <pthread.h>
#include <stdexcept>
#include <vector>

extern "C" {

static FUNCTION void fail(int value)
{
    if (value >= 0)
        throw value;
}

static FUNCTION void swallow()
{
    try {
        fail(1);
    } catch (int) {
        CLAIM("guarded;swallow");
    }
}

static FUNCTION void guarded()
{
    struct Guard {
        __attribute__((always_inline)) ~Guard()
        {
            swallow();
        }
    } guard;
    fail(2);
}

static FUNCTION void throw_while_unwinding()
{
    for (int i = 0; i < 2; i++)
        try {
            guarded();
        } catch (int) {
            CLAIM("");
        }
}

static FUNCTION void relay(int level)
{
    try {
        level == 2 ? fail(0) : relay(level + 1);
    } catch (int) {
        CLAIM(&"relay;relay;relay"[6 * (2 - level)]);
        if (level)
            throw;
    }
}

static FUNCTION void rethrows()
{
    relay(0);
    CLAIM("");
}

// The inner levels have a handler too, but for another type.
static FUNCTION void choosy(int level)
{
    if (level == 3)
        fail(0);
    if (level) {
        try {
            choosy(level + 1);
        } catch (const char *) {
            abort();
        }
    } else {
        try {
            choosy(1);
        } catch (int) {
            CLAIM("choosy");
        }
    }
    STAY();
}

static FUNCTION void by_type()
{
    choosy(0);
    CLAIM("");
}

static FUNCTION void from_library()
{
    std::vector<int> empty;
    for (int i = 0; i < 2; i++)
        try {
            sink = empty.at(sink);
        } catch (const std::out_of_range &) {
            CLAIM("");
        }
}

static FUNCTION void forward(int value)
{
    fail(value);
}

static FUNCTION void through_tail_call()
{
    try {
        forward(sink);
    } catch (int) {
        CLAIM("");
    }
}

static FUNCTION void *quitter(void *)
{
    struct Guard {
        __attribute__((always_inline)) ~Guard()
        {
            CLAIM("/quitter");
        }
    } guard;
    pthread_exit(nullptr);
}

static FUNCTION void thread_exit()
{
    pthread_t thread;
    pthread_create(&thread, nullptr, quitter, nullptr);
    pthread_join(thread, nullptr);
    CLAIM("");
}
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        SCENARIO(throw_while_unwinding);
        SCENARIO(rethrows);
        SCENARIO(by_type);
        SCENARIO(from_library);
        SCENARIO(through_tail_call);
        SCENARIO(thread_exit);
    }
    CLAIM("/main");
}
