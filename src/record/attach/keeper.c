/* Starting the keeper, and both ends of the socket through which it reports. */
#include "record/attach/keeper.h"

#include "base/error.h"
#include "base/util.h"
#include "record/attach/procfs.h"
#include "record/process.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

enum report_kind { ATTACHED, HIT, DETACHED };

/* A hit's stack follows its report. The answer is one byte, or else the socket is shut down. */
struct report {
    enum report_kind kind;
    struct rt_hit_counts counts;
    struct rt_hit hit;
    struct retread_error error; /* for DETACHED; its code may be RETREAD_OK */
};

static bool send_all(int socket, const void *bytes, size_t size)
{
    for (ssize_t count; size; size -= count, bytes = (const char *)bytes + count)
        if ((count = TEMP_FAILURE_RETRY(send(socket, bytes, size, MSG_NOSIGNAL))) < 0)
            return false;
    return true;
}

static bool receive_all(int socket, void *bytes, size_t size)
{
    for (ssize_t count; size; size -= count, bytes = (char *)bytes + count)
        if ((count = TEMP_FAILURE_RETRY(recv(socket, bytes, size, 0))) <= 0)
            return false;
    return true;
}

static bool send_report(const struct rt_keeper *keeper, struct report *report)
{
    report->counts = keeper->watcher->counts;
    return send_all(keeper->socket, report, sizeof *report);
}

void rt_keeper_report_attached(const struct rt_keeper *keeper)
{
    send_report(keeper, &(struct report){ ATTACHED });
}

bool rt_keeper_report_hit(const struct rt_keeper *keeper, const struct rt_hit *hit)
{
    bool go_on;

    return send_report(keeper, &(struct report){ HIT, .hit = *hit }) &&
           send_all(keeper->socket, hit->stack, hit->stack_size) &&
           receive_all(keeper->socket, &go_on, sizeof go_on) && go_on;
}

bool rt_keeper_must_detach(const struct rt_keeper *keeper)
{
    struct pollfd files[] = { { keeper->watcher->stop[0], POLLIN }, { keeper->socket, POLLIN } };
    return poll(files, RT_COUNT(files), 0) > 0;
}

void rt_keeper_sleep(const struct rt_keeper *keeper, bool or_detach)
{
    struct pollfd files[] = { { keeper->child_signals, POLLIN },
                              { keeper->watcher->stop[0], POLLIN },
                              { keeper->socket, POLLIN } };
    struct signalfd_siginfo signal;

    if (poll(files, or_detach ? RT_COUNT(files) : 1, -1) > 0 && files[0].revents)
        (void)!read(keeper->child_signals, &signal, sizeof signal);
}

/* The keeper must not keep the caller's pipes open, or its locks held. */
static void close_all_but(int one, int other)
{
    int last = RT_MAX(one, other);

    for (int fd = 0; fd < last; fd++)
        if (fd != one && fd != other)
            close(fd);
    closefrom(last + 1);
}

/*
 * It inherits a mask that blocks every signal. With a process group and a name of its own, it is not among
 * those that a kill of the caller's group or name reaches.
 */
static _Noreturn void become_keeper(struct rt_watcher *watcher, int socket)
{
    struct report last = { DETACHED };
    sigset_t child_signal;

    setpgid(0, 0);
    prctl(PR_SET_NAME, "probe-keeper");
    close_all_but(socket, watcher->stop[0]);
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);

    struct rt_keeper keeper = { watcher, socket, signalfd(-1, &child_signal, 0) };
    last.error.code = keeper.child_signals < 0 ? rt_fail_errno(&last.error, "cannot watch the probe")
                                               : rt_trace_program(&keeper, &last.error);
    send_report(&keeper, &last);
    _exit(0);
}

static enum retread_status fail_without_keeper(struct retread_error *error)
{
    return rt_fail(error, RETREAD_ERR_TOOL, "the process that watched the probe (probe-keeper) was killed");
}

/* The thread is still held, so its name and mappings are those of the hit. */
static enum retread_status handle_hit(struct rt_watcher *watcher, struct rt_hit hit,
                                      struct retread_error *error)
{
    const struct rt_watcher_options *options = &watcher->options;
    char name[RT_THREAD_NAME_SIZE];

    if (hit.kind != RT_HIT_PLACE)
        return options->handle(options->context, &hit, error);
    RT_TRY(rt_read_code_mappings(watcher, hit.pid, hit.tid, NULL, error));
    hit.thread_name = rt_name_of_thread(hit.tid, name);
    hit.view = retread_image_view(options->image, hit.pid, watcher->sequence).id;
    return options->handle(options->context, &hit, error);
}

static enum retread_status serve_keeper(struct rt_watcher *watcher, int socket, struct retread_error *error)
{
    for (struct report report; receive_all(socket, &report, sizeof report);) {
        watcher->counts = report.counts;
        if (report.kind == DETACHED) {
            *error = report.error;
            return error->code;
        }
        if (report.kind == ATTACHED) {
            rt_watcher_attached(watcher);
            continue;
        }

        RT_AUTO_FREE uint8_t *stack = malloc(report.hit.stack_size + 1);
        if (!stack)
            return rt_fail_memory(error);
        if (!receive_all(socket, stack, report.hit.stack_size))
            break;
        report.hit.stack = stack;
        RT_TRY(handle_hit(watcher, report.hit, error));
        send_all(socket, &(bool){ true }, sizeof(bool));
    }
    return fail_without_keeper(error);
}

enum retread_status rt_watch_by_ptrace(struct rt_watcher *watcher, struct retread_error *error)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return rt_fail_errno(error, "cannot start a process to watch the probe");
    RT_AUTO_CLOSE int ours = ends[0];
    pid_t keeper = fork();
    if (!keeper)
        become_keeper(watcher, ends[1]);

    enum retread_status status =
        keeper < 0 ? rt_fail_errno(error, "cannot start a process to watch the probe") : RETREAD_OK;
    close(ends[1]);
    RT_TRY(status);
    status = serve_keeper(watcher, ours, error);
    shutdown(ours, SHUT_RDWR);
    rt_wait_for(keeper);
    return status;
}
