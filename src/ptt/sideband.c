/* The @sb directives: streams of perf's records, laid out as in linux/perf_event.h. */
#include "base/util.h"
#include "ptt/compiler.h"

#include <linux/perf_event.h>

enum field_kind { NO_FIELD, U32, U64, TEXT };

struct field {
    enum field_kind kind;
    const char *what;
};

enum { MOST_FIELDS = 6, LONGEST_TEXT = 4096 };

/* clang-format off */
#define TASK { U32, "the pid" }, { U32, "the tid" }
#define FAMILY { U32, "the pid" }, { U32, "the parent's pid" }, { U32, "the tid" }, \
               { U32, "the parent's tid" }, { U64, "the time" }

static const struct record {
    const char *name;
    uint32_t type;
    uint16_t misc;
    struct field fields[MOST_FIELDS + 1];
} records[] = {
    { "pevent-mmap", PERF_RECORD_MMAP, 0,
      { TASK, { U64, "the address" }, { U64, "the length" }, { U64, "the offset" }, { TEXT, "the file" } } },
    { "pevent-lost", PERF_RECORD_LOST, 0, { { U64, "the id" }, { U64, "the count" } } },
    { "pevent-comm", PERF_RECORD_COMM, 0, { TASK, { TEXT, "the name" } } },
    { "pevent-comm.exec", PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, { TASK, { TEXT, "the name" } } },
    { "pevent-exit", PERF_RECORD_EXIT, 0, { FAMILY } },
    { "pevent-fork", PERF_RECORD_FORK, 0, { FAMILY } },
    { "pevent-aux", PERF_RECORD_AUX, 0, { { U64, "the offset" }, { U64, "the size" }, { U64, "the flags" } } },
    { "pevent-itrace-start", PERF_RECORD_ITRACE_START, 0, { TASK } },
    { "pevent-lost-samples", PERF_RECORD_LOST_SAMPLES, 0, { { U64, "the count" } } },
    { "pevent-switch.in", PERF_RECORD_SWITCH, 0 },
    { "pevent-switch.out", PERF_RECORD_SWITCH, PERF_RECORD_MISC_SWITCH_OUT },
    { "pevent-switch-cpu-wide.in", PERF_RECORD_SWITCH_CPU_WIDE, 0, { TASK } },
    { "pevent-switch-cpu-wide.out", PERF_RECORD_SWITCH_CPU_WIDE, PERF_RECORD_MISC_SWITCH_OUT, { TASK } },
};
/* clang-format on */

/* A record on its way into the current stream. */
struct draft {
    struct rt_compiler *compiler;
    size_t start;
    bool has_arguments;
};

static void put(struct draft *draft, uint64_t value, size_t size)
{
    rt_ptt_append(draft->compiler, draft->compiler->sideband, &value, size);
}

static void put_text(struct draft *draft, struct rt_text_span text)
{
    rt_ptt_append(draft->compiler, draft->compiler->sideband, text.start, text.length);
    put(draft, 0, 8 - text.length % 8);
}

static struct rt_scanner *next_argument(struct draft *draft, const char *what)
{
    if (draft->has_arguments)
        rt_scan_expect(&draft->compiler->scanner, ',', what);
    draft->has_arguments = true;
    return &draft->compiler->scanner;
}

static uint64_t read_number(struct draft *draft, unsigned bits, const char *what)
{
    return rt_scan_value(next_argument(draft, what), &draft->compiler->result->labels, bits, what);
}

/* Everything up to the next comma. Quotes are text like any other. */
static struct rt_text_span read_text(struct draft *draft, const char *what)
{
    struct rt_scanner *scanner = next_argument(draft, what);
    struct rt_text_span text = { rt_scan_place(scanner), 0 };

    while (!rt_scan_done(scanner) && *scanner->at != ',')
        text.length = ++scanner->at - text.start;
    if (!text.length)
        rt_scan_fail(scanner, text.start, "no argument: expected %s", what);
    if (text.length > LONGEST_TEXT)
        rt_scan_fail(scanner, text.start, "%s is longer than %d bytes", what, LONGEST_TEXT);
    return text;
}

static void copy_field(struct draft *draft, struct field field)
{
    size_t size = field.kind == U32 ? 4 : 8;
    if (field.kind == TEXT)
        put_text(draft, read_text(draft, field.what));
    else
        put(draft, read_number(draft, 8 * size, field.what), size);
}

static struct draft begin_record(struct rt_compiler *compiler, uint32_t type, uint16_t misc)
{
    struct draft draft = { .compiler = compiler, .start = compiler->sideband->content.count };
    struct perf_event_header header = { .type = type, .misc = misc };
    rt_ptt_append(compiler, compiler->sideband, &header, sizeof header);
    return draft;
}

static void copy_samples(struct draft *draft, uint64_t types)
{
    if (types & PERF_SAMPLE_TID) {
        copy_field(draft, (struct field){ U32, "the sample's pid" });
        copy_field(draft, (struct field){ U32, "the sample's tid" });
    }
    if (types & PERF_SAMPLE_TIME)
        copy_field(draft, (struct field){ U64, "the sample's time" });
    if (types & PERF_SAMPLE_ID)
        copy_field(draft, (struct field){ U64, "the sample's id" });
    /* The CPU comes before the stream in a directive, and after it in a record. */
    uint64_t cpu = types & PERF_SAMPLE_CPU ? read_number(draft, 32, "the sample's cpu") : 0;
    if (types & PERF_SAMPLE_STREAM_ID)
        copy_field(draft, (struct field){ U64, "the sample's stream" });
    if (types & PERF_SAMPLE_CPU)
        put(draft, cpu, 8);
    if (types & PERF_SAMPLE_IDENTIFIER)
        copy_field(draft, (struct field){ U64, "the sample's identifier" });
}

static void end_record(struct draft *draft)
{
    struct rt_ptt_file *file = draft->compiler->sideband;

    copy_samples(draft, file->sample_type);
    uint16_t size = file->content.count - draft->start;
    if (!draft->compiler->scanner.status)
        memcpy(file->content.items + draft->start + offsetof(struct perf_event_header, size), &size,
               sizeof size);
}

static void compile_record(struct rt_compiler *compiler, const struct record *record)
{
    struct draft draft = begin_record(compiler, record->type, record->misc);
    for (const struct field *field = record->fields; field->kind; field++)
        copy_field(&draft, *field);
    end_record(&draft);
}

static void compile_section_mapping(struct rt_compiler *compiler)
{
    const struct retread_compiled_file *code = &compiler->result->files[RETREAD_COMPILED_CODE].view;
    struct draft draft = begin_record(compiler, PERF_RECORD_MMAP, 0);
    struct rt_ptt_section section =
        rt_scan_section(next_argument(&draft, "the section"), &compiler->result->labels);

    copy_field(&draft, (struct field){ U32, "the pid" });
    copy_field(&draft, (struct field){ U32, "the tid" });
    put(&draft, section.vstart, 8);
    put(&draft, section.length, 8);
    put(&draft, section.start - code->address, 8);
    put_text(&draft, (struct rt_text_span){ code->name, strlen(code->name) });
    end_record(&draft);
}

/* A stream's name carries the options that a tool needs to read it. */
static void name_stream(struct rt_compiler *compiler, struct rt_ptt_file *file)
{
    const char *stream = file->stream + compiler->stem.length;
    if (file->perf_events)
        file->view.name =
            rt_ptt_name(compiler, "%s,sample-type=0x%lx,time-zero=0x0,time-shift=0x0,time-mult=0x1.sb",
                        stream, file->sample_type);
    else
        file->view.name = rt_ptt_name(compiler, "%s.sb", stream);
}

static void set_sample_type(struct rt_compiler *compiler)
{
    static const uint64_t bits[] = { PERF_SAMPLE_TID, PERF_SAMPLE_TIME,      PERF_SAMPLE_ID,
                                     PERF_SAMPLE_CPU, PERF_SAMPLE_STREAM_ID, PERF_SAMPLE_IDENTIFIER };
    struct rt_scanner *scanner = &compiler->scanner;
    const char *place = rt_scan_place(scanner);
    uint64_t types = 0;

    do {
        char first = *rt_scan_place(scanner);
        types |= first >= '0' && first <= '9'
                     ? rt_scan_integer(scanner, 64, "the sample type")
                     : bits[rt_scan_choice(scanner, "tid|time|id|cpu|stream|identifier")];
    } while (rt_scan_accept(scanner, ','));

    if (compiler->sideband->content.count && types != compiler->sideband->sample_type)
        rt_scan_fail(scanner, place,
                     "the sample type cannot change: set it before the stream's first record");
    compiler->sideband->sample_type = types;
    name_stream(compiler, compiler->sideband);
}

static void select_stream(struct rt_compiler *compiler, const char *role)
{
    struct rt_scanner *scanner = &compiler->scanner;
    bool perf_events = rt_scan_choice(scanner, "pevent|raw") == 0;
    struct rt_text_span source = { "", 0 };

    if (rt_scan_accept(scanner, ',') && !(source = rt_scan_word(scanner, "_-.")).length)
        rt_scan_fail(scanner, source.start, "no argument: expected the source's name");
    const char *stream = rt_ptt_name(compiler, "%s%.*s-%s-%s", source.length ? "-" : "", (int)source.length,
                                     source.start, perf_events ? "pevent" : "raw", role);
    for (size_t i = 0; stream && i < compiler->result->file_count; i++) {
        compiler->sideband = &compiler->result->files[i];
        if (compiler->sideband->stream && !strcmp(compiler->sideband->stream, stream))
            return;
    }
    compiler->sideband = rt_ptt_add_file(compiler, RETREAD_COMPILED_SIDEBAND, stream);
    if (compiler->sideband) {
        compiler->sideband->stream = stream;
        compiler->sideband->perf_events = perf_events;
        name_stream(compiler, compiler->sideband);
    }
}

static bool perf_directive(struct rt_compiler *compiler, struct rt_text_span name)
{
    for (size_t i = 0; i < RT_COUNT(records); i++) {
        if (rt_span_is(name, records[i].name)) {
            compile_record(compiler, &records[i]);
            return true;
        }
    }
    if (rt_span_is(name, "pevent-mmap-section"))
        compile_section_mapping(compiler);
    else if (rt_span_is(name, "pevent-sample_type"))
        set_sample_type(compiler);
    else
        return false;
    return true;
}

bool rt_ptt_sideband_directive(struct rt_compiler *compiler, struct rt_text_span name)
{
    if (rt_span_is(name, "primary"))
        select_stream(compiler, "primary");
    else if (rt_span_is(name, "secondary"))
        select_stream(compiler, "secondary");
    else if (!compiler->sideband)
        rt_scan_fail(&compiler->scanner, name.start, "no sideband stream: put '@sb primary(pevent)' first");
    else if (rt_ptt_raw_directive(compiler, name, compiler->sideband))
        return true;
    else if (compiler->sideband->perf_events)
        return perf_directive(compiler, name);
    else
        rt_scan_fail(&compiler->scanner, name.start,
                     "a raw stream takes only raw-8, raw-16, raw-32 and raw-64");
    return true;
}
