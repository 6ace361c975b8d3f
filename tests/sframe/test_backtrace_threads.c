/* A program's own backtrace, beside the one of the compiler's run-time library. */
#include "base/util.h"
#include "support/testing.h"

#include <retread/unwind.h>

#include <pthread.h>
#include <signal.h>
#include <unwind.h>

enum { DEEPEST = 600, THREADS = 4 };

static struct retread_backtracer *backtracer;

struct trace {
    uint64_t addresses[DEEPEST];
    size_t count;
};

static _Unwind_Reason_Code collect(struct _Unwind_Context *context, void *argument)
{
    struct trace *trace = argument;
    if (_Unwind_GetIP(context) && trace->count < DEEPEST)
        trace->addresses[trace->count++] = _Unwind_GetIP(context);
    return _URC_NO_REASON;
}

__attribute__((noinline)) static bool agrees(void)
{
    struct trace ours, theirs = { 0 };
    struct retread_unwind_end end;

    ours.count = retread_backtrace(backtracer, ours.addresses, DEEPEST, &end);
    _Unwind_Backtrace(collect, &theirs);
    return end.reason == RETREAD_UNWIND_COMPLETE && ours.count == theirs.count && ours.count > 2 &&
           ours.addresses[0] - (uintptr_t)agrees < 4096 &&
           !memcmp(ours.addresses + 1, theirs.addresses + 1, (ours.count - 1) * sizeof *ours.addresses);
}

/* Frames of many sizes, some of them several pages. */
__attribute__((noinline)) static bool descend(uint64_t *seed, size_t depth)
{
    volatile char room[1 + test_below(seed, 2 << test_below(seed, 14))];

    room[0] = true;
    return (depth ? descend(seed, depth - 1) : agrees()) && room[0];
}

static void *descend_often(void *argument)
{
    uint64_t seed = (uintptr_t)argument;

    for (size_t round = 0; round < 100; round++)
        if (!descend(&seed, test_below(&seed, 500)))
            return NULL;
    return argument;
}

static void threads_share_a_backtracer(void **state)
{
    (void)state;
    pthread_t threads[THREADS];
    void *result;

    for (uintptr_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, descend_often, (void *)(i + 1)), 0);
    for (size_t i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_join(threads[i], &result), 0);
        assert_non_null(result);
    }
}

static volatile sig_atomic_t agreed;

static void on_signal(int number)
{
    if (number == SIGUSR1)
        raise(SIGUSR2);
    agreed += agrees();
}

static void nested_signal_frames_are_crossed(void **state)
{
    (void)state;
    struct sigaction action = { .sa_handler = on_signal };

    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGUSR2, &action, NULL);
    raise(SIGUSR1);
    assert_int_equal(agreed, 2);
}

static void a_full_buffer_is_a_reason(void **state)
{
    (void)state;
    uint64_t addresses[DEEPEST];
    struct retread_unwind_end end;
    size_t count = retread_backtrace(backtracer, addresses, DEEPEST, NULL);

    assert_int_equal(retread_backtrace(backtracer, addresses, count, &end), count);
    assert_int_equal(end.reason, RETREAD_UNWIND_COMPLETE);
    assert_int_equal(retread_backtrace(backtracer, addresses, count - 1, &end), count - 1);
    assert_int_equal(end.reason, RETREAD_UNWIND_TOO_DEEP);
    assert_int_equal(retread_backtrace(NULL, addresses, count, &end), 0);
}

/* Calls retread_backtrace() from a frame whose frame pointer has been overwritten. */
size_t with_frame_pointer(struct retread_backtracer *, uint64_t *, size_t, struct retread_unwind_end *,
                          uint64_t fp);
__asm__(".text\n with_frame_pointer:\n .cfi_startproc\n"
        "push %rbp\n mov %r8, %rbp\n .cfi_def_cfa rbp, 16\n .cfi_offset rbp, -16\n"
        "call retread_backtrace\n pop %rbp\n ret\n .cfi_endproc\n");

static void a_damaged_stack_is_an_error(void **state)
{
    (void)state;
    uint64_t wild[] = { 0x7ffffffff000, 0x8000000000000000, UINT64_MAX - 19 }, addresses[DEEPEST];
    struct retread_unwind_end end;

    for (size_t i = 0; i < RT_COUNT(wild); i++) {
        assert_int_equal(with_frame_pointer(backtracer, addresses, DEEPEST, &end, wild[i]), 1);
        assert_int_equal(end.reason, RETREAD_UNWIND_STACK_ENDS);
        assert_int_equal(end.position, wild[i] + 8);
    }
    assert_int_equal(with_frame_pointer(backtracer, addresses, DEEPEST, &end, 64), 1);
    assert_int_equal(end.reason, RETREAD_UNWIND_NO_PROGRESS);
}

/* Defines a function that calls its argument from a frame of 16 bytes, whose CFA is the given expression. */
#define CALLER(name, expression)                                                                             \
    bool name(bool (*function)(void));                                                                       \
    __asm__(".text\n" #name ": .cfi_startproc\n lea 8(%rsp), %rax\n push %rax\n"                             \
            ".cfi_escape 0x0f, " expression "\n call *%rdi\n pop %rcx\n ret\n .cfi_endproc\n")

/* [rsp] - 8 + 8, as in OpenSSL. */
CALLER(after_a_load, "7, 0x77, 0, 0x06, 0x38, 0x1c, 0x23, 8");
/* rsp + 16, by way of abs(-4) * 6 / 3 << 1, and of swap, over, rot, drop and a branch that is taken. */
CALLER(by_arithmetic,
       "23, 0x09, 0xfc, 0x19, 0x36, 0x1e, 0x33, 0x1b, 0x31, 0x24, 0x77, 0, 0x16, 0x14, 0x17, 0x22, "
       "0x16, 0x13, 0x31, 0x28, 1, 0, 0x30, 0x96");
/* A branch to itself. */
CALLER(endlessly, "3, 0x2f, 0xfd, 0xff");

static bool finds_a_bad_table(void)
{
    uint64_t addresses[DEEPEST];
    struct retread_unwind_end end;

    return retread_backtrace(backtracer, addresses, DEEPEST, &end) == 2 &&
           end.reason == RETREAD_UNWIND_BAD_TABLE;
}

static void expressions_beyond_sframe_are_followed(void **state)
{
    (void)state;
    assert_true(after_a_load(agrees));
    assert_true(by_arithmetic(agrees));
    assert_true(endlessly(finds_a_bad_table));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_a_backtracer),
        cmocka_unit_test(nested_signal_frames_are_crossed),
        cmocka_unit_test(expressions_beyond_sframe_are_followed),
        cmocka_unit_test(a_full_buffer_is_a_reason),
        cmocka_unit_test(a_damaged_stack_is_an_error),
    };
    if (retread_backtracer_create(&backtracer, NULL))
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    retread_backtracer_destroy(backtracer);
    return failures;
}
