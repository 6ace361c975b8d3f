/* Random x86-64 programs. The code is real, and its meaning is also known without decoding it. */
#ifndef TESTS_FLOW_PROGRAM_H
#define TESTS_FLOW_PROGRAM_H

#include <retread/instruction.h>

#include "base/array.h"

struct instruction {
    uint32_t offset;
    uint32_t target; /* the index of an instruction, for a direct branch */
    uint32_t function;
    uint8_t length;
    uint8_t branch; /* enum retread_branch */
    uint8_t taken_percent;
    bool is_ptwrite;
};

struct module {
    RT_ARRAY(struct instruction) instructions;
    RT_ARRAY(uint32_t) functions; /* each one's first instruction */
    RT_ARRAY(uint8_t) code;
};

/* Every loop holds a conditional branch, and a direct call goes to a later function. */
void module_generate(struct module *module, uint64_t *random, unsigned function_count);
void module_release(struct module *module);

#endif
