/* Sections at their addresses, in address spaces that may be known only in part. */
#ifndef IPT_IMAGE_H
#define IPT_IMAGE_H

#include "section.h"

struct ipt_mapping {
    struct ipt_section *section;
    uint64_t address, size;
    uint64_t first; /* from the section's start */
    struct pt_asid asid;
    bool is_removed; /* only while the image is being changed */
    int isid;
};

struct pt_image {
    uint64_t changes;
    char *name;
    RT_ARRAY(struct ipt_mapping) mappings; /* the newest last */
    read_memory_callback_t *callback;
    void *context;
};

/* Empties an image that is part of something else. */
void ipt_image_release(struct pt_image *image);

const struct ipt_mapping *ipt_image_find(const struct pt_image *image, const struct pt_asid *asid,
                                         uint64_t address);

#endif
