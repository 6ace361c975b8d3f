/* A range of a file. Sections and their caches are safe to share between threads. */
#ifndef RETREAD_SECTION_H
#define RETREAD_SECTION_H

#include <retread/base.h>

struct retread_section;

/*
 * A cache keeps sections in memory after their last unmap. While its sections use more than its limit, it
 * drops the least recently used of those that are not mapped. It may be destroyed before its sections.
 */
struct retread_section_cache;

RETREAD_API enum retread_status retread_section_cache_create(uint64_t limit,
                                                             struct retread_section_cache **cache,
                                                             struct retread_error *error);
RETREAD_API void retread_section_cache_destroy(struct retread_section_cache *cache);
RETREAD_API void retread_section_cache_set_limit(struct retread_section_cache *cache, uint64_t limit);
/* The sum of retread_section_memory() over its sections. */
RETREAD_API uint64_t retread_section_cache_memory(struct retread_section_cache *cache);

enum retread_section_backing {
    RETREAD_SECTION_MMAP,
    RETREAD_SECTION_READ, /* plain reads, for a file that cannot be mapped or may shrink meanwhile */
};

struct retread_section_options {
    size_t size;
    uint64_t offset;
    uint64_t length;                     /* cut at the end of the file; 0 for all the rest */
    struct retread_section_cache *cache; /* NULL to free the memory at the last unmap */
    enum retread_section_backing backing;
};

/*
 * Only a regular file is opened, and no descriptor is kept: if the file changes, a later map or read that
 * needs it fails with RETREAD_ERR_MISMATCH. `options` may be NULL.
 */
RETREAD_API enum retread_status retread_section_open(const char *path,
                                                     const struct retread_section_options *options,
                                                     struct retread_section **section,
                                                     struct retread_error *error);

/* The section keeps a duplicate of the descriptor. `name` is for messages. */
RETREAD_API enum retread_status retread_section_open_fd(int fd, const char *name,
                                                        const struct retread_section_options *options,
                                                        struct retread_section **section,
                                                        struct retread_error *error);

/* The bytes are not copied. `release`, unless NULL, gets them when the section dies, but not on failure. */
RETREAD_API enum retread_status retread_section_open_memory(const void *bytes, size_t size,
                                                            void (*release)(void *bytes), const char *name,
                                                            struct retread_section **section,
                                                            struct retread_error *error);

/* Exactly `size` bytes of another section, whose descriptor, memory and cache it shares. */
RETREAD_API enum retread_status retread_section_slice(struct retread_section *whole, uint64_t offset,
                                                      uint64_t size, struct retread_section **section,
                                                      struct retread_error *error);

/* A new section has one reference. Retaining returns its argument. */
RETREAD_API struct retread_section *retread_section_retain(struct retread_section *section);
RETREAD_API void retread_section_release(struct retread_section *section);

/* The path or name that it was opened by. */
RETREAD_API const char *retread_section_name(const struct retread_section *section);
RETREAD_API uint64_t retread_section_size(const struct retread_section *section);
/* The bytes that it has mapped or allocated now. */
RETREAD_API uint64_t retread_section_memory(struct retread_section *section);

/* Maps are counted: the bytes stay valid until the matching unmap. */
RETREAD_API enum retread_status retread_section_map(struct retread_section *section, const uint8_t **bytes,
                                                    uint64_t *size, struct retread_error *error);
/* RETREAD_ERR_NOT_MAPPED if no map is left to match. */
RETREAD_API enum retread_status retread_section_unmap(struct retread_section *section,
                                                      struct retread_error *error);

/* Needs no map. The read is short at the section's end, and RETREAD_ERR_NOT_MAPPED from there on. */
RETREAD_API enum retread_status retread_section_read(struct retread_section *section, uint64_t offset,
                                                     void *buffer, size_t size, size_t *copied,
                                                     struct retread_error *error);

#endif
