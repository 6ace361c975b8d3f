/* What could have run in a binary: its functions, their conditional branches, and its statements. */
#include "base/search.h"
#include "base/util.h"
#include "image/binary.h"
#include "symbolize/functions.h"
#include "views/coverage/coverage.h"
#include "x86/decode.h"

struct outliner {
    struct retread_coverage *coverage;
    struct rt_outline *outline;
    struct retread_binary *binary;
    const uint8_t *bytes;
    uint64_t size;
    enum retread_mode mode;
    const struct retread_line_row *rows;
    size_t row_count;
    struct rt_functions functions;
    RT_ARRAY(uint32_t) first_entries; /* by function: the index of its first part that is an entry, plus 1 */
    RT_ARRAY(uint32_t) function_of_part;
    struct rt_writer folded_names;
    const char *recent_file, *recent_file_copy; /* rows come in long runs of one file */
};

/* `row` may be NULL. */
static bool place_at(struct outliner *outliner, uint64_t offset, const struct retread_line_row *row,
                     struct rt_source_place *place)
{
    if (row && row->file != outliner->recent_file) {
        outliner->recent_file = row->file;
        outliner->recent_file_copy = rt_coverage_text(outliner->coverage, row->file);
    }
    *place =
        (struct rt_source_place){ offset, row ? outliner->recent_file_copy : NULL, row ? row->number : 0 };
    return !row || place->file;
}

static const struct retread_line_row *row_holding(const struct outliner *outliner, uint64_t offset)
{
    size_t next = RT_COUNT_UP_TO(outliner->rows, outliner->row_count, offset, offset);
    const struct retread_line_row *row = next ? &outliner->rows[next - 1] : NULL;
    return row && offset - row->offset < row->size ? row : NULL;
}

/* The later rows at a function's first instruction are its statements, or those of an inlined function. */
static const struct retread_line_row *opening_row(const struct outliner *outliner, uint64_t offset)
{
    const struct retread_line_row *row = row_holding(outliner, offset);

    if (!row || row->offset != offset)
        return NULL;
    while (row > outliner->rows && row[-1].offset == offset && row[-1].is_statement)
        row--;
    return row;
}

static bool decode(const struct outliner *outliner, uint64_t offset, struct rt_x86_instruction *instruction)
{
    if (outliner->size - offset >= RT_X86_LOOKAHEAD)
        return rt_x86_decode(outliner->bytes + offset, outliner->mode, instruction);

    uint8_t padded[RT_X86_LOOKAHEAD] = { 0 };
    return rt_x86_decode(memcpy(padded, outliner->bytes + offset, outliner->size - offset), outliner->mode,
                         instruction);
}

static bool add_conditionals(struct outliner *outliner, uint64_t offset, uint64_t end)
{
    for (struct rt_x86_instruction instruction; offset < end && decode(outliner, offset, &instruction);
         offset += instruction.length) {
        struct rt_source_place place;
        if (instruction.branch == RETREAD_BRANCH_CONDITIONAL &&
            !(place_at(outliner, offset, row_holding(outliner, offset), &place) &&
              RT_PUSH(&outliner->outline->conditionals, place)))
            return false;
    }
    return true;
}

static bool name_part(struct outliner *outliner, const struct rt_function *function,
                      struct rt_outlined_part *part)
{
    const struct rt_identity *identity = function->identity;
    struct rt_writer *folded = &outliner->folded_names;

    folded->next = folded->start;
    if (identity)
        rt_write_folded_names(folded, outliner->binary, identity->entry);
    return rt_writer_text(folded) &&
           (part->folded_names = rt_coverage_text(outliner->coverage, folded->start)) &&
           (part->linker_name = rt_coverage_text(outliner->coverage, function->linker_name)) &&
           (part->qualifier =
                rt_coverage_text(outliner->coverage, identity ? rt_identity_qualifier(identity) : ""));
}

static bool add_part(struct outliner *outliner, const struct rt_extent *extent, uint64_t end)
{
    /* A symbol may go on after one that lies within it. */
    struct rt_outlined_part part = { .size = end - extent->first,
                                     .is_entry =
                                         extent->kind != RT_EXTENT_COLD && extent->first == extent->start };

    if (!RT_EXTEND(&outliner->first_entries, (size_t)extent->function + 1))
        return false;
    uint32_t *first_entry = &outliner->first_entries.items[extent->function];
    if (part.is_entry && !*first_entry)
        *first_entry = outliner->outline->parts.count + 1;
    return name_part(outliner, outliner->functions.by_id.items[extent->function], &part) &&
           place_at(outliner, extent->first, opening_row(outliner, extent->first), &part.start) &&
           RT_PUSH(&outliner->function_of_part, extent->function) &&
           RT_PUSH(&outliner->outline->parts, part) && add_conditionals(outliner, extent->first, end);
}

static bool add_parts(struct outliner *outliner, uint64_t offset, uint64_t end)
{
    while (offset < end) {
        const struct rt_extent *extent = rt_functions_search(&outliner->functions, outliner->binary, offset);
        if (!extent)
            return false;
        uint64_t next = RT_MIN(RT_MAX(extent->end, offset + 1), end);
        if (extent->kind != RT_EXTENT_PLT && extent->kind != RT_EXTENT_UNBOUNDED &&
            !add_part(outliner, extent, next))
            return false;
        offset = next;
    }
    return true;
}

static int compare_segments(const void *a, const void *b)
{
    return RT_ORDER(((const struct rt_segment *)a)->offset, ((const struct rt_segment *)b)->offset);
}

static bool add_segments(struct outliner *outliner, const struct rt_elf *elf)
{
    RT_ARRAY(struct rt_segment) code = { 0 };
    uint64_t done = 0;
    bool fits = true;

    RT_EACH (segment, &elf->segments)
        fits = fits && (!segment->executable || RT_PUSH(&code, *segment));
    RT_SORT(&code, compare_segments);
    RT_EACH (segment, &code) {
        uint64_t end = RT_MIN(segment->offset + segment->size, outliner->size);
        fits = fits && add_parts(outliner, RT_MAX(segment->offset, done), end);
        done = RT_MAX(done, end);
    }
    RT_RELEASE(&code);
    return fits;
}

static bool add_functions(struct outliner *outliner)
{
    const struct rt_elf *elf;
    enum retread_status status = rt_binary_elf(outliner->binary, &elf, NULL);

    outliner->mode = !status && elf->header.e_machine == EM_386 ? RETREAD_MODE_32 : RETREAD_MODE_64;
    if (status == RETREAD_ERR_MEMORY ||
        !(status ? add_parts(outliner, 0, outliner->size) : add_segments(outliner, elf)))
        return false;
    for (size_t i = 0; i < outliner->function_of_part.count; i++) {
        struct rt_outlined_part *part = &outliner->outline->parts.items[i];
        uint32_t first_entry = outliner->first_entries.items[outliner->function_of_part.items[i]];
        part->owner = first_entry ? first_entry - 1 : i;
        part->is_entry |= !first_entry;
    }
    return true;
}

/* Other rows are instructions that were moved, and may run though their line does not. */
static bool add_statements(struct outliner *outliner)
{
    for (size_t i = 0; i < outliner->row_count; i++) {
        const struct retread_line_row *row = &outliner->rows[i];
        struct rt_source_place place;
        if (row->is_statement && (row->size || row_holding(outliner, row->offset)) &&
            !(place_at(outliner, row->offset, row, &place) && RT_PUSH(&outliner->outline->statements, place)))
            return false;
    }
    return true;
}

bool rt_outline_read(struct retread_coverage *coverage, struct rt_outline *outline,
                     struct retread_binary *binary)
{
    struct outliner outliner = { coverage, outline, binary };
    struct retread_section *section;

    if (retread_binary_lines(binary, &outliner.rows, &outliner.row_count, NULL) == RETREAD_ERR_MEMORY)
        return false;
    enum retread_status status = retread_binary_section(binary, &section, NULL)
                                     ?: retread_section_map(section, &outliner.bytes, &outliner.size, NULL);
    if (status != RETREAD_OK)
        return status != RETREAD_ERR_MEMORY;

    if (add_functions(&outliner) && add_statements(&outliner))
        outline->path = rt_coverage_text(coverage, retread_binary_path(binary));
    retread_section_unmap(section, NULL);
    rt_functions_release(&outliner.functions);
    RT_RELEASE(&outliner.first_entries);
    RT_RELEASE(&outliner.function_of_part);
    rt_writer_release(&outliner.folded_names);
    return outline->path;
}
