#ifndef RT_IMAGE_IMAGE_H
#define RT_IMAGE_IMAGE_H

#include "image/finder.h"
#include "image/history.h"

struct retread_image {
    struct rt_finder finder;
    RT_ARRAY(struct retread_binary *) binaries;
    struct rt_map binary_of_hash; /* of a path and build id; after a collision, the next free key */
    struct rt_history history;
};

/* A new binary that the image owns but does not share by path. NULL when memory runs out. */
struct retread_binary *rt_image_new_binary(struct retread_image *image, const char *path,
                                           const struct rt_build_id *id);

#endif
