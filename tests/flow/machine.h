/* A model processor: it runs a random program, and writes both its trace and the addresses that ran. */
#ifndef TESTS_FLOW_MACHINE_H
#define TESTS_FLOW_MACHINE_H

#include "flow/program.h"

#include <retread/flow.h>

/* The two libraries take turns at one address. */
enum { PROGRAM, LIBRARY, OTHER_LIBRARY, MODULES };
extern const uint64_t machine_bases[MODULES];

enum { TSC_PER_CTC = 20, MTC_PERIOD = 2, NOMINAL_RATIO = 24 };

struct machine_run {
    struct module modules[MODULES];
    RT_ARRAY(uint8_t) trace;
    RT_ARRAY(uint64_t) addresses;
    RT_ARRAY(uint64_t) library_changes; /* their times */
    uint64_t overflows;
    bool defers;
};

/* The seed also chooses what kinds of packet the processor writes. */
void machine_run(struct machine_run *run, uint64_t seed, size_t trace_size);
void machine_release(struct machine_run *run);

/* A recording of the trace as it is now. Without libraries, only the program's code is known. */
struct retread_recording *machine_recording(const struct machine_run *run, bool with_libraries);
bool machine_is_in_library(uint64_t address);

#endif
