#ifndef RT_VIEWS_BITMAP_BITMAP_H
#define RT_VIEWS_BITMAP_BITMAP_H

#include <retread/bitmap.h>

/* For tests: the decoder then takes every block from one stepper, with no lane. */
void rt_bitmap_decoder_use_stepper_only(struct retread_bitmap_decoder *decoder);

#endif
