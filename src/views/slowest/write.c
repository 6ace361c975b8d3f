/* Chooses what to show of a function's slowest call beside its median one. */
#include "views/slowest/write.h"

#include "base/error.h"

enum { MOST_BRANCHES = 10, DEEPEST_CALLEE = 16 };

const char *rt_slowest_name(struct rt_slowest_writer *writer, uint32_t function)
{
    const struct retread_function *shown =
        rt_function_shown(&writer->comparison->walker.block_infos.functions, function);
    writer->out_of_memory |= !shown;
    return shown ? shown->name : "";
}

struct rt_code_place rt_slowest_place(struct rt_slowest_writer *writer, const struct retread_block *block,
                                      uint64_t offset)
{
    struct retread_binary *binary = retread_block_binary(block);
    struct rt_code_place place = { rt_slowest_name(
        writer, writer->comparison->walker.block_infos.by_block.items[block->id].function) };

    if (!retread_binary_link_address(binary, offset, &place.address))
        place.address = offset;
    if (!retread_binary_line(binary, offset, &place.line))
        place.line.file = NULL;
    return place;
}

struct rt_code_place rt_slowest_branch_place(struct rt_slowest_writer *writer,
                                             const struct retread_block *block)
{
    return rt_slowest_place(writer, block,
                            block->offset + block->size - block->lengths[block->instructions - 1]);
}

static void choose_rows(struct rt_slowest_writer *writer)
{
    const struct rt_comparison *comparison = writer->comparison;
    uint64_t least = RT_MAX(llabs(rt_excess(comparison->callees.items[0].total)) / RT_LEAST_CALLEE_SHARE, 1);
    uint32_t deepest = 0; /* that the next callee may have, so that its caller is shown */

    RT_EACH (callee, &comparison->callees) {
        if (callee->depth > deepest || writer->callee_count == RT_MOST_CALLEES_SHOWN)
            continue;
        bool shown = !callee->depth || (uint64_t)llabs(rt_excess(callee->total)) >= least;
        if (shown)
            writer->callees[writer->callee_count++] = callee;
        deepest = RT_MIN(callee->depth + shown, DEEPEST_CALLEE);
    }
    writer->branch_count = RT_MIN(comparison->branches.count, (size_t)MOST_BRANCHES);
}

static enum retread_status write_comparison(struct rt_slowest_writer *writer,
                                            enum retread_calls_format format, struct retread_error *error)
{
    writer->timed = writer->comparison->walker.timed;
    choose_rows(writer);
    if (format == RETREAD_CALLS_JSON)
        rt_write_slowest_json(writer);
    else
        rt_write_slowest_text(writer);
    return writer->out_of_memory ? rt_fail_memory(error) : RETREAD_OK;
}

enum retread_status retread_write_slowest(const struct retread_recording *recording,
                                          struct retread_flow *flow, const char *function,
                                          enum retread_calls_format format, FILE *stream,
                                          struct retread_error *error)
{
    RT_REQUIRE(recording && flow && function && format <= RETREAD_CALLS_JSON && stream, error);
    struct rt_comparison comparison = { .walker.flow = flow };
    struct rt_slowest_writer writer = { &comparison, stream,
                                        .emulated =
                                            retread_recording_flags(recording) & RETREAD_RECORDING_EMULATED };
    enum retread_status status =
        rt_compare_calls(&comparison, function, error) ?: write_comparison(&writer, format, error);

    rt_comparison_release(&comparison);
    return status ?: retread_image_check(retread_recording_image(recording), error);
}
