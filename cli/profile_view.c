#include "profile_view.h"

static int by = -1;
static uint64_t top;

const struct cli_option cli_row_options[] = {
    { "by", "function|line|module", cli_choice, &by, "what a row is (default: function; callgrind: line)",
      .is_kept = true },
    { "top", "N", cli_number, &top, "only the first N rows of text or JSON (default: 0, for all)",
      .is_kept = true },
    { 0 },
};

void cli_shape_profile(enum retread_profile_format format, struct retread_profile_options *options)
{
    if (options->detail != RETREAD_PROFILE_FLAT)
        options->detail = format > RETREAD_PROFILE_JSON ? RETREAD_PROFILE_STACKS : RETREAD_PROFILE_TOTALS;
    options->by = by >= 0 ? by : format == RETREAD_PROFILE_CALLGRIND ? RETREAD_BY_LINE : RETREAD_BY_FUNCTION;
}

int cli_check_profile_format(enum retread_profile_format format)
{
    return top && format > RETREAD_PROFILE_JSON && cli_is_given(&cli_row_options[1])
               ? cli_misuse("--top needs --format text or json")
               : CLI_DONE;
}

enum retread_status cli_write_profile(struct retread_profile *profile, enum retread_profile_format format,
                                      bool has_emulated_time, FILE *stream, struct retread_error *error)
{
    enum retread_status status = retread_profile_write(profile, format, top, stream, error);

    /* The other formats have a place to say so. */
    if (status == RETREAD_OK && has_emulated_time && format == RETREAD_PROFILE_FOLDED)
        cli_note(RETREAD_EMULATED_NOTE);
    return status;
}
