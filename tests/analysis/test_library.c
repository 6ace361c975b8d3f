/* What only the library offers: known stacks, samples, merging, and the refusal of bad arguments. */
#include "support/testing.h"

#include <retread/profile.h>

#include <stdlib.h>
#include <string.h>

enum { BASE = 0x10000000, MOST_FRAMES = 8 };

/* Code for a constructed trace. Each function calls, and then returns. */
#define FUNCTION(name)                                                                                       \
    __asm__(".pushsection .text.traced, \"axR\"\n.type " name ", @function\n" name                           \
            ": nop; call *%rax; ret\n.size " name ", 4\n.popsection")
FUNCTION("outermost");
FUNCTION("middle");
FUNCTION("inner");
enum { IN_BODY = 1, AFTER_CALL = 3 };

struct fixture {
    uint8_t trace[64];
    struct retread_recording *recording;
    struct retread_binary *binary;
};

static struct retread_location at(const struct fixture *fixture, const char *name)
{
    const struct retread_symbol *symbol = retread_binary_find_symbol(fixture->binary, name, NULL);
    assert_non_null(symbol);
    return (struct retread_location){ fixture->binary, symbol->offset };
}

static uint8_t *put_address(uint8_t *next, uint8_t opcode, uint64_t offset)
{
    uint64_t address = BASE + offset;
    *next = opcode;
    memcpy(next + 1, &address, sizeof address);
    return next + 1 + sizeof address;
}

/* The trace starts at inner's return to middle, and ends at middle's call of inner. */
static int set_up(void **state)
{
    struct fixture *fixture = *state = calloc(1, sizeof *fixture);
    struct retread_mapping mapping = { BASE, 2 * BASE };
    uint8_t *next = fixture->trace;

    assert_non_null(fixture);
    for (int i = 0; i < 8; i++)
        next = mempcpy(next, "\x02\x82", 2);
    next = mempcpy(next, "\x99\x01\x02\x23", 4);
    assert_ok(retread_recording_open_memory(fixture->trace, sizeof fixture->trace, NULL, &fixture->recording,
                                            &error));
    struct retread_image *image = retread_recording_image(fixture->recording);
    assert_ok(retread_image_binary(image, "/proc/self/exe", NULL, 0, &fixture->binary, &error));
    mapping.binary = fixture->binary;
    assert_ok(retread_image_map(image, RETREAD_ALL_PROCESSES, 0, &mapping, &error));

    next = put_address(next, 0xd1, at(fixture, "inner").offset + AFTER_CALL); /* TIP.PGE */
    next = put_address(next, 0xcd, at(fixture, "middle").offset + IN_BODY);   /* TIP */
    next = put_address(next, 0xcd, at(fixture, "inner").offset);
    *next = 0x01; /* TIP.PGD */
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    retread_recording_close(fixture->recording);
    free(fixture);
    return 0;
}

static void assert_folded(struct retread_profile *profile, const char *expected)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);

    assert_ok(retread_profile_write(profile, RETREAD_PROFILE_FOLDED, 0, stream, &error));
    assert_int_equal(fclose(stream), 0);
    assert_string_equal(text, expected);
    free(text);
}

static struct retread_profile *create(enum retread_weight weight)
{
    struct retread_profile_options options = { sizeof options, RETREAD_PROFILE_STACKS, .weight = weight };
    struct retread_profile *profile;
    assert_ok(retread_profile_create(&options, &profile, &error));
    return profile;
}

static void test_a_known_stack_gives_outer_frames(void **state)
{
    const struct fixture *fixture = *state;
    struct retread_location frames[] = { at(fixture, "inner"),
                                         at(fixture, "middle"),
                                         at(fixture, "middle"),
                                         at(fixture, "outermost"),
                                         { NULL, 0x1234 } };
    struct retread_known_stack known = { -1, 0, frames, 5 };
    struct retread_calls_options options = { sizeof options, &known, 1 };
    const struct retread_step *steps;
    struct retread_calls *calls;
    struct retread_flow *flow;
    char story[256] = "";
    size_t count, length = 0;

    assert_ok(retread_flow_open(fixture->recording, NULL, &flow, &error));
    assert_ok(retread_calls_open(flow, &options, &calls, &error));
    assert_int_equal(retread_calls_summary(calls)->frames, 6);
    while (retread_calls_next(calls, &steps, &count, NULL) == RETREAD_OK)
        for (const struct retread_step *step = steps; step < steps + count; step++)
            if (step->kind == RETREAD_STEP_ENTER)
                length += snprintf(story + length, sizeof story - length, "%u %s%s, ", step->depth,
                                   step->function->name, step->flags & RETREAD_FRAME_INFERRED ? "?" : "");
    assert_string_equal(story, "0 [unknown]?, 1 outermost?, 2 middle?, 3 middle?, 4 inner?, 4 inner, ");
    assert_int_equal(retread_calls_next(calls, &steps, &count, NULL), RETREAD_END);
    retread_calls_close(calls);

    struct retread_profile *profile = create(RETREAD_WEIGHT_INSTRUCTIONS);
    assert_ok(retread_profile_add_flow(profile, fixture->recording, flow, &options, &error));
    retread_flow_close(flow);
    assert_folded(profile,
                  "[unknown];outermost;middle;middle 1\n[unknown];outermost;middle;middle;inner 3\n");
    retread_profile_destroy(profile);
}

/* `names` go from the innermost frame outwards, and end with NULL. */
static void add_sample(struct retread_profile *profile, const struct fixture *fixture, uint64_t weight,
                       const char *const *names)
{
    struct retread_location frames[MOST_FRAMES];
    size_t count = 0;

    for (; names[count]; count++)
        frames[count] = at(fixture, names[count]);
    assert_ok(retread_profile_add_stack(profile, frames, count, weight, &error));
}

static void test_merged_profiles_add_up_and_outlive_their_parts(void **state)
{
    struct retread_profile *whole = create(RETREAD_WEIGHT_SAMPLES), *part = create(RETREAD_WEIGHT_SAMPLES);
    struct retread_profile *other_kind = create(RETREAD_WEIGHT_TIME);
    const struct retread_profile_node *nodes;
    const struct retread_profile_row *rows;
    size_t count;

    add_sample(whole, *state, 1, (const char *[]){ "middle", "outermost", NULL });
    assert_folded(whole, "outermost;middle 1\n");
    add_sample(part, *state, 20, (const char *[]){ "inner", "middle", "middle", "outermost", NULL });
    add_sample(part, *state, 300, (const char *[]){ "middle", "outermost", NULL });
    assert_ok(retread_profile_merge(whole, part, &error));
    retread_profile_destroy(part);
    assert_folded(whole, "outermost;middle 301\noutermost;middle;middle;inner 20\n");

    assert_ok(retread_profile_rows(whole, &rows, &count, &error));
    assert_int_equal(count, 3);
    assert_string_equal(rows[0].name, "middle");
    assert_int_equal(rows[0].self, 301);
    assert_int_equal(rows[0].total, 321);

    assert_ok(retread_profile_tree(whole, 2, &nodes, &count, &error));
    assert_int_equal(count, 3);
    assert_int_equal(nodes[0].total, 321);
    assert_string_equal(rows[nodes[2].row].name, "inner");
    assert_int_equal(nodes[2].parent, 0);

    assert_int_equal(retread_profile_merge(whole, other_kind, NULL), RETREAD_ERR_MISMATCH);
    retread_profile_destroy(other_kind);
    retread_profile_destroy(whole);
}

static void test_bad_arguments_are_errors(void **state)
{
    struct retread_profile_options options = { sizeof options, .by = RETREAD_BY_MODULE + 1 };
    struct retread_profile *profile = create(RETREAD_WEIGHT_SAMPLES), *refused;
    struct retread_calls *calls;

    (void)state;
    enum retread_status results[] = {
        retread_calls_open(NULL, NULL, &calls, NULL),
        retread_calls_next(NULL, NULL, NULL, NULL),
        retread_write_calls(NULL, NULL, NULL, stdout, NULL),
        retread_write_slowest(NULL, NULL, NULL, RETREAD_CALLS_TEXT, stdout, NULL),
        retread_profile_create(&options, &refused, NULL),
        retread_profile_create(NULL, NULL, NULL),
        retread_profile_add_flow(profile, NULL, NULL, NULL, NULL),
        retread_profile_add_stack(profile, NULL, 1, 1, NULL),
        retread_profile_merge(profile, profile, NULL),
        retread_profile_rows(profile, NULL, NULL, NULL),
        retread_profile_tree(profile, 0, NULL, NULL, NULL),
        retread_profile_write(profile, RETREAD_PROFILE_CALLGRIND + 1, 0, stdout, NULL),
    };
    for (size_t i = 0; i < sizeof results / sizeof *results; i++)
        assert_int_equal(results[i], RETREAD_ERR_ARGUMENT);
    assert_null(retread_calls_summary(NULL));
    assert_null(retread_frame_flag_name(RETREAD_FRAME_TAIL | RETREAD_FRAME_HANDLER));
    assert_folded(profile, "");
    retread_profile_destroy(profile);
}

static void assert_profile_of(const struct fixture *fixture, struct retread_flow *flow, const char *expected)
{
    struct retread_profile *profile = create(RETREAD_WEIGHT_INSTRUCTIONS);

    assert_ok(retread_profile_add_flow(profile, fixture->recording, flow, NULL, &error));
    assert_folded(profile, expected);
    retread_profile_destroy(profile);
}

static void test_a_shared_flow_is_cancelled_alone_and_until_its_next_seek(void **state)
{
    const struct fixture *fixture = *state;
    struct retread_flow *flow, *other;
    const struct retread_counts *counts;

    assert_ok(retread_flow_open(fixture->recording, NULL, &flow, &error));
    assert_ok(retread_flow_share(flow, NULL, &other, &error));
    retread_flow_cancel(other);
    assert_int_equal(retread_flow_count(other, &counts, NULL), RETREAD_ERR_CANCELLED);
    assert_profile_of(fixture, flow, "middle 1\nmiddle;inner 3\n");
    assert_ok(retread_flow_seek(other, 0, 0, &error));
    assert_profile_of(fixture, other, "middle 1\nmiddle;inner 3\n");
    retread_flow_close(other);
    retread_flow_close(flow);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_known_stack_gives_outer_frames),
        cmocka_unit_test(test_merged_profiles_add_up_and_outlive_their_parts),
        cmocka_unit_test(test_a_shared_flow_is_cancelled_alone_and_until_its_next_seek),
        cmocka_unit_test(test_bad_arguments_are_errors),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
