/* A thread's stack at one moment, as its trace shows it. It is right whatever became of the real stack. */
#ifndef RETREAD_TRACED_STACK_H
#define RETREAD_TRACED_STACK_H

#include <retread/calls.h>
#include <retread/quoted_place.h>

struct retread_traced_frame {
    /* For a caller, its call instruction. If the trace does not show that, only `function` and `module`. */
    struct retread_quoted_place place;
    bool has_address;
    uint8_t flags;   /* enum retread_frame_flag: how the frame began */
    uint64_t number; /* 0 for the innermost */
    /*
     * Recursion is listed once. If `repeats` is not 0, the `cycle` frames that end with this one occur so
     * many times more before the next frame of the list.
     */
    uint64_t repeats;
    uint32_t cycle;
};

struct retread_traced_stack {
    const struct retread_traced_frame *frames; /* innermost first; a long list leaves out its middle */
    size_t count;
    uint64_t depth; /* of the whole stack */
};

#endif
