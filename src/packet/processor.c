#include <retread/processor.h>

#include "base/util.h"

enum {
    BROADWELL = RETREAD_ERRATUM_BDM70 | RETREAD_ERRATUM_BDM64,
    CORE = RETREAD_ERRATUM_BDM70 | RETREAD_ERRATUM_SKD022,
    SKYLAKE = CORE | RETREAD_ERRATUM_SKD007 | RETREAD_ERRATUM_SKD010 | RETREAD_ERRATUM_SKL168 |
              RETREAD_ERRATUM_SKL014,
    SKYLAKE_SERVER = CORE | RETREAD_ERRATUM_SKL014 | RETREAD_ERRATUM_SKZ84,
    LATER_SERVER = CORE | RETREAD_ERRATUM_SKZ84,
    ICE_LAKE = CORE | RETREAD_ERRATUM_SKL014,
    HYBRID = CORE | RETREAD_ERRATUM_APL11,
    GOLDMONT = RETREAD_ERRATUM_APL11 | RETREAD_ERRATUM_APL12,
    LATER_ATOM = RETREAD_ERRATUM_APL11,
};

static const struct {
    uint16_t errata;
    uint8_t family, models[14];
} groups[] = {
    { BROADWELL, 6, { 0x3d, 0x47, 0x4f, 0x56 } },
    { SKYLAKE, 6, { 0x4e, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6 } },
    { SKYLAKE_SERVER, 6, { 0x55, 0x6a, 0x6c } },
    { LATER_SERVER, 6, { 0x8f, 0xcf, 0xad, 0xae } },
    { LATER_SERVER, 0x13, { 1 } },
    { ICE_LAKE, 6, { 0x66, 0x7d, 0x7e, 0x8c, 0x8d, 0xa7, 0xa8 } },
    { HYBRID, 6, { 0x97, 0x9a, 0xba, 0xb7, 0xbf, 0xc5, 0xc6, 0xb5, 0xaa, 0xac, 0xbd, 0xcc, 0xd5 } },
    { HYBRID, 0x12, { 1, 3 } },
    { GOLDMONT, 6, { 0x5c, 0x5f } },
    { LATER_ATOM, 6, { 0x7a, 0x86, 0x96, 0x9c, 0xb6, 0xaf, 0xdd } },
};

uint32_t retread_errata_of(unsigned family, unsigned model)
{
    for (size_t i = 0; i < RT_COUNT(groups); i++)
        for (const uint8_t *known = groups[i].models; *known; known++)
            if (groups[i].family == family && *known == model)
                return groups[i].errata;
    return 0;
}

uint64_t retread_time_of_tsc(const struct retread_processor *processor, uint64_t tsc)
{
    if (!processor || !processor->time_mult)
        return tsc;
    return processor->time_zero +
           (uint64_t)((unsigned __int128)tsc * processor->time_mult >> (processor->time_shift & 127));
}
