#include "record/process.h"

#include "base/error.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

static bool can_run(const char *path)
{
    struct stat file;
    if (stat(path, &file) || eaccess(path, X_OK))
        return false;
    errno = EISDIR;
    return !S_ISDIR(file.st_mode);
}

bool rt_find_program(const char *name, char path[static PATH_MAX])
{
    const char *folder = getenv("PATH");
    int cause = ENOENT;

    if (strchr(name, '/')) {
        errno = ENAMETOOLONG;
        return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX && can_run(path);
    }
    for (folder = folder ? folder : "/usr/local/bin:/usr/bin:/bin";; folder++) {
        int length = (int)strcspn(folder, ":");
        if (snprintf(path, PATH_MAX, "%.*s%s/%s", length, folder, length ? "" : ".", name) < PATH_MAX) {
            if (can_run(path))
                return true;
            if (errno == EACCES && !access(path, F_OK))
                cause = EACCES;
        }
        folder += length;
        if (!*folder)
            break;
    }
    errno = cause;
    return false;
}

enum retread_status rt_find_command(const char *name, char path[static PATH_MAX], struct retread_error *error)
{
    if (rt_find_program(name, path))
        return RETREAD_OK;
    if (errno == ENOENT && !strchr(name, '/'))
        return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                       "cannot run %s: command not found in PATH; for a file in this folder, write ./%s",
                       name, name);
    return rt_fail_errno(error, "cannot run %s", name);
}

/*
 * The child sends a byte when it is ready, and waits for one. If it then cannot run the program, it sends the
 * errno back.
 */
enum retread_status rt_start_held_command(const struct rt_held_command *command, pid_t *child, int *gate,
                                          struct retread_error *error)
{
    enum { CANNOT_RUN = 127 };
    const char *program = command->program;
    int ends[2];
    char byte;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return rt_fail_errno(error, "cannot start %s", program);
    RT_AUTO_CLOSE int child_end = ends[1];
    *gate = ends[0];
    *child = fork();
    if (*child < 0)
        return rt_fail_errno(error, "cannot start %s", program);
    if (*child) {
        close(child_end);
        child_end = -1;
        (void)!TEMP_FAILURE_RETRY(read(*gate, &byte, 1));
        return RETREAD_OK;
    }

    close(*gate);
    if (command->name)
        prctl(PR_SET_NAME, command->name);
    /* Under Yama, only an ancestor may attach with ptrace unless the child allows it. The keeper is a
     * sibling. */
    prctl(PR_SET_PTRACER, getppid());
    if (send(child_end, "", 1, MSG_NOSIGNAL) == 1 && TEMP_FAILURE_RETRY(read(child_end, &byte, 1)) == 1) {
        prctl(PR_SET_PTRACER, 0);
        execvpe(program, command->arguments, command->environment);
        send(child_end, &errno, sizeof errno, MSG_NOSIGNAL);
    }
    _exit(CANNOT_RUN);
}

enum retread_status rt_start_held(const char *program, char *const *command, pid_t *child, int *gate,
                                  struct retread_error *error)
{
    return rt_start_held_command(&(struct rt_held_command){ program, command, environ }, child, gate, error);
}

enum retread_status rt_release_held(const char *program, int gate, struct retread_error *error)
{
    int cause;
    if (send(gate, "", 1, MSG_NOSIGNAL) < 0 || TEMP_FAILURE_RETRY(read(gate, &cause, sizeof cause)) <= 0)
        return RETREAD_OK;
    errno = cause;
    return rt_fail_errno(error, "cannot run %s", program);
}

int rt_wait_for(pid_t child)
{
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return status;
}

bool rt_program_version(const char *path, char *line, size_t capacity)
{
    char *arguments[] = { (char *)path, "--version", NULL };
    RT_AUTO_CLOSE int output = memfd_create("version", MFD_CLOEXEC);
    posix_spawn_file_actions_t actions;
    pid_t child;

    *line = '\0';
    if (output < 0 || posix_spawn_file_actions_init(&actions))
        return false;
    bool started = !posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) &&
                   !posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO) &&
                   !posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) &&
                   !posix_spawn(&child, path, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (!started)
        return false;

    int status = rt_wait_for(child);
    ssize_t size = pread(output, line, capacity - 1, 0);
    line[RT_MAX(size, 0)] = '\0';
    line[strcspn(line, "\r\n")] = '\0';
    return !status && *line;
}
