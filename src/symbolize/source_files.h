/* The text of the source lines that debug information names. */
#ifndef RT_SYMBOLIZE_SOURCE_FILES_H
#define RT_SYMBOLIZE_SOURCE_FILES_H

#include "base/interner.h"

struct rt_source_text {
    const char **lines;
    size_t count; /* 0 if the file cannot or may not be read */
};

/* Zero it, then perhaps set `folder`. Each file is read once, and kept. */
struct rt_source_files {
    const char *folder; /* searched first, for ever shorter ends of a file's path; may be NULL */
    struct rt_interner paths;
    RT_ARRAY(struct rt_source_text) texts; /* by path */
};

/* Sets *text to a line without its end and with spaces for tabs, or to NULL. False when memory runs out. */
bool rt_source_line(struct rt_source_files *files, const char *path, uint32_t number, const char **text);
void rt_source_files_release(struct rt_source_files *files);

#endif
