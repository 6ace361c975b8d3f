/* Spells the arguments and the result of a call, as `record --values` has kept them. */
#ifndef RT_SYMBOLIZE_VALUES_H
#define RT_SYMBOLIZE_VALUES_H

#include "base/writer.h"

#include <retread/binary.h>

struct rt_call_values {
    struct retread_binary *binary;
    uint64_t offset;           /* of the function's entry */
    const uint64_t *arguments; /* the six integer argument registers; NULL if they were not recorded */
    const uint64_t *result;    /* NULL likewise */
};

/* Whether one of the values that would be spelt is this one. */
bool rt_values_hold(struct rt_call_values values, uint64_t value);

/* Such as "(size=0x40) = 0x5581c2a0". Debug data gives the names, and says which registers to leave out. */
void rt_write_values(struct rt_writer *out, const struct rt_call_values *values);
/* The keys "arguments", "result" and, if any is known, "argument_names", in the open object. */
void rt_json_values(struct rt_writer *out, const struct rt_call_values *values);

#endif
