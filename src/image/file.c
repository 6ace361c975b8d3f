#include "image/file.h"

#include "base/error.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

/* The file is opened again later, when the program may be in another folder. */
static char *absolute_path(const char *path)
{
    return path[0] == '/' ? strdup(path) : realpath(path, NULL);
}

enum retread_status rt_file_init(struct rt_file *file, const char *name, int fd, struct retread_error *error)
{
    *file = (struct rt_file){ .name = strdup(name), .fd = -1 };
    if (!file->name)
        return rt_fail_memory(error);
    /* Merely opening a FIFO or a device can block or have effects, so look first. */
    if (fd < 0 ? stat(name, &file->identity) : fstat(fd, &file->identity))
        return rt_fail_errno(error, "cannot open %s", name);
    if (!S_ISREG(file->identity.st_mode))
        return rt_fail(error, RETREAD_ERR_FORMAT, "%s is not a regular file", name);

    if (fd >= 0)
        file->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    else if (faccessat(AT_FDCWD, name, R_OK, AT_EACCESS) == 0)
        file->path = absolute_path(name);
    return file->path || file->fd >= 0 ? RETREAD_OK : rt_fail_errno(error, "cannot open %s", name);
}

void rt_file_release(struct rt_file *file)
{
    rt_close_at(&file->fd);
    free(file->name);
    free(file->path);
}

static bool is_unchanged(const struct rt_file *file, const struct stat *now)
{
    const struct stat *then = &file->identity;
    if (!file->path)
        return now->st_size >= then->st_size;
    return now->st_dev == then->st_dev && now->st_ino == then->st_ino && now->st_size == then->st_size &&
           now->st_mtim.tv_sec == then->st_mtim.tv_sec && now->st_mtim.tv_nsec == then->st_mtim.tv_nsec;
}

static enum retread_status fail_changed(const struct rt_file *file, struct retread_error *error)
{
    return rt_fail(error, RETREAD_ERR_MISMATCH, "%s changed while it was in use: try again", file->name);
}

/* The caller closes *fd, even after a failure. */
static enum retread_status reopen(const struct rt_file *file, int *fd, struct retread_error *error)
{
    struct stat now;
    *fd = file->path ? open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
                     : fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    if (*fd < 0 || fstat(*fd, &now))
        return rt_fail_errno(error, "cannot open %s", file->name);
    return is_unchanged(file, &now) ? RETREAD_OK : fail_changed(file, error);
}

enum retread_status rt_file_read(const struct rt_file *file, uint64_t offset, void *buffer, size_t size,
                                 struct retread_error *error)
{
    RT_AUTO_CLOSE int fd = -1;
    RT_TRY(reopen(file, &fd, error));
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(fd, (char *)buffer + done, size - done, offset + done);
        if (count == 0)
            return fail_changed(file, error);
        if (count < 0 && errno != EINTR)
            return rt_fail_errno(error, "cannot read %s", file->name);
        done += RT_MAX(count, 0);
    }
    return RETREAD_OK;
}

enum retread_status rt_file_map(const struct rt_file *file, uint64_t offset, size_t size, bool writable,
                                uint8_t **bytes, struct retread_error *error)
{
    RT_AUTO_CLOSE int fd = -1;
    RT_TRY(reopen(file, &fd, error));
    size_t lead = offset % getpagesize();
    uint8_t *pages = mmap(NULL, lead + size, PROT_READ | (writable ? PROT_WRITE : 0),
                          MAP_PRIVATE | MAP_NORESERVE, fd, offset - lead);
    if (pages == MAP_FAILED)
        return rt_fail_errno(error, "cannot map %s", file->name);
    *bytes = pages + lead;
    return RETREAD_OK;
}

void rt_file_unmap(uint8_t *bytes, size_t size)
{
    size_t lead = (uintptr_t)bytes % getpagesize();
    munmap(bytes - lead, lead + size);
}
