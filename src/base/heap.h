/* Binary heaps in an RT_ARRAY. `is_before` takes pointers to two items, and the first item is the earliest.
 */
#ifndef RT_BASE_HEAP_H
#define RT_BASE_HEAP_H

#include <stddef.h>

/* The index of the earlier child of the item at `index`, or 0 if it has none. */
#define RT_HEAP_CHILD(heap, index, is_before)                                                                \
    ({                                                                                                       \
        size_t left_ = 2 * (index) + 1;                                                                      \
        left_ >= (heap)->count ? 0                                                                           \
                               : left_ + (left_ + 1 < (heap)->count &&                                       \
                                          is_before(&(heap)->items[left_ + 1], &(heap)->items[left_]));      \
    })

#define RT_HEAP_SWAP_(heap, a, b)                                                                            \
    ({                                                                                                       \
        __auto_type moved_ = (heap)->items[a];                                                               \
        (heap)->items[a] = (heap)->items[b];                                                                 \
        (heap)->items[b] = moved_;                                                                           \
    })

/* These put an item in its place, after it has become later or earlier. */
#define RT_HEAP_SINK(heap, index, is_before)                                                                 \
    do {                                                                                                     \
        for (size_t at_ = (index), child_; (child_ = RT_HEAP_CHILD(heap, at_, is_before)) &&                 \
                                           is_before(&(heap)->items[child_], &(heap)->items[at_]);           \
             at_ = child_)                                                                                   \
            RT_HEAP_SWAP_(heap, at_, child_);                                                                \
    } while (0)

#define RT_HEAP_RISE(heap, index, is_before)                                                                 \
    do {                                                                                                     \
        for (size_t at_ = (index); at_ && is_before(&(heap)->items[at_], &(heap)->items[(at_ - 1) / 2]);     \
             at_ = (at_ - 1) / 2)                                                                            \
            RT_HEAP_SWAP_(heap, at_, (at_ - 1) / 2);                                                         \
    } while (0)

#endif
