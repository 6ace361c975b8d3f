/*
 * Preloaded into the real perf, this stands in for the kernel's PT driver. An event of the mock's type
 * becomes a software dummy, and its AUX area is plain memory. When the event is turned off, or its program
 * ends, the first CPU's area gets a PSB+ with the present time and then the bytes of the file $MOCK_TRACE.
 * With $MOCK_TRACES_START, it also gets them when the event is first turned on. All events use
 * CLOCK_MONOTONIC, and perf is told that a TSC tick is a nanosecond.
 */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): it defines functions of the C library */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MOCK_TYPE = 4242, MOST_FILES = 4096, MOST_TRACE = 4096, SYSCALL_ARGUMENTS = 6 };
enum kind { NO_EVENT, OTHER_EVENT, PT_EVENT };

static enum kind kinds[MOST_FILES];
static struct perf_event_mmap_page *last_page, *first_page;
static uint8_t *first_area;
static size_t area_size;
static int first_event = -1;
static bool is_on;

static enum kind kind_of(int fd)
{
    return fd >= 0 && fd < MOST_FILES ? kinds[fd] : NO_EVENT;
}

long syscall(long number, ...)
{
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    long words[SYSCALL_ARGUMENTS];
    va_list arguments;

    va_start(arguments, number);
    for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number != SYS_perf_event_open)
        return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);

    struct perf_event_attr attr = *(struct perf_event_attr *)words[0];
    enum kind kind = attr.type == MOCK_TYPE ? PT_EVENT : OTHER_EVENT;
    attr.size = sizeof attr;
    attr.use_clockid = 1;
    attr.clockid = CLOCK_MONOTONIC;
    if (kind == PT_EVENT) {
        attr.type = PERF_TYPE_SOFTWARE;
        attr.config = PERF_COUNT_SW_DUMMY;
        attr.aux_watermark = 0;
    }
    long fd = real(number, &attr, words[1], words[2], words[3], words[4]);
    if (fd >= 0 && fd < MOST_FILES)
        kinds[fd] = kind;
    return fd;
}

int close(int fd)
{
    int (*real)(int) = dlsym(RTLD_NEXT, "close");

    if (kind_of(fd))
        kinds[fd] = NO_EVENT;
    return real(fd);
}

static void state_clock(struct perf_event_mmap_page *page)
{
    page->cap_user_time_zero = 1;
    page->cap_user_time_short = 0;
    page->time_mult = 1;
    page->time_shift = page->time_zero = 0;
}

void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
{
    void *(*real)(void *, size_t, int, int, int, off64_t) = dlsym(RTLD_NEXT, "mmap64");

    if (!kind_of(fd) || !offset) {
        void *pages = real(address, size, protection, flags, fd, offset);
        if (kind_of(fd))
            last_page = pages;
        return pages;
    }
    void *area = real(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!first_area) {
        first_area = area;
        area_size = size;
        first_page = last_page;
        first_event = fd;
    }
    return area;
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    return mmap64(address, size, protection, flags, fd, offset);
}

static void write_trace(void)
{
    static const char psb_and_tsc[] = "\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\x19",
                      end[] = "\x99\1\2\x23";
    uint8_t trace[MOST_TRACE];
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t tsc = now.tv_sec * 1000000000ULL + now.tv_nsec;
    uint8_t *next = mempcpy(trace, psb_and_tsc, strlen(psb_and_tsc));
    next = mempcpy(mempcpy(next, &tsc, sizeof tsc - 1), end, strlen(end));
    int file = open(getenv("MOCK_TRACE") ?: "", O_RDONLY);
    ssize_t size = read(file, next, trace + sizeof trace - next);
    close(file);
    for (const uint8_t *byte = trace; byte < next + size; byte++)
        first_area[first_page->aux_head++ % area_size] = *byte;
}

int ioctl(int fd, unsigned long request, ...)
{
    int (*real)(int, unsigned long, ...) = dlsym(RTLD_NEXT, "ioctl");
    va_list arguments;

    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    int result = real(fd, request, argument);
    if (first_page && kind_of(fd))
        state_clock(first_page);
    if (fd != first_event || kind_of(fd) != PT_EVENT ||
        request != (is_on ? PERF_EVENT_IOC_DISABLE : PERF_EVENT_IOC_ENABLE))
        return result;
    is_on = !is_on;
    if (!is_on || (!first_page->aux_head && getenv("MOCK_TRACES_START")))
        write_trace();
    return result;
}

int poll(struct pollfd *files, nfds_t count, int timeout)
{
    int (*real)(struct pollfd *, nfds_t, int) = dlsym(RTLD_NEXT, "poll");
    int result = real(files, count, timeout);

    for (nfds_t i = 0; result > 0 && is_on && i < count; i++) {
        if (files[i].fd != first_event || !(files[i].revents & POLLHUP))
            continue;
        is_on = false;
        write_trace();
    }
    return result;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
