/* A range of a file. Sections and their caches are safe to share between threads. */
#ifndef RETREAD_SECTION_H
#define RETREAD_SECTION_H

#include <retread/base.h>

struct retread_section;

/* Maps are counted: the bytes stay valid until the matching unmap. */
RETREAD_API enum retread_status retread_section_map(struct retread_section *section, const uint8_t **bytes,
                                                    uint64_t *size, struct retread_error *error);
RETREAD_API enum retread_status retread_section_unmap(struct retread_section *section,
                                                      struct retread_error *error);

#endif
