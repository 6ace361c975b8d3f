/* Arguments, struct sizes, the encoder, images and the section cache, on both libraries. */
#include "scripts.h"

#include "base/util.h"
#include "support/testing.h"

#include <inttypes.h>
#include <stddef.h>

static void assert_agree_for_seeds(script *run, uint64_t seeds)
{
    for (uint64_t seed = 0; seed < seeds; seed++)
        if (!libraries_agree(run, &seed))
            fail_msg("seed %" PRIu64, seed);
}

static void ask_constants(struct transcript *t, const void *input)
{
    struct pt_version version = t->pt->library_version();
    (void)input;

    SAY(t, "%d.%d", version.major, version.minor);
    for (int code = -1; code <= pte_bad_cpu + 1; code++)
        SAY(t, "\n%s", t->pt->errstr(code));
}

static void version_and_error_texts_agree(void **state)
{
    (void)state;
    assert_agree_for_seeds(ask_constants, 1);
}

static void errata_agree_for_every_processor_that_the_system_knows(void **state)
{
    unsigned known = 0;
    (void)state;

    for (unsigned i = 0; i < 2 * 8 * 256; i++) {
        struct pt_cpu cpu = { .vendor = i & 1, .family = i >> 1 & 7, .model = i >> 4 };
        struct pt_errata ours, theirs;
        int our_status = our_library()->cpu_errata(&ours, &cpu),
            their_status = system_library()->cpu_errata(&theirs, &cpu);
        if (their_status < 0 && cpu.vendor == pcv_intel && cpu.family == 6)
            continue;
        assert_int_equal(our_status, their_status);
        assert_memory_equal(&ours, &theirs, sizeof ours);
        known += !their_status;
    }
    assert_true(known >= 30);
}

#define PASS_NULL_TO_STATE(t, prefix, decoder)                                                               \
    do {                                                                                                     \
        uint64_t value;                                                                                      \
        uint32_t ratio;                                                                                      \
        CALL(t, prefix##_get_offset(decoder, NULL));                                                         \
        CALL(t, prefix##_get_offset(decoder, &value));                                                       \
        CALL(t, prefix##_get_sync_offset(decoder, NULL));                                                    \
        CALL(t, prefix##_get_sync_offset(decoder, &value));                                                  \
        CALL(t, prefix##_time(decoder, NULL, NULL, NULL));                                                   \
        CALL(t, prefix##_time(decoder, &value, NULL, NULL));                                                 \
        CALL(t, prefix##_core_bus_ratio(decoder, NULL));                                                     \
        CALL(t, prefix##_core_bus_ratio(decoder, &ratio));                                                   \
        CALL(t, prefix##_get_config(decoder) != NULL);                                                       \
        CALL(t, prefix##_event(decoder, NULL, sizeof(struct pt_event)));                                     \
        CALL(t, prefix##_event(decoder, &(struct pt_event){ 0 }, sizeof(struct pt_event)));                  \
    } while (0)

#define PASS_NULL_TO_FLOW(t, prefix, config, result)                                                         \
    do {                                                                                                     \
        __auto_type decoder = (t)->pt->prefix##_alloc_decoder(config);                                       \
        PASS_NULL_TO_STATE(t, prefix, decoder);                                                              \
        CALL(t, prefix##_next(decoder, NULL, sizeof *(result)));                                             \
        CALL(t, prefix##_next(decoder, result, sizeof *(result)));                                           \
        CALL(t, prefix##_asid(decoder, NULL, sizeof(struct pt_asid)));                                       \
        CALL(t, prefix##_set_image(decoder, NULL));                                                          \
        CALL(t, prefix##_get_image(decoder) != NULL);                                                        \
        CALL(t, prefix##_sync_forward(decoder));                                                             \
        CALL(t, prefix##_sync_backward(decoder));                                                            \
        CALL(t, prefix##_sync_set(decoder, 0));                                                              \
        CALL(t, prefix##_sync_set(decoder, 1000));                                                           \
        (t)->pt->prefix##_free_decoder(decoder);                                                             \
    } while (0)

static void pass_null_to_query(struct transcript *t, const struct pt_config *config)
{
    struct pt_query_decoder *decoder = t->pt->qry_alloc_decoder(config);
    uint64_t ip;

    PASS_NULL_TO_STATE(t, qry, decoder);
    CALL(t, qry_cond_branch(decoder, NULL));
    CALL(t, qry_cond_branch(decoder, &(int){ 0 }));
    CALL(t, qry_indirect_branch(decoder, NULL));
    CALL(t, qry_indirect_branch(decoder, &ip));
    CALL(t, qry_sync_forward(decoder, NULL));
    CALL(t, qry_sync_backward(decoder, NULL));
    CALL(t, qry_sync_set(decoder, NULL, 0));
    t->pt->qry_free_decoder(decoder);
}

static void pass_null_to_packets(struct transcript *t, const struct pt_config *config)
{
    struct pt_packet_decoder *decoder = t->pt->pkt_alloc_decoder(config);
    struct pt_encoder *encoder = t->pt->alloc_encoder(config);
    struct pt_packet packet = { ppt_pad };
    uint64_t offset;

    CALL(t, pkt_get_offset(decoder, NULL));
    CALL(t, pkt_get_offset(decoder, &offset));
    CALL(t, pkt_get_sync_offset(decoder, NULL));
    CALL(t, pkt_get_sync_offset(decoder, &offset));
    CALL(t, pkt_next(decoder, NULL, sizeof packet));
    CALL(t, pkt_next(decoder, &packet, sizeof packet));
    CALL(t, pkt_sync_forward(decoder));
    CALL(t, pkt_sync_backward(decoder));
    CALL(t, pkt_sync_set(decoder, 0));
    CALL(t, enc_get_offset(encoder, NULL));
    CALL(t, enc_next(encoder, NULL));
    CALL(t, enc_sync_set(encoder, 0));
    CALL(t, enc_get_config(encoder) != NULL);
    if (CALL(t, pkt_get_config(decoder) != NULL))
        say_bytes(t, t->pt->pkt_get_config(decoder), sizeof *config);
    t->pt->pkt_free_decoder(decoder);
    t->pt->free_encoder(encoder);
}

/* With an invalid configuration, every decoder is NULL. */
static void pass_null(struct transcript *t, const void *input)
{
    static uint8_t no_trace[32];
    const struct pt_config whole = { sizeof whole, no_trace, no_trace + sizeof no_trace, .mtc_freq = 3 };
    struct {
        struct pt_config config;
        uint64_t of_a_later_version;
    } configs[] = { { whole }, { whole }, { whole }, { whole }, { whole }, { whole }, { whole }, { whole } };
    (void)input;

    configs[1].config.size = sizeof *configs;
    configs[2].config.size = offsetof(struct pt_config, decode);
    configs[3].config.size = offsetof(struct pt_config, decode) - 1;
    configs[4].config.begin = NULL;
    configs[5].config.end = no_trace;
    configs[6].config.end = NULL;
    configs[7].config.size = 0;
    for (size_t i = 0; i <= RT_COUNT(configs); i++) {
        const struct pt_config *config = i < RT_COUNT(configs) ? &configs[i].config : NULL;
        SAY(t, "\nconfiguration %zu", i);
        pass_null_to_packets(t, config);
        pass_null_to_query(t, config);
        PASS_NULL_TO_FLOW(t, insn, config, &(struct pt_insn){ 0 });
        PASS_NULL_TO_FLOW(t, blk, config, &(struct pt_block){ 0 });
    }
    CALL(t, cpu_errata(NULL, &whole.cpu));
    CALL(t, cpu_errata(&(struct pt_errata){ 0 }, NULL));
}

static void pass_null_to_images(struct transcript *t, const void *input)
{
    const char *path = input;
    uint8_t byte;

    for (unsigned i = 0; i < 8; i++) {
        struct pt_image *image = i & 1 ? t->pt->image_alloc(i & 2 ? "name" : NULL) : NULL;
        struct pt_image_section_cache *cache = i & 2 ? t->pt->iscache_alloc(i & 1 ? "name" : NULL) : NULL;
        const char *file = i & 4 ? path : NULL;
        SAY(t, "\n%s %s", t->pt->image_name(image) ?: "-", t->pt->iscache_name(cache) ?: "-");
        CALL(t, iscache_set_limit(cache, 1));
        CALL(t, iscache_add_file(cache, file, 0, 1, 0));
        CALL(t, iscache_add_file(cache, "/no/such/file", 0, 1, 0));
        CALL(t, iscache_read(cache, NULL, 1, 1, 0));
        CALL(t, iscache_read(cache, &byte, 1, 1, 0));
        CALL(t, image_add_file(image, file, 0, 1, NULL, 0));
        CALL(t, image_add_file(image, "/no/such/file", 0, 1, NULL, 0));
        CALL(t, image_add_cached(image, cache, 1, NULL));
        CALL(t, image_copy(image, NULL));
        CALL(t, image_copy(image, image));
        CALL(t, image_set_callback(image, NULL, NULL));
        CALL(t, image_remove_by_filename(image, file, NULL));
        CALL(t, image_remove_by_asid(image, NULL));
        t->pt->iscache_free(cache);
        t->pt->image_free(image);
    }
}

static void null_and_invalid_arguments_agree(void **state)
{
    (void)state;
    assert_agree_for_seeds(pass_null, 1);
    assert_true(libraries_agree(pass_null_to_images, test_file("byte", "", 1)));
}

static void encode(struct transcript *t, const void *input)
{
    uint64_t random = *(const uint64_t *)input, offset;
    uint8_t trace[64] = { 0 };
    struct pt_encoder *encoder =
        t->pt->alloc_encoder(&(struct pt_config){ sizeof(struct pt_config), trace, trace + sizeof trace });

    for (unsigned i = 0; i < 40; i++) {
        struct pt_packet packet = { test_below(&random, ppt_ptw + 2) };
        uint64_t words[2];
        for (size_t k = 0; k < RT_COUNT(words); k++)
            words[k] = test_random(&random) >> test_below(&random, 64);
        if (packet.type == ppt_mode)
            words[0] &= test_below(&random, 4) ? 0x300000020 : 0x3000000e0;
        else if (packet.type >= ppt_fup && packet.type <= ppt_tip_pgd)
            words[0] &= 7;
        else if (packet.type == ppt_tnt_8 || packet.type == ppt_tnt_64)
            words[0] = 1 + test_below(&random, packet.type == ppt_tnt_8 ? 8 : 50),
            words[1] &= (1ULL << words[0]) - 1;
        else if (packet.type == ppt_ptw)
            words[1] &= 0x103;
        memcpy(&packet.payload, words, sizeof words);
        if (!test_below(&random, 8))
            CALL(t, enc_sync_set(encoder, test_below(&random, sizeof trace + 4)));
        /* Which error comes first, if a packet is both invalid and too long, is not specified. */
        if (packet.type == ppt_tma || (packet.type >= ppt_tnt_8 && packet.type <= ppt_mode))
            CALL(t, enc_sync_set(encoder, i));
        CALL(t, enc_next(encoder, &packet));
        t->pt->enc_get_offset(encoder, &offset);
        SAY(t, " type %d %" PRIx64 " %" PRIx64 " offset %" PRIu64, packet.type, words[0], words[1], offset);
        say_bytes(t, trace, sizeof trace);
    }
    t->pt->free_encoder(encoder);
}

static void encoders_agree(void **state)
{
    (void)state;
    assert_agree_for_seeds(encode, 300);
}

enum { FILES = 2, FILE_SIZE = 64, SPAN = 160, SPACES = 3 };

static const char *files[FILES];

/* One-byte instructions, so that the bytes show which part of which file is mapped. */
static int make_files(void **state)
{
    static const char *const names[FILES] = { "pushes", "pops" };
    (void)state;

    for (unsigned i = 0; i < FILES; i++) {
        uint8_t bytes[FILE_SIZE];
        for (unsigned k = 0; k < FILE_SIZE; k++)
            bytes[k] = 0x50 + 8 * i + k % 7;
        files[i] = test_file(names[i], bytes, sizeof bytes);
    }
    return 0;
}

/* A decoder that is about to run the instruction at `ip` in the address space. The trace must outlive it. */
static struct pt_insn_decoder *decoder_at(struct transcript *t, uint8_t trace[static 64], uint64_t cr3,
                                          uint64_t ip)
{
    struct pt_config config = { sizeof config, trace, trace + 64 };
    const struct pt_packet packets[] = {
        { ppt_psb },
        { ppt_pip, .payload.pip.cr3 = cr3 },
        { ppt_mode, .payload.mode.bits.exec.csl = 1 },
        { ppt_fup, .payload.ip = { pt_ipc_full, ip } },
        { ppt_psbend },
    };
    struct pt_encoder *encoder = t->pt->alloc_encoder(&config);
    memset(trace, 0, 64);
    for (size_t i = 0; i < RT_COUNT(packets); i++)
        assert_true(t->pt->enc_next(encoder, &packets[i]) > 0);
    t->pt->free_encoder(encoder);

    struct pt_insn_decoder *decoder = t->pt->insn_alloc_decoder(&config);
    for (int status = t->pt->insn_sync_forward(decoder); status > 0 && status & pts_event_pending;)
        status = t->pt->insn_event(decoder, &(struct pt_event){ 0 }, sizeof(struct pt_event));
    return decoder;
}

static void change_image(struct transcript *t, struct pt_image *images[2],
                         struct pt_image_section_cache *cache, uint64_t *random)
{
    struct pt_image *image = images[test_below(random, 2)];
    const char *file = files[test_below(random, FILES)];
    uint64_t offset = 8 * test_below(random, 10), size = 1 + 12 * test_below(random, 8),
             address = 4 * test_below(random, SPAN / 4);
    struct pt_asid space = { test_below(random, 8) ? sizeof space : offsetof(struct pt_asid, vmcs),
                             test_below(random, SPACES) << 12, pt_asid_no_vmcs };
    const struct pt_asid *asid = test_below(random, 3) ? &space : NULL;
    uint8_t bytes[16];
    int result;

    SAY(t, "\n%d %s %" PRIu64 "+%" PRIu64 " at %" PRIu64 " in %" PRIx64, image == images[1], file, offset,
        size, address, asid ? asid->cr3 : 1);
    switch (test_below(random, 12)) {
    case 0: CALL(t, image_remove_by_filename(image, file, asid)); break;
    case 1: CALL(t, image_remove_by_asid(image, &space)); break;
    case 2: {
        /* The system's library copies a section that was cut as if it were whole, so this one is new. */
        struct pt_image *source = t->pt->image_alloc(NULL);
        CALL(t, image_add_file(source, file, offset, size, asid, address));
        CALL(t, image_copy(image, source));
        t->pt->image_free(source);
        break;
    }
    case 3: CALL(t, iscache_set_limit(cache, size * size)); break;
    case 4:
        result = CALL(t, iscache_read(cache, bytes, size % sizeof bytes, (int)offset / 8 - 1, address));
        say_bytes(t, bytes, RT_MAX(result, 0));
        break;
    case 5:
    case 6:
    case 7: CALL(t, image_add_file(image, file, offset, size, asid, address)); break;
    default:
        result = CALL(t, iscache_add_file(cache, file, offset & 0x48, size & 0x21, address & 0x70));
        CALL(t, image_add_cached(image, cache, result, asid));
    }
}

/* The decoder goes on between the changes, and after it found no code. */
static void change_images_while_decoding(struct transcript *t, const void *input)
{
    uint64_t random = *(const uint64_t *)input, cr3 = test_below(&random, SPACES) << 12;
    uint8_t trace[64];
    struct pt_insn_decoder *decoder = decoder_at(t, trace, cr3, 16 + test_below(&random, SPAN / 2));
    struct pt_image *images[2] = { t->pt->insn_get_image(decoder), t->pt->image_alloc(NULL) };
    struct pt_image_section_cache *cache = t->pt->iscache_alloc(NULL);

    for (unsigned i = 0; i < 80; i++) {
        change_image(t, images, cache, &random);
        if (!test_below(&random, 8))
            CALL(t, insn_set_image(decoder, test_below(&random, 2) ? images[1] : NULL));
        for (unsigned steps = test_below(&random, 4); steps--;) {
            struct pt_insn insn;
            if (CALL(t, insn_next(decoder, &insn, sizeof insn)) >= 0)
                SAY(t, " %" PRIx64 " %x isid %d", insn.ip, insn.raw[0], insn.isid);
        }
    }
    t->pt->iscache_free(cache);
    t->pt->insn_free_decoder(decoder);
    t->pt->image_free(images[1]);
}

static void images_agree(void **state)
{
    (void)state;
    assert_agree_for_seeds(change_images_while_decoding, 150);
}

static int read_nothing(uint8_t *buffer, size_t size, const struct pt_asid *asid, uint64_t ip, void *context)
{
    (void)buffer, (void)size, (void)asid, (void)ip, (void)context;
    return 0;
}

static void use_empty_things(struct transcript *t, const void *input)
{
    uint8_t trace[64], byte;
    struct pt_insn_decoder *decoder = decoder_at(t, trace, 0, 8);
    struct pt_image *image = t->pt->insn_get_image(decoder);
    struct pt_image_section_cache *cache = t->pt->iscache_alloc(NULL);
    struct pt_insn insn;
    (void)input;

    int empty = CALL(t, iscache_add_file(cache, files[0], 0, 0, 8));
    CALL(t, iscache_add_file(cache, files[0], 0, 1, 8));
    CALL(t, iscache_add_file(cache, files[0], 0, 0, 8));
    CALL(t, iscache_read(cache, &byte, 1, empty, 8));
    CALL(t, image_add_cached(image, cache, empty, NULL));
    CALL(t, insn_next(decoder, &insn, sizeof insn));
    CALL(t, image_add_file(image, files[1], 0, FILE_SIZE, NULL, 8));
    CALL(t, image_add_file(image, files[0], 0, 0, NULL, 0));
    CALL(t, insn_next(decoder, &insn, sizeof insn));
    CALL(t, image_remove_by_filename(image, files[1], NULL));
    CALL(t, image_remove_by_filename(image, files[0], NULL));
    CALL(t, image_set_callback(image, read_nothing, NULL));
    CALL(t, insn_next(decoder, &insn, sizeof insn));
    for (size_t size = 0; size <= sizeof(size_t); size += sizeof(size_t) / 2)
        CALL(t, insn_asid(decoder, &(struct pt_asid){ 0 }, size));
    t->pt->insn_free_decoder(decoder);
    t->pt->iscache_free(cache);
}

static void empty_sections_reads_and_structs_agree(void **state)
{
    (void)state;
    assert_true(libraries_agree(use_empty_things, NULL));
}

/* Notes which bytes a call wrote. */
#define CALL_WITH_SIZE(t, function, decoder, type, size)                                                     \
    ({                                                                                                       \
        union {                                                                                              \
            type value;                                                                                      \
            uint8_t bytes[sizeof(type) + 16];                                                                \
        } room;                                                                                              \
        memset(&room, 0xee, sizeof room);                                                                    \
        int status = CALL(t, function(decoder, &room.value, size));                                          \
        for (size_t i = 0; i < sizeof room; i++)                                                             \
            SAY(t, "%c", room.bytes[i] == 0xee ? '.' : i < sizeof(type) ? 'x' : '0' + !!room.bytes[i]);      \
        status;                                                                                              \
    })

static void use_other_sizes(struct transcript *t, const void *input)
{
    /* The system's library writes outside a packet, an instruction or a block that is larger than its own. */
    int extra = *(const int *)input, less = RT_MIN(extra, -8);
    uint8_t trace[64];
    struct pt_insn_decoder *insns = decoder_at(t, trace, 0, 0);
    struct pt_config config = { sizeof config, trace, trace + sizeof trace };
    struct pt_packet_decoder *packets = t->pt->pkt_alloc_decoder(&config);
    struct pt_query_decoder *queries = t->pt->qry_alloc_decoder(&config);
    struct pt_block_decoder *blocks = t->pt->blk_alloc_decoder(&config);

    CALL(t, image_add_file(t->pt->insn_get_image(insns), files[0], 0, FILE_SIZE, NULL, 0));
    CALL(t, blk_set_image(blocks, t->pt->insn_get_image(insns)));
    CALL_WITH_SIZE(t, insn_next, insns, struct pt_insn, sizeof(struct pt_insn) + less);
    CALL_WITH_SIZE(t, insn_asid, insns, struct pt_asid, sizeof(struct pt_asid) + RT_MAX(extra, -16));
    CALL(t, qry_sync_forward(queries, NULL));
    CALL_WITH_SIZE(t, qry_event, queries, struct pt_event, sizeof(struct pt_event) + extra);
    for (int status = CALL(t, blk_sync_forward(blocks)); status > 0 && status & pts_event_pending;)
        status = CALL_WITH_SIZE(t, blk_event, blocks, struct pt_event, sizeof(struct pt_event) + extra);
    CALL_WITH_SIZE(t, blk_next, blocks, struct pt_block, sizeof(struct pt_block) + less);
    CALL(t, pkt_sync_forward(packets));
    if (extra >= -16)
        CALL_WITH_SIZE(t, pkt_next, packets, struct pt_packet, sizeof(struct pt_packet) + less);
    t->pt->blk_free_decoder(blocks);
    t->pt->qry_free_decoder(queries);
    t->pt->pkt_free_decoder(packets);
    t->pt->insn_free_decoder(insns);
}

static void smaller_and_larger_structs_agree(void **state)
{
    (void)state;
    for (int extra = -32; extra <= 16; extra += 8)
        assert_true(!extra || libraries_agree(use_other_sizes, &extra));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_and_error_texts_agree),
        cmocka_unit_test(errata_agree_for_every_processor_that_the_system_knows),
        cmocka_unit_test(null_and_invalid_arguments_agree),
        cmocka_unit_test(encoders_agree),
        cmocka_unit_test(images_agree),
        cmocka_unit_test(empty_sections_reads_and_structs_agree),
        cmocka_unit_test(smaller_and_larger_structs_agree),
    };
    return cmocka_run_group_tests(tests, make_files, NULL);
}
