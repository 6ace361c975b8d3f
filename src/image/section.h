#ifndef RT_IMAGE_SECTION_H
#define RT_IMAGE_SECTION_H

#include <retread/section.h>

/* A section of zeros, for the caller to fill in part. Only the pages that it writes to take memory. */
enum retread_status rt_section_blank(uint64_t size, const char *name, uint8_t **bytes,
                                     struct retread_section **section, struct retread_error *error);

#endif
