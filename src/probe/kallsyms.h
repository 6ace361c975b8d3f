#ifndef RT_PROBE_KALLSYMS_H
#define RT_PROBE_KALLSYMS_H

#include "probe/location.h"

struct rt_kernel_symbol {
    uint64_t address; /* 0 if the kernel hides it */
    uint64_t size;    /* up to the next symbol; 0 if that is not known */
    bool is_code;
};

/* Finds the one symbol of that name in a file like /proc/kallsyms, which NULL stands for. */
enum retread_status rt_kallsyms_find(const char *path, const char *name, struct rt_kernel_symbol *symbol,
                                     struct retread_error *error);

#endif
