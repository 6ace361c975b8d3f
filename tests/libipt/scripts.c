#include "scripts.h"

#include "base/map.h"
#include "packet/packet.h"
#include "support/testing.h"

#include <inttypes.h>

enum { MOST_CALLS = 3000 };

/* The trace is copied to a buffer of its exact size, so that a sanitizer sees a read past its end. */
static struct pt_config configure(const struct sample *sample)
{
    struct pt_config config = sample->config;

    config.begin = memcpy(malloc(sample->trace_size ?: 1), sample->trace, sample->trace_size);
    config.end = config.begin + sample->trace_size;
    return config;
}

/* Notes the offsets, the time and the frequency of a query, instruction or block decoder. */
#define SAY_STATE(t, prefix, decoder)                                                                        \
    do {                                                                                                     \
        uint64_t offset = 0, sync = 0, time = 0;                                                             \
        uint32_t lost_mtc = 0, lost_cyc = 0, cbr = 0;                                                        \
        int statuses[] = { (t)->pt->prefix##_get_offset(decoder, &offset),                                   \
                           (t)->pt->prefix##_get_sync_offset(decoder, &sync),                                \
                           (t)->pt->prefix##_time(decoder, &time, &lost_mtc, &lost_cyc),                     \
                           (t)->pt->prefix##_core_bus_ratio(decoder, &cbr) };                                \
        SAY(t, " | offset %d:%" PRIx64 " sync %d:%" PRIx64 " time %d:%" PRIu64 " lost %u,%u cbr %d:%u",      \
            statuses[0], offset, statuses[1], sync, statuses[2], time, lost_mtc, lost_cyc, statuses[3],      \
            cbr);                                                                                            \
    } while (0)

static void say_event(struct transcript *t, const struct pt_event *event)
{
    static const char *const names[] = {
        "enabled",   "disabled", "async_disabled", "async_branch", "paging",     "async_paging", "overflow",
        "exec_mode", "tsx",      "stop",           "vmcs",         "async_vmcs", "exstop",       "mwait",
        "pwre",      "pwrx",     "ptwrite",        "tick",         "cbr",        "mnt"
    };
    uint64_t words[3];

    memcpy(words, &event->variant, sizeof words);
    SAY(t, " %s%s%s %" PRIx64 " %" PRIx64 " %" PRIx64 " tsc %u:%" PRIu64 " lost %u,%u", names[event->type],
        event->status_update ? " status" : "", event->ip_suppressed ? " suppressed" : "", words[0], words[1],
        words[2], event->has_tsc, event->tsc, event->lost_mtc, event->lost_cyc);
}

int skip_unknown(struct pt_packet_unknown *unknown, const struct pt_config *config, const uint8_t *bytes,
                 void *context)
{
    assert_ptr_equal(unknown->packet, bytes);
    unknown->priv = context;
    return *bytes & 0x80 ? -pte_not_supported : RT_MIN(1 + (*bytes >> 6), config->end - bytes);
}

static bool is_inside_psb(const struct sample *sample, uint64_t offset)
{
    return rt_psb_next(sample->trace, sample->trace_size, offset - RT_MIN(offset, RT_PSB_SIZE - 1)) < offset;
}

void decode_packets(struct transcript *t, const void *input)
{
    const struct sample *sample = input;
    struct pt_config config = configure(sample);
    uint64_t random = sample->seed, offset = 0, sync = 0;

    config.decode.callback = test_below(&random, 2) ? skip_unknown : NULL;
    struct pt_packet_decoder *decoder = t->pt->pkt_alloc_decoder(&config);
    int status = -1;
    for (unsigned calls = 0; calls < sample->trace_size / 2; calls++) {
        struct pt_packet packet;
        memset(&packet, 0, sizeof packet);
        switch (test_below(&random, status < 0 ? 4 : 200)) {
        case 0:
            if (offset + RT_PSB_SIZE <= sample->trace_size)
                status = CALL(t, pkt_sync_forward(decoder));
            break;
        case 1:
            if (!is_inside_psb(sample, offset))
                status = CALL(t, pkt_sync_backward(decoder));
            break;
        case 2: status = CALL(t, pkt_sync_set(decoder, test_below(&random, sample->trace_size + 2))); break;
        default:
            status = CALL(t, pkt_next(decoder, &packet, sizeof packet));
            if (packet.type == ppt_unknown)
                packet.payload.unknown.packet -= (uintptr_t)config.begin;
            if (status >= 0)
                say_bytes(t, &packet, sizeof packet);
        }
        int statuses[] = { t->pt->pkt_get_offset(decoder, &offset),
                           t->pt->pkt_get_sync_offset(decoder, &sync) };
        SAY(t, " | offset %d:%" PRIx64 " sync %d:%" PRIx64, statuses[0], offset, statuses[1], sync);
    }
    t->pt->pkt_free_decoder(decoder);
    free(config.begin);
}

/* Without code, a branch may be of either kind. */
static int query(struct transcript *t, struct pt_query_decoder *decoder, int status, uint64_t *random)
{
    struct pt_event event = { 0 };
    uint64_t ip = 0;
    int taken = 0;

    if (status & pts_event_pending) {
        status = CALL(t, qry_event(decoder, &event, sizeof event));
        if (status >= 0)
            say_event(t, &event);
        return status;
    }
    for (unsigned attempt = test_below(random, 2), last = attempt + 2; attempt <= last; attempt++) {
        status = attempt & 1 ? CALL(t, qry_indirect_branch(decoder, &ip))
                             : CALL(t, qry_cond_branch(decoder, &taken));
        if (status != -pte_bad_query && (status != -pte_eos || !(attempt & 1)))
            break;
    }
    if (status >= 0)
        SAY(t, " %d %" PRIx64, taken, ip);
    return status;
}

/* Mostly the next PSB after an error; now and then a jump. */
enum move { STAY, FORWARD, BACKWARD, TO_LAST_PSB, TO_ANYWHERE, FINISH };

/* After sync_backward the system's library gives no flags and cannot go on, so the PSB is set again. */
static int without_flags(int status)
{
    return status == -pte_eos ? status : 0;
}

static enum move choose_move(int status, enum move last, uint64_t *random)
{
    if (status < 0)
        return last == FORWARD && status == -pte_eos ? FINISH : FORWARD;
    if (last == BACKWARD)
        return TO_LAST_PSB;
    return test_below(random, 300) ? STAY : FORWARD + test_below(random, 4);
}

void decode_queries(struct transcript *t, const void *input)
{
    const struct sample *sample = input;
    struct pt_config config = configure(sample);
    uint64_t random = sample->seed, psb = 0;

    config.decode.callback = test_below(&random, 2) ? skip_unknown : NULL;
    struct pt_query_decoder *decoder = t->pt->qry_alloc_decoder(&config);
    enum move move = test_below(&random, 8) ? FORWARD : BACKWARD;
    for (int status = 0, calls = 0; move != FINISH && calls < MOST_CALLS; calls++) {
        uint64_t ip = 0;
        t->pt->qry_get_sync_offset(decoder, &psb);
        switch (move) {
        case STAY: status = query(t, decoder, status, &random); break;
        case FORWARD: status = CALL(t, qry_sync_forward(decoder, &ip)); break;
        case BACKWARD:
            status = say_result(t, "backward", without_flags(t->pt->qry_sync_backward(decoder, &ip)));
            break;
        default:
            psb = move == TO_LAST_PSB ? psb : test_below(&random, sample->trace_size + 2);
            status = CALL(t, qry_sync_set(decoder, &ip, psb));
        }
        if (move != STAY && move != BACKWARD && status >= 0)
            SAY(t, " %" PRIx64, ip);
        if (move != BACKWARD)
            SAY_STATE(t, qry, decoder);
        move = choose_move(status, move, &random);
    }
    t->pt->qry_free_decoder(decoder);
    free(config.begin);
}

static int read_code(uint8_t *buffer, size_t size, const struct pt_asid *asid, uint64_t ip, void *context)
{
    const struct sample *sample = context;

    assert_int_equal(asid->size, sizeof *asid);
    if (ip - sample->address >= sample->code_size)
        return -pte_nomap;
    size = RT_MIN(size, sample->address + sample->code_size - ip);
    memcpy(buffer, sample->code + ip - sample->address, size);
    return size;
}

/* The code comes in up to three pieces, cut anywhere: from the file, from the cache or from the callback. */
static struct pt_image_section_cache *load_code(struct transcript *t, struct pt_image *image,
                                                const struct sample *sample, bool by_callback,
                                                uint64_t *random)
{
    struct pt_image_section_cache *cache = t->pt->iscache_alloc(NULL);
    static const char *path;

    path = path ?: test_path("code");
    remove(path); /* some file systems write a file out before they truncate it */
    FILE *file = fopen(path, "w");
    assert_int_equal(fwrite(sample->code, 1, sample->code_size, file), sample->code_size);
    fclose(file);
    t->pt->iscache_set_limit(cache, test_below(random, 2) ? UINT64_MAX : 0);
    for (uint64_t piece = test_below(random, 3), first = 0, size; first < sample->code_size; first += size) {
        size = piece-- ? 1 + test_below(random, sample->code_size - first) : sample->code_size;
        unsigned source = by_callback ? 0 : test_below(random, 5);
        if (source == 0)
            CALL(t, image_set_callback(image, read_code, (void *)sample));
        else if (source == 1)
            CALL(t, image_add_file(image, path, first, size, NULL, sample->address + first));
        else
            CALL(t, image_add_cached(
                        image, cache,
                        t->pt->iscache_add_file(cache, path, first, size, sample->address + first), NULL));
    }
    return cache;
}

static int next_instruction(struct transcript *t, struct pt_insn_decoder *decoder,
                            const struct sample *sample, const struct pt_config *config)
{
    (void)sample;
    (void)config;
    struct pt_insn insn = { 0 };
    int status = CALL(t, insn_next(decoder, &insn, sizeof insn));

    SAY(t, " %" PRIx64 " mode %d speculative %d", insn.ip, insn.mode, insn.speculative);
    if (insn.iclass != ptic_error) {
        SAY(t, " class %d isid %d truncated %d", insn.iclass, insn.isid, insn.truncated);
        say_bytes(t, insn.raw, insn.size);
    }
    return status;
}

/* While its cache is cold, the system's library ends blocks in places where nothing calls for it. */
static bool may_be_split(const struct pt_block *block, const struct sample *sample,
                         const struct pt_config *config)
{
    if (sample->changes_mode)
        return false;

    enum sample_kind kind = sample->kinds[block->end_ip - sample->address];
    if (kind == CALL || kind == CALL_NEXT)
        return !config->flags.variant.block.end_on_call;
    return kind == JUMP ? !config->flags.variant.block.end_on_jump : kind == PLAIN || kind > FAR;
}

static int next_block(struct transcript *t, struct pt_block_decoder *decoder, const struct sample *sample,
                      const struct pt_config *config)
{
    struct pt_block block = { 0 }, last = { 0 };
    uint64_t straddling = 0; /* a hash of the instructions that cross a section's edge */
    int status;

    do {
        struct pt_block part = { 0 };
        status = t->pt->blk_next(decoder, &part, sizeof part);
        if (!part.ninsn)
            break;
        if (part.truncated)
            straddling = straddling * 31 + rt_hash_bytes(part.raw, part.size);
        block = block.ninsn ? block : part;
        block.ninsn += last.ninsn ? part.ninsn : 0;
        last = part;
    } while (status >= 0 && !(status & pts_event_pending) && may_be_split(&last, sample, config));

    say_result(t, "blk_next", status);
    SAY(t, " %" PRIx64 "-%" PRIx64 " count %d mode %d speculative %d isid %d-%d", block.ip, last.end_ip,
        block.ninsn, block.mode, block.speculative, block.isid, last.isid);
    SAY(t, " raw %" PRIx64, straddling);
    return status;
}

/* The instruction and block decoders have the same functions under other names. */
#define DECODE_FLOW(t, prefix, next, sample, config, by_callback, random)                                    \
    do {                                                                                                     \
        __auto_type decoder = (t)->pt->prefix##_alloc_decoder(config);                                       \
        struct pt_image_section_cache *cache =                                                               \
            load_code(t, (t)->pt->prefix##_get_image(decoder), sample, by_callback, random);                 \
        enum move move = test_below(random, 8) ? FORWARD : BACKWARD;                                         \
        for (int status = 0, calls = 0; move != FINISH && calls < MOST_CALLS; calls++) {                     \
            struct pt_event event = { 0 };                                                                   \
            struct pt_asid asid;                                                                             \
            uint64_t psb = 0;                                                                                \
            (t)->pt->prefix##_get_sync_offset(decoder, &psb);                                                \
            if (move == FORWARD)                                                                             \
                status = CALL(t, prefix##_sync_forward(decoder));                                            \
            else if (move == BACKWARD)                                                                       \
                status = say_result(t, "backward", without_flags((t)->pt->prefix##_sync_backward(decoder))); \
            else if (move != STAY)                                                                           \
                status = CALL(t, prefix##_sync_set(decoder, psb + (move == TO_ANYWHERE)));                   \
            else if (!(status & pts_event_pending))                                                          \
                status = next(t, decoder, sample, config);                                                   \
            else if ((status = CALL(t, prefix##_event(decoder, &event, sizeof event))) >= 0)                 \
                say_event(t, &event);                                                                        \
            if (move != BACKWARD)                                                                            \
                SAY_STATE(t, prefix, decoder);                                                               \
            (t)->pt->prefix##_asid(decoder, &asid, sizeof asid);                                             \
            SAY(t, " asid %" PRIx64 ",%" PRIx64, asid.cr3 + 1, asid.vmcs + 1);                               \
            move = choose_move(status, move, random);                                                        \
        }                                                                                                    \
        (t)->pt->prefix##_free_decoder(decoder);                                                             \
        (t)->pt->iscache_free(cache);                                                                        \
    } while (0)

void decode_instructions(struct transcript *t, const void *input)
{
    const struct sample *sample = input;
    struct pt_config config = configure(sample);
    uint64_t random = sample->seed;

    config.flags.variant.insn.enable_tick_events = !test_below(&random, 3);
    DECODE_FLOW(t, insn, next_instruction, sample, &config, false, &random);
    free(config.begin);
}

void decode_blocks(struct transcript *t, const void *input)
{
    const struct sample *sample = input;
    struct pt_config config = configure(sample);
    uint64_t random = sample->seed;

    config.flags.variant.block.enable_tick_events = !test_below(&random, 3);
    config.flags.variant.block.end_on_call = !test_below(&random, 3);
    config.flags.variant.block.end_on_jump = !test_below(&random, 3);
    /* The system's library caches a section's blocks without regard to the mode, but not a callback's. */
    DECODE_FLOW(t, blk, next_block, sample, &config, sample->changes_mode, &random);
    free(config.begin);
}
