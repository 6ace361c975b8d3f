#include "decode.h"
#include "source_folder.h"

#include <retread/report.h>

static uint64_t calls;
static bool no_source;

static const char *parse_calls(const struct cli_option *option, const char *text)
{
    bool fits = !cli_count(option, text) && calls <= RETREAD_REPORT_MOST_CALLS;
    return fits ? NULL : "a number of calls, from 1 to 5000000";
}

static const struct cli_option options[] = {
    { "max-calls", "N", parse_calls, &calls, "keep at most N calls in the timeline (default: 500000)" },
    { "no-source", NULL, cli_flag, &no_source, "name the hot lines, but do not quote their text" },
    { 0 },
};

static enum retread_status write_report(const struct cli_decoding *decoding, struct retread_error *error)
{
    struct retread_report_options wanted = { sizeof wanted, no_source ? 0 : RETREAD_REPORT_SOURCE, calls,
                                             cli_source_folder };

    if (decoding->stacks)
        return retread_write_sample_report(decoding->recording, decoding->stacks, &wanted, decoding->output,
                                           error);
    return retread_write_report(decoding->recording, decoding->flow, &wanted, decoding->output, error);
}

static int run(int operand_count, char **operands)
{
    bool names_the_file = !cli_output_path && cli_output_is_terminal();

    if (names_the_file)
        cli_output_path = "report.html";
    int status = cli_decode_either(operand_count, operands, 0, write_report, write_report);
    if (names_the_file && (status == CLI_DONE || status == CLI_GAPS))
        cli_note("wrote %s; open it in a browser", cli_output_path);
    return status;
}

const struct cli_command cli_command_report = {
    .name = "report",
    .summary = "write one HTML page with a timeline, a flame graph and tables",
    .operands = "[INPUT]",
    .description =
        "Writes a page that needs no network: a timeline that zooms, a flame graph, the functions, the hot\n"
        "source lines and the gaps. Of a long trace the timeline keeps the longest calls and the last ones;\n"
        "'retread view' shows them all.\n"
        "A recording with no trace, such as one of 'perf record --call-graph dwarf', gives its samples.\n"
        "Without -o the page goes to standard output, or to report.html if that is a terminal.",
    .examples = "retread report\n"
                "retread report -o crash.html crash.data\n"
                "retread report --tid 4242 --time 7330.07,7330.08 -o slow-request.html\n"
                "retread report --no-source > for-the-bug-tracker.html\n",
    .options = { options, cli_source_folder_options, cli_output_options, cli_decode_options,
                 cli_input_options },
    .run = run,
};
