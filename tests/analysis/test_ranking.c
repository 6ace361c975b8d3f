/* Finding the call of a given rank among more of them than memory holds. */
#include "support/testing.h"
#include "views/slowest/call_ranking.h"

/* Multiplying by a number that shares no factor with the count shuffles the ranks. */
static void check_ranks(uint64_t count, uint64_t shuffle, uint64_t calls_a_cost)
{
    struct rt_call_ranking ranking = { 0 };
    struct rt_whole_call found;

    for (uint64_t i = 0; i < count; i++) {
        uint64_t rank = i * shuffle % count;
        struct rt_whole_call call = { rank / calls_a_cost, rank, rank / 2, count - rank };
        assert_int_equal(rt_call_ranking_add(&ranking, call, NULL), RETREAD_OK);
    }
    assert_int_equal(ranking.costliest.start_time, count - 1);
    for (uint64_t quarter = 0; quarter <= 4; quarter++) {
        assert_int_equal(rt_call_ranking_find(&ranking, (count - 1) * quarter / 4, &found, NULL), RETREAD_OK);
        assert_int_equal(found.start_time, (count - 1) * quarter / 4);
    }
    assert_int_equal(rt_call_ranking_find(&ranking, count, &found, NULL), RETREAD_ERR_ARGUMENT);
    rt_call_ranking_release(&ranking);
}

static void test_each_rank_is_found_in_any_order_and_among_ties(void **state)
{
    static const uint64_t counts[] = { 1, 2, 16383, 16384, 16385, 100000 };

    (void)state;
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        check_ranks(counts[i], 1, 1);
        check_ranks(counts[i], 7919, 1000);
        check_ranks(counts[i], counts[i] - 1, UINT64_MAX);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_rank_is_found_in_any_order_and_among_ties),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
