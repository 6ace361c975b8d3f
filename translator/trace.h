/* A thread's side of the shared area: its raw trace, its sideband and its questions to the recorder. */
#ifndef TRANSLATOR_TRACE_H
#define TRANSLATOR_TRACE_H

#include "thread.h"

/* Takes a slot, and starts a stopped trace. Without one, the process leaves and nothing is written. */
void trace_open(struct thread *thread);
void trace_close(struct thread *thread);

/* Returns room for an event of `size` bytes at `registers.ip`, with its header filled in. */
void *trace_begin(struct thread *thread, enum rt_raw_tag tag, size_t size);
/* Lets the recorder see it. */
void trace_publish(struct thread *thread);

/* Translated code has reached its limit. */
void trace_time(struct thread *thread);
void trace_stop(struct thread *thread);
void trace_resume(struct thread *thread);
void trace_pause(struct thread *thread, enum rt_pause_cause cause, uint64_t start);
void trace_syscall(struct thread *thread, int32_t number);
void trace_leave(struct thread *thread, enum rt_native_cause cause);

/* Makes translated code take a time stamp at its next check. */
static inline void stamp_soon(struct thread *thread)
{
    STORE(thread->limit, 0);
    STORE(thread->negated_limit, 0);
}

void trace_sideband(struct thread *thread, enum rt_sideband_type type, uint64_t address, const void *bytes,
                    uint32_t size);
/* Needs the mutex. */
void trace_code(struct thread *thread, uint64_t address, const void *bytes, uint32_t size);

/* False if the recorder is gone. The process is then leaving. */
bool ask_recorder(struct thread *thread, enum rt_ask type);
bool has_recorder(struct thread *thread);
/* Waits while a snapshot is taken, and notices the end of the recording. */
void heed_recorder(struct thread *thread);

#endif
