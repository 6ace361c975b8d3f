#include "pgo_view.h"
#include "profile_view.h"
#include "shard.h"

enum { FIRST_PGO_FORMAT = RETREAD_PROFILE_CALLGRIND + 1 };

static const char *module;
static bool flat, inlined, stands_alone;
static int weight = -1, format = -1;

static const struct cli_option options[] = {
    { "flat", NULL, cli_flag, &flat, "follow no call stacks: only `self`, and far faster" },
    { "inline", NULL, cli_flag, &inlined, "show inlined functions as functions of their own" },
    { "weight", "instructions|time", cli_choice, &weight,
      "what is counted (default: instructions, or samples)" },
    { "format", "text|json|folded|pprof|callgrind|" CLI_PGO_FORMATS, cli_choice, &format,
      "(default: text); the last three are for optimizers", .is_kept = true },
    { "stand-alone", NULL, cli_flag, &stands_alone,
      "a shard finds its callers itself, and does not leave them to merge" },
    { "module", "NAME", cli_one_text, &module,
      "for an optimizer: the program or library (default: the program)" },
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
        .detail = flat ? RETREAD_PROFILE_FLAT : RETREAD_PROFILE_TOTALS,
        .weight = weight >= 0        ? weight
                  : decoding->stacks ? RETREAD_WEIGHT_SAMPLES
                                     : RETREAD_WEIGHT_INSTRUCTIONS,
        .inlined = inlined,
        .for_merger = cli_writes_shard(),
        .stands_alone = stands_alone,
    };
    bool is_emulated = retread_recording_flags(decoding->recording) & RETREAD_RECORDING_EMULATED;
    struct retread_profile *profile = NULL;

    cli_shape_profile(format, &wanted);
    if (format == RETREAD_PROFILE_CALLGRIND && wanted.by == RETREAD_BY_LINE &&
        wanted.weight == RETREAD_WEIGHT_INSTRUCTIONS && !flat && !inlined && !decoding->stacks &&
        !cli_writes_shard())
        return retread_write_call_graph(decoding->recording, decoding->flow, decoding->output, error);

    enum retread_status status =
        retread_profile_create(&wanted, &profile, error) ?: add_input(profile, decoding, error);
    if (status == RETREAD_OK && cli_writes_shard())
        status = cli_write_shard(decoding, (struct retread_shard){ .profile = profile }, error);
    else if (status == RETREAD_OK)
        status = cli_write_profile(profile, format, is_emulated && weight == RETREAD_WEIGHT_TIME,
                                   decoding->output, error);
    retread_profile_destroy(profile);
    return status;
}

static enum retread_status write_pgo(const struct cli_decoding *decoding, struct retread_error *error)
{
    struct retread_pgo_options wanted = { sizeof wanted, module };
    struct retread_pgo *pgo = NULL;
    enum retread_status status =
        retread_pgo_create(&wanted, &pgo, error) ?: retread_pgo_add_flow(pgo, decoding->flow, error);

    if (status == RETREAD_OK && cli_writes_shard())
        status = cli_write_shard(decoding, (struct retread_shard){ .pgo = pgo }, error);
    else if (status == RETREAD_OK)
        status = cli_write_pgo(pgo, format - FIRST_PGO_FORMAT, decoding->output, error);
    retread_pgo_destroy(pgo);
    return status;
}

static int run_for_optimizer(int operand_count, char **operands)
{
    const char *stray = weight == RETREAD_WEIGHT_TIME ? "weight time" : cli_given_option(cli_row_options);

    if (stray)
        return cli_misuse("--%s does not go with a format for an optimizer", stray);
    return cli_check_pgo_format(format - FIRST_PGO_FORMAT)
               ?: cli_decode(operand_count, operands, RETREAD_FLOW_EDGES, write_pgo);
}

static int run(int operand_count, char **operands)
{
    if (format >= FIRST_PGO_FORMAT)
        return run_for_optimizer(operand_count, operands);
    if (module)
        return cli_misuse("--module needs --format llvm, gcc or bolt");
    if (format >= 0 && cli_check_profile_format(format))
        return CLI_USAGE;
    /* A shard whose format is still open keeps what the most demanding one needs. */
    if (format < 0)
        format = cli_writes_shard() ? RETREAD_PROFILE_CALLGRIND : RETREAD_PROFILE_TEXT;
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
    .examples =
        "retread profile --flat --top 20\n"
        "retread profile --weight time --by line --inline\n"
        "retread profile --format folded | flamegraph.pl > flame.svg\n"
        "retread profile --format pprof -o profile.pb.gz && pprof -top profile.pb.gz\n"
        "retread profile --format callgrind -o callgrind.out && callgrind_annotate callgrind.out\n"
        "retread profile --format llvm -o server.prof && clang -O2 -g -fprofile-sample-use=server.prof *.c\n",
    .options = { options, cli_row_options, cli_output_options, cli_shard_options, cli_decode_options,
                 cli_input_options },
    .run = run,
};
