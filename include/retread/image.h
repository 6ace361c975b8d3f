/* Code images: which file was mapped where in each process, over time. */
#ifndef RETREAD_IMAGE_H
#define RETREAD_IMAGE_H

#include <retread/binary.h>

/* The "process" whose mappings every other one sees: the kernel's, or all those of a raw stream. */
enum { RETREAD_ALL_PROCESSES = -1 };

/* Part of a binary at the addresses from `start` up to `end`. It never changes, and dies with its image. */
struct retread_mapping {
    uint64_t start, end;
    uint64_t offset; /* of `start`, in the binary */
    struct retread_binary *binary;
};

/*
 * An address space during a span of time in which no code in it was replaced. Mappings that are only added
 * do not end a view: it holds all of them from its start, so a trace needs no exact clock to find its code.
 */
struct retread_view {
    uint64_t id;          /* the same id always means the same mappings */
    uint64_t from, until; /* `until` is the first time that it no longer holds, or UINT64_MAX */
};

struct retread_image_options {
    size_t size;
    const char *symfs;          /* a folder that stands for / */
    const char *build_id_cache; /* perf's; NULL for $PERF_BUILDID_DIR, else ~/.debug */
    uint64_t memory_limit;      /* for the section cache; 0 for the default */
    retread_find_file *find;    /* asked before any other place; may be NULL */
    void *find_context;
};

struct retread_image;

RETREAD_API enum retread_status retread_image_create(const struct retread_image_options *options,
                                                     struct retread_image **image,
                                                     struct retread_error *error);
RETREAD_API void retread_image_destroy(struct retread_image *image);

/* The image's one binary with this path and build id (which may be empty). No file is opened yet. */
RETREAD_API enum retread_status retread_image_binary(struct retread_image *image, const char *path,
                                                     const uint8_t *build_id, size_t build_id_size,
                                                     struct retread_binary **binary,
                                                     struct retread_error *error);

/* A new binary whose bytes are a section, which it retains. It is never searched for, nor shared by path. */
RETREAD_API enum retread_status retread_image_add_binary(struct retread_image *image, const char *path,
                                                         struct retread_section *section,
                                                         struct retread_binary **binary,
                                                         struct retread_error *error);

/* In order of creation. NULL past the last. */
RETREAD_API struct retread_binary *retread_image_binary_at(const struct retread_image *image, size_t index);

/*
 * The history, which must be told in order of time, by one thread, before anything is looked up. Lookups
 * are then safe from any thread.
 */
RETREAD_API enum retread_status retread_image_map(struct retread_image *image, int32_t pid, uint64_t time,
                                                  const struct retread_mapping *mapping,
                                                  struct retread_error *error);
RETREAD_API enum retread_status retread_image_exec(struct retread_image *image, int32_t pid, uint64_t time,
                                                   struct retread_error *error);
RETREAD_API enum retread_status retread_image_fork(struct retread_image *image, int32_t parent, int32_t child,
                                                   uint64_t time, struct retread_error *error);

/*
 * Maps the executable segments of the ELF file at `path`, which is taken as it is. `base` is the address of
 * the first page of its lowest segment, or 0 for the addresses that it was linked at.
 */
RETREAD_API enum retread_status retread_image_map_elf(struct retread_image *image, int32_t pid, uint64_t time,
                                                      const char *path, uint64_t base,
                                                      struct retread_error *error);

/* A process that the image has not heard of sees only the mappings of RETREAD_ALL_PROCESSES. */
RETREAD_API struct retread_view retread_image_view(const struct retread_image *image, int32_t pid,
                                                   uint64_t time);

/*
 * NULL if nothing is mapped there. No other mapping of the view overlaps the result, unless a process was
 * given addresses that RETREAD_ALL_PROCESSES has too: then its own mapping wins.
 */
RETREAD_API const struct retread_mapping *retread_image_find(const struct retread_image *image, uint64_t view,
                                                             uint64_t address);

/*
 * RETREAD_ERR_MEMORY once a search for a file, a symbol or a line has run out of memory, and so may have said
 * that there is none. The views check this themselves; call it after lookups of your own.
 */
RETREAD_API enum retread_status retread_image_check(const struct retread_image *image,
                                                    struct retread_error *error);

#endif
