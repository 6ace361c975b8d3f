#include "recording/perf/editing.h"

#include "base/util.h"

#include <stddef.h>

static size_t feature_count(const struct rt_perf_header *header)
{
    size_t count = 0;
    for (size_t i = 0; i < RT_COUNT(header->features); i++)
        count += __builtin_popcountll(header->features[i]);
    return count;
}

bool rt_perf_is_finished(const struct rt_perf_header *header, uint64_t file_size)
{
    struct rt_perf_section features = { header->data.offset + header->data.size,
                                        feature_count(header) * sizeof features };
    return memcmp(header->magic, RT_PERF_MAGIC, sizeof header->magic) == 0 && header->data.size &&
           rt_perf_lies_within(header->data, file_size) && rt_perf_lies_within(header->attrs, file_size) &&
           rt_perf_lies_within(features, file_size) &&
           header->attr_size >= PERF_ATTR_SIZE_VER3 + sizeof features &&
           header->attrs.size >= header->attr_size;
}

uint64_t rt_perf_record_extent(const uint8_t *bytes, uint64_t available)
{
    struct perf_event_header record;

    if (available < sizeof record)
        return 0;
    memcpy(&record, bytes, sizeof record);
    if (record.size < sizeof record || record.size > available)
        return 0;
    if (record.type != RT_PERF_AUXTRACE || record.size < sizeof(struct rt_perf_auxtrace))
        return record.size;
    uint64_t trace = rt_load(bytes + offsetof(struct rt_perf_auxtrace, size), sizeof trace);
    return trace <= available - record.size ? record.size + trace : 0;
}

struct rt_perf_section rt_perf_find_feature(const uint8_t *file, uint64_t file_size,
                                            const struct rt_perf_header *header, enum rt_perf_feature feature)
{
    size_t index = __builtin_popcountll(header->features[0] & ((1ULL << feature) - 1));
    struct rt_perf_section section = { 0 };

    if (header->features[0] >> feature & 1)
        memcpy(&section, file + header->data.offset + header->data.size + index * sizeof section,
               sizeof section);
    return rt_perf_lies_within(section, file_size) ? section : (struct rt_perf_section){ 0 };
}

static void shift(uint8_t *section, uint64_t distance)
{
    uint64_t offset = rt_load(section, sizeof offset) + distance;
    memcpy(section, &offset, sizeof offset);
}

void rt_perf_resize_data(uint8_t *file, uint64_t file_size, struct rt_perf_header *header, uint64_t new_size)
{
    uint64_t end = header->data.offset + header->data.size, distance = new_size - header->data.size;

    for (size_t i = 0; i < feature_count(header); i++)
        shift(file + end + i * sizeof(struct rt_perf_section), distance);
    /* A newer perf may write the events, and their ids, after the data. */
    if (header->attrs.offset >= end) {
        for (uint64_t next = header->attr_size; next <= header->attrs.size; next += header->attr_size)
            shift(file + header->attrs.offset + next - sizeof(struct rt_perf_section), distance);
        header->attrs.offset += distance;
    }
    memmove(file + header->data.offset + new_size, file + end, file_size - end);
    header->data.size = new_size;
}
