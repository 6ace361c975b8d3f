#include "input.h"

#include <retread/bundle.h>

#include <inttypes.h>
#include <string.h>

enum { MOST_MISSING_LISTED = 20 };

struct packing {
    struct retread_recording *recording;
    uint64_t files, bytes, missing;
};

static bool without_debug_files, is_verbose, is_strict;
static struct cli_names included;

static void note_packed(void *context, const char *source, uint64_t size)
{
    struct packing *packing = context;
    packing->files++;
    packing->bytes += size;
    if (is_verbose)
        cli_note("%12" PRIu64 " %s", size, source);
}

static void note_missing(void *context, const struct retread_error *cause)
{
    struct packing *packing = context;
    if (++packing->missing <= MOST_MISSING_LISTED || is_verbose)
        cli_note("left out: %s", cause->message);
}

static int write_bundle(FILE *stream, void *context)
{
    struct packing *packing = context;
    struct retread_error error;
    const char *include[CLI_COUNT(included.items) + 1] = { 0 };
    struct retread_bundle_options options = {
        .size = sizeof options,
        .flags = without_debug_files ? RETREAD_BUNDLE_NO_DEBUG_FILES : 0,
        .packed = note_packed,
        .missing = note_missing,
        .progress = cli_progress,
        .context = packing,
        .include = include,
    };

    memcpy(include, included.items, included.count * sizeof *include);
    enum retread_status status = retread_bundle_write(packing->recording, &options, stream, &error);
    cli_progress_end();
    if (status)
        return cli_fail(&error);
    cli_note("packed the recording with %" PRIu64 " file%s (%.1f MB)", packing->files,
             packing->files == 1 ? "" : "s", packing->bytes / 1e6);
    if (packing->missing > MOST_MISSING_LISTED && !is_verbose)
        cli_note("%" PRIu64 " files are left out in all; --verbose lists them", packing->missing);
    return is_strict && (packing->missing || retread_recording_warning(packing->recording, 0)) ? CLI_GAPS
                                                                                               : CLI_DONE;
}

static int run(int operand_count, char **operands)
{
    struct packing packing = { 0 };

    if (cli_output_is_terminal())
        return cli_misuse("a bundle is not for a terminal: name its file with -o");
    int status = cli_open_input(operand_count, operands, &packing.recording);
    if (status != CLI_DONE)
        return status;
    status = cli_with_output(write_bundle, &packing);
    retread_recording_close(packing.recording);
    return status;
}

static const struct cli_option options[] = {
    { "no-debug-files", NULL, cli_flag, &without_debug_files, "leave out separate debug files" },
    { "include", "PATH", cli_name, &included,
      "pack this file, or those in this folder, even if they are not ELF" },
    { "verbose", NULL, cli_flag, &is_verbose, "list each file", 'v' },
    { "strict", NULL, cli_flag, &is_strict,
      "exit with status 3 if a binary is missing or the input is damaged" },
    { 0 },
};

const struct cli_command cli_command_pack = {
    .name = "pack",
    .summary = "bundle a recording with its code, to decode it anywhere",
    .operands = "[INPUT]",
    .description =
        "Writes a bundle: one file with a perf.data and every binary, vdso and debug file that it needs.\n"
        "Every command reads a bundle directly, on any machine. Only those who may read the recording may\n"
        "read the bundle. Files that are not code are left out.",
    .examples = "retread pack -o crash.bundle\n"
                "retread profile crash.bundle\n"
                "retread pack --symfs target-root perf.data | zstd > run.bundle.zst\n"
                "zstd -dc run.bundle.zst | retread calls -\n",
    .options = { options, cli_output_options, cli_input_options },
    .run = run,
};
