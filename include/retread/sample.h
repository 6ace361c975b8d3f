/* The samples of a perf.data, in order of time. Each is read from the file when it is asked for. */
#ifndef RETREAD_SAMPLE_H
#define RETREAD_SAMPLE_H

#include <retread/recording.h>

/* perf's numbers for the x86 registers. */
enum retread_sample_register {
    RETREAD_SAMPLE_AX,
    RETREAD_SAMPLE_BX,
    RETREAD_SAMPLE_CX,
    RETREAD_SAMPLE_DX,
    RETREAD_SAMPLE_SI,
    RETREAD_SAMPLE_DI,
    RETREAD_SAMPLE_BP,
    RETREAD_SAMPLE_SP,
    RETREAD_SAMPLE_IP,
    RETREAD_SAMPLE_FLAGS,
    RETREAD_SAMPLE_R8 = 16, /* R9 to R15 follow */
    RETREAD_SAMPLE_REGISTERS = 24,
};

enum retread_sample_flag {
    RETREAD_SAMPLE_IN_KERNEL = 1 << 0, /* `ip` is the kernel's */
    RETREAD_SAMPLE_32_BIT = 1 << 1,    /* the registers are those of a 32-bit program */
    RETREAD_SAMPLE_HAS_TRACE = 1 << 2, /* an AUX sample: `stretch` and `trace_end` are set */
    /* `user_chain` is from the processor's last branch records: calls, and not the addresses after them. */
    RETREAD_SAMPLE_CALL_SITES = 1 << 3,
    RETREAD_SAMPLE_HIT_TRIGGER = 1 << 4, /* taken at a trigger, of the thread that hit it */
};

/* Addresses, innermost first. */
struct retread_sample_chain {
    const uint64_t *addresses;
    size_t count;
};

/* Ids that the sample does not give are -1, and other numbers 0. Later versions may add fields at the end. */
struct retread_sample {
    int32_t pid, tid, cpu;
    uint32_t flags;
    uint64_t time, period, ip;
    uint32_t event, event_type; /* its event's place in the file, and its perf_event_attr's type */
    uint64_t event_config[2];   /* config and config1 */
    struct retread_sample_chain kernel_chain, user_chain;
    uint32_t known_registers;                     /* a bit for each of `registers` */
    uint64_t registers[RETREAD_SAMPLE_REGISTERS]; /* those of user space */
    const uint8_t *stack;                         /* a copy from the user's stack pointer up */
    size_t stack_size;
    size_t stretch;
    uint64_t trace_end; /* the offset in the stretch at which the sample was taken */
};

RETREAD_API size_t retread_sample_count(const struct retread_recording *recording);

/* A reader serves one thread at a time; a recording may have several. */
struct retread_sample_reader;

RETREAD_API enum retread_status retread_sample_reader_create(const struct retread_recording *recording,
                                                             struct retread_sample_reader **reader,
                                                             struct retread_error *error);
RETREAD_API void retread_sample_reader_destroy(struct retread_sample_reader *reader);

/*
 * The sample lasts until the reader's next call. Gives RETREAD_END past the last, and RETREAD_ERR_FORMAT for
 * a damaged one, which does not affect the others.
 */
RETREAD_API enum retread_status retread_sample_read(struct retread_sample_reader *reader, size_t index,
                                                    const struct retread_sample **sample,
                                                    struct retread_error *error);

#endif
