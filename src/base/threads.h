#ifndef RT_BASE_THREADS_H
#define RT_BASE_THREADS_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

size_t rt_usable_cpus(void);

/*
 * Starts the caller's `number`th helper, from 1, on a CPU of its own, and then leaves it free to move. The
 * kernel would often queue it behind its parent, for longer than a short job takes. False if there is no
 * thread to be had.
 */
bool rt_start_helper(pthread_t *thread, size_t number, void *(*work)(void *), void *argument);

#endif
