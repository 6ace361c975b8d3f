#include "recording/perf/writer.h"

#include "base/util.h"
#include "recording/perf/format.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>
#include <time.h>

enum event { TRACE_EVENT = 1, SIDEBAND_EVENT, TRIGGER_EVENT };

/* The PMU's number differs from machine to machine; the bits of its config do not. */
enum {
    PT_PMU = 8,
    PT_ENABLE = 1 << 0,
    PT_CYC = 1 << 1,
    PT_MTC = 1 << 9,
    PT_TSC = 1 << 10,
    PT_NO_RETURN_COMPRESSION = 1 << 11,
    PT_BRANCH = 1 << 13,
    PT_MTC_PERIOD_SHIFT = 14,
};

enum { EVENT_UPDATE = 78, UPDATE_NAME = 2 };

struct record {
    size_t size;
    uint8_t bytes[RT_PERF_RECORD_MAX_SIZE];
};

static void write_bytes(struct rt_perf_writer *writer, const void *bytes, size_t size)
{
    rt_write_queue_append(&writer->queue, bytes, size);
}

static void add_bytes(struct record *record, const void *bytes, size_t size)
{
    memcpy(record->bytes + record->size, bytes, size);
    record->size += size;
}

static void add_word(struct record *record, uint64_t word)
{
    add_bytes(record, &word, sizeof word);
}

static void add_pair(struct record *record, uint32_t first, uint32_t second)
{
    add_word(record, first | (uint64_t)second << 32);
}

static void add_padding(struct record *record)
{
    add_bytes(record, &(uint64_t){ 0 }, -record->size & 7);
}

static size_t padded_length(const char *text)
{
    return (strnlen(text, PATH_MAX - 1) + 8) & ~(size_t)7;
}

static void add_text(struct record *record, const char *text)
{
    memset(record->bytes + record->size, 0, padded_length(text));
    memcpy(record->bytes + record->size, text, strnlen(text, PATH_MAX - 1));
    record->size += padded_length(text);
}

static void begin(struct record *record, uint32_t type, uint16_t misc)
{
    record->size = 0;
    add_bytes(record, &(struct perf_event_header){ type, misc }, sizeof(struct perf_event_header));
}

static void end(struct rt_perf_writer *writer, struct record *record)
{
    uint16_t size = record->size;
    memcpy(record->bytes + offsetof(struct perf_event_header, size), &size, sizeof size);
    write_bytes(writer, record->bytes, size);
}

/* perf needs the CPU of a switch, so the sideband has one. */
static void end_on_cpu(struct rt_perf_writer *writer, struct record *record, struct rt_stamp stamp,
                       enum event event, int32_t cpu)
{
    add_pair(record, stamp.pid, stamp.tid);
    add_word(record, stamp.time);
    if (event == SIDEBAND_EVENT)
        add_pair(record, cpu, 0);
    add_word(record, event);
    end(writer, record);
}

static void end_stamped(struct rt_perf_writer *writer, struct record *record, struct rt_stamp stamp,
                        enum event event)
{
    end_on_cpu(writer, record, stamp, event, -1);
}

static struct perf_event_attr attributes_of(enum event event, const struct rt_perf_writer_setup *setup)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = PERF_ATTR_SIZE_VER5,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
        .read_format = PERF_FORMAT_ID,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };

    if (event == TRACE_EVENT) {
        attributes.type = PT_PMU;
        attributes.config = PT_ENABLE | PT_BRANCH | PT_TSC | (setup->cyc ? PT_CYC : 0) |
                            (setup->mtc ? PT_MTC | setup->mtc_period << PT_MTC_PERIOD_SHIFT : 0);
    } else if (event == SIDEBAND_EVENT) {
        attributes.config1 = RT_PERF_EMULATOR_CONFIG;
        attributes.mmap = attributes.mmap2 = attributes.build_id = 1;
        attributes.comm = attributes.comm_exec = attributes.task = 1;
        attributes.sample_type |= PERF_SAMPLE_CPU;
    } else {
        attributes.config = PERF_COUNT_SW_EMULATION_FAULTS; /* perf would not show a dummy's frames */
        attributes.config1 = RT_PERF_TRIGGER_CONFIG;
        attributes.sample_type |= PERF_SAMPLE_CALLCHAIN;
    }
    return attributes;
}

/*
 * The events' ids come first, then a table of their attributes, then the data. The table leaves out the
 * trigger's event until that has a sample, because an event with call chains changes what perf prints.
 */
static struct rt_perf_header header_for(const struct rt_perf_writer *writer)
{
    struct rt_perf_header header = {
        .magic = RT_PERF_MAGIC,
        .size = sizeof header,
        .attr_size = PERF_ATTR_SIZE_VER5 + sizeof(struct rt_perf_section),
    };
    header.attrs.offset = sizeof header + TRIGGER_EVENT * sizeof(uint64_t);
    header.attrs.size = (writer->has_samples ? TRIGGER_EVENT : SIDEBAND_EVENT) * header.attr_size;
    header.data.offset = header.attrs.offset + TRIGGER_EVENT * header.attr_size;
    return header;
}

static void rewrite_header(struct rt_perf_writer *writer, struct rt_perf_header header)
{
    struct rt_write_queue *queue = &writer->queue;

    rt_write_queue_wait(queue);
    if (!queue->failure && pwrite(queue->fd, &header, sizeof header, 0) < 0)
        queue->failure = errno;
}

static void name_event(struct rt_perf_writer *writer, enum event event, const char *name)
{
    struct record record;
    begin(&record, EVENT_UPDATE, 0);
    add_word(&record, UPDATE_NAME);
    add_word(&record, event);
    add_text(&record, name);
    end(writer, &record);
}

static void write_trace_information(struct rt_perf_writer *writer, const struct rt_perf_writer_setup *setup)
{
    struct record record;
    struct rt_perf_pt_info information = {
        .pmu_type = PT_PMU,
        .time_mult = 1,
        .has_time_zero = 1,
        .tsc_bit = PT_TSC,
        .noretcomp_bit = PT_NO_RETURN_COMPRESSION,
        .snapshot = setup->snapshots,
        .mtc_bit = PT_MTC,
        .mtc_period_bits = 0xf << PT_MTC_PERIOD_SHIFT,
        .tsc_ctc_numerator = setup->tsc_per_ctc,
        .tsc_ctc_denominator = 1,
        .cyc_bit = PT_CYC,
        .nominal_ratio = setup->bus_ratio,
    };

    begin(&record, RT_PERF_TIME_CONV, 0);
    add_word(&record, information.time_shift);
    add_word(&record, information.time_mult);
    add_word(&record, information.time_zero);
    end(writer, &record);

    begin(&record, RT_PERF_AUXTRACE_INFO, 0);
    add_word(&record, RT_PERF_AUXTRACE_INTEL_PT);
    add_bytes(&record, &information, sizeof information);
    end(writer, &record);
}

void rt_perf_writer_start(struct rt_perf_writer *writer, int fd, const struct rt_perf_writer_setup *setup)
{
    rt_write_queue_start(&writer->queue, fd);
    writer->has_samples = false;

    struct rt_perf_header header = header_for(writer);
    struct record start = { 0 };

    add_bytes(&start, &header, sizeof header);
    for (enum event event = TRACE_EVENT; event <= TRIGGER_EVENT; event++)
        add_word(&start, event);
    for (enum event event = TRACE_EVENT; event <= TRIGGER_EVENT; event++) {
        struct perf_event_attr attributes = attributes_of(event, setup);
        add_bytes(&start, &attributes, attributes.size);
        add_word(&start, sizeof header + (event - TRACE_EVENT) * sizeof(uint64_t));
        add_word(&start, sizeof(uint64_t));
    }
    write_bytes(writer, start.bytes, start.size);
    write_trace_information(writer, setup);
    rt_write_queue_wait(&writer->queue);
}

void rt_perf_writer_finish(struct rt_perf_writer *writer)
{
    struct rt_perf_header header = header_for(writer);
    const char *texts[] = { "x86_64", RT_PERF_EMULATOR }; /* by feature bit */
    uint64_t offset = writer->queue.appended + RT_COUNT(texts) * sizeof(struct rt_perf_section);
    struct record features = { 0 };

    header.data.size = writer->queue.appended - header.data.offset;
    header.features[0] = 1 << RT_PERF_FEATURE_ARCH | 1 << RT_PERF_FEATURE_CPUDESC;
    for (size_t i = 0; i < RT_COUNT(texts); i++) {
        add_word(&features, offset);
        add_word(&features, sizeof(uint32_t) + padded_length(texts[i]));
        offset += sizeof(uint32_t) + padded_length(texts[i]);
    }
    for (size_t i = 0; i < RT_COUNT(texts); i++) {
        add_bytes(&features, &(uint32_t){ padded_length(texts[i]) }, sizeof(uint32_t));
        add_text(&features, texts[i]);
    }
    write_bytes(writer, features.bytes, features.size);
    rewrite_header(writer, header);
}

void rt_write_name(struct rt_perf_writer *writer, struct rt_stamp stamp, const char *name, bool exec)
{
    struct record record;
    begin(&record, PERF_RECORD_COMM, exec ? PERF_RECORD_MISC_COMM_EXEC : 0);
    add_pair(&record, stamp.pid, stamp.tid);
    add_text(&record, name);
    end_stamped(writer, &record, stamp, SIDEBAND_EVENT);
}

static void write_task(struct rt_perf_writer *writer, uint32_t type, struct rt_stamp stamp,
                       int32_t parent_pid, int32_t parent_tid)
{
    struct record record;
    begin(&record, type, 0);
    add_pair(&record, stamp.pid, parent_pid);
    add_pair(&record, stamp.tid, parent_tid);
    add_word(&record, stamp.time);
    end_stamped(writer, &record, stamp, SIDEBAND_EVENT);
}

void rt_write_fork(struct rt_perf_writer *writer, struct rt_stamp stamp, int32_t parent_pid,
                   int32_t parent_tid)
{
    write_task(writer, PERF_RECORD_FORK, stamp, parent_pid, parent_tid);
}

void rt_write_exit(struct rt_perf_writer *writer, struct rt_stamp stamp)
{
    write_task(writer, PERF_RECORD_EXIT, stamp, stamp.pid, stamp.pid);
}

void rt_write_mapping(struct rt_perf_writer *writer, struct rt_stamp stamp,
                      const struct rt_written_mapping *mapping)
{
    struct record record;
    begin(&record, PERF_RECORD_MMAP2,
          PERF_RECORD_MISC_USER | (mapping->build_id_size ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0));
    add_pair(&record, stamp.pid, stamp.tid);
    add_word(&record, mapping->start);
    add_word(&record, mapping->end - mapping->start);
    add_word(&record, mapping->offset);
    add_bytes(&record, &(uint32_t){ mapping->build_id_size }, sizeof(uint32_t));
    add_bytes(&record, mapping->build_id, sizeof mapping->build_id);
    add_pair(&record, PROT_READ | PROT_EXEC | (mapping->is_writable ? PROT_WRITE : 0),
             mapping->is_shared ? MAP_SHARED : MAP_PRIVATE);
    add_text(&record, mapping->path);
    end_stamped(writer, &record, stamp, SIDEBAND_EVENT);
}

void rt_write_trace_start(struct rt_perf_writer *writer, struct rt_stamp stamp)
{
    struct record record;
    begin(&record, PERF_RECORD_ITRACE_START, 0);
    add_pair(&record, stamp.pid, stamp.tid);
    end_stamped(writer, &record, stamp, TRACE_EVENT);
}

void rt_write_trace_end(struct rt_perf_writer *writer, struct rt_stamp stamp, uint64_t offset)
{
    struct record record;
    begin(&record, PERF_RECORD_AUX, 0);
    add_word(&record, offset);
    add_word(&record, 0); /* the size */
    add_word(&record, 0); /* flags */
    end_stamped(writer, &record, stamp, TRACE_EVENT);
}

void rt_write_switch(struct rt_perf_writer *writer, struct rt_stamp stamp, int32_t cpu, uint16_t misc)
{
    struct record record;
    begin(&record, PERF_RECORD_SWITCH, misc);
    end_on_cpu(writer, &record, stamp, SIDEBAND_EVENT, cpu);
}

void rt_write_code(struct rt_perf_writer *writer, struct rt_stamp stamp, uint64_t address,
                   const uint8_t *code, size_t size)
{
    struct record record;

    for (size_t done = 0, count; done < size; done += count) {
        count = RT_MIN(size - done, (size_t)RT_WRITER_LARGEST_PIECE);
        begin(&record, PERF_RECORD_TEXT_POKE, PERF_RECORD_MISC_USER);
        add_word(&record, address + done);
        add_bytes(&record, (uint16_t[]){ 0, count }, 2 * sizeof(uint16_t)); /* the old size and the new one */
        add_bytes(&record, code + done, count);
        add_padding(&record);
        end_stamped(writer, &record, stamp, SIDEBAND_EVENT);
    }
}

void rt_write_file_piece(struct rt_perf_writer *writer, const struct rt_written_mapping *mapping,
                         uint64_t file_size, uint64_t offset, const uint8_t *bytes, size_t size)
{
    struct rt_perf_stored_file head = { RT_PERF_STORED_FILE_MAGIC, file_size,
                                        .build_id_size = mapping->build_id_size };
    struct record record;

    memcpy(head.build_id, mapping->build_id, sizeof head.build_id);
    for (size_t done = 0; done < size; done += head.size) {
        head.offset = offset + done;
        head.size = RT_MIN(size - done, (size_t)RT_WRITER_LARGEST_PIECE);
        begin(&record, RT_PERF_EVENT_TYPE, 0);
        add_bytes(&record, &head, sizeof head);
        add_bytes(&record, bytes + done, head.size);
        add_text(&record, mapping->path);
        add_padding(&record);
        end(writer, &record);
    }
}

uint64_t rt_write_trace(struct rt_perf_writer *writer, struct rt_stamp stamp, uint32_t stream,
                        uint64_t offset, const uint8_t *trace, size_t size)
{
    size_t padding = -size & 7; /* zeros, which are PAD packets */
    struct rt_perf_auxtrace piece = {
        .header = { .type = RT_PERF_AUXTRACE, .size = sizeof piece },
        .size = size + padding,
        .offset = offset,
        .reference = stamp.time,
        .queue = stream,
        .tid = stamp.tid,
        .cpu = -1,
    };
    write_bytes(writer, &piece, sizeof piece);
    write_bytes(writer, trace, size);
    write_bytes(writer, &(uint64_t){ 0 }, padding);
    return offset + piece.size;
}

void rt_write_frames(struct rt_perf_writer *writer, struct rt_stamp stamp, const uint64_t *frames,
                     size_t count, bool hit)
{
    struct record record;

    if (!writer->has_samples) {
        writer->has_samples = true;
        rewrite_header(writer, header_for(writer));
        name_event(writer, TRIGGER_EVENT, "trigger");
    }
    count = RT_MIN(count, (size_t)RT_WRITER_MOST_FRAMES);
    begin(&record, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER | (hit ? PERF_RECORD_MISC_EXACT_IP : 0));
    add_word(&record, TRIGGER_EVENT);
    add_word(&record, frames[0]);
    add_pair(&record, stamp.pid, stamp.tid);
    add_word(&record, stamp.time);
    add_word(&record, count + 1);
    add_word(&record, PERF_CONTEXT_USER);
    add_bytes(&record, frames, count * sizeof *frames);
    end(writer, &record);
}
