#include "decode.h"
#include "source_folder.h"
#include "view_server.h"

#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static uint64_t port, calls;
static bool no_open, no_source;
static atomic_bool is_interrupted;
static sem_t interruption;

static const char *parse_port(const struct cli_option *option, const char *text)
{
    return !cli_number(option, text) && port <= UINT16_MAX ? NULL : "a port, from 0 to 65535";
}

static const char *parse_calls(const struct cli_option *option, const char *text)
{
    return !cli_count(option, text) && calls <= 1000000000 ? NULL : "a number of calls, from 1 to 1000000000";
}

static const struct cli_option options[] = {
    { "port", "N", parse_port, &port, "listen on this port (default: any that is free)" },
    { "no-open", NULL, cli_flag, &no_open, "only print the address, and start no browser" },
    { "no-source", NULL, cli_flag, &no_source, "name source lines, but do not quote their text" },
    { "max-calls", "N", parse_calls, &calls,
      "index at most N calls, and decode the rest on demand (default: 5000000)" },
    { 0 },
};

static void address_of(const struct cli_server *server, const char *key, char *text, size_t capacity)
{
    snprintf(text, capacity, "http://127.0.0.1:%u/%s/", server->port, key);
}

/* In a session of its own, so that the interrupt which ends this command leaves the browser open. */
static void open_browser(const struct cli_server *server)
{
    char address[80], *browser = getenv("BROWSER");
    bool has_screen = getenv("DISPLAY") || getenv("WAYLAND_DISPLAY");
    char *words[] = { browser && *browser && !strpbrk(browser, " :%") ? browser : "xdg-open", address, NULL };
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    pid_t child;

    if (!has_screen && !(browser && *browser)) {
        cli_note(
            "there is no display here; from another machine, first run: ssh -L %u:127.0.0.1:%u THIS-MACHINE",
            server->port, server->port);
        return;
    }
    address_of(server, server->guard.launch_key, address, sizeof address);
    posix_spawn_file_actions_init(&files);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    int cause = posix_spawnp(&child, words[0], &files, &attributes, words, environ);
    if (cause)
        cli_note("cannot run %s: %s; open the address in a browser", words[0], strerror(cause));
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
}

static void interrupt(int signal)
{
    (void)signal;
    is_interrupted = true;
    sem_post(&interruption);
}

static bool is_running(void *unused)
{
    (void)unused;
    return !is_interrupted;
}

static enum retread_status serve(struct cli_server *server, FILE *output, struct retread_error *error)
{
    /* A second signal ends it at once. */
    struct sigaction once = { .sa_handler = interrupt, .sa_flags = SA_RESTART | SA_RESETHAND };
    char address[80];

    sem_init(&interruption, 0, 0);
    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);
    enum retread_status status = cli_server_start(server, port, error);
    if (status != RETREAD_OK)
        return status;
    address_of(server, server->guard.key, address, sizeof address);
    fprintf(output, "%s\n", address);
    fflush(output);
    if (!no_open)
        open_browser(server);

    if (server->viewer)
        status = retread_viewer_read(server->viewer, is_running, NULL, error);
    cli_progress_end();
    if (status == RETREAD_OK && isatty(STDERR_FILENO))
        cli_note("serving until Ctrl-C");
    while (status == RETREAD_OK && !is_interrupted)
        sem_wait(&interruption);
    cli_server_stop(server);
    return is_interrupted ? RETREAD_OK : status;
}

static enum retread_status view(const struct cli_decoding *decoding, struct retread_error *error)
{
    uint32_t flags = no_source ? 0 : RETREAD_REPORT_SOURCE;
    struct retread_viewer_options wanted = { sizeof wanted, flags, calls, cli_source_folder };
    struct retread_report_options for_samples = { sizeof for_samples, flags, RETREAD_REPORT_MOST_CALLS,
                                                  cli_source_folder };
    struct cli_server server = { 0 };
    FILE *page = open_memstream(&server.page, &server.page_size);
    enum retread_status status = RETREAD_ERR_MEMORY;

    *error = (struct retread_error){ status, RETREAD_NO_POSITION, "out of memory" };
    if (page && decoding->stacks)
        status =
            retread_write_sample_report(decoding->recording, decoding->stacks, &for_samples, page, error);
    else if (page)
        status =
            retread_viewer_write_page(page, error)
                ?: retread_viewer_open(decoding->recording, decoding->flow, &wanted, &server.viewer, error);
    if (page && (fclose(page) || !server.page))
        status = status ?: RETREAD_ERR_MEMORY;
    status = status ?: serve(&server, decoding->output, error);
    retread_viewer_close(server.viewer);
    free(server.page);
    return status;
}

static int run(int operand_count, char **operands)
{
    return cli_decode_either(operand_count, operands, 0, view, view);
}

const struct cli_command cli_command_view = {
    .name = "view",
    .summary = "browse a recording of any size, from the whole run down to one instruction",
    .operands = "[INPUT]",
    .description =
        "Opens the page of 'retread report' in a browser, backed by the recording itself: zooming decodes "
        "what\n"
        "is in view, down to every call and its instructions. It prints the page's address, and serves it\n"
        "until it is interrupted. It listens on 127.0.0.1 only, and answers only requests that have the "
        "random\n"
        "key in that address. The browser is $BROWSER, or else the one that xdg-open chooses.",
    .examples =
        "retread view\n"
        "retread view crash.data\n"
        "retread view --port 8080 --no-open    # elsewhere: ssh -L 8080:127.0.0.1:8080 THIS-MACHINE\n",
    .options = { options, cli_source_folder_options, cli_decode_options, cli_input_options },
    .run = run,
};
