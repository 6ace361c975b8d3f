#include "views/report/cutoff.h"

#include "base/util.h"

enum { FRACTION_BITS = 5, EXACT_VALUES = 1 << FRACTION_BITS };

/* Each power of two has EXACT_VALUES buckets. */
static unsigned bucket_of(uint64_t value)
{
    unsigned shift = 63 - FRACTION_BITS - __builtin_clzll(value | EXACT_VALUES);
    return shift * EXACT_VALUES + (value >> shift);
}

static uint64_t least_in(unsigned bucket)
{
    unsigned shift = bucket < EXACT_VALUES ? 0 : bucket / EXACT_VALUES - 1;
    return (uint64_t)(bucket - shift * EXACT_VALUES) << shift;
}

void rt_cutoff_add(struct rt_cutoff *cutoff, uint64_t value)
{
    if (value < cutoff->least)
        return;
    cutoff->buckets[bucket_of(RT_MIN(value, (uint64_t)INT64_MAX))]++;
    for (cutoff->kept++; cutoff->kept > cutoff->room && cutoff->least <= INT64_MAX;) {
        cutoff->kept -= cutoff->buckets[cutoff->first_bucket++];
        cutoff->least = least_in(cutoff->first_bucket);
    }
}
