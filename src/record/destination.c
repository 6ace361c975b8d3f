#include "record/destination.h"

#include "base/error.h"
#include "base/temporary.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

/* As private as perf makes them: a trace tells much about the program's data. */
enum { FILE_MODE = 0600, FOLDER_MODE = 0700 };
enum { MOST_NUMBERED_NAMES = 10000, NAME_SIZE = PATH_MAX + 64 };

/* What `perf record --kcore` writes. */
static const char *const folder_files[RT_DESTINATION_FOLDER_FILES] = { "data", "kcore_dir/kcore",
                                                                       "kcore_dir/kallsyms",
                                                                       "kcore_dir/modules" };

/* False only if another process has the lock. On a file system without locks, publish() still loses nothing.
 */
static bool lock(int fd)
{
    return !flock(fd, LOCK_EX | LOCK_NB) || errno != EWOULDBLOCK;
}

static bool create(struct rt_destination *destination, int flags)
{
    destination->fd = open(destination->working_path, O_RDWR | O_CREAT | O_CLOEXEC | flags, FILE_MODE);
    destination->created = destination->fd >= 0 && lock(destination->fd);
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

/* A partial file that a killed recorder left is a recording too, and is never reused. */
static bool create_partial(struct rt_destination *destination)
{
    for (int number = 0; number < MOST_NUMBERED_NAMES; number++) {
        snprintf(destination->working_path, sizeof destination->working_path, "%s.partial%.0d",
                 destination->path, number);
        if (destination->is_folder ? !mkdir(destination->working_path, FOLDER_MODE)
                                   : create(destination, O_EXCL))
            return true;
        if (errno != EEXIST)
            break;
    }
    return false;
}

static bool open_existing(struct rt_destination *destination, const char *path, const struct stat *old)
{
    struct stat locked;

    if (!S_ISREG(old->st_mode)) {
        destination->is_ours = false;
        destination->fd = open(path, O_WRONLY | O_CLOEXEC | O_NONBLOCK);
        return destination->fd >= 0;
    }
    if (eaccess(path, W_OK) || !realpath(path, destination->path))
        return false;
    /* A program that is running cannot be opened for writing, but it can be replaced. */
    destination->earlier = open(path, (old->st_size ? O_RDONLY : O_RDWR) | O_CLOEXEC);
    if (destination->earlier < 0 || !lock(destination->earlier) || fstat(destination->earlier, &locked))
        return false;
    if (!old->st_size && !locked.st_size) {
        destination->fd = destination->earlier;
        destination->earlier = -1;
        strcpy(destination->working_path, destination->path);
        return true;
    }
    if (!create_partial(destination))
        return false;
    fchmod(destination->fd, old->st_mode & 0777);
    return true;
}

static void close_files(struct rt_destination *destination)
{
    rt_close_at(&destination->fd);
    rt_close_at(&destination->earlier);
    for (size_t i = 1; i < RT_COUNT(folder_files); i++)
        rt_close_at(&destination->folder_files[i]);
}

enum retread_status rt_destination_open(struct rt_destination *destination, const char *path, bool folder,
                                        struct retread_error *error)
{
    struct stat old;
    bool exists = !stat(path, &old);

    *destination = (struct rt_destination){
        .fd = -1, .earlier = -1, .is_folder = folder, .folder_files = { -1, -1, -1, -1 }, .is_ours = true
    };
    if (!strcmp(path, "-") || (exists && (S_ISFIFO(old.st_mode) || S_ISSOCK(old.st_mode))))
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED, "cannot record into a pipe (%s): give -o a file",
                       path);
    if (strlen(path) >= sizeof destination->path)
        return rt_fail(error, RETREAD_ERR_LIMIT, "the output's path is too long");
    if (exists && folder)
        return rt_fail(error, RETREAD_ERR_IO,
                       "%s exists, and a kernel trace is a new folder: give -o another name", path);
    if (!getcwd(destination->start_folder, sizeof destination->start_folder))
        *destination->start_folder = '\0';
    strcpy(destination->path, path);
    strcpy(destination->working_path, path);
    if (folder || (exists ? open_existing(destination, path, &old) : create_new(destination)))
        return RETREAD_OK;

    enum retread_status status =
        errno == EWOULDBLOCK || errno == EEXIST
            ? rt_fail(error, RETREAD_ERR_IO,
                      "another recorder is writing %s: wait for it to end, or give -o another name", path)
            : rt_fail_errno(error, "cannot write %s", destination->working_path);
    close_files(destination);
    return status;
}

static const char *name_in_folder(const struct rt_destination *destination, size_t file,
                                  char name[static NAME_SIZE])
{
    snprintf(name, NAME_SIZE, "%s/%s", destination->working_path, folder_files[file]);
    return name;
}

void rt_destination_open_folder_files(struct rt_destination *destination)
{
    char name[NAME_SIZE];

    if (!destination->is_folder)
        return;
    for (size_t i = 0; i < RT_COUNT(folder_files); i++)
        destination->folder_files[i] =
            open(name_in_folder(destination, i, name), (i ? O_RDONLY : O_RDWR) | O_CLOEXEC);
    destination->fd = destination->folder_files[0];
}

enum retread_status rt_destination_reset(struct rt_destination *destination, struct retread_error *error)
{
    destination->has_trace = false;
    if (destination->is_ours && (ftruncate(destination->fd, 0) || lseek(destination->fd, 0, SEEK_SET)))
        return rt_fail_errno(error, "cannot write %s", destination->working_path);
    return RETREAD_OK;
}

static bool is_file_at(int fd, const char *path)
{
    struct stat ours, named;
    return !fstat(fd, &ours) && !lstat(path, &named) && ours.st_dev == named.st_dev &&
           ours.st_ino == named.st_ino;
}

static bool is_in_place(const struct rt_destination *destination)
{
    char name[NAME_SIZE];

    if (!destination->is_folder)
        return is_file_at(destination->fd, destination->working_path);
    for (size_t i = 0; i < RT_COUNT(folder_files); i++) {
        int fd = destination->folder_files[i];
        if (fd >= 0 && !is_file_at(fd, name_in_folder(destination, i, name)))
            return false;
    }
    return true;
}

/* A failure here shows when the file is created. */
static void create_parents(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
}

static bool copy_content(int from, int to)
{
    enum { STEP = 1 << 30 };
    off_t offset = 0;
    ssize_t count;

    while ((count = TEMP_FAILURE_RETRY(sendfile(to, from, &offset, STEP))) > 0)
        continue;
    return count == 0;
}

static bool copy_folder(const struct rt_destination *destination)
{
    char name[NAME_SIZE];

    for (size_t i = 0; i < RT_COUNT(folder_files); i++) {
        if (destination->folder_files[i] < 0)
            continue;
        name_in_folder(destination, i, name);
        create_parents(name);
        RT_AUTO_CLOSE int copy = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
        if (copy < 0 || !copy_content(destination->folder_files[i], copy))
            return false;
    }
    return true;
}

/* Copies the open files to a new partial file or folder beside `path`. */
static bool copy_to_partial(struct rt_destination *destination)
{
    int original = destination->fd;

    create_parents(destination->path);
    if (destination->is_folder)
        return create_partial(destination) && copy_folder(destination);
    if (create_partial(destination) && copy_content(original, destination->fd)) {
        close(original);
        return true;
    }

    int cause = errno;
    if (destination->fd >= 0)
        unlink(destination->working_path);
    rt_close_at(&destination->fd);
    destination->fd = original;
    errno = cause;
    return false;
}

static bool move_path_into(struct rt_destination *destination, const char *folder, const char *name)
{
    char joined[PATH_MAX];

    errno = ENAMETOOLONG;
    if (snprintf(joined, sizeof joined, "%s/%s", folder, name) >= (int)sizeof joined)
        return false;
    strcpy(destination->path, joined);
    return true;
}

/* The program deleted or moved the recording, perhaps with the folders around it and the current one. */
static bool restore(struct rt_destination *destination)
{
    if (*destination->path != '/' && *destination->start_folder)
        move_path_into(destination, destination->start_folder, destination->path);
    if (copy_to_partial(destination))
        return true;
    destination->is_elsewhere = true;
    return move_path_into(destination, rt_temporary_folder(), basename(destination->path)) &&
           copy_to_partial(destination);
}

static bool rename_unless_taken(const char *from, const char *to)
{
    struct stat taken;

    if (!renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE))
        return true;
    /* NFS, for one, does not know the flag. */
    if (errno != EINVAL && errno != ENOSYS)
        return false;
    errno = EEXIST;
    return lstat(to, &taken) && !rename(from, to);
}

/* Only the file that was there at the start is replaced. One that came since may be another recording. */
static bool publish(struct rt_destination *destination)
{
    size_t length = strlen(destination->path);

    if (!strcmp(destination->working_path, destination->path))
        return true;
    if (is_file_at(destination->earlier, destination->path))
        return !rename(destination->working_path, destination->path);
    for (int number = 1; !rename_unless_taken(destination->working_path, destination->path); number++) {
        if (errno != EEXIST || number == MOST_NUMBERED_NAMES)
            return false;
        snprintf(destination->path + length, sizeof destination->path - length, ".%d", number);
        destination->is_elsewhere = true;
    }
    return true;
}

static void say_what_is_left(const struct rt_destination *destination, struct retread_error *error)
{
    size_t length = strlen(error->message);
    snprintf(error->message + length, sizeof error->message - length, "; what was recorded is in %.400s%s",
             destination->working_path,
             is_file_at(destination->earlier, destination->path) ? ", and the earlier recording is as it was"
                                                                 : "");
}

static uint64_t total_size(const struct rt_destination *destination)
{
    struct stat file;
    uint64_t size = fstat(destination->fd, &file) ? 0 : file.st_size;

    for (size_t i = 1; i < RT_COUNT(folder_files); i++)
        size += fstat(destination->folder_files[i], &file) ? 0 : file.st_size;
    return size;
}

static enum retread_status finish(struct rt_destination *destination, enum retread_status status,
                                  struct retread_error *error)
{
    if (status != RETREAD_OK && !destination->has_trace) {
        if (destination->created && is_in_place(destination))
            unlink(destination->working_path);
        return status;
    }
    if (!is_in_place(destination) && !restore(destination))
        return status
                   ?: rt_fail_errno(error, "the recording was deleted, and cannot be written again as %s",
                                    destination->path);

    /* Some file systems report a failed write only when a descriptor is closed. The lock must stay. */
    int copy = fcntl(destination->fd, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0 && close(copy) && status == RETREAD_OK)
        status = rt_fail_errno(error, "cannot write %s", destination->working_path);
    if (status == RETREAD_OK && !publish(destination))
        status = rt_fail_errno(error, "cannot replace %s", destination->path);
    if (status != RETREAD_OK && error)
        say_what_is_left(destination, error);
    return status;
}

enum retread_status rt_destination_close(struct rt_destination *destination, enum retread_status status,
                                         struct retread_error *error)
{
    if (destination->is_ours)
        status = finish(destination, status, error);
    destination->size = total_size(destination);
    close_files(destination);
    return status;
}
