#include "record/attach/event.h"

#include "base/clock.h"
#include "base/error.h"
#include "probe/kallsyms.h"
#include "record/attach/refusals.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>

#define GROUP "retread"

static enum retread_status refuse(const struct rt_probe_event *event, int number, struct retread_error *error)
{
    return rt_fail_to_attach(event->probe, rt_probe_is_kernel(event->probe) ? RT_KPROBE : RT_UPROBE, number,
                             error);
}

static struct rt_probe_event blank_event(const struct retread_probe *probe)
{
    return (struct rt_probe_event){ probe, .attr = { .size = sizeof(struct perf_event_attr) } };
}

static bool read_number(const char *path, uint64_t *number)
{
    char text[32] = "", *end = text;
    RT_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && read(fd, text, sizeof text - 1) > 0)
        *number = strtoull(text, &end, 10);
    return end != text;
}

/* Adds a line to the definitions in tracefs. Returns 0 or an errno. */
__attribute__((format(printf, 3, 4))) static int tell_tracefs(const struct rt_probe_event *event,
                                                              const char *tracefs, const char *format, ...)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%cprobe_events", tracefs, rt_probe_is_kernel(event->probe) ? 'k' : 'u');
    RT_AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0)
        return errno;
    va_list arguments;
    va_start(arguments, format);
    int written = vdprintf(fd, format, arguments);
    va_end(arguments);
    return written < 0 ? errno : 0;
}

static const char *find_tracefs(void)
{
    if (access("/sys/kernel/tracing/events", F_OK) == 0 || errno == EACCES)
        return "/sys/kernel/tracing";
    return access("/sys/kernel/debug/tracing/events", F_OK) == 0 ? "/sys/kernel/debug/tracing" : NULL;
}

/* Each call adds a place to the one event. */
static enum retread_status define(struct rt_probe_event *event, const char *place, uint64_t offset,
                                  struct retread_error *error)
{
    const char *tracefs = find_tracefs();
    bool in_kernel = rt_probe_is_kernel(event->probe);
    char id_path[PATH_MAX];
    uint64_t id;

    if (!*event->name)
        snprintf(event->name, sizeof event->name, GROUP "/at_%d_%" PRIx64, gettid(), rt_monotonic_time());
    int number = tracefs ? tell_tracefs(event, tracefs, "p:%s %s%c0x%" PRIx64 "\n", event->name, place,
                                        in_kernel ? '+' : ':', offset)
                         : EACCES;
    if (number == EACCES && in_kernel)
        return rt_fail(
            error, RETREAD_ERR_PERMISSION,
            "cannot attach to '%s': the kernel hides its address, and tracefs is out of reach. Add "
            "CAP_SYSLOG with the sysctl kernel.kptr_restrict at 0 or 1, or run as root after "
            "'mount -t tracefs tracefs /sys/kernel/tracing'",
            event->probe->text);
    if (!tracefs && geteuid() == 0)
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "a uprobe needs tracefs: run 'mount -t tracefs tracefs /sys/kernel/tracing'");
    if (number)
        return refuse(event, number, error);

    event->tracefs = tracefs;
    snprintf(id_path, sizeof id_path, "%s/events/%s/id", tracefs, event->name);
    if (!read_number(id_path, &id))
        return rt_fail_errno(error, "cannot read %s", id_path);
    event->attr = blank_event(event->probe).attr;
    event->attr.type = PERF_TYPE_TRACEPOINT;
    event->attr.config = id;
    return RETREAD_OK;
}

/* The kernel would cut a large offset to 32 bits, and follow any into a later function. */
static enum retread_status check_symbol(const struct retread_probe *probe,
                                        const struct rt_kernel_symbol *symbol, struct retread_error *error)
{
    uint64_t size = symbol->size ?: (uint64_t)UINT32_MAX + 1;
    if (!symbol->is_code)
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "cannot attach to '%s': that symbol is data. Probe a function that uses it",
                       probe->text);
    if (probe->number >= size)
        return rt_fail(error, RETREAD_ERR_ARGUMENT,
                       "cannot attach to '%s': that is past the end of the function. Give an offset below "
                       "0x%" PRIx64,
                       probe->text, size);
    return RETREAD_OK;
}

/* Opening it by name first tells a lack of privilege, or a bad place, from a lack of tracefs. */
static enum retread_status define_hidden(struct rt_probe_event *event, struct retread_error *error)
{
    int fd;
    event->attr.kprobe_func = (uintptr_t)event->probe->symbol;
    event->attr.disabled = 1;
    RT_TRY(rt_probe_event_open(event, 0, -1, &fd, error));
    close(fd);
    return define(event, event->probe->symbol, event->probe->number, error);
}

enum retread_status rt_probe_event_create(const struct retread_probe *kernel_probe,
                                          struct rt_probe_event *event, struct retread_error *error)
{
    struct rt_kernel_symbol symbol = { 0 };
    uint64_t type;

    *event = blank_event(kernel_probe);
    if (!read_number("/sys/bus/event_source/devices/kprobe/type", &type))
        return refuse(event, ENODEV, error);
    if (kernel_probe->symbol) {
        RT_TRY(rt_kallsyms_find(NULL, kernel_probe->symbol, &symbol, error));
        RT_TRY(check_symbol(kernel_probe, &symbol, error));
    }
    event->attr.type = (uint32_t)type;
    /* Without a name, the offset is the address. */
    event->attr.probe_offset = symbol.address + kernel_probe->number;
    return kernel_probe->symbol && !symbol.address ? define_hidden(event, error) : RETREAD_OK;
}

enum retread_status rt_probe_event_create_user(const struct retread_probe *probe, const char *path,
                                               const struct rt_probe_sites *sites,
                                               struct rt_probe_event *event, struct retread_error *error)
{
    char alias[32];

    *event = blank_event(probe);
    RT_AUTO_CLOSE int file = open(path, O_PATH | O_CLOEXEC);
    if (file < 0)
        return refuse(event, errno, error);
    /* A definition cannot hold a path with spaces. */
    snprintf(alias, sizeof alias, "/proc/self/fd/%d", file);
    for (size_t i = 0; i < sites->count; i++)
        RT_TRY(define(event, alias, sites->offsets[i], error));
    return RETREAD_OK;
}

void rt_probe_event_release(struct rt_probe_event *event)
{
    if (event->tracefs)
        tell_tracefs(event, event->tracefs, "-:%s\n", event->name);
    event->tracefs = NULL;
}

enum retread_status rt_probe_event_open(const struct rt_probe_event *event, int32_t tid, int cpu, int *fd,
                                        struct retread_error *error)
{
    *fd = (int)syscall(SYS_perf_event_open, &event->attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    return *fd < 0 ? refuse(event, errno, error) : RETREAD_OK;
}
