/* Whether the software recorder can work on this machine, and with this program. */
#include "record/software/check.h"

#include "base/error.h"
#include "base/util.h"
#include "record/process.h"
#include "record/software/preemptions.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>

/* The child waits at its gate, and never runs the program. */
static enum retread_status try_ptrace(struct retread_error *finding)
{
    pid_t child = 0;
    int gate = -1;
    enum retread_status status = rt_start_held("true", (char *[]){ "true", NULL }, &child, &gate, finding);

    if (status == RETREAD_OK && ptrace(PTRACE_SEIZE, child, NULL, NULL))
        status = rt_fail(finding, RETREAD_ERR_PERMISSION,
                         "ptrace is refused (%s), which it needs for a moment at each exec; set the sysctl "
                         "kernel.yama.ptrace_scope to at most 1, or allow ptrace in the container",
                         strerror(errno));
    if (child > 0) {
        kill(child, SIGKILL);
        rt_wait_for(child);
    }
    rt_close_at(&gate);
    return status;
}

enum retread_status rt_check_proc(struct retread_error *error)
{
    char pid[16] = "";

    if (readlink("/proc/self", pid, sizeof pid - 1) > 0 && strtol(pid, NULL, 10) == getpid())
        return RETREAD_OK;
    return rt_fail(
        error, RETREAD_ERR_UNSUPPORTED,
        "/proc is missing, or is that of another PID namespace, and the emulator finds a program's code "
        "there; mount it, as 'unshare --mount-proc' does");
}

enum retread_status rt_check_software(struct retread_error *finding)
{
    RT_TRY(rt_check_proc(finding));
    RT_TRY(try_ptrace(finding));
    return rt_fail(
        finding, RETREAD_OK, "built in%s",
        rt_preemptions_are_allowed() ? "" : "; it cannot show preemption, since perf events are refused");
}

/* The kernel's limits. */
enum { SCRIPT_LINE = 256, MOST_INTERPRETERS = 5 };

/* `name` is for messages. `start` gets the file's first bytes, with zeros after them. */
static enum retread_status read_start(const char *path, const char *name, char start[static SCRIPT_LINE],
                                      bool *is_text, struct retread_error *error)
{
    if (eaccess(path, X_OK))
        return rt_fail_errno(error, "cannot run %s", name);
    RT_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 && errno == EACCES)
        return rt_fail(error, RETREAD_ERR_PERMISSION, "cannot run %s: the emulator must be able to read it",
                       name);
    memset(start, 0, SCRIPT_LINE);
    ssize_t size = fd < 0 ? -1 : read(fd, start, SCRIPT_LINE - 1);
    *is_text = size == (ssize_t)strlen(start);
    return size < 0 ? rt_fail_errno(error, "cannot run %s", name) : RETREAD_OK;
}

/* As with execvp(), text that names no interpreter goes to the shell. */
static enum retread_status check_format(const char *start, bool is_for_shell, const char *name,
                                        struct retread_error *error)
{
    Elf64_Ehdr header;

    memcpy(&header, start, sizeof header);
    if (is_for_shell)
        return RETREAD_OK;
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || (header.e_type != ET_EXEC && header.e_type != ET_DYN))
        return rt_fail(
            error, RETREAD_ERR_FORMAT,
            "cannot run %s: it is neither an ELF program nor a script that starts with #!; put its "
            "interpreter before it",
            name);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_X86_64)
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "cannot run %s: the emulator records only x86-64 programs", name);
    return RETREAD_OK;
}

enum retread_status rt_check_program(const char *program, struct retread_error *error)
{
    char start[SCRIPT_LINE], interpreter[SCRIPT_LINE], name[PATH_MAX + 2 * SCRIPT_LINE];
    const char *path = program;
    bool is_text = false;

    snprintf(name, sizeof name, "%s", program);
    for (int depth = 0; depth <= MOST_INTERPRETERS; depth++) {
        RT_TRY(read_start(path, name, start, &is_text, error));
        const char *word = start + 2 + strspn(start + 2, " \t");
        int length = (int)strcspn(word, " \t\n");
        if (strncmp(start, "#!", 2) != 0 || !length)
            return check_format(start, is_text && !depth, name, error);
        snprintf(interpreter, sizeof interpreter, "%.*s", length, word);
        snprintf(name, sizeof name, "%s, the interpreter of %s%s", interpreter, program,
                 strchr(interpreter, '\r') ? " (whose CRLF line ends must be LF)" : "");
        path = interpreter;
    }
    errno = ELOOP;
    return rt_fail_errno(error, "cannot run %s", program);
}
