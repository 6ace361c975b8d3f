#ifndef RT_RECORDING_BISECT_H
#define RT_RECORDING_BISECT_H

#include <stddef.h>

/* In `count` items sorted by `field`, the index of the last whose field is at most `value`; else 0. */
#define RT_LAST_AT_MOST(items, count, field, value)                                                          \
    ({                                                                                                       \
        size_t low_ = 0;                                                                                     \
        for (size_t high_ = (count); high_ - low_ > 1;) {                                                    \
            size_t middle_ = low_ + (high_ - low_) / 2;                                                      \
            *((items)[middle_].field <= (value) ? &low_ : &high_) = middle_;                                 \
        }                                                                                                    \
        low_;                                                                                                \
    })

#endif
