/* A divergence's insides. */
#ifndef RT_VIEWS_DIFF_DIVERGENCE_H
#define RT_VIEWS_DIFF_DIVERGENCE_H

#include "symbolize/quoted_place.h"

#include <retread/diff.h>

struct retread_divergence {
    struct retread_divergence_result result;
    bool leaves_out_system_code;
    struct rt_places places;
    struct rt_arena arena;
};

#endif
