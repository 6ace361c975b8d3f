/* The lines of /proc/kallsyms and /proc/PID/maps, as the kernel writes them and as people save them. */
#ifndef RT_BASE_PROC_LINES_H
#define RT_BASE_PROC_LINES_H

#include <stdbool.h>
#include <stdint.h>

/* Some characters of a text that need not end with a NUL. */
struct rt_slice {
    const char *start, *end;
};

static inline bool rt_slice_is_empty(struct rt_slice text)
{
    return text.start == text.end;
}

struct rt_slice rt_slice_trim(struct rt_slice text);

/* These take a word off the front of a trimmed line, with the spaces after it. A number may start with 0x. */
struct rt_slice rt_take_word(struct rt_slice *line);
bool rt_take_hex(struct rt_slice *line, uint64_t *value);

struct rt_kallsyms_entry {
    uint64_t address; /* 0 if the kernel hides it */
    bool is_code, is_local;
    struct rt_slice name, module; /* the module, in its brackets, may be empty */
};

/* "ADDRESS TYPE NAME", and perhaps "[MODULE]". False for any other line. */
bool rt_parse_kallsyms_line(struct rt_slice line, struct rt_kallsyms_entry *entry);

struct rt_maps_entry {
    uint64_t start, end, offset;
    uint64_t device, inode;
    bool readable, writable, executable, shared;
    const char *path; /* within the line; may be empty */
};

/* "START-END rwxp OFFSET DEVICE INODE PATH". It decodes the path in place. False for any other line. */
bool rt_parse_maps_line(char *line, struct rt_maps_entry *entry);

#endif
