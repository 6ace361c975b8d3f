#include "image/jitdump.h"

#include "base/error.h"
#include "image/symbols.h"
#include "image/units.h"

#include <inttypes.h>

enum { MAGIC = 0x4a695444, NEWEST_VERSION = 2, ARCH_TIMESTAMP = 1, RECORD_HEADER_SIZE = 16 };

/*
 * V8 is known by the padding in its header. Its lines allow for the ELF header that `perf inject` adds, and
 * its header has the time of day in microseconds, which is not the clock of its records.
 */
#define V8_PADDING 0xdeadbeef
enum { V8_LINE_BIAS = 64 };

enum retread_status rt_jitdump_open(struct rt_jitdump *dump, struct retread_binary *binary,
                                    struct retread_error *error)
{
    struct rt_reader *reader = &dump->records;
    struct retread_section *file;
    const uint8_t *bytes;
    uint64_t size;

    *dump = (struct rt_jitdump){ 0 };
    RT_TRY(retread_binary_section(binary, &file, error));
    RT_TRY(retread_section_map(file, &bytes, &size, error));
    dump->file = file;
    *reader = rt_reader_of(bytes, size);

    uint32_t magic = rt_read_u32(reader), version = rt_read_u32(reader), header_size = rt_read_u32(reader);
    rt_read_bytes(reader, sizeof(uint32_t)); /* the machine */
    bool is_v8 = rt_read_u32(reader) == V8_PADDING;
    dump->line_bias = is_v8 ? V8_LINE_BIAS : 0;
    dump->pid = (int32_t)rt_read_u32(reader);
    dump->created = rt_read_u64(reader);
    uint64_t flags = rt_read_u64(reader);
    dump->counts_tsc = flags & ARCH_TIMESTAMP;

    if (magic != MAGIC || header_size < reader->position || !rt_reader_seek(reader, header_size))
        return rt_fail_at(error, RETREAD_ERR_FORMAT, 0,
                          "%s is not the jitdump of an x86 program: copy it again",
                          retread_section_name(file));
    if (version > NEWEST_VERSION || flags & ~(uint64_t)ARCH_TIMESTAMP)
        return rt_fail_at(error, RETREAD_ERR_UNSUPPORTED, 0,
                          "%s is a jitdump of version %u with flags 0x%" PRIx64
                          ", which this retread does not know: upgrade it",
                          retread_section_name(file), version, flags);
    if (is_v8) {
        struct rt_reader first = *reader;
        rt_read_bytes(&first, 2 * sizeof(uint32_t));
        dump->created = rt_read_u64(&first);
    }
    return RETREAD_OK;
}

void rt_jitdump_close(struct rt_jitdump *dump)
{
    if (dump->file)
        retread_section_unmap(RT_TAKE(dump->file), NULL);
}

/* The reader's positions are offsets in the file. */
static void read_body(struct rt_reader *body, struct rt_jit_record *record)
{
    if (record->kind == RT_JIT_LINES) {
        record->address = rt_read_u64(body);
        record->line_count = rt_read_u64(body);
        record->lines = *body;
        return;
    }
    /* The pid, the tid, the virtual address, and for a move the old address. */
    rt_read_bytes(body, (record->kind == RT_JIT_MOVE ? 3 : 2) * sizeof(uint64_t));
    record->address = rt_read_u64(body);
    record->size = rt_read_u64(body);
    record->index = rt_read_u64(body);
    body->failed |= record->size > UINT64_MAX - record->address;
    if (record->kind == RT_JIT_LOAD) {
        record->name = rt_read_string(body);
        record->offset = body->position;
        rt_read_bytes(body, record->size);
    }
}

enum retread_status rt_jitdump_next(struct rt_jitdump *dump, struct rt_jit_record *record,
                                    struct retread_error *error)
{
    while (rt_reader_left(&dump->records)) {
        struct rt_reader body = dump->records;
        size_t start = body.position;
        uint32_t kind = rt_read_u32(&body), size = rt_read_u32(&body);
        *record = (struct rt_jit_record){ .kind = kind, .time = rt_read_u64(&body) };

        /* Some runtimes write into a file that they have made too long. */
        if (!body.failed && !kind && !size && !record->time)
            break;
        body.failed |= size < RECORD_HEADER_SIZE || !rt_read_bytes(&dump->records, size);
        body.size = dump->records.position;
        if (!body.failed && kind <= RT_JIT_LINES)
            read_body(&body, record);
        if (body.failed)
            return rt_fail_at(
                error, RETREAD_ERR_FORMAT, start,
                "%s: offset 0x%zx: the jitdump is cut short or damaged, so later code is missing: "
                "copy it again once the program has ended",
                retread_section_name(dump->file), start);
        if (kind <= RT_JIT_LINES)
            return RETREAD_OK;
    }
    return RETREAD_END;
}

static const char *keep(struct retread_binary *binary, const char *text)
{
    return rt_arena_text(&binary->arena, text, strlen(text));
}

static enum retread_status gather_symbols(struct retread_binary *binary, struct rt_symbols *symbols,
                                          struct retread_error *error)
{
    RT_AUTO_JITDUMP struct rt_jitdump dump;
    struct rt_jit_record record;

    RT_TRY(rt_jitdump_open(&dump, binary, error));
    while (rt_jitdump_next(&dump, &record, NULL) == RETREAD_OK) {
        if (record.kind != RT_JIT_LOAD || !record.size || !*record.name)
            continue;
        const char *name = keep(binary, record.name);
        if (!name || !rt_symbols_add(symbols, name, record.offset, record.size, 0))
            return rt_fail_memory(error);
    }
    return RETREAD_OK;
}

/* Each entry holds up to the next, and the last up to the end of the code. */
static bool add_rows(struct retread_binary *binary, struct rt_dwarf_unit *unit, struct rt_jit_record lines,
                     const struct rt_jit_record *load)
{
    static const char same_file[] = "\xff";
    struct retread_line_row row = { .offset = load->offset, .is_statement = true };

    for (uint64_t i = 0; i <= lines.line_count && !lines.lines.failed; i++) {
        uint64_t within = rt_read_u64(&lines.lines) - lines.address;
        uint32_t number = (uint32_t)rt_read_u64(&lines.lines); /* then a discriminator */
        const char *file = rt_read_string(&lines.lines);
        if (!file || i == lines.line_count)
            within = load->size;
        if (within > load->size || load->offset + within < row.offset)
            continue;

        row.size = load->offset + within - row.offset;
        if (row.file && row.number && !RT_PUSH(&unit->rows, row))
            return false;
        row.offset += row.size;
        row.number = number;
        if (file && strcmp(file, same_file) != 0 && (!row.file || strcmp(file, row.file) != 0)) {
            row.file = keep(binary, file);
            if (!row.file)
                return false;
        }
    }
    return true;
}

/* Some versions of V8 write freed memory for a file's name, and a NUL in that shifts all later entries. */
static bool fills_its_record(struct rt_jit_record lines)
{
    enum { ENTRY_HEAD_SIZE = 16, RECORD_ALIGNMENT = 8 };

    for (uint64_t i = 0; i < lines.line_count && !lines.lines.failed; i++) {
        rt_read_bytes(&lines.lines, ENTRY_HEAD_SIZE);
        rt_read_string(&lines.lines);
    }
    return !lines.lines.failed && rt_reader_left(&lines.lines) < RECORD_ALIGNMENT;
}

static bool gather_rows(struct retread_binary *binary, struct rt_dwarf_unit *unit)
{
    RT_AUTO_JITDUMP struct rt_jitdump dump;
    struct rt_jit_record record, lines = { 0 };

    if (rt_jitdump_open(&dump, binary, NULL) != RETREAD_OK)
        return true;
    while (rt_jitdump_next(&dump, &record, NULL) == RETREAD_OK) {
        if (record.kind == RT_JIT_LINES && fills_its_record(record))
            lines = record;
        if (record.kind != RT_JIT_LOAD || !lines.line_count || record.address != lines.address)
            continue;
        lines.address += dump.line_bias;
        if (!add_rows(binary, unit, lines, &record))
            return false;
        lines.line_count = 0;
    }
    return true;
}

void rt_binary_read_as_jitdump(struct retread_binary *binary)
{
    binary->kind = (struct rt_binary_kind){ .gather_symbols = gather_symbols,
                                            .gather_rows = gather_rows,
                                            .is_jit = true };
}
