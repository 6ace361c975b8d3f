/* The text of the source lines that debug information names. */
#ifndef RT_SYMBOLIZE_SOURCE_FILES_H
#define RT_SYMBOLIZE_SOURCE_FILES_H

#include "base/interner.h"

#include <retread/binary.h>

#include <time.h>

struct rt_source_text {
    const char **lines;
    size_t count;            /* 0 if the file cannot or may not be read */
    struct timespec changed; /* zero for a file from `folder`, which the user vouches for */
};

/* Zero it, then perhaps set `folder`. Each file is read once, and kept. */
struct rt_source_files {
    const char *folder; /* searched first, for ever shorter ends of a file's path; may be NULL */
    struct rt_interner paths;
    RT_ARRAY(struct rt_source_text) texts; /* by path */
};

/* Sets *text to a line without its end and with spaces for tabs, or to NULL. False when memory runs out. */
bool rt_source_line(struct rt_source_files *files, const char *path, uint32_t number, const char **text);

struct rt_quotation {
    const char *text;
    const char *refusal; /* if there is no text, why: a static clause about the file */
};

/* The same, unless the file was changed after the binary was built, which may have moved its lines. */
bool rt_source_quote(struct rt_source_files *files, struct retread_binary *binary, const char *path,
                     uint32_t number, struct rt_quotation *quotation);
void rt_source_files_release(struct rt_source_files *files);

#endif
