/*
 * The table starts with a header, which a list of functions follows or points to. Each entry of the list has
 * a function's address and the place of its record. A record holds the places of the function's name and of
 * two run-length tables, which give the file and the line for each range of its code.
 */
#include "image/go_table.h"

#include "base/reader.h"
#include "image/units.h"

/* Go 1.20 changed the magic number, but nothing that is read here. */
enum layout { GO_1_2, GO_1_16, GO_1_18 };

enum { HEADER_SIZE = 8, MAGIC_1_2 = 0xfb, MAGIC_1_16 = 0xfa, MAGIC_1_18 = 0xf0, MAGIC_1_20 = 0xf1 };

/* Places count from the start of the header. */
struct table {
    const struct rt_elf *elf;
    struct rt_reader bytes;
    enum layout layout;
    size_t pointer_size, field_size; /* the second is that of the fields in the list of functions */
    uint64_t function_count;
    uint64_t text; /* the address from which those of the functions count */
    uint64_t names, unit_files, file_names, runs, list, records;
};

struct function {
    uint64_t offset, size; /* in the file */
    const char *name;
    uint32_t file_runs, line_runs, first_file;
};

static struct rt_reader reader_at(const struct table *table, uint64_t base, uint64_t distance)
{
    struct rt_reader reader = table->bytes;

    if (rt_reader_seek(&reader, base))
        rt_read_bytes(&reader, distance);
    return reader;
}

static uint64_t number_at(const struct table *table, uint64_t base, uint64_t distance, size_t size)
{
    struct rt_reader reader = reader_at(table, base, distance);
    return rt_read_unsigned(&reader, size);
}

static const char *text_at(const struct table *table, uint64_t base, uint64_t distance)
{
    enum { LONGEST_TEXT = 1 << 16 };
    struct rt_reader reader = reader_at(table, base, distance);

    reader.size = RT_MIN(reader.size, reader.position + LONGEST_TEXT);
    return rt_read_string(&reader);
}

/* In a position-independent program, some linkers leave a pointer's value only in its relocation. */
static uint64_t relocated_pointer(const struct rt_elf *elf, uint64_t address)
{
    RT_EACH (section, &elf->sections) {
        if (section->header.sh_type != SHT_RELA || !section->bytes)
            continue;
        struct rt_reader reader = rt_reader_of(section->bytes, section->header.sh_size);
        while (rt_reader_left(&reader) >= sizeof(Elf64_Rela)) {
            uint64_t place = rt_read_u64(&reader), kind = rt_read_u64(&reader), addend = rt_read_u64(&reader);
            if (place == address && kind == R_X86_64_RELATIVE)
                return addend;
        }
    }
    return 0;
}

static uint64_t pointer_in(const struct table *table, const struct rt_elf_section *section, uint64_t offset)
{
    struct rt_reader reader = rt_reader_of(section->bytes, section->header.sh_size);

    rt_reader_seek(&reader, offset);
    return rt_read_unsigned(&reader, table->pointer_size)
               ?: relocated_pointer(table->elf, section->header.sh_addr + offset);
}

/* Since Go 1.26 the header's field is 0, and only the runtime's description of the module has the address. */
static uint64_t find_text_address(const struct table *table, const struct rt_elf_section *section,
                                  uint64_t field)
{
    enum { TEXT_WORD_OF_MODULE = 22 };
    const struct rt_elf_section *module = rt_elf_section(table->elf, ".go.module");

    return pointer_in(table, section, field)
               ?: module ? pointer_in(table, module, TEXT_WORD_OF_MODULE * table->pointer_size)
                         : 0;
}

static bool read_header(struct table *table, const struct rt_elf_section *section, size_t start)
{
    struct rt_reader header = table->bytes =
        rt_reader_of(section->bytes + start, section->header.sh_size - start);
    const uint8_t *bytes = rt_read_bytes(&header, HEADER_SIZE);

    /* After the magic number come two zeros, the size of the shortest instruction, and that of a pointer. */
    if (!bytes || memcmp(bytes + 1, "\xff\xff\xff\0\0\1", 6) != 0 || (bytes[7] != 4 && bytes[7] != 8))
        return false;
    switch (bytes[0]) {
    case MAGIC_1_2: table->layout = GO_1_2; break;
    case MAGIC_1_16: table->layout = GO_1_16; break;
    case MAGIC_1_18:
    case MAGIC_1_20: table->layout = GO_1_18; break;
    default: return false;
    }
    size_t word = table->pointer_size = bytes[7];
    table->field_size = table->layout == GO_1_18 ? sizeof(uint32_t) : word;
    table->function_count = (uint32_t)rt_read_unsigned(&header, word);
    if (table->layout == GO_1_2) {
        table->list = header.position;
        table->unit_files = number_at(table, table->list, (2 * table->function_count + 1) * word, 4);
    } else {
        rt_read_bytes(&header, word); /* the number of files */
        if (table->layout == GO_1_18) {
            table->text = find_text_address(table, section, start + header.position);
            header.failed |= !rt_read_bytes(&header, word) || !table->text;
        }
        table->names = rt_read_unsigned(&header, word);
        table->unit_files = rt_read_unsigned(&header, word);
        table->file_names = rt_read_unsigned(&header, word);
        table->runs = rt_read_unsigned(&header, word);
        table->records = table->list = rt_read_unsigned(&header, word);
    }
    return !header.failed && table->function_count &&
           !reader_at(table, table->list, (2 * table->function_count + 1) * table->field_size).failed;
}

/* A C linker that makes a position-independent program merges the table into .data.rel.ro. */
static bool open_table(struct table *table, const struct rt_elf *elf)
{
    enum { ALIGNMENT = 16, MOST_TRIES = 16 };
    const struct rt_elf_section *section =
        rt_elf_section(elf, ".gopclntab") ?: rt_elf_section(elf, ".data.rel.ro.gopclntab");

    if (!section && (rt_elf_section(elf, ".go.buildinfo") || rt_elf_section(elf, ".note.go.buildid")))
        section = rt_elf_section(elf, ".data.rel.ro");
    for (size_t start = 0, tries = 0;
         section && start + HEADER_SIZE < section->header.sh_size && tries < MOST_TRIES; start += ALIGNMENT) {
        if (memcmp(section->bytes + start + 1, "\xff\xff\xff\0\0\1", 6) != 0)
            continue;
        *table = (struct table){ elf };
        if (read_header(table, section, start))
            return true;
        tries++;
    }
    return false;
}

/* False if its record is damaged or its code is not in the file. */
static bool read_function(const struct table *table, uint64_t index, struct function *function)
{
    struct rt_reader entry = reader_at(table, table->list, 2 * index * table->field_size);
    uint64_t start = table->text + rt_read_unsigned(&entry, table->field_size);
    struct rt_reader record = reader_at(table, table->records, rt_read_unsigned(&entry, table->field_size));
    uint64_t end = table->text + rt_read_unsigned(&entry, table->field_size);
    const struct rt_segment *segment = rt_elf_segment_at_address(table->elf, start);

    rt_read_bytes(&record, table->field_size); /* the address again */
    function->name = text_at(table, table->names, rt_read_u32(&record));
    rt_read_bytes(&record, 3 * sizeof(uint32_t)); /* about its arguments, deferred calls and stack */
    function->file_runs = rt_read_u32(&record);
    function->line_runs = rt_read_u32(&record);
    rt_read_bytes(&record, sizeof(uint32_t)); /* the number of other tables */
    function->first_file = table->layout == GO_1_2 ? 0 : rt_read_u32(&record);
    if (entry.failed || record.failed || !function->name || !*function->name || end <= start || !segment ||
        !segment->executable)
        return false;
    function->offset = segment->offset + (start - segment->address);
    function->size = RT_MIN(end - start, segment->size - (start - segment->address));
    return true;
}

bool rt_has_go_table(const struct rt_elf *elf)
{
    struct table table;
    return open_table(&table, elf);
}

/* A value, and the end of the code for which it holds. */
struct runs {
    struct rt_reader reader;
    uint32_t value;
    uint64_t end; /* from the function's start */
};

static struct runs runs_at(const struct table *table, uint32_t place)
{
    struct runs runs = { reader_at(table, table->runs, place), UINT32_MAX };

    runs.reader.failed |= !place;
    return runs;
}

/* A run is the change of the value, in zigzag form, and a length. After the first, no change marks the end.
 */
static bool next_run(struct runs *runs)
{
    uint32_t change = rt_read_uleb(&runs->reader);
    uint32_t length = change || !runs->end ? rt_read_uleb(&runs->reader) : 0;

    runs->value += change >> 1 ^ -(change & 1);
    runs->end += length;
    return length && !runs->reader.failed;
}

static const char *file_name(const struct table *table, const struct function *function, uint32_t number)
{
    struct rt_reader place =
        reader_at(table, table->unit_files, ((uint64_t)function->first_file + number) * sizeof(uint32_t));
    uint32_t distance = rt_read_u32(&place);

    return place.failed ? NULL : text_at(table, table->file_names, distance);
}

/* The adapter between Go's two calling conventions has the name of the function that it calls. */
static bool is_generated(const struct table *table, const struct function *function)
{
    struct runs files = runs_at(table, function->file_runs);
    const char *file = next_run(&files) ? file_name(table, function, files.value) : NULL;

    return file && !strcmp(file, "<autogenerated>");
}

bool rt_gather_go_symbols(const struct rt_elf *elf, struct rt_symbols *symbols)
{
    struct table table;
    struct function function;

    if (!open_table(&table, elf))
        return true;
    for (uint64_t i = 0; i < table.function_count; i++)
        if (read_function(&table, i, &function) &&
            !rt_symbols_add(symbols, function.name, function.offset, function.size,
                            is_generated(&table, &function) ? RT_SYMBOL_LOCAL : 0))
            return false;
    return true;
}

static bool add_rows(const struct table *table, const struct function *function, struct rt_dwarf_unit *unit)
{
    struct runs files = runs_at(table, function->file_runs), lines = runs_at(table, function->line_runs);
    const char *file = NULL;

    for (uint64_t done = 0; done < function->size;) {
        if (files.end == done) {
            if (!next_run(&files))
                break;
            file = file_name(table, function, files.value);
        }
        if (lines.end == done && !next_run(&lines))
            break;
        uint64_t end = RT_MIN(RT_MIN(files.end, lines.end), function->size);
        struct retread_line_row row = { function->offset + done, end - done, file, lines.value, true };
        if (file && (int32_t)lines.value > 0 && !RT_PUSH(&unit->rows, row))
            return false;
        done = end;
    }
    return true;
}

bool rt_gather_go_rows(struct retread_binary *binary, struct rt_dwarf_unit *unit)
{
    struct table table;
    struct function function;
    uint64_t done = 1; /* rows must be in order, and none may be at offset 0 */

    if (!open_table(&table, &binary->elf))
        return true;
    for (uint64_t i = 0; i < table.function_count; i++) {
        if (!read_function(&table, i, &function) || function.offset < done)
            continue;
        if (!add_rows(&table, &function, unit))
            return false;
        done = function.offset + function.size;
    }
    return true;
}
