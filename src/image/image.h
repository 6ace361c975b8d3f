#ifndef RT_IMAGE_IMAGE_H
#define RT_IMAGE_IMAGE_H

#include "image/binary.h"
#include "image/history.h"

struct retread_image {
    struct rt_finder finder;
    RT_ARRAY(struct retread_binary *) binaries;
    struct rt_map binary_of_hash; /* of a path and build id; after a collision, the next free key */
    struct rt_history history;
    uint64_t layout;       /* a digest of the ranges that were mapped */
    struct rt_arena arena; /* for the contexts of derived binaries */
};

/* The image that owns a binary. */
static inline const struct retread_image *rt_image_of(const struct retread_binary *binary)
{
    return (const struct retread_image *)((const char *)binary->finder -
                                          offsetof(struct retread_image, finder));
}

/* A new binary that the image owns but does not share by path. NULL when memory runs out. */
struct retread_binary *rt_image_new_binary(struct retread_image *image, const char *path,
                                           const struct rt_build_id *id);

/* Maps a binary that has no bytes, behind the process's code: it is found only where nothing else is. */
enum retread_status rt_image_map_backdrop(struct retread_image *image, int32_t pid,
                                          const struct retread_mapping *mapping, struct retread_error *error);

/* What is at an address after all the history that was told so far. */
const struct retread_mapping *rt_image_latest(const struct retread_image *image, int32_t pid,
                                              uint64_t address);

/* These two leave out the backdrop. */
const struct retread_mapping *rt_image_code_at(const struct retread_image *image, int32_t pid,
                                               uint64_t address);
enum rt_space_effect rt_image_effect_of(const struct retread_image *image, int32_t pid,
                                        const struct retread_mapping *mapping);

#endif
