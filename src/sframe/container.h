/* The parts of an ELF file that unwinding needs. */
#ifndef RT_SFRAME_CONTAINER_H
#define RT_SFRAME_CONTAINER_H

#include "sframe/cfi.h"
#include "sframe/decode.h"

enum { RT_PT_GNU_SFRAME = 0x6474e554 };

struct rt_container {
    struct rt_sframe_input sframe; /* a section's bytes are NULL if there is none */
    struct rt_cfi cfi;
    RT_ARRAY(struct rt_sframe_section) code; /* the executable segments */

    /* Of an object file, whose code sections are taken to lie end to end from address 0. */
    RT_ARRAY(uint64_t) function_addresses;
    uint8_t *relocated_frames;
};

/* The container points into `bytes` and at `name`. Release it even after a failure. */
enum retread_status rt_container_open(struct rt_container *container, const uint8_t *bytes, size_t size,
                                      const char *name, struct retread_error *error);
void rt_container_release(struct rt_container *container);

#endif
