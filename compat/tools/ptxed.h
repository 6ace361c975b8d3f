/* What the parts of ptxed share. */
#ifndef COMPAT_TOOLS_PTXED_H
#define COMPAT_TOOLS_PTXED_H

#include "flow/step/stepper.h"
#include "tool.h"

struct ptxed_settings {
    bool quiet, verbose, check, resync, keep_calibration;
    bool no_text, att, show_offset, show_time, show_bytes;
    bool event_time, event_ip, ticks, interrupt_flag;
    bool by_instruction, show_blocks, end_on_call, end_on_jump;
};

extern struct ptxed_settings ptxed_settings;

struct ptxed_counts {
    uint64_t instructions, blocks;
};

/* False if the trace holds no PSB. */
bool ptxed_decode(const struct tool_file *trace, struct ptxed_counts *counts);

/* Where in the trace, and when, a line's subject is. */
struct ptxed_moment {
    uint64_t offset, tsc;
    bool has_tsc;
};

void ptxed_print_instructions(const struct rt_stepper_result *step, struct ptxed_moment moment,
                              bool speculative);

/* A MODE.Exec restates all of these, and only a change is an event. A zeroed one knows nothing. */
struct ptxed_mode {
    bool known, interrupts;
    enum retread_mode mode;
};

void ptxed_print_event(const struct retread_event *event, struct ptxed_moment moment,
                       struct ptxed_mode *mode);
void ptxed_print_tick(uint64_t address, struct ptxed_moment moment);

#endif
