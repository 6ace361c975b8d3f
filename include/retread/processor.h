/* What a decoder must know about the processor that wrote a trace. */
#ifndef RETREAD_PROCESSOR_H
#define RETREAD_PROCESSOR_H

#include <retread/base.h>

enum retread_erratum {
    RETREAD_ERRATUM_BDM70 = 1 << 0,  /* a PSB+ just before TIP.PGE holds a FUP that does not belong */
    RETREAD_ERRATUM_BDM64 = 1 << 1,  /* a wrong branch packet just before a TSX abort */
    RETREAD_ERRATUM_SKD007 = 1 << 2, /* OVF cuts into a CYC */
    RETREAD_ERRATUM_SKD010 = 1 << 3, /* no FUP or TIP.PGE after OVF */
    RETREAD_ERRATUM_SKL168 = 1 << 4, /* a CYC is dropped before PSB */
    RETREAD_ERRATUM_SKD022 = 1 << 5, /* a VM entry that stops tracing writes a FUP */
    RETREAD_ERRATUM_SKL014 = 1 << 6, /* leaving the address filter gives TIP.PGD without an address */
    RETREAD_ERRATUM_SKZ84 = 1 << 7,  /* in a guest, TMA is corrupt and a stray byte follows */
    RETREAD_ERRATUM_APL11 = 1 << 8,  /* TIP.PGD follows OVF */
    RETREAD_ERRATUM_APL12 = 1 << 9,  /* a FUP follows OVF outside the address filter */
};

/* The errata of an Intel processor, as bits. An unknown one has none. */
RETREAD_API uint32_t retread_errata_of(unsigned family, unsigned model);

/* Addresses from `first` to `last`, both included. */
struct retread_address_range {
    uint64_t first, last;
};

enum { RETREAD_MAX_FILTERS = 4 };

struct retread_processor {
    size_t size;
    uint32_t family, model, stepping; /* family 0: unknown */
    uint32_t errata;
    /* The crystal clock: one tick is numerator / denominator TSC ticks (EBX and EAX of CPUID leaf 0x15). */
    uint32_t tsc_ctc_numerator, tsc_ctc_denominator;
    uint32_t mtc_period;    /* MTC holds the crystal clock's bits from this one up */
    uint32_t nominal_ratio; /* the TSC's ratio to the bus clock; 0 if unknown */
    /* Nanoseconds are time_zero + (tsc * time_mult >> time_shift). With time_mult 0, time is in TSC ticks. */
    uint64_t time_zero;
    uint32_t time_mult, time_shift;
    /* Tracing was limited to these ranges. */
    struct retread_address_range filters[RETREAD_MAX_FILTERS];
    uint64_t filter_count;
};

RETREAD_API uint64_t retread_time_of_tsc(const struct retread_processor *processor, uint64_t tsc);

#endif
