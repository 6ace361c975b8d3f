#include "tables.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum source { FROM_AUTO, FROM_SFRAME, FROM_EH_FRAME };
enum byte_order { SAME_ORDER, LITTLE, BIG };

static int source, byte_order, version = -1;
static uint64_t table_address;
static bool address_is_given, pc_relative;

struct job {
    const struct action *action;
    struct cli_table table, reference;
    int count; /* of the operands after FILE */
    char **operands;
    int verdict; /* the exit status, if it does not stand in the way of the output */
};

/* Hexadecimal, with or without 0x; spaces around it are allowed. */
static bool read_address(const char *text, uint64_t *address)
{
    char *end;

    text += strspn(text, " \t");
    errno = 0;
    *address = strtoull(text, &end, 16);
    return isxdigit((unsigned char)*text) && !errno && !end[strspn(end, " \t\r\n")];
}

static const char *parse_address(const struct cli_option *option, const char *text)
{
    address_is_given = true;
    return read_address(text, option->target) ? NULL : "a hexadecimal address";
}

static const struct cli_option options[] = {
    { "from", "auto|sframe|eh-frame", cli_choice, &source,
      "the section to read; auto lets lookup and convert fall back on .eh_frame" },
    { "address", "ADDR", parse_address, &table_address,
      "where a bare table lies, read or written (default 0)" },
    { "version", "1|2|3", cli_choice, &version, "convert: the version to write (default 3)" },
    { "byte-order", "same|little|big", cli_choice, &byte_order, "convert: the byte order to write" },
    { "pc-relative", NULL, cli_flag, &pc_relative,
      "convert: in version 2, the addresses of binutils 2.45 and not of 2.44" },
    { 0 },
};

static int open_table(struct cli_table *table, const char *path, bool may_fall_back)
{
    struct retread_error error, second_error;
    enum retread_sframe_source chosen =
        source == FROM_EH_FRAME ? RETREAD_SFRAME_FROM_EH_FRAME : RETREAD_SFRAME_FROM_SFRAME;
    enum retread_status status = cli_table_open(table, path, chosen, table_address, &error);

    bool is_empty = !status && table->is_elf && !retread_sframe_function(table->sframe, 0) &&
                    !retread_sframe_omission(table->sframe, 0);
    if ((status != RETREAD_ERR_NOT_FOUND && !is_empty) || source != FROM_AUTO || !may_fall_back)
        return status ? cli_fail(&error) : CLI_DONE;
    struct cli_table converted;
    if (cli_table_open(&converted, path, RETREAD_SFRAME_FROM_EH_FRAME, 0, &second_error)) {
        cli_table_close(&converted);
        return is_empty && second_error.code == RETREAD_ERR_NOT_FOUND ? CLI_DONE : cli_fail(&second_error);
    }
    cli_table_close(table);
    *table = converted;
    cli_note("%s has %s .sframe section, so its .eh_frame is used", path, is_empty ? "an empty" : "no");
    return CLI_DONE;
}

/* Names the valid functions that SFrame cannot express, and counts them. */
static size_t note_omissions(const struct cli_table *table)
{
    const struct retread_sframe_omission *omission;
    size_t count = 0;

    for (size_t i = 0; (omission = retread_sframe_omission(table->sframe, i)); i++) {
        if (!omission->damaged) {
            cli_table_note_omission(table, omission->address, omission->cause);
            count++;
        }
    }
    return count;
}

static int dump(FILE *stream, void *context)
{
    const struct job *job = context;

    if (retread_sframe_function(job->table.sframe, 0) || !retread_sframe_omission(job->table.sframe, 0))
        cli_table_print(stream, &job->table);
    fflush(stream);
    note_omissions(&job->table);
    return cli_table_note_damage(&job->table);
}

static int lookup(FILE *stream, void *context)
{
    const struct job *job = context;

    for (int i = 0; i < job->count; i++) {
        const char *text = job->operands[i] + strspn(job->operands[i], " \t");
        uint64_t address;

        read_address(text, &address);
        fprintf(stream, "%.*s ", (int)strcspn(text, " \t\r\n"), text);
        cli_table_print_rule(stream, &job->table, retread_sframe_lookup(job->table.sframe, address));
        fputc('\n', stream);
    }
    return cli_table_note_damage(&job->table);
}

/* A function ends where the next one begins. That must hold even if the next one is left out. */
static struct retread_sframe_function without_overlap(const struct retread_sframe *table, size_t index)
{
    struct retread_sframe_function own = *retread_sframe_function(table, index);
    const struct retread_sframe_function *next;

    while ((next = retread_sframe_function(table, ++index)) && next->address - own.address < own.size)
        if (next->size)
            own.size = next->address - own.address;
    return own;
}

static enum retread_status copy_function(const struct cli_table *table, size_t index,
                                         struct retread_sframe_writer *writer, struct retread_error *error)
{
    struct retread_sframe_function function = without_overlap(table->sframe, index);
    struct retread_sframe_row *rows = calloc(function.row_count + 1, sizeof *rows);

    if (!rows) {
        *error = (struct retread_error){ RETREAD_ERR_MEMORY, RETREAD_NO_POSITION, "out of memory" };
        return error->code;
    }
    for (size_t i = 0; i < function.row_count; i++)
        retread_sframe_row(table->sframe, index, i, &rows[i]);
    enum retread_status status = retread_sframe_writer_add(writer, &function, rows, error);
    free(rows);
    return status;
}

static int write_functions(FILE *stream, const struct cli_table *table, struct retread_sframe_writer *writer)
{
    const struct retread_sframe_function *function;
    size_t written = 0, left_out = note_omissions(table), size;
    struct retread_error error;
    const uint8_t *bytes;

    for (size_t i = 0; (function = retread_sframe_function(table->sframe, i)); i++) {
        enum retread_status status = copy_function(table, i, writer, &error);
        if (status && status != RETREAD_ERR_UNSUPPORTED)
            return cli_fail(&error);
        if (status)
            cli_table_note_omission(table, function->address, error.message);
        ++*(status ? &left_out : &written);
    }
    if (retread_sframe_writer_finish(writer, &bytes, &size, &error))
        return cli_fail(&error);
    fwrite(bytes, 1, size, stream);
    cli_note("converted %zu of %zu functions", written, written + left_out);
    return CLI_DONE;
}

static int convert(FILE *stream, void *context)
{
    const struct job *job = context;
    struct retread_sframe_format format = *retread_sframe_format(job->table.sframe);
    struct retread_sframe_writer *writer;
    struct retread_error error;

    if (isatty(fileno(stream)))
        return cli_misuse("a table is binary: write it to a file with -o");
    if (cli_table_note_damage(&job->table))
        return CLI_FAILED;
    if (!format.machine) {
        cli_note("%s: no data", job->table.path);
        return CLI_DONE;
    }
    format.address = table_address;
    format.version = version < 0 ? 3 : version + 1;
    format.big_endian = byte_order == SAME_ORDER ? format.big_endian : byte_order == BIG;
    format.pc_relative = format.version > 2 || pc_relative;
    if (retread_sframe_writer_create(&format, &writer, &error))
        return cli_fail(&error);
    int status = write_functions(stream, &job->table, writer);
    retread_sframe_writer_destroy(writer);
    return status;
}

static int verify(FILE *stream, void *context)
{
    struct job *job = context;
    enum retread_sframe_machine machine = retread_sframe_format(job->table.sframe)->machine;

    if (machine && machine != retread_sframe_format(job->reference.sframe)->machine) {
        cli_note("%s and %s are for different machines", job->table.path, job->reference.path);
        return CLI_FAILED;
    }
    job->verdict = cli_table_verify(stream, &job->table, &job->reference);
    if (job->verdict && job->count && !address_is_given)
        cli_note("if %s was cut out of a file, give its section's address with --address", job->table.path);
    return cli_table_note_damage(&job->table) | cli_table_note_damage(&job->reference);
}

static const struct action {
    const char *name, *operands;
    int fewest, most; /* after FILE */
    int (*write)(FILE *stream, void *job);
} actions[] = {
    { "dump", "FILE", 0, 0, dump },
    { "lookup", "FILE ADDR...", 1, INT32_MAX, lookup },
    { "convert", "FILE", 0, 0, convert },
    { "verify", "FILE [TABLE]", 0, 1, verify },
};

static int check_usage(const struct action *action, const struct job *job)
{
    uint64_t address;

    if (job->count < action->fewest || job->count > action->most)
        return cli_misuse("sframe %s takes %s", action->name, action->operands);
    if (action->write != convert && (version >= 0 || byte_order || pc_relative))
        return cli_misuse("--version, --byte-order and --pc-relative belong to sframe convert");
    if (version == 0 && pc_relative)
        return cli_misuse("--pc-relative needs --version 2 or 3");
    if (action->write == verify && source == FROM_EH_FRAME)
        return cli_misuse("sframe verify checks an .sframe table, so it takes no --from eh-frame");
    for (int i = 0; action->write == lookup && i < job->count; i++)
        if (!read_address(job->operands[i], &address))
            return cli_misuse("'%s' is not a hexadecimal address", job->operands[i]);
    return CLI_DONE;
}

static int open_inputs(const struct action *action, const char *path, struct job *job)
{
    struct retread_error error;

    if (action->write != verify)
        return open_table(&job->table, path, action->write != dump);
    if (open_table(&job->table, job->count ? job->operands[0] : path, false))
        return CLI_FAILED;
    return cli_table_open(&job->reference, path, RETREAD_SFRAME_FROM_EH_FRAME, 0, &error) ? cli_fail(&error)
                                                                                          : CLI_DONE;
}

/* These mistakes show only once it is known whether the input is a bare table. */
static int check_inputs(const struct action *action, const char *path, const struct job *job)
{
    const char *replaced = cli_is_output(path)              ? path
                           : cli_is_output(job->table.path) ? job->table.path
                                                            : NULL;

    if (replaced && (action->write != convert || job->table.is_elf))
        return cli_misuse("the output would replace %s; choose another name for -o", replaced);
    if (address_is_given && action->write != convert && job->table.is_elf)
        return cli_misuse("--address is for a bare table; %s is an ELF file, and has its own addresses",
                          job->table.path);
    return CLI_DONE;
}

/* Names and segments are looked up on the way, which may have run out of memory. */
static int act(FILE *stream, void *context)
{
    struct job *job = context;
    struct retread_error error;
    int status = job->action->write(stream, job);

    if ((job->table.image && retread_image_check(job->table.image, &error)) ||
        (job->reference.image && retread_image_check(job->reference.image, &error)))
        return cli_fail(&error);
    return status;
}

static int run(int count, char **operands)
{
    const struct action *action = actions;

    while (count && action < actions + CLI_COUNT(actions) && strcasecmp(action->name, operands[0]) != 0)
        action++;
    if (!count || action == actions + CLI_COUNT(actions))
        return cli_misuse("choose dump, lookup, convert or verify");

    struct job job = { action, .count = count - 2, .operands = operands + 2 };
    int status = check_usage(action, &job) ?: open_inputs(action, operands[1], &job);
    status = status ?: check_inputs(action, operands[1], &job) ?: cli_with_output(act, &job);
    cli_table_close(&job.table);
    cli_table_close(&job.reference);
    return status ?: job.verdict;
}

const struct cli_command cli_command_sframe = {
    .name = "sframe",
    .summary = "show, search, convert and check SFrame stack-trace tables",
    .operands = "dump|lookup|convert|verify FILE ...",
    .description = "FILE is an ELF file, or a bare table. Addresses are the file's own, in hexadecimal.\n\n"
                   "  dump FILE            every function and row\n"
                   "  lookup FILE ADDR...  the rule for each address, or 'none'; 'u' is 'not saved'\n"
                   "  convert FILE         a bare table, from another version or from .eh_frame\n"
                   "  verify FILE [TABLE]  check FILE's table, or TABLE, against FILE's .eh_frame",
    .examples = "retread sframe dump ./server\n"
                "retread sframe dump --from eh-frame /usr/bin/ls\n"
                "retread sframe lookup ./server 0x1139 0x1150\n"
                "retread sframe convert /usr/bin/ls --version 2 -o ls.sframe\n"
                "retread sframe verify /usr/bin/ls ls.sframe\n",
    .options = { options, cli_output_options },
    .run = run,
};
