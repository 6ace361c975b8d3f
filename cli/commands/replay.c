#include "child_status.h"
#include "decode.h"
#include "gap_text.h"

#include <retread/replay.h>

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *debugger = "gdb";
static struct retread_flow_options flow_options = { sizeof flow_options, .progress = cli_progress };
static uint64_t wanted_pid;
static volatile sig_atomic_t child;

static const struct cli_option options[] = {
    { "pid", "PID", cli_count, &wanted_pid,
      "replay this process (default: the one that crashed, else the first)" },
    { "gdb", "PROGRAM", cli_text, &debugger, "run this instead of gdb, such as rust-gdb" },
    { "jobs", "N", cli_parse_jobs, &flow_options.jobs, "decode on N threads (default: the CPUs it may use)",
      'j' },
    { 0 },
};

static void describe(const struct retread_replay_summary *summary)
{
    const char *program = summary->program ?: "the program", *signal = sigabbrev_np(summary->signal);

    if (summary->signal && signal)
        cli_note("%s was killed by SIG%s, in thread %d", program, signal, summary->tid);
    else if (summary->signal)
        cli_note("%s was killed by signal %d, in thread %d", program, summary->signal, summary->tid);
    if (summary->other_processes)
        cli_note("replaying process %d, %s; --pid chooses another of the recording's %u", summary->pid,
                 program, summary->other_processes + 1);
    cli_note("this is the end of the recording; go back with reverse-continue, reverse-next or reverse-step");
}

static void pass_on(int number)
{
    if (child > 0)
        kill(child, number);
}

/* Ctrl-C is for gdb, which gets it too. Whatever ends the replay ends gdb first, so that the files are
 * removed. */
static void leave_signals_to_gdb(void)
{
    static const int numbers[] = { SIGTERM, SIGHUP };
    sigset_t keyboard;

    sigemptyset(&keyboard);
    sigaddset(&keyboard, SIGINT);
    sigaddset(&keyboard, SIGQUIT);
    sigprocmask(SIG_BLOCK, &keyboard, NULL);
    for (size_t i = 0; i < CLI_COUNT(numbers); i++)
        sigaction(numbers[i], &(struct sigaction){ .sa_handler = pass_on, .sa_flags = SA_RESTART }, NULL);
}

/* A shell can name only the descriptors up to 9. One that gdb would inherit anyway may be in use. */
static int choose_descriptor(void)
{
    int fd = 9;

    while (fd > 3 && !fcntl(fd, F_GETFD))
        fd--;
    return fd;
}

/* Gives an errno value. */
static int start_gdb(const char *const *commands, char **arguments, int socket, int descriptor)
{
    size_t command_count = 0, argument_count = 0, count = 0;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    pid_t pid = 0;

    while (commands[command_count])
        command_count++;
    while (arguments[argument_count])
        argument_count++;
    const char **words = calloc(2 * command_count + argument_count + 3, sizeof *words);
    if (!words)
        return ENOMEM;
    words[count++] = debugger;
    words[count++] = "-quiet";
    for (; *commands; commands++) {
        words[count++] = "-ex";
        words[count++] = *commands;
    }
    memcpy(words + count, arguments, argument_count * sizeof *words);

    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    int failure = posix_spawn_file_actions_adddup2(&actions, socket, descriptor)
                      ?: posix_spawnp(&pid, debugger, &actions, &attributes, (char **)words, environ);
    child = pid;
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    free(words);
    return failure;
}

static int debug(struct retread_replay *replay, char **arguments)
{
    int descriptor = choose_descriptor(), ends[2], wait_status = 0;
    struct retread_error error;
    const char *const *commands;
    char connection[64];

    /* gdb can only start a command for its pipe. This one joins it to us, whatever the user's shell is. */
    snprintf(connection, sizeof connection, "| exec sh -c 'cat <&%d & exec cat >&%d'", descriptor,
             descriptor);
    leave_signals_to_gdb();
    if (retread_replay_prepare(replay, connection, &commands, &error))
        return cli_fail(&error);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
        cli_note("cannot make a pipe to gdb: %s", strerror(errno));
        return CLI_FAILED;
    }
    int failure = start_gdb(commands, arguments, ends[1], descriptor);
    close(ends[1]);
    if (failure) {
        close(ends[0]);
        cli_note("cannot run %s: %s; install gdb, or name it with --gdb", debugger, strerror(failure));
        return CLI_FAILED;
    }
    int status = retread_replay_serve(replay, ends[0], ends[0], &error) ? cli_fail(&error) : CLI_DONE;
    close(ends[0]);
    waitpid(child, &wait_status, 0);
    child = 0;
    return cli_end_like_child(status, wait_status, false);
}

static int run(int operand_count, char **operands)
{
    struct retread_replay_options wanted = { sizeof wanted, (int32_t)wanted_pid };
    struct retread_recording *recording = NULL;
    struct retread_flow *flow = NULL;
    struct retread_replay *replay = NULL;
    struct retread_error error;
    int input_count = operand_count - cli_operands_after_dashes;

    if (wanted_pid > INT32_MAX)
        return cli_misuse("--pid: %lu is no process id", wanted_pid);
    int status = cli_open_input(input_count, operands, &recording) ?: cli_require_trace(recording);
    if (status == CLI_DONE) {
        bool failed = retread_flow_open(recording, &flow_options, &flow, &error) ||
                      retread_replay_open(flow, &wanted, &replay, &error);
        cli_progress_end();
        if (flow)
            cli_report_gaps(flow);
        if (!failed)
            describe(retread_replay_summary(replay));
        status = failed ? cli_fail(&error) : debug(replay, operands + input_count);
    }
    retread_replay_close(replay);
    retread_flow_close(flow);
    retread_recording_close(recording);
    return status;
}

const struct cli_command cli_command_replay = {
    .name = "replay",
    .summary = "step through a recording in gdb, forward and backward",
    .operands = "[INPUT] [-- GDB ARGUMENTS]",
    .description =
        "Starts gdb at the end of the recording. You can set breakpoints, run backward and forward with\n"
        "step, next, finish, continue and their reverse- forms, and use bt and info threads. A trace holds\n"
        "no data, so most variables are unavailable. The exit status is gdb's.",
    .examples = "retread replay\n"
                "retread replay crash.bundle -- -ex 'break parse' -ex reverse-continue\n"
                "retread replay -- -batch -ex 'thread apply all bt'\n",
    .options = { options, cli_input_options },
    .run = run,
};
