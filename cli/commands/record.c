#include "child_status.h"
#include "cli.h"

#include <retread/record.h>

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

enum traced_code { USER_CODE, KERNEL_CODE, ALL_CODE };

static struct retread_recorder_options options = { .size = sizeof options };
static int backend, timing, traced_code;
static uint64_t pid;
static struct cli_names values;
static bool is_quiet;
static volatile sig_atomic_t was_interrupted;
static struct retread_recorder *volatile running;

/* 0 would mean that the option was not given. */
static const char *above_zero(cli_parser *parse, const struct cli_option *option, const char *text)
{
    const char *expected = parse(option, text);
    return expected || *(uint64_t *)option->target ? expected : "more than 0";
}

static const char *positive_size(const struct cli_option *option, const char *text)
{
    return above_zero(cli_size, option, text);
}

static const char *positive_duration(const struct cli_option *option, const char *text)
{
    return above_zero(cli_duration, option, text);
}

static const struct cli_option record_options[] = {
    { "output", "FILE", cli_text, &options.output, "write the recording here (default: perf.data)", 'o' },
    { "backend", "auto|hw|emu", cli_choice, &backend,
      "PT hardware or software (default: hardware if it works)" },
    { "timing", "normal|coarse|fine", cli_choice, &timing,
      "how closely time is recorded; fine dates each call and return" },
    { "snapshot", "SIZE", positive_size, &options.snapshot_size,
      "keep only a ring of the newest trace, 4K to 1G" },
    { "trigger", "LOC", cli_one_text, &options.trigger,
      "take a snapshot at a function, kernel probe or signal" },
    { "skip", "N", cli_number, &options.skip, "let the trigger's first N hits pass" },
    { "count", "N", cli_count, &options.count, "take snapshots at N hits (default: 1)" },
    { "slower-than", "DURATION", positive_duration, &options.slower_than,
      "count only the calls of the function that take longer" },
    { "values", "FUNCTION", cli_name, &values,
      "keep the arguments and result of each call; may be repeated" },
    { "pid", "PID", cli_count, &pid, "record a running process, until Ctrl-C", 'p' },
    { "trace", "user|kernel|both", cli_choice, &traced_code, "hardware: the code to trace (default: user)" },
    { "filter", "FILTER", cli_one_text, &options.filter, "hardware: address filters, as for perf record" },
    { "quiet", NULL, cli_flag, &is_quiet, "print only warnings and errors", 'q' },
    { 0 },
};

/* The terminal sends its signals to the program as well; any other sender reached only this process. */
static void on_signal(int signal, siginfo_t *information, void *context)
{
    int saved = errno;
    (void)context;
    was_interrupted |= signal == SIGINT;
    if (signal == SIGUSR2 || (signal == SIGINT && !pid))
        retread_recorder_snapshot(running);
    if (signal != SIGUSR2 && signal != SIGXFSZ)
        retread_recorder_interrupt(running, information->si_code == SI_KERNEL ? 0 : signal);
    errno = saved;
}

/* A signal that is ignored stays so, for the program to inherit. */
static void catch_signals(void)
{
    static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR2, SIGXFSZ };
    struct sigaction ours = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART }, old;

    signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; i < CLI_COUNT(signals); i++)
        if (!sigaction(signals[i], NULL, &old) && old.sa_handler != SIG_IGN)
            sigaction(signals[i], &ours, NULL);
}

/* The path as one word that a shell passes on as it is, and that retread does not take for an option. */
static void quote_path(const char *path, char *word, size_t size)
{
    static const char harmless[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./+-:,@";
    const char *quote = path[strspn(path, harmless)] ? "'" : "", *escaped_quote = "'\\''";
    size_t length = snprintf(word, size, "%s%s", quote, *path == '-' ? "./" : "");

    for (; *path && length + strlen(escaped_quote) < size; path++)
        length += *path == '\'' ? snprintf(word + length, size - length, "%s", escaped_quote)
                                : snprintf(word + length, size - length, "%c", *path);
    snprintf(word + length, size - length, "%s", quote);
}

static void print_closing_line(const struct retread_recorder_summary *summary, bool crashed)
{
    char trigger[64] = "", input[PATH_MAX];
    bool is_large = summary->bytes >= 1000000;

    if (summary->trigger_snapshots > 1)
        snprintf(trigger, sizeof trigger, "; the trigger fired %" PRIu64 " times",
                 summary->trigger_snapshots);
    else if (options.trigger)
        snprintf(trigger, sizeof trigger, "; the trigger %s",
                 summary->trigger_snapshots ? "fired" : "did not fire");
    quote_path(summary->path, input, sizeof input);
    cli_note("wrote %s (%.1f %s)%s; next, try: retread %s %s", summary->path,
             summary->bytes / (is_large ? 1e6 : 1e3), is_large ? "MB" : "kB", trigger,
             crashed                      ? "crash"
             : summary->trigger_snapshots ? "calls --last 50"
                                          : "profile",
             input);
}

static int record(struct retread_recorder *recorder, int *wait_status)
{
    struct retread_error error;
    const char *reason, *warning;
    bool emulated = retread_recorder_backend(recorder, &reason) == RETREAD_BACKEND_EMULATOR;

    if (backend == RETREAD_BACKEND_AUTO && !is_quiet)
        cli_note("recording with the %s: %s", emulated ? "emulator" : "hardware", reason);
    running = recorder;
    catch_signals();
    enum retread_status result = retread_recorder_run(recorder, wait_status, &error);
    running = NULL;
    for (size_t i = 0; (warning = retread_recorder_warning(recorder, i)); i++)
        cli_note("%s", warning);
    if (result == RETREAD_ERR_ARGUMENT)
        return cli_misuse("%s", error.message);
    if (result != RETREAD_OK)
        return cli_fail(&error);
    /* A shell would have said so, but sees only the status. */
    int signal = WIFSIGNALED(*wait_status) ? WTERMSIG(*wait_status) : 0;
    bool crashed = signal && signal != SIGINT && signal != SIGPIPE;
    if (crashed)
        cli_note("the command ended with signal %d (%s)", signal, strsignal(signal));
    if (!is_quiet)
        print_closing_line(retread_recorder_summary(recorder), crashed);
    return CLI_DONE;
}

static int run(int operand_count, char **operands)
{
    struct retread_recorder *recorder;
    struct retread_error error;

    if (pid > INT32_MAX)
        return cli_misuse("--pid %lu: no process has such a number", pid);
    options.command = operand_count ? operands : NULL;
    options.pid = (int32_t)pid;
    options.values = values.items;
    options.value_count = values.count;
    options.backend = backend;
    options.timing = timing;
    options.flags = (traced_code != USER_CODE ? RETREAD_RECORDER_KERNEL : 0) |
                    (traced_code == KERNEL_CODE ? RETREAD_RECORDER_NO_USER : 0);
    if (retread_recorder_open(&options, &recorder, &error) != RETREAD_OK)
        return error.code == RETREAD_ERR_ARGUMENT ? cli_misuse("%s", error.message) : cli_fail(&error);

    int wait_status = 0, status = record(recorder, &wait_status);
    retread_recorder_close(recorder);
    return cli_end_like_child(status, wait_status, was_interrupted);
}

const struct cli_command cli_command_record = {
    .name = "record",
    .summary = "record every branch that a program takes",
    .operands = "-- COMMAND [ARGUMENT...]",
    .description =
        "Runs a command and records it, with its threads and children, into a perf.data. It uses Intel PT\n"
        "where it can, and otherwise a built-in emulator, whose times include its slowdown. With a ring,\n"
        "Ctrl-C, SIGUSR2, retread_snapshot() and the program's exit each save a snapshot. The exit status "
        "is\n"
        "the command's, or 128 plus the signal that ended it.\n\n"
        "LOC is :SYMBOL or FILE:SYMBOL[+OFFSET] for a function, SYMBOL[+OFFSET] or an address in the\n"
        "kernel, or signal:NAME.",
    .examples = "retread record -- ls -l\n"
                "retread record -o crash.data --snapshot 1M -- ./server\n"
                "retread record --trigger signal:SEGV -- ./server\n"
                "retread record --trigger :handle_request --slower-than 2ms -- ./server\n"
                "retread record --trigger libc.so.6:malloc --skip 1000 --count 3 -- python3 job.py\n"
                "retread record --values malloc --values free -- ./server\n"
                "retread record -p 1234 --snapshot 4M\n",
    .options = { record_options },
    .runs_program = true,
    .run = run,
};
