#ifndef TESTS_MEMORY_ALLOCATORS_H
#define TESTS_MEMORY_ALLOCATORS_H

#include <stdatomic.h>
#include <stddef.h>

enum { MOST_CALLERS = 12 };

/* In memory that a run shares with its parent. */
struct allocations {
    size_t doomed; /* counted from 1 */
    atomic_size_t count;
    void *callers[MOST_CALLERS]; /* of the doomed one */
    int caller_count;
    ptrdiff_t bytes_left; /* when the run ends, under AddressSanitizer */
};

/* NULL while nothing is counted. */
extern struct allocations *allocations;

#endif
