#ifndef RT_IMAGE_SEARCH_H
#define RT_IMAGE_SEARCH_H

#include <stddef.h>

/* In an array sorted by `field`, how many items have a `field` of at most `value`. */
#define RT_COUNT_UP_TO(items, count, field, value)                                                           \
    ({                                                                                                       \
        size_t low_ = 0, high_ = (count);                                                                    \
        while (low_ < high_) {                                                                               \
            size_t middle_ = low_ + (high_ - low_) / 2;                                                      \
            if ((items)[middle_].field <= (value))                                                           \
                low_ = middle_ + 1;                                                                          \
            else                                                                                             \
                high_ = middle_;                                                                             \
        }                                                                                                    \
        low_;                                                                                                \
    })

/* The index of the last such item; 0 if there is none. */
#define RT_LAST_AT_MOST(items, count, field, value) ((RT_COUNT_UP_TO(items, count, field, value) ?: 1) - 1)

#endif
