#include "latency_view.h"

#include <retread/calls.h>

static struct retread_calls_options calls = { sizeof calls };
static struct retread_calls_view view = { sizeof view, .calls = &calls };
static bool inlined;
static const char *slowest;
static int format;

/* As the listing spells a value, or as a decimal number. */
static const char *parse_value(const struct cli_option *option, const char *text)
{
    (void)option;
    view.selects_value = true;
    return cli_read_number(text, &view.value) ? NULL : "a number, such as 0x5581c2a0";
}

static const struct cli_option options[] = {
    { "function", "NAME", cli_text, &view.function, "only the calls of NAME, and those within them" },
    { "depth", "N", cli_count, &view.levels, "only N levels of the tree" },
    { "min-duration", "DURATION", cli_duration, &view.min_duration, "only calls that took at least so long" },
    { "last", "N", cli_count, &view.last, "only the N calls that began last" },
    { "value", "NUMBER", parse_value, NULL,
      "only the calls that took or gave this value; see record --values" },
    { "inline", NULL, cli_flag, &inlined, "also show the calls that the compiler inlined" },
    { "slowest", "NAME", cli_text, &slowest, "compare the slowest call of NAME with its median one" },
    { "weight", "time|instructions", cli_choice, &cli_latency_weight,
      "what --slowest ranks calls by (default: time)" },
    { "format", "text|json", cli_choice, &format, "(default: text); json is one line a call" },
    { 0 },
};

static enum retread_status write_calls(const struct cli_decoding *decoding, struct retread_error *error)
{
    if (slowest)
        return cli_write_latency(
            decoding,
            (struct retread_latency_options){ .function = slowest, .comparison = RETREAD_COMPARE_SLOWEST },
            format, error);

    view.format = format;
    calls.inlined = inlined;
    enum retread_status status =
        retread_write_calls(decoding->recording, decoding->flow, &view, decoding->output, error);
    /* JSON Lines has no place to say so. */
    if (!status && format == RETREAD_CALLS_JSON &&
        retread_recording_flags(decoding->recording) & RETREAD_RECORDING_EMULATED)
        cli_note(RETREAD_EMULATED_NOTE);
    return status;
}

static int run(int operand_count, char **operands)
{
    if (slowest &&
        (view.function || view.levels || view.min_duration || view.last || view.selects_value || inlined))
        return cli_misuse(
            "--slowest does not go with --function, --depth, --min-duration, --last, --value or --inline");
    if (!slowest && cli_latency_weight >= 0)
        return cli_misuse("--weight needs --slowest");
    return cli_decode(operand_count, operands, 0, write_calls);
}

const struct cli_command cli_command_calls = {
    .name = "calls",
    .summary = "show the call tree over time, or why one call was slow",
    .operands = "[INPUT]",
    .description =
        "Lists each thread's calls in the order in which they began. A frame whose call was not seen is\n"
        "marked as inferred; one that did not end by returning says how it ended.",
    .examples = "retread calls --function main --depth 3\n"
                "retread calls --min-duration 100us\n"
                "retread calls --last 50\n"
                "retread calls --value 0x5581c2a0\n"
                "retread calls --slowest handle_request\n"
                "retread calls --format json | jq 'select(.name == \"malloc\")'\n",
    .options = { options, cli_output_options, cli_decode_options, cli_input_options },
    .run = run,
};
