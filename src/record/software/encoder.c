#include "record/software/encoder.h"

/* Decoders leave their fast paths at a TSC packet, so MTCs bridge a gap where a few are enough. */
enum { LONGEST_MTC_STEP = 255, MOST_MTC_STEPS = 6, MODE_EXEC_64 = RT_OP_MODE | 0x01 << 8 };

#define EXTENDED(opcode) (RT_OP_EXTENDED | (opcode) << 8)

static void put(struct rt_pt_encoder *encoder, uint64_t bytes, size_t size)
{
    memcpy(encoder->out, &bytes, sizeof bytes);
    encoder->out += size;
}

static void put_address(struct rt_pt_encoder *encoder, unsigned opcode, uint64_t address)
{
    encoder->out = rt_put_address(encoder->out, opcode, address, encoder->last_ip);
    encoder->last_ip = address;
}

static void put_cycles_until(struct rt_pt_encoder *encoder, uint64_t time)
{
    if (encoder->timing != RETREAD_TIMING_FINE || time <= encoder->shown_time)
        return;
    uint64_t cycles = time - encoder->shown_time;

    encoder->shown_time = time;
    put(encoder, (cycles & 0x1f) << 3 | (cycles > 0x1f) << 2 | 3, 1);
    for (cycles >>= 5; cycles; cycles >>= 7)
        put(encoder, (cycles & 0x7f) << 1 | (cycles > 0x7f), 1);
}

/* Outside PSB+, a CBR keeps a decoder from spreading the next cycles over the time that was skipped. */
static void put_tsc(struct rt_pt_encoder *encoder, bool in_psb)
{
    uint64_t time = encoder->time;

    put(encoder, RT_OP_TSC | time << 8, 8);
    if (encoder->timing != RETREAD_TIMING_COARSE)
        put(encoder,
            EXTENDED(RT_EXT_TMA) | (time / RT_ENCODER_TSC_PER_CTC & 0xffff) << 16 |
                time % RT_ENCODER_TSC_PER_CTC << 40,
            7);
    if (in_psb || encoder->timing == RETREAD_TIMING_FINE)
        put(encoder, EXTENDED(RT_EXT_CBR) | RT_ENCODER_BUS_RATIO << 16, 4);
    encoder->shown_time = time;
}

void rt_encode_exact_time(struct rt_pt_encoder *encoder, uint64_t time)
{
    encoder->time = RT_MAX(encoder->time, time);
    rt_encoder_flush(encoder);
    put_tsc(encoder, false);
}

void rt_encode_time(struct rt_pt_encoder *encoder, uint64_t time)
{
    time = encoder->time = RT_MAX(encoder->time, time);
    uint64_t mtc = encoder->shown_time / RT_ENCODER_TSC_PER_MTC, last = time / RT_ENCODER_TSC_PER_MTC;

    if (encoder->timing == RETREAD_TIMING_COARSE || (encoder->timing == RETREAD_TIMING_NORMAL && mtc == last))
        return;
    rt_encoder_flush(encoder);
    if (last - mtc > (uint64_t)LONGEST_MTC_STEP * MOST_MTC_STEPS) {
        put_tsc(encoder, false);
        return;
    }
    while (mtc < last) {
        mtc = RT_MIN(mtc + LONGEST_MTC_STEP, last);
        put_cycles_until(encoder, mtc * RT_ENCODER_TSC_PER_MTC);
        put(encoder, RT_OP_MTC | mtc << 8, 2);
        encoder->shown_time = mtc * RT_ENCODER_TSC_PER_MTC;
    }
    put_cycles_until(encoder, time);
}

void rt_encode_time_of_last_branch(struct rt_pt_encoder *encoder, uint64_t time, uint8_t *tip)
{
    uint64_t outcomes = encoder->outcomes;
    uint8_t packet[RETREAD_PACKET_MAX_SIZE];
    size_t size = tip && outcomes == RT_NO_OUTCOMES ? encoder->out - tip : 0;

    encoder->out -= size;
    memcpy(packet, encoder->out, size);
    if (outcomes != RT_NO_OUTCOMES)
        encoder->outcomes = outcomes >> 1;
    rt_encode_time(encoder, time);
    if (outcomes != RT_NO_OUTCOMES)
        encoder->outcomes = encoder->outcomes << 1 | (outcomes & 1);
    encoder->out = mempcpy(encoder->out, packet, size);
}

void rt_encode_event_time(struct rt_pt_encoder *encoder, uint64_t time)
{
    if (encoder->timing == RETREAD_TIMING_COARSE)
        rt_encode_exact_time(encoder, time);
    else
        rt_encode_time(encoder, time);
}

void rt_encode_psb(struct rt_pt_encoder *encoder, uint64_t address)
{
    rt_encoder_flush(encoder);
    put(encoder, RT_PSB_WORD, 8);
    put(encoder, RT_PSB_WORD, 8);
    put_tsc(encoder, true);
    encoder->last_ip = 0;
    if (encoder->tracing) {
        put(encoder, MODE_EXEC_64, 2);
        /* perf misreads a short address here, so pretend that all of it has changed. */
        encoder->last_ip = ~address;
        put_address(encoder, RT_OP_FUP, address);
    }
    put(encoder, EXTENDED(RT_EXT_PSBEND), 2);
    encoder->lacks_mode = !encoder->tracing;
}

void rt_encode_stop_at_branch(struct rt_pt_encoder *encoder)
{
    if (!encoder->tracing)
        return;
    rt_encoder_flush(encoder);
    put(encoder, RT_OP_TIP_PGD, 1);
    encoder->tracing = false;
}

void rt_encode_stop_before(struct rt_pt_encoder *encoder, uint64_t address)
{
    if (!encoder->tracing)
        return;
    rt_encoder_flush(encoder);
    put_address(encoder, RT_OP_FUP, address);
    rt_encode_stop_at_branch(encoder);
}

void rt_encode_start(struct rt_pt_encoder *encoder, uint64_t address)
{
    if (encoder->lacks_mode)
        put(encoder, MODE_EXEC_64, 2);
    encoder->lacks_mode = false;
    put_address(encoder, RT_OP_TIP_PGE, address);
    encoder->tracing = true;
}

void rt_encode_overflow(struct rt_pt_encoder *encoder)
{
    rt_encoder_flush(encoder);
    put(encoder, EXTENDED(RT_EXT_OVF), 2);
    encoder->tracing = false;
}

void rt_encode_note(struct rt_pt_encoder *encoder, enum rt_note_kind kind, uint64_t field,
                    const uint64_t *operands, size_t operand_count)
{
    rt_encoder_flush(encoder);
    while (operand_count && !operands[operand_count - 1])
        operand_count--;
    for (size_t i = 0; i < operand_count; i++)
        encoder->out = rt_put_note_operand(encoder->out, operands[i]);
    encoder->out = rt_put_note(encoder->out, kind, field);
}

/* The duration is rounded as the times around it are, so that a reader can add it to the first. */
void rt_encode_pause(struct rt_pt_encoder *encoder, uint64_t start, uint64_t end,
                     enum retread_pause_cause cause)
{
    rt_encode_time(encoder, start);

    uint64_t from = encoder->timing == RETREAD_TIMING_COARSE ? encoder->time : encoder->shown_time;
    uint64_t until = encoder->timing == RETREAD_TIMING_NORMAL ? end - end % RT_ENCODER_TSC_PER_MTC : end;
    if (until > from)
        rt_encode_note(encoder, RT_NOTE_PAUSE, (until - from) << RT_NOTE_PAUSE_CAUSE_BITS | cause, NULL, 0);
    rt_encode_time(encoder, end);
}
