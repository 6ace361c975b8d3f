#include <retread/output.h>

#include "base/error.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sys/random.h>
#include <sys/stat.h>

struct retread_output {
    FILE *stream;
    char *path;
    char *temporary; /* NULL when writing in place */
    bool named;      /* whether `temporary` exists yet */
};

void retread_output_discard(struct retread_output *output)
{
    if (!output)
        return;
    if (output->stream && output->stream != stdout)
        fclose(output->stream);
    if (output->named)
        unlink(output->temporary);
    free(output->temporary);
    free(output->path);
    free(output);
}

/* The file has no name until it is whole, so a kill leaves nothing behind. Not all file systems can do that.
 */
static int open_temporary(struct retread_output *output)
{
    RT_AUTO_FREE char *copy = strdup(output->path);
    const char *folder = copy ? dirname(copy) : NULL;
    uint64_t unique;

    if (!folder || getrandom(&unique, sizeof unique, 0) < 0 ||
        asprintf(&output->temporary, "%s/.retread-%016lx", folder, unique) < 0) {
        output->temporary = NULL;
        return -1;
    }
    int fd = access("/proc/self/fd", X_OK) ? -1 : open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    if (fd < 0) {
        fd = open(output->temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
        output->named = fd >= 0;
    }
    return fd;
}

/* Such a name may lead to a regular file, but whoever opened the descriptor goes on using it. Else -1. */
static int descriptor_named(const char *path)
{
    static const char *const folders[] = { "/dev/fd/", "/proc/self/fd/" };

    for (size_t i = 0; i < RT_COUNT(folders); i++) {
        char *end;
        size_t length = strlen(folders[i]);
        long fd = strncmp(path, folders[i], length) ? -1 : strtol(path + length, &end, 10);
        if (fd >= 0 && fd <= INT_MAX && end > path + length && !*end)
            return (int)fd;
    }
    return !strcmp(path, "/dev/stdout") ? STDOUT_FILENO : !strcmp(path, "/dev/stderr") ? STDERR_FILENO : -1;
}

static int open_in_place(const char *path)
{
    int fd = descriptor_named(path);
    return fd >= 0 ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : open(path, O_WRONLY | O_CLOEXEC);
}

static bool open_stream(struct retread_output *output, const char *path)
{
    struct stat old;
    bool exists = !stat(path, &old),
         in_place = exists && (!S_ISREG(old.st_mode) || descriptor_named(path) >= 0);

    output->path = exists && !in_place ? realpath(path, NULL) : strdup(path);
    if (!output->path)
        return false;
    int fd = in_place ? open_in_place(path) : open_temporary(output);
    if (fd < 0)
        return false;
    if (exists && !in_place)
        fchmod(fd, old.st_mode & 0777);
    output->stream = fdopen(fd, "w");
    if (!output->stream)
        close(fd);
    return output->stream;
}

enum retread_status retread_output_open(const char *path, struct retread_output **output,
                                        struct retread_error *error)
{
    RT_REQUIRE(output, error);
    struct retread_output *opened = calloc(1, sizeof *opened);
    if (!opened)
        return rt_fail_memory(error);

    if (!path || !strcmp(path, "-")) {
        opened->stream = stdout;
    } else if (!open_stream(opened, path)) {
        enum retread_status status = rt_fail_errno(error, "cannot write %s", path);
        retread_output_discard(opened);
        return status;
    }
    *output = opened;
    return RETREAD_OK;
}

FILE *retread_output_stream(const struct retread_output *output)
{
    return output ? output->stream : NULL;
}

static bool publish(struct retread_output *output)
{
    if (fflush(output->stream))
        return false;
    if (ferror(output->stream)) {
        errno = errno ? errno : EIO;
        return false;
    }
    if (!output->temporary)
        return true;
    if (!output->named) {
        char link[32];
        snprintf(link, sizeof link, "/proc/self/fd/%d", fileno(output->stream));
        if (linkat(AT_FDCWD, link, AT_FDCWD, output->temporary, AT_SYMLINK_FOLLOW))
            return false;
        output->named = true;
    }
    if (fclose(RT_TAKE(output->stream)) || rename(output->temporary, output->path))
        return false;
    output->named = false;
    return true;
}

enum retread_status retread_output_commit(struct retread_output *output, struct retread_error *error)
{
    RT_REQUIRE(output, error);
    enum retread_status status = RETREAD_OK;
    if (!publish(output))
        status = rt_fail_errno(error, "cannot write %s", output->path ? output->path : "standard output");
    retread_output_discard(output);
    return status;
}
