/* The files that a recording's bytes lie in. They are read with pread, so that memory stays small. */
#ifndef RT_RECORDING_STORE_H
#define RT_RECORDING_STORE_H

#include "base/array.h"

#include <retread/base.h>

struct rt_stored_file {
    const char *name;
    int fd;
    const uint8_t *memory; /* in place of the descriptor */
    uint64_t base, size;
    bool borrowed; /* a range of another file of the store */
};

/* A zeroed store is empty. */
struct rt_store {
    RT_ARRAY(struct rt_stored_file) files;
};

/* A place is a file's number and an offset in it. Adding to a place moves within the file. */
enum { RT_PLACE_OFFSET_BITS = 48 };

static inline uint64_t rt_place(size_t file, uint64_t offset)
{
    return (uint64_t)file << RT_PLACE_OFFSET_BITS | offset;
}

static inline uint64_t rt_place_offset(uint64_t place)
{
    return place & ((1ULL << RT_PLACE_OFFSET_BITS) - 1);
}

static inline struct rt_stored_file *rt_store_file(const struct rt_store *store, uint64_t place)
{
    return &store->files.items[place >> RT_PLACE_OFFSET_BITS];
}

/* These two give the place of the file's first byte. The store takes the descriptor, even on failure. */
enum retread_status rt_store_add(struct rt_store *store, struct rt_stored_file file, uint64_t *place,
                                 struct retread_error *error);
/* An empty temporary file that has no name on disk. */
enum retread_status rt_store_add_spool(struct rt_store *store, const char *name, uint64_t *place,
                                       struct retread_error *error);
enum retread_status rt_store_append(struct rt_store *store, uint64_t spool, const void *bytes, size_t size,
                                    struct retread_error *error);

/* Reads exactly `size` bytes. */
enum retread_status rt_store_read(const struct rt_store *store, uint64_t place, void *buffer, size_t size,
                                  struct retread_error *error);
void rt_store_release(struct rt_store *store);

#endif
