/* A profile as one JSON object, with a line for each row. */
#include "views/profile/write.h"

#include <retread/output.h>

#include <inttypes.h>

static void write_text(FILE *stream, const char *before, const char *text)
{
    fputs(before, stream);
    retread_write_json(stream, text);
}

static void write_row(const struct retread_profile *profile, const struct retread_profile_row *row,
                      FILE *stream)
{
    write_text(stream, "{\"name\":", row->name);
    write_text(stream, ",\"module\":", row->module);
    write_text(stream, ",\"path\":", row->path);
    if (profile->options.by == RETREAD_BY_LINE) {
        write_text(stream, ",\"file\":", *row->file ? row->file : NULL);
        fprintf(stream, ",\"line\":%" PRIu32, row->line);
    }
    if (profile->options.inlined)
        fprintf(stream, ",\"inlined\":%s", row->inlined ? "true" : "false");
    fprintf(stream, ",\"self\":%" PRIu64, row->self);
    if (profile->options.detail != RETREAD_PROFILE_FLAT)
        fprintf(stream, ",\"total\":%" PRIu64 ",\"calls\":%" PRIu64, row->total, row->calls);
    fputc('}', stream);
}

void rt_write_profile_json(const struct retread_profile *profile, size_t row_count, FILE *stream)
{
    static const char *const units[] = { "function", "line", "module" };

    fprintf(stream,
            "{\"unit\":\"%s\",\"emulated_time\":%s,\"by\":\"%s\",\"total\":%" PRIu64 ",\"functions\":[",
            rt_profile_unit(profile), profile->emulated ? "true" : "false", units[profile->options.by],
            profile->total);
    for (size_t i = 0; i < row_count; i++) {
        fputs(i ? ",\n" : "\n", stream);
        write_row(profile, &profile->sorted.items[i], stream);
    }
    fputs("\n]}\n", stream);
}
