#include "pgo_view.h"
#include "cli.h"

enum retread_status cli_write_pgo(const struct retread_pgo *pgo, enum retread_pgo_format format, FILE *stream,
                                  struct retread_error *error)
{
    const char *warning = retread_pgo_warning(pgo, format);

    cli_progress_end();
    if (warning)
        cli_note("warning: %s", warning);
    return retread_pgo_write(pgo, format, stream, error);
}

int cli_check_pgo_format(enum retread_pgo_format format)
{
    return format == RETREAD_PGO_GCC && cli_output_is_terminal()
               ? cli_misuse("gcc's profile is not for a terminal: name its file with -o")
               : CLI_DONE;
}
