/*
 * An ELF file or a bare table. Its .sframe is read and its .eh_frame converted; each table must survive being
 * written and read again. Then stacks are unwound through the file.
 */
#include "fuzz.h"

#include <retread/sframe.h>
#include <retread/unwind.h>

#include "base/array.h"

#include <zlib.h>

enum { BASE = 0x400000, STACK = 0x7ff000, STACK_WORDS = 64, MOST_WALKS = 48 };

struct addresses {
    RT_ARRAY(uint64_t) all;
};

static bool add_function(struct retread_sframe_writer *writer, const struct retread_sframe *table,
                         size_t index, struct addresses *starts)
{
    const struct retread_sframe_function *function = retread_sframe_function(table, index);
    RT_AUTO_FREE struct retread_sframe_row *rows = calloc(function->row_count + 1, sizeof *rows);

    for (size_t i = 0; i < function->row_count; i++) {
        REQUIRE(retread_sframe_row(table, index, i, &rows[i]));
        REQUIRE(RT_PUSH(&starts->all, function->address + rows[i].start));
        retread_sframe_lookup(table, function->address + rows[i].start);
    }
    REQUIRE(!retread_sframe_row(table, index, function->row_count, &rows[function->row_count]));
    return WORKS(retread_sframe_writer_add(writer, function, rows, &error));
}

static bool functions_overlap(const struct retread_sframe *table)
{
    const struct retread_sframe_function *last = retread_sframe_function(table, 0), *next;

    for (size_t i = 1; (next = retread_sframe_function(table, i)); i++, last = next)
        if (next->address - last->address < last->size)
            return true;
    return false;
}

static void compare_written(const struct retread_sframe *table, struct retread_sframe_writer *writer,
                            uint64_t table_address, size_t added)
{
    struct retread_sframe_options options = { sizeof options, table_address };
    struct retread_sframe *again;
    const uint8_t *bytes;
    uint64_t address;
    size_t size;

    if (!WORKS(retread_sframe_writer_finish(writer, &bytes, &size, &error)))
        return;
    MUST(retread_sframe_open_memory(bytes, size, &options, &again, &error));
    REQUIRE(!retread_sframe_function(again, added));

    /* A function that was left out no longer cuts short the one around it. */
    bool may_differ = retread_sframe_function(table, added) && functions_overlap(table);
    for (size_t i = 0; !may_differ && retread_sframe_function(again, i); i++)
        REQUIRE(retread_sframe_compare(again, i, table, &address) != RETREAD_ERR_MISMATCH);
    retread_sframe_close(again);
}

static void rewrite(const struct retread_sframe *table, size_t choices, struct addresses *starts)
{
    struct retread_sframe_format format = *retread_sframe_format(table);
    struct retread_sframe_writer *writer;
    size_t added = 0;

    format.version = 1 + choices % 3;
    format.pc_relative = choices / 3 % 2;
    format.big_endian ^= choices / 6 % 2;
    if (!WORKS(retread_sframe_writer_create(&format, &writer, &error)))
        return;
    for (size_t i = 0; retread_sframe_function(table, i); i++)
        added += add_function(writer, table, i, starts);
    compare_written(table, writer, format.address, added);
    retread_sframe_writer_destroy(writer);
}

static void read_table(const uint8_t *bytes, size_t size, enum retread_sframe_source source,
                       struct addresses *starts)
{
    struct retread_sframe_options options = { sizeof options, .source = source };
    const struct retread_sframe_omission *omission;
    struct retread_sframe *table;

    if (!WORKS(retread_sframe_open_memory(bytes, size, &options, &table, &error))) {
        options.salvage = true;
        if (!WORKS(retread_sframe_open_memory(bytes, size, &options, &table, &error)))
            return;
    }
    for (size_t i = 0; (omission = retread_sframe_omission(table, i)); i++) {
        REQUIRE(*omission->cause && (options.salvage || !omission->damaged));
        REQUIRE(RT_PUSH(&starts->all, omission->address + omission->size / 2));
    }
    rewrite(table, crc32_z(0, bytes, size), starts);
    retread_sframe_close(table);
}

/* The stack holds places in the code and in itself by turns. */
static void walk(struct retread_unwinder *unwinder, uint64_t view, const struct addresses *code, size_t first)
{
    struct retread_unwind_registers registers = { .known = first % 4 ? (1 << RETREAD_UNWIND_REGISTERS) - 1
                                                                     : 1 << RETREAD_UNWIND_RSP |
                                                                           1 << RETREAD_UNWIND_RIP };
    struct retread_unwind_stack stack;
    uint64_t copy[STACK_WORDS];

    for (size_t i = 0; i < STACK_WORDS; i++)
        copy[i] = (i + first) % 3 ? code->all.items[(first + i) % code->all.count] + 1 : STACK + 8 * (i + 4);
    for (size_t i = 0; i < RETREAD_UNWIND_REGISTERS; i++)
        registers.values[i] = i == RETREAD_UNWIND_RSP ? STACK : STACK + 8 * i;
    registers.values[RETREAD_UNWIND_RIP] = code->all.items[first];
    MUST(retread_unwind(unwinder, view, &registers, copy, sizeof copy, &stack, &error));
    REQUIRE(stack.count && stack.frames[0].address == code->all.items[first] && stack.end.cause);
}

static void unwind(const uint8_t *bytes, size_t size, struct addresses *starts)
{
    struct retread_mapping mapping = { BASE, BASE + size };
    struct retread_unwinder *unwinder;
    struct retread_section *section;
    struct retread_image *image;

    MUST(retread_image_create(NULL, &image, &error));
    MUST(retread_section_open_memory(bytes, size, NULL, "input", &section, &error));
    MUST(retread_image_add_binary(image, "input", section, &mapping.binary, &error));
    MUST(retread_image_map(image, RETREAD_ALL_PROCESSES, 0, &mapping, &error));
    RT_EACH (start, &starts->all) {
        retread_binary_offset(mapping.binary, *start, start);
        *start += BASE;
    }
    MUST(retread_unwinder_create(image, &unwinder, &error));
    for (size_t i = 0; i < starts->all.count; i += 1 + starts->all.count / MOST_WALKS)
        walk(unwinder, retread_image_view(image, RETREAD_ALL_PROCESSES, 0).id, starts, i);
    retread_unwinder_destroy(unwinder);
    retread_section_release(section);
    retread_image_destroy(image);
}

void fuzz_one(const uint8_t *bytes, size_t size)
{
    struct addresses starts = { 0 };

    read_table(bytes, size, RETREAD_SFRAME_FROM_SFRAME, &starts);
    if (fuzz_is_elf(bytes, size)) {
        read_table(bytes, size, RETREAD_SFRAME_FROM_EH_FRAME, &starts);
        unwind(bytes, size, &starts);
    }
    RT_RELEASE(&starts.all);
}
