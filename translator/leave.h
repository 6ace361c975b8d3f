/* Leaving a process to run natively. All its threads leave together, since they share signal handlers. */
#ifndef TRANSLATOR_LEAVE_H
#define TRANSLATOR_LEAVE_H

#include "thread.h"

#include <ucontext.h>

/* Each thread leaves when it next enters the translator. The first cause counts. */
void request_leave(struct thread *thread, enum rt_native_cause cause);
/* Goes on natively at `registers`, once the other threads are ready to. */
_Noreturn void leave(struct thread *thread);
/* Dies at `registers`, so that a core dump shows the program's own state. */
_Noreturn void die(struct thread *thread, const siginfo_t *signal);
/* Needs the mutex. The thread ends, or is ready to leave. */
void leave_process(struct thread *thread);

/* For the signal handler. The second returns if the interrupted call can simply be made again. */
void leave_from_handler(struct thread *thread, ucontext_t *context);
void resume_sleep(struct thread *thread, const ucontext_t *context);

/* entry.S */
_Noreturn void enter_handler_to_leave(void);

#endif
