#include "base/writer.h"

#include <math.h>

static void write_pending_break(struct rt_writer *writer)
{
    if (writer->needs_break)
        rt_write_char(writer, '\n');
    writer->needs_break = false;
}

void rt_json_key(struct rt_writer *writer, const char *key)
{
    if (writer->needs_comma)
        rt_write_char(writer, ',');
    write_pending_break(writer);
    writer->needs_comma = true;
    if (key) {
        rt_write_char(writer, '"');
        rt_write_string(writer, key);
        rt_write_string(writer, "\":");
    }
}

static void begin(struct rt_writer *writer, const char *key, char bracket)
{
    rt_json_key(writer, key);
    rt_write_char(writer, bracket);
    writer->needs_comma = false;
}

static void end(struct rt_writer *writer, char bracket)
{
    write_pending_break(writer);
    rt_write_char(writer, bracket);
    writer->needs_comma = true;
}

void rt_json_begin_object(struct rt_writer *writer, const char *key)
{
    begin(writer, key, '{');
}

void rt_json_end_object(struct rt_writer *writer)
{
    end(writer, '}');
}

void rt_json_begin_array(struct rt_writer *writer, const char *key)
{
    begin(writer, key, '[');
}

void rt_json_end_array(struct rt_writer *writer)
{
    end(writer, ']');
}

void rt_json_string(struct rt_writer *writer, const char *key, const char *text)
{
    rt_json_key(writer, key);
    rt_write_quoted(writer, text);
}

void rt_json_unsigned(struct rt_writer *writer, const char *key, uint64_t value)
{
    rt_json_key(writer, key);
    rt_write_decimal(writer, value);
}

void rt_json_signed(struct rt_writer *writer, const char *key, int64_t value)
{
    rt_json_key(writer, key);
    if (value < 0)
        rt_write_char(writer, '-');
    rt_write_decimal(writer, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void rt_json_bool(struct rt_writer *writer, const char *key, bool value)
{
    rt_json_key(writer, key);
    rt_write_string(writer, value ? "true" : "false");
}

void rt_json_hex(struct rt_writer *writer, const char *key, uint64_t value)
{
    rt_json_key(writer, key);
    rt_write_string(writer, "\"0x");
    rt_write_hex(writer, value);
    rt_write_char(writer, '"');
}

void rt_json_real(struct rt_writer *writer, const char *key, double value, int decimals)
{
    rt_json_key(writer, key);
    if (!isfinite(value)) {
        rt_write_string(writer, "null");
        return;
    }
    /* printf would use the decimal mark of the calling program's locale. */
    double scale = pow(10, decimals), scaled = round(fabs(value) * scale);
    rt_write_format(writer, "%s%.0f", value < 0 && scaled > 0 ? "-" : "", floor(scaled / scale));
    if (decimals > 0)
        rt_write_format(writer, ".%0*.0f", decimals, fmod(scaled, scale));
}

void rt_json_break(struct rt_writer *writer)
{
    writer->needs_break = true;
}

void rt_json_end_line(struct rt_writer *writer)
{
    rt_write_char(writer, '\n');
    writer->needs_comma = writer->needs_break = false;
}
