/* Between a rule and the words of a row. Both ways return NULL, or what stands in the way. */
#ifndef RT_SFRAME_WORDS_H
#define RT_SFRAME_WORDS_H

#include "sframe/format.h"
#include "sframe/machine.h"

const char *rt_sframe_rule_of_words(const struct rt_sframe_header *header, enum rt_sframe_row_type type,
                                    const struct rt_sframe_words *row, struct retread_sframe_rule *rule);

/* Leaves the row's start alone. The header is one of ours: it fixes no frame pointer. */
const char *rt_sframe_words_of_rule(const struct rt_sframe_header *header, enum rt_sframe_row_type type,
                                    const struct retread_sframe_rule *rule, struct rt_sframe_words *row);

static inline struct retread_sframe_value rt_sframe_at_cfa(int32_t offset)
{
    return (struct retread_sframe_value){ RETREAD_SFRAME_AT_CFA, 0, offset };
}

static inline bool rt_sframe_same_value(struct retread_sframe_value a, struct retread_sframe_value b)
{
    return a.kind == b.kind && a.reg == b.reg && a.offset == b.offset;
}

#endif
