/* Merging coverages, and the fuzzers' bitmap, on traces of a loop in this very program. */
#include "base/array.h"
#include "base/util.h"
#include "support/testing.h"

#include <retread/bitmap.h>
#include <retread/coverage.h>

enum { BITMAP_SIZE = 1 << 16, BASE = 0x10000000, OTHER_BASE = 0x55550000, ROUNDS_A_PSB = 40 };

/* A round has three edges: the conditional one, the return, and the jump back. */
__asm__(".pushsection .text\n"
        ".type rounds, @function\n"
        "rounds: jz 1f; nop\n"
        "1: call 2f; jmp *%rax\n"
        "2: ret\n"
        ".size rounds, . - rounds\n"
        ".popsection");
extern const char rounds[] __attribute__((visibility("hidden")));
extern const char program_start[] __asm__("__executable_start");

struct trace {
    RT_ARRAY(uint8_t) bytes;
};

static void put(struct trace *trace, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        assert_true(RT_PUSH(&trace->bytes, ((const uint8_t *)bytes)[i]));
}

/* Where the loop is, with the program at `base`. */
static uint64_t loop_at(uint64_t base)
{
    return base + ((uintptr_t)rounds - (uintptr_t)program_start);
}

static void put_address(struct trace *trace, const char *opcode, uint64_t base)
{
    put(trace, opcode, 1);
    put(trace, &(uint64_t){ loop_at(base) }, 8);
}

/* One round for each t or n. An o is an overflow. */
static struct trace trace_of(const char *outcomes, uint64_t base)
{
    struct trace trace = { 0 };

    for (size_t i = 0; outcomes[i]; i++) {
        if (i % ROUNDS_A_PSB == 0) {
            put(&trace, "\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\x99\1", 18);
            put_address(&trace, "\xdd", base);
            put(&trace, "\2\x23", 2);
        }
        if (outcomes[i] == 'o') {
            put(&trace, "\2\xf3", 2);
            put_address(&trace, "\xdd", base);
        } else {
            put(&trace, outcomes[i] == 't' ? "\x0e" : "\x0a", 1);
            put_address(&trace, "\xcd", base);
        }
    }
    put_address(&trace, "\xdd", base);
    put(&trace, "\1", 1);
    return trace;
}

static void add_rounds(struct retread_coverage *coverage, const char *outcomes, uint64_t base)
{
    struct trace trace = trace_of(outcomes, base);
    struct retread_flow_options options = { sizeof options, .flags = RETREAD_FLOW_EDGES };
    struct retread_recording *recording;
    struct retread_flow *flow;

    assert_ok(retread_recording_open_memory(trace.bytes.items, trace.bytes.count, NULL, &recording, &error));
    assert_ok(retread_image_map_elf(retread_recording_image(recording), RETREAD_ALL_PROCESSES, 0,
                                    "/proc/self/exe", base, &error));
    assert_ok(retread_flow_open(recording, &options, &flow, &error));
    assert_ok(retread_coverage_add_flow(coverage, flow, &error));
    retread_flow_close(flow);
    retread_recording_close(recording);
    RT_RELEASE(&trace.bytes);
}

static char *written(const struct retread_coverage *coverage, enum retread_coverage_format format,
                     size_t *size)
{
    struct retread_coverage_view view = { sizeof view, format };
    char *text;
    FILE *stream = open_memstream(&text, size);

    assert_ok(retread_coverage_write(coverage, &view, stream, &error));
    fclose(stream);
    return text;
}

static void merged_parts_equal_the_whole(void **state)
{
    struct retread_coverage *whole, *merged, *part;
    (void)state;

    assert_ok(retread_coverage_create(NULL, &whole, &error));
    assert_ok(retread_coverage_create(NULL, &merged, &error));
    assert_ok(retread_coverage_create(NULL, &part, &error));
    add_rounds(whole, "tttnn", BASE);
    add_rounds(part, "ttt", OTHER_BASE);
    assert_ok(retread_coverage_merge(merged, part, &error));
    retread_coverage_destroy(part);
    add_rounds(merged, "nn", BASE);

    for (int format = RETREAD_COVERAGE_TEXT; format <= RETREAD_COVERAGE_EDGES; format++) {
        size_t expected_size, size;
        RT_AUTO_FREE char *expected = written(whole, format, &expected_size);
        RT_AUTO_FREE char *text = written(merged, format, &size);
        assert_int_equal(size, expected_size);
        assert_memory_equal(text, expected, size);
        if (format == RETREAD_COVERAGE_EDGES)
            assert_true(strstr(text, "\t3\ttaken\n") && strstr(text, "\t2\tnot-taken\n") &&
                        strstr(text, "\t5\tindirect-jump\n"));
    }
    retread_coverage_destroy(whole);
    retread_coverage_destroy(merged);
}

static void misuse_of_a_coverage_is_refused(void **state)
{
    struct retread_coverage_options options = { sizeof options, RETREAD_COVERAGE_CODE };
    struct retread_coverage *code, *source;
    (void)state;

    assert_ok(retread_coverage_create(&options, &code, &error));
    assert_ok(retread_coverage_create(NULL, &source, &error));
    assert_int_equal(retread_coverage_merge(code, source, NULL), RETREAD_ERR_MISMATCH);
    assert_int_equal(retread_coverage_merge(code, code, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_coverage_add_flow(code, NULL, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_coverage_write(code, NULL, stdout, NULL), RETREAD_ERR_ARGUMENT);
    retread_coverage_destroy(code);
    retread_coverage_destroy(source);
}

/* Process 1 has the program at BASE, and process 2 at OTHER_BASE. */
static struct retread_image *image;
static struct retread_bitmap_decoder *decoder;
static uint8_t bitmap[BITMAP_SIZE], earlier[BITMAP_SIZE];

static struct retread_bitmap_result fill_from(const uint8_t *trace, size_t size, int32_t pid)
{
    struct retread_bitmap_run run = { sizeof run, trace,      size, retread_image_view(image, pid, 0).id,
                                      bitmap,     BITMAP_SIZE };
    struct retread_bitmap_result result;

    memset(bitmap, 0, sizeof bitmap);
    assert_ok(retread_bitmap_add(decoder, &run, &result, &error));
    return result;
}

static struct retread_bitmap_result fill(const char *outcomes, int32_t pid)
{
    struct trace trace = trace_of(outcomes, pid == 1 ? BASE : OTHER_BASE);
    struct retread_bitmap_result result = fill_from(trace.bytes.items, trace.bytes.count, pid);

    RT_RELEASE(&trace.bytes);
    return result;
}

/* The byte that `outcomes` leave at `count`. */
static size_t byte_of(const char *outcomes, uint8_t count)
{
    fill(outcomes, 1);
    const uint8_t *found = memchr(bitmap, count, sizeof bitmap);
    assert_non_null(found);
    return found - bitmap;
}

static void each_edge_has_its_count(void **state)
{
    /* The last jump back leads to no block, so "tnn" gives 1, 2, 2 and 3, and so on. */
    size_t taken = byte_of("tnn", 1), not_taken = byte_of("ntt", 1), back = byte_of("ttnn", 3);
    size_t returned = byte_of("ttnn", 4);
    uint64_t seed = 1;
    (void)state;

    for (int round = 0; round < 200; round++) {
        char outcomes[3000] = "";
        size_t length = 1 + test_below(&seed, round % 10 ? 250 : sizeof outcomes - 1), takes = 0;
        for (size_t i = 0; i < length; i++)
            takes += (outcomes[i] = "tn"[test_below(&seed, 2)]) == 't';

        memset(earlier, 0, sizeof earlier);
        earlier[taken] = RT_MIN(takes, UINT8_MAX);
        earlier[not_taken] = RT_MIN(length - takes, UINT8_MAX);
        earlier[returned] = RT_MIN(length, UINT8_MAX);
        earlier[back] = RT_MIN(length - 1, UINT8_MAX);
        struct retread_bitmap_result result = fill(outcomes, 1 + round % 2);
        assert_int_equal(result.edges, 3 * length - 1);
        assert_int_equal(result.gaps, 0);
        assert_true(!memcmp(bitmap, earlier, sizeof bitmap));
    }
}

static void no_edge_crosses_a_gap(void **state)
{
    (void)state;
    fill("tt", 1);
    memcpy(earlier, bitmap, sizeof bitmap);
    assert_int_equal(fill("ttott", 1).gaps, 1);
    for (size_t i = 0; i < BITMAP_SIZE; i++)
        assert_int_equal(!bitmap[i], !earlier[i]);

    struct retread_bitmap_result unmapped = fill("tt", 3);
    assert_true(unmapped.gaps == 1 && unmapped.edges == 0);
    assert_int_equal(fill_from((const uint8_t *)"no trace", 8, 1).gaps, 1);
    assert_int_equal(fill_from(NULL, 0, 1).gaps, 0);
}

static void damage_leaves_nothing_behind(void **state)
{
    static const char outcomes[] = "tnttnnntnttntntttnnntntnttnnntnttntntttnnntnttn";
    struct trace trace = trace_of(outcomes, BASE);
    uint64_t seed = 2;
    (void)state;

    fill(outcomes, 1);
    memcpy(earlier, bitmap, sizeof bitmap);
    for (size_t size = 1; size <= trace.bytes.count; size++) {
        RT_AUTO_FREE uint8_t *damaged = memcpy(malloc(size), trace.bytes.items, size);
        damaged[test_below(&seed, size)] = test_random(&seed);
        fill_from(damaged, size, 1);
        fill(outcomes, 1);
        assert_true(!memcmp(bitmap, earlier, sizeof bitmap));
    }
    RT_RELEASE(&trace.bytes);

    struct retread_bitmap_run run = { sizeof run, .bitmap = bitmap, .bitmap_size = 1000 };
    assert_int_equal(retread_bitmap_add(decoder, &run, NULL, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_bitmap_add(decoder, NULL, NULL, NULL), RETREAD_ERR_ARGUMENT);
}

/* Its path salts the bitmap, so a fixed one keeps the edges from colliding in some builds. */
static int set_up(void **state)
{
    enum { LOOP_SIZE = 11 };
    struct retread_section *section;
    struct retread_mapping mapping = { 0 };
    (void)state;

    assert_ok(retread_image_create(NULL, &image, &error));
    assert_ok(retread_section_open(test_file("rounds", rounds, LOOP_SIZE), NULL, &section, &error));
    assert_ok(retread_image_add_binary(image, "rounds", section, &mapping.binary, &error));
    retread_section_release(section);
    for (int32_t pid = 1; pid <= 2; pid++) {
        mapping.start = loop_at(pid == 1 ? BASE : OTHER_BASE);
        mapping.end = mapping.start + LOOP_SIZE;
        assert_ok(retread_image_map(image, pid, 0, &mapping, &error));
    }
    return retread_bitmap_decoder_create(image, NULL, &decoder, NULL);
}

static int tear_down(void **state)
{
    (void)state;
    retread_bitmap_decoder_destroy(decoder);
    retread_image_destroy(image);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merged_parts_equal_the_whole), cmocka_unit_test(misuse_of_a_coverage_is_refused),
        cmocka_unit_test(each_edge_has_its_count),      cmocka_unit_test(no_edge_crosses_a_gap),
        cmocka_unit_test(damage_leaves_nothing_behind),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
