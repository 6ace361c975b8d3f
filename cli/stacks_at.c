#include "stacks_at.h"
#include "child_status.h"

#include <retread/watch.h>

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>

static struct retread_watch_options options = { .size = sizeof options };
static const char *location;
static bool use_uprobe;
static _Atomic pid_t child;
static volatile sig_atomic_t was_interrupted;

const struct cli_option cli_stacks_at_options[] = {
    { "at", "LOC", cli_one_text, &location, "run a command, and print its stack at each hit of this probe" },
    { "skip", "N", cli_number, &options.skip, "let the probe's first N hits pass" },
    { "count", "N", cli_count, &options.count, "take the probe away after printing N stacks" },
    { "uprobe", NULL, cli_flag, &use_uprobe, "use a uprobe, not hardware breakpoints; needs root" },
    { 0 },
};

struct printer {
    FILE *stream;
    enum cli_stack_format format;
    _Atomic int failure; /* the errno of a write */
    struct retread_watch_summary summary;
};

static bool print_hit(void *context, const struct retread_hit *hit)
{
    struct printer *printer = context;
    struct cli_stack_owner owner = { hit->thread_name, hit->pid, hit->tid, hit->time };

    cli_print_stack(printer->stream, printer->format, &owner, &hit->stack);
    if (fflush(printer->stream) == 0 && !ferror(printer->stream))
        return true;
    printer->failure = errno;
    return false;
}

/* The terminal sends its signals to the command as well; any other sender reached only this process. */
static void pass_on(int signal, siginfo_t *information, void *context)
{
    int saved = errno;
    (void)context;
    was_interrupted |= signal == SIGINT;
    if (child && information->si_code != SI_KERNEL)
        kill(child, signal);
    errno = saved;
}

static void outlive_the_command(void)
{
    static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
    struct sigaction action = { .sa_sigaction = pass_on, .sa_flags = SA_SIGINFO | SA_RESTART };
    for (size_t i = 0; i < CLI_COUNT(signals); i++)
        sigaction(signals[i], &action, NULL);
}

static void sum_up(const struct retread_watch_summary *summary)
{
    const char *text = retread_probe_text(options.probe);
    if (!summary->placed)
        cli_note("'%s' was never set: no process loaded its file", text);
    else if (!summary->hits)
        cli_note("'%s' was never hit", text);
    else if (summary->hits <= options.skip)
        cli_note("all %" PRIu64 " hits of '%s' were skipped", summary->hits, text);
    if (summary->lost)
        cli_note("%" PRIu64 " more hits came too fast and are missing: choose a rarer place, or a breakpoint",
                 summary->lost);
}

static int fail(const struct retread_error *error)
{
    return error->code == RETREAD_ERR_ARGUMENT ? cli_misuse("%s", error->message) : cli_fail(error);
}

static int watch(FILE *stream, void *context)
{
    struct printer *printer = context;
    struct retread_watch *running;
    struct retread_error error;

    printer->stream = stream;
    signal(SIGCHLD, SIG_DFL);
    if (retread_watch_start(&options, &running, &error))
        return fail(&error);
    child = retread_watch_pid(running);
    outlive_the_command();
    enum retread_status status = retread_watch_finish(running, &printer->summary, &error);
    child = 0;
    if (printer->failure == EPIPE)
        raise(SIGPIPE);
    if (status != RETREAD_OK)
        return fail(&error);
    if (printer->failure) {
        cli_note("cannot write %s: %s", cli_output_path ?: "standard output", strerror(printer->failure));
        return CLI_FAILED;
    }
    sum_up(&printer->summary);
    return CLI_DONE;
}

int cli_stacks_at(char **command, enum cli_stack_format format)
{
    struct printer printer = { .format = format };
    struct retread_probe *probe;
    struct retread_error error;

    if (!location)
        return cli_misuse("--skip, --count and --uprobe need --at");
    if (!*command)
        return cli_misuse("--at needs a command to run, after --");
    if (retread_probe_parse(location, &probe, &error))
        return cli_misuse("%s", error.message);
    options.probe = probe;
    options.command = command;
    options.flags = RETREAD_WATCH_LEAVE_RUNNING | (use_uprobe ? RETREAD_WATCH_UPROBE : 0);
    options.on_hit = print_hit;
    options.context = &printer;

    int status = cli_with_output(watch, &printer), ending = printer.summary.wait_status;
    retread_probe_destroy(probe);
    return cli_end_like_child(status, ending, was_interrupted);
}
