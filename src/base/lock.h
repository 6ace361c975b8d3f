#ifndef RT_BASE_LOCK_H
#define RT_BASE_LOCK_H

#include <pthread.h>

static inline void rt_unlock_at(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Holds a mutex until the end of the scope. */
#define RT_LOCK(mutex)                                                                                       \
    __attribute__((cleanup(rt_unlock_at))) pthread_mutex_t *held_ = (mutex);                                 \
    pthread_mutex_lock(held_)

#endif
