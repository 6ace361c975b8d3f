/* A bundle is one file with a recording and all the code that it needs. retread_recording_open() reads it. */
#ifndef RETREAD_BUNDLE_H
#define RETREAD_BUNDLE_H

#include <retread/recording.h>

#include <stdio.h>

enum retread_bundle_flag { RETREAD_BUNDLE_NO_DEBUG_FILES = 1 << 0 };

/* Each callback may be NULL. */
struct retread_bundle_options {
    size_t size;
    uint64_t flags;
    void (*packed)(void *context, const char *source, uint64_t size);  /* a binary or debug file */
    void (*missing)(void *context, const struct retread_error *cause); /* a binary that is left out */
    void (*progress)(void *context, uint64_t done, uint64_t total);
    void *context;
    /* Files, or folders of them, to pack even if they are in no format of code. It ends with NULL, or is
     * NULL. */
    const char *const *include;
};

/*
 * The stream need not be seekable. If it is a regular file, whoever may not read the recording loses access
 * to it. A raw stream cannot be packed. `options` may be NULL.
 */
RETREAD_API enum retread_status retread_bundle_write(const struct retread_recording *recording,
                                                     const struct retread_bundle_options *options,
                                                     FILE *stream, struct retread_error *error);

#endif
