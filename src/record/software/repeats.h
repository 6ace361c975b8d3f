/*
 * Converts raw trace that has come before by copying what it gave then. A program writes trace fastest in
 * loops whose branches the processor predicts, and those are where the same bytes come again and again.
 */
#ifndef RT_RECORD_SOFTWARE_REPEATS_H
#define RT_RECORD_SOFTWARE_REPEATS_H

#include "record/software/converter.h"

/* It holds nothing of a thread's own, so it can serve any converters, one at a time. Release it with free().
 */
struct rt_repeats *rt_repeats_create(void);

/* How many bytes of raw trace it has converted by copying. */
uint64_t rt_repeats_replayed(const struct rt_repeats *repeats);

/* As rt_convert_branches(), with the converter's `repeats`. It needs AVX2, and does not set `last_tip`. */
const uint8_t *rt_convert_repeats(struct rt_converter *converter, const uint8_t *raw, const uint8_t *end);

#endif
