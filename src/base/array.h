/* Growable arrays. A zeroed one is empty. */
#ifndef RT_BASE_ARRAY_H
#define RT_BASE_ARRAY_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define RT_ARRAY(type)                                                                                       \
    struct {                                                                                                 \
        __typeof__(type) *items;                                                                             \
        size_t count, capacity;                                                                              \
    }

bool rt_array_grow(void *items_variable, size_t *capacity, size_t needed, size_t item_size);

/* Each of these three gives false when memory runs out, and then leaves the array as it was. */
#define RT_RESERVE(array, needed)                                                                            \
    ((needed) <= (array)->capacity ||                                                                        \
     rt_array_grow(&(array)->items, &(array)->capacity, needed, sizeof *(array)->items))

#define RT_PUSH(array, ...)                                                                                  \
    ({                                                                                                       \
        __auto_type push_to_ = (array);                                                                      \
        __typeof__(*push_to_->items) push_item_ = (__VA_ARGS__); /* it may read the array */                 \
        bool push_fits_ = RT_RESERVE(push_to_, push_to_->count + 1);                                         \
        if (push_fits_) {                                                                                    \
            push_to_->items[push_to_->count] = push_item_;                                                   \
            push_to_->count++;                                                                               \
        }                                                                                                    \
        push_fits_;                                                                                          \
    })

/* Appends zeroed items until there are at least `wanted`. */
#define RT_EXTEND(array, wanted)                                                                             \
    ((wanted) <= (array)->count ||                                                                           \
     rt_array_extend(&(array)->items, &(array)->count, &(array)->capacity, wanted, sizeof *(array)->items))

bool rt_array_extend(void *items_variable, size_t *count, size_t *capacity, size_t wanted, size_t item_size);

/* Fills an empty array with the items of another. */
#define RT_COPY(to, from)                                                                                    \
    (!(from)->count || (RT_EXTEND(to, (from)->count) &&                                                      \
                        memcpy((to)->items, (from)->items, (from)->count * sizeof *(from)->items)))

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is a declarator */
#define RT_EACH(item, array)                                                                                 \
    for (__auto_type item = (array)->items; (item) && (item) < (array)->items + (array)->count; (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */

#define RT_SORT(array, compare)                                                                              \
    ((array)->count ? qsort((array)->items, (array)->count, sizeof *(array)->items, compare) : (void)0)

#define RT_RELEASE(array)                                                                                    \
    (free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

#endif
