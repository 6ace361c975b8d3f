/* Code from an image's mappings. */
#ifndef RT_FLOW_CODE_REGIONS_H
#define RT_FLOW_CODE_REGIONS_H

#include "flow/code/fetch.h"

/* Shared by threads. It keeps every binary mapped that code was read from. */
struct rt_regions;

struct rt_regions *rt_regions_create(const struct retread_image *image, struct rt_code *code);
void rt_regions_destroy(struct rt_regions *regions);

/* A fetcher for one thread, whose views are those of the image. */
struct rt_image_fetcher {
    struct rt_code_source source;
    struct rt_regions *regions;
    struct {
        uint64_t view;
        struct retread_mapping joined;
        const struct rt_region *region;
    } recent[256];
    /* For code in many small mappings, and for code that is missing. */
    struct rt_found_region {
        uint64_t address, view;
        const struct rt_region *region;
        struct retread_binary *lacking;
    } found[1 << 12];
    struct rt_fetcher fetcher;
};

/* Free it with free(). */
struct rt_image_fetcher *rt_image_fetcher_create(struct rt_regions *regions);

#endif
