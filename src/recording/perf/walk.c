/* From a range of a file to its records: framing, zstd, and finding the next record after damage. */
#include "recording/scan.h"

#include <inttypes.h>
#include <stdio.h>
#include <zstd.h>

enum {
    HEADER_SIZE = sizeof(struct perf_event_header),
    /* No perf has a type this large. A record of a larger one counts only if a valid record follows it. */
    LARGEST_LIKELY_TYPE = 255,
    /* After damage, this many records of known types in a row show that records start here. */
    CONVINCING_RECORDS = 3,
    /* Unpacked records may take this many bytes, and this many more for each packed byte. */
    FREE_UNPACKED_SIZE = 256 << 20,
    LARGEST_RATIO = 1024,
    /* The same for the number of records that take memory. A real record's time alone packs to over a byte.
     */
    FREE_KEPT_RECORDS = 1 << 20,
    KEPT_RECORDS_A_BYTE = 4,
    UNPACK_STEP = 256 << 10,
};

/* One zstd stream runs through all compressed records of a file. Its output is appended to a spool. */
struct unpacker {
    ZSTD_DStream *stream;
    uint8_t *buffer;
    struct rt_store_window window;
    uint64_t next, end; /* places in the spool */
    uint64_t packed_size, kept_records;
    bool is_broken;
};

enum framing { WHOLE, INCOMPLETE, DAMAGED };

static bool is_known_type(uint32_t type)
{
    return (type && type <= RT_PERF_LAST_KERNEL_TYPE) ||
           (type >= RT_PERF_ATTR && type <= RT_PERF_COMPRESSED2);
}

static bool is_trace_header(struct perf_event_header header)
{
    return header.type == RT_PERF_AUXTRACE && !header.misc && header.size == sizeof(struct rt_perf_auxtrace);
}

/* Reads without moving the window. Bytes that cannot be read count as no record. */
static struct perf_event_header header_at(const struct rt_scan *scan, uint64_t place, uint64_t end)
{
    struct perf_event_header header;
    if (place + HEADER_SIZE > end ||
        rt_store_read(&scan->recording->store, place, &header, HEADER_SIZE, NULL))
        return (struct perf_event_header){ 0 };
    return header;
}

static bool is_plausible(const struct rt_scan *scan, const struct rt_record *record, uint64_t end)
{
    struct perf_event_header header = record->header;
    if (!header.type || header.size < HEADER_SIZE)
        return false;
    if (header.type == RT_PERF_AUXTRACE)
        return header.size >= sizeof(struct rt_perf_auxtrace);
    if (header.type <= LARGEST_LIKELY_TYPE || record->place + header.size == end)
        return true;

    struct perf_event_header next = header_at(scan, record->place + header.size, end);
    return next.size >= HEADER_SIZE && next.type &&
           (next.type <= LARGEST_LIKELY_TYPE || next.misc == header.misc);
}

static enum retread_status frame(struct rt_scan *scan, struct rt_store_window *window,
                                 struct rt_record *record, uint64_t end, enum framing *framing)
{
    uint64_t left = end - record->place;
    const uint8_t *bytes;

    *framing = INCOMPLETE;
    if (left < HEADER_SIZE)
        return RETREAD_OK;
    RT_TRY(rt_store_window_peek(window, record->place, HEADER_SIZE, &bytes, scan->error));
    memcpy(&record->header, bytes, HEADER_SIZE);
    if (!is_plausible(scan, record, end))
        *framing = DAMAGED;
    if (*framing == DAMAGED || record->header.size > left)
        return RETREAD_OK;

    size_t width = record->header.type == RT_PERF_AUXTRACE       ? 8
                   : record->header.type == RT_PERF_TRACING_DATA ? 4
                                                                 : 0;
    if (width && record->header.size >= HEADER_SIZE + width) {
        RT_TRY(rt_store_window_peek(window, record->place + HEADER_SIZE, width, &bytes, scan->error));
        record->trailing = rt_load(bytes, width);
    }
    if (record->trailing <= left - record->header.size)
        *framing = WHOLE;
    return RETREAD_OK;
}

static uint64_t place_after(const struct rt_record *record)
{
    return record->place + record->header.size + record->trailing;
}

static bool starts_records(const struct rt_scan *scan, struct perf_event_header header, uint64_t place,
                           uint64_t end)
{
    for (int count = 1; !is_trace_header(header); count++) {
        bool is_aligned = header.size % 8 == 0 || header.type == RT_PERF_COMPRESSED;
        if (!is_known_type(header.type) || header.size < HEADER_SIZE || !is_aligned)
            return false;
        place += header.size;
        if (place == end || count == CONVINCING_RECORDS)
            break;
        header = header_at(scan, place, end);
    }
    return true;
}

/* Moves *place on to where records start again, or to `end`. */
static enum retread_status resynchronise(struct rt_scan *scan, uint64_t *place, uint64_t end)
{
    for (; *place + HEADER_SIZE <= end; ++*place) {
        struct perf_event_header header;
        const uint8_t *bytes;
        RT_TRY(rt_store_window_peek(&scan->window, *place, HEADER_SIZE, &bytes, scan->error));
        memcpy(&header, bytes, HEADER_SIZE);
        if (starts_records(scan, header, *place, end))
            return RETREAD_OK;
    }
    *place = end;
    return RETREAD_OK;
}

static enum retread_status start_unpacker(struct rt_scan *scan, struct unpacker *unpacker, uint64_t place)
{
    struct retread_recording *recording = scan->recording;
    char name[sizeof scan->error->message];

    snprintf(name, sizeof name, "%s (unpacked)", rt_store_file(&recording->store, place)->name);
    const char *kept_name = rt_arena_text(&recording->arena, name, strlen(name));
    unpacker->stream = ZSTD_createDStream();
    unpacker->buffer = malloc(UNPACK_STEP);
    RT_TRY(rt_scan_check(scan, kept_name && unpacker->stream && unpacker->buffer));
    RT_TRY(rt_store_add_spool(&recording->store, kept_name, &unpacker->next, scan->error));
    unpacker->end = unpacker->next;
    return RETREAD_OK;
}

static enum retread_status give_up_unpacking(struct rt_scan *scan, struct unpacker *unpacker, uint64_t place,
                                             const char *cause)
{
    unpacker->is_broken = true;
    return rt_scan_warn(scan, RETREAD_ERR_FORMAT, place,
                        "the compressed records are damaged (%s); those from here on are lost", cause);
}

/* The last record may continue in the next compressed record. */
static enum retread_status walk_unpacked(struct rt_scan *scan, struct unpacker *unpacker, uint64_t place)
{
    for (;;) {
        struct rt_record record = { .place = unpacker->next };
        enum framing framing;
        RT_TRY(frame(scan, &unpacker->window, &record, unpacker->end, &framing));
        if (framing == INCOMPLETE)
            return RETREAD_OK;
        if (framing == DAMAGED)
            return give_up_unpacking(scan, unpacker, place, "they unpack to something else");
        RT_TRY(rt_scan_record(scan, &unpacker->window, &record));
        unpacker->next = place_after(&record);
    }
}

static uint64_t count_kept_records(const struct rt_scan *scan)
{
    return scan->changes.count + scan->pieces.count + scan->buffers.count + scan->build_ids.count +
           scan->recording->samples.count + scan->recording->attrs.list.count;
}

static enum retread_status check_growth(struct rt_scan *scan, const struct unpacker *unpacker, uint64_t place)
{
    bool is_large =
        rt_place_offset(unpacker->end) > FREE_UNPACKED_SIZE + LARGEST_RATIO * unpacker->packed_size;

    if (!is_large &&
        unpacker->kept_records <= FREE_KEPT_RECORDS + KEPT_RECORDS_A_BYTE * unpacker->packed_size)
        return RETREAD_OK;
    return rt_fail_at(scan->error, RETREAD_ERR_LIMIT, rt_place_offset(place),
                      "%s: offset 0x%" PRIx64 ": each compressed byte unpacks to more than %d %s, which is "
                      "past the limit; record without -z",
                      rt_store_file(&scan->recording->store, place)->name, rt_place_offset(place),
                      is_large ? LARGEST_RATIO : KEPT_RECORDS_A_BYTE, is_large ? "bytes" : "records");
}

static enum retread_status unpack(struct rt_scan *scan, struct unpacker *unpacker, uint64_t place,
                                  ZSTD_inBuffer input)
{
    ZSTD_outBuffer output = { .dst = unpacker->buffer, .size = UNPACK_STEP };

    unpacker->packed_size += input.size;
    while (!unpacker->is_broken && (input.pos < input.size || output.pos == output.size)) {
        output.pos = 0;
        size_t result = ZSTD_decompressStream(unpacker->stream, &output, &input);
        if (ZSTD_isError(result))
            return give_up_unpacking(scan, unpacker, place, ZSTD_getErrorName(result));
        RT_TRY(check_growth(scan, unpacker, place));
        RT_TRY(rt_store_append(&scan->recording->store, unpacker->end, output.dst, output.pos, scan->error));
        unpacker->end += output.pos;

        uint64_t kept_before = count_kept_records(scan);
        RT_TRY(walk_unpacked(scan, unpacker, place));
        unpacker->kept_records += count_kept_records(scan) - kept_before;
    }
    return RETREAD_OK;
}

/* `size` is less than the header says if the file ends within the record. */
static enum retread_status take_compressed(struct rt_scan *scan, struct unpacker *unpacker,
                                           const struct rt_record *record, size_t size)
{
    const uint8_t *bytes;

    if (!unpacker->stream)
        RT_TRY(start_unpacker(scan, unpacker, record->place));
    RT_TRY(rt_store_window_peek(&scan->window, record->place, size, &bytes, scan->error));

    struct rt_reader body = rt_reader_of(bytes + HEADER_SIZE, size - HEADER_SIZE);
    uint64_t packed = record->header.type == RT_PERF_COMPRESSED2 ? rt_read_u64(&body) : body.size;
    ZSTD_inBuffer input = { body.bytes + body.position,
                            body.failed ? 0 : RT_MIN(packed, rt_reader_left(&body)) };
    return unpack(scan, unpacker, record->place, input);
}

static bool is_compressed(const struct rt_record *record)
{
    return record->header.type == RT_PERF_COMPRESSED || record->header.type == RT_PERF_COMPRESSED2;
}

/* Keeps the trace of a record that claims more of it than there is before `end`. */
static enum retread_status salvage(struct rt_scan *scan, struct rt_store_window *window,
                                   struct rt_record *record, uint64_t end)
{
    if (record->header.type != RT_PERF_AUXTRACE || !record->trailing)
        return RETREAD_OK;
    record->trailing = end - record->place - record->header.size;
    return rt_scan_record(scan, window, record);
}

static enum retread_status warn_of_cut(struct rt_scan *scan, uint64_t end)
{
    return rt_scan_warn(scan, RETREAD_ERR_TRUNCATED, end,
                        "the recording is cut short here (the recorder was killed, the disk was full, or the "
                        "copy is incomplete); the part before is intact");
}

/* Skips what is not a whole record. Sets *is_cut if the reason is that the file ends. */
static enum retread_status recover(struct rt_scan *scan, struct unpacker *unpacker, struct rt_record *record,
                                   enum framing framing, uint64_t end, uint64_t *next, bool *is_cut)
{
    *next = record->place + (record->trailing ? record->header.size : 1);
    RT_TRY(resynchronise(scan, next, end));
    RT_TRY(salvage(scan, &scan->window, record, *next));

    bool ends_file = rt_place_offset(end) == rt_store_file(&scan->recording->store, end)->size;
    if (framing == INCOMPLETE && *next == end && ends_file) {
        *is_cut = true;
        return is_compressed(record) ? take_compressed(scan, unpacker, record, end - record->place)
                                     : RETREAD_OK;
    }
    if (*next == end)
        return rt_scan_warn(scan, RETREAD_ERR_FORMAT, record->place,
                            "a record's header is damaged, and no intact record follows");
    return rt_scan_warn(scan, RETREAD_ERR_FORMAT, record->place,
                        "a record's header is damaged; reading goes on at offset 0x%" PRIx64,
                        rt_place_offset(*next));
}

static enum retread_status finish_unpacking(struct rt_scan *scan, struct unpacker *unpacker, bool *is_cut)
{
    struct rt_record record = { .place = unpacker->next };
    enum framing framing;

    if (unpacker->is_broken || unpacker->next == unpacker->end)
        return RETREAD_OK;
    *is_cut = true;
    RT_TRY(frame(scan, &unpacker->window, &record, unpacker->end, &framing));
    return salvage(scan, &unpacker->window, &record, unpacker->end);
}

static enum retread_status walk(struct rt_scan *scan, struct unpacker *unpacker, uint64_t place, uint64_t end,
                                bool is_cut)
{
    while (place < end) {
        struct rt_record record = { .place = place };
        enum framing framing;
        RT_TRY(frame(scan, &scan->window, &record, end, &framing));
        if (framing != WHOLE) {
            RT_TRY(recover(scan, unpacker, &record, framing, end, &place, &is_cut));
            continue;
        }
        RT_TRY(is_compressed(&record) ? take_compressed(scan, unpacker, &record, record.header.size)
                                      : rt_scan_record(scan, &scan->window, &record));
        place = place_after(&record);
    }
    RT_TRY(finish_unpacking(scan, unpacker, &is_cut));
    return is_cut ? warn_of_cut(scan, end) : RETREAD_OK;
}

enum retread_status rt_scan_records(struct rt_scan *scan, uint64_t place, uint64_t end, bool is_cut)
{
    struct unpacker unpacker = { .window.store = &scan->recording->store };
    enum retread_status status = walk(scan, &unpacker, place, end, is_cut);

    ZSTD_freeDStream(unpacker.stream);
    free(unpacker.buffer);
    rt_store_window_release(&unpacker.window);
    return status;
}
