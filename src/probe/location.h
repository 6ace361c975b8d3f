#ifndef RT_PROBE_LOCATION_H
#define RT_PROBE_LOCATION_H

#include "base/util.h"

#include <retread/probe.h>

enum { RT_LONGEST_LOCATION = 32768 };

struct retread_probe {
    enum retread_probe_kind kind;
    const char *file, *symbol; /* either may be NULL */
    uint64_t number;           /* the offset, the address or the signal */
    const char *text;
};

/* Makes a location that owns copies of the model's strings. The model needs no text. */
enum retread_status rt_probe_create(const struct retread_probe *model, struct retread_probe **probe,
                                    struct retread_error *error);

static inline bool rt_probe_is_kernel(const struct retread_probe *probe)
{
    return probe->kind == RETREAD_PROBE_KERNEL_SYMBOL || probe->kind == RETREAD_PROBE_KERNEL_ADDRESS;
}

static inline bool rt_probe_is_user(const struct retread_probe *probe)
{
    return probe->kind == RETREAD_PROBE_USER_SYMBOL || probe->kind == RETREAD_PROBE_USER_ADDRESS;
}

#endif
