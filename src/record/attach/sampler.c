/* Kprobes and uprobes. An event that is inherited can have a ring only if it is opened once for each CPU. */
#include "base/arena.h"
#include "base/error.h"
#include "base/map.h"
#include "base/reader.h"
#include "record/attach/event.h"
#include "record/attach/procfs.h"
#include "record/attach/queue.h"
#include "record/attach/refusals.h"
#include "record/attach/ring.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <time.h>

enum { LARGEST_RING = 32 << 20, ALL_RINGS = 256 << 20, LARGEST_STACK = 32 << 10 };

struct sampler {
    struct rt_watcher *watcher;
    struct rt_probe_event event;
    RT_ARRAY(struct pollfd) files; /* the watcher's pipe, then the events */
    RT_ARRAY(struct rt_ring) rings;
    struct rt_record_queue queue;
    uint64_t samples;
    struct rt_map name_of_tid; /* to a string in `names` */
    struct rt_arena names;
};

static enum retread_status create_event(struct sampler *sampler, struct retread_error *error)
{
    const struct rt_watcher_options *options = &sampler->watcher->options;
    struct retread_binary *binary;
    struct rt_probe_sites sites;
    char path[PATH_MAX];

    if (rt_probe_is_kernel(options->probe))
        return rt_probe_event_create(options->probe, &sampler->event, error);
    RT_TRY(rt_probe_find_file(options->probe->file ?: options->program, path, error));
    RT_TRY(retread_image_binary(options->image, path, NULL, 0, &binary, error));
    RT_TRY(rt_probe_sites(options->probe, binary, &sites, error));
    return rt_probe_event_create_user(options->probe, path, &sites, &sampler->event, error);
}

static void ask_for_samples(struct perf_event_attr *attr, const struct rt_watcher_options *options)
{
    attr->sample_period = attr->wakeup_events = 1;
    attr->sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attr->sample_regs_user = RT_HIT_REGISTER_MASK;
    attr->sample_stack_user = RT_MIN(options->stack_limit, (size_t)LARGEST_STACK) / 8 * 8;
    attr->use_clockid = !options->needs_perf_clock;
    attr->clockid = attr->use_clockid ? CLOCK_MONOTONIC : 0;
    attr->inherit = attr->sample_id_all = 1;
    attr->mmap = attr->comm = attr->task = 1;
    attr->disabled = attr->enable_on_exec = options->starting;
}

/* The threads share a ring. A thread that has just ended, or a CPU that is offline, is passed over. */
static enum retread_status open_on_cpu(struct sampler *sampler, const rt_thread_ids *threads, int cpu,
                                       size_t ring_size, struct retread_error *error)
{
    int owner = -1, fd;
    RT_EACH (tid, threads) {
        if (!RT_RESERVE(&sampler->files, sampler->files.count + 1) ||
            !RT_RESERVE(&sampler->rings, sampler->rings.count + 1))
            return rt_fail_memory(error);
        enum retread_status status = rt_probe_event_open(&sampler->event, *tid, cpu, &fd, error);
        if (status != RETREAD_OK && (errno == ESRCH || errno == ENODEV))
            continue;
        RT_TRY(status);
        sampler->files.items[sampler->files.count++] = (struct pollfd){ fd, POLLIN };
        if (owner < 0) {
            owner = fd;
            RT_TRY(rt_ring_map(&sampler->rings.items[sampler->rings.count], fd, ring_size, error));
            sampler->rings.count++;
        } else if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, owner) != 0) {
            return rt_fail_errno(error, "cannot collect the samples of thread %d", *tid);
        }
    }
    return RETREAD_OK;
}

static enum retread_status attach(struct sampler *sampler, struct retread_error *error)
{
    const struct rt_watcher_options *options = &sampler->watcher->options;
    int cpus = (int)sysconf(_SC_NPROCESSORS_CONF);
    size_t ring_size = LARGEST_RING;
    rt_thread_ids threads = { 0 };

    RT_TRY(create_event(sampler, error));
    ask_for_samples(&sampler->event.attr, options);
    while (ring_size * cpus > ALL_RINGS)
        ring_size /= 2;
    bool fits = RT_PUSH(&sampler->files, (struct pollfd){ sampler->watcher->stop[0], POLLIN }) &&
                rt_list_threads(options->pid, &threads);
    enum retread_status status = fits ? RETREAD_OK : rt_fail_memory(error);
    for (int cpu = 0; status == RETREAD_OK && cpu < cpus; cpu++)
        status = open_on_cpu(sampler, &threads, cpu, ring_size, error);
    if (status == RETREAD_OK && !options->starting)
        status = rt_read_code_mappings(sampler->watcher, options->pid, options->pid, NULL, error);
    RT_RELEASE(&threads);
    if (status == RETREAD_OK && !sampler->rings.count)
        return rt_fail_to_attach(options->probe, RT_KPROBE, ESRCH, error);
    return status;
}

static const char *name_of(const struct sampler *sampler, int32_t tid)
{
    const uint64_t *name = rt_map_find(&sampler->name_of_tid, (uint32_t)tid);
    return name ? (const char *)*name : NULL;
}

/* Without the memory, the thread merely stays nameless. */
static void set_name(struct sampler *sampler, int32_t tid, const char *name)
{
    uint64_t *slot = rt_map_insert(&sampler->name_of_tid, (uint32_t)tid);
    if (slot)
        *slot = name ? (uintptr_t)rt_arena_text(&sampler->names, name, strlen(name)) : 0;
}

static enum retread_status take_sample(struct sampler *sampler, int32_t pid, int32_t tid,
                                       struct rt_reader *body, struct retread_error *error)
{
    struct rt_watcher *watcher = sampler->watcher;
    struct rt_hit hit = { pid, tid, rt_watcher_count_hit(watcher), .time = rt_read_u64(body),
                          .thread_name = name_of(sampler, tid) };

    sampler->samples++;
    if (!hit.number)
        return RETREAD_OK;
    if (rt_read_u64(body) != PERF_SAMPLE_REGS_ABI_NONE)
        for (size_t i = 0; i < RT_HIT_REGISTERS; i++)
            hit.registers[i] = rt_read_u64(body);
    uint64_t room = rt_read_u64(body);
    hit.stack = rt_read_bytes(body, room);
    hit.stack_size = room ? rt_read_u64(body) : 0;
    hit.view = retread_image_view(watcher->options.image, pid, watcher->sequence).id;
    return watcher->options.handle(watcher->options.context, &hit, error);
}

static enum retread_status take_record(struct sampler *sampler, const struct perf_event_header *record,
                                       struct retread_error *error)
{
    struct rt_watcher *watcher = sampler->watcher;
    struct rt_reader body = rt_reader_of(record + 1, record->size - sizeof *record);
    int32_t pid = (int32_t)rt_read_u32(&body), other = (int32_t)rt_read_u32(&body);
    struct retread_mapping mapping;
    int32_t new_thread;

    switch (record->type) {
    case PERF_RECORD_SAMPLE: return take_sample(sampler, pid, other, &body, error);
    case PERF_RECORD_FORK:
        new_thread = (int32_t)rt_read_u32(&body);
        set_name(sampler, new_thread, name_of(sampler, (int32_t)rt_read_u32(&body)));
        return retread_image_fork(watcher->options.image, other, pid, ++watcher->sequence, error);
    case PERF_RECORD_COMM:
        set_name(sampler, other, rt_read_string(&body));
        return record->misc & PERF_RECORD_MISC_COMM_EXEC
                   ? retread_image_exec(watcher->options.image, pid, ++watcher->sequence, error)
                   : RETREAD_OK;
    case PERF_RECORD_MMAP:
        mapping.start = rt_read_u64(&body);
        mapping.end = mapping.start + rt_read_u64(&body);
        mapping.offset = rt_read_u64(&body);
        return rt_watcher_map(watcher, pid, other, rt_read_string(&body), &mapping, error);
    default: return RETREAD_OK;
    }
}

/* A sample has its time after the thread's ids; any other record ends with it. */
static uint64_t time_of(const struct perf_event_header *record)
{
    const uint64_t *words = (const void *)record;
    return words[record->type == PERF_RECORD_SAMPLE ? 2 : record->size / sizeof *words - 1];
}

/* At most a ring's worth from each, however fast the program fills them. */
static enum retread_status collect(struct sampler *sampler, struct retread_error *error)
{
    RT_EACH (ring, &sampler->rings) {
        for (size_t taken = 0; taken < ring->size;) {
            struct perf_event_header *record;
            RT_TRY(rt_ring_take(ring, &record, error));
            if (!record)
                break;
            taken += record->size;
            if (!rt_record_queue_add(&sampler->queue, time_of(record), record))
                return rt_fail_memory(error);
        }
    }
    return RETREAD_OK;
}

/*
 * Handles only records that are no newer than the newest of the round before. An older record than the others
 * may still be written to a ring that this round has already read.
 */
static enum retread_status take_round(struct sampler *sampler, bool is_last, struct retread_error *error)
{
    uint64_t complete_until = is_last ? UINT64_MAX : sampler->queue.newest;

    RT_TRY(collect(sampler, error));
    for (;;) {
        RT_AUTO_FREE struct perf_event_header *record = rt_record_queue_take(&sampler->queue, complete_until);
        if (!record)
            return RETREAD_OK;
        RT_TRY(take_record(sampler, record, error));
    }
}

/* Turns the events off, and returns how often they fired. */
static uint64_t stop_events(const struct sampler *sampler)
{
    uint64_t total = 0, count;
    for (size_t i = 1; i < sampler->files.count; i++) {
        int fd = abs(sampler->files.items[i].fd);
        ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
        total += read(fd, &count, sizeof count) == sizeof count ? count : 0;
    }
    return total;
}

static enum retread_status follow(struct sampler *sampler, struct retread_error *error)
{
    struct rt_watcher *watcher = sampler->watcher;

    while (!sampler->files.items[0].revents && !rt_watcher_has_enough(watcher)) {
        if (poll(sampler->files.items, sampler->files.count, sampler->queue.records.count ? 0 : -1) < 0 &&
            errno != EINTR)
            return rt_fail_errno(error, "cannot wait for the probe");
        /* The event of a thread that has ended would wake every poll, which passes over a negative number. */
        for (size_t i = 1; i < sampler->files.count; i++)
            if (sampler->files.items[i].revents & POLLHUP)
                sampler->files.items[i].fd *= -1;
        RT_TRY(take_round(sampler, false, error));
    }
    uint64_t fired = stop_events(sampler);
    RT_TRY(take_round(sampler, true, error));
    if (!rt_watcher_has_enough(watcher) && fired > sampler->samples)
        watcher->counts.lost = fired - sampler->samples;
    return RETREAD_OK;
}

enum retread_status rt_watch_by_sampling(struct rt_watcher *watcher, struct retread_error *error)
{
    struct sampler sampler = { watcher };

    enum retread_status status = attach(&sampler, error);
    if (status == RETREAD_OK) {
        watcher->counts.placed = true;
        rt_watcher_attached(watcher);
        status = follow(&sampler, error);
    }
    RT_EACH (ring, &sampler.rings)
        rt_ring_unmap(ring);
    for (size_t i = 1; i < sampler.files.count; i++)
        close(abs(sampler.files.items[i].fd));
    rt_probe_event_release(&sampler.event);
    rt_map_release(&sampler.name_of_tid);
    rt_arena_release(&sampler.names);
    rt_record_queue_release(&sampler.queue);
    RT_RELEASE(&sampler.rings);
    RT_RELEASE(&sampler.files);
    return status;
}
