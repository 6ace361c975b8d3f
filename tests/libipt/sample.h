/* A random program, and the trace of a random run of it with every kind of event that libipt 2.0 knows. */
#ifndef TESTS_LIBIPT_SAMPLE_H
#define TESTS_LIBIPT_SAMPLE_H

#include <intel-pt.h>
#include <stdbool.h>

enum { SAMPLE_MOST_CODE = 1024, SAMPLE_MOST_TRACE = 4096 };

enum sample_kind {
    PLAIN,
    CONDITIONAL,
    JUMP,
    CALL,
    CALL_NEXT,
    RETURN,
    INDIRECT_JUMP,
    INDIRECT_CALL,
    FAR,
    MOV_CR3,
    VMPTRLD,
    PTWRITE,
};

struct sample {
    uint64_t seed, address;
    struct pt_config config; /* all but the trace's place */
    uint8_t code[SAMPLE_MOST_CODE], trace[SAMPLE_MOST_TRACE];
    uint8_t kinds[SAMPLE_MOST_CODE]; /* enum sample_kind, where an instruction starts */
    size_t code_size, trace_size;
    bool changes_mode;
};

void sample_make(struct sample *sample, uint64_t seed);

/* Cuts the trace short, or changes, drops or adds a few bytes. */
void sample_damage(struct sample *sample);

#endif
