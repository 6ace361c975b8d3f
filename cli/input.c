#include "input.h"

#include <retread/sample.h>

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_CODE_FILES = 1024 };

enum code_kind { ELF_FILE, RAW_BYTES, MAP_LIST };

/* One --elf, --raw or --maps. */
struct code_file {
    enum code_kind kind;
    const char *text;
    size_t path_length;
    uint64_t offset, size, address;
};

static struct code_file code_files[MOST_CODE_FILES];
static size_t code_file_count;
static const char *vmlinux, *kallsyms;
static struct retread_image_options image = { .size = sizeof image };
static struct retread_processor processor = { .size = sizeof processor };

static bool read_number(const char *text, size_t length, uint64_t *number)
{
    char copy[64];
    return length < sizeof copy && snprintf(copy, length + 1, "%s", text) >= 0 &&
           cli_read_number(copy, number);
}

/* Reads one to `most` numbers with a separator between them. Returns how many, or 0 if the text is not that.
 */
static size_t read_numbers(const char *text, size_t length, char separator, uint64_t *numbers, size_t most)
{
    for (size_t count = 0; count < most; count++) {
        const char *end = memchr(text, separator, length) ?: text + length;
        if (!read_number(text, end - text, &numbers[count]))
            break;
        if (end == text + length)
            return count + 1;
        length -= end + 1 - text;
        text = end + 1;
    }
    return 0;
}

static bool names_a_file(const struct code_file *file)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", (int)file->path_length, file->text);
    return !access(path, F_OK);
}

/* Takes ":NUMBER" or ":NUMBER-NUMBER" off the end of the path, unless that is part of a file's name. */
static size_t take_suffix(struct code_file *file, uint64_t *numbers, size_t most)
{
    const char *colon = memrchr(file->text, ':', file->path_length);
    if (!colon || names_a_file(file))
        return 0;

    size_t count = read_numbers(colon + 1, file->text + file->path_length - colon - 1, '-', numbers, most);
    if (count)
        file->path_length = colon - file->text;
    return count;
}

static const char *add_code_file(const struct code_file *file)
{
    if (code_file_count == MOST_CODE_FILES)
        return "at most 1024 files of code; list more with --maps";
    code_files[code_file_count++] = *file;
    return file->path_length ? NULL : "a file";
}

static const char *parse_elf(const struct cli_option *option, const char *text)
{
    struct code_file file = { ELF_FILE, text, strlen(text) };
    (void)option;
    if (!take_suffix(&file, &file.address, 1) && strchr(text, ':') && !names_a_file(&file))
        return "a file that exists, or FILE:BASE with a number such as 0x400000";
    return add_code_file(&file);
}

static const char *parse_raw(const struct cli_option *option, const char *text)
{
    struct code_file file = { RAW_BYTES, text, strlen(text) };
    uint64_t range[2] = { 0 };
    (void)option;
    if (!take_suffix(&file, &file.address, 1))
        return "FILE[:FROM[-TO]]:ADDRESS, such as code.bin:0x400000";

    size_t count = take_suffix(&file, range, 2);
    if (count == 2 && range[1] <= range[0])
        return "FROM below TO";
    file.offset = count ? range[0] : 0;
    file.size = count == 2 ? range[1] - range[0] : 0;
    return add_code_file(&file);
}

static const char *parse_maps(const struct cli_option *option, const char *text)
{
    (void)option;
    return add_code_file(&(struct code_file){ MAP_LIST, text, strlen(text) });
}

static const char *parse_cpu(const struct cli_option *option, const char *text)
{
    uint64_t parts[3] = { 0 };
    (void)option;
    if (read_numbers(text, strlen(text), '/', parts, 3) < 2 || !parts[0] || parts[0] > UINT16_MAX ||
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
    if (read_numbers(text, strlen(text), '-', range, 2) != 2 || range[0] > range[1])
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
    bool is_range = read_numbers(option->argument, strlen(option->argument), '-', range, 2) == 2;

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
    { "elf", "FILE[:BASE]", parse_elf, NULL, "raw streams: a program or library, loaded at BASE" },
    { "raw", "FILE[:FROM[-TO]]:ADDRESS", parse_raw, NULL, "raw streams: plain code at ADDRESS" },
    { "maps", "FILE", parse_maps, NULL, "raw streams: mappings, as in /proc/PID/maps" },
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

static enum retread_status add_code(struct retread_recording *recording, const struct code_file *file,
                                    struct retread_error *error)
{
    char path[PATH_MAX + 1];
    snprintf(path, sizeof path, "%.*s", (int)file->path_length, file->text);

    if (file->kind == ELF_FILE)
        return retread_image_map_elf(retread_recording_image(recording), RETREAD_ALL_PROCESSES, 0, path,
                                     file->address, error);
    if (file->kind == RAW_BYTES)
        return retread_recording_add_bytes(recording, path, file->offset, file->size, file->address, error);
    return retread_recording_add_maps(recording, path, error);
}

static int add_all_code(struct retread_recording *recording)
{
    struct retread_error error;

    if (code_file_count && !(retread_recording_flags(recording) & RETREAD_RECORDING_RAW))
        return cli_misuse(
            "--elf, --raw and --maps are for raw streams, and %s lists its own code; if its files "
            "have moved, use --symfs",
            retread_recording_name(recording));
    for (size_t i = 0; i < code_file_count; i++)
        if (add_code(recording, &code_files[i], &error))
            return cli_fail(&error);
    return CLI_DONE;
}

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
    int status = add_all_code(*recording);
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
