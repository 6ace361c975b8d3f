#include "tables.h"

#include <retread/place.h>

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static bool is_elf(const char *path)
{
    char magic[SELFMAG];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool found = read(fd, magic, sizeof magic) == sizeof magic && !memcmp(magic, ELFMAG, sizeof magic);

    if (fd >= 0)
        close(fd);
    return found;
}

enum retread_status cli_table_open(struct cli_table *table, const char *path,
                                   enum retread_sframe_source source, uint64_t address,
                                   struct retread_error *error)
{
    struct retread_sframe_options options = { sizeof options, address, .source = source, .salvage = true };

    *table = (struct cli_table){ path };
    enum retread_status status = retread_sframe_open(path, &options, &table->sframe, error);
    table->is_elf = !status && is_elf(path);
    if (!table->is_elf)
        return status;
    return retread_image_create(NULL, &table->image, error)
               ?: retread_image_binary(table->image, path, NULL, 0, &table->binary, error);
}

void cli_table_close(struct cli_table *table)
{
    retread_sframe_close(table->sframe);
    retread_image_destroy(table->image);
    *table = (struct cli_table){ 0 };
}

static bool find_offset(const struct cli_table *table, uint64_t address, uint64_t *offset)
{
    return table->binary && (retread_sframe_object_offset(table->sframe, address, offset) ||
                             retread_binary_offset(table->binary, address, offset));
}

bool cli_table_file_holds(const struct cli_table *table, uint64_t address)
{
    return find_offset(table, address, &(uint64_t){ 0 });
}

const char *cli_table_name(const struct cli_table *table, uint64_t address)
{
    uint64_t offset;

    if (!find_offset(table, address, &offset))
        return "";
    struct retread_place place;
    retread_place_at(table->binary, offset, 0, &place);
    return place.symbol && !place.symbol_offset ? place.symbol : "";
}

void cli_table_note_omission(const struct cli_table *table, uint64_t address, const char *cause)
{
    const char *name = cli_table_name(table, address);
    cli_note("left out 0x%" PRIx64 "%s%s: %s", address, *name ? " " : "", name, cause);
}

int cli_table_note_damage(const struct cli_table *table)
{
    enum { MOST_SHOWN = 20 };
    const struct retread_sframe_omission *omission;
    size_t count = 0;

    for (size_t i = 0; (omission = retread_sframe_omission(table->sframe, i)); i++)
        if (omission->damaged && count++ < MOST_SHOWN)
            cli_note("%s: offset 0x%" PRIx64 ": %s", table->path, omission->position, omission->cause);
    if (count)
        cli_note("%s: damaged functions: %zu; build or copy the file again", table->path, count);
    return count ? CLI_FAILED : CLI_DONE;
}

static void print_value(FILE *stream, const struct cli_table *table, const char *label,
                        struct retread_sframe_value value)
{
    bool in_brackets = value.kind == RETREAD_SFRAME_AT_REGISTER;
    uint16_t sp = 0, fp = 0;

    retread_sframe_registers(retread_sframe_format(table->sframe)->machine, &sp, &fp);
    fputs(label, stream);
    if (value.kind == RETREAD_SFRAME_NOT_SAVED)
        fputc('u', stream);
    else if (value.kind == RETREAD_SFRAME_AT_CFA)
        fprintf(stream, "cfa%+d", value.offset);
    else if (value.reg == sp || value.reg == fp)
        fprintf(stream, in_brackets ? "[%s%+d]" : "%s%+d", value.reg == sp ? "sp" : "fp", value.offset);
    else
        fprintf(stream, in_brackets ? "[r%d%+d]" : "r%d%+d", value.reg, value.offset);
}

void cli_table_print_rule(FILE *stream, const struct cli_table *table, const struct retread_sframe_rule *rule)
{
    if (!rule) {
        fputs("none", stream);
        return;
    }
    print_value(stream, table, "cfa=", rule->cfa);
    print_value(stream, table, " fp=", rule->fp);
    print_value(stream, table, " ra=", rule->ra);
    if (rule->flags & RETREAD_SFRAME_OUTERMOST)
        fputs(" outermost", stream);
    if (rule->flags & RETREAD_SFRAME_MANGLED_RA)
        fputs(" mangled", stream);
    if (rule->flags & RETREAD_SFRAME_SIGNAL_FRAME)
        fputs(" signal", stream);
}

static void print_function(FILE *stream, const struct cli_table *table, size_t index)
{
    const struct retread_sframe_function *function = retread_sframe_function(table->sframe, index);
    const char *name = cli_table_name(table, function->address);
    struct retread_sframe_row row;

    fprintf(stream, "\nfunction 0x%" PRIx64 " size=%u", function->address, function->size);
    if (function->repeat)
        fprintf(stream, " repeat=%u", function->repeat);
    if (function->flags & RETREAD_SFRAME_KEY_B)
        fputs(" key=b", stream);
    if (*name)
        fputs(" name=", stream);
    retread_write_text(stream, name);
    fputc('\n', stream);
    for (size_t i = 0; retread_sframe_row(table->sframe, index, i, &row); i++) {
        fprintf(stream, "  %s0x%" PRIx64 " ", function->repeat ? "+" : "",
                (function->repeat ? 0 : function->address) + row.start);
        cli_table_print_rule(stream, table, &row.rule);
        fputc('\n', stream);
    }
}

void cli_table_print(FILE *stream, const struct cli_table *table)
{
    static const char *const machines[] = {
        [RETREAD_SFRAME_X86_64] = "x86-64",
        [RETREAD_SFRAME_AARCH64] = "AArch64",
        [RETREAD_SFRAME_S390X] = "s390x",
    };
    const struct retread_sframe_format *format = retread_sframe_format(table->sframe);
    size_t functions = 0, rows = 0;

    for (; retread_sframe_function(table->sframe, functions); functions++)
        rows += retread_sframe_function(table->sframe, functions)->row_count;
    if (!functions) {
        fputs("no data\n", stream);
        return;
    }
    if (format->version)
        fprintf(stream, "SFrame version %u at 0x%" PRIx64 "%s", format->version, format->address,
                format->pc_relative ? ", PC-relative" : "");
    else
        fputs("from .eh_frame", stream);
    fprintf(stream, ", %s, %s-endian: %zu functions, %zu rows\n", machines[format->machine],
            format->big_endian ? "big" : "little", functions, rows);
    for (size_t i = 0; i < functions; i++)
        print_function(stream, table, i);
}
