#include "code_files.h"

#include <limits.h>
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

    size_t length = file->text + file->path_length - colon - 1;
    size_t count = numbers == &file->address ? cli_read_addresses(colon + 1, length, numbers, most)
                                             : cli_read_numbers(colon + 1, length, '-', numbers, most);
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

const char *cli_elf_file(const struct cli_option *option, const char *text)
{
    struct code_file file = { ELF_FILE, text, strlen(text) };
    (void)option;
    if (!take_suffix(&file, &file.address, 1) && strchr(text, ':') && !names_a_file(&file))
        return "a file that exists, or FILE:BASE with a number such as 0x400000";
    return add_code_file(&file);
}

const char *cli_raw_file(const struct cli_option *option, const char *text)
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

const char *cli_maps_file(const struct cli_option *option, const char *text)
{
    (void)option;
    return add_code_file(&(struct code_file){ MAP_LIST, text, strlen(text) });
}

static int add_code(struct retread_recording *recording, const struct code_file *file)
{
    struct retread_error error;
    enum retread_status status;
    char path[PATH_MAX + 1];
    snprintf(path, sizeof path, "%.*s", (int)file->path_length, file->text);

    if (cli_is_output(path))
        return cli_misuse("the output would replace %s; choose another name for -o", path);
    if (file->kind == ELF_FILE)
        status = retread_image_map_elf(retread_recording_image(recording), RETREAD_ALL_PROCESSES, 0, path,
                                       file->address, &error);
    else if (file->kind == RAW_BYTES)
        status =
            retread_recording_add_bytes(recording, path, file->offset, file->size, file->address, &error);
    else
        status = retread_recording_add_maps(recording, path, &error);
    return status ? cli_fail(&error) : CLI_DONE;
}

int cli_add_code_files(struct retread_recording *recording)
{
    int status = CLI_DONE;

    if (code_file_count && !(retread_recording_flags(recording) & RETREAD_RECORDING_RAW))
        return cli_misuse(
            "--elf, --raw and --maps are for raw streams, and %s lists its own code; if its files "
            "have moved, use --symfs",
            retread_recording_name(recording));
    for (size_t i = 0; i < code_file_count && status == CLI_DONE; i++)
        status = add_code(recording, &code_files[i]);
    return status;
}
