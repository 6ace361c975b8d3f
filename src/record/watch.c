#include <retread/watch.h>

#include "base/error.h"
#include "base/util.h"
#include "probe/user.h"
#include "record/attach/watcher.h"
#include "record/process.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>

enum { LARGEST_STACK = 256 << 20 };

struct retread_watch {
    struct retread_watch_options options;
    char program[PATH_MAX];
    pid_t child;
    int gate, child_fd;
    int declined; /* an eventfd, signalled when the command is to be left running */
    struct retread_image *image;
    struct retread_unwinder *unwinder;
    struct rt_watcher *watcher;
};

static enum retread_status unwind_hit(void *context, const struct rt_hit *taken, struct retread_error *error)
{
    struct retread_watch *watch = context;
    struct retread_unwind_registers registers =
        retread_unwind_registers_of_perf(RT_HIT_REGISTER_MASK, taken->registers);
    struct retread_hit hit = { taken->pid, taken->tid, taken->thread_name, taken->time, taken->number };

    RT_TRY(retread_unwind(watch->unwinder, taken->view, &registers, taken->stack, taken->stack_size,
                          &hit.stack, error));
    if (watch->options.on_hit(watch->options.context, &hit))
        return RETREAD_OK;
    if (watch->options.flags & RETREAD_WATCH_LEAVE_RUNNING)
        eventfd_write(watch->declined, 1);
    return RETREAD_END;
}

static enum retread_status start(struct retread_watch *watch, const struct retread_watch_options *given,
                                 struct retread_error *error)
{
    struct retread_watch_options *options = &watch->options;

    RT_TRY(rt_copy_options(options, sizeof *options, given, error));
    RT_REQUIRE(options->probe && options->command && options->command[0] && options->on_hit, error);
    RT_REQUIRE(!(options->flags & ~(RETREAD_WATCH_UPROBE | RETREAD_WATCH_LEAVE_RUNNING)), error);
    RT_TRY(rt_find_command(options->command[0], watch->program, error));
    RT_TRY(rt_probe_check_kernel_place(options->probe, watch->program, error));
    RT_TRY(rt_live_image_create(&watch->image, error));
    RT_TRY(retread_unwinder_create(watch->image, &watch->unwinder, error));
    RT_TRY(rt_start_held(watch->program, options->command, &watch->child, &watch->gate, error));
    watch->child_fd = (int)syscall(SYS_pidfd_open, watch->child, 0);
    if (watch->child_fd < 0)
        return rt_fail_errno(error, "cannot watch %s, which needs Linux 5.3", watch->program);
    watch->declined = eventfd(0, EFD_CLOEXEC);
    if (watch->declined < 0)
        return rt_fail_errno(error, "cannot watch %s", watch->program);

    struct rt_watcher_options how = {
        .pid = watch->child,
        .starting = true,
        .program = watch->program,
        .probe = options->probe,
        .use_uprobe = options->flags & RETREAD_WATCH_UPROBE,
        .skip = options->skip,
        .count = options->count,
        .stack_limit = LARGEST_STACK,
        .image = watch->image,
        .handle = unwind_hit,
        .context = watch,
    };
    RT_TRY(rt_watcher_start(&how, &watch->watcher, error));
    return rt_release_held(watch->program, watch->gate, error);
}

static enum retread_status destroy(struct retread_watch *watch, struct retread_watch_summary *summary,
                                   struct retread_error *error)
{
    struct rt_hit_counts counts = { 0 };
    enum retread_status status =
        watch->watcher ? rt_watcher_finish(watch->watcher, &counts, error) : RETREAD_OK;

    shutdown(watch->gate, SHUT_RDWR);
    *summary = (struct retread_watch_summary){ watch->child > 0 ? rt_wait_for(watch->child) : 0,
                                               counts.placed, counts.hits, counts.lost };
    rt_close_at(&watch->gate);
    rt_close_at(&watch->child_fd);
    rt_close_at(&watch->declined);
    retread_unwinder_destroy(watch->unwinder);
    retread_image_destroy(watch->image);
    free(watch);
    return status == RETREAD_END ? RETREAD_OK : status;
}

enum retread_status retread_watch_start(const struct retread_watch_options *options,
                                        struct retread_watch **watch, struct retread_error *error)
{
    RT_REQUIRE(options && watch, error);
    struct retread_watch *started = malloc(sizeof *started);
    if (!started)
        return rt_fail_memory(error);
    *started = (struct retread_watch){ .gate = -1, .child_fd = -1, .declined = -1 };

    enum retread_status status = start(started, options, error);
    if (status == RETREAD_OK)
        *watch = started;
    else
        destroy(started, &(struct retread_watch_summary){ 0 }, NULL);
    return status;
}

int32_t retread_watch_pid(const struct retread_watch *watch)
{
    return watch ? watch->child : 0;
}

enum retread_status retread_watch_finish(struct retread_watch *watch, struct retread_watch_summary *summary,
                                         struct retread_error *error)
{
    RT_REQUIRE(watch && summary, error);
    struct pollfd ends[] = { { watch->child_fd, POLLIN }, { watch->declined, POLLIN } };
    TEMP_FAILURE_RETRY(poll(ends, RT_COUNT(ends), -1));
    if (!ends[0].revents && ends[1].revents)
        watch->child = 0;
    return destroy(watch, summary, error);
}
