/* The caller's configuration and results, whose structs may be of an older or a newer version than ours. */
#ifndef IPT_CONFIG_H
#define IPT_CONFIG_H

#include <retread/processor.h>

#include "base/util.h"

#include <intel-pt.h>

/* Fills a packet, an instruction or a block of another size than ours. */
static inline void ipt_copy_out(void *theirs, size_t their_size, const void *ours, size_t our_size)
{
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, RT_MIN(their_size, our_size));
}

/* False if the caller's configuration is NULL or describes no buffer. */
bool ipt_config_copy(struct pt_config *config, const struct pt_config *theirs);

static inline size_t ipt_trace_size(const struct pt_config *config)
{
    return config->end - config->begin;
}

struct retread_processor ipt_processor_of(const struct pt_config *config);

#endif
