/* The instructions of some functions, each with its count: those that ran, and those between that did not. */
#ifndef RT_VIEWS_INSTRUCTIONS_INSTRUCTIONS_H
#define RT_VIEWS_INSTRUCTIONS_INSTRUCTIONS_H

#include "symbolize/functions.h"

/* Patched code can have several at one offset. */
struct rt_counted_instruction {
    struct retread_binary *binary;
    uint64_t offset, runs, taken;
    int32_t displacement; /* of a direct branch */
    uint32_t function;
    uint8_t length, branch, mode;
    uint8_t bytes[RETREAD_INSTRUCTION_MAX_SIZE];
};

/* Zero it, then set `functions` and the filters. */
struct rt_instructions {
    struct rt_functions *functions;
    /* Each may be NULL, for all. */
    bool (*wants_binary)(void *context, struct retread_binary *binary);
    bool (*wants_function)(void *context, const struct retread_function *function);
    bool (*wants_instruction)(void *context, struct retread_binary *binary, uint64_t offset);
    void *context;
    RT_ARRAY(struct rt_counted_instruction) all; /* by function, then offset */
};

/* Lists every function in which a wanted instruction ran, with all its parts. False when memory runs out. */
bool rt_instructions_list(struct rt_instructions *list, const struct retread_counts *counts);

#endif
