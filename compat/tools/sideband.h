/* The sideband files of the command line, merged by time. */
#ifndef COMPAT_TOOLS_SIDEBAND_H
#define COMPAT_TOOLS_SIDEBAND_H

#include "sideband_record.h"
#include "tool.h"

enum abi { ABI_X64, ABI_X32, ABI_IA32, ABI_COUNT };

/* A stream keeps the options that came before its name. */
struct sideband_config {
    uint64_t sample_type, time_zero, tsc_offset, kernel_start;
    uint32_t time_shift, time_mult;
    size_t sample_config_count;
    const char *sysroot, *vdso[ABI_COUNT];
};

struct sideband_stream {
    struct tool_file file;
    struct sideband_config config;
    bool primary; /* of the traced CPU: its switches count */
    bool ended;
    /* The current record. */
    uint64_t offset, tsc;
    struct sideband_record record;
};

struct sideband_settings {
    bool compact, verbose, show_filename, show_offset, show_time, show_switches, warn;
    const char *kcore;
};

extern struct sideband_settings sideband_settings;
extern const struct tool_option sideband_options[];

/* The stream whose record is next, if that is due by `tsc`; else NULL. Prints the record as the options ask.
 */
const struct sideband_stream *sideband_next(uint64_t tsc);

/* The lowest of the kernel's addresses. */
uint64_t sideband_kernel_start(void);

/* About the stream's current record. */
void sideband_warn(const struct sideband_stream *stream, const char *text);
void sideband_error(const struct sideband_stream *stream, enum compat_error error);

#endif
