#include "decode.h"

#include <retread/timeline.h>

static struct retread_calls_options calls = { sizeof calls };
static struct retread_timeline_view view = { sizeof view, .calls = &calls };
static bool inlined;
static int format;

static const struct cli_option options[] = {
    { "format", "perfetto|json", cli_choice, &format, "(default: perfetto); json is Chrome's trace format" },
    { "depth", "N", cli_count, &view.levels, "only N levels of the call tree" },
    { "min-duration", "DURATION", cli_duration, &view.min_duration,
      "only calls that took at least so long, or hold a marker" },
    { "inline", NULL, cli_flag, &inlined, "also show the calls that the compiler inlined" },
    { 0 },
};

static enum retread_status write_timeline(const struct cli_decoding *decoding, struct retread_error *error)
{
    view.format = format;
    calls.inlined = inlined;
    enum retread_status status =
        retread_write_timeline(decoding->recording, decoding->flow, &view, decoding->output, error);

    if (!status && retread_recording_flags(decoding->recording) & RETREAD_RECORDING_EMULATED)
        cli_note(RETREAD_EMULATED_NOTE);
    else if (!status && !retread_recording_processor(decoding->recording)->time_mult)
        cli_note("the clock's rate is not known, so a nanosecond of the timeline stands for a TSC tick");
    return status;
}

static int run(int operand_count, char **operands)
{
    if (format == RETREAD_TIMELINE_PERFETTO && cli_output_is_terminal())
        return cli_misuse("a Perfetto trace is not for a terminal: name its file with -o");
    return cli_decode(operand_count, operands, 0, write_timeline);
}

const struct cli_command cli_command_timeline = {
    .name = "timeline",
    .summary = "write every call on a time axis, for Perfetto or Chrome",
    .operands = "[INPUT]",
    .description =
        "Writes every call as a slice on its thread's track, with the thread's waits, and with markers for\n"
        "gaps, PTWRITE values and snapshots. Open the file at ui.perfetto.dev. Viewers slow down at a few\n"
        "million calls, so make the file smaller with --min-duration, --depth, --time or --tid.",
    .examples = "retread timeline -o run.pftrace\n"
                "retread timeline --min-duration 1us -o run.pftrace\n"
                "retread timeline --format json --tid 4242 | gzip > run.json.gz\n",
    .options = { options, cli_output_options, cli_decode_options, cli_input_options },
    .run = run,
};
