#include "symbolize/place.h"

#include "symbolize/functions.h"

#include <retread/output.h>

#include <inttypes.h>

void retread_place_at(struct retread_binary *binary, uint64_t offset, uint32_t flags,
                      struct retread_place *place)
{
    const struct retread_symbol *symbol = retread_binary_symbol(binary, offset);
    const char *path = retread_binary_path(binary) ?: RT_UNKNOWN_NAME;
    struct retread_line line;

    if (!place)
        return;
    *place = (struct retread_place){ path, rt_module_name(path), offset };
    retread_binary_link_address(binary, offset, &place->address);
    if (symbol) {
        place->symbol = rt_symbol_shown_name(binary, symbol);
        place->symbol_offset = offset - symbol->offset;
    }
    if (flags & RETREAD_PLACE_LINE && retread_binary_line(binary, offset, &line)) {
        place->file = line.file;
        place->line = line.number;
    }
    if (flags & RETREAD_PLACE_INLINED)
        place->inlined = retread_binary_inline(binary, offset);
}

static const char *base_of(const struct retread_place *place)
{
    return place->symbol ?: place->module;
}

static uint64_t distance_of(const struct retread_place *place)
{
    return place->symbol ? place->symbol_offset : place->address;
}

void rt_write_place(struct rt_writer *writer, const struct retread_place *place)
{
    rt_write_text(writer, base_of(place));
    rt_write_string(writer, "+0x");
    rt_write_hex(writer, distance_of(place));
}

void retread_write_place(FILE *stream, const struct retread_place *place)
{
    if (!stream || !place)
        return;
    retread_write_text(stream, base_of(place));
    fprintf(stream, "+0x%" PRIx64, distance_of(place));
}

void rt_write_source_line(struct rt_writer *writer, const char *file, uint32_t line)
{
    if (!file || !*file)
        return;
    rt_write_text(writer, file);
    rt_write_char(writer, ':');
    rt_write_decimal(writer, line);
}
