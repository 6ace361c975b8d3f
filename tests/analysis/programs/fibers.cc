// Fibers of two kinds run the same code, and call a function that names their kind wherever they go on.
#include "common.h"

#include <boost/context/fiber.hpp>
#include <boost/fiber/all.hpp>
#include <coroutine>
#include <setjmp.h>
#include <ucontext.h>
#include <vector>

enum { FIBERS = 6, ROUNDS = 5, STACK_WORDS = 1 << 13, COPIED_WORDS = 128 };

static void (*yield)();

extern "C" {
FUNCTION void mark_red()
{
    sink = 1;
}

FUNCTION void mark_blue()
{
    sink = 2;
}

FUNCTION void request(void (*mark)())
{
    mark();
    yield();
    mark();
    sink = 0;
}

FUNCTION void serve(void (*mark)())
{
    for (int i = 0; i < ROUNDS; i++)
        request(mark);
    sink = 0;
}

FUNCTION void red()
{
    serve(mark_red);
    sink = 0;
}

FUNCTION void blue()
{
    serve(mark_blue);
    sink = 0;
}
}

static int running;
static bool has_ended[FIBERS + 1];
alignas(16) static void *stacks[FIBERS][STACK_WORDS];

static void run_kind(int index)
{
    (index % 2 ? blue : red)();
    sink = 0;
}

// Fibers hand over to one another in no fixed order. The last index is the thread's own stack.
static void (*transfer)(int from, int to);

static void yield_to_any()
{
    static unsigned state = 1;
    int from = running;

    state = state * 1103515245 + 12345;
    running = FIBERS;
    for (int i = 0; i < FIBERS; i++)
        if (!has_ended[((state >> 16) + i) % FIBERS])
            running = ((state >> 16) + i) % FIBERS;
    transfer(from, running);
    sink = 0;
}

static FUNCTION void start()
{
    run_kind(running);
    has_ended[running] = true;
    yield_to_any();
    abort();
}

static void run_all(void (*how)(int, int))
{
    transfer = how;
    yield = yield_to_any;
    running = FIBERS;
    yield_to_any();
}

static ucontext_t contexts[FIBERS + 1];

static void make_contexts()
{
    for (int i = 0; i < FIBERS; i++) {
        getcontext(&contexts[i]);
        contexts[i].uc_stack = { stacks[i], 0, sizeof stacks[i] };
        makecontext(&contexts[i], start, 0);
    }
}

static FUNCTION void ucontext()
{
    make_contexts();
    run_all([](int from, int to) { swapcontext(&contexts[from], &contexts[to]); });
}

// As in QEMU and GNU Pth: a context starts each fiber, and longjmp does the rest.
static FUNCTION void jumps()
{
    static sigjmp_buf buffers[FIBERS + 1];
    static bool has_started[FIBERS + 1];

    make_contexts();
    has_started[FIBERS] = true;
    run_all([](int from, int to) {
        if (sigsetjmp(buffers[from], 0))
            return;
        if (std::exchange(has_started[to], true))
            siglongjmp(buffers[to], 1);
        setcontext(&contexts[to]);
    });
}

// The ways of small fiber libraries: registers on the stack, or in a context with the return address.
extern "C" void switch_by_pushing(void **from, void **to), switch_by_storing(void **from, void **to);
__asm__(".pushsection .text\n"
        ".type switch_by_pushing, @function\n"
        "switch_by_pushing:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov (%rsi), %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n"
        ".size switch_by_pushing, . - switch_by_pushing\n"
        ".type switch_by_storing, @function\n"
        "switch_by_storing:\n"
        "mov (%rsp), %rdx; lea 8(%rsp), %rcx; mov %rcx, (%rdi); mov %rdx, 8(%rdi)\n"
        ".set at, 16; .irp r, rbx, rbp, r12, r13, r14, r15\n"
        "mov %\\r, at(%rdi); mov at(%rsi), %\\r; .set at, at + 8; .endr\n"
        "mov (%rsi), %rcx; mov %rcx, %rsp; jmp *8(%rsi)\n"
        ".size switch_by_storing, . - switch_by_storing\n"
        ".popsection\n");

static void *saved[FIBERS + 1][8];

static FUNCTION void pushing()
{
    for (int i = 0; i < FIBERS; i++) {
        stacks[i][STACK_WORDS - 2] = (void *)start;
        saved[i][0] = &stacks[i][STACK_WORDS - 8];
    }
    run_all([](int from, int to) { switch_by_pushing(saved[from], saved[to]); });
}

static FUNCTION void storing()
{
    for (int i = 0; i < FIBERS; i++) {
        saved[i][0] = &stacks[i][STACK_WORDS - 1];
        saved[i][1] = (void *)start;
    }
    run_all([](int from, int to) { switch_by_storing(saved[from], saved[to]); });
}

// As in libco: all fibers run on one stack, which the scheduler copies out and back in.
static FUNCTION void copying()
{
    void **shared = stacks[0] + STACK_WORDS - COPIED_WORDS;
    static void *copies[FIBERS][COPIED_WORDS];

    yield = [] {
        switch_by_pushing(saved[running], saved[FIBERS]);
        sink = 0;
    };
    for (int i = 0; i < FIBERS; i++) {
        void (*entry)() = [] {
            run_kind(running);
            yield();
        };
        copies[i][COPIED_WORDS - 2] = (void *)entry;
        saved[i][0] = &shared[COPIED_WORDS - 8];
    }
    for (int round = 0; round <= ROUNDS; round++) {
        for (running = 0; running < FIBERS; running++) {
            memcpy(shared, copies[running], sizeof copies[0]);
            switch_by_pushing(saved[FIBERS], saved[running]);
            memcpy(copies[running], shared, sizeof copies[0]);
        }
    }
}

// The last fiber is destroyed while it is suspended, which throws an exception on its stack.
static FUNCTION void boost_context()
{
    using boost::context::fiber;
    static fiber *callers[FIBERS + 1];
    std::vector<fiber> fibers;

    yield = [] { *callers[running] = std::move(*callers[running]).resume(); };
    for (int i = 0; i <= FIBERS; i++)
        fibers.emplace_back([i](fiber &&caller) {
            callers[i] = &caller;
            if (i < FIBERS)
                run_kind(i);
            else
                for (;;)
                    yield();
            return std::move(caller);
        });
    for (int round = 0; round <= ROUNDS; round++)
        for (running = 0; running <= FIBERS; running++)
            fibers[running] = std::move(fibers[running]).resume();
}

static FUNCTION void boost_fiber()
{
    std::vector<boost::fibers::fiber> fibers;

    yield = boost::this_fiber::yield;
    for (int i = 0; i < FIBERS; i++)
        fibers.emplace_back(run_kind, i);
    for (auto &fiber : fibers)
        fiber.join();
}

// C++ coroutines have no stacks. They hand over to one another by tail calls.
struct Task {
    struct promise_type;
    using Handle = std::coroutine_handle<promise_type>;
    struct Finish : std::suspend_always {
        std::coroutine_handle<> await_suspend(Handle ended) noexcept
        {
            return ended.promise().awaiting;
        }
    };
    struct promise_type {
        std::coroutine_handle<> awaiting = std::noop_coroutine();
        Task get_return_object()
        {
            return { Handle::from_promise(*this) };
        }
        std::suspend_always initial_suspend()
        {
            return {};
        }
        Finish final_suspend() noexcept
        {
            return {};
        }
        void return_void()
        {
        }
        void unhandled_exception()
        {
        }
    };

    Handle handle;
    ~Task()
    {
        handle.destroy();
    }
    bool await_ready()
    {
        return false;
    }
    Handle await_suspend(std::coroutine_handle<> awaiting)
    {
        handle.promise().awaiting = awaiting;
        return handle;
    }
    void await_resume()
    {
    }
};

FUNCTION Task inner_task()
{
    mark_red();
    co_return;
}

FUNCTION Task outer_task()
{
    for (int i = 0; i < 100; i++)
        co_await inner_task();
}

static FUNCTION void coroutines()
{
    outer_task().handle.resume();
}

int main(int argc, char **argv)
{
    const struct {
        const char *name;
        void (*run)();
    } scenarios[] = { { "ucontext", ucontext },       { "jumps", jumps },
                      { "pushing", pushing },         { "storing", storing },
                      { "copying", copying },         { "boost_context", boost_context },
                      { "boost_fiber", boost_fiber }, { "coroutines", coroutines } };

    for (auto scenario : scenarios)
        if (argc == 2 && !strcmp(argv[1], scenario.name))
            scenario.run();
    here();
    sink = 0;
}
