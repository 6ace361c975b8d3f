#include "sideband_record.h"

#include <retread/output.h>

#include "base/reader.h"

struct field {
    const char *name;
    uint8_t size;
};

/* clang-format off */
#define TASK { "pid", 4 }, { "tid", 4 }
#define MAPPING TASK, { "addr", 8 }, { "len", 8 }, { "pgoff", 8 }
#define FAMILY { "pid", 4 }, { "ppid", 4 }, { "tid", 4 }, { "ptid", 4 }, { "time", 8 }
#define THROTTLE { "time", 8 }, { "id", 8 }, { "stream_id", 8 }

static const struct layout {
    const char *name;
    const char *compact; /* a letter stands for a field: a for the first */
    const char *text;    /* the name of the string after the fields */
    struct field fields[RECORD_MOST_FIELDS + 1];
} layouts[] = {
    [PERF_RECORD_MMAP] = { "MMAP", "a/b, c, d, e", "filename", { MAPPING } },
    [PERF_RECORD_LOST] = { "LOST", "a, b", NULL, { { "id", 8 }, { "lost", 8 } } },
    [PERF_RECORD_COMM] = { "COMM", "a/b", "comm", { TASK } },
    [PERF_RECORD_EXIT] = { "EXIT", "a/c, b/d, e", NULL, { FAMILY } },
    [PERF_RECORD_THROTTLE] = { "THROTTLE", "a, b, c", NULL, { THROTTLE } },
    [PERF_RECORD_UNTHROTTLE] = { "UNTHROTTLE", "a, b, c", NULL, { THROTTLE } },
    [PERF_RECORD_FORK] = { "FORK", "a/c, b/d, e", NULL, { FAMILY } },
    [PERF_RECORD_MMAP2] = { "MMAP2", "a/b, c, d, e, f, g, h, i, j, k", "filename",
        { MAPPING, { "maj", 4 }, { "min", 4 }, { "ino", 8 }, { "ino_generation", 8 }, { "prot", 4 },
          { "flags", 4 } } },
    [PERF_RECORD_AUX] = { "AUX", "a, b, c", NULL, { { "aux offset", 8 }, { "aux size", 8 }, { "flags", 8 } } },
    [PERF_RECORD_ITRACE_START] = { "ITRACE_START", "a/b", NULL, { TASK } },
    [PERF_RECORD_LOST_SAMPLES] = { "LOST_SAMPLES", "a", NULL, { { "lost", 8 } } },
    [PERF_RECORD_SWITCH] = { "SWITCH", "" },
    [PERF_RECORD_SWITCH_CPU_WIDE] = { "SWITCH_CPU_WIDE", "a/b", NULL, { TASK } },
};
/* clang-format on */

enum {
    SAMPLE_TYPES = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                   PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER,
    FIRST_TOOL_RECORD = 64, /* from here on perf writes them itself, without samples */
};

static const struct layout *layout_of(const struct sideband_record *record)
{
    static const struct layout unknown = { NULL, "" };
    uint32_t type = record->header.type;
    return type < RT_COUNT(layouts) && layouts[type].name ? &layouts[type] : &unknown;
}

size_t sideband_record_size(const uint8_t *bytes, size_t available)
{
    struct perf_event_header header;
    if (available < sizeof header)
        return 0;
    memcpy(&header, bytes, sizeof header);
    return header.size >= sizeof header && header.size <= available ? header.size : 0;
}

static void read_samples(struct sideband_record *record, struct rt_reader *reader)
{
    uint64_t types = record->sample_type;

    record->sample.pid = types & PERF_SAMPLE_TID ? rt_read_u32(reader) : 0;
    record->sample.tid = types & PERF_SAMPLE_TID ? rt_read_u32(reader) : 0;
    record->sample.time = types & PERF_SAMPLE_TIME ? rt_read_u64(reader) : 0;
    record->sample.id = types & PERF_SAMPLE_ID ? rt_read_u64(reader) : 0;
    record->sample.stream = types & PERF_SAMPLE_STREAM_ID ? rt_read_u64(reader) : 0;
    record->sample.cpu = types & PERF_SAMPLE_CPU ? (uint32_t)rt_read_u64(reader) : 0;
    record->sample.identifier = types & PERF_SAMPLE_IDENTIFIER ? rt_read_u64(reader) : 0;
}

bool sideband_record_read(struct sideband_record *record, const uint8_t *bytes, uint64_t sample_type)
{
    *record = (struct sideband_record){ 0 };
    memcpy(&record->header, bytes, sizeof record->header);
    if (record->header.type != PERF_RECORD_SAMPLE && record->header.type < FIRST_TOOL_RECORD)
        record->sample_type = sample_type & SAMPLE_TYPES;

    size_t size = record->header.size - sizeof record->header;
    size_t sample_size = sizeof(uint64_t) * __builtin_popcountll(record->sample_type);
    if (sample_size > size)
        return false;
    struct rt_reader body = rt_reader_of(bytes + sizeof record->header, size - sample_size);
    struct rt_reader samples = rt_reader_of(body.bytes + body.size, sample_size);
    const struct layout *layout = layout_of(record);

    for (size_t i = 0; layout->fields[i].name; i++)
        record->fields[i] = rt_read_unsigned(&body, layout->fields[i].size);
    if (layout->text)
        record->text = rt_read_string(&body);
    read_samples(record, &samples);
    return !body.failed;
}

static bool switches_out(const struct sideband_record *record)
{
    return record->header.misc & PERF_RECORD_MISC_SWITCH_OUT;
}

static const char *variant_of(const struct sideband_record *record)
{
    switch (record->header.type) {
    case PERF_RECORD_COMM: return record->header.misc & PERF_RECORD_MISC_COMM_EXEC ? ".EXEC" : "";
    case PERF_RECORD_AUX: return record->fields[AUX_FLAGS] & PERF_AUX_FLAG_TRUNCATED ? ".TRUNCATED" : "";
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE: return switches_out(record) ? ".OUT" : ".IN";
    default: return "";
    }
}

static void print_name(const struct sideband_record *record)
{
    if (layout_of(record)->name)
        printf("PERF_RECORD_%s%s", layout_of(record)->name, variant_of(record));
    else
        printf("UNKNOWN (%x, %x)", record->header.type, record->header.misc);
}

static void print_samples(const struct sideband_record *record, bool verbose)
{
    const struct {
        uint64_t type, value;
        const char *name, *prefix;
    } samples[] = {
        { PERF_SAMPLE_TID, record->sample.pid, "pid", " " },
        { PERF_SAMPLE_TID, record->sample.tid, "tid", "/" },
        { PERF_SAMPLE_TIME, record->sample.time, "time", " " },
        { PERF_SAMPLE_ID, record->sample.id, "id", " " },
        { PERF_SAMPLE_CPU, record->sample.cpu, "cpu", " cpu-" },
        { PERF_SAMPLE_STREAM_ID, record->sample.stream, "stream id", " " },
        { PERF_SAMPLE_IDENTIFIER, record->sample.identifier, "identifier", " " },
    };
    for (size_t i = 0; i < RT_COUNT(samples); i++)
        if (record->sample_type & samples[i].type)
            printf(verbose ? "\n  %s: %lx" : "%s%lx", verbose ? samples[i].name : samples[i].prefix,
                   samples[i].value);
}

void sideband_record_print_compact(const struct sideband_record *record)
{
    const char *pattern = layout_of(record)->compact;

    print_name(record);
    fputs(*pattern ? "  " : "", stdout);
    for (; *pattern; pattern++) {
        if (*pattern >= 'a')
            printf("%lx", record->fields[*pattern - 'a']);
        else
            putchar(*pattern);
    }
    if (record->text) {
        fputs(", ", stdout);
        retread_write_text(stdout, record->text);
    }
    fputs("  {", stdout);
    print_samples(record, false);
    fputs(" }", stdout);
}

void sideband_record_print_verbose(const struct sideband_record *record)
{
    const struct layout *layout = layout_of(record);
    const char *whose = "";

    if (record->header.type == PERF_RECORD_SWITCH_CPU_WIDE)
        whose = switches_out(record) ? "next " : "prev ";
    print_name(record);
    for (size_t i = 0; layout->fields[i].name; i++)
        printf("\n  %s%s: %lx", whose, layout->fields[i].name, record->fields[i]);
    if (record->text) {
        printf("\n  %s: ", layout->text);
        retread_write_text(stdout, record->text);
    }
    print_samples(record, true);
}
