/* An SFrame table as the sframe command sees it: with its file's symbols, and as text. */
#ifndef CLI_TABLES_H
#define CLI_TABLES_H

#include "cli.h"

#include <retread/image.h>
#include <retread/sframe.h>

struct cli_table {
    const char *path;
    bool is_elf; /* and not a bare table */
    struct retread_sframe *sframe;
    struct retread_image *image;
    struct retread_binary *binary; /* NULL if there are no names to be had */
};

/* Damaged functions become omissions. Close the table even after a failure. */
enum retread_status cli_table_open(struct cli_table *table, const char *path,
                                   enum retread_sframe_source source, uint64_t address,
                                   struct retread_error *error);
void cli_table_close(struct cli_table *table);

/* Whether the table comes from an ELF file that has something at the address. */
bool cli_table_file_holds(const struct cli_table *table, uint64_t address);
/* The name of the function that starts at an address, or "". */
const char *cli_table_name(const struct cli_table *table, uint64_t address);

/* Says on standard error that a function is left out, and why. */
void cli_table_note_omission(const struct cli_table *table, uint64_t address, const char *cause);
/* Says where the table is damaged. Returns the exit status for that. */
int cli_table_note_damage(const struct cli_table *table);

/* Writes "cfa=sp+16 fp=cfa-16 ra=cfa-8", or "none" for NULL. */
void cli_table_print_rule(FILE *stream, const struct cli_table *table,
                          const struct retread_sframe_rule *rule);
void cli_table_print(FILE *stream, const struct cli_table *table);

/* Lists where a table differs from its file's .eh_frame, and sums up. Returns the exit status for that. */
int cli_table_verify(FILE *stream, const struct cli_table *table, const struct cli_table *reference);

#endif
