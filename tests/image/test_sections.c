#include "base/util.h"
#include "support/testing.h"

#include <retread/section.h>

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum { PAGE = 4096, FILE_SIZE = 5 * PAGE + 100 };

static uint8_t content[FILE_SIZE];
static const char *path;

static int write_file(void **state)
{
    uint64_t seed = 1;
    (void)state;
    for (size_t i = 0; i < sizeof content; i++)
        content[i] = test_random(&seed);
    path = test_file("content", content, sizeof content);
    return 0;
}

static struct retread_section *open_range(uint64_t offset, uint64_t length,
                                          struct retread_section_cache *cache,
                                          enum retread_section_backing backing)
{
    struct retread_section_options options = { sizeof options, offset, length, cache, backing };
    struct retread_section *section;
    assert_ok(retread_section_open(path, &options, &section, &error));
    return section;
}

static void assert_holds(struct retread_section *section, uint64_t offset, uint64_t size)
{
    const uint8_t *bytes;
    uint8_t tail[16];
    uint64_t mapped;
    size_t copied;

    assert_int_equal(retread_section_size(section), size);
    assert_ok(retread_section_read(section, size - 3, tail, sizeof tail, &copied, &error));
    assert_int_equal(copied, 3);
    assert_memory_equal(tail, content + offset + size - 3, 3);
    assert_int_equal(retread_section_read(section, size, tail, 1, &copied, NULL), RETREAD_ERR_NOT_MAPPED);
    assert_int_equal(retread_section_read(section, UINT64_MAX, tail, 2, &copied, NULL),
                     RETREAD_ERR_NOT_MAPPED);

    assert_ok(retread_section_map(section, &bytes, &mapped, &error));
    assert_int_equal(mapped, size);
    assert_memory_equal(bytes, content + offset, size);
    assert_ok(retread_section_unmap(section, &error));
    assert_int_equal(retread_section_unmap(section, NULL), RETREAD_ERR_NOT_MAPPED);
    retread_section_release(section);
}

static void ranges_read_the_same_with_either_backing(void **state)
{
    (void)state;
    for (enum retread_section_backing how = RETREAD_SECTION_MMAP; how <= RETREAD_SECTION_READ; how++) {
        assert_holds(open_range(0, 0, NULL, how), 0, FILE_SIZE);
        assert_holds(open_range(PAGE - 1, 10, NULL, how), PAGE - 1, 10);
        assert_holds(open_range(PAGE + 7, UINT64_MAX, NULL, how), PAGE + 7, FILE_SIZE - PAGE - 7);
    }
}

static void descriptors_memory_and_slices_outlive_their_origin(void **state)
{
    struct retread_section *wholes[2], *slice;
    int fd = open(path, O_RDONLY);
    (void)state;

    assert_ok(retread_section_open_fd(fd, "a descriptor", NULL, &wholes[0], &error));
    close(fd);
    void *copy = memcpy(malloc(FILE_SIZE), content, FILE_SIZE);
    assert_ok(retread_section_open_memory(copy, FILE_SIZE, free, "memory", &wholes[1], &error));
    for (size_t i = 0; i < RT_COUNT(wholes); i++) {
        assert_int_equal(retread_section_slice(wholes[i], 1, FILE_SIZE, &slice, NULL),
                         RETREAD_ERR_NOT_MAPPED);
        assert_ok(retread_section_slice(wholes[i], 5000, 300, &slice, &error));
        assert_holds(wholes[i], 0, FILE_SIZE);
        assert_holds(slice, 5000, 300);
    }
}

static void maps_are_counted(void **state)
{
    struct retread_section *section = open_range(PAGE - 1, 2, NULL, RETREAD_SECTION_MMAP);
    const uint8_t *first, *second;
    uint64_t size;
    (void)state;

    assert_int_equal(retread_section_memory(section), 0);
    assert_ok(retread_section_map(section, &first, &size, &error));
    assert_ok(retread_section_map(section, &second, &size, &error));
    assert_ptr_equal(first, second);
    assert_ok(retread_section_unmap(section, &error));
    assert_int_equal(retread_section_memory(section), 2 * PAGE);
    assert_int_equal(first[1], content[PAGE]);
    assert_ok(retread_section_unmap(section, &error));
    assert_int_equal(retread_section_memory(section), 0);
    retread_section_release(section);
}

static void touch(struct retread_section *section)
{
    uint8_t byte;
    size_t copied;
    assert_ok(retread_section_read(section, 0, &byte, 1, &copied, &error));
}

static void the_cache_drops_the_least_recently_used(void **state)
{
    struct retread_section_cache *cache;
    struct retread_section *sections[4];
    const uint8_t *bytes;
    uint64_t size;
    (void)state;

    assert_ok(retread_section_cache_create(2 * PAGE, &cache, &error));
    for (size_t i = 0; i < 3; i++)
        sections[i] = open_range(i * PAGE, PAGE, cache, i % 2 ? RETREAD_SECTION_READ : RETREAD_SECTION_MMAP);
    sections[3] = open_range(0, 0, cache, RETREAD_SECTION_READ);
    for (const char *use = "01023"; *use; use++)
        touch(sections[*use - '0']);
    assert_int_equal(retread_section_memory(sections[0]), PAGE);
    assert_int_equal(retread_section_memory(sections[1]), 0);
    assert_int_equal(retread_section_cache_memory(cache), 2 * PAGE);

    assert_ok(retread_section_map(sections[0], &bytes, &size, &error));
    retread_section_cache_set_limit(cache, 0);
    assert_int_equal(retread_section_cache_memory(cache), PAGE);
    retread_section_cache_destroy(cache);
    assert_memory_equal(bytes, content, PAGE);
    for (size_t i = 0; i < RT_COUNT(sections); i++)
        retread_section_release(sections[i]);
}

static void sections_keep_no_descriptor(void **state)
{
    struct retread_section *sections[200];
    struct rlimit before;
    const uint8_t *bytes;
    uint64_t size;
    (void)state;

    getrlimit(RLIMIT_NOFILE, &before);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, before.rlim_max }), 0);
    for (size_t i = 0; i < RT_COUNT(sections); i++) {
        sections[i] = open_range(i, 1, NULL, RETREAD_SECTION_MMAP);
        assert_ok(retread_section_map(sections[i], &bytes, &size, &error));
    }
    for (size_t i = 0; i < RT_COUNT(sections); i++)
        retread_section_release(sections[i]);
    setrlimit(RLIMIT_NOFILE, &before);
}

static void bad_files_are_refused(void **state)
{
    struct retread_section_options past = { .size = sizeof past, .offset = FILE_SIZE };
    struct retread_section *section;
    const uint8_t *bytes;
    uint64_t size;
    (void)state;

    assert_int_equal(mkfifo(test_path("fifo"), 0600), 0);
    assert_int_equal(retread_section_open(test_path("fifo"), NULL, &section, NULL), RETREAD_ERR_FORMAT);
    assert_int_equal(retread_section_open(test_path("none"), NULL, &section, NULL), RETREAD_ERR_NOT_FOUND);
    assert_int_equal(retread_section_open(path, &past, &section, NULL), RETREAD_ERR_NOT_MAPPED);
    assert_int_equal(retread_section_open(NULL, NULL, &section, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_section_map(NULL, &bytes, &size, NULL), RETREAD_ERR_ARGUMENT);

    assert_ok(retread_section_open(test_file("changing", content, PAGE), NULL, &section, &error));
    test_file("changing", content, 1);
    assert_int_equal(retread_section_map(section, &bytes, &size, NULL), RETREAD_ERR_MISMATCH);
    retread_section_release(section);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_read_the_same_with_either_backing),
        cmocka_unit_test(descriptors_memory_and_slices_outlive_their_origin),
        cmocka_unit_test(maps_are_counted),
        cmocka_unit_test(the_cache_drops_the_least_recently_used),
        cmocka_unit_test(sections_keep_no_descriptor),
        cmocka_unit_test(bad_files_are_refused),
    };
    return cmocka_run_group_tests(tests, write_file, NULL);
}
