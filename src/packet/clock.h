/* Time from TSC, TMA, MTC, CYC and CBR packets. A zeroed clock knows nothing yet. */
#ifndef RT_PACKET_CLOCK_H
#define RT_PACKET_CLOCK_H

#include <retread/packet.h>
#include <retread/processor.h>

enum { RT_RATIO_FRACTION_BITS = 8 };

/* Works out how many TSC ticks a core cycle lasts. */
struct rt_calibration {
    uint64_t ratio; /* fixed point */
    uint64_t tsc, cycles_since_tsc, cycles_since_mtc;
    uint32_t ctc;
    bool known, has_mtc;
    bool may_lack_cycles; /* SKL168 */
};

struct rt_clock {
    uint64_t tsc;       /* the best estimate */
    uint64_t coarse;    /* the same without CYC packets, so it is the same whichever PSB reading began at */
    uint64_t base;      /* the TSC value at the last crystal tick that a packet gave */
    uint64_t elapsed;   /* since `base` */
    uint64_t reference; /* a TSC value nearby, for the top 8 bits; 0 for none */
    /* The times of this segment's PSB and the next one. Without a ceiling (0), every packet is believed. */
    uint64_t floor, ceiling;
    bool saw_damage; /* a packet of this segment gave an impossible time */
    uint32_t ctc;
    uint32_t ctc_of_cyc; /* the crystal time from which the next CYC counts */
    uint32_t lost_mtc, lost_cyc;
    uint8_t cbr;
    bool has_tsc, has_tma, has_mtc, has_cbr;
    bool dropped_cyc; /* since `base`, so that cycles passed although `elapsed` may be 0 */
    struct rt_calibration calibration;
};

enum rt_clock_result {
    RT_CLOCK_OK,
    RT_CLOCK_UNCALIBRATED, /* a CYC was dropped */
    RT_CLOCK_UNCONFIGURED, /* an MTC was dropped: the crystal's ratio is not known */
    RT_CLOCK_MISPLACED,    /* a TMA without its TSC */
    RT_CLOCK_BAD_PACKET,
    RT_CLOCK_OUT_OF_BOUNDS, /* a packet was ignored, because its time lies outside its segment */
};

/* The value with the low bits of a TSC packet that is nearest to the reference. */
uint64_t rt_full_tsc(uint64_t packet_value, uint64_t reference);

/* In place of rt_clock_update() for the TSC packet of a PSB+, once its time has been checked. */
void rt_clock_start_segment(struct rt_clock *clock, uint64_t tsc, uint64_t ceiling);

/* The two halves of rt_clock_update(). Packets that say nothing of time are ignored. */
enum rt_clock_result rt_clock_calibrate(struct rt_calibration *calibration,
                                        const struct retread_processor *processor,
                                        const struct retread_packet *packet, bool in_psb);
enum rt_clock_result rt_clock_advance(struct rt_clock *clock, const struct retread_processor *processor,
                                      const struct retread_packet *packet);

/* An OVF is not among the packets that this acts on: see rt_clock_overflow(). */
void rt_clock_update(struct rt_clock *clock, const struct retread_processor *processor,
                     const struct retread_packet *packet, bool in_psb);
void rt_clock_overflow(struct rt_calibration *calibration, bool keep_ratio);

/* rt_clock_update() for the two common packets. */
void rt_clock_mtc(struct rt_clock *clock, const struct retread_processor *processor, uint8_t payload);
void rt_clock_cyc(struct rt_clock *clock, const struct retread_processor *processor, uint64_t cycles);

#endif
