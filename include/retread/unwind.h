/*
 * Unwinding x86-64 stacks. A binary's .sframe serves where it has a rule; otherwise its .eh_frame is
 * converted, one address at a time, and is followed as it stands where SFrame cannot express it.
 */
#ifndef RETREAD_UNWIND_H
#define RETREAD_UNWIND_H

#include <retread/image.h>

/* DWARF's numbering. */
enum retread_unwind_register {
    RETREAD_UNWIND_RAX,
    RETREAD_UNWIND_RDX,
    RETREAD_UNWIND_RCX,
    RETREAD_UNWIND_RBX,
    RETREAD_UNWIND_RSI,
    RETREAD_UNWIND_RDI,
    RETREAD_UNWIND_RBP,
    RETREAD_UNWIND_RSP,
    RETREAD_UNWIND_R8, /* and so on to r15 */
    RETREAD_UNWIND_RIP = 16,
    RETREAD_UNWIND_REGISTERS
};

/* RIP and RSP are needed. RBP is enough for nearly every other frame. */
struct retread_unwind_registers {
    uint64_t values[RETREAD_UNWIND_REGISTERS];
    uint32_t known; /* a bit for each */
};

/* From the user registers of a perf sample: one value, at any alignment, for each bit of `mask`. */
RETREAD_API struct retread_unwind_registers retread_unwind_registers_of_perf(uint64_t mask,
                                                                             const void *values);

/* Why a walk ended, and what its `position` then is. */
enum retread_unwind_reason {
    RETREAD_UNWIND_COMPLETE,    /* the last frame has no caller */
    RETREAD_UNWIND_STACK_ENDS,  /* an address outside the copy, or one that cannot be read */
    RETREAD_UNWIND_NOT_MAPPED,  /* the last frame's address, where there is no code */
    RETREAD_UNWIND_NO_FILE,     /* the same, whose file is missing or is not for x86-64 */
    RETREAD_UNWIND_NO_RULE,     /* the same, for which its file has no rule */
    RETREAD_UNWIND_NO_REGISTER, /* the same, whose rule needs a register that is not known */
    RETREAD_UNWIND_BAD_TABLE,   /* the place of the damage in the last frame's file */
    RETREAD_UNWIND_NO_PROGRESS, /* the stack pointer, which the last frame's rule does not advance */
    RETREAD_UNWIND_TOO_DEEP,    /* the last frame's address; there is no room for its caller */
    RETREAD_UNWIND_NO_COPY,     /* none: the frames are only those that a sample lists itself */
};

struct retread_unwind_end {
    enum retread_unwind_reason reason;
    uint64_t position;
    const char *cause; /* in words; lasts as long as the unwinder or backtracer; may quote untrusted text */
};

/* Copies of stacks. */

struct retread_unwind_frame {
    uint64_t address;
    uint64_t stack_pointer;                /* 0 if it is not known */
    const struct retread_mapping *mapping; /* NULL if there is none */
    bool is_return; /* a return address, whose call is one byte back; false if it was interrupted there */
    bool in_kernel;
};

struct retread_unwind_stack {
    const struct retread_unwind_frame *frames; /* innermost first; they last until the next walk */
    size_t count;
    struct retread_unwind_end end;
};

/* It holds the rules that it has found, serves one thread at a time, and must not outlive its image. */
struct retread_unwinder;

RETREAD_API enum retread_status retread_unwinder_create(const struct retread_image *image,
                                                        struct retread_unwinder **unwinder,
                                                        struct retread_error *error);
RETREAD_API void retread_unwinder_destroy(struct retread_unwinder *unwinder);

/* `copy` holds the `size` bytes from RSP up. A walk that ends early is not a failure: see stack->end. */
RETREAD_API enum retread_status retread_unwind(struct retread_unwinder *unwinder, uint64_t view,
                                               const struct retread_unwind_registers *registers,
                                               const void *copy, size_t size,
                                               struct retread_unwind_stack *stack,
                                               struct retread_error *error);

struct retread_sample;

/*
 * The stack of a sample of the image's recording: the kernel frames that it lists, then the user frames,
 * which are unwound from its copy of the stack or, without one, are those that it lists.
 */
RETREAD_API enum retread_status retread_unwind_sample(struct retread_unwinder *unwinder,
                                                      const struct retread_sample *sample,
                                                      struct retread_unwind_stack *stack,
                                                      struct retread_error *error);

/* A program's own stack. */

/* It knows the libraries that are loaded when it is made: make a new one after dlopen() or dlclose(). */
struct retread_backtracer;

RETREAD_API enum retread_status retread_backtracer_create(struct retread_backtracer **backtracer,
                                                          struct retread_error *error);
RETREAD_API void retread_backtracer_destroy(struct retread_backtracer *backtracer);

/*
 * Stores up to `capacity` addresses, as backtrace(3) does, and returns their number; `end` may be NULL.
 * It is async-signal-safe, and any number of threads may share the backtracer.
 */
RETREAD_API size_t retread_backtrace(struct retread_backtracer *backtracer, uint64_t *addresses,
                                     size_t capacity, struct retread_unwind_end *end);

#endif
