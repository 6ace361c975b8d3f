#include "analysis/steps.h"

#include "base/error.h"
#include "flow/flow.h"
#include "image/binary.h"

static bool is_entry_point(const struct retread_block *block)
{
    struct retread_binary *binary = retread_block_binary(block);
    const struct rt_elf *elf;
    uint64_t address;

    return rt_binary_elf(binary, &elf, NULL) == RETREAD_OK &&
           retread_binary_link_address(binary, block->offset, &address) && address == elf->header.e_entry;
}

static enum retread_status starts_at_entry_point(struct retread_flow *flow, bool *does,
                                                 struct retread_error *error)
{
    const struct retread_record *records;
    size_t count, first = 0;

    RT_TRY(retread_flow_rewind(flow, error));
    enum retread_status status = retread_flow_next(flow, &records, &count, error);
    while (first < count && records[first].kind == RETREAD_RECORD_EVENT)
        first++;
    *does = first < count && records[first].kind == RETREAD_RECORD_BLOCKS &&
            is_entry_point(records[first].blocks[0]);
    return status == RETREAD_END ? RETREAD_OK : status;
}

enum retread_status rt_may_have_outer_frames(struct retread_flow *flow, bool *may,
                                             struct retread_error *error)
{
    const struct retread_counts *counts;
    bool is_whole = false;

    if (flow->stretch_count == 1 && !flow->traces_kernel && !rt_flow_has_time_filter(flow))
        RT_TRY(starts_at_entry_point(flow, &is_whole, error));
    if (is_whole) {
        RT_TRY(retread_flow_count(flow, &counts, error));
        is_whole = counts->tid_count == 1 && !retread_flow_gaps(flow, 0);
    }
    *may = !is_whole;
    return retread_flow_rewind(flow, error);
}
