#include "record/destination.h"

#include "base/error.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/* As private as perf makes it: a trace tells much about the program's data. */
enum { FILE_MODE = 0600, MOST_PARTIAL_FILES = 10000 };

static bool create(struct rt_destination *destination, int flags)
{
    destination->fd = open(destination->working_path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, FILE_MODE);
    destination->created = destination->fd >= 0;
    return destination->created;
}

/* The path may be a link to a file that is not there yet. */
static bool create_new(struct rt_destination *destination)
{
    struct stat link;
    if (lstat(destination->path, &link) || !S_ISLNK(link.st_mode))
        return create(destination, O_EXCL);
    if (create(destination, 0) && realpath(destination->working_path, destination->path))
        strcpy(destination->working_path, destination->path);
    return destination->created;
}

/* What an earlier kill left is a recording too. */
static bool create_beside(struct rt_destination *destination)
{
    for (int number = 0; number < MOST_PARTIAL_FILES; number++) {
        snprintf(destination->working_path, sizeof destination->working_path, "%s.partial%.0d",
                 destination->path, number);
        if (create(destination, O_EXCL) || errno != EEXIST)
            break;
    }
    return destination->created;
}

static bool open_existing(struct rt_destination *destination, const char *path, const struct stat *old)
{
    if (!S_ISREG(old->st_mode) || !old->st_size) {
        destination->fd = open(path, O_WRONLY | O_CLOEXEC | O_NONBLOCK);
        return destination->fd >= 0;
    }
    if (eaccess(path, W_OK) || !realpath(path, destination->path) || !create_beside(destination))
        return false;
    fchmod(destination->fd, old->st_mode & 0777);
    return true;
}

enum retread_status rt_destination_open(struct rt_destination *destination, const char *path, bool folder,
                                        struct retread_error *error)
{
    struct stat old;
    bool exists = !stat(path, &old);

    *destination = (struct rt_destination){ .fd = -1 };
    if (!strcmp(path, "-") || (exists && (S_ISFIFO(old.st_mode) || S_ISSOCK(old.st_mode))))
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED, "cannot record into a pipe (%s): give -o a file",
                       path);
    if (strlen(path) >= sizeof destination->path)
        return rt_fail(error, RETREAD_ERR_LIMIT, "the output's path is too long");
    if (exists && folder)
        return rt_fail(error, RETREAD_ERR_IO,
                       "%s exists, and a kernel trace is a new folder: give -o another name", path);
    strcpy(destination->path, path);
    strcpy(destination->working_path, path);
    if (folder || (exists ? open_existing(destination, path, &old) : create_new(destination)))
        return RETREAD_OK;
    return rt_fail_errno(error, "cannot write %s", destination->working_path);
}

static void say_what_is_left(const struct rt_destination *destination, struct retread_error *error)
{
    size_t length = strlen(error->message);
    bool beside = strcmp(destination->path, destination->working_path) != 0;
    snprintf(error->message + length, sizeof error->message - length, "; what was recorded is in %.400s%s",
             destination->working_path, beside ? ", and the earlier recording is as it was" : "");
}

enum retread_status rt_destination_close(struct rt_destination *destination, enum retread_status status,
                                         struct retread_error *error)
{
    if (destination->fd >= 0 && close(destination->fd) && status == RETREAD_OK)
        status = rt_fail_errno(error, "cannot write %s", destination->working_path);
    if (!destination->created)
        return status;
    if (status == RETREAD_OK && rename(destination->working_path, destination->path))
        status = rt_fail_errno(error, "cannot replace %s", destination->path);
    if (status != RETREAD_OK && !destination->has_trace)
        unlink(destination->working_path);
    else if (status != RETREAD_OK && error)
        say_what_is_left(destination, error);
    return status;
}
