/* Each vector version of unpacking that this processor can run, against the portable one. */
#include "flow/fast/lane.h"

#include "support/testing.h"

enum { ROUNDS = 3000, REGION_SIZE = 3 << 16 };

/* Two cross a multiple of 4 GB or lie in the kernel, and there are more than the vector code keeps at hand.
 */
static const uint64_t starts[] = { 0x400000,       0x500000,       0x7f00ffff0000,     0x7f0200000000,
                                   0x7f0200100000, 0x555500000000, 0xffffffff81000000, 0x00ff000000000000 };
static struct rt_unit units[RT_COUNT(starts)];
static struct rt_region regions[RT_COUNT(starts)];

static const struct rt_region *find_region(struct rt_code_source *source, uint64_t view, uint64_t address,
                                           struct retread_binary **lacking)
{
    (void)source, (void)view, (void)lacking;
    for (size_t i = 0; i < RT_COUNT(starts); i++) {
        units[i] = (struct rt_unit){ .size = REGION_SIZE, .number = i };
        regions[i] = (struct rt_region){ starts[i], REGION_SIZE, starts[i], &units[i] };
        if (address - starts[i] < REGION_SIZE)
            return &regions[i];
    }
    return NULL;
}

static uint8_t *put_tip(uint8_t *at, uint64_t *random, unsigned form_count)
{
    static const uint8_t forms[] = { RETREAD_IP_LOW16, RETREAD_IP_LOW32, RETREAD_IP_SIGNED48,
                                     RETREAD_IP_LOW48, RETREAD_IP_FULL };
    uint64_t address = starts[test_below(random, RT_COUNT(starts))] + test_below(random, REGION_SIZE * 9 / 8);
    unsigned form = forms[test_below(random, form_count)];

    *at = RT_OP_TIP | form << 5;
    memcpy(at + 1, &address, sizeof address);
    return at + 1 + rt_ip_bytes(form);
}

/* Each trace has its own mix, so that some vectors hold only one kind of packet. */
static void make_packets(uint8_t *at, const uint8_t *end, uint64_t *random)
{
    enum { TNT, TIP, PAD, MTC, CYC, LONG_TNT, ANY, KINDS };
    unsigned form_count = 1 + test_below(random, 5);
    uint64_t weights[KINDS], total = 0;

    for (int kind = 0; kind < KINDS; kind++)
        weights[kind] = total +=
            kind < LONG_TNT ? test_below(random, 2) << test_below(random, 13) : test_below(random, 2);
    while (at < end) {
        uint64_t choice = test_below(random, total + 1), bytes = test_random(random);
        int kind = 0;
        while (kind < KINDS && choice >= weights[kind])
            kind++;
        memcpy(at, &bytes, sizeof bytes);
        switch (kind) {
        case TIP: at = put_tip(at, random, form_count); break;
        case PAD: *at++ = RT_OP_PAD; break;
        case MTC: *at = RT_OP_MTC, at += 2; break;
        case CYC:
            at[0] |= 3, at[2] &= ~1;
            at += !(at[0] & 4) ? 1 : at[1] & 1 ? 3 : 2;
            break;
        case LONG_TNT: at[0] = RT_OP_EXTENDED, at[1] = RT_EXT_TNT64, at += 8; break;
        case ANY: at++; break;
        default: *at++ = 2 * (2 + test_below(random, 126)); break;
        }
    }
}

static void assert_same(const struct rt_unpacker *expected, const struct rt_unpacker *found)
{
    assert_ptr_equal(expected->at, found->at);
    assert_int_equal(expected->last_ip, found->last_ip);
    assert_int_equal(expected->tnt_count, found->tnt_count);
    assert_int_equal(expected->tip_count, found->tip_count);
    assert_int_equal(expected->tick_count, found->tick_count);
    for (size_t i = 0; i < (expected->tnt_count + 7) / 8; i++)
        assert_true(expected->tnt_bits[i] == found->tnt_bits[i]);
    for (size_t field = 0; field < RT_TIP_SOURCE; field += RT_UNPACK_TIPS)
        assert_true(
            !memcmp(expected->tips + field, found->tips + field, expected->tip_count * sizeof(uint32_t)));
    for (size_t i = 0; i < expected->tip_count; i++)
        if (expected->tips[i + RT_TIP_CODE_ID] == RT_CODE_ID_UNKNOWN)
            assert_int_equal(expected->unknown_targets[i], found->unknown_targets[i]);
    for (size_t i = 0; i < expected->tick_count; i++)
        assert_true(!memcmp(&expected->ticks[i], &found->ticks[i], offsetof(struct rt_tick, tsc)));
}

static void compare_with_portable(rt_unpack_function *unpack)
{
    static struct rt_code_source source = { find_region };
    static struct rt_fetcher fetcher = { .source = &source };
    static uint8_t packets[RT_UNPACK_MOST_BYTES + 2 * RT_LONGEST_PLAIN_PACKET];
    RT_AUTO_FREE struct rt_lanes *lanes = aligned_alloc(_Alignof(struct rt_lanes), sizeof *lanes);
    RT_AUTO_FREE struct rt_lane *pair = calloc(2, sizeof *pair);
    struct rt_memos memos;
    uint64_t random = 1, bytes_read = 0;

    rt_memos_init(&memos, 0);
    rt_lanes_init(memset(lanes, 0, sizeof *lanes), &memos, RT_MEMO_FOR_COUNTS, &fetcher, false);
    assert_true(rt_lanes_attach_memo(lanes));
    for (int round = 0; round < ROUNDS; round++) {
        size_t size = RT_UNPACK_MOST_BYTES >> test_below(&random, 6),
               boundary = size - 8 + test_below(&random, 18);
        make_packets(packets, packets + size + RT_LONGEST_PLAIN_PACKET, &random);
        RT_AUTO_FREE uint8_t *exact = malloc(size + RT_LONGEST_PLAIN_PACKET);
        memcpy(exact, packets, size + RT_LONGEST_PLAIN_PACKET);
        for (struct rt_lane *lane = pair; lane < pair + 2; lane++) {
            struct rt_unpacker *unpacker = &lane->unpacker;
            unpacker->translation =
                rt_translation_for(&lanes->translator, unpacker->translation, round / 100, RETREAD_MODE_64);
            unpacker->start = unpacker->at = exact;
            unpacker->limit = exact + RT_MIN(size, boundary);
            unpacker->boundary = exact + boundary;
            unpacker->last_ip = starts[round % RT_COUNT(starts)];
            unpacker->lists_mtc = round % 3;
            unpacker->lists_cyc = round % 3 == 2;
            unpacker->tnt_count = unpacker->tip_count = unpacker->tick_count = 0;
            (lane == pair ? rt_unpack_portable : unpack)(unpacker);
        }
        assert_same(&pair[0].unpacker, &pair[1].unpacker);
        bytes_read += pair->unpacker.at - exact;
    }
    assert_true(bytes_read > 1000ULL * ROUNDS);
    rt_lanes_release(lanes);
    rt_memos_release(&memos);
}

static void vector_versions_unpack_what_the_portable_one_does(void **state)
{
    (void)state;
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2"))
        skip();
    compare_with_portable(rt_unpack_avx2);
    if (rt_unpack_avx512_pays())
        compare_with_portable(rt_unpack_avx512);
    else
        print_message("this processor cannot run the AVX-512 version\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(vector_versions_unpack_what_the_portable_one_does) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
