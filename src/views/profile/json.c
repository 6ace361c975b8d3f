/* A profile as one JSON object, with a line for each row. */
#include "views/profile/write.h"

#include "symbolize/identity.h"

static void write_row(const struct retread_profile *profile, size_t index, struct rt_writer *out)
{
    const struct retread_profile_row *row = &profile->sorted.items[index];

    rt_json_begin_object(out, NULL);
    rt_json_string(out, "name", row->name);
    rt_json_folded_names(out, profile->sorted_folded_names.items[index]);
    rt_json_string(out, "module", row->module);
    rt_json_string(out, "path", row->path);
    if (profile->options.by == RETREAD_BY_LINE) {
        rt_json_string(out, "file", *row->file ? row->file : NULL);
        rt_json_unsigned(out, "line", row->line);
    }
    if (profile->options.inlined)
        rt_json_bool(out, "inlined", row->inlined);
    rt_json_unsigned(out, "self", row->self);
    if (profile->options.detail != RETREAD_PROFILE_FLAT) {
        rt_json_unsigned(out, "total", row->total);
        rt_json_unsigned(out, "calls", row->calls);
    }
    rt_json_end_object(out);
}

void rt_write_profile_json(const struct retread_profile *profile, size_t row_count, struct rt_writer *out)
{
    static const char *const units[] = { "function", "line", "module" };

    rt_json_begin_object(out, NULL);
    rt_json_string(out, "unit", rt_profile_unit(profile));
    rt_json_bool(out, "emulated_time", profile->emulated);
    rt_json_string(out, "by", units[profile->options.by]);
    rt_json_unsigned(out, "total", profile->total);
    rt_json_begin_array(out, "functions");
    for (size_t i = 0; i < row_count; i++) {
        rt_json_break(out);
        write_row(profile, i, out);
    }
    rt_json_break(out);
    rt_json_end_array(out);
    rt_json_end_object(out);
    rt_json_end_line(out);
}
