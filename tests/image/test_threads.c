#include "base/map.h"
#include "base/util.h"
#include "support/testing.h"

#include <retread/image.h>

#include <pthread.h>

enum { THREADS = 4, PIECES = 8, PIECE_SIZE = 1024 };

struct work {
    struct retread_binary *binary;
    struct retread_section **pieces;
    uint64_t digest;
};

static void mix(struct work *work, const void *bytes, size_t size)
{
    work->digest = rt_hash(work->digest) ^ rt_hash_bytes(bytes, size);
}

static void *look_everything_up(void *context)
{
    struct work *work = context;
    for (uint64_t offset = 0; offset < PIECES * PIECE_SIZE; offset += 3) {
        const char *name = retread_symbol_name(work->binary, retread_binary_symbol(work->binary, offset));
        const struct retread_inline *call = retread_binary_inline(work->binary, offset);
        struct retread_line line;
        uint8_t bytes[8];
        size_t copied;

        if (name)
            mix(work, name, strlen(name));
        if (call)
            mix(work, call->name, strlen(call->name));
        if (retread_binary_line(work->binary, offset, &line))
            mix(work, &line.number, sizeof line.number);
        retread_section_read(work->pieces[offset % PIECES], offset / PIECES, bytes, sizeof bytes, &copied,
                             NULL);
        mix(work, bytes, copied);
    }
    return NULL;
}

static uint64_t digest_on(size_t thread_count)
{
    struct retread_section_options options = { .size = sizeof options, .length = PIECE_SIZE };
    struct retread_section *pieces[PIECES];
    struct retread_image *image;
    struct work works[THREADS] = { { .pieces = pieces } };
    pthread_t threads[THREADS];

    assert_ok(retread_section_cache_create(12 * PIECE_SIZE, &options.cache, &error));
    for (size_t i = 0; i < PIECES; i++, options.offset += PIECE_SIZE) {
        options.backing = i % 2 ? RETREAD_SECTION_READ : RETREAD_SECTION_MMAP;
        assert_ok(retread_section_open(SAMPLE, &options, &pieces[i], &error));
    }
    assert_ok(retread_image_create(NULL, &image, &error));
    assert_ok(retread_image_binary(image, SAMPLE, NULL, 0, &works[0].binary, &error));

    for (size_t i = 1; i < thread_count; i++)
        works[i] = works[0];
    for (size_t i = 0; i < thread_count; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, look_everything_up, &works[i]), 0);
    for (size_t i = 0; i < thread_count; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(works[i].digest, works[0].digest);
    }
    for (size_t i = 0; i < PIECES; i++)
        retread_section_release(pieces[i]);
    assert_int_equal(retread_section_cache_memory(options.cache), 0);
    retread_section_cache_destroy(options.cache);
    retread_image_destroy(image);
    return works[0].digest;
}

static void threads_that_start_cold_get_the_same_answers(void **state)
{
    (void)state;
    assert_int_equal(digest_on(THREADS), digest_on(1));
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(threads_that_start_cold_get_the_same_answers) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
