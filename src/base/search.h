#ifndef RT_BASE_SEARCH_H
#define RT_BASE_SEARCH_H

#include <stddef.h>

/* In an array sorted by `field`, the index of the last item whose `field` is at most `value`; else 0. */
#define RT_LAST_AT_MOST(items, count, field, value)                                                          \
    ({                                                                                                       \
        size_t last_ = 0;                                                                                    \
        for (size_t left_ = (count); left_ > 1; left_ -= left_ / 2)                                          \
            last_ += (items)[last_ + left_ / 2].field <= (value) ? left_ / 2 : 0;                            \
        last_;                                                                                               \
    })

/* How many such items there are. */
#define RT_COUNT_UP_TO(items, count, field, value)                                                           \
    ({                                                                                                       \
        size_t found_ = RT_LAST_AT_MOST(items, count, field, value);                                         \
        found_ + ((count) > 0 && (items)[found_].field <= (value));                                          \
    })

/* The same for an array that qsort() has sorted by `compare`, up to the item that `key` points to. */
#define RT_COUNT_UP_TO_KEY(items, count, key, compare)                                                       \
    ({                                                                                                       \
        size_t known_ = 0;                                                                                   \
        for (size_t left_ = (count) + 1; left_ > 1; left_ -= left_ / 2)                                      \
            known_ += compare(&(items)[known_ + left_ / 2 - 1], key) <= 0 ? left_ / 2 : 0;                   \
        known_;                                                                                              \
    })

#endif
