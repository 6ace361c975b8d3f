/*
 * perf keeps every switch record for as long as it runs, even with a ring, and as root it records the
 * switches of the whole machine. The records that stay are moved down within the file.
 */
#include "recording/perf/prune.h"

#include "base/error.h"
#include "base/search.h"
#include "recording/perf/editing.h"
#include "recording/segments.h"

#include <sys/mman.h>
#include <sys/stat.h>

enum { HEADER_SIZE = sizeof(struct perf_event_header), OTHER_THREAD_SIZE = 2 * sizeof(uint32_t) };

struct moved_record {
    uint64_t from, to;
};

struct pruner {
    const struct retread_recording *recording;
    uint8_t *file;
    uint64_t file_size;
    struct rt_perf_header header;
    uint64_t trace_start;          /* a time; 0 if no record is too old */
    struct rt_map last_old_of_cpu; /* the offset of its last switch record before that time */
    bool has_work;
    RT_ARRAY(struct moved_record) pieces; /* the AUXTRACE records */
};

static uint64_t start_of_snapshots(const struct retread_recording *recording)
{
    uint64_t start = UINT64_MAX;

    for (size_t i = 0; i < recording->stretches.count; i++) {
        if (recording->stretches.items[i].public.start != RETREAD_STRETCH_SNAPSHOT)
            return 0;
        struct rt_timed_psb first = rt_timed_psb_next(recording, i, 0);
        if (first.exists)
            start = RT_MIN(start, retread_time_of_tsc(&recording->processor, first.tsc));
    }
    return start == UINT64_MAX || !recording->processor.time_mult ? 0 : start;
}

static struct perf_event_header header_at(const struct pruner *pruner, uint64_t offset)
{
    struct perf_event_header header;
    memcpy(&header, pruner->file + offset, sizeof header);
    return header;
}

/* 0 after the last record. */
static uint64_t extent_at(const struct pruner *pruner, uint64_t offset)
{
    return rt_perf_record_extent(pruner->file + offset,
                                 pruner->header.data.offset + pruner->header.data.size - offset);
}

/* False unless it is a switch record that says when and where it was written. */
static bool read_switch(const struct pruner *pruner, uint64_t offset, struct rt_origin *origin)
{
    struct perf_event_header header = header_at(pruner, offset);
    struct rt_reader body = rt_reader_of(pruner->file + offset + HEADER_SIZE, header.size - HEADER_SIZE);

    if (header.type != PERF_RECORD_SWITCH && header.type != PERF_RECORD_SWITCH_CPU_WIDE)
        return false;
    *origin = rt_attrs_take_origin(&pruner->recording->attrs, &body);
    return !body.failed && origin->time &&
           body.size == (header.type == PERF_RECORD_SWITCH ? 0 : OTHER_THREAD_SIZE);
}

static bool is_of_other_program(const struct pruner *pruner, uint64_t offset, struct rt_origin origin)
{
    return header_at(pruner, offset).type == PERF_RECORD_SWITCH_CPU_WIDE &&
           !rt_threads_is_traced(&pruner->recording->threads, origin.pid);
}

/* All that can fail happens here, before the file is changed. */
static bool scan_records(struct pruner *pruner)
{
    struct rt_origin origin;

    for (uint64_t at = pruner->header.data.offset, size; (size = extent_at(pruner, at)); at += size) {
        uint32_t type = header_at(pruner, at).type;
        if (type == RT_PERF_AUXTRACE && !RT_PUSH(&pruner->pieces, (struct moved_record){ at, at }))
            return false;
        pruner->has_work |= type == PERF_RECORD_SWITCH_CPU_WIDE;
        if (!read_switch(pruner, at, &origin) || origin.time >= pruner->trace_start ||
            is_of_other_program(pruner, at, origin))
            continue;
        uint64_t *last = rt_map_insert(&pruner->last_old_of_cpu, (uint32_t)origin.cpu);
        if (!last)
            return false;
        *last = at;
        pruner->has_work = true;
    }
    return true;
}

/* Writes it at `to` as a record of its own thread alone, unless it is to go. Returns the size written. */
static uint64_t move_switch(struct pruner *pruner, uint64_t from, uint64_t to, struct rt_origin origin)
{
    struct perf_event_header header = header_at(pruner, from);
    size_t dropped = header.type == PERF_RECORD_SWITCH_CPU_WIDE ? OTHER_THREAD_SIZE : 0;
    bool is_old = origin.time < pruner->trace_start;

    if (is_of_other_program(pruner, from, origin))
        return 0;
    /* Each CPU keeps the record that says who runs when the trace starts, with the time of that start. */
    if (is_old && *rt_map_find(&pruner->last_old_of_cpu, (uint32_t)origin.cpu) != from)
        return 0;
    header.type = PERF_RECORD_SWITCH;
    header.size -= dropped;
    memmove(pruner->file + to + HEADER_SIZE, pruner->file + from + HEADER_SIZE + dropped,
            header.size - HEADER_SIZE);
    memcpy(pruner->file + to, &header, sizeof header);
    /* The time comes after the ids of the process and the thread. */
    if (is_old)
        memcpy(pruner->file + to + HEADER_SIZE + 2 * sizeof(uint32_t), &pruner->trace_start,
               sizeof(uint64_t));
    return header.size;
}

static void declare_switches_by_task(uint8_t *info, uint64_t size)
{
    size_t at = HEADER_SIZE + sizeof(uint64_t) + offsetof(struct rt_perf_pt_info, switch_mode);

    if (at + sizeof(uint64_t) <= size && rt_load(info + at, sizeof(uint64_t)) == RT_PERF_SWITCH_BY_CPU)
        info[at] = RT_PERF_SWITCH_BY_TASK;
}

/* Returns the new size of the data. */
static uint64_t move_records(struct pruner *pruner)
{
    uint64_t from = pruner->header.data.offset, to = from, end = from + pruner->header.data.size;
    struct moved_record *piece = pruner->pieces.items;
    struct rt_origin origin;

    for (uint64_t size; (size = extent_at(pruner, from)); from += size) {
        uint32_t type = header_at(pruner, from).type;
        if (read_switch(pruner, from, &origin)) {
            to += move_switch(pruner, from, to, origin);
            continue;
        }
        memmove(pruner->file + to, pruner->file + from, size);
        if (type == RT_PERF_AUXTRACE)
            piece++->to = to;
        if (type == RT_PERF_AUXTRACE_INFO)
            declare_switches_by_task(pruner->file + to, size);
        to += size;
    }
    memmove(pruner->file + to, pruner->file + from, end - from);
    return to + (end - from) - pruner->header.data.offset;
}

/* perf finds the trace through an index: a count, and then an offset and a size for each AUXTRACE record. */
static void correct_trace_index(const struct pruner *pruner)
{
    struct rt_perf_section index =
        rt_perf_find_feature(pruner->file, pruner->file_size, &pruner->header, RT_PERF_FEATURE_AUXTRACE);

    for (uint64_t at = sizeof(uint64_t); pruner->pieces.count && at + sizeof index <= index.size;
         at += sizeof index) {
        uint8_t *entry = pruner->file + index.offset + at;
        uint64_t offset = rt_load(entry, sizeof offset);
        const struct moved_record *piece =
            &pruner->pieces.items[RT_LAST_AT_MOST(pruner->pieces.items, pruner->pieces.count, from, offset)];
        if (piece->from == offset)
            memcpy(entry, &piece->to, sizeof offset);
    }
}

static enum retread_status prune(struct pruner *pruner, int fd, const char *path, struct retread_error *error)
{
    memcpy(&pruner->header, pruner->file, sizeof pruner->header);
    if (!rt_perf_is_finished(&pruner->header, pruner->file_size))
        return RETREAD_OK;
    if (!scan_records(pruner))
        return rt_fail_memory(error);
    if (!pruner->has_work)
        return RETREAD_OK;

    uint64_t data_size = move_records(pruner), removed = pruner->header.data.size - data_size;
    correct_trace_index(pruner);
    rt_perf_resize_data(pruner->file, pruner->file_size, &pruner->header, data_size);
    memcpy(pruner->file, &pruner->header, sizeof pruner->header);
    return ftruncate(fd, (off_t)(pruner->file_size - removed))
               ? rt_fail_errno(error, "cannot shorten %s", path)
               : RETREAD_OK;
}

enum retread_status rt_perf_prune_switches(int fd, const char *path,
                                           const struct retread_recording *recording,
                                           struct retread_error *error)
{
    struct pruner pruner = { recording, .trace_start = start_of_snapshots(recording) };
    struct stat status;

    if (fstat(fd, &status) || (size_t)status.st_size < sizeof pruner.header)
        return RETREAD_OK;
    pruner.file_size = status.st_size;
    pruner.file = mmap(NULL, pruner.file_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (pruner.file == MAP_FAILED)
        return rt_fail_errno(error, "cannot take needless switch records out of %s", path);

    enum retread_status result = prune(&pruner, fd, path, error);
    munmap(pruner.file, pruner.file_size);
    rt_map_release(&pruner.last_old_of_cpu);
    RT_RELEASE(&pruner.pieces);
    return result;
}
