/* What each kind of record adds to the scan. Kinds that are not here are skipped. */
#include "image/finder.h"
#include "recording/scan.h"

#include <inttypes.h>

enum { HEADER_SIZE = sizeof(struct perf_event_header), PROT_EXECUTABLE = 4 };

/* A record being read. A reader that leaves `body` failed has found it damaged, and has added nothing. */
struct reading {
    struct rt_scan *scan;
    const struct rt_record *record;
    struct rt_reader body;
    struct rt_origin origin;
};

typedef enum retread_status record_reader(struct reading *reading);

static int32_t read_id(struct rt_reader *body)
{
    return (int32_t)rt_read_u32(body);
}

static enum retread_status add_change(struct reading *reading, struct rt_change change)
{
    struct rt_scan *scan = reading->scan;
    change.time = reading->origin.time;
    change.cpu = reading->origin.cpu;
    change.order = scan->changes.count;
    return rt_scan_check(scan, reading->body.failed || RT_PUSH(&scan->changes, change));
}

static const char *keep_text(struct reading *reading, const char *text)
{
    return rt_arena_text(&reading->scan->recording->arena, text, strlen(text));
}

static enum retread_status add_mapping(struct reading *reading, struct rt_change change,
                                       struct rt_scanned_mapping mapping, const char *path)
{
    mapping.path = keep_text(reading, path);
    change.mapping = rt_arena_alloc(&reading->scan->recording->arena, sizeof mapping);
    RT_TRY(rt_scan_check(reading->scan, mapping.path && change.mapping));
    *change.mapping = mapping;
    return add_change(reading, change);
}

/* The fields that MMAP2 has and MMAP lacks. Returns false if they say that the mapping holds no code. */
static bool read_mmap2_fields(struct reading *reading, struct rt_build_id *build_id)
{
    enum { IDENTITY_SIZE = 24, BUILD_ID_AT = 4 };
    const uint8_t *identity = rt_read_bytes(&reading->body, IDENTITY_SIZE);
    uint32_t protection = rt_read_u32(&reading->body);

    rt_read_bytes(&reading->body, sizeof(uint32_t));
    if (identity && reading->record->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID)
        *build_id = rt_build_id_of(identity + BUILD_ID_AT, RT_MIN(identity[0], RT_PADDED_BUILD_ID_SIZE));
    /* Old versions of perf leave it zero in the records that they make up. */
    return !protection || protection & PROT_EXECUTABLE;
}

static enum retread_status read_mmap(struct reading *reading)
{
    struct rt_reader *body = &reading->body;
    struct perf_event_header header = reading->record->header;
    struct rt_change change = { .kind = RT_CHANGE_MAP };
    struct rt_scanned_mapping mapping = { 0 };

    change.pid = read_id(body);
    change.tid = read_id(body);
    mapping.range.start = rt_read_u64(body);
    if (__builtin_add_overflow(mapping.range.start, rt_read_u64(body), &mapping.range.end))
        mapping.range.end = UINT64_MAX;
    mapping.range.offset = rt_read_u64(body);
    bool is_code = header.type == PERF_RECORD_MMAP || read_mmap2_fields(reading, &mapping.build_id);
    const char *path = rt_read_string(body);

    unsigned mode = header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
    bool is_guest = mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER;
    if (!path || !is_code || is_guest || header.misc & PERF_RECORD_MISC_MMAP_DATA ||
        mapping.range.start == mapping.range.end)
        return RETREAD_OK;
    if (mode == PERF_RECORD_MISC_KERNEL || change.pid < 0)
        change.pid = RETREAD_ALL_PROCESSES;
    if (change.pid == RETREAD_ALL_PROCESSES && (path[0] != '/' || rt_is_kernel_module(path)))
        change.kind = RT_CHANGE_KERNEL;
    return add_mapping(reading, change, mapping, path);
}

/* A symbol's removal is ignored: no trace can reach its address until another symbol is there. */
static enum retread_status read_kernel_symbol(struct reading *reading)
{
    struct rt_reader *body = &reading->body;
    struct rt_change change = { .kind = RT_CHANGE_KERNEL_SYMBOL, .pid = -1, .tid = -1 };
    struct rt_scanned_mapping mapping = { .range.start = rt_read_u64(body) };

    mapping.range.end = mapping.range.start + rt_read_u32(body);
    rt_read_bytes(body, sizeof(uint16_t));
    bool ends = rt_read_u16(body) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
    const char *name = rt_read_string(body);
    if (!name || ends || mapping.range.end <= mapping.range.start)
        return RETREAD_OK;
    return add_mapping(reading, change, mapping, name);
}

static enum retread_status read_text_poke(struct reading *reading)
{
    struct rt_poke head = { .address = rt_read_u64(&reading->body) };

    head.old_size = rt_read_u16(&reading->body);
    head.new_size = rt_read_u16(&reading->body);
    size_t size = (size_t)head.old_size + head.new_size;
    const uint8_t *bytes = rt_read_bytes(&reading->body, size);
    if (!bytes || head.address > UINT64_MAX - size)
        return RETREAD_OK;

    struct rt_poke *poke = rt_arena_alloc(&reading->scan->recording->arena, sizeof head + size);
    RT_TRY(rt_scan_check(reading->scan, poke));
    *poke = head;
    memcpy(poke->bytes, bytes, size);
    struct rt_change change = { .kind = RT_CHANGE_POKE, .pid = -1, .tid = -1, .poke = poke };
    if ((reading->record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER &&
        reading->origin.pid >= 0) {
        change.kind = RT_CHANGE_STORED_CODE;
        change.pid = reading->origin.pid;
        reading->scan->has_stored_code = true;
    }
    return add_change(reading, change);
}

static enum retread_status read_stored_file(struct reading *reading)
{
    return rt_scan_stored_file(reading->scan, &reading->body);
}

static enum retread_status read_comm(struct reading *reading)
{
    bool is_exec = reading->record->header.misc & PERF_RECORD_MISC_COMM_EXEC;
    struct rt_change change = { .kind = is_exec ? RT_CHANGE_EXEC : RT_CHANGE_NAME };

    change.pid = read_id(&reading->body);
    change.tid = read_id(&reading->body);
    change.name = keep_text(reading, rt_read_string(&reading->body) ?: "");
    RT_TRY(rt_scan_check(reading->scan, change.name));
    return add_change(reading, change);
}

static enum retread_status read_task(struct reading *reading)
{
    struct perf_event_header header = reading->record->header;
    struct rt_change change = { .kind = RT_CHANGE_EXIT };

    if (header.type == PERF_RECORD_FORK)
        change.kind = header.misc & PERF_RECORD_MISC_FORK_EXEC ? RT_CHANGE_EXISTING : RT_CHANGE_FORK;
    change.pid = read_id(&reading->body);
    change.other.pid = read_id(&reading->body);
    change.tid = read_id(&reading->body);
    change.other.tid = read_id(&reading->body);
    return add_change(reading, change);
}

static enum retread_status read_trace_start(struct reading *reading)
{
    struct rt_change change = { .kind = RT_CHANGE_RUNS };
    change.pid = read_id(&reading->body);
    change.tid = read_id(&reading->body);
    return add_change(reading, change);
}

static enum retread_status read_switch(struct reading *reading)
{
    struct perf_event_header header = reading->record->header;
    struct rt_change change = {
        .kind = header.misc & PERF_RECORD_MISC_SWITCH_OUT ? RT_CHANGE_SWITCH_OUT : RT_CHANGE_SWITCH_IN,
        .pid = reading->origin.pid,
        .tid = reading->origin.tid,
        .is_preemption = header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT,
        .other = { -1, -1 },
    };
    if (header.type == PERF_RECORD_SWITCH_CPU_WIDE) {
        change.other.pid = read_id(&reading->body);
        change.other.tid = read_id(&reading->body);
    }
    return reading->scan->recording->skips_switches ? RETREAD_OK : add_change(reading, change);
}

static const struct rt_buffer *buffer_of(const struct rt_scan *scan, uint64_t id)
{
    const uint64_t *index = rt_map_find(&scan->buffer_of_id, id);
    return index ? &scan->buffers.items[*index] : NULL;
}

/* -1 if the record's trace buffer follows a thread. */
static int32_t cpu_of_buffer(const struct reading *reading)
{
    const struct rt_buffer *buffer = buffer_of(reading->scan, reading->origin.id);
    return buffer ? buffer->cpu : reading->scan->info.per_cpu ? reading->origin.cpu : -1;
}

static void count_loss(const struct reading *reading, struct rt_loss *loss, uint64_t count)
{
    if (!loss->count)
        loss->place = reading->record->place;
    loss->count += RT_MIN(count, UINT64_MAX - loss->count);
}

static enum retread_status read_lost(struct reading *reading)
{
    rt_read_u64(&reading->body);
    uint64_t count = rt_read_u64(&reading->body);
    count_loss(reading, &reading->scan->lost_records, reading->body.failed ? 0 : RT_MAX(count, 1));
    return RETREAD_OK;
}

enum retread_status rt_scan_warn_of_losses(struct rt_scan *scan)
{
    if (scan->lost_records.count)
        RT_TRY(rt_scan_warn(
            scan, RETREAD_ERR_LIMIT, scan->lost_records.place,
            "the kernel lost %" PRIu64 " records because its buffer was full, so mappings, thread "
            "switches or samples may be missing; record with a larger one (perf record -m PAGES)",
            scan->lost_records.count));
    if (scan->partial_trace.count)
        RT_TRY(rt_scan_warn(scan, RETREAD_ERR_UNSUPPORTED, scan->partial_trace.place,
                            "the kernel turned tracing off for a while in %" PRIu64
                            " pieces of trace, as it does "
                            "while a virtual machine runs on some processors; record without one running",
                            scan->partial_trace.count));
    return RETREAD_OK;
}

static enum retread_status read_aux(struct reading *reading)
{
    struct rt_aux_chunk chunk = {
        .owner = rt_owner(cpu_of_buffer(reading), reading->origin.tid),
        .time = reading->origin.time,
    };
    chunk.end = rt_read_u64(&reading->body);
    chunk.end += rt_read_u64(&reading->body);
    uint64_t flags = rt_read_u64(&reading->body);
    chunk.truncated = flags & PERF_AUX_FLAG_TRUNCATED;
    count_loss(reading, &reading->scan->partial_trace, (flags & PERF_AUX_FLAG_PARTIAL) != 0);
    RT_TRY(rt_scan_check(reading->scan, reading->body.failed || RT_PUSH(&reading->scan->chunks, chunk)));
    return add_change(
        reading,
        (struct rt_change){ .kind = RT_CHANGE_RAN, .pid = reading->origin.pid, .tid = reading->origin.tid });
}

static enum retread_status add_piece(struct rt_scan *scan, struct rt_trace_piece piece)
{
    if (piece.cpu > RT_LARGEST_CPU)
        return rt_fail_at(scan->error, RETREAD_ERR_LIMIT, rt_place_offset(piece.place),
                          "%s: offset 0x%" PRIx64
                          ": the trace is of CPU %d, and the largest number that can be read is %d; "
                          "if the machine has no such CPU, the file is damaged: copy it again",
                          rt_store_file(&scan->recording->store, piece.place)->name,
                          rt_place_offset(piece.place), piece.cpu, RT_LARGEST_CPU);
    piece.order = scan->pieces.count;
    return rt_scan_check(scan, !piece.size || RT_PUSH(&scan->pieces, piece));
}

static enum retread_status read_auxtrace(struct reading *reading)
{
    const struct rt_record *record = reading->record;
    struct rt_trace_piece piece = { .place = record->place + record->header.size,
                                    .size = record->trailing,
                                    .pid = -1 };

    rt_read_u64(&reading->body);
    piece.offset = rt_read_u64(&reading->body);
    piece.reference = rt_read_u64(&reading->body);
    piece.queue = rt_read_u32(&reading->body);
    piece.tid = read_id(&reading->body);
    piece.cpu = read_id(&reading->body);
    return add_piece(reading->scan, piece);
}

static enum retread_status add_sample_trace(struct reading *reading, struct rt_reader aux)
{
    const struct rt_buffer *buffer = buffer_of(reading->scan, reading->origin.id);
    struct rt_trace_piece piece = {
        .place = reading->record->place + HEADER_SIZE + (aux.bytes - reading->body.bytes),
        .size = aux.size,
        .sample = reading->record->place,
        .time = reading->origin.time,
        .queue = buffer ? buffer->queue : 0,
        .cpu = cpu_of_buffer(reading),
        .pid = reading->origin.pid,
        .tid = reading->origin.tid,
    };
    return add_piece(reading->scan, piece);
}

/* Kernels before 4.3 have no switch records, so perf samples the sched_switch tracepoint. */
static enum retread_status add_tracepoint_switch(struct reading *reading, struct rt_reader raw)
{
    enum { PREVIOUS_TID_AT = 24, NEXT_TID_AT = 56 };
    struct rt_change change = { .kind = RT_CHANGE_SWITCH_OUT, .pid = reading->origin.pid, .other.pid = -1 };

    rt_reader_seek(&raw, PREVIOUS_TID_AT);
    change.tid = read_id(&raw);
    rt_reader_seek(&raw, NEXT_TID_AT);
    change.other.tid = read_id(&raw);
    return raw.failed || change.tid != reading->origin.tid ? RETREAD_OK : add_change(reading, change);
}

static enum retread_status peek_body(struct reading *reading, struct rt_store_window *window, size_t most)
{
    size_t size = RT_MIN(most, reading->record->header.size - (size_t)HEADER_SIZE);
    const uint8_t *bytes;

    RT_TRY(rt_store_window_peek(window, reading->record->place, HEADER_SIZE + size, &bytes,
                                reading->scan->error));
    reading->body.bytes = bytes + HEADER_SIZE;
    reading->body.size = size;
    return RETREAD_OK;
}

static enum retread_status read_values(struct reading *reading, struct rt_store_window *window,
                                       struct rt_sample_fields *sample)
{
    __auto_type all = &reading->scan->recording->values;
    struct rt_probed_values values = { sample->origin.tid, all->count, sample->origin.time, sample->ip };

    RT_TRY(peek_body(reading, window, SIZE_MAX));
    if (!rt_attrs_read_sample_tail(&reading->body, sample) || sample->raw.size < sizeof values.taken) {
        reading->body.failed = true;
        return RETREAD_OK;
    }
    memcpy(&values.taken, sample->raw.bytes, sizeof values.taken);
    return rt_scan_check(reading->scan, RT_PUSH(all, values));
}

/* Most of a sample may be a copy of the stack, which is not read now. */
static enum retread_status read_sample(struct reading *reading, struct rt_store_window *window)
{
    struct rt_scan *scan = reading->scan;
    struct rt_sample_fields sample;

    rt_file_span_follow(&window->span, window->store, reading->record->place, reading->record->header.size);
    /* The next records are probably samples of the same size. */
    __builtin_prefetch(rt_file_span_find(
        &window->span, reading->record->place + 2 * reading->record->header.size, HEADER_SIZE));
    RT_TRY(peek_body(reading, window, RT_SAMPLE_HEAD_SIZE));
    reading->body.failed = !rt_attrs_read_sample_head(&scan->recording->attrs, &reading->body, &sample);
    if (reading->body.failed)
        return RETREAD_OK;
    reading->origin = sample.origin;
    if (sample.attr->config1 == RT_PERF_VALUES_CONFIG)
        return read_values(reading, window, &sample);

    bool may_be_switch =
        scan->info.switch_mode == RT_PERF_SWITCH_BY_TRACEPOINT && sample.attr->type == PERF_TYPE_TRACEPOINT;
    if (may_be_switch || sample.attr->sample_type & PERF_SAMPLE_AUX) {
        RT_TRY(peek_body(reading, window, SIZE_MAX));
        if (!rt_attrs_read_sample_tail(&reading->body, &sample))
            return RETREAD_OK;
        if (may_be_switch)
            RT_TRY(add_tracepoint_switch(reading, sample.raw));
        if (sample.aux.size)
            RT_TRY(add_sample_trace(reading, sample.aux));
    }
    struct rt_sample_place place = { sample.origin.time, reading->record->place,
                                     reading->record->header.size };
    return rt_scan_check(scan, RT_PUSH(&scan->recording->samples, place));
}

static enum retread_status read_attr(struct reading *reading)
{
    struct rt_attrs *attrs = &reading->scan->recording->attrs;
    struct rt_reader *body = &reading->body, ahead = *body;

    rt_read_bytes(&ahead, sizeof(uint32_t));
    uint32_t size = rt_read_u32(&ahead) ?: PERF_ATTR_SIZE_VER0;
    const uint8_t *attr = rt_read_bytes(body, size);
    bool added = !attr || rt_attrs_add(attrs, attr, size);
    while (attr && added && rt_reader_left(body) >= sizeof(uint64_t))
        added = rt_attrs_add_id(attrs, rt_read_u64(body));
    return rt_scan_check(reading->scan, added);
}

static enum retread_status read_id_index(struct reading *reading)
{
    struct rt_scan *scan = reading->scan;
    struct rt_reader *body = &reading->body;

    for (uint64_t count = rt_read_u64(body); count; count--) {
        struct rt_buffer buffer;
        uint64_t id = rt_read_u64(body);
        buffer.queue = (uint32_t)rt_read_u64(body);
        buffer.cpu = (int32_t)rt_read_u64(body);
        rt_read_u64(body);
        if (body->failed)
            break;

        uint64_t *index = rt_map_insert(&scan->buffer_of_id, id);
        RT_TRY(rt_scan_check(scan, index && RT_PUSH(&scan->buffers, buffer)));
        *index = scan->buffers.count - 1;
    }
    return RETREAD_OK;
}

static enum retread_status read_build_id(struct reading *reading)
{
    return rt_scan_build_id(reading->scan, reading->record->header.misc, &reading->body);
}

static enum retread_status read_trace_info(struct reading *reading)
{
    return rt_scan_trace_info(reading->scan, reading->record->place, &reading->body);
}

static enum retread_status read_time_conversion(struct reading *reading)
{
    rt_scan_time_conversion(reading->scan, &reading->body);
    return RETREAD_OK;
}

static enum retread_status read_feature(struct reading *reading)
{
    return rt_scan_feature(reading->scan, rt_read_u64(&reading->body), &reading->body);
}

static record_reader *reader_of(uint32_t type)
{
    switch (type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2: return read_mmap;
    case PERF_RECORD_KSYMBOL: return read_kernel_symbol;
    case PERF_RECORD_TEXT_POKE: return read_text_poke;
    case PERF_RECORD_COMM: return read_comm;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT: return read_task;
    case PERF_RECORD_LOST: return read_lost;
    case PERF_RECORD_AUX: return read_aux;
    case PERF_RECORD_ITRACE_START: return read_trace_start;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE: return read_switch;
    case RT_PERF_ATTR: return read_attr;
    case RT_PERF_EVENT_TYPE: return read_stored_file;
    case RT_PERF_BUILD_ID: return read_build_id;
    case RT_PERF_ID_INDEX: return read_id_index;
    case RT_PERF_AUXTRACE_INFO: return read_trace_info;
    case RT_PERF_AUXTRACE: return read_auxtrace;
    case RT_PERF_TIME_CONV: return read_time_conversion;
    case RT_PERF_FEATURE: return read_feature;
    default: return NULL;
    }
}

enum retread_status rt_scan_record(struct rt_scan *scan, struct rt_store_window *window,
                                   const struct rt_record *record)
{
    struct reading reading = { .scan = scan, .record = record };
    record_reader *read = reader_of(record->header.type);

    if (record->header.type == PERF_RECORD_SAMPLE) {
        RT_TRY(read_sample(&reading, window));
    } else if (read) {
        RT_TRY(peek_body(&reading, window, SIZE_MAX));
        if (record->header.type <= RT_PERF_LAST_KERNEL_TYPE)
            reading.origin = rt_attrs_take_origin(&scan->recording->attrs, &reading.body);
        RT_TRY(read(&reading));
    }
    if (!reading.body.failed)
        return RETREAD_OK;
    return rt_scan_warn(scan, RETREAD_ERR_FORMAT, record->place,
                        "a record of type %u is too short for its fields, and is ignored",
                        record->header.type);
}
