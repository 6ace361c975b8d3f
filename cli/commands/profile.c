#include "decode.h"

#include <retread/stacks.h>

static bool flat, inlined;
static int by, weight = -1, format;
static uint64_t top;
static bool by_is_given;

static const char *choose_unit(const struct cli_option *option, const char *text)
{
    by_is_given = true;
    return cli_choice(option, text);
}

static const struct cli_option options[] = {
    { "flat", NULL, cli_flag, &flat, "follow no call stacks: only `self`, and far faster" },
    { "by", "function|line|module", choose_unit, &by, "what a row is (default: function; callgrind: line)" },
    { "inline", NULL, cli_flag, &inlined, "show inlined functions as functions of their own" },
    { "weight", "instructions|time", cli_choice, &weight,
      "what is counted (default: instructions, or samples)" },
    { "format", "text|json|folded|pprof|callgrind", cli_choice, &format, "(default: text)" },
    { "top", "N", cli_number, &top, "only the first N rows of text or JSON (default: 0, for all)" },
    { 0 },
};

static enum retread_status add_input(struct retread_profile *profile, const struct cli_decoding *decoding,
                                     struct retread_error *error)
{
    if (decoding->stacks)
        return retread_profile_add_stacks(profile, decoding->stacks, error);
    return retread_profile_add_flow(profile, decoding->recording, decoding->flow, NULL, error);
}

static enum retread_status write_profile(const struct cli_decoding *decoding, struct retread_error *error)
{
    struct retread_profile_options wanted = {
        sizeof wanted,
        .detail = flat                            ? RETREAD_PROFILE_FLAT
                  : format > RETREAD_PROFILE_JSON ? RETREAD_PROFILE_STACKS
                                                  : RETREAD_PROFILE_TOTALS,
        .by = !by_is_given && format == RETREAD_PROFILE_CALLGRIND ? RETREAD_BY_LINE : by,
        .weight = weight >= 0        ? weight
                  : decoding->stacks ? RETREAD_WEIGHT_SAMPLES
                                     : RETREAD_WEIGHT_INSTRUCTIONS,
        .inlined = inlined,
    };
    struct retread_profile *profile = NULL;
    enum retread_status status = retread_profile_create(&wanted, &profile, error)
        ?: add_input(profile, decoding, error)
        ?: retread_profile_write(profile, format, top, decoding->output, error);

    retread_profile_destroy(profile);
    /* The other formats have a place to say so. */
    if (!status && weight == RETREAD_WEIGHT_TIME && format == RETREAD_PROFILE_FOLDED &&
        retread_recording_flags(decoding->recording) & RETREAD_RECORDING_EMULATED)
        cli_note("time is emulated");
    return status;
}

static int run(int operand_count, char **operands)
{
    if (top && format > RETREAD_PROFILE_JSON)
        return cli_misuse("--top needs --format text or json");
    return cli_decode_either(operand_count, operands, 0, write_profile, write_profile);
}

const struct cli_command cli_command_profile = {
    .name = "profile",
    .summary = "show where the instructions or the time went",
    .operands = "[INPUT]",
    .description =
        "Counts every instruction that ran, or the time, by function, source line or module. `self` is a\n"
        "row's own code, `total` adds what it called, and `calls` is how often it was entered.\n"
        "Of a recording with no trace, such as one of 'perf record --call-graph dwarf', it counts samples.",
    .examples = "retread profile --flat --top 20\n"
                "retread profile --weight time --by line --inline\n"
                "retread profile --format folded | flamegraph.pl > flame.svg\n"
                "retread profile --format pprof -o profile.pb.gz && pprof -top profile.pb.gz\n"
                "retread profile --format callgrind -o callgrind.out && callgrind_annotate callgrind.out\n",
    .options = { options, cli_output_options, cli_decode_options, cli_input_options },
    .run = run,
};
