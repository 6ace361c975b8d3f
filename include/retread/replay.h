/*
 * Replays one process of a recording to gdb, forward and backward, through gdb's remote protocol. gdb gets
 * the true instructions and call stacks. Registers and memory that the recording does not hold are
 * unavailable.
 */
#ifndef RETREAD_REPLAY_H
#define RETREAD_REPLAY_H

#include <retread/flow.h>

struct retread_replay_options {
    size_t size;
    int32_t pid; /* 0 for the last process that crashed, or else the first one */
};

struct retread_replay;

/*
 * Makes one pass over the flow, which must keep all threads and times, and must outlive the replay. The
 * replay starts at the end of the process. `options` may be NULL.
 */
RETREAD_API enum retread_status retread_replay_open(struct retread_flow *flow,
                                                    const struct retread_replay_options *options,
                                                    struct retread_replay **replay,
                                                    struct retread_error *error);
/* It also removes the files that retread_replay_prepare() has written. */
RETREAD_API void retread_replay_close(struct retread_replay *replay);

/* Later versions may add fields at the end. */
struct retread_replay_summary {
    int32_t pid, tid; /* of the thread that gdb shows first; -1 if they are not known */
    int32_t signal;   /* that ended the process; 0 if the recording holds none */
    uint32_t threads, other_processes;
    const char *program; /* its recorded path; NULL if its file was not found */
};

RETREAD_API const struct retread_replay_summary *retread_replay_summary(const struct retread_replay *replay);

/*
 * Writes to a temporary folder what gdb must read from files: a script, and the binaries of a bundle. Gives
 * the commands that gdb is to run first, up to a NULL. One of them is "target remote CONNECTION". Without the
 * others, gdb's `finish` shows a false result. Call it at most once.
 */
RETREAD_API enum retread_status retread_replay_prepare(struct retread_replay *replay, const char *connection,
                                                       const char *const **commands,
                                                       struct retread_error *error);

/*
 * Answers the packets that come from `input` until gdb detaches or closes its end. The two descriptors may be
 * the same. A bad packet gets an error as its answer, and is no failure.
 */
RETREAD_API enum retread_status retread_replay_serve(struct retread_replay *replay, int input, int output,
                                                     struct retread_error *error);

#endif
