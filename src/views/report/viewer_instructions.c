/* The first instructions that a thread ran in a span, with their source. */
#include "views/report/viewer.h"

#include "base/error.h"
#include "symbolize/source_files.h"

enum { MOST_INSTRUCTIONS = 2000 };

struct listing {
    struct rt_request *request;
    struct rt_functions functions;
    struct rt_source_files sources;
    uint64_t to_skip, room;
    bool has_more;
};

static bool write_source(struct listing *listing, struct retread_binary *binary, uint64_t offset)
{
    struct rt_writer *json = &listing->request->output.json;
    struct rt_quotation quotation = { 0 };
    struct retread_line line;

    if (!binary || !retread_binary_line(binary, offset, &line))
        return true;
    if (listing->request->viewer->report.quoting.is_wanted &&
        !rt_source_quote(&listing->sources, binary, line.file, line.number, &quotation))
        return false;
    rt_json_string(json, "file", line.file);
    rt_json_unsigned(json, "line", line.number);
    rt_json_string(json, "source", quotation.text);
    if (quotation.refusal)
        rt_json_string(json, "refusal", quotation.refusal);
    return true;
}

static bool write_instruction(struct listing *listing, const struct retread_block *block, uint64_t bias,
                              size_t place, size_t length)
{
    struct rt_writer *json = &listing->request->output.json;
    struct retread_binary *binary = retread_block_binary(block);
    uint64_t offset = block->offset + place;
    const struct rt_extent *extent = rt_functions_find(&listing->functions, binary, offset);
    const struct retread_function *function =
        extent ? rt_function_shown(&listing->functions, extent->function) : NULL;
    char text[256];
    uint32_t number;

    if (!function || !rt_report_name_function(&listing->request->viewer->report.names, function, &number))
        return false;
    if (retread_disassemble(retread_block_code(block) + place, length, bias + offset, block->mode,
                            RETREAD_SYNTAX_INTEL, text, sizeof text, NULL))
        *text = '\0';
    rt_json_begin_object(json, NULL);
    rt_json_hex(json, "address", bias + offset);
    rt_json_string(json, "text", text);
    rt_json_unsigned(json, "function", number);
    if (offset == extent->start)
        rt_json_bool(json, "entry", true);
    bool fits = write_source(listing, binary, offset);
    rt_json_end_object(json);
    return fits;
}

static bool write_record(struct listing *listing, const struct retread_record *record)
{
    for (size_t i = 0; record->kind == RETREAD_RECORD_BLOCKS && i < record->count && !listing->has_more;
         i++) {
        const struct retread_block *block = record->blocks[i];
        for (size_t number = 0, place = 0; number < block->instructions; place += block->lengths[number++]) {
            if (listing->to_skip)
                listing->to_skip--;
            else if (!listing->room)
                listing->has_more = true;
            else if (listing->room--,
                     !write_instruction(listing, block, record->bias, place, block->lengths[number]))
                return false;
        }
    }
    return true;
}

static enum retread_status write_records(struct listing *listing)
{
    struct rt_request *request = listing->request;
    const struct retread_record *records;
    size_t count;
    enum retread_status status = RETREAD_OK;

    while (!listing->has_more &&
           !(status = retread_flow_next(request->flow, &records, &count, request->error)))
        for (size_t i = 0; i < count; i++)
            if (!write_record(listing, &records[i]))
                return rt_fail_memory(request->error);
    return status == RETREAD_END ? RETREAD_OK : status;
}

enum retread_status rt_answer_instructions(struct rt_request *request)
{
    struct rt_writer *json = &request->output.json;
    bool timed = request->viewer->report.timeline.timed;
    struct rt_run_part window = { request->from, request->to, request->question.fields[RT_FIELD_THREAD].items,
                                  1 };
    struct listing listing = { request, .sources.folder = request->viewer->report.quoting.folder,
                               .to_skip = timed ? 0 : request->from, .room = MOST_INSTRUCTIONS };
    bool ends_with_span = !timed && request->to - request->from < MOST_INSTRUCTIONS;

    if (ends_with_span)
        listing.room = request->to - request->from + 1;
    rt_json_begin_array(json, "instructions");
    enum retread_status status = rt_request_open_window(request, &window) ?: write_records(&listing);
    rt_request_close_window(request);
    rt_json_end_array(json);
    rt_json_bool(json, "more", listing.has_more && !ends_with_span);
    rt_functions_release(&listing.functions);
    rt_source_files_release(&listing.sources);
    return status;
}
