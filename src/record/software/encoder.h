/* Writes one thread's PT packets. The caller provides the room, and says what happened in order. */
#ifndef RT_RECORD_SOFTWARE_ENCODER_H
#define RT_RECORD_SOFTWARE_ENCODER_H

#include <retread/event.h>
#include <retread/record.h>

#include "packet/notes.h"

/* The trace's TSC counts nanoseconds, and so do its cycles. */
enum {
    RT_ENCODER_TSC_PER_CTC = 32,
    RT_ENCODER_MTC_PERIOD = 3,
    RT_ENCODER_TSC_PER_MTC = RT_ENCODER_TSC_PER_CTC << RT_ENCODER_MTC_PERIOD,
    RT_ENCODER_BUS_RATIO = 10,
};

enum {
    RT_NO_OUTCOMES = 1,
    RT_MOST_PENDING_OUTCOMES = 47,
};

struct rt_pt_encoder {
    uint8_t *out;
    uint64_t outcomes; /* those not yet written, oldest first, below a stop bit */
    uint64_t last_ip;
    uint64_t time;       /* the latest that the thread has reported */
    uint64_t shown_time; /* the latest that the packets give */
    enum retread_timing timing;
    bool tracing, lacks_mode;
};

/* Spreads the low 48 bits over eight bytes, to where TNT.8 packets have their outcomes. */
RT_INLINE uint64_t rt_spread_outcomes(uint64_t bits)
{
    bits = (bits & 0xffffff) | (bits >> 24 & 0xffffff) << 32;
    bits = (bits & 0x00000fff00000fff) | (bits & 0x00fff00000fff000) << 4;
    return (bits & 0x003f003f003f003f) << 1 | (bits & 0x0fc00fc00fc00fc0) << 3;
}

/* For numbers up to 53. */
RT_INLINE uint64_t rt_divide_by_six(uint64_t number)
{
    return number * 43 >> 8;
}

/*
 * Writes up to 48 outcomes, which have been spread with their stop bit, as TNT.8 packets. The first packet
 * takes what is left over, and that stop bit with it. There is no branch here: eight bytes are stored in any
 * case.
 */
RT_INLINE uint8_t *rt_put_outcomes(uint8_t *out, uint64_t spread, uint64_t count)
{
    uint64_t full = rt_divide_by_six(count), size = rt_divide_by_six(count + 5);
    uint64_t packets = spread | 0x8080808080808080 >> (32 - 4 * full) >> (32 - 4 * full);

    packets = __builtin_bswap64(packets << (-8 * size & 63));
    memcpy(out, &packets, sizeof packets);
    return out + size;
}

/* A TIP, FUP or TIP.PGE, in its shortest form. An address outside user space takes all eight bytes. */
RT_INLINE uint8_t *rt_put_address(uint8_t *out, unsigned opcode, uint64_t address, uint64_t last_ip)
{
    uint64_t changed = address ^ last_ip, words = 1 + (changed > UINT16_MAX) + (changed > UINT32_MAX);

    *out = opcode | words << 5;
    memcpy(out + 1, &address, sizeof address);
    if (RT_LIKELY(!(address >> 47) || words < 3))
        return out + 1 + 2 * words;
    *out = opcode | RETREAD_IP_FULL << 5;
    return out + 1 + sizeof address;
}

static inline void rt_encoder_flush(struct rt_pt_encoder *encoder)
{
    encoder->out = rt_put_outcomes(encoder->out, rt_spread_outcomes(encoder->outcomes),
                                   63 - __builtin_clzll(encoder->outcomes));
    encoder->outcomes = RT_NO_OUTCOMES;
}

/* Dates the next packet, as closely as the timing option asks. */
void rt_encode_time(struct rt_pt_encoder *encoder, uint64_t time);
/* Dates the last branch instead, which is the last outcome or else the TIP at `tip`, if that is not NULL. */
void rt_encode_time_of_last_branch(struct rt_pt_encoder *encoder, uint64_t time, uint8_t *tip);
/* Dates the next packet with a TSC packet, which is exact under every option. */
void rt_encode_exact_time(struct rt_pt_encoder *encoder, uint64_t time);
/* As rt_encode_time(), but with a TSC packet under coarse timing. */
void rt_encode_event_time(struct rt_pt_encoder *encoder, uint64_t time);

/* `address` runs next, if tracing is on. */
void rt_encode_psb(struct rt_pt_encoder *encoder, uint64_t address);

/* Tracing stops at the far branch that comes next, or before an instruction. */
void rt_encode_stop_at_branch(struct rt_pt_encoder *encoder);
void rt_encode_stop_before(struct rt_pt_encoder *encoder, uint64_t address);
void rt_encode_start(struct rt_pt_encoder *encoder, uint64_t address);
void rt_encode_overflow(struct rt_pt_encoder *encoder);

void rt_encode_note(struct rt_pt_encoder *encoder, enum rt_note_kind kind, uint64_t field,
                    const uint64_t *operands, size_t operand_count);
void rt_encode_pause(struct rt_pt_encoder *encoder, uint64_t start, uint64_t end,
                     enum retread_pause_cause cause);

#endif
