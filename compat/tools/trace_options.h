/* The options that describe the processor which wrote the trace. */
#ifndef COMPAT_TOOLS_TRACE_OPTIONS_H
#define COMPAT_TOOLS_TRACE_OPTIONS_H

#include "tool.h"

#include <retread/processor.h>

extern const struct tool_option cpu_options[], clock_options[];
extern struct retread_processor traced_processor;

/* Whether --cpu named one of which nothing is known. */
bool cpu_is_unknown(void);

/* Where to go on after an error at `offset`. The packet before it may have swallowed the start of a PSB. */
uint64_t psb_after_error(const struct tool_file *trace, uint64_t last_psb, uint64_t offset);

#endif
