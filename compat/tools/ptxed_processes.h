/* Which process runs, and what it has mapped, by the sideband. */
#ifndef COMPAT_TOOLS_PTXED_PROCESSES_H
#define COMPAT_TOOLS_PTXED_PROCESSES_H

#include "ptxed_code.h"

/* The command line's code, which is used until the sideband names a process; and what every process sees. */
extern struct code_space initial_space, kernel_space;

/* Where an event leaves the flow. */
enum location { LOCATION_SAME, LOCATION_USER, LOCATION_ELSEWHERE };

enum location location_of_address(uint64_t address);
enum location location_after(const struct retread_event *event);

/* At each event: applies the records up to its time, and gives the code from then on. */
const struct code_space *follow_sideband(uint64_t tsc, enum location location);

#endif
