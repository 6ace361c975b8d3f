#include "support/testing.h"

#include <retread/packet.h>

#include <string.h>

#define PSB "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
#define BYTES(text) text, sizeof(text) - 1

static struct retread_packet_reader *reader_of(const void *bytes, size_t size)
{
    struct retread_packet_reader *reader;
    assert_ok(retread_packet_reader_create(bytes, size, NULL, &reader, &error));
    return reader;
}

static enum retread_status read_first(const void *bytes, size_t size, struct retread_packet *packet)
{
    struct retread_packet_reader *reader = reader_of(bytes, size);
    enum retread_status status = retread_packet_read(reader, packet, NULL);
    assert_int_equal(retread_packet_offset(reader), status ? 0 : packet->size);
    retread_packet_reader_destroy(reader);
    return status;
}

static void assert_written_as(const struct retread_packet *packet, const void *bytes, size_t size)
{
    uint8_t written[RETREAD_PACKET_MAX_SIZE];
    size_t written_size;
    assert_ok(retread_packet_write(packet, written, sizeof written, &written_size, &error));
    assert_int_equal(written_size, size);
    assert_memory_equal(written, bytes, size);
}

static void each_packet_has_its_documented_bytes(void **state)
{
    (void)state;
    static const struct {
        const char *bytes;
        size_t size;
        struct retread_packet packet;
    } cases[] = {
        { BYTES("\x00"), { RETREAD_PACKET_PAD } },
        { BYTES("\x62"), { RETREAD_PACKET_TNT8, .tnt = { 0x11, 5 } } },
        { BYTES("\x02\xa3\x01\x00\x00\x00\x00\x80"), { RETREAD_PACKET_TNT64, .tnt = { 1, 47 } } },
        { BYTES("\x2d\x34\x12"), { RETREAD_PACKET_TIP, .ip = { 0x1234, RETREAD_IP_LOW16 } } },
        { BYTES("\x51\x04\x03\x02\x01"), { RETREAD_PACKET_TIP_PGE, .ip = { 0x01020304, RETREAD_IP_LOW32 } } },
        { BYTES("\x01"), { RETREAD_PACKET_TIP_PGD } },
        { BYTES("\xdd\1\2\3\4\5\6\7\x08"),
          { RETREAD_PACKET_FUP, .ip = { 0x0807060504030201, RETREAD_IP_FULL } } },
        { BYTES("\x99\x05"), { RETREAD_PACKET_MODE_EXEC, .exec = { true, false, true } } },
        { BYTES("\x99\x22"), { RETREAD_PACKET_MODE_TSX, .tsx = { false, true } } },
        { BYTES("\x19\1\2\3\4\5\6\7"), { RETREAD_PACKET_TSC, .value = 0x07060504030201 } },
        { BYTES("\x59\xfe"), { RETREAD_PACKET_MTC, .value = 0xfe } },
        { BYTES("\xbf\x04"), { RETREAD_PACKET_CYC, .value = 0x57 } },
        { BYTES("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x0e"), { RETREAD_PACKET_CYC, .value = UINT64_MAX } },
        { BYTES("\x02\x73\x34\x12\x00\xff\x01"), { RETREAD_PACKET_TMA, .tma = { 0x1234, 0x1ff } } },
        { BYTES("\x02\x03\x24\x00"), { RETREAD_PACKET_CBR, .value = 0x24 } },
        { BYTES(PSB), { RETREAD_PACKET_PSB } },
        { BYTES("\x02\x23"), { RETREAD_PACKET_PSBEND } },
        { BYTES("\x02\xf3"), { RETREAD_PACKET_OVF } },
        { BYTES("\x02\x83"), { RETREAD_PACKET_STOP } },
        { BYTES("\x02\x43\x01\x0a\0\0\0\0"), { RETREAD_PACKET_PIP, .pip = { 0xa000, true } } },
        { BYTES("\x02\xc8\xcd\xab\0\0\0"), { RETREAD_PACKET_VMCS, .value = 0xabcd000 } },
        { BYTES("\x02\xc3\x88\x2a\0\0\0\0\0\0\0"), { RETREAD_PACKET_MNT, .value = 0x2a } },
        { BYTES("\x02\x92\1\2\3\4"), { RETREAD_PACKET_PTW, 0, true, .ptw = { 0x04030201, 4 } } },
        { BYTES("\x02\x32\1\0\0\0\0\0\0\0"), { RETREAD_PACKET_PTW, .ptw = { 1, 8 } } },
        { BYTES("\x02\xe2"), { RETREAD_PACKET_EXSTOP, 0, true } },
        { BYTES("\x02\xc2\x0b\0\0\0\1\0\0\0"), { RETREAD_PACKET_MWAIT, .mwait = { 11, 1 } } },
        { BYTES("\x02\x22\x08\x52"), { RETREAD_PACKET_PWRE, .pwre = { 5, 2, true } } },
        { BYTES("\x02\xa2\x16\x04\0\0\0"), { RETREAD_PACKET_PWRX, .pwrx = { 1, 6, RETREAD_WAKE_STORE } } },
        { BYTES("\x02\x13\x81\x0e"), { RETREAD_PACKET_CFE, 0, true, .cfe = { RETREAD_CFE_INTR, 14 } } },
        { BYTES("\x02\x53\x02\x0a\0\0\0\0\0\0\0"), { RETREAD_PACKET_EVD, .evd = { 10, 2 } } },
        { BYTES("\xd9\x20\xa1"), { RETREAD_PACKET_TRIG, .trig = { 0, 0xa1, false, true } } },
        { BYTES("\xd9\xc0\xa1\x17\x00"),
          { RETREAD_PACKET_TRIG, 0, true, .trig = { 23, 0xa1, true, false } } },
        { BYTES("\x02\x63\x84"), { RETREAD_PACKET_BBP, .bbp = { 4, 4 } } },
        { BYTES("\x02\xb3"), { RETREAD_PACKET_BEP, 0, true } },
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct retread_packet read;
        assert_written_as(&cases[i].packet, cases[i].bytes, cases[i].size);
        assert_int_equal(read_first(cases[i].bytes, cases[i].size, &read), RETREAD_OK);
        assert_int_equal(read.type, cases[i].packet.type);
        assert_int_equal(read.size, cases[i].size);
        assert_written_as(&read, cases[i].bytes, cases[i].size);
        for (size_t cut = 0; cut < cases[i].size; cut++)
            assert_int_equal(read_first(cases[i].bytes, cut, &read),
                             cut ? RETREAD_ERR_TRUNCATED : RETREAD_END);
    }
}

static void failures_are_told_apart(void **state)
{
    (void)state;
    struct retread_packet packet;
    assert_int_equal(read_first(BYTES("\xc9"), &packet), RETREAD_ERR_UNKNOWN_OPCODE);
    assert_int_equal(read_first(BYTES("\x02\xff"), &packet), RETREAD_ERR_UNKNOWN_OPCODE);
    assert_int_equal(read_first(BYTES("\x02\xc3\x89"), &packet), RETREAD_ERR_UNKNOWN_OPCODE);
    assert_int_equal(read_first(BYTES("\xad\0\0\0\0\0\0\0\0"), &packet), RETREAD_ERR_BAD_PACKET);
    assert_int_equal(read_first(BYTES("\x99\x40"), &packet), RETREAD_ERR_BAD_PACKET);
    assert_int_equal(read_first(BYTES("\x02\xa3\1\0\0\0\0\0"), &packet), RETREAD_ERR_BAD_PACKET);
    assert_int_equal(read_first(BYTES("\x02\x73\1\1\0\1\x40"), &packet), RETREAD_ERR_BAD_PACKET);
    assert_int_equal(read_first(BYTES("\x02\x52\0\0\0\0\0\0\0\0"), &packet), RETREAD_ERR_BAD_PACKET);
    assert_int_equal(read_first(BYTES("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x10"), &packet),
                     RETREAD_ERR_BAD_PACKET);
    assert_int_equal(read_first(BYTES("\x02\x82\0\0\0\0\0\0\0\0\0\0\0\0\0\0"), &packet),
                     RETREAD_ERR_BAD_PACKET);
    assert_int_equal(retread_packet_read(NULL, &packet, NULL), RETREAD_ERR_ARGUMENT);
}

static void payloads_that_do_not_fit_are_refused(void **state)
{
    (void)state;
    static const struct retread_packet packets[] = {
        { RETREAD_PACKET_TNT8, .tnt = { 0, 7 } },
        { RETREAD_PACKET_TNT64, .tnt = { 4, 2 } },
        { RETREAD_PACKET_TIP, .ip = { 0x10000, RETREAD_IP_LOW16 } },
        { RETREAD_PACKET_TIP, .ip = { 0, 5 } },
        { RETREAD_PACKET_TSC, .value = 1ULL << 56 },
        { RETREAD_PACKET_TMA, .tma = { 0, 512 } },
        { RETREAD_PACKET_PTW, .ptw = { 1ULL << 32, 4 } },
    };
    uint8_t bytes[RETREAD_PACKET_MAX_SIZE];
    size_t size;
    for (size_t i = 0; i < sizeof packets / sizeof *packets; i++)
        assert_int_equal(retread_packet_write(&packets[i], bytes, sizeof bytes, &size, NULL),
                         RETREAD_ERR_BAD_PACKET);
    assert_int_equal(
        retread_packet_write(&(struct retread_packet){ RETREAD_PACKET_PSB }, bytes, 15, &size, NULL),
        RETREAD_ERR_TRUNCATED);
}

static void a_pebs_block_turns_outcomes_into_items(void **state)
{
    (void)state;
    static const enum retread_packet_type expected[] = {
        RETREAD_PACKET_BBP, RETREAD_PACKET_BIP, RETREAD_PACKET_MTC,
        RETREAD_PACKET_BIP, RETREAD_PACKET_BEP, RETREAD_PACKET_TNT8,
    };
    struct retread_packet_reader *reader =
        reader_of(BYTES("\x02\x63\x81\x0c\1\2\3\4\x59\1\x14\5\6\7\x08\x02\x33\x0c"));
    struct retread_packet packet;
    for (size_t i = 0; i < sizeof expected / sizeof *expected; i++) {
        assert_ok(retread_packet_read(reader, &packet, &error));
        assert_int_equal(packet.type, expected[i]);
        if (i == 1)
            assert_written_as(&packet, BYTES("\x0c\1\2\3\4"));
    }
    retread_packet_reader_destroy(reader);
}

static size_t size_from_context(void *context, const uint8_t *bytes, size_t available)
{
    assert_int_equal(bytes[0], 0xc9);
    assert_int_equal(available, 5);
    return *(size_t *)context;
}

static void a_callback_sizes_unknown_packets(void **state)
{
    (void)state;
    size_t size = 0;
    struct retread_packet_options options = { sizeof options, size_from_context, &size };
    struct retread_packet_reader *reader;
    struct retread_packet packet;

    assert_ok(retread_packet_reader_create(BYTES("\xc9\1\2\x02\x23"), &options, &reader, &error));
    assert_int_equal(retread_packet_read(reader, &packet, NULL), RETREAD_ERR_UNKNOWN_OPCODE);
    size = 6;
    assert_int_equal(retread_packet_read(reader, &packet, NULL), RETREAD_ERR_TRUNCATED);
    size = 3;
    assert_ok(retread_packet_read(reader, &packet, &error));
    assert_int_equal(packet.type, RETREAD_PACKET_UNKNOWN);
    assert_ok(retread_packet_read(reader, &packet, &error));
    assert_int_equal(packet.type, RETREAD_PACKET_PSBEND);
    retread_packet_reader_destroy(reader);
}

static void addresses_expand_against_the_last_one(void **state)
{
    (void)state;
    static const uint64_t expected[] = {
        0x1111222233334444, 0x111122223333cccc, 0x11112222bbbbcccc, 0xffffaaaabbbbcccc,
        0x1111aaaabbbbcccc, 0x1111222233334444, 0x0000aaaabbbbcccc,
    };
    for (unsigned compression = 0; compression < 7; compression++) {
        struct retread_packet packet = { RETREAD_PACKET_TIP, .ip = { 0xaaaabbbbcccc, compression } };
        assert_int_equal(retread_packet_address(&packet, 0x1111222233334444), expected[compression]);
    }
}

static bool is_psb_at(const uint8_t *bytes, size_t size, size_t at)
{
    return at + 16 <= size && !memcmp(bytes + at, PSB, 16) &&
           (at + 18 > size || memcmp(bytes + at + 16, PSB, 2) != 0);
}

static void psb_search_agrees_with_the_definition(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        uint64_t random = seed;
        uint8_t bytes[400];
        size_t size = test_below(&random, sizeof bytes);
        for (size_t i = 0; i < size; i++)
            bytes[i] = test_random(&random);
        for (unsigned runs = 0; size && runs < 5; runs++)
            for (size_t at = test_below(&random, size), i = 0, length = test_below(&random, 30);
                 i < length && at + i < size; i++)
                bytes[at + i] = PSB[i & 1];

        struct retread_packet_reader *reader = reader_of(bytes, size);
        for (size_t from = 0; from <= size; from++) {
            size_t next = from, previous = from - 1;
            while (next < size && !is_psb_at(bytes, size, next))
                next++;
            while (previous < size && !is_psb_at(bytes, size, previous))
                previous--;
            assert_ok(retread_packet_seek(reader, from, &error));
            assert_int_equal(retread_packet_next_psb(reader, NULL), next < size ? RETREAD_OK : RETREAD_END);
            assert_int_equal(retread_packet_offset(reader), next < size ? next : from);
            assert_ok(retread_packet_seek(reader, from, &error));
            assert_int_equal(retread_packet_previous_psb(reader, NULL),
                             previous < size ? RETREAD_OK : RETREAD_END);
            assert_int_equal(retread_packet_offset(reader), previous < size ? previous : from);
        }
        retread_packet_reader_destroy(reader);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_packet_has_its_documented_bytes),
        cmocka_unit_test(failures_are_told_apart),
        cmocka_unit_test(payloads_that_do_not_fit_are_refused),
        cmocka_unit_test(a_pebs_block_turns_outcomes_into_items),
        cmocka_unit_test(a_callback_sizes_unknown_packets),
        cmocka_unit_test(addresses_expand_against_the_last_one),
        cmocka_unit_test(psb_search_agrees_with_the_definition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
