/*
 * The line tables of DWARF 2 to 5. libdw reads them too, but sorts all rows of a unit together. The rows of a
 * function that the linker discarded count from address 0, and could then not be told from those of live
 * code.
 */
#include "image/units.h"

#include <dwarf.h>
#include <stdio.h>

enum { MOST_FORMATS = 16, LONGEST_PATH = 1 << 14 };

struct file {
    const char *name; /* NULL if its form is unknown */
    uint64_t folder;
    const char *path; /* joined when it is first asked for */
};

struct file_list {
    struct file *items;
    size_t count;
};

/* It lies in the binary's arena. That of a damaged table has no files and an empty program. */
struct header {
    const char *compile_folder;
    struct file_list folders, files; /* by their number */
    struct rt_reader program;
    const uint8_t *operand_counts;
    uint8_t address_factor, line_range, first_special_opcode;
    int8_t line_base;
    bool starts_as_statement;
};

struct header_reader {
    struct rt_dwarf *dwarf;
    const struct rt_debug_sections *sections;
    struct rt_reader bytes;
    size_t offset_size;
};

static const char *string_in(struct rt_bytes section, uint64_t offset)
{
    return offset < section.size ? (const char *)section.start + offset : NULL;
}

/* A field of a DWARF 5 file entry. It gives a text, a number or neither. */
static void read_field(struct header_reader *reader, uint64_t form, const char **text, uint64_t *number)
{
    const struct rt_bytes *contents = reader->sections->contents;
    struct rt_reader *bytes = &reader->bytes;

    switch (form) {
    case DW_FORM_string: *text = rt_read_string(bytes); break;
    case DW_FORM_line_strp:
        *text = string_in(contents[RT_DEBUG_LINE_STR], rt_read_unsigned(bytes, reader->offset_size));
        break;
    case DW_FORM_strp:
        *text = string_in(contents[RT_DEBUG_STR], rt_read_unsigned(bytes, reader->offset_size));
        break;
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        *text = string_in(reader->dwarf->shared.sections.contents[RT_DEBUG_STR],
                          rt_read_unsigned(bytes, reader->offset_size));
        break;
    case DW_FORM_udata: *number = rt_read_uleb(bytes); break;
    case DW_FORM_data1: *number = rt_read_u8(bytes); break;
    case DW_FORM_data2: *number = rt_read_u16(bytes); break;
    case DW_FORM_data4: *number = rt_read_u32(bytes); break;
    case DW_FORM_data8: *number = rt_read_u64(bytes); break;
    case DW_FORM_data16: rt_read_bytes(bytes, 2 * sizeof(uint64_t)); break;
    case DW_FORM_block: rt_read_bytes(bytes, rt_read_uleb(bytes)); break;
    default: bytes->failed = true;
    }
}

static bool allocate_list(struct header_reader *reader, struct file_list *list, uint64_t count)
{
    list->items = rt_arena_alloc(&reader->dwarf->binary->arena, count * sizeof *list->items);
    list->count = list->items ? count : 0;
    reader->dwarf->out_of_memory |= !list->items;
    reader->bytes.failed |= !list->items;
    return list->items;
}

/* In DWARF 5, a list starts with the meaning and the form of each field of its entries. */
static void read_described_list(struct header_reader *reader, struct file_list *list)
{
    struct rt_reader *bytes = &reader->bytes;
    uint64_t meanings[MOST_FORMATS], forms[MOST_FORMATS];
    size_t field_count = rt_read_u8(bytes);

    bytes->failed |= field_count > MOST_FORMATS;
    for (size_t i = 0; i < field_count && !bytes->failed; i++) {
        meanings[i] = rt_read_uleb(bytes);
        forms[i] = rt_read_uleb(bytes);
    }
    uint64_t count = rt_read_uleb(bytes);
    bytes->failed |= count > rt_reader_left(bytes);
    if (bytes->failed || !allocate_list(reader, list, count))
        return;
    for (struct file *file = list->items; file < list->items + count && !bytes->failed; file++) {
        for (size_t i = 0; i < field_count; i++) {
            const char *text = NULL;
            uint64_t number = 0;
            read_field(reader, forms[i], &text, &number);
            file->name = meanings[i] == DW_LNCT_path ? text : file->name;
            file->folder = meanings[i] == DW_LNCT_directory_index ? number : file->folder;
        }
    }
}

/* False at the empty name that ends the list. */
static bool read_plain_entry(struct rt_reader *bytes, bool is_file, struct file *file)
{
    file->name = rt_read_string(bytes);
    if (!file->name || !*file->name)
        return false;
    if (is_file) {
        file->folder = rt_read_uleb(bytes);
        rt_read_uleb(bytes); /* its time */
        rt_read_uleb(bytes); /* its size */
    }
    return true;
}

/* Before DWARF 5, entries count from 1. */
static void read_plain_list(struct header_reader *reader, bool is_file, struct file_list *list)
{
    struct rt_reader ahead = reader->bytes;
    struct file unused;
    size_t count = 1;

    while (read_plain_entry(&ahead, is_file, &unused))
        count++;
    for (size_t i = allocate_list(reader, list, count); i && i < count; i++)
        read_plain_entry(&reader->bytes, is_file, &list->items[i]);
    rt_read_string(&reader->bytes);
}

static bool read_header(struct header_reader *reader, struct header *header)
{
    struct rt_reader *bytes = &reader->bytes;
    uint64_t length = rt_read_u32(bytes);

    reader->offset_size = length == UINT32_MAX ? sizeof(uint64_t) : sizeof(uint32_t);
    if (length == UINT32_MAX)
        length = rt_read_u64(bytes);
    bytes->size = bytes->position + RT_MIN(length, rt_reader_left(bytes));
    uint16_t version = rt_read_u16(bytes);
    if (version < 2 || version > 5)
        return false;
    rt_read_bytes(bytes, version >= 5 ? 2 : 0); /* the sizes of addresses and segments */
    uint64_t rest_size = rt_read_unsigned(bytes, reader->offset_size);
    header->program = *bytes;
    rt_read_bytes(&header->program, rest_size);

    header->address_factor = rt_read_u8(bytes);
    rt_read_bytes(bytes, version >= 4); /* operations to an instruction, which only VLIW has */
    header->starts_as_statement = rt_read_u8(bytes);
    header->line_base = (int8_t)rt_read_u8(bytes);
    header->line_range = rt_read_u8(bytes);
    header->first_special_opcode = rt_read_u8(bytes);
    if (!header->line_range || !header->first_special_opcode)
        return false;
    header->operand_counts = rt_read_bytes(bytes, header->first_special_opcode - 1);
    if (version >= 5) {
        read_described_list(reader, &header->folders);
        read_described_list(reader, &header->files);
    } else {
        read_plain_list(reader, false, &header->folders);
        read_plain_list(reader, true, &header->files);
        if (header->folders.count)
            header->folders.items[0].name = header->compile_folder;
    }
    return !bytes->failed && !header->program.failed;
}

/* Headers are kept by their table's offset and file. NULL if the unit has none, or when memory runs out. */
static struct header *header_of(struct rt_dwarf *dwarf, Dwarf_Die *unit_die)
{
    bool is_shared = dwarf_cu_getdwarf(unit_die->cu) == dwarf->shared.handle.dwarf;
    const struct rt_debug_sections *sections = is_shared ? &dwarf->shared.sections : &dwarf->main.sections;
    struct rt_bytes tables = sections->contents[RT_DEBUG_LINE];
    Dwarf_Attribute attribute;
    Dwarf_Word offset;

    if (dwarf_formudata(dwarf_attr(unit_die, DW_AT_stmt_list, &attribute), &offset) || offset >= tables.size)
        return NULL;
    uint64_t *known = rt_map_insert(&dwarf->line_headers, 2 * offset + is_shared);
    if (known && *known)
        return (struct header *)*known;
    struct header *header = known ? rt_arena_alloc(&dwarf->binary->arena, sizeof *header) : NULL;
    if (!header) {
        dwarf->out_of_memory = true;
        return NULL;
    }
    struct header_reader reader = { dwarf, sections, { tables.start, tables.size, offset } };
    header->compile_folder = dwarf_formstring(dwarf_attr(unit_die, DW_AT_comp_dir, &attribute));
    if (!read_header(&reader, header))
        *header = (struct header){ 0 };
    *known = (uintptr_t)header;
    return header;
}

static const char *join_path(struct rt_dwarf *dwarf, const char *folder, const char *name)
{
    size_t size = strnlen(folder, LONGEST_PATH) + strnlen(name, LONGEST_PATH) + sizeof "/";
    char *path = rt_arena_alloc(&dwarf->binary->arena, size);

    if (path)
        snprintf(path, size, "%.*s/%.*s", LONGEST_PATH, folder, LONGEST_PATH, name);
    dwarf->out_of_memory |= !path;
    return path;
}

static const char *path_of(struct rt_dwarf *dwarf, struct header *header, uint64_t number)
{
    struct file *file = number < header->files.count ? &header->files.items[number] : NULL;

    if (!file || !file->name || file->path)
        return file ? file->path : NULL;
    const char *folder =
        file->folder < header->folders.count ? header->folders.items[file->folder].name : NULL;
    const char *path =
        *file->name == '/' || !folder || !*folder ? file->name : join_path(dwarf, folder, file->name);
    const char *root = header->compile_folder ?: "";
    size_t length = strlen(root);

    /* The folder of the compilation may itself be relative, and is then joined only once. */
    if (path && *path != '/' && length && (strncmp(path, root, length) != 0 || path[length] != '/'))
        path = join_path(dwarf, root, path + (strncmp(path, "./", 2) == 0 ? 2 : 0));
    return file->path = path;
}

const char *rt_unit_file(struct rt_dwarf *dwarf, Dwarf_Die *unit_die, uint64_t number)
{
    struct header *header = header_of(dwarf, unit_die);
    return header ? path_of(dwarf, header, number) : NULL;
}

struct row {
    uint64_t address, file;
    uint32_t line, discriminator;
    bool is_statement;
};

/* The rows for one run of addresses. The last only marks its end. */
struct sequence {
    uint64_t offset; /* of its first address */
    size_t first, count;
};

struct machine {
    struct rt_dwarf *dwarf;
    struct header *header;
    struct row next;
    RT_ARRAY(struct row) rows;
    RT_ARRAY(struct sequence) sequences; /* only those of live code */
    size_t sequence_start;
};

static void emit_row(struct machine *machine)
{
    size_t count = machine->rows.count;

    if (count == machine->sequence_start || machine->next.address >= machine->rows.items[count - 1].address)
        machine->dwarf->out_of_memory |= !RT_PUSH(&machine->rows, machine->next);
    machine->next.discriminator = 0;
}

static void end_sequence(struct machine *machine)
{
    struct sequence sequence = { 0, machine->sequence_start, machine->rows.count - machine->sequence_start };

    if (sequence.count > 1 &&
        rt_dwarf_offset(machine->dwarf, machine->rows.items[sequence.first].address, &sequence.offset))
        machine->dwarf->out_of_memory |= !RT_PUSH(&machine->sequences, sequence);
    else
        machine->rows.count = sequence.first;
    machine->sequence_start = machine->rows.count;
    machine->next =
        (struct row){ .file = 1, .line = 1, .is_statement = machine->header->starts_as_statement };
}

static void run_extended(struct machine *machine, struct rt_reader *program)
{
    uint64_t size = rt_read_uleb(program);
    const uint8_t *bytes = rt_read_bytes(program, size);
    struct rt_reader operands = rt_reader_of(bytes, bytes ? size : 0);

    switch (rt_read_u8(&operands)) {
    case DW_LNE_end_sequence:
        emit_row(machine);
        end_sequence(machine);
        break;
    case DW_LNE_set_address:
        if (size > 1 && size - 1 <= sizeof(uint64_t))
            machine->next.address = rt_read_unsigned(&operands, size - 1);
        break;
    case DW_LNE_set_discriminator: machine->next.discriminator = rt_read_uleb(&operands); break;
    default: break;
    }
}

static void run_program(struct machine *machine)
{
    const struct header *header = machine->header;
    struct rt_reader program = header->program;
    struct row *next = &machine->next;
    uint64_t factor = header->address_factor;

    end_sequence(machine);
    while (rt_reader_left(&program) && !program.failed && !machine->dwarf->out_of_memory) {
        uint8_t opcode = rt_read_u8(&program);
        if (opcode >= header->first_special_opcode) {
            next->address += factor * ((opcode - header->first_special_opcode) / header->line_range);
            next->line += header->line_base + (opcode - header->first_special_opcode) % header->line_range;
            emit_row(machine);
            continue;
        }
        switch (opcode) {
        case 0: run_extended(machine, &program); break;
        case DW_LNS_copy: emit_row(machine); break;
        case DW_LNS_advance_pc: next->address += factor * rt_read_uleb(&program); break;
        case DW_LNS_advance_line: next->line += rt_read_leb(&program, true); break;
        case DW_LNS_set_file: next->file = rt_read_uleb(&program); break;
        case DW_LNS_negate_stmt: next->is_statement = !next->is_statement; break;
        case DW_LNS_const_add_pc:
            next->address += factor * ((UINT8_MAX - header->first_special_opcode) / header->line_range);
            break;
        case DW_LNS_fixed_advance_pc: next->address += rt_read_u16(&program); break;
        default:
            for (unsigned i = 0; i < header->operand_counts[opcode - 1]; i++)
                rt_read_uleb(&program);
        }
    }
}

/* A row on its way into the unit. */
struct placed_row {
    struct retread_line_row row;
    uint32_t discriminator;
    bool is_overlap; /* an earlier sequence has its code: the linker has folded two functions */
    size_t order;
};

typedef RT_ARRAY(struct placed_row) placed_rows;

static int compare_sequences(const void *left, const void *right)
{
    const struct sequence *a = left, *b = right;
    return RT_ORDER(a->offset, b->offset) ?: RT_ORDER(a->first, b->first);
}

static int compare_placed(const void *left, const void *right)
{
    const struct placed_row *a = left, *b = right;
    return RT_ORDER(a->row.offset, b->row.offset) ?: RT_ORDER(b->is_overlap, a->is_overlap) ?: RT_ORDER(a->order, b->order);
}

/* Gives whether any rows overlap. */
static bool place_rows(struct machine *machine, placed_rows *placed)
{
    struct rt_dwarf *dwarf = machine->dwarf;
    uint64_t covered = 0;
    bool overlaps = false;

    RT_SORT(&machine->sequences, compare_sequences);
    RT_EACH (sequence, &machine->sequences) {
        const struct row *first = &machine->rows.items[sequence->first], *last = first + sequence->count - 1;
        uint64_t size = RT_MIN(last->address - first->address, dwarf->binary->elf.size - sequence->offset);
        for (const struct row *row = first; row->address - first->address < size; row++) {
            uint64_t start = row->address - first->address,
                     end = RT_MIN(row[1].address - first->address, size);
            struct placed_row item = { { sequence->offset + start, end - start, NULL, row->line,
                                         row->is_statement },
                                       row->discriminator,
                                       sequence->offset + start < covered,
                                       placed->count };
            overlaps |= item.is_overlap;
            if ((int32_t)row->line > 0 && (item.row.file = path_of(dwarf, machine->header, row->file)))
                dwarf->out_of_memory |= !RT_PUSH(placed, item);
        }
        covered = RT_MAX(covered, sequence->offset + size);
    }
    return overlaps;
}

/* An overlapping row stays, with no size, where it starts with a row of the sequence that has the code. */
static bool keep_rows(const placed_rows *placed, struct rt_dwarf_unit *unit)
{
    for (size_t i = 0, owner = 0; i < placed->count; i++) {
        struct placed_row item = placed->items[i];
        for (owner = RT_MAX(owner, i); owner < placed->count && placed->items[owner].is_overlap;)
            owner++;
        if (owner == placed->count || placed->items[owner].row.offset != item.row.offset)
            continue;
        item.row.size = item.is_overlap ? 0 : item.row.size;
        if (!RT_PUSH(&unit->rows, item.row) ||
            (item.discriminator && !RT_EXTEND(&unit->discriminators, unit->rows.count)))
            return false;
        if (item.discriminator)
            unit->discriminators.items[unit->rows.count - 1] = item.discriminator;
    }
    return true;
}

bool rt_read_line_program(struct rt_dwarf *dwarf, struct rt_dwarf_unit *unit)
{
    struct machine machine = { dwarf, header_of(dwarf, &unit->die) };
    placed_rows placed = { 0 };

    if (machine.header) {
        run_program(&machine);
        if (place_rows(&machine, &placed))
            RT_SORT(&placed, compare_placed);
        dwarf->out_of_memory |= !keep_rows(&placed, unit);
    }
    RT_RELEASE(&machine.rows);
    RT_RELEASE(&machine.sequences);
    RT_RELEASE(&placed);
    return !dwarf->out_of_memory;
}
