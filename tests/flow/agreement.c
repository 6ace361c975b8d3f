#include "flow/agreement.h"

#include "base/util.h"
#include "support/testing.h"
#include "views/bitmap/bitmap.h"

/* Hashes of all that a caller can see, and a few plain numbers that tell more when they differ. */
struct digest {
    uint64_t instructions, gaps, gap_groups, order, blocks, edges;
};

static void mix(uint64_t *hash, uint64_t value)
{
    *hash = rt_hash(*hash ^ value);
    *hash ^= *hash >> 32;
}

static uint64_t hash_of(uint64_t a, uint64_t b, uint64_t c)
{
    uint64_t hash = 1;
    mix(&hash, a);
    mix(&hash, b);
    mix(&hash, c);
    return hash;
}

static uint64_t hash_of_block(const struct retread_block *block)
{
    return hash_of((uintptr_t)retread_block_binary(block), block->offset, block->instructions);
}

static uint64_t hash_of_gap(const struct retread_gap *gap)
{
    return hash_of(gap->cause ^ (uintptr_t)gap->binary, gap->offset, gap->address);
}

static void finish(struct retread_flow *flow, struct digest *digest)
{
    const struct retread_gap_group *group;

    for (size_t i = 0; (group = retread_flow_gaps(flow, i)); i++) {
        digest->gaps += group->count;
        mix(&digest->gap_groups, hash_of_gap(&group->first) + group->count);
    }
    retread_flow_close(flow);
}

static struct retread_flow *open_flow(const struct retread_recording *recording, uint32_t flags,
                                      unsigned jobs, uint32_t shard, uint32_t shard_count)
{
    struct retread_flow_options options = { sizeof options, jobs, flags | RETREAD_FLOW_EDGES, .shard = shard,
                                            .shard_count = shard_count };
    struct retread_flow *flow;
    assert_ok(retread_flow_open(recording, &options, &flow, &error));
    return flow;
}

static void take_blocks(const struct retread_record *record, struct digest *digest, struct decoded *decoded)
{
    for (size_t i = 0; i < record->count; i++) {
        const struct retread_block *block = record->blocks[i];
        uint64_t address = record->bias + block->offset;
        digest->instructions += block->instructions;
        digest->blocks += hash_of_block(block);
        mix(&digest->order, hash_of(address + block->instructions, record->time, record->flags));
        for (size_t k = 0; decoded && k < block->instructions; address += block->lengths[k++])
            assert_true(RT_PUSH(&decoded->addresses, address));
    }
}

static struct digest list(const struct retread_recording *recording, uint32_t flags, unsigned jobs,
                          struct decoded *decoded)
{
    struct retread_flow *flow = open_flow(recording, flags, jobs, 0, 0);
    struct digest digest = { 0 };
    const struct retread_record *record;
    enum retread_status status;
    uint64_t time = 0;

    for (size_t count; (status = retread_flow_next(flow, &record, &count, NULL)) == RETREAD_OK;) {
        for (; count--; time = record++->time) {
            assert_true(record->time >= time);
            if (record->kind == RETREAD_RECORD_BLOCKS)
                take_blocks(record, &digest, decoded);
            else if (record->kind == RETREAD_RECORD_GAP)
                mix(&digest.order, hash_of_gap(record->gap));
            else
                mix(&digest.order, hash_of(record->event->type, record->event->address, record->time));
        }
    }
    assert_int_equal(status, RETREAD_END);
    finish(flow, &digest);
    return digest;
}

/* `order` stands for the list of blocks with their taken branches. */
static struct digest count(struct retread_flow *flow)
{
    const struct retread_counts *counts;

    assert_ok(retread_flow_count(flow, &counts, &error));
    struct digest digest = { counts->instructions };
    for (const struct retread_block_count *each = counts->blocks; each < counts->blocks + counts->block_count;
         each++) {
        digest.blocks += each->runs * hash_of_block(each->block);
        mix(&digest.order, hash_of(hash_of_block(each->block), each->runs, each->taken));
    }
    for (const struct retread_edge_count *edge = counts->edges; edge < counts->edges + counts->edge_count;
         edge++)
        digest.edges +=
            edge->runs * hash_of(hash_of_block(edge->from), (uintptr_t)edge->binary, edge->offset);
    finish(flow, &digest);
    return digest;
}

static void assert_shards_add_up(const struct retread_recording *recording, struct digest whole)
{
    uint32_t shard_count = 2 + whole.instructions % 9;

    for (uint32_t shard = 0; shard < shard_count; shard++) {
        struct digest part = count(open_flow(recording, 0, 1, shard, shard_count));
        whole.instructions -= part.instructions;
        whole.gaps -= part.gaps;
        whole.blocks -= part.blocks;
        whole.edges -= part.edges;
    }
    assert_int_equal(whole.instructions, 0);
    assert_int_equal(whole.gaps, 0);
    assert_int_equal(whole.blocks, 0);
    assert_int_equal(whole.edges, 0);
}

static void assert_same_totals(struct digest a, struct digest b)
{
    assert_int_equal(a.instructions, b.instructions);
    assert_int_equal(a.gaps, b.gaps);
    assert_int_equal(a.gap_groups, b.gap_groups);
    assert_int_equal(a.blocks, b.blocks);
}

static void assert_same(struct digest a, struct digest b)
{
    assert_same_totals(a, b);
    assert_int_equal(a.order, b.order);
    assert_int_equal(a.edges, b.edges);
}

struct decoded decode_every_way(const struct retread_recording *recording, unsigned jobs)
{
    struct decoded decoded = { 0 };
    struct digest listed = list(recording, RETREAD_FLOW_STEPPER_ONLY, 1, &decoded);
    struct digest counted = count(open_flow(recording, RETREAD_FLOW_STEPPER_ONLY, 1, 0, 0));

    assert_same_totals(listed, counted);
    assert_same(listed, list(recording, 0, jobs, NULL));
    assert_same(counted, count(open_flow(recording, 0, jobs, 0, 0)));
    assert_same(counted, count(open_flow(recording, RETREAD_FLOW_PORTABLE, 1, 0, 0)));
    assert_shards_add_up(recording, counted);
    decoded.gaps = listed.gaps;
    return decoded;
}

uint64_t assert_bitmaps_agree(const struct retread_image *image, struct retread_bitmap_decoder *decoder,
                              struct retread_bitmap_run run)
{
    enum { BITMAP_SIZE = 1 << 14 };
    struct retread_bitmap_decoder *stepper, *cold;
    struct retread_bitmap_result expected, found;
    uint8_t bitmaps[2][BITMAP_SIZE] = { 0 };

    assert_ok(retread_bitmap_decoder_create(image, NULL, &stepper, &error));
    assert_ok(retread_bitmap_decoder_create(image, NULL, &cold, &error));
    rt_bitmap_decoder_use_stepper_only(stepper);
    /* A bitmap need not be clear. */
    for (size_t i = 0; i < BITMAP_SIZE; i += 7)
        bitmaps[0][i] = bitmaps[1][i] = i;
    run.bitmap_size = BITMAP_SIZE;
    run.bitmap = bitmaps[0];
    assert_ok(retread_bitmap_add(stepper, &run, &expected, &error));
    run.bitmap = bitmaps[1];
    assert_ok(retread_bitmap_add(decoder ?: cold, &run, &found, &error));
    assert_int_equal(found.edges, expected.edges);
    assert_int_equal(found.gaps, expected.gaps);
    assert_true(!memcmp(bitmaps[0], bitmaps[1], BITMAP_SIZE));
    retread_bitmap_decoder_destroy(stepper);
    retread_bitmap_decoder_destroy(cold);
    return found.edges;
}
