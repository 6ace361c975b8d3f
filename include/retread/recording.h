/*
 * A recording: trace streams, and the sideband that says which thread and code they belong to. Once open, it
 * is safe to read from any thread, and owns everything that it returns. Times are on the recording's clock:
 * see retread_time_of_tsc().
 */
#ifndef RETREAD_RECORDING_H
#define RETREAD_RECORDING_H

#include <retread/image.h>
#include <retread/processor.h>

struct retread_recording;

struct retread_recording_options {
    size_t size;
    const struct retread_image_options *image; /* may be NULL */
    const struct retread_processor *processor; /* its non-zero fields override the file's; may be NULL */
    const char *vmlinux;                       /* the recorded kernel's ELF file; may be NULL */
    const char *kallsyms;                      /* a copy of its /proc/kallsyms; may be NULL */
};

/* `path` is a perf.data file or folder, a bundle, a raw PT stream, or "-" for standard input. */
RETREAD_API enum retread_status retread_recording_open(const char *path,
                                                       const struct retread_recording_options *options,
                                                       struct retread_recording **recording,
                                                       struct retread_error *error);

/* A raw PT stream in memory, which must outlive the recording. Add its code to its image. */
RETREAD_API enum retread_status retread_recording_open_memory(const void *trace, size_t size,
                                                              const struct retread_recording_options *options,
                                                              struct retread_recording **recording,
                                                              struct retread_error *error);
RETREAD_API void retread_recording_close(struct retread_recording *recording);

/*
 * Adds code to a raw stream from a list in the form of /proc/PID/maps, whose paths are looked up as a
 * perf.data's are. Other code goes straight into the image, for RETREAD_ALL_PROCESSES at time 0.
 */
RETREAD_API enum retread_status retread_recording_add_maps(struct retread_recording *recording,
                                                           const char *path, struct retread_error *error);

/* The same for `size` bytes of a file, or with a size of 0, the rest of it. The path is taken as it is. */
RETREAD_API enum retread_status retread_recording_add_bytes(struct retread_recording *recording,
                                                            const char *path, uint64_t offset, uint64_t size,
                                                            uint64_t address, struct retread_error *error);

/* Its path, or "standard input": for messages. */
RETREAD_API const char *retread_recording_name(const struct retread_recording *recording);
RETREAD_API const struct retread_processor *
retread_recording_processor(const struct retread_recording *recording);
RETREAD_API struct retread_image *retread_recording_image(const struct retread_recording *recording);

enum retread_recording_flag {
    RETREAD_RECORDING_RAW = 1 << 0,      /* no sideband */
    RETREAD_RECORDING_PER_CPU = 1 << 1,  /* a stream for each CPU, not for each thread */
    RETREAD_RECORDING_KERNEL = 1 << 2,   /* kernel code was traced */
    RETREAD_RECORDING_EMULATED = 1 << 3, /* recorded in software, which slows the program */
};

/* What views say of such a recording. Its times include the slowdown, or under QEMU were modelled. */
#define RETREAD_EMULATED_NOTE "emulated recording: times differ from a native run"

RETREAD_API uint32_t retread_recording_flags(const struct retread_recording *recording);

/* Damage that did not stop the recording from opening, such as a cut. NULL past the last. */
RETREAD_API const struct retread_error *retread_recording_warning(const struct retread_recording *recording,
                                                                  size_t index);

enum retread_stretch_start {
    RETREAD_STRETCH_FIRST,       /* the start of its stream */
    RETREAD_STRETCH_LOST,        /* trace was lost just before it */
    RETREAD_STRETCH_SNAPSHOT,    /* a snapshot or an AUX sample: it starts at any byte */
    RETREAD_STRETCH_OVERWRITTEN, /* empty: its thread ran here, in a part of a ring that was overwritten */
};

/*
 * Trace with nothing missing inside it. A loss at a stream's end is an empty stretch, and so is the turn of a
 * thread whose trace is missing from its CPU's stream.
 */
struct retread_stretch {
    uint32_t stream; /* dense, from 0 */
    int32_t cpu;     /* -1 if the stream follows a thread, or is raw */
    enum retread_stretch_start start;
    uint64_t offset, size; /* in its stream, whose stretches lie end to end */
    uint64_t reference;    /* a TSC value near it, for the bits that packets lack; 0 if unknown */
};

/* In order of stream, then offset. NULL past the last. */
RETREAD_API const struct retread_stretch *retread_recording_stretch(const struct retread_recording *recording,
                                                                    size_t index);

/* Copies exactly `size` bytes, from `offset` within the stretch. */
RETREAD_API enum retread_status retread_recording_read(const struct retread_recording *recording,
                                                       size_t stretch, uint64_t offset, void *buffer,
                                                       size_t size, struct retread_error *error);

/* Who ran. The ids are -1 where that is not known. */
struct retread_turn {
    int32_t pid, tid;
    uint64_t from, until; /* `until` is the first time that it no longer holds, or UINT64_MAX */
};

RETREAD_API struct retread_turn retread_recording_turn(const struct retread_recording *recording,
                                                       size_t stretch, uint64_t time);

/* The time at which to look up the thread and the code of a stretch that has no timestamps. */
RETREAD_API uint64_t retread_recording_untimed(const struct retread_recording *recording, size_t stretch);

/* NULL if it is not known. */
RETREAD_API const char *retread_recording_thread_name(const struct retread_recording *recording, int32_t tid,
                                                      uint64_t time);

#endif
