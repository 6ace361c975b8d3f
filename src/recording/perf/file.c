/* A perf.data from its header on: events, records and features. */
#include "recording/scan.h"

enum { LARGEST_ATTR = 4096, LARGEST_FEATURE = 256 << 20, MOST_IDS = 1 << 24 };

static const struct rt_stored_file *file_at(const struct rt_scan *scan, uint64_t place)
{
    return rt_store_file(&scan->recording->store, place);
}

static enum retread_status refuse_header(const struct rt_scan *scan, uint64_t start, size_t offset,
                                         const char *field)
{
    return rt_fail_at(scan->error, RETREAD_ERR_FORMAT, offset,
                      "%s: offset 0x%zx: %s is impossible: the perf.data header is damaged or the file was "
                      "cut short before its first record; copy or record it again",
                      file_at(scan, start)->name, offset, field);
}

static enum retread_status read_ids(struct rt_scan *scan, uint64_t place, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        const uint8_t *id;
        RT_TRY(rt_store_window_peek(&scan->window, place + 8 * i, 8, &id, scan->error));
        RT_TRY(rt_scan_check(scan, rt_attrs_add_id(&scan->recording->attrs, rt_load(id, 8))));
    }
    return RETREAD_OK;
}

static enum retread_status read_attrs(struct rt_scan *scan, uint64_t start,
                                      const struct rt_perf_header *header)
{
    uint64_t file_size = file_at(scan, start)->size;
    uint64_t ids_left = RT_MIN(file_size / 8, (uint64_t)MOST_IDS);
    struct rt_perf_section ids;

    if (header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof ids || header->attr_size > LARGEST_ATTR)
        return refuse_header(scan, start, offsetof(struct rt_perf_header, attr_size), "the size of an event");
    if (!rt_perf_lies_within(header->attrs, file_size) || header->attrs.size % header->attr_size)
        return refuse_header(scan, start, offsetof(struct rt_perf_header, attrs), "the place of the events");

    size_t attr_size = header->attr_size - sizeof ids;
    for (uint64_t at = header->attrs.offset; at < header->attrs.offset + header->attrs.size;
         at += header->attr_size) {
        const uint8_t *entry;
        RT_TRY(rt_store_window_peek(&scan->window, start + at, header->attr_size, &entry, scan->error));
        RT_TRY(rt_scan_check(scan, rt_attrs_add(&scan->recording->attrs, entry, attr_size)));
        memcpy(&ids, entry + attr_size, sizeof ids);
        if (!rt_perf_lies_within(ids, file_size) || ids.size / 8 > ids_left)
            return refuse_header(scan, start, at + attr_size, "the place of an event's ids");
        ids_left -= ids.size / 8;
        RT_TRY(read_ids(scan, start + ids.offset, ids.size / 8));
    }
    return RETREAD_OK;
}

static enum retread_status read_feature(struct rt_scan *scan, unsigned feature, uint64_t place, uint64_t size)
{
    static const char *const names[] = {
        [RT_PERF_FEATURE_BUILD_ID] = "list of build ids",
        [RT_PERF_FEATURE_HOSTNAME] = "name of the host",
        [RT_PERF_FEATURE_OSRELEASE] = "release of the kernel",
        [RT_PERF_FEATURE_CPUDESC] = "name of the CPU",
        [RT_PERF_FEATURE_CPUID] = "name of the CPU",
    };

    if (feature >= RT_COUNT(names) || !names[feature])
        return RETREAD_OK;

    size = RT_MIN(size, (uint64_t)LARGEST_FEATURE);
    RT_AUTO_FREE uint8_t *bytes = malloc(size + 1);
    RT_TRY(rt_scan_check(scan, bytes));
    RT_TRY(rt_store_read(&scan->recording->store, place, bytes, size, scan->error));

    struct rt_reader body = rt_reader_of(bytes, size);
    RT_TRY(rt_scan_feature(scan, feature, &body));
    if (!body.failed)
        return RETREAD_OK;
    return rt_scan_warn(scan, RETREAD_ERR_FORMAT, place, "the %s is damaged, and is ignored from there on",
                        names[feature]);
}

static enum retread_status read_features(struct rt_scan *scan, uint64_t start,
                                         const struct rt_perf_header *header)
{
    uint64_t file_size = file_at(scan, start)->size;
    struct rt_perf_section entry = { header->data.offset + header->data.size, sizeof entry };
    bool is_whole = true;

    for (unsigned feature = 0; feature < 8 * sizeof header->features; feature++) {
        struct rt_perf_section section = entry;
        if (!(header->features[feature / 64] >> feature % 64 & 1))
            continue;
        if (rt_perf_lies_within(entry, file_size))
            RT_TRY(rt_store_read(&scan->recording->store, start + entry.offset, &section, sizeof section,
                                 scan->error));
        if (rt_perf_lies_within(section, file_size))
            RT_TRY(read_feature(scan, feature, start + section.offset, section.size));
        else
            is_whole = false;
        entry.offset += sizeof entry;
    }
    if (is_whole)
        return RETREAD_OK;
    return rt_scan_warn(scan, RETREAD_ERR_TRUNCATED, start + file_size,
                        "the file is cut short or damaged after its last record; the trace is whole, but "
                        "build ids and the CPU model may be missing");
}

static enum retread_status read_file(struct rt_scan *scan, uint64_t start)
{
    uint64_t size = file_at(scan, start)->size;
    struct rt_perf_header header = { 0 };

    RT_TRY(rt_store_read(&scan->recording->store, start, &header, RT_MIN(size, sizeof header), scan->error));
    if (header.size == RT_PERF_PIPE_HEADER_SIZE && size >= header.size)
        return rt_scan_records(scan, start + header.size, start + size, false);
    if (header.size < sizeof header || header.size > size)
        return refuse_header(scan, start, offsetof(struct rt_perf_header, size), "the size of the header");
    RT_TRY(read_attrs(scan, start, &header));
    if (header.data.offset < sizeof header || header.data.offset > size)
        return refuse_header(scan, start, offsetof(struct rt_perf_header, data), "the place of the records");

    if (!header.data.size || !rt_perf_lies_within(header.data, size))
        return rt_scan_records(scan, start + header.data.offset, start + size, true);
    RT_TRY(rt_scan_records(scan, start + header.data.offset, start + header.data.offset + header.data.size,
                           false));
    return read_features(scan, start, &header);
}

static int compare_samples(const void *left, const void *right)
{
    const struct rt_sample_place *a = left, *b = right;
    return RT_ORDER(a->time, b->time) ?: RT_ORDER(a->place, b->place);
}

static enum retread_status load(struct rt_scan *scan)
{
    RT_TRY(read_file(scan, scan->recording->start));
    for (size_t i = 1; i <= scan->recording->part_count; i++) {
        uint64_t part = scan->recording->start + rt_place(i, 0);
        RT_TRY(rt_scan_records(scan, part, part + file_at(scan, part)->size, false));
    }
    RT_SORT(&scan->recording->samples, compare_samples);
    rt_probed_values_sort(scan->recording);
    rt_scan_describe_processor(scan);
    RT_TRY(rt_recording_override_processor(scan->recording, scan->error));
    RT_TRY(rt_scan_warn_of_losses(scan));
    RT_TRY(rt_scan_replay_sideband(scan));
    RT_TRY(rt_scan_resolve_filters(scan));
    RT_TRY(rt_scan_build_stretches(scan));
    return rt_scan_add_holes(scan);
}

enum retread_status rt_perf_load(struct retread_recording *recording, struct retread_error *error)
{
    struct rt_scan scan = { .recording = recording, .error = error, .window.store = &recording->store };
    enum retread_status status = load(&scan);

    recording->last_span = scan.window.span;
    scan.window.span = (struct rt_file_span){ 0 };
    rt_store_window_release(&scan.window);
    RT_RELEASE(&scan.changes);
    RT_RELEASE(&scan.pieces);
    RT_RELEASE(&scan.chunks);
    RT_RELEASE(&scan.buffers);
    RT_RELEASE(&scan.build_ids);
    rt_map_release(&scan.buffer_of_id);
    rt_scan_release_stored_code(&scan);
    return status;
}
