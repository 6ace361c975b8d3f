#include "base/error.h"
#include "image/finder.h"
#include "probe/user.h"
#include "record/attach/watcher_private.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

static enum retread_status find_vdso(void *context, enum retread_file_role role, const char *path,
                                     const uint8_t *build_id, size_t build_id_size,
                                     struct retread_section **section, struct retread_error *error)
{
    (void)context, (void)build_id, (void)build_id_size, (void)error;
    return role == RETREAD_FILE_CODE && strcmp(path, "[vdso]") == 0 ? rt_open_own_vdso(section)
                                                                    : RETREAD_ERR_NOT_FOUND;
}

enum retread_status rt_live_image_create(struct retread_image **image, struct retread_error *error)
{
    struct retread_image_options options = { .size = sizeof options, .find = find_vdso };
    return retread_image_create(&options, image, error);
}

void rt_watcher_attached(struct rt_watcher *watcher)
{
    watcher->attached = true;
    sem_post(&watcher->attach_ended);
}

/*
 * A process in another mount namespace, or under chroot, has other files at its paths than we have. Leaves
 * *binary NULL if the path leads to the same file, or if the process's own cannot be opened.
 */
static enum retread_status open_through_process(struct rt_watcher *watcher, int32_t pid, const char *path,
                                                const struct retread_mapping *mapping,
                                                struct retread_binary **binary, struct retread_error *error)
{
    char rooted[PATH_MAX + 32], mapped[64];
    struct retread_section *file;

    snprintf(rooted, sizeof rooted, "/proc/%d/root%s", pid, path);
    snprintf(mapped, sizeof mapped, "/proc/%d/map_files/%lx-%lx", pid, mapping->start, mapping->end);
    if (*path != '/' || rt_is_anonymous(path) || rt_is_same_file(rooted, path))
        return RETREAD_OK;

    /* Only root may follow the links of map_files, which lead to a deleted file too. */
    const char *way = access(mapped, R_OK) ? rooted : mapped;
    struct stat status;
    if (stat(way, &status) || !S_ISREG(status.st_mode))
        return RETREAD_OK;
    uint64_t *known = rt_map_insert(&watcher->binary_of_file, rt_hash(status.st_dev) ^ status.st_ino);
    if (!known)
        return rt_fail_memory(error);
    *binary = (struct retread_binary *)*known;
    RT_AUTO_CLOSE int fd = *binary ? -1 : open(way, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return RETREAD_OK;
    RT_TRY(retread_section_open_fd(fd, rooted, NULL, &file, error));
    enum retread_status added = retread_image_add_binary(watcher->options.image, path, file, binary, error);
    retread_section_release(file);
    *known = (uintptr_t)*binary;
    return added;
}

enum retread_status rt_watcher_map(struct rt_watcher *watcher, int32_t pid, int32_t tid, const char *path,
                                   struct retread_mapping *mapping, struct retread_error *error)
{
    struct retread_image *image = watcher->options.image;
    const uint64_t key[] = { pid, mapping->start, rt_hash_bytes(path, strlen(path)) };
    uint64_t *known = rt_map_insert(&watcher->binary_of_mapping, rt_hash_bytes(key, sizeof key));

    if (!known)
        return rt_fail_memory(error);
    mapping->binary = (struct retread_binary *)*known;
    if (!mapping->binary)
        RT_TRY(open_through_process(watcher, tid, path, mapping, &mapping->binary, error));
    if (!mapping->binary)
        RT_TRY(retread_image_binary(image, path, NULL, 0, &mapping->binary, error));
    *known = (uintptr_t)mapping->binary;
    return retread_image_map(image, pid, ++watcher->sequence, mapping, error);
}

static void *watch(void *argument)
{
    struct rt_watcher *watcher = argument;
    const struct retread_probe *probe = watcher->options.probe;

    if (probe && (rt_probe_is_kernel(probe) || watcher->options.use_uprobe))
        watcher->status = rt_watch_by_sampling(watcher, &watcher->error);
    else
        watcher->status = rt_watch_by_ptrace(watcher, &watcher->error);
    watcher->over = true;
    if (!watcher->attached)
        sem_post(&watcher->attach_ended);
    return NULL;
}

static enum retread_status check(const struct rt_watcher_options *options, struct retread_error *error)
{
    const struct retread_probe *probe = options->probe;

    if (options->use_uprobe && !(probe && rt_probe_is_user(probe)))
        return rt_fail(error, RETREAD_ERR_ARGUMENT, "a uprobe needs a place in a file: write FILE:SYMBOL");
    if (options->value_count && probe && rt_probe_is_kernel(probe))
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "on hardware, --values cannot be used with a kernel probe: trigger on the program's "
                       "side, as in libc.so.6:read");
    if (retread_probe_signal(probe) == SIGKILL)
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "SIGKILL ends a program before it can be looked at: choose another signal");
    return RETREAD_OK;
}

static void destroy(struct rt_watcher *watcher)
{
    rt_close_at(&watcher->stop[0]);
    rt_close_at(&watcher->stop[1]);
    sem_destroy(&watcher->attach_ended);
    rt_map_release(&watcher->binary_of_mapping);
    rt_map_release(&watcher->binary_of_file);
    free(watcher);
}

/* The thread blocks every signal, so that the caller's handlers run where the caller expects. */
static int start_thread(struct rt_watcher *watcher)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int number = pthread_create(&watcher->thread, NULL, watch, watcher);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return number;
}

enum retread_status rt_watcher_start(const struct rt_watcher_options *options, struct rt_watcher **watcher,
                                     struct retread_error *error)
{
    RT_TRY(check(options, error));
    struct rt_watcher *made = malloc(sizeof *made);
    if (!made)
        return rt_fail_memory(error);
    *made = (struct rt_watcher){ .options = *options, .stop = { -1, -1 } };
    sem_init(&made->attach_ended, 0, 0);

    int number = pipe2(made->stop, O_CLOEXEC) == 0 ? start_thread(made) : errno;
    if (number) {
        destroy(made);
        errno = number;
        return rt_fail_errno(error, "cannot start a thread to watch the probe");
    }
    while (sem_wait(&made->attach_ended) != 0)
        continue;
    if (!made->attached)
        return rt_watcher_finish(made, &(struct rt_hit_counts){ 0 }, error);
    *watcher = made;
    return RETREAD_OK;
}

bool rt_watcher_is_over(const struct rt_watcher *watcher)
{
    return watcher && watcher->over;
}

enum retread_status rt_watcher_finish(struct rt_watcher *watcher, struct rt_hit_counts *counts,
                                      struct retread_error *error)
{
    (void)!write(watcher->stop[1], "", 1);
    pthread_join(watcher->thread, NULL);

    enum retread_status status = watcher->status;
    if (status != RETREAD_OK && error)
        *error = watcher->error;
    *counts = watcher->counts;
    destroy(watcher);
    return status;
}
