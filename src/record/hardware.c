/*
 * The hardware back end. perf attaches to the program instead of starting it, so the program keeps its
 * environment, streams and status, and perf takes orders only through its control pipe.
 */
#include "base/error.h"
#include "record/perf_tool.h"
#include "record/process.h"
#include "record/recorder.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { POLL_MILLISECONDS = 10, CANNOT_RUN = 127 };

/* The child waits for a byte on the gate. If it then cannot run the program, it sends the errno back. */
static enum retread_status start_held(struct retread_recorder *recorder, int *gate,
                                      struct retread_error *error)
{
    int ends[2];
    char go;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return rt_fail_errno(error, "cannot start %s", recorder->program);
    RT_AUTO_CLOSE int child_end = ends[1];
    *gate = ends[0];
    recorder->child = fork();
    if (recorder->child)
        return recorder->child < 0 ? rt_fail_errno(error, "cannot start %s", recorder->program) : RETREAD_OK;

    close(*gate);
    if (read(child_end, &go, 1) == 1) {
        execvp(recorder->program, recorder->options.command);
        send(child_end, &errno, sizeof errno, MSG_NOSIGNAL);
    }
    _exit(CANNOT_RUN);
}

static enum retread_status release(struct retread_recorder *recorder, int gate, struct retread_error *error)
{
    int cause;
    if (send(gate, "", 1, MSG_NOSIGNAL) < 0 || TEMP_FAILURE_RETRY(read(gate, &cause, sizeof cause)) <= 0)
        return RETREAD_OK;
    errno = cause;
    return rt_fail_errno(error, "cannot run %s", recorder->program);
}

static bool has_ended(struct retread_recorder *recorder, const struct rt_perf_tool *perf)
{
    if (recorder->options.pid)
        return RT_LOAD(recorder->stop_wanted) || perf->ended;
    if (!waitpid(recorder->child, &recorder->wait_status, WNOHANG))
        return false;
    recorder->child = 0;
    return true;
}

static void follow(struct retread_recorder *recorder, struct rt_perf_tool *perf)
{
    while (!has_ended(recorder, perf)) {
        if (rt_recorder_take_wishes(recorder))
            rt_perf_tool_order(perf, "snapshot");
        rt_perf_tool_wait(perf, POLL_MILLISECONDS);
    }
}

static enum retread_status record(struct retread_recorder *recorder, int gate, struct retread_error *error)
{
    const struct retread_recorder_options *options = &recorder->options;
    struct rt_perf_tool perf;
    struct stat written;

    RT_TRY(rt_perf_tool_start(&perf, options, options->pid ? options->pid : recorder->child,
                              recorder->destination.working_path, error));
    enum retread_status status = options->pid ? RETREAD_OK : release(recorder, gate, error);
    if (status != RETREAD_OK) {
        rt_perf_tool_stop(&perf, NULL);
        return status;
    }
    follow(recorder, &perf);
    status = rt_perf_tool_stop(&perf, error);
    recorder->destination.has_trace = !stat(recorder->destination.working_path, &written) && written.st_size;
    return status;
}

enum retread_status rt_record_with_hardware(struct retread_recorder *recorder, struct retread_error *error)
{
    pid_t pid = recorder->options.pid;
    RT_AUTO_CLOSE int gate = -1;

    if (pid && kill(pid, 0) && errno == ESRCH)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND, "there is no process %d", pid);
    if (!pid)
        RT_TRY(start_held(recorder, &gate, error));
    enum retread_status status = record(recorder, gate, error);
    if (recorder->child > 0) {
        shutdown(gate, SHUT_RDWR);
        recorder->wait_status = rt_wait_for(recorder->child);
        recorder->child = 0;
    }
    return status;
}
