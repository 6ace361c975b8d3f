#include "latency_view.h"

#include <string.h>

static struct retread_latency_options wanted;
static int format;

static const char *parse_pair(const struct cli_option *option, const char *text)
{
    uint64_t *numbers = option->target;

    wanted.comparison = RETREAD_COMPARE_NUMBERS;
    bool is_pair =
        cli_read_numbers(text, strlen(text), ',', numbers, RETREAD_COMPARED_SIDES) == RETREAD_COMPARED_SIDES;
    return is_pair && numbers[0] && numbers[1] ? NULL : "the numbers of two calls, from 1, such as 78,42";
}

static const struct cli_option options[] = {
    { "weight", "time|instructions", cli_choice, &cli_latency_weight,
      "what a call costs (default: time, if the trace has any)" },
    { "top", "N", cli_count, &wanted.slowest_count, "list the N slowest calls (default: 10)" },
    { "compare", "CALL,CALL", parse_pair, wanted.numbers, "only compare the two calls with these numbers" },
    { "format", "text|json", cli_choice, &format, "(default: text)" },
    { 0 },
};

static enum retread_status write_latency(const struct cli_decoding *decoding, struct retread_error *error)
{
    return cli_write_latency(decoding, wanted, format, error);
}

static int run(int operand_count, char **operands)
{
    if (!operand_count)
        return cli_misuse("name a function; 'retread profile' lists those that ran");
    if (wanted.slowest_count > RETREAD_MOST_SLOWEST_CALLS)
        return cli_misuse("--top takes at most %d; 'retread calls --function' lists every call",
                          RETREAD_MOST_SLOWEST_CALLS);
    if (wanted.slowest_count && wanted.comparison == RETREAD_COMPARE_NUMBERS)
        return cli_misuse("--top does not go with --compare");
    wanted.function = operands[0];
    return cli_decode(operand_count - 1, operands + 1, 0, write_latency);
}

const struct cli_command cli_command_latency = {
    .name = "latency",
    .summary = "show how long a function's calls took, and why the slow ones were slow",
    .operands = "FUNCTION [INPUT]",
    .description =
        "Gives percentiles and a histogram of the calls of FUNCTION, splits them by time and by caller, and\n"
        "lists the slowest. It then says which callees and branches set the slowest hundredth apart from\n"
        "typical calls.",
    .examples = "retread latency handle_request\n"
                "retread latency --weight instructions parse\n"
                "retread latency --compare 4671,12 handle_request\n",
    .options = { options, cli_output_options, cli_decode_options, cli_input_options },
    .run = run,
};
