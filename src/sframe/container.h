/* The parts of an ELF file that unwinding needs. */
#ifndef RT_SFRAME_CONTAINER_H
#define RT_SFRAME_CONTAINER_H

#include "image/elf.h"
#include "sframe/decode.h"
#include "unwind/cfi.h"

enum { RT_PT_GNU_SFRAME = 0x6474e554 };

struct rt_container {
    struct rt_elf elf;
    struct rt_sframe_input sframe; /* a section's bytes are NULL if there is none */
    struct rt_cfi cfi;
    struct rt_cfi debug_cfi; /* of .debug_frame */
    void *debug_cfi_buffer;

    /* Of an object file, whose code sections are taken to lie end to end from address 0. */
    RT_ARRAY(uint64_t) section_addresses, function_addresses;
    uint8_t *relocated_frames;
};

/* A failed or zeroed one is safe to close. */
enum retread_status rt_container_open(struct rt_container *container, struct retread_section *file,
                                      struct retread_error *error);
void rt_container_close(struct rt_container *container);

/* Fills an empty `debug_cfi` from the container's file or its debug file. False when memory runs out. */
bool rt_container_read_debug_frame(struct rt_container *container, const struct rt_elf *holder);

#endif
