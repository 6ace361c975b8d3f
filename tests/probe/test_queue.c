#include "base/util.h"
#include "record/attach/queue.h"
#include "support/testing.h"

static void add(struct rt_record_queue *queue, uint64_t time, const char *name)
{
    assert_true(rt_record_queue_add(queue, time, strdup(name)));
}

static void assert_next(struct rt_record_queue *queue, uint64_t until, const char *name)
{
    RT_AUTO_FREE char *record = rt_record_queue_take(queue, until);
    assert_string_equal(record ?: "nothing", name);
}

static void records_of_one_time_keep_their_order(void **state)
{
    struct rt_record_queue queue = { 0 };

    (void)state;
    add(&queue, 20, "exec");
    add(&queue, 20, "program");
    add(&queue, 10, "fork");
    assert_next(&queue, 19, "fork");
    assert_next(&queue, 19, "nothing");
    add(&queue, 30, "sample");
    add(&queue, 20, "loader");
    assert_next(&queue, 20, "exec");
    assert_next(&queue, 20, "program");
    assert_next(&queue, 20, "loader");
    assert_next(&queue, 20, "nothing");
    assert_int_equal(queue.newest, 30);
    rt_record_queue_release(&queue);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(records_of_one_time_keep_their_order) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
