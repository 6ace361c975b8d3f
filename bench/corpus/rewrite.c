/*
 * usage: bench_rewrite RECORDING SYMFS > TRACE
 * Writes what the recording's only thread ran as a raw stream that is hard to decode fast: it has a PSB every
 * 2 KB, and an overflow before each tenth. No instruction is lost in those.
 */
#include <retread/flow.h>

#include "record/software/encoder.h"
#include "record/software/shadow_stack.h"

#include <err.h>
#include <stdio.h>

enum { PSB_PERIOD = 2 << 10, PSBS_A_GAP = 10, FULL_TNT8 = 1 << 6 };

static struct retread_error error;
static uint8_t segment[2 * PSB_PERIOD];
static struct rt_pt_encoder encoder = { segment, RT_NO_OUTCOMES, .timing = RETREAD_TIMING_NORMAL };
static uint64_t callers[RT_COMPRESSIBLE_RETURNS];
static unsigned top, depth, psb_count;

static void check(enum retread_status status)
{
    if (status != RETREAD_OK)
        errx(1, "%s", error.message);
}

static void end_segment(void)
{
    rt_encoder_flush(&encoder);
    fwrite(segment, 1, encoder.out - segment, stdout);
    encoder.out = segment;
}

static void begin_segment(uint64_t address, bool after_overflow)
{
    if (after_overflow) {
        rt_encode_overflow(&encoder);
        rt_encode_start(&encoder, address);
    }
    end_segment();
    encoder.tracing = true;
    rt_encode_psb(&encoder, address);
    depth = 0;
}

static void put_bit(bool taken)
{
    encoder.outcomes = encoder.outcomes << 1 | taken;
    if (encoder.outcomes >= FULL_TNT8)
        rt_encoder_flush(&encoder);
}

/* The block has ended at `end`, and `next` runs next. */
static void put_branch(const struct retread_block *block, uint64_t end, uint64_t next)
{
    if (block->branch == RETREAD_BRANCH_CALL || block->branch == RETREAD_BRANCH_INDIRECT_CALL) {
        callers[top++ % RT_COMPRESSIBLE_RETURNS] = end;
        depth += depth < RT_COMPRESSIBLE_RETURNS;
    }
    bool is_compressed = false;
    if (block->branch == RETREAD_BRANCH_RETURN && depth) {
        is_compressed = callers[--top % RT_COMPRESSIBLE_RETURNS] == next;
        depth--;
    }
    if (block->branch == RETREAD_BRANCH_CONDITIONAL || is_compressed) {
        put_bit(is_compressed || next != end);
    } else if (block->branch > RETREAD_BRANCH_CONDITIONAL) {
        rt_encoder_flush(&encoder);
        encoder.out = rt_put_address(encoder.out, RT_OP_TIP, next, encoder.last_ip);
        encoder.last_ip = next;
    }
}

static void put_blocks(const struct retread_record *record)
{
    static struct retread_block last;
    static uint64_t last_end;

    if (!psb_count)
        encoder.time = record->time;
    for (size_t i = 0; i < record->count; i++) {
        uint64_t address = record->bias + record->blocks[i]->offset;
        put_branch(&last, last_end, address);
        if (!psb_count || (encoder.out - segment >= PSB_PERIOD && last.branch >= RETREAD_BRANCH_CONDITIONAL))
            begin_segment(address, ++psb_count % PSBS_A_GAP == 0);
        last = *record->blocks[i];
        last_end = address + last.size;
    }
    rt_encode_time(&encoder, record->time);
}

int main(int argc, char **argv)
{
    struct retread_image_options image = { sizeof image };
    struct retread_recording_options options = { sizeof options, &image };
    struct retread_recording *recording;
    struct retread_flow *flow;
    const struct retread_record *records;
    enum retread_status status;

    if (argc != 3)
        errx(2, "usage: bench_rewrite RECORDING SYMFS > TRACE");
    image.symfs = argv[2];
    check(retread_recording_open(argv[1], &options, &recording, &error));
    check(retread_flow_open(recording, NULL, &flow, &error));
    for (size_t count; (status = retread_flow_next(flow, &records, &count, &error)) == RETREAD_OK;)
        for (size_t i = 0; i < count; i++)
            if (records[i].kind == RETREAD_RECORD_BLOCKS)
                put_blocks(&records[i]);
    check(status == RETREAD_END ? RETREAD_OK : status);
    end_segment();
    retread_flow_close(flow);
    retread_recording_close(recording);
    return fclose(stdout) != 0;
}
