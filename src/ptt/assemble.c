/* Runs yasm on files that exist only in memory, and takes the labels from its map. */
#include "base/error.h"
#include "base/text.h"
#include "base/util.h"
#include "ptt/compiler.h"

#include <errno.h>
#include <libgen.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* A few lines of source can ask for endless work. */
enum { MOST_SECONDS = 30, MOST_GIB = 4 };

enum channel { SOURCE, MESSAGES, CODE, LISTING, MAP, CHANNELS };

struct assembly {
    struct rt_compiler *compiler;
    struct retread_error *error;
    const char *program;
    int fds[CHANNELS];
    uint64_t code_end; /* by the map */
    struct rt_ptt_file scratch;
};

static enum retread_status write_source(struct assembly *assembly)
{
    static const char map_request[] = "\n[map all]\n";
    struct rt_compiler *compiler = assembly->compiler;
    struct rt_ptt_file *text = &assembly->scratch;

    for (struct rt_scanner lines = compiler->scanner; rt_scan_line(&lines);) {
        rt_ptt_append(compiler, text, lines.at, lines.end - lines.at);
        rt_ptt_append(compiler, text, "\n", 1);
    }
    rt_ptt_append(compiler, text, map_request, strlen(map_request));
    RT_TRY(compiler->scanner.status);
    if (pwrite(assembly->fds[SOURCE], text->content.items, text->content.count, 0) !=
        (ssize_t)text->content.count)
        return rt_fail_errno(assembly->error, "cannot pass %s to %s", compiler->scanner.path,
                             assembly->program);
    return RETREAD_OK;
}

static int spawn(const struct assembly *assembly, char *include_folder, pid_t *child)
{
    char paths[CHANNELS][32], map_option[48];
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure)
        return failure;

    const int *fds = assembly->fds;
    const int moves[][2] = { { fds[SOURCE], STDIN_FILENO },    { fds[MESSAGES], STDOUT_FILENO },
                             { fds[MESSAGES], STDERR_FILENO }, { fds[CODE], fds[CODE] },
                             { fds[LISTING], fds[LISTING] },   { fds[MAP], fds[MAP] } };
    for (size_t i = 0; i < RT_COUNT(moves) && !failure; i++)
        failure = posix_spawn_file_actions_adddup2(&actions, moves[i][0], moves[i][1]);
    for (int channel = CODE; channel < CHANNELS; channel++)
        snprintf(paths[channel], sizeof paths[channel], "/proc/self/fd/%d", fds[channel]);
    snprintf(map_option, sizeof map_option, "--mapfile=%s", paths[MAP]);

    /* clang-format off */
    char *arguments[] = { (char *)assembly->program, "-f", "bin", "-o", paths[CODE], "-L", "nasm",
                          "-l", paths[LISTING], map_option, include_folder, "-", NULL };
    /* clang-format on */
    if (!failure)
        failure = posix_spawnp(child, assembly->program, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static void limit(pid_t child)
{
    prlimit(child, RLIMIT_CPU, &(struct rlimit){ MOST_SECONDS, MOST_SECONDS }, NULL);
    prlimit(child, RLIMIT_FSIZE, &(struct rlimit){ RT_PTT_LARGEST_FILE, RT_PTT_LARGEST_FILE }, NULL);
    prlimit(child, RLIMIT_AS, &(struct rlimit){ (rlim_t)MOST_GIB << 30, (rlim_t)MOST_GIB << 30 }, NULL);
    prlimit(child, RLIMIT_CORE, &(struct rlimit){ 0, 0 }, NULL);
}

static enum retread_status run(struct assembly *assembly, int *wait_status)
{
    RT_AUTO_FREE char *path = strdup(assembly->compiler->scanner.path);
    char *include_folder;
    pid_t child;

    if (!path || asprintf(&include_folder, "-I%s/", dirname(path)) < 0)
        return rt_fail_memory(assembly->error);
    int failure = spawn(assembly, include_folder, &child);
    free(include_folder);
    errno = failure;
    if (failure)
        return rt_fail(assembly->error, RETREAD_ERR_TOOL, "cannot run %s, which assembles the code: %m%s",
                       assembly->program, failure == ENOENT ? "; install the package yasm" : "");
    limit(child);
    if (TEMP_FAILURE_RETRY(waitpid(child, wait_status, 0)) < 0)
        return rt_fail_errno(assembly->error, "cannot wait for %s", assembly->program);
    return RETREAD_OK;
}

static enum retread_status collect(struct assembly *assembly, enum channel channel, struct rt_ptt_file *file)
{
    file->content.count = 0;
    lseek(assembly->fds[channel], 0, SEEK_SET);
    return rt_ptt_read(file, assembly->fds[channel], "the assembler's output", assembly->error);
}

/* Of its standard input yasm says "-:LINE: error: CAUSE", with no column. Gives 0 for any other message. */
static size_t take_line_number(char **message)
{
    return strncmp(*message, "-:", 2) != 0 ? 0 : strtoul(*message + 2, message, 10);
}

static bool keep_warning(struct rt_compiler *compiler, char *message)
{
    struct retread_compilation *result = compiler->result;
    size_t line_number = take_line_number(&message);
    char text[1024];

    if (line_number)
        snprintf(text, sizeof text, "%s:%zu%s", compiler->scanner.path, line_number, message);
    else
        snprintf(text, sizeof text, "%s", message);
    const char *kept = rt_arena_text(&result->names, text, strlen(text));
    return kept && RT_PUSH(&result->warnings, kept);
}

static enum retread_status explain_failure(struct assembly *assembly, int wait_status)
{
    struct rt_scanner *scanner = &assembly->compiler->scanner;
    if (WIFSIGNALED(wait_status))
        return rt_fail(assembly->error, RETREAD_ERR_TOOL,
                       "%s: %s died of signal %d; it may take %d seconds and write %d MiB: check the counts "
                       "of 'times' and '%%rep', and the sections' addresses",
                       scanner->path, assembly->program, WTERMSIG(wait_status), MOST_SECONDS,
                       RT_PTT_LARGEST_FILE >> 20);

    RT_TRY(collect(assembly, MESSAGES, &assembly->scratch));
    char *rest = assembly->scratch.content.items, *message;
    do
        message = strsep(&rest, "\n");
    while (rest && *rest && strstr(message, ": warning: "));
    char *cause = message;
    size_t line_number = take_line_number(&cause);
    if (!line_number)
        return rt_fail(assembly->error, RETREAD_ERR_TOOL, "%s: %s failed: %s", scanner->path,
                       assembly->program, message);

    while (scanner->line_number < line_number && rt_scan_line(scanner))
        continue;
    const char *after_severity = strstr(cause, "error: ");
    rt_scan_fail(scanner, rt_scan_place(scanner), "cannot assemble: %s",
                 after_severity ? after_severity + strlen("error: ") : cause);
    return scanner->status;
}

/* A number alone is the origin. A section's row starts with five, and a label's with one or two. */
static bool read_map_row(struct assembly *assembly, char *row)
{
    static const char digits[] = "0123456789ABCDEF";
    enum { VSTART, START = 2, STOP, LENGTH, SECTION_NUMBERS };
    struct retread_compilation *result = assembly->compiler->result;
    uint64_t numbers[SECTION_NUMBERS];
    size_t count = 0;

    if (*row && !row[strspn(row, digits)])
        result->files[RETREAD_COMPILED_CODE].view.address = strtoull(row, NULL, 16);
    while (count < SECTION_NUMBERS && *row != ' ' && row[strspn(row, digits)] == ' ') {
        numbers[count++] = strtoull(row, &row, 16);
        row += strspn(row, " ");
    }
    const char *last_space = strrchr(row, ' '), *name = last_space ? last_space + 1 : row;
    if (count == SECTION_NUMBERS && numbers[LENGTH] && rt_starts_with(row, "progbits"))
        assembly->code_end = RT_MAX(assembly->code_end, numbers[STOP]);
    if (count == SECTION_NUMBERS)
        return rt_label_set_section(&result->labels, name,
                                    (struct rt_ptt_section){ .vstart = numbers[VSTART],
                                                             .start = numbers[START],
                                                             .length = numbers[LENGTH] });
    if (count && *name)
        return rt_label_set(&result->labels, (struct rt_text_span){ name, strlen(name) }, numbers[count - 1]);
    return true;
}

static enum retread_status assemble(struct assembly *assembly)
{
    struct retread_compilation *result = assembly->compiler->result;
    int wait_status = 0;

    for (int channel = 0; channel < CHANNELS; channel++) {
        assembly->fds[channel] = memfd_create("ptt", MFD_CLOEXEC);
        if (assembly->fds[channel] < 0)
            return rt_fail_errno(assembly->error, "cannot make a file for %s", assembly->program);
    }
    RT_TRY(write_source(assembly));
    RT_TRY(run(assembly, &wait_status));
    if (wait_status)
        return explain_failure(assembly, wait_status);

    RT_TRY(collect(assembly, CODE, &result->files[RETREAD_COMPILED_CODE]));
    RT_TRY(collect(assembly, LISTING, &result->files[RETREAD_COMPILED_LISTING]));
    RT_TRY(collect(assembly, MESSAGES, &assembly->scratch));
    for (char *rest = assembly->scratch.content.items; rest && *rest;)
        if (!keep_warning(assembly->compiler, strsep(&rest, "\n")))
            return rt_fail_memory(assembly->error);
    RT_TRY(collect(assembly, MAP, &assembly->scratch));
    for (char *rest = assembly->scratch.content.items; rest;)
        if (!read_map_row(assembly, strsep(&rest, "\n")))
            return rt_fail_memory(assembly->error);

    /* yasm overlooks a failed write. */
    const struct rt_ptt_file *code = &result->files[RETREAD_COMPILED_CODE];
    if (assembly->code_end > code->view.address + code->content.count)
        return rt_fail(
            assembly->error, RETREAD_ERR_LIMIT,
            "%s: the code may span %d MiB: keep each 'start' near 'org', and place sections with 'vstart'",
            assembly->compiler->scanner.path, RT_PTT_LARGEST_FILE >> 20);
    return RETREAD_OK;
}

enum retread_status rt_ptt_assemble(struct rt_compiler *compiler)
{
    struct assembly assembly = {
        .compiler = compiler,
        .error = compiler->scanner.error,
        .program = compiler->options.assembler ? compiler->options.assembler : "yasm",
        .fds = { -1, -1, -1, -1, -1 },
    };
    enum retread_status status = assemble(&assembly);

    for (int channel = 0; channel < CHANNELS; channel++)
        rt_close_at(&assembly.fds[channel]);
    RT_RELEASE(&assembly.scratch.content);
    return status;
}
