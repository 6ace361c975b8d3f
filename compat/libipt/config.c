#include "config.h"

#include "common/errors.h"

#include <stddef.h>

/* The errata's names in libipt, and in the engine. */
/* clang-format off */
#define ERRATA(X) \
    X(bdm70, BDM70) X(bdm64, BDM64) X(skd007, SKD007) X(skd022, SKD022) X(skd010, SKD010) \
    X(skl014, SKL014) X(apl12, APL12) X(apl11, APL11) X(skl168, SKL168) X(skz84, SKZ84)
/* clang-format on */

struct pt_version pt_library_version(void)
{
    return (struct pt_version){ .major = 2, .minor = 0, .patch = 5, .ext = "" };
}

_Static_assert((int)COMPAT_BAD_CPU == pte_bad_cpu, "the error codes are libipt's");

const char *pt_errstr(enum pt_error_code code)
{
    return compat_error_text((enum compat_error)code);
}

int pt_cpu_errata(struct pt_errata *errata, const struct pt_cpu *cpu)
{
    /* libipt 2.0 lists this erratum for Sapphire Rapids and Alder Lake too. */
    static const uint8_t also_skl014[] = { 0x8f, 0x97, 0x9a, 0xbf };

    if (!errata || !cpu)
        return -pte_invalid;

    uint32_t known = cpu->vendor == pcv_intel ? retread_errata_of(cpu->family, cpu->model) : 0;
    if (known && cpu->family == 6 && memchr(also_skl014, cpu->model, sizeof also_skl014))
        known |= RETREAD_ERRATUM_SKL014;
    memset(errata, 0, sizeof *errata);
#define SET(field, name) errata->field = !!(known & RETREAD_ERRATUM_##name);
    ERRATA(SET)
    return known ? 0 : -pte_bad_cpu;
}

bool ipt_config_copy(struct pt_config *config, const struct pt_config *theirs)
{
    if (!theirs || theirs->size < offsetof(struct pt_config, decode))
        return false;

    size_t size = RT_MIN(theirs->size, sizeof *config);
    memset(config, 0, sizeof *config);
    memcpy(config, theirs, size);
    config->size = size;
    return config->begin && config->end >= config->begin;
}

static void add_filters(struct retread_processor *processor, const struct pt_conf_addr_filter *filter)
{
    enum { SETTING_BITS = 4, SETTING_MASK = 15, TRACE_ONLY_INSIDE = 1 };
    const struct retread_address_range ranges[RETREAD_MAX_FILTERS] = {
        { filter->addr0_a, filter->addr0_b },
        { filter->addr1_a, filter->addr1_b },
        { filter->addr2_a, filter->addr2_b },
        { filter->addr3_a, filter->addr3_b },
    };

    for (unsigned i = 0; i < RT_COUNT(ranges); i++)
        if ((filter->config.addr_cfg >> i * SETTING_BITS & SETTING_MASK) == TRACE_ONLY_INSIDE)
            processor->filters[processor->filter_count++] = ranges[i];
}

struct retread_processor ipt_processor_of(const struct pt_config *config)
{
    struct retread_processor processor = {
        .size = sizeof processor,
        .tsc_ctc_numerator = config->cpuid_0x15_ebx,
        .tsc_ctc_denominator = config->cpuid_0x15_eax,
        .mtc_period = config->mtc_freq,
        .nominal_ratio = config->nom_freq,
    };
#define GET(field, name) processor.errata |= config->errata.field ? RETREAD_ERRATUM_##name : 0;
    ERRATA(GET)
    /* The engine needs the filters for this erratum alone, and takes their presence as asking for it. */
    if (config->errata.skl014)
        add_filters(&processor, &config->addr_filter);
    return processor;
}
