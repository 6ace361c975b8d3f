/* The code of a raw stream: bytes of a file, or lines of /proc/PID/maps or "ADDRESS SIZE OFFSET PATH". */
#include "base/error.h"
#include "base/proc_lines.h"
#include "base/text.h"
#include "recording/recording.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

enum { LONGEST_LINE = 2 * PATH_MAX };

/* "ADDRESS SIZE OFFSET PATH" */
static bool parse_short_line(const char *line, struct rt_maps_entry *entry)
{
    struct rt_slice rest = { line, line + strlen(line) };
    uint64_t size;

    *entry = (struct rt_maps_entry){ .executable = true };
    if (!rt_take_hex(&rest, &entry->start) || !rt_take_hex(&rest, &size) ||
        !rt_take_hex(&rest, &entry->offset))
        return false;
    entry->end = entry->start + size;
    entry->path = rest.start;
    return *entry->path;
}

static bool read_entry(char *line, struct rt_maps_entry *entry)
{
    return (rt_parse_maps_line(line, entry) || parse_short_line(line, entry)) && entry->start < entry->end;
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

static enum retread_status map_entry(struct retread_image *image, const struct rt_maps_entry *entry,
                                     struct retread_error *error)
{
    struct retread_mapping mapping = { entry->start, entry->end, entry->offset };

    RT_TRY(
        retread_image_binary(image, *entry->path ? entry->path : "//anon", NULL, 0, &mapping.binary, error));
    return retread_image_map(image, RETREAD_ALL_PROCESSES, 0, &mapping, error);
}

static enum retread_status read_lines(struct retread_recording *recording, const char *path, FILE *file,
                                      struct retread_error *error)
{
    char buffer[LONGEST_LINE];
    bool has_code = false;

    for (size_t number = 1; fgets(buffer, sizeof buffer, file); number++) {
        bool is_whole = strchr(buffer, '\n') || feof(file);
        char *line = rt_trim(buffer);
        struct rt_maps_entry entry;
        if (is_whole && (!*line || *line == '#'))
            continue;
        if (!is_whole || strchr(line, '\r') || !read_entry(line, &entry))
            return refuse_line(path, number, line, error);
        if (entry.executable)
            RT_TRY(map_entry(recording->image, &entry, error));
        has_code |= entry.executable;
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
