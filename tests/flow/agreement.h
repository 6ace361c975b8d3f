/* Decodes a recording in every way that there is, and checks that they all agree. */
#ifndef TESTS_FLOW_AGREEMENT_H
#define TESTS_FLOW_AGREEMENT_H

#include <retread/bitmap.h>

#include "base/array.h"

struct decoded {
    RT_ARRAY(uint64_t) addresses;
    uint64_t gaps;
};

/* Gives what the stepper alone decodes. Release its addresses. */
struct decoded decode_every_way(const struct retread_recording *recording, unsigned jobs);

/* The same for a fuzzer's bitmap, from `decoder` or else a new one. Returns the number of edges. */
uint64_t assert_bitmaps_agree(const struct retread_image *image, struct retread_bitmap_decoder *decoder,
                              struct retread_bitmap_run run);

#endif
