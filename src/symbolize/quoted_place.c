#include "symbolize/quoted_place.h"

#include <retread/place.h>

bool rt_place_find(struct rt_places *places, struct retread_binary *binary, uint64_t offset,
                   struct retread_quoted_place *place)
{
    const struct rt_extent *extent = rt_functions_find(&places->functions, binary, offset);
    const struct retread_function *function =
        extent ? rt_function_shown(&places->functions, extent->function) : NULL;
    struct retread_place at;

    if (!function)
        return false;
    retread_place_at(binary, offset, RETREAD_PLACE_LINE | RETREAD_PLACE_INLINED, &at);
    *place = (struct retread_quoted_place){ function->name, binary ? at.path : NULL, at.address, at.inlined,
                                            at.file,        .line = at.line };
    struct rt_quotation quotation = { 0 };
    bool fits = !at.file || rt_source_quote(&places->sources, binary, at.file, at.line, &quotation);
    place->source = quotation.text;
    return fits;
}

void rt_places_release(struct rt_places *places)
{
    rt_functions_release(&places->functions);
    rt_source_files_release(&places->sources);
}

static void write_line_number(struct rt_writer *writer, const char *file, uint32_t line)
{
    rt_write_string(writer, " (");
    rt_write_text(writer, rt_module_name(file));
    rt_write_format(writer, ":%u)", line);
}

void rt_write_quoted_place(struct rt_writer *writer, const struct retread_quoted_place *place)
{
    const char *file = place->file;
    uint32_t line = place->line;

    if (!place->module) {
        rt_write_format(writer, "0x%lx, where no code is mapped", place->address);
        return;
    }
    for (const struct retread_inline *call = place->inlined; call; call = call->caller) {
        rt_write_text(writer, call->name);
        if (file)
            write_line_number(writer, file, line);
        rt_write_string(writer, ", inlined in ");
        file = call->call_file;
        line = call->call_line;
    }
    rt_write_text(writer, place->function);
    if (file) {
        write_line_number(writer, file, line);
    } else {
        rt_write_string(writer, " (");
        rt_write_text(writer, rt_module_name(place->module));
        rt_write_format(writer, "+0x%lx)", place->address);
    }
}

void rt_write_quoted_line(struct rt_writer *writer, int indent, const struct retread_quoted_place *place)
{
    if (!place->source)
        return;
    rt_write_spaces(writer, indent);
    rt_write_format(writer, "%u | ", place->line);
    rt_write_text(writer, place->source + strspn(place->source, " "));
    rt_write_char(writer, '\n');
}

void rt_json_place(struct rt_writer *writer, const struct retread_quoted_place *place)
{
    rt_json_string(writer, "function", place->function);
    rt_json_string(writer, "module", place->module);
    rt_json_hex(writer, "address", place->address);
    if (place->file) {
        rt_json_string(writer, "file", place->file);
        rt_json_unsigned(writer, "line", place->line);
    }
    if (place->source)
        rt_json_string(writer, "source", place->source);
    if (!place->inlined)
        return;
    rt_json_begin_array(writer, "inlined");
    for (const struct retread_inline *call = place->inlined; call; call = call->caller) {
        rt_json_begin_object(writer, NULL);
        rt_json_string(writer, "function", call->name);
        rt_json_string(writer, "call_file", call->call_file);
        rt_json_unsigned(writer, "call_line", call->call_line);
        rt_json_end_object(writer);
    }
    rt_json_end_array(writer);
}
