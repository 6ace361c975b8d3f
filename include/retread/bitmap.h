/* For fuzzers: from a raw trace buffer to an AFL-style bitmap of edges. */
#ifndef RETREAD_BITMAP_H
#define RETREAD_BITMAP_H

#include <retread/flow.h>

/* It keeps the code that it has decoded, so later runs are faster. One thread at a time may use it. */
struct retread_bitmap_decoder;

/* The image must outlive the decoder; several may share it. `processor` is copied, and may be NULL. */
RETREAD_API enum retread_status retread_bitmap_decoder_create(const struct retread_image *image,
                                                              const struct retread_processor *processor,
                                                              struct retread_bitmap_decoder **decoder,
                                                              struct retread_error *error);
RETREAD_API void retread_bitmap_decoder_destroy(struct retread_bitmap_decoder *decoder);

struct retread_bitmap_run {
    size_t size;
    const void *trace; /* decoding starts at its first PSB */
    size_t trace_size;
    uint64_t view; /* the id that retread_image_view() gives for the traced process */
    uint8_t *bitmap;
    size_t bitmap_size; /* a power of two, at most 4 GB */
};

struct retread_bitmap_result {
    uint64_t edges; /* that were counted */
    uint64_t gaps;  /* overflows, damage and missing code; no edge crosses one */
};

/*
 * Adds one to a byte of the bitmap, up to 255, for each branch that the trace decides: conditional and
 * indirect ones, and returns. The byte depends only on the two files and the offsets in them, not on load
 * addresses or earlier runs. The bitmap is not cleared first. `result` may be NULL.
 */
RETREAD_API enum retread_status retread_bitmap_add(struct retread_bitmap_decoder *decoder,
                                                   const struct retread_bitmap_run *run,
                                                   struct retread_bitmap_result *result,
                                                   struct retread_error *error);

#endif
