/* Encoding, decoding and equality, side by side with liblttng-ctl. */
#include "support/testing.h"

#include <retread/probe.h>

#include <stdio.h>
#include <string.h>
#include <sys/types.h>

#ifdef HAVE_LTTNG_CTL
#include <lttng/kernel-probe.h>

typedef struct lttng_kernel_probe_location peer_location;

struct peer_payload {
    char *data;
    size_t size, opaque[7];
};

struct peer_view {
    const uint8_t *data;
    size_t size, opaque[8];
};

void lttng_payload_init(struct peer_payload *payload);
void lttng_payload_reset(struct peer_payload *payload);
int lttng_kernel_probe_location_serialize(const peer_location *location, struct peer_payload *payload);
ssize_t lttng_kernel_probe_location_create_from_payload(struct peer_view *view, peer_location **location);
bool lttng_kernel_probe_location_is_equal(const peer_location *location, const peer_location *other);
extern int lttng_opt_quiet;

enum { ROUNDS = 20000, ROOM = 400 };

/* Both are NULL if both libraries refused it. */
struct pair {
    struct retread_probe *ours;
    peer_location *theirs;
};

static void release(struct pair pair)
{
    retread_probe_destroy(pair.ours);
    lttng_kernel_probe_location_destroy(pair.theirs);
}

/* A narrow choice makes equal and nearly equal locations common. */
static struct pair random_pair(uint64_t *seed, bool narrow)
{
    static const size_t edges[] = { 0, 1, 254, 255, 256, 257 };
    uint64_t number = narrow ? test_below(seed, 2) << 32 : test_random(seed) >> test_below(seed, 64);
    size_t length = narrow                ? test_below(seed, 3)
                    : test_below(seed, 4) ? test_below(seed, 40)
                                          : edges[test_below(seed, 6)];
    char name[ROOM] = "";
    struct pair pair = { 0 };

    for (size_t i = 0; i < length; i++)
        name[i] = (char)(narrow ? "aA"[test_below(seed, 2)] : 1 + (int)test_below(seed, 255));
    if (test_below(seed, 4)) {
        retread_probe_create_symbol(name, number, &pair.ours, NULL);
        pair.theirs = lttng_kernel_probe_location_symbol_create(name, number);
    } else {
        retread_probe_create_address(number, &pair.ours, NULL);
        pair.theirs = lttng_kernel_probe_location_address_create(number);
    }
    assert_int_equal(!pair.ours, !pair.theirs);
    return pair;
}

/* Returns the size, or 0 if both refuse. */
static size_t encode_both(struct pair pair, uint8_t bytes[ROOM])
{
    struct peer_payload payload;
    size_t size = 0;

    lttng_payload_init(&payload);
    int their_size = pair.theirs ? lttng_kernel_probe_location_serialize(pair.theirs, &payload) : -1;
    enum retread_status status = retread_probe_encode(pair.ours, bytes, ROOM, &size, NULL);
    assert_int_equal(status == RETREAD_OK, their_size >= 0);
    if (status == RETREAD_OK) {
        assert_int_equal(size, their_size);
        assert_memory_equal(bytes, payload.data, size);
    }
    lttng_payload_reset(&payload);
    return size;
}

static void assert_same_fields(struct pair pair)
{
    uint64_t number;
    assert_int_equal(retread_probe_kind(pair.ours), lttng_kernel_probe_location_get_type(pair.theirs));
    if (retread_probe_kind(pair.ours) == RETREAD_PROBE_KERNEL_SYMBOL) {
        lttng_kernel_probe_location_symbol_get_offset(pair.theirs, &number);
        assert_int_equal(retread_probe_offset(pair.ours), number);
        assert_string_equal(retread_probe_symbol(pair.ours),
                            lttng_kernel_probe_location_symbol_get_name(pair.theirs));
    } else {
        lttng_kernel_probe_location_address_get_address(pair.theirs, &number);
        assert_int_equal(retread_probe_address(pair.ours), number);
    }
}

static bool decode_both(const uint8_t *bytes, size_t size)
{
    struct peer_view view = { bytes, size };
    struct pair pair = { 0 };
    size_t used;

    ssize_t their_used = lttng_kernel_probe_location_create_from_payload(&view, &pair.theirs);
    bool accepted = retread_probe_decode(bytes, size, &pair.ours, &used, NULL) == RETREAD_OK;
    assert_int_equal(accepted, their_used >= 0);
    if (accepted) {
        assert_int_equal(used, their_used);
        assert_same_fields(pair);
    }
    release(pair);
    return accepted;
}

static void encodings_match_and_decode_alike(void **state)
{
    uint64_t seed = 1;
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        uint8_t bytes[ROOM];
        struct pair pair = random_pair(&seed, false);
        size_t size = encode_both(pair, bytes);
        assert_true(!size || decode_both(bytes, size));
        release(pair);
    }
}

static void damaged_input_gets_the_same_verdict(void **state)
{
    uint64_t seed = 2;
    int accepted = 0;
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        uint8_t bytes[ROOM] = { 0 };
        struct pair pair = random_pair(&seed, false);
        size_t size = encode_both(pair, bytes);
        for (uint64_t changes = test_below(&seed, 3); changes; changes--)
            bytes[test_below(&seed, test_below(&seed, 2) ? 5 : size + 1)] =
                test_below(&seed, test_below(&seed, 2) ? 3 : 256);
        accepted += decode_both(bytes, test_below(&seed, 4) ? size + test_below(&seed, 20)
                                                            : test_below(&seed, size + 1));
        release(pair);
    }
    assert_in_range(accepted, ROUNDS / 10, ROUNDS * 9 / 10);
}

static void names_at_the_limits_get_the_same_verdict(void **state)
{
    (void)state;
    for (uint32_t size = 0; size < 300; size++) {
        uint8_t bytes[ROOM] = { 0 };
        memcpy(bytes + 1, &size, sizeof size);
        memset(bytes + 13, 'x', size ? size - 1 : 0);
        assert_int_equal(decode_both(bytes, sizeof bytes), size >= 1 && size <= 256);
    }
}

static void equality_matches(void **state)
{
    uint64_t seed = 3;
    int equal = 0;
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        struct pair first = random_pair(&seed, true), second = random_pair(&seed, true);
        bool ours = retread_probe_equal(first.ours, second.ours);
        assert_int_equal(ours, lttng_kernel_probe_location_is_equal(first.theirs, second.theirs));
        equal += ours;
        release(first);
        release(second);
    }
    assert_in_range(equal, ROUNDS / 50, ROUNDS / 2);
    assert_int_equal(retread_probe_equal(NULL, NULL), lttng_kernel_probe_location_is_equal(NULL, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(encodings_match_and_decode_alike),
        cmocka_unit_test(damaged_input_gets_the_same_verdict),
        cmocka_unit_test(names_at_the_limits_get_the_same_verdict),
        cmocka_unit_test(equality_matches),
    };
    lttng_opt_quiet = 1;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
    puts("skipped: needs liblttng-ctl-dev");
    return 77;
}
#endif
