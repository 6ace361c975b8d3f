/* Which code two runs are compared by, and which file of one run is which of the other. */
#ifndef RT_VIEWS_DIFF_COMPARED_CODE_H
#define RT_VIEWS_DIFF_COMPARED_CODE_H

#include "base/interner.h"

#include <retread/diff.h>

/* Zero it, then set `options`. */
struct rt_compared_code {
    const struct retread_divergence_options *options;
    struct rt_interner identities; /* build ids, or else names */
    RT_ARRAY(struct rt_compared_module {
        struct retread_binary *binary; /* the first that was seen */
        bool ran[RETREAD_SIDES];
        bool needs_lines; /* it holds the C library too, which is told from its own code by having none */
    })
    modules;                 /* by identity */
    struct rt_map by_binary; /* to an identity + 1; without an entry for code that is left out */
};

/* Chooses among the modules that ran. RETREAD_ERR_MISMATCH unless both runs are of the same code. */
enum retread_status rt_compared_code_choose(struct rt_compared_code *code,
                                            const struct retread_counts *const counts[RETREAD_SIDES],
                                            struct retread_error *error);

/* A number for the block's file that is the same in both runs, or 0 if the block is left out. */
uint32_t rt_compared_module_of(const struct rt_compared_code *code, const struct retread_block *block);

void rt_compared_code_release(struct rt_compared_code *code);

#endif
