/*
 * The hardware back end. perf attaches to the program instead of starting it, so the program keeps its
 * environment, streams and status, and perf takes commands only through its control pipe.
 */
#include "base/error.h"
#include "base/text.h"
#include "record/hardware/trigger.h"
#include "record/process.h"
#include "record/recorder.h"
#include "recording/perf/format.h"
#include "recording/perf/prune.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { POLL_MILLISECONDS = 10 };

/* It leaves the child to be reaped, so that its id is not reused while signals may be sent to it. */
static bool child_has_ended(const struct retread_recorder *recorder)
{
    siginfo_t ending = { 0 };
    return waitid(P_PID, recorder->child, &ending, WEXITED | WNOHANG | WNOWAIT) != 0 || ending.si_pid;
}

static bool has_ended(struct retread_recorder *recorder, const struct rt_perf_tool *perf)
{
    return recorder->options.pid ? RT_LOAD(recorder->stop_wanted) || perf->ended : child_has_ended(recorder);
}

static void follow(struct retread_recorder *recorder, struct rt_perf_tool *perf,
                   const struct rt_watcher *watcher)
{
    while (!has_ended(recorder, perf) && !rt_watcher_is_over(watcher)) {
        if (rt_recorder_take_wishes(recorder))
            rt_perf_tool_snapshot(perf);
        rt_perf_tool_wait(perf, POLL_MILLISECONDS);
    }
}

/* Passes on what only the file says, such as that the kernel stopped tracing a program, and prunes the file.
 */
static enum retread_status review_file(struct retread_recorder *recorder, struct retread_error *error)
{
    const struct rt_destination *destination = &recorder->destination;
    struct retread_recording *recording;
    const struct retread_error *warning;
    char path[32];

    snprintf(path, sizeof path, "/proc/self/fd/%d", destination->fd);
    /* What keeps the file from opening is reported when it is decoded. */
    if (!destination->is_ours || rt_recording_open_without_switches(path, &recording, NULL))
        return RETREAD_OK;
    for (size_t i = 0; (warning = retread_recording_warning(recording, i)); i++)
        if (rt_starts_with(warning->message, path))
            rt_recorder_warn(recorder, "%s%s", recorder->options.output, warning->message + strlen(path));
    enum retread_status status =
        rt_perf_prune_switches(destination->fd, destination->working_path, recording, error);
    retread_recording_close(recording);
    return status;
}

static enum retread_status record(struct retread_recorder *recorder, int gate, struct retread_error *error)
{
    const struct retread_recorder_options *options = &recorder->options;
    struct rt_hardware_trigger trigger;
    struct rt_perf_tool perf;
    struct stat written;

    RT_TRY(rt_perf_tool_start(&perf, options, options->pid ? options->pid : recorder->child,
                              recorder->destination.working_path, error));
    recorder->perf_has_started = true;
    rt_destination_open_folder_files(&recorder->destination);
    enum retread_status status = rt_hardware_trigger_attach(&trigger, recorder, &perf, error);
    if (status == RETREAD_OK && !options->pid)
        status = rt_release_held(recorder->program, gate, error);
    if (status == RETREAD_OK)
        follow(recorder, &perf, trigger.watcher);
    enum retread_status detached = rt_hardware_trigger_detach(&trigger, status ? NULL : error);
    status = status ?: detached;
    enum retread_status stopped = rt_perf_tool_stop(&perf, status ? NULL : error);
    if (status == RETREAD_OK || trigger.samples.count)
        recorder->destination.has_trace = !fstat(recorder->destination.fd, &written) && written.st_size;
    if (stopped == RETREAD_OK && *perf.said)
        rt_recorder_warn(recorder, "perf said: %s", perf.said);
    status = status ?: stopped ?: review_file(recorder, error) ?: rt_hardware_trigger_save(&trigger, error);
    rt_hardware_trigger_release(&trigger);
    return status;
}

/* A runtime dates its jitdump by the TSC if this is set, as perf sets it for the commands that it starts. */
static enum retread_status start_command(struct retread_recorder *recorder, int *gate,
                                         struct retread_error *error)
{
    size_t count = 0;

    while (environ && environ[count])
        count++;
    RT_AUTO_FREE char **environment = calloc(count + 2, sizeof *environment);
    if (!environment)
        return rt_fail_memory(error);
    for (size_t i = 0; i < count; i++)
        environment[i] = environ[i];
    if (!getenv("JITDUMP_USE_ARCH_TIMESTAMP"))
        environment[count] = "JITDUMP_USE_ARCH_TIMESTAMP=1";
    struct rt_held_command held = { recorder->program, recorder->options.command, environment,
                                    RT_PERF_HELD_COMMAND };
    return rt_start_held_command(&held, &recorder->child, gate, error);
}

enum retread_status rt_record_with_hardware(struct retread_recorder *recorder, struct retread_error *error)
{
    pid_t pid = recorder->options.pid;
    RT_AUTO_CLOSE int gate = -1;

    if (pid && kill(pid, 0) && errno == ESRCH)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND, "there is no process %d", pid);
    if (!pid)
        RT_TRY(start_command(recorder, &gate, error));
    enum retread_status status = record(recorder, gate, error);
    if (recorder->child > 0) {
        shutdown(gate, SHUT_RDWR);
        /* After a trigger's last snapshot, the program runs on. */
        for (; !child_has_ended(recorder); poll(NULL, 0, POLL_MILLISECONDS))
            rt_recorder_take_wishes(recorder);
        recorder->wait_status = rt_wait_for(recorder->child);
        recorder->child = 0;
    }
    return status;
}
