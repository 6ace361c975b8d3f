/*
 * The records go at the end of the data, which moves the features up. The table of events, one entry
 * longer, goes after those.
 */
#include "recording/perf/append.h"

#include "base/error.h"
#include "base/util.h"
#include "recording/perf/format.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

static size_t feature_count(const struct rt_perf_header *header)
{
    size_t count = 0;
    for (size_t i = 0; i < RT_COUNT(header->features); i++)
        count += __builtin_popcountll(header->features[i]);
    return count;
}

static bool is_finished(const struct rt_perf_header *header, uint64_t file_size)
{
    struct rt_perf_section features = { header->data.offset + header->data.size,
                                        feature_count(header) * sizeof features };
    return memcmp(header->magic, RT_PERF_MAGIC, sizeof header->magic) == 0 && header->data.size &&
           rt_perf_lies_within(header->data, file_size) && rt_perf_lies_within(header->attrs, file_size) &&
           rt_perf_lies_within(features, file_size) &&
           header->attr_size >= PERF_ATTR_SIZE_VER3 + sizeof features &&
           header->attrs.size >= header->attr_size;
}

/* The end of a round promises that nothing much older follows, which the new records would break. */
static void cancel_rounds(uint8_t *data, uint64_t size)
{
    struct perf_event_header record;
    for (uint64_t place = 0, step; place + sizeof record <= size; place += step) {
        memcpy(&record, data + place, sizeof record);
        step = record.size;
        if (record.type == RT_PERF_AUXTRACE && place + sizeof(struct rt_perf_auxtrace) <= size)
            step += rt_load(data + place + offsetof(struct rt_perf_auxtrace, size), sizeof step);
        if (!step || step > size - place)
            return;
        if (record.type == RT_PERF_FINISHED_ROUND)
            memcpy(data + place, &(uint32_t){ RT_PERF_EVENT_TYPE }, sizeof record.type);
    }
}

static void shift(uint8_t *section, uint64_t distance)
{
    uint64_t offset = rt_load(section, sizeof offset) + distance;
    memcpy(section, &offset, sizeof offset);
}

static void insert_records(uint8_t *file, uint64_t file_size, struct rt_perf_header *header,
                           const void *records, size_t size)
{
    uint64_t end = header->data.offset + header->data.size;

    cancel_rounds(file + header->data.offset, header->data.size);
    for (size_t i = 0; i < feature_count(header); i++)
        shift(file + end + i * sizeof(struct rt_perf_section), size);
    /* A newer perf may write the events, and their ids, after the data. */
    if (header->attrs.offset >= end) {
        for (uint64_t next = header->attr_size; next <= header->attrs.size; next += header->attr_size)
            shift(file + header->attrs.offset + next - sizeof(struct rt_perf_section), size);
        header->attrs.offset += size;
    }
    memmove(file + end + size, file + end, file_size - end);
    memcpy(file + end, records, size);
    header->data.size += size;
}

/* From `place` on, the file is zeros. */
static void add_event(uint8_t *file, uint64_t place, struct rt_perf_header *header,
                      struct perf_event_attr attr, uint64_t id)
{
    struct rt_perf_section ids = { place, sizeof id };
    size_t room = header->attr_size - sizeof ids;
    uint8_t *table = mempcpy(file + place, &id, sizeof id);
    uint8_t *entry = mempcpy(table, file + header->attrs.offset, header->attrs.size);

    attr.size = room;
    memcpy(entry, &attr, RT_MIN(room, sizeof attr));
    memcpy(entry + room, &ids, sizeof ids);
    header->attrs = (struct rt_perf_section){ table - file, header->attrs.size + header->attr_size };
}

enum retread_status rt_perf_append_event(int fd, const char *path, const struct perf_event_attr *attr,
                                         uint64_t id, const void *records, size_t size,
                                         struct retread_error *error)
{
    struct rt_perf_header header = { 0 };
    struct perf_event_attr first = { 0 };
    struct stat old;

    if (fstat(fd, &old) != 0 || pread(fd, &header, sizeof header, 0) < 0)
        return rt_fail_errno(error, "cannot add the trigger's stacks to %s", path);
    if (!is_finished(&header, old.st_size) ||
        pread(fd, &first, sizeof first, (off_t)header.attrs.offset) < 0 ||
        !(first.sample_type & PERF_SAMPLE_IDENTIFIER))
        return rt_fail(
            error, RETREAD_ERR_FORMAT,
            "cannot add the trigger's stacks to %s: perf left it unfinished, or gave its events no "
            "identifiers",
            path);

    size_t new_size = old.st_size + size + sizeof id + header.attrs.size + header.attr_size;
    errno = posix_fallocate(fd, 0, (off_t)new_size);
    uint8_t *file = errno ? MAP_FAILED : mmap(NULL, new_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (file == MAP_FAILED)
        return rt_fail_errno(error, "cannot add the trigger's stacks to %s", path);
    insert_records(file, old.st_size, &header, records, size);
    add_event(file, old.st_size + size, &header, *attr, id);
    memcpy(file, &header, sizeof header);
    munmap(file, new_size);
    return RETREAD_OK;
}
