/* The report of `sframe verify`. */
#include "tables.h"

#include <inttypes.h>

enum finding { AGREES, DIFFERS, NOT_CHECKED, FINDINGS };

static enum finding check_function(FILE *stream, const struct cli_table *table, size_t index,
                                   const struct cli_table *reference)
{
    const char *name = cli_table_name(reference, retread_sframe_function(table->sframe, index)->address);
    uint64_t address;
    enum retread_status status = retread_sframe_compare(table->sframe, index, reference->sframe, &address);

    if (!status)
        return AGREES;
    fprintf(stream, "0x%" PRIx64 "%s", address, *name ? " in " : "");
    retread_write_text(stream, name);
    if (status == RETREAD_ERR_MISMATCH) {
        fputs(": the table has ", stream);
        cli_table_print_rule(stream, table, retread_sframe_lookup(table->sframe, address));
        fputs(", but .eh_frame has ", stream);
        cli_table_print_rule(stream, reference, retread_sframe_lookup(reference->sframe, address));
        fputc('\n', stream);
        return DIFFERS;
    }
    if (!cli_table_file_holds(reference, address)) {
        fputs(": the table has a function here, but the file has no such address\n", stream);
        return DIFFERS;
    }
    fputs(": not checked, because .eh_frame has no rule there that SFrame can express\n", stream);
    return NOT_CHECKED;
}

/* The functions of the reference whose first or last byte the table has no rule for. */
static size_t count_lacking(const struct retread_sframe *table, const struct retread_sframe *reference)
{
    const struct retread_sframe_function *function;
    size_t count = 0;

    for (size_t i = 0; (function = retread_sframe_function(reference, i)); i++)
        count += !retread_sframe_lookup(table, function->address) ||
                 !retread_sframe_lookup(table, function->address + function->size - 1);
    return count;
}

int cli_table_verify(FILE *stream, const struct cli_table *table, const struct cli_table *reference)
{
    size_t count = 0, found[FINDINGS] = { 0 };

    for (; retread_sframe_function(table->sframe, count); count++)
        found[check_function(stream, table, count, reference)]++;
    if (!count) {
        fputs("no data\n", stream);
        return CLI_DONE;
    }
    fprintf(stream, "%zu functions: %zu agree with .eh_frame, %zu differ, %zu not checked\n", count,
            found[AGREES], found[DIFFERS], found[NOT_CHECKED]);
    fflush(stream);
    size_t lacking = count_lacking(table->sframe, reference->sframe);
    if (lacking)
        cli_note("functions of .eh_frame that the table does not cover: %zu", lacking);
    return found[DIFFERS] || !found[AGREES] ? CLI_FAILED : CLI_DONE;
}
