/* An input of the flow target is this header, the code of each module, and the trace. */
#ifndef FUZZ_FLOW_INPUT_H
#define FUZZ_FLOW_INPUT_H

#include <stddef.h>
#include <stdint.h>

enum { FLOW_MODULES = 3 };

struct flow_header {
    struct {
        uint64_t address, time;
        uint16_t size;
    } __attribute__((packed)) modules[FLOW_MODULES];
    uint16_t errata;
    uint8_t tsc_per_ctc, mtc_period, nominal_ratio;
    uint8_t filter_size; /* from the first module's start; 0 for no filter */
} __attribute__((packed));

struct flow_input {
    struct flow_header header;
    const uint8_t *code[FLOW_MODULES], *trace;
    size_t trace_size;
};

/* What is missing at the end is zero, or empty. */
struct flow_input flow_input_of(const uint8_t *bytes, size_t size);

#endif
