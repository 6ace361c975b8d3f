#include "packet/clock.h"

#include "base/util.h"

enum { TSC_PACKET_BITS = 56, TMA_CTC_BITS = 16, MTC_BITS = 8 };

/* In TSC ticks: how far an intact packet's time may pass that of a later TSC packet. */
enum { MTC_TOLERANCE = 512, CYC_TOLERANCE = 1 << 14 };
/* A wrong idea of the core's frequency stretches cycles by less than this factor. */
enum { WORST_CYCLE_RATIO = 4 };

static unsigned mtc_period(const struct retread_processor *processor)
{
    return processor->mtc_period & 15;
}

static uint32_t ctc_mask(const struct retread_processor *processor)
{
    return (1U << (mtc_period(processor) + MTC_BITS)) - 1;
}

static bool knows_crystal(const struct retread_processor *processor)
{
    return processor->tsc_ctc_numerator && processor->tsc_ctc_denominator;
}

static uint64_t tsc_between(const struct retread_processor *processor, uint32_t earlier, uint32_t later)
{
    uint64_t ticks = (later - earlier) & ctc_mask(processor);
    return ticks * processor->tsc_ctc_numerator / processor->tsc_ctc_denominator;
}

static void set_ratio(struct rt_calibration *calibration, uint64_t ratio)
{
    calibration->ratio = ratio;
    calibration->known = true;
}

static void calibrate_tsc(struct rt_calibration *calibration, uint64_t tsc, bool in_psb)
{
    /* A TSC outside PSB+ can follow a sleep, in which no cycles were counted. */
    if (in_psb && calibration->tsc && calibration->cycles_since_tsc && !calibration->has_mtc) {
        uint64_t span = (tsc - calibration->tsc) & ((1ULL << TSC_PACKET_BITS) - 1);
        set_ratio(calibration, (span << RT_RATIO_FRACTION_BITS) / calibration->cycles_since_tsc);
    }
    calibration->tsc = tsc;
    calibration->cycles_since_tsc = 0;
}

static enum rt_clock_result calibrate_mtc(struct rt_calibration *calibration,
                                          const struct retread_processor *processor, uint8_t payload)
{
    uint32_t earlier = calibration->ctc;
    uint64_t cycles = calibration->cycles_since_mtc;
    bool first = !calibration->has_mtc, may_lack_cycles = calibration->may_lack_cycles;

    calibration->may_lack_cycles = false;
    if (!first && !cycles)
        return RT_CLOCK_OK; /* the next CYC covers this period too */
    calibration->has_mtc = true;
    calibration->ctc = (uint32_t)payload << mtc_period(processor);
    calibration->cycles_since_mtc = 0;
    if (first)
        return RT_CLOCK_OK;
    if (!knows_crystal(processor))
        return RT_CLOCK_UNCONFIGURED;

    uint64_t ratio = (tsc_between(processor, earlier, calibration->ctc) << RT_RATIO_FRACTION_BITS) / cycles;
    if (!may_lack_cycles || ratio <= calibration->ratio + calibration->ratio / 16)
        set_ratio(calibration, ratio);
    return RT_CLOCK_OK;
}

static void count_cycles(struct rt_calibration *calibration, uint64_t cycles)
{
    calibration->cycles_since_mtc += cycles;
    calibration->cycles_since_tsc += cycles;
}

enum rt_clock_result rt_clock_calibrate(struct rt_calibration *calibration,
                                        const struct retread_processor *processor,
                                        const struct retread_packet *packet, bool in_psb)
{
    switch (packet->type) {
    case RETREAD_PACKET_PSB:
        calibration->may_lack_cycles = processor->errata & RETREAD_ERRATUM_SKL168 && calibration->known;
        break;
    case RETREAD_PACKET_TSC: calibrate_tsc(calibration, packet->value, in_psb); break;
    case RETREAD_PACKET_MTC: return calibrate_mtc(calibration, processor, packet->value);
    case RETREAD_PACKET_CYC: count_cycles(calibration, packet->value); break;
    case RETREAD_PACKET_CBR:
        if (!in_psb)
            *calibration = (struct rt_calibration){ 0 };
        if (processor->nominal_ratio && !packet->value)
            return RT_CLOCK_BAD_PACKET;
        if (processor->nominal_ratio)
            set_ratio(calibration,
                      ((uint64_t)processor->nominal_ratio << RT_RATIO_FRACTION_BITS) / packet->value);
        break;
    default: break;
    }
    return RT_CLOCK_OK;
}

void rt_clock_overflow(struct rt_calibration *calibration, bool keep_ratio)
{
    *calibration = (struct rt_calibration){ .ratio = keep_ratio ? calibration->ratio : 0,
                                            .known = keep_ratio && calibration->known };
}

uint64_t rt_full_tsc(uint64_t packet_value, uint64_t reference)
{
    if (!(reference >> TSC_PACKET_BITS))
        return packet_value;
    return reference + rt_sign_extend(packet_value - reference, TSC_PACKET_BITS);
}

static void set_tsc(struct rt_clock *clock, uint64_t tsc)
{
    clock->tsc = clock->coarse = clock->base = tsc;
    clock->elapsed = clock->ctc = clock->ctc_of_cyc = clock->lost_mtc = clock->lost_cyc = 0;
    clock->has_tsc = true;
    clock->has_tma = clock->has_mtc = clock->dropped_cyc = false;
}

void rt_clock_start_segment(struct rt_clock *clock, uint64_t tsc, uint64_t ceiling)
{
    calibrate_tsc(&clock->calibration, tsc, true);
    set_tsc(clock, tsc);
    clock->floor = tsc;
    clock->ceiling = ceiling;
    clock->saw_damage = false;
}

static enum rt_clock_result refuse_packet(struct rt_clock *clock)
{
    clock->saw_damage = true;
    return RT_CLOCK_OUT_OF_BOUNDS;
}

static bool is_well_after(uint64_t tsc, uint64_t other)
{
    return tsc > other && tsc - other > MTC_TOLERANCE;
}

static enum rt_clock_result advance_tsc(struct rt_clock *clock, uint64_t value)
{
    uint64_t tsc = rt_full_tsc(value, clock->reference);

    if (clock->ceiling && (tsc < clock->floor || tsc > clock->ceiling))
        return refuse_packet(clock);
    /* Either this packet or one before it is wrong. Time stays within the segment with both. */
    clock->saw_damage |= clock->ceiling && is_well_after(clock->coarse, tsc);
    set_tsc(clock, tsc);
    return RT_CLOCK_OK;
}

static enum rt_clock_result advance_tma(struct rt_clock *clock, const struct retread_processor *processor,
                                        const struct retread_packet *packet)
{
    if (!clock->has_tsc || clock->has_tma)
        return RT_CLOCK_MISPLACED;
    clock->has_tma = true;
    clock->has_mtc = mtc_period(processor) + MTC_BITS <= TMA_CTC_BITS;
    clock->base -= packet->tma.fast_counter;
    clock->elapsed += packet->tma.fast_counter;
    clock->ctc = clock->ctc_of_cyc = packet->tma.ctc & ctc_mask(processor);
    return RT_CLOCK_OK;
}

static enum rt_clock_result advance_mtc(struct rt_clock *clock, const struct retread_processor *processor,
                                        uint8_t payload)
{
    if (clock->has_tsc && !clock->has_tma)
        return RT_CLOCK_OK;

    uint32_t ctc = (uint32_t)payload << mtc_period(processor), earlier = clock->ctc;
    bool first = !clock->has_mtc;
    if (first) /* TMA lacks the high bits: take it that no MTC was lost */
        earlier = ctc - (uint16_t)(ctc - earlier);
    uint64_t base = clock->base + (knows_crystal(processor) ? tsc_between(processor, earlier, ctc) : 0);
    if (RT_UNLIKELY(clock->ceiling && is_well_after(base, clock->ceiling)))
        return refuse_packet(clock);

    clock->ctc = ctc;
    if (clock->elapsed || clock->dropped_cyc || first)
        clock->ctc_of_cyc = clock->ctc;
    clock->elapsed = 0;
    clock->dropped_cyc = false;
    clock->has_mtc = true;
    if (first && !clock->has_tma)
        return RT_CLOCK_OK;
    if (!knows_crystal(processor)) {
        clock->lost_mtc++;
        return RT_CLOCK_UNCONFIGURED;
    }
    clock->tsc = clock->coarse = clock->base = base;
    return RT_CLOCK_OK;
}

static enum rt_clock_result advance_cyc(struct rt_clock *clock, const struct retread_processor *processor,
                                        uint64_t cycles)
{
    uint64_t ratio = clock->calibration.ratio;
    if (!clock->calibration.known || !ratio) {
        clock->lost_cyc++;
        clock->dropped_cyc = true;
        return RT_CLOCK_UNCALIBRATED;
    }
    /* MTCs that came with no CYC between them have already moved the clock. */
    if (clock->ctc != clock->ctc_of_cyc && knows_crystal(processor)) {
        uint64_t span = tsc_between(processor, clock->ctc_of_cyc, clock->ctc);
        cycles -= RT_MIN(cycles, (span << RT_RATIO_FRACTION_BITS) / ratio);
        clock->ctc_of_cyc = clock->ctc;
    }
    uint64_t ticks = cycles * ratio >> RT_RATIO_FRACTION_BITS, tsc = clock->base + clock->elapsed + ticks;
    if (RT_UNLIKELY(tsc > clock->ceiling && clock->ceiling)) {
        if (ticks > CYC_TOLERANCE &&
            (ticks - CYC_TOLERANCE) / WORST_CYCLE_RATIO > clock->ceiling - clock->floor)
            return refuse_packet(clock);
        tsc = RT_MIN(tsc, clock->ceiling);
    }
    clock->elapsed += ticks;
    clock->tsc = tsc;
    return RT_CLOCK_OK;
}

enum rt_clock_result rt_clock_advance(struct rt_clock *clock, const struct retread_processor *processor,
                                      const struct retread_packet *packet)
{
    switch (packet->type) {
    case RETREAD_PACKET_TSC: return advance_tsc(clock, packet->value);
    case RETREAD_PACKET_TMA: return advance_tma(clock, processor, packet);
    case RETREAD_PACKET_MTC: return advance_mtc(clock, processor, packet->value);
    case RETREAD_PACKET_CYC: return advance_cyc(clock, processor, packet->value);
    case RETREAD_PACKET_CBR:
        clock->cbr = packet->value;
        clock->has_cbr = true;
        break;
    default: break;
    }
    return RT_CLOCK_OK;
}

void rt_clock_update(struct rt_clock *clock, const struct retread_processor *processor,
                     const struct retread_packet *packet, bool in_psb)
{
    if (rt_clock_advance(clock, processor, packet) != RT_CLOCK_OUT_OF_BOUNDS)
        rt_clock_calibrate(&clock->calibration, processor, packet, in_psb);
}

void rt_clock_mtc(struct rt_clock *clock, const struct retread_processor *processor, uint8_t payload)
{
    if (advance_mtc(clock, processor, payload) != RT_CLOCK_OUT_OF_BOUNDS)
        calibrate_mtc(&clock->calibration, processor, payload);
}

void rt_clock_cyc(struct rt_clock *clock, const struct retread_processor *processor, uint64_t cycles)
{
    if (advance_cyc(clock, processor, cycles) != RT_CLOCK_OUT_OF_BOUNDS)
        count_cycles(&clock->calibration, cycles);
}
