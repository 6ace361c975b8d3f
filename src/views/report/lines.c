/* The hot lines, with their text. */
#include "views/report/profile.h"

#include "base/error.h"

enum { MOST_LINES = 5000 };

struct listing {
    struct rt_report_names *names;
    struct rt_source_files *sources;
    struct rt_interner files;
    RT_ARRAY(const char *) refusals; /* by file */
};

static bool write_line(struct listing *listing, const struct retread_profile_row *row, struct rt_writer *json)
{
    struct rt_quotation quotation = { 0 };
    uint32_t function, file;

    if (!rt_report_name(listing->names, row->name, row->linker_name, row->path, NULL, &function) ||
        !rt_intern(&listing->files, row->file, strlen(row->file), &file) ||
        !RT_EXTEND(&listing->refusals, (size_t)file + 1))
        return false;
    struct retread_binary *binary = rt_report_names_binary(listing->names, function);
    if (listing->sources && !rt_source_quote(listing->sources, binary, row->file, row->line, &quotation))
        return false;
    listing->refusals.items[file] = listing->refusals.items[file] ?: quotation.refusal;

    rt_json_begin_object(json, NULL);
    rt_json_unsigned(json, "file", file);
    rt_json_unsigned(json, "line", row->line);
    rt_json_unsigned(json, "function", function);
    rt_json_unsigned(json, "self", row->self);
    if (quotation.text)
        rt_json_string(json, "text", quotation.text);
    rt_json_end_object(json);
    return true;
}

static void write_files(const struct listing *listing, struct rt_writer *json)
{
    rt_json_begin_array(json, "files");
    for (size_t file = 0; file < listing->refusals.count; file++) {
        rt_json_begin_object(json, NULL);
        rt_json_string(json, "path", listing->files.keys.items[file].bytes);
        rt_json_string(json, "refusal", listing->refusals.items[file]);
        rt_json_end_object(json);
    }
    rt_json_end_array(json);
}

enum retread_status rt_report_write_lines(struct retread_profile *profile, struct rt_report_names *names,
                                          struct rt_source_files *sources, struct rt_writer *json,
                                          struct retread_error *error)
{
    struct listing listing = { names, sources };
    const struct retread_profile_row *rows;
    size_t count, written = 0;
    uint64_t unplaced = 0;

    RT_TRY(retread_profile_rows(profile, &rows, &count, error));
    rt_json_begin_array(json, "lines");
    for (size_t i = 0; i < count && !json->failure; i++) {
        if (!*rows[i].file)
            unplaced += rows[i].self;
        else if (written++ < MOST_LINES)
            rt_writer_require(json, write_line(&listing, &rows[i], json));
    }
    rt_json_end_array(json);
    rt_json_unsigned(json, "unplaced", unplaced);
    write_files(&listing, json);
    rt_interner_release(&listing.files);
    RT_RELEASE(&listing.refusals);
    return json->failure ? rt_fail_memory(error) : RETREAD_OK;
}
