/* The caller's configuration, which may be of an older or a newer version than ours. */
#ifndef IPT_CONFIG_H
#define IPT_CONFIG_H

#include <retread/processor.h>

#include "base/util.h"

#include <intel-pt.h>

/* False if the caller's configuration is NULL or describes no buffer. */
bool ipt_config_copy(struct pt_config *config, const struct pt_config *theirs);

static inline size_t ipt_trace_size(const struct pt_config *config)
{
    return config->end - config->begin;
}

struct retread_processor ipt_processor_of(const struct pt_config *config);

#endif
