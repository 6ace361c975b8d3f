/* Probe locations: places in the kernel or in a program, and signals, at which something should happen. */
#ifndef RETREAD_PROBE_H
#define RETREAD_PROBE_H

#include <retread/base.h>

enum retread_probe_kind {
    RETREAD_PROBE_NONE = -1,      /* of NULL */
    RETREAD_PROBE_KERNEL_SYMBOL,  /* SYMBOL[+OFFSET] */
    RETREAD_PROBE_KERNEL_ADDRESS, /* ADDRESS */
    RETREAD_PROBE_USER_SYMBOL,    /* [FILE]:SYMBOL[+OFFSET] */
    RETREAD_PROBE_USER_ADDRESS,   /* [FILE]:ADDRESS, as the ELF file itself numbers it */
    RETREAD_PROBE_SIGNAL,         /* signal:NAME */
};

enum {
    RETREAD_PROBE_LONGEST_KERNEL_NAME = 255,
    RETREAD_PROBE_LONGEST_WIRE_FORM = 14 + RETREAD_PROBE_LONGEST_KERNEL_NAME,
};

/* It never changes, and owns every string that it returns. */
struct retread_probe;

RETREAD_API enum retread_status retread_probe_create_symbol(const char *name, uint64_t offset,
                                                            struct retread_probe **probe,
                                                            struct retread_error *error);
RETREAD_API enum retread_status retread_probe_create_address(uint64_t address, struct retread_probe **probe,
                                                             struct retread_error *error);
/* `file` is NULL for the program itself. A C++ or Rust name may be demangled. */
RETREAD_API enum retread_status retread_probe_create_user(const char *file, const char *name, uint64_t offset,
                                                          struct retread_probe **probe,
                                                          struct retread_error *error);

/* Any of the forms above. Numbers are written as in C: 16, 0x10 or 020. */
RETREAD_API enum retread_status retread_probe_parse(const char *text, struct retread_probe **probe,
                                                    struct retread_error *error);
RETREAD_API enum retread_status retread_probe_copy(const struct retread_probe *probe,
                                                   struct retread_probe **copy, struct retread_error *error);
RETREAD_API void retread_probe_destroy(struct retread_probe *probe);

/* What a location does not have is NULL or 0. */
RETREAD_API enum retread_probe_kind retread_probe_kind(const struct retread_probe *probe);
RETREAD_API const char *retread_probe_file(const struct retread_probe *probe);
RETREAD_API const char *retread_probe_symbol(const struct retread_probe *probe);
RETREAD_API uint64_t retread_probe_offset(const struct retread_probe *probe);
RETREAD_API uint64_t retread_probe_address(const struct retread_probe *probe);
RETREAD_API int retread_probe_signal(const struct retread_probe *probe);

/* "vfs_read+0x10", "0xffffffff81000000", "libc.so.6:malloc", "signal:SEGV". */
RETREAD_API const char *retread_probe_text(const struct retread_probe *probe);

/* Nothing is resolved, so a symbol never equals an address. NULL equals nothing. */
RETREAD_API bool retread_probe_equal(const struct retread_probe *probe, const struct retread_probe *other);

/* LTTng's wire form, which only a kernel location has. *size is set even if the capacity is too small. */
RETREAD_API enum retread_status retread_probe_encode(const struct retread_probe *probe, void *buffer,
                                                     size_t capacity, size_t *size,
                                                     struct retread_error *error);
/* Reads one location, says how many bytes it took, and ignores what follows. */
RETREAD_API enum retread_status retread_probe_decode(const void *bytes, size_t size,
                                                     struct retread_probe **probe, size_t *used,
                                                     struct retread_error *error);

struct retread_resolve_options {
    size_t size;
    const char *kallsyms; /* NULL for /proc/kallsyms */
    const char *program;  /* the file of a user location that names none; may be NULL */
};

/*
 * The address in the running kernel, or the one that a user location's ELF file gives it. A name that
 * stands for several places is an error that lists them. `options` may be NULL.
 */
RETREAD_API enum retread_status retread_probe_resolve(const struct retread_probe *probe,
                                                      const struct retread_resolve_options *options,
                                                      uint64_t *address, struct retread_error *error);

#endif
