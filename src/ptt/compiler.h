/* What the parts of the trace compiler share. Mistakes and lack of memory both go to the scanner. */
#ifndef RT_PTT_COMPILER_H
#define RT_PTT_COMPILER_H

#include <retread/compile.h>

#include "base/array.h"
#include "ptt/labels.h"

#include <sys/stat.h>

enum { RT_PTT_MOST_FILES = 256, RT_PTT_LARGEST_FILE = 1 << 28 };

struct rt_ptt_file {
    struct retread_compiled_file view; /* gets its bytes and size when the compilation is done */
    RT_ARRAY(char) content;
    const char *stream;   /* sideband: the name without the options */
    bool perf_events;     /* sideband: its format */
    uint64_t sample_type; /* sideband: PERF_SAMPLE_* */
};

struct retread_compilation {
    struct rt_ptt_file files[RT_PTT_MOST_FILES];
    size_t file_count;
    struct rt_labels labels;
    RT_ARRAY(const char *) warnings;
    struct rt_arena names; /* and warnings */
    struct stat source;
};

struct rt_compiler {
    struct retread_compilation *result;
    struct retread_compile_options options;
    struct rt_scanner scanner;
    struct rt_text_span stem;                   /* every file's name starts with it */
    struct rt_ptt_file *sideband, *expectation; /* those being written, or NULL */
    uint64_t last_address;
    unsigned bip_bytes;
};

/* The stem, then the formatted text. */
const char *rt_ptt_name(struct rt_compiler *compiler, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* NULL on failure, which a NULL name stands for too. */
struct rt_ptt_file *rt_ptt_add_file(struct rt_compiler *compiler, enum retread_compiled_kind kind,
                                    const char *name);
void rt_ptt_append(struct rt_compiler *compiler, struct rt_ptt_file *file, const void *bytes, size_t size);
/* Appends all that `fd` holds and a terminator, which is not counted. */
enum retread_status rt_ptt_read(struct rt_ptt_file *file, int fd, const char *name,
                                struct retread_error *error);

/* Runs the assembler, and fills in the code, the listing and the code's labels. */
enum retread_status rt_ptt_assemble(struct rt_compiler *compiler);

/* Each takes its arguments from the scanner. False if it does not know the name. */
bool rt_ptt_packet_directive(struct rt_compiler *compiler, struct rt_text_span name);
bool rt_ptt_sideband_directive(struct rt_compiler *compiler, struct rt_text_span name);
bool rt_ptt_raw_directive(struct rt_compiler *compiler, struct rt_text_span name, struct rt_ptt_file *file);

/* .exp(TOOL), and a comment after it. */
void rt_ptt_begin_expectation(struct rt_compiler *compiler);
void rt_ptt_expect_line(struct rt_compiler *compiler);

#endif
