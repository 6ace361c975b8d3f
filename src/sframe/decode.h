/* From the bytes of an .sframe section to a table. */
#ifndef RT_SFRAME_DECODE_H
#define RT_SFRAME_DECODE_H

#include "sframe/table.h"

struct rt_sframe_input {
    struct rt_sframe_section section;
    const char *name;
    bool is_linked;            /* it is part of a program or a library */
    bool is_relocatable;       /* it is part of an object file, whose relocations give `addresses` */
    const uint64_t *addresses; /* one for each function, in the section's order */
    size_t address_count;
    /* gold and mold keep sections of one name apart if their types differ, as those of two assemblers may. */
    RT_ARRAY(struct rt_sframe_section) later_sections;
};

/* Fills an empty table. A damaged header is a failure, and a damaged function is an omission. */
enum retread_status rt_sframe_decode(const struct rt_sframe_input *input, struct retread_sframe *table,
                                     struct retread_error *error);

/* Describes damage at a position in a file. */
enum retread_status rt_sframe_fail_damaged(struct retread_error *error, const char *name, uint64_t position,
                                           const char *cause);

#endif
