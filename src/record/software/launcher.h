/*
 * Puts the translator into processes. It uses ptrace for a moment, at each exec and to attach, so the kernel
 * itself loads every program, and nothing is traced while the program runs.
 *
 * A thread that waits for the child would also receive those ptrace stops. So poll a pidfd to learn of the
 * child's end, and reap it only after that.
 */
#ifndef RT_RECORD_SOFTWARE_LAUNCHER_H
#define RT_RECORD_SOFTWARE_LAUNCHER_H

#include <retread/base.h>

#include "record/software/protocol.h"

#include <sys/types.h>

struct rt_launcher;

/* Creates the shared area with this setup. The calling thread holds `recorder_alive` until it closes it. */
enum retread_status rt_launcher_create(const struct rt_shared_setup *setup, struct rt_launcher **launcher,
                                       struct retread_error *error);
struct rt_shared *rt_launcher_area(const struct rt_launcher *launcher);

/*
 * Runs a program as execvp() does. On success, the child is about to ask RT_ASK_START_PROGRAM, unless
 * `native_processes` says why not. On failure there is no child.
 */
enum retread_status rt_launcher_start(struct rt_launcher *launcher, const char *program, char *const *command,
                                      pid_t *child, struct retread_error *error);

/* On success, each thread of the process is about to ask RT_ASK_START_ATTACHED. */
enum retread_status rt_launcher_attach(struct rt_launcher *launcher, pid_t pid, struct retread_error *error);

/*
 * Takes over an RT_ASK_EXEC of the thread `tid`, and returns at once. It changes `asking` to 2 until it has
 * answered, so a request is new only while `asking` is 1.
 */
void rt_launcher_follow_exec(struct rt_launcher *launcher, uint32_t slot, pid_t tid);

/* Sets RT_ATTENTION_CLOSED and wakes every thread that waits. The area stays mapped. May be repeated. */
void rt_launcher_close(struct rt_launcher *launcher);
/* Closes it too. Accepts NULL. */
void rt_launcher_destroy(struct rt_launcher *launcher);

#endif
