/*
 * The records go at the end of the data, which moves the features up. The table of events, one entry
 * longer, goes after those.
 */
#include "recording/perf/append.h"

#include "base/error.h"
#include "base/util.h"
#include "recording/perf/editing.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* FINISHED_ROUND tells perf that no much older record follows, and the new records are older. */
static void cancel_rounds(uint8_t *data, uint64_t size)
{
    for (uint64_t place = 0, step; (step = rt_perf_record_extent(data + place, size - place)); place += step)
        if (rt_load(data + place, sizeof(uint32_t)) == RT_PERF_FINISHED_ROUND)
            memcpy(data + place, &(uint32_t){ RT_PERF_EVENT_TYPE }, sizeof(uint32_t));
}

static void insert_records(uint8_t *file, uint64_t file_size, struct rt_perf_header *header,
                           const void *records, size_t size)
{
    uint64_t end = header->data.offset + header->data.size;

    cancel_rounds(file + header->data.offset, header->data.size);
    rt_perf_resize_data(file, file_size, header, header->data.size + size);
    memcpy(file + end, records, size);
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
    if (!rt_perf_is_finished(&header, old.st_size) ||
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
