/* The code of a raw stream: bytes of a file, or lines of /proc/PID/maps or "ADDRESS SIZE OFFSET PATH". */
#include "base/error.h"
#include "base/text.h"
#include "recording/recording.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

enum { LONGEST_LINE = 2 * PATH_MAX };

struct entry {
    struct retread_mapping mapping;
    const char *path; /* empty if it has no file */
    bool is_code;
};

static const char *skip_spaces(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

static bool read_hex(const char **text, uint64_t *value)
{
    const char *start = skip_spaces(*text);
    char *end;

    errno = 0;
    *value = strtoull(start, &end, 16);
    *text = end;
    return isxdigit((unsigned char)*start) && !errno &&
           (!*end || *end == '-' || isspace((unsigned char)*end));
}

/* The next word, if it has only the given characters. */
static const char *read_word(const char **text, const char *characters)
{
    const char *start = skip_spaces(*text);
    *text = start + strspn(start, characters);
    return *text > start && (!**text || isspace((unsigned char)**text)) ? start : NULL;
}

static bool read_proc_fields(const char **text, struct entry *entry)
{
    if (!read_hex(text, &entry->mapping.end))
        return false;
    const char *permissions = read_word(text, "rwxpsRWXPS-");
    if (!permissions || *text - permissions != 4)
        return false;
    entry->is_code = tolower((unsigned char)permissions[2]) == 'x';
    return read_hex(text, &entry->mapping.offset) && read_word(text, "0123456789abcdefABCDEF:") &&
           read_word(text, "0123456789");
}

static bool read_short_fields(const char **text, struct entry *entry)
{
    entry->is_code = true;
    if (!read_hex(text, &entry->mapping.end) || !read_hex(text, &entry->mapping.offset))
        return false;
    entry->mapping.end += entry->mapping.start;
    return *skip_spaces(*text);
}

static bool read_entry(const char *text, struct entry *entry)
{
    if (!read_hex(&text, &entry->mapping.start))
        return false;
    text = skip_spaces(text);

    bool is_proc = *text == '-';
    text += is_proc;
    if (!(is_proc ? read_proc_fields(&text, entry) : read_short_fields(&text, entry)))
        return false;
    entry->path = skip_spaces(text);
    return entry->mapping.start < entry->mapping.end;
}

static enum retread_status refuse_line(const char *path, size_t number, const char *line,
                                       struct retread_error *error)
{
    if (!strncmp(line, "\xff\xfe", 2) || !strncmp(line, "\xfe\xff", 2))
        return rt_fail(error, RETREAD_ERR_FORMAT, "%s: this is UTF-16 text; save it as UTF-8", path);
    if (strchr(line, '\r'))
        return rt_fail(error, RETREAD_ERR_FORMAT, "%s: its lines end in CR alone; save it with LF or CRLF",
                       path);
    return rt_fail(error, RETREAD_ERR_FORMAT,
                   "%s:%zu: expected 'START-END PERMISSIONS OFFSET DEVICE INODE PATH', as in /proc/PID/maps, "
                   "or 'ADDRESS SIZE OFFSET PATH' in hexadecimal, but found '%.80s'",
                   path, number, line);
}

static enum retread_status map_entry(struct retread_image *image, struct entry *entry,
                                     struct retread_error *error)
{
    RT_TRY(retread_image_binary(image, *entry->path ? entry->path : "//anon", NULL, 0, &entry->mapping.binary,
                                error));
    return retread_image_map(image, RETREAD_ALL_PROCESSES, 0, &entry->mapping, error);
}

static enum retread_status read_lines(struct retread_recording *recording, const char *path, FILE *file,
                                      struct retread_error *error)
{
    char buffer[LONGEST_LINE];
    bool has_code = false;

    for (size_t number = 1; fgets(buffer, sizeof buffer, file); number++) {
        bool is_whole = strchr(buffer, '\n') || feof(file);
        const char *line = rt_trim(buffer);
        struct entry entry = { 0 };
        if (is_whole && (!*line || *line == '#'))
            continue;
        if (!is_whole || strchr(line, '\r') || !read_entry(line, &entry))
            return refuse_line(path, number, line, error);
        if (entry.is_code)
            RT_TRY(map_entry(recording->image, &entry, error));
        has_code |= entry.is_code;
    }
    if (ferror(file))
        return rt_fail_errno(error, "cannot read %s", path);
    if (!has_code)
        return rt_fail(error, RETREAD_ERR_FORMAT,
                       "%s: it lists no executable mapping; copy /proc/PID/maps while the program runs",
                       path);
    return RETREAD_OK;
}

enum retread_status retread_recording_add_maps(struct retread_recording *recording, const char *path,
                                               struct retread_error *error)
{
    RT_REQUIRE(recording && path && recording->flags & RETREAD_RECORDING_RAW, error);

    FILE *file = fopen(path, "re");
    if (!file)
        return rt_fail_errno(error, "cannot open %s", path);
    enum retread_status status = read_lines(recording, path, file, error);
    fclose(file);
    return status;
}

enum retread_status retread_recording_add_bytes(struct retread_recording *recording, const char *path,
                                                uint64_t offset, uint64_t size, uint64_t address,
                                                struct retread_error *error)
{
    struct retread_mapping mapping = { .start = address, .offset = offset };
    struct retread_section *section;

    RT_REQUIRE(recording && path && recording->flags & RETREAD_RECORDING_RAW, error);
    RT_TRY(retread_section_open(path, NULL, &section, error));
    uint64_t file_size = retread_section_size(section);
    enum retread_status status =
        retread_image_add_binary(recording->image, path, section, &mapping.binary, error);
    retread_section_release(section);
    RT_TRY(status);

    if (offset >= file_size)
        return rt_fail(error, RETREAD_ERR_ARGUMENT,
                       "%s: there is nothing at offset 0x%" PRIx64 ": the file has 0x%" PRIx64 " bytes", path,
                       offset, file_size);
    if (__builtin_add_overflow(address, RT_MIN(size ? size : file_size, file_size - offset), &mapping.end))
        return rt_fail(error, RETREAD_ERR_ARGUMENT,
                       "%s: at 0x%" PRIx64 " it would run past the last address; give a lower one", path,
                       address);
    return retread_image_map(recording->image, RETREAD_ALL_PROCESSES, 0, &mapping, error);
}
