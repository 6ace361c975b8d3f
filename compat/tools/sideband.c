#include "sideband.h"

#include <retread/output.h>

#include "base/array.h"

struct sample_config {
    uint64_t identifier, sample_type;
};

struct sideband_settings sideband_settings;
static struct sideband_config config = { .time_mult = 1, .kernel_start = UINT64_MAX, .sysroot = "" };
static RT_ARRAY(struct sample_config) sample_configs;
static RT_ARRAY(struct sideband_stream) streams;

static struct sideband_stream *current; /* what sideband_next() last gave */
static uint64_t next_tsc;               /* nothing is due before this */
static bool started;

static void report(const struct sideband_stream *stream, const char *severity, const char *text)
{
    putchar('[');
    retread_write_text(stdout, stream->file.path);
    printf(":%016lx sideband %s: %s]\n", stream->offset, severity, text);
}

void sideband_warn(const struct sideband_stream *stream, const char *text)
{
    if (sideband_settings.warn)
        report(stream, "warning", text);
}

void sideband_error(const struct sideband_stream *stream, enum compat_error error)
{
    report(stream, "error", compat_error_text(error));
}

/* With several kinds of event in a stream, a record ends in the identifier of its kind. */
static uint64_t sample_type_of(const struct sideband_stream *stream, const uint8_t *record_end)
{
    uint64_t identifier = rt_load(record_end - sizeof identifier, sizeof identifier);

    for (size_t i = stream->config.sample_config_count; i--;)
        if (sample_configs.items[i].identifier == identifier)
            return sample_configs.items[i].sample_type;
    if (stream->config.sample_config_count && !stream->config.sample_type)
        return sample_configs.items[0].sample_type; /* perf's own records have identifier 0 */
    return stream->config.sample_type;
}

static uint64_t tsc_of(const struct sideband_stream *stream)
{
    const struct sideband_config *clock = &stream->config;
    uint64_t time = stream->record.sample.time;

    /* The records that perf makes up for what was running before it have time 0. */
    if (!time)
        return 0;
    uint64_t tsc = ((unsigned __int128)(time - clock->time_zero) << clock->time_shift) / clock->time_mult;
    return tsc - RT_MIN(tsc, clock->tsc_offset);
}

/* Moves to the next record that can be read. */
static void advance(struct sideband_stream *stream)
{
    for (stream->offset += stream->record.header.size; stream->offset < stream->file.size;) {
        const uint8_t *bytes = stream->file.bytes + stream->offset;
        size_t size = sideband_record_size(bytes, stream->file.size - stream->offset);
        if (!size) {
            sideband_error(stream, COMPAT_NOSYNC);
            break;
        }
        if (sideband_record_read(&stream->record, bytes, sample_type_of(stream, bytes + size))) {
            stream->tsc = tsc_of(stream);
            return;
        }
        sideband_error(stream, COMPAT_BAD_CONFIG);
        stream->offset += size;
    }
    stream->ended = true;
}

static void print(const struct sideband_stream *stream)
{
    if (sideband_settings.show_filename) {
        retread_write_text(stdout, stream->file.path);
        fputs(sideband_settings.show_offset ? ":" : ": ", stdout);
    }
    if (sideband_settings.show_offset)
        printf("%016lx  ", stream->offset);
    if (sideband_settings.show_time)
        printf("%016lx  ", stream->tsc);
    if (sideband_settings.verbose)
        sideband_record_print_verbose(&stream->record);
    else
        sideband_record_print_compact(&stream->record);
    putchar('\n');
}

const struct sideband_stream *sideband_next(uint64_t tsc)
{
    if (tsc < next_tsc)
        return NULL;

    struct sideband_stream *first = NULL;
    RT_EACH (stream, &streams) {
        if (!started || stream == current)
            advance(stream);
        if (!stream->ended && (!first || stream->tsc < first->tsc))
            first = stream;
    }
    started = true;
    current = first && first->tsc <= tsc ? first : NULL;
    next_tsc = current ? 0 : first ? first->tsc : UINT64_MAX;
    if (current && (sideband_settings.compact || sideband_settings.verbose))
        print(current);
    return current;
}

uint64_t sideband_kernel_start(void)
{
    return config.kernel_start;
}

static void add_stream(const struct tool_option *option, const char *value)
{
    if (!config.time_mult)
        tool_misuse("--pevent:time-mult cannot be 0");
    tool_need_memory(RT_PUSH(&streams, (struct sideband_stream){
                                           .file = tool_open_range(value),
                                           .config = config,
                                           .primary = !strcmp(option->name, "pevent:primary"),
                                       }));
}

static void add_sample_config(const struct tool_option *option, const char *value)
{
    struct sample_config added;
    const char *rest = value;

    if (!tool_read_number(&rest, &added.identifier) || *rest++ != ':' ||
        !tool_read_number(&rest, &added.sample_type) || *rest)
        tool_misuse("--%s '%s': expected %s", option->name, value, option->argument);
    tool_need_memory(RT_PUSH(&sample_configs, added));
    config.sample_config_count = sample_configs.count;
}

static void choose_compact(const struct tool_option *option, const char *value)
{
    tool_set(option, value);
    sideband_settings.verbose = false;
}

const struct tool_option sideband_options[] = {
    { "sb", NULL, choose_compact, &sideband_settings.compact, "the same as --sb:compact" },
    { "sb:compact", NULL, choose_compact, &sideband_settings.compact, "show sideband records, one a line" },
    { "sb:verbose", NULL, tool_set, &sideband_settings.verbose, "show them with one field a line" },
    { "sb:filename", NULL, tool_set, &sideband_settings.show_filename, "show a record's file" },
    { "sb:offset", NULL, tool_set, &sideband_settings.show_offset, "show its offset" },
    { "sb:time", NULL, tool_set, &sideband_settings.show_time, "show its TSC" },
    { "sb:switch", NULL, tool_set, &sideband_settings.show_switches, "show changes of process (ptxed)" },
    { "sb:warn", NULL, tool_set, &sideband_settings.warn, "show lost trace, records and code (ptxed)" },
    { "pevent:primary", "FILE[:FROM[-TO]]", add_stream, NULL, "perf's records for the traced CPU" },
    { "pevent:secondary", "FILE[:FROM[-TO]]", add_stream, NULL, "those for another CPU" },
    { "pevent:sample-type", "N", tool_u64, &config.sample_type, "the sample_type of later files" },
    { "pevent:sample-config", "ID:TYPE", add_sample_config, NULL,
      "that of their records with this identifier" },
    { "pevent:time-zero", "N", tool_u64, &config.time_zero, "their time at TSC 0" },
    { "pevent:time-shift", "N", tool_u32, &config.time_shift, "their time_shift", 63 },
    { "pevent:time-mult", "N", tool_u32, &config.time_mult, "their time_mult (default: 1)" },
    { "pevent:tsc-offset", "N", tool_u64, &config.tsc_offset, "take their records N TSC ticks earlier" },
    { "pevent:sysroot", "DIR", tool_text, &config.sysroot, "the folder that stands for / in them" },
    { "pevent:vdso-x64", "FILE", tool_text, &config.vdso[ABI_X64], "their vdso of 64-bit programs" },
    { "pevent:vdso-x32", "FILE", tool_text, &config.vdso[ABI_X32], "that of x32 programs" },
    { "pevent:vdso-ia32", "FILE", tool_text, &config.vdso[ABI_IA32], "that of 32-bit programs" },
    { "pevent:kernel-start", "ADDRESS", tool_u64, &config.kernel_start, "the kernel's lowest address" },
    { "pevent:kcore", "FILE[:BASE]", tool_text, &sideband_settings.kcore,
      "the kernel's code, as an ELF file" },
    { 0 },
};
