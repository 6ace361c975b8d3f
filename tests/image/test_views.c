#include "base/util.h"
#include "image/image.h"
#include "support/testing.h"

static struct retread_image *image;
static struct retread_binary *a, *b;

static int create_image(void **state)
{
    (void)state;
    return retread_image_create(NULL, &image, NULL) || retread_image_binary(image, "/a", NULL, 0, &a, NULL) ||
           retread_image_binary(image, "/b", NULL, 0, &b, NULL);
}

static int destroy_image(void **state)
{
    (void)state;
    retread_image_destroy(image);
    return 0;
}

static void map(int32_t pid, uint64_t time, uint64_t start, uint64_t end, uint64_t offset,
                struct retread_binary *binary)
{
    assert_ok(
        retread_image_map(image, pid, time, &(struct retread_mapping){ start, end, offset, binary }, &error));
}

static const struct retread_mapping *find(int32_t pid, uint64_t time, uint64_t address)
{
    return retread_image_find(image, retread_image_view(image, pid, time).id, address);
}

static void assert_span(int32_t pid, uint64_t time, uint64_t from, uint64_t until)
{
    assert_int_equal(retread_image_view(image, pid, time).from, from);
    assert_int_equal(retread_image_view(image, pid, time).until, until);
}

static void adding_and_remapping_start_no_view(void **state)
{
    (void)state;
    assert_ok(retread_image_exec(image, 7, 5, &error));
    map(7, 10, 0x1000, 0x4000, 0, a);
    const struct retread_mapping *first = find(7, 0, 0x1000);
    map(7, 20, 0x8000, 0x9000, 0, b);
    map(7, 30, 0x1000, 0x4000, 0, a);
    map(7, 40, 0x2000, 0x3000, 0x1000, a);
    assert_span(7, 25, 0, UINT64_MAX);
    assert_ptr_equal(find(7, UINT64_MAX, 0x2000), first);
    assert_ptr_equal(find(7, 0, 0x8fff)->binary, b);
    assert_null(find(7, 0, 0x9000));
    assert_null(find(8, 0, 0x1000));
}

static void another_library_at_the_same_address_has_its_own_time(void **state)
{
    (void)state;
    map(7, 10, 0x1000, 0x4000, 0x500, a);
    map(7, 20, 0x2000, 0x3000, 0, b);
    assert_ok(retread_image_exec(image, 7, 30, &error));
    assert_span(7, 19, 0, 20);
    assert_span(7, 20, 20, 30);
    assert_int_equal(find(7, 19, 0x2000)->end, 0x4000);
    assert_ptr_equal(find(7, 20, 0x2000)->binary, b);
    assert_int_equal(find(7, 20, 0x1000)->end, 0x2000);
    assert_int_equal(find(7, 20, 0x3000)->offset, 0x2500);
    assert_null(find(7, 30, 0x1000));
}

static void a_child_shares_only_what_was_there_at_the_fork(void **state)
{
    (void)state;
    map(8, 1, 0x1000, 0x2000, 0, b);
    map(7, 10, 0x1000, 0x2000, 0, a);
    assert_ok(retread_image_fork(image, 7, 8, 20, &error));
    map(7, 30, 0x5000, 0x6000, 0, a);
    map(8, 40, 0x7000, 0x8000, 0, a);
    assert_ptr_equal(find(8, 19, 0x1000)->binary, b);
    assert_ptr_equal(find(8, 20, 0x1000), find(7, 20, 0x1000));
    assert_null(find(8, 50, 0x5000));
    assert_null(find(7, 50, 0x7000));
}

static void shared_mappings_change_every_view(void **state)
{
    (void)state;
    map(RETREAD_ALL_PROCESSES, 0, UINT64_MAX - 0x1000, UINT64_MAX, 0, a);
    map(7, 5, 0x1000, 0x2000, 0, a);
    map(7, 10, 0x1000, 0x2000, 0, b);
    map(RETREAD_ALL_PROCESSES, 20, UINT64_MAX - 0x1000, UINT64_MAX, 0, b);
    assert_span(7, 15, 10, 20);
    assert_span(99, 15, 0, 20);
    assert_ptr_equal(find(7, 15, UINT64_MAX - 1)->binary, a);
    assert_ptr_equal(find(99, 20, UINT64_MAX - 1)->binary, b);
    assert_null(retread_image_find(image, UINT64_MAX, 0x1000));
}

static void a_padded_build_id_names_the_same_binary(void **state)
{
    const uint8_t id[20] = { 1, 2, 3, 4, 5, 6, 7, 8 }, zeros[20] = { 0 };
    struct retread_binary *padded, *exact, *none;
    (void)state;
    assert_ok(retread_image_binary(image, "/a", id, 20, &padded, &error));
    assert_ok(retread_image_binary(image, "/a", id, 8, &exact, &error));
    assert_ok(retread_image_binary(image, "/a", zeros, 20, &none, &error));
    assert_ptr_equal(padded, exact);
    assert_ptr_equal(none, a);
    assert_ptr_equal(retread_image_binary_at(image, 2), padded);
    assert_null(retread_image_binary_at(image, 3));
}

enum { STEPS = 600, PIDS = 4, PLACES = 64 };

/* The model: for each time, process and place, the byte that is there. */
static struct byte {
    struct retread_binary *binary;
    uint64_t offset;
} model[STEPS + 1][PIDS][PLACES];

static void take_random_step(uint64_t *seed, uint64_t time)
{
    int32_t pid = test_below(seed, PIDS), parent = test_below(seed, PIDS);
    uint64_t choice = test_below(seed, 20), start = test_below(seed, PLACES);
    uint64_t size = 1 + test_below(seed, choice < 5 ? PLACES : 4), end = RT_MIN(start + size, PLACES);
    struct byte first = { test_below(seed, 4) ? a : b, start + test_below(seed, 2) };

    memcpy(model[time], model[time - 1], sizeof model[time]);
    if (choice == 0) {
        assert_ok(retread_image_exec(image, pid, time, &error));
        memset(model[time][pid], 0, sizeof model[time][pid]);
    } else if (choice == 1) {
        assert_ok(retread_image_fork(image, parent, pid, time, &error));
        memmove(model[time][pid], model[time][parent], sizeof model[time][pid]);
    } else {
        map(pid, time, start, end, first.offset, first.binary);
        for (uint64_t place = start; place < end; place++)
            model[time][pid][place] = (struct byte){ first.binary, first.offset + place - start };
    }
}

/* Whatever was mapped is found, and a view holds nothing but what is there at its end. */
static void check_against_model(int32_t pid, uint64_t time, uint64_t place)
{
    struct retread_view view = retread_image_view(image, pid, time);
    const struct retread_mapping *found = retread_image_find(image, view.id, place);
    struct byte now = model[time][pid][place], last = model[RT_MIN(view.until - 1, STEPS)][pid][place];

    assert_in_range(time, view.from, view.until - 1);
    assert_ptr_equal(found ? found->binary : NULL, last.binary);
    if (found) {
        assert_int_equal(found->offset + place - found->start, last.offset);
        assert_ptr_equal(retread_image_find(image, view.id, found->start), found);
        assert_ptr_equal(retread_image_find(image, view.id, found->end - 1), found);
    }
    if (now.binary)
        assert_memory_equal(&now, &last, sizeof now);
}

static void random_histories_agree_with_a_model(void **state)
{
    for (uint64_t round = 1; round <= 5; round++) {
        uint64_t seed = round;
        for (uint64_t time = 1; time <= STEPS; time++)
            take_random_step(&seed, time);
        for (uint64_t i = 0; i < STEPS * PIDS * PLACES; i++)
            check_against_model(i % PIDS, i / PIDS / PLACES, i / PIDS % PLACES);
        destroy_image(state);
        assert_int_equal(create_image(state), 0);
    }
}

static void large_histories_take_little_memory(void **state)
{
    enum { MAPPINGS = 10000, CHILDREN = 1000, PAGE = 0x1000 };
    (void)state;
    for (uint64_t i = 1; i <= MAPPINGS; i++)
        map(1, i, i * PAGE, (i + 1) * PAGE, 0, a);
    for (uint64_t i = 1; i <= MAPPINGS; i++)
        map(1, MAPPINGS + i, PAGE, 2 * PAGE, i, b);
    for (int32_t child = 2; child < 2 + CHILDREN; child++) {
        assert_ok(retread_image_fork(image, 1, child, 3 * MAPPINGS, &error));
        map(child, 4 * MAPPINGS, 3 * PAGE, MAPPINGS * PAGE, child, b);
    }
    assert_int_equal(find(1, MAPPINGS + 1234, PAGE)->offset, 1234);
    assert_ptr_equal(find(500, 3 * MAPPINGS, 9 * PAGE), find(1, 0, 9 * PAGE));
    assert_int_equal(find(500, 4 * MAPPINGS, 9 * PAGE)->offset, 500);
    assert_in_range(image->history.arena.total, 1, 16 << 20);
}

int main(void)
{
#define WITH_IMAGE(test) cmocka_unit_test_setup_teardown(test, create_image, destroy_image)
    const struct CMUnitTest tests[] = {
        WITH_IMAGE(adding_and_remapping_start_no_view),
        WITH_IMAGE(another_library_at_the_same_address_has_its_own_time),
        WITH_IMAGE(a_child_shares_only_what_was_there_at_the_fork),
        WITH_IMAGE(shared_mappings_change_every_view),
        WITH_IMAGE(a_padded_build_id_names_the_same_binary),
        WITH_IMAGE(random_histories_agree_with_a_model),
        WITH_IMAGE(large_histories_take_little_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
