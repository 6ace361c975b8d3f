#ifndef RT_RECORD_ATTACH_REFUSALS_H
#define RT_RECORD_ATTACH_REFUSALS_H

#include <retread/probe.h>

enum rt_attachment { RT_KPROBE = 1, RT_UPROBE = 2, RT_BREAKPOINT = 4, RT_PTRACE = 8 };

/* Turns the errno with which the kernel refused to attach into its cause and remedy. A NULL probe
 * is the breakpoint for retread_snapshot(). */
enum retread_status rt_fail_to_attach(const struct retread_probe *probe, enum rt_attachment how, int number,
                                      struct retread_error *error);

#endif
