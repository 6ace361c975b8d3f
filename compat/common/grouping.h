/* libipt's blocks are longer than ours: they run on through direct branches, up to an event or another
 * section. */
#ifndef COMPAT_COMMON_GROUPING_H
#define COMPAT_COMMON_GROUPING_H

#include "flow/code.h"

enum { COMPAT_BLOCK_MAX_INSTRUCTIONS = UINT16_MAX };

/* Whether one of libipt's blocks ends with this one of ours, whatever comes next. */
static inline bool compat_ends_block(const struct rt_block *block, bool end_on_call, bool end_on_jump)
{
    if (rt_block_traits(block) & RT_BLOCK_STRADDLES)
        return true;
    switch (block->shown.branch) {
    case RETREAD_BRANCH_NONE: return false;
    case RETREAD_BRANCH_JUMP: return end_on_jump;
    case RETREAD_BRANCH_CALL:
    case RETREAD_BRANCH_CALL_NEXT: return end_on_call;
    default: return true;
    }
}

#endif
