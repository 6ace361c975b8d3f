#include "input.h"
#include "code_files.h"

#include <retread/sample.h>

#include <string.h>

static const char *vmlinux, *kallsyms;
static struct retread_image_options image = { .size = sizeof image };
static struct retread_processor processor = { .size = sizeof processor };

static const char *parse_cpu(const struct cli_option *option, const char *text)
{
    uint64_t parts[3] = { 0 };
    (void)option;
    if (cli_read_numbers(text, strlen(text), '/', parts, 3) < 2 || !parts[0] || parts[0] > UINT16_MAX ||
        (parts[1] | parts[2]) > UINT8_MAX)
        return "FAMILY/MODEL[/STEPPING], such as 6/85 or 6/0x55/4";
    processor.family = parts[0];
    processor.model = parts[1];
    processor.stepping = parts[2];
    return NULL;
}

static const char *parse_filter(const struct cli_option *option, const char *text)
{
    uint64_t range[2];
    (void)option;
    if (cli_read_addresses(text, strlen(text), range, 2) != 2 || range[0] > range[1])
        return "FIRST-LAST, such as 0x401000-0x401fff";
    if (processor.filter_count == RETREAD_MAX_FILTERS)
        return "at most 4 filters";
    processor.filters[processor.filter_count++] = (struct retread_address_range){ range[0], range[1] };
    return NULL;
}

/* The option's argument reads "0-LARGEST", or is a name and stands for any 32-bit value. */
static const char *parse_small(const struct cli_option *option, const char *text)
{
    uint64_t value, range[2];
    bool is_range = cli_read_numbers(option->argument, strlen(option->argument), '-', range, 2) == 2;

    if (!cli_read_number(text, &value) || value > (is_range ? range[1] : UINT32_MAX))
        return is_range ? option->argument : "a whole number of at most 32 bits";
    *(uint32_t *)option->target = value;
    return NULL;
}

const struct cli_option cli_input_options[] = {
    { "symfs", "DIR", cli_text, &image.symfs, "look for binaries under DIR, as if it were /" },
    { "build-id-cache", "DIR", cli_text, &image.build_id_cache,
      "perf's copies of binaries (default: ~/.debug)" },
    { "vmlinux", "FILE", cli_text, &vmlinux, "the recorded kernel, for its code, names and lines" },
    { "kallsyms", "FILE", cli_text, &kallsyms, "a copy of the recorded kernel's /proc/kallsyms" },
    { "elf", "FILE[:BASE]", cli_elf_file, NULL, "raw streams: a program or library, loaded at BASE" },
    { "raw", "FILE[:FROM[-TO]]:ADDRESS", cli_raw_file, NULL, "raw streams: plain code at ADDRESS" },
    { "maps", "FILE", cli_maps_file, NULL, "raw streams: mappings, as in /proc/PID/maps" },
    { "cpu", "FAMILY/MODEL[/STEPPING]", parse_cpu, NULL, "raw streams: work around this CPU's errata" },
    { "filter", "FIRST-LAST", parse_filter, NULL, "raw streams: an address filter that was in force" },
    { "nom-freq", "0-255", parse_small, &processor.nominal_ratio, "raw streams: the nominal ratio, for CYC" },
    { "mtc-freq", "0-15", parse_small, &processor.mtc_period, "raw streams: the MTC period" },
    { "cpuid-0x15.eax", "N", parse_small, &processor.tsc_ctc_denominator,
      "raw streams: the TSC:crystal ratio's denominator" },
    { "cpuid-0x15.ebx", "N", parse_small, &processor.tsc_ctc_numerator,
      "raw streams: that ratio's numerator" },
    { "time-zero", "N", cli_number, &processor.time_zero, "raw streams: ns = zero + (TSC * mult >> shift)" },
    { "time-mult", "N", parse_small, &processor.time_mult, "raw streams: see --time-zero" },
    { "time-shift", "0-63", parse_small, &processor.time_shift, "raw streams: see --time-zero" },
    { 0 },
};

int cli_open_input(int operand_count, char **operands, struct retread_recording **recording)
{
    struct retread_recording_options options = { sizeof options, &image, &processor, vmlinux, kallsyms };
    const struct retread_error *warning;
    const char *path = operand_count ? operands[0] : "perf.data";
    struct retread_error error;

    if (cli_is_output(path))
        return cli_misuse("-o %s would replace the recording itself; name another file", cli_output_path);
    if (operand_count > 1)
        return cli_misuse("there is one INPUT, but '%s' follows '%s'", operands[1], operands[0]);
    if (!processor.tsc_ctc_numerator != !processor.tsc_ctc_denominator)
        return cli_misuse("--cpuid-0x15.eax and --cpuid-0x15.ebx make a ratio: give both");
    if (retread_recording_open(path, &options, recording, &error)) {
        if (operand_count || error.code != RETREAD_ERR_NOT_FOUND)
            return cli_fail(&error);
        cli_note("%s; name a recording, or make one with 'retread record -- COMMAND'", error.message);
        return CLI_FAILED;
    }
    int status = cli_add_code_files(*recording);
    if (status != CLI_DONE) {
        retread_recording_close(*recording);
        *recording = NULL;
        return status;
    }
    for (size_t i = 0; (warning = retread_recording_warning(*recording, i)); i++)
        cli_note("warning: %s", warning->message);
    return CLI_DONE;
}

int cli_require_trace(const struct retread_recording *recording)
{
    if (retread_recording_stretch(recording, 0))
        return CLI_DONE;
    cli_note("%s: it holds no Intel PT trace; record with 'retread record' or 'perf record -e intel_pt//u'%s",
             retread_recording_name(recording),
             retread_sample_count(recording) ? ", or read its samples with 'retread stacks'" : "");
    return CLI_FAILED;
}
