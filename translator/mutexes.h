/* Who holds the mutex that a thread is about to wait for. */
#ifndef TRANSLATOR_MUTEXES_H
#define TRANSLATOR_MUTEXES_H

#include "thread.h"

/* Once the recorder has given the thread its id. */
void remember_thread(struct thread *thread);
/* In the child of a fork. */
void forget_threads(void);

/* Before a futex call. In a process that was just attached to, the owner's trace may not have begun yet. */
void wait_for_possible_owners(const struct thread *thread);

/*
 * For the futex call in the thread's registers: the owner's id as the recorder sees it, or 0. Nothing that
 * is read from the program's memory gets out of here, unless it is the id of one of the process's threads.
 */
int32_t find_mutex_owner(const struct thread *thread);

#endif
