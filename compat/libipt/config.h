/* Structs that the caller sizes, and the configuration. */
#ifndef IPT_CONFIG_H
#define IPT_CONFIG_H

#include <retread/processor.h>

#include "base/util.h"

#include <intel-pt.h>

/* Fills the caller's struct, which may be of an older or a newer version than ours. */
RT_INLINE void ipt_copy_out(void *theirs, size_t their_size, const void *ours, size_t our_size)
{
    if (RT_LIKELY(their_size == our_size)) {
        memcpy(theirs, ours, our_size);
    } else {
        memset(theirs, 0, their_size);
        memcpy(theirs, ours, RT_MIN(their_size, our_size));
    }
}

/* False if the caller's configuration is NULL or describes no buffer. */
bool ipt_config_copy(struct pt_config *config, const struct pt_config *theirs);

static inline size_t ipt_trace_size(const struct pt_config *config)
{
    return config->end - config->begin;
}

struct retread_processor ipt_processor_of(const struct pt_config *config);

#endif
