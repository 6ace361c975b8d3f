#ifndef IPT_SECTION_CACHE_H
#define IPT_SECTION_CACHE_H

#include "section.h"

/* The section, which lasts as long as the cache, and its address. NULL if the cache has no such identifier.
 */
struct ipt_section *ipt_section_cache_find(struct pt_image_section_cache *cache, int isid, uint64_t *address);

#endif
