#include "record/hardware/perf_tool.h"

#include "base/error.h"
#include "base/lock.h"
#include "base/text.h"
#include "base/util.h"
#include "record/hardware/machine.h"
#include "record/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

/*
 * The processor writes no TSC packet when user code goes on after a system call, so even coarse timing needs
 * MTC packets to tell threads and mappings apart. A period of 6 gives one in about 3 microseconds.
 */
enum { GOOD_MTC_PERIOD = 3, COARSE_MTC_PERIOD = 6 };
/* A PSB period of N gives one PSB in 2048 << N bytes. */
enum { GOOD_PSB_PERIOD = 3, SHORTEST_PSB_BYTES = 2048, PSBS_IN_RING = 16 };

struct command {
    char *words[24];
    size_t count;
    char perf[PATH_MAX], event[128], pages[48], snapshot[32], control[32], target[16];
};

/* The highest allowed value up to `wanted`, else the lowest; -1 if there is none. */
static int nearest_allowed(uint32_t allowed, int wanted)
{
    uint32_t up_to = allowed & ((2U << wanted) - 1);
    return up_to ? 31 - __builtin_clz(up_to) : __builtin_ffs((int)allowed) - 1;
}

/* What comes before a snapshot's first PSB is lost, so a small ring needs them closer together. */
static int wanted_psb_period(uint64_t snapshot_size)
{
    int period = GOOD_PSB_PERIOD;
    while (snapshot_size && period && (uint64_t)PSBS_IN_RING * SHORTEST_PSB_BYTES << period > snapshot_size)
        period--;
    return period;
}

static enum retread_status choose_event(const struct retread_recorder_options *options, char *event,
                                        struct retread_error *error)
{
    struct rt_pmu pmu;
    RT_TRY(rt_read_pmu(&pmu, error));
    int wanted_mtc = options->timing == RETREAD_TIMING_COARSE ? COARSE_MTC_PERIOD : GOOD_MTC_PERIOD;
    int mtc = pmu.mtc ? nearest_allowed(pmu.mtc_periods, wanted_mtc) : -1;
    int psb = pmu.cyc ? nearest_allowed(pmu.psb_periods, wanted_psb_period(options->snapshot_size)) : -1;

    if (options->timing == RETREAD_TIMING_FINE && !pmu.cyc)
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "this processor's PT cannot count cycles; use --timing normal");
    if (options->filter && !pmu.filters)
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "this processor's PT has no address filters; leave out --filter");

    event = stpcpy(event, "intel_pt/tsc=1,noretcomp=0");
    if (mtc >= 0)
        event += sprintf(event, ",mtc=1,mtc_period=%d", mtc);
    if (options->timing == RETREAD_TIMING_FINE)
        event += sprintf(event, ",cyc=1,cyc_thresh=%d", RT_MAX(nearest_allowed(pmu.cyc_thresholds, 0), 0));
    if (psb >= 0)
        event += sprintf(event, ",psb_period=%d", psb);
    sprintf(event, "/%s%s", options->flags & RETREAD_RECORDER_NO_USER ? "" : "u",
            options->flags & RETREAD_RECORDER_KERNEL ? "k" : "");
    return RETREAD_OK;
}

static void add(struct command *command, const char *word, const char *value)
{
    command->words[command->count++] = (char *)word;
    if (value)
        command->words[command->count++] = (char *)value;
}

static enum retread_status build_command(struct command *command,
                                         const struct retread_recorder_options *options, pid_t target,
                                         const char *output, struct retread_error *error)
{
    RT_TRY(rt_find_perf(command->perf, error));
    RT_TRY(choose_event(options, command->event, error));
    sprintf(command->pages, "%lu,%lu", rt_sideband_pages(options->snapshot_size),
            rt_trace_buffer_pages(options->snapshot_size));
    sprintf(command->snapshot, "--snapshot=e%lu", options->snapshot_size);
    sprintf(command->target, "%d", target);

    add(command, command->perf, "record");
    add(command, "-e", command->event);
    if (options->filter)
        add(command, "--filter", options->filter);
    if (options->snapshot_size)
        add(command, command->snapshot, NULL);
    if (options->flags & RETREAD_RECORDER_KERNEL)
        add(command, "--kcore", NULL);
    add(command, "-m", command->pages);
    add(command, "--control", command->control);
    add(command, "-o", output);
    add(command, "-p", command->target);
    return RETREAD_OK;
}

/* Its own process group keeps the terminal's Ctrl-C from it. If the recorder is killed, it finishes the file.
 */
static _Noreturn void become_perf(const struct command *command, int control, int messages)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    fcntl(control, F_SETFD, 0);
    dup2(messages, STDOUT_FILENO);
    dup2(messages, STDERR_FILENO);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    execv(command->perf, command->words);
    _exit(127);
}

/* The lines that perf prints in every run. */
static bool is_routine(const char *line)
{
    return !*line || rt_starts_with(line, "[ perf record:") || !strcmp(line, "Events enabled") ||
           !strcmp(line, "Events disabled");
}

/* What else perf has printed, on one line. */
static void read_messages(int file, char text[static RT_PERF_MESSAGE_SIZE])
{
    RT_AUTO_FREE char *line = NULL;
    FILE *stream = fdopen(file, "r");
    size_t capacity = 0, length = 0;

    *text = '\0';
    if (!stream) {
        close(file);
        return;
    }
    rewind(stream);
    while (length + 1 < RT_PERF_MESSAGE_SIZE && getline(&line, &capacity, stream) > 0) {
        const char *trimmed = rt_trim(line);
        if (!is_routine(trimmed))
            length +=
                snprintf(text + length, RT_PERF_MESSAGE_SIZE - length, "%s%s", length ? " " : "", trimmed);
    }
    fclose(stream);
}

/* Waits for perf to end. That is a failure unless it has traced and gives the status 0. */
static enum retread_status reap(struct rt_perf_tool *perf, bool traced, struct retread_error *error)
{
    int status = rt_wait_for(perf->pid);

    read_messages(perf->messages, perf->said);
    close(perf->control);
    if (traced && !status)
        return RETREAD_OK;
    return rt_fail(error, RETREAD_ERR_TOOL, "perf record %s %d (%s); 'retread doctor' checks what it needs",
                   WIFSIGNALED(status) ? "was killed by signal" : "failed with status",
                   WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status),
                   *perf->said ? perf->said : "no message");
}

static enum retread_status spawn(struct rt_perf_tool *perf, struct command *command,
                                 struct retread_error *error)
{
    int ends[2];
    RT_AUTO_CLOSE int messages = memfd_create("perf", MFD_CLOEXEC);

    if (messages < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return rt_fail_errno(error, "cannot start perf");
    RT_AUTO_CLOSE int ours = ends[0];
    RT_AUTO_CLOSE int theirs = ends[1];
    sprintf(command->control, "fd:%d,%d", theirs, theirs);
    pid_t pid = fork();
    if (pid < 0)
        return rt_fail_errno(error, "cannot start perf");
    if (!pid)
        become_perf(command, theirs, messages);
    *perf = (struct rt_perf_tool){ pid, ours, messages, .lock = PTHREAD_MUTEX_INITIALIZER };
    ours = messages = -1;
    return RETREAD_OK;
}

/* Waits for the acknowledgement. False if perf has ended. */
static bool send_control(struct rt_perf_tool *perf, const char *command)
{
    char line[32], byte = 0;
    int length = snprintf(line, sizeof line, "%s\n", command);

    perf->ended = perf->ended || send(perf->control, line, length, MSG_NOSIGNAL) != length;
    /* The answer is "ack\n" and a NUL, which is left for the next read to pass over. */
    while (!perf->ended && byte != '\n')
        perf->ended = TEMP_FAILURE_RETRY(read(perf->control, &byte, 1)) != 1;
    return !perf->ended;
}

enum retread_status rt_perf_tool_start(struct rt_perf_tool *perf,
                                       const struct retread_recorder_options *options, pid_t target,
                                       const char *output, struct retread_error *error)
{
    struct command command = { 0 };
    RT_TRY(build_command(&command, options, target, output, error));
    RT_TRY(spawn(perf, &command, error));
    /* perf reads control commands only once its events are on. */
    return send_control(perf, "ping") ? RETREAD_OK : reap(perf, false, error);
}

/* perf acknowledges a snapshot before it writes it, but reads no further command until it has. */
void rt_perf_tool_snapshot(struct rt_perf_tool *perf)
{
    RT_LOCK(&perf->lock);
    if (!perf->is_disabled && send_control(perf, "snapshot"))
        send_control(perf, "ping");
}

void rt_perf_tool_disable(struct rt_perf_tool *perf)
{
    RT_LOCK(&perf->lock);
    perf->is_disabled = send_control(perf, "disable");
}

void rt_perf_tool_wait(struct rt_perf_tool *perf, int milliseconds)
{
    struct pollfd hang_up = { .fd = perf->ended ? -1 : perf->control, .events = POLLRDHUP };
    if (poll(&hang_up, 1, milliseconds) > 0)
        perf->ended = true;
}

enum retread_status rt_perf_tool_stop(struct rt_perf_tool *perf, struct retread_error *error)
{
    send_control(perf, "stop");
    return reap(perf, true, error);
}
