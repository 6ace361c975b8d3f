#include "support/testing.h"

#include "base/arena.h"
#include "base/array.h"
#include "base/map.h"
#include "base/radix.h"
#include "base/reader.h"

/* Some sizes here are impossible on purpose. NOLINTBEGIN: the sanitizer chooses the name. */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1";
}
/* NOLINTEND */

static void an_array_survives_a_failure_to_grow(void **state)
{
    RT_ARRAY(uint64_t) array = { 0 };
    (void)state;

    for (uint64_t i = 0; i < 1000; i++)
        assert_true(RT_PUSH(&array, i));
    assert_true(RT_EXTEND(&array, 1500));
    assert_true(RT_EXTEND(&array, 10));
    assert_false(RT_RESERVE(&array, SIZE_MAX / 4));
    assert_int_equal(array.count, 1500);
    for (uint64_t i = 0; i < array.count; i++)
        assert_int_equal(array.items[i], i < 1000 ? i : 0);
    RT_RELEASE(&array);
}

static void a_map_holds_any_keys(void **state)
{
    enum { COUNT = 20000 };
    (void)state;

    for (unsigned shift = 0; shift <= 48; shift += 12) {
        struct rt_map map = { 0 };
        const struct rt_map_entry *entry;
        size_t cursor = 0, visited = 0;

        assert_null(rt_map_find(&map, 0));
        for (uint64_t i = 0; i < 2 * COUNT; i++)
            *rt_map_insert(&map, i % COUNT << shift) += i % COUNT;
        for (; (entry = rt_map_next(&map, &cursor)); visited++) {
            assert_int_equal(entry->value, 2 * (entry->key >> shift));
            assert_ptr_equal(rt_map_find(&map, entry->key), &entry->value);
        }
        assert_int_equal(visited, COUNT);
        assert_null(rt_map_find(&map, UINT64_MAX));
        rt_map_release(&map);
    }
}

static void an_arena_gives_zeroed_memory_that_stays_put(void **state)
{
    struct rt_arena arena = { 0 };
    const char *text = rt_arena_text(&arena, "first and more", 5);
    uint64_t seed = 1;
    (void)state;

    for (unsigned i = 0; i < 2000; i++) {
        size_t size = 1 + test_below(&seed, i % 500 ? 200 : 4 << 20);
        uint8_t *bytes = rt_arena_alloc(&arena, size);
        assert_int_equal((uintptr_t)bytes % 8, 0);
        assert_true(!bytes[0] && !memcmp(bytes, bytes + 1, size - 1));
        memset(bytes, 0xff, size);
    }
    assert_null(rt_arena_alloc(&arena, SIZE_MAX));
    assert_string_equal(text, "first");
    rt_arena_release(&arena);
}

static int compare_keyed(const void *first, const void *second)
{
    const struct rt_keyed *a = first, *b = second;
    return RT_ORDER(a->key, b->key) ?: RT_ORDER(a->value, b->value);
}

static void the_radix_sort_is_stable(void **state)
{
    static struct rt_keyed ours[3000], expected[3000];
    uint64_t seed = 1;
    (void)state;

    for (unsigned round = 0; round < 100; round++) {
        size_t count = round < 3 ? round : test_below(&seed, RT_COUNT(ours));
        uint64_t mask = test_random(&seed) >> test_below(&seed, 64) << test_below(&seed, 64);
        for (size_t i = 0; i < count; i++)
            ours[i] = expected[i] = (struct rt_keyed){ test_random(&seed) & mask, i };
        assert_true(rt_radix_sort(ours, count));
        qsort(expected, count, sizeof *expected, compare_keyed);
        assert_memory_equal(ours, expected, count * sizeof *ours);
    }
}

static void a_reader_stays_where_it_failed(void **state)
{
    static const uint8_t bytes[] = { 0x01, 0x02, 0xff, 0xfe, 'a', 0, 'b', 'c' };
    struct rt_reader reader = rt_reader_of(bytes, sizeof bytes);
    (void)state;

    assert_int_equal(rt_read_u16(&reader), 0x0201);
    reader.big_endian = true;
    assert_true(rt_read_signed(&reader, 2) == -2);
    assert_string_equal(rt_read_string(&reader), "a");
    assert_null(rt_read_string(&reader));
    assert_int_equal(rt_read_u8(&reader), 0);
    assert_false(rt_reader_seek(&reader, 0));
    assert_true(reader.failed);
    assert_int_equal(reader.position, 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_array_survives_a_failure_to_grow),
        cmocka_unit_test(a_map_holds_any_keys),
        cmocka_unit_test(an_arena_gives_zeroed_memory_that_stays_put),
        cmocka_unit_test(the_radix_sort_is_stable),
        cmocka_unit_test(a_reader_stays_where_it_failed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
