/* Escaping untrusted text, for the writer and for the public functions that take a stream. */
#include "base/writer.h"

#include <retread/output.h>

/* The length of the UTF-8 character at `text`, or 0 if it is malformed. */
static size_t read_character(const unsigned char *text, uint32_t *character)
{
    static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
    size_t length = *text < 0x80 ? 1 : *text < 0xc0 ? 0 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;

    *character = length == 1 ? *text : *text & 0xff >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *character = *character << 6 | (text[i] & 0x3f);
    }
    bool surrogate = *character >= 0xd800 && *character < 0xe000;
    return *character < smallest[length] || *character > 0x10ffff || surrogate ? 0 : length;
}

/* C0 and C1 controls, line separators, and the marks that reorder the text around them. */
static bool is_control(uint32_t character)
{
    return character < 0x20 || (character >= 0x7f && character < 0xa0) ||
           (character >= 0x2028 && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);
}

typedef void byte_sink(void *destination, const void *bytes, size_t size);

static void to_writer(void *writer, const void *bytes, size_t size)
{
    rt_write(writer, bytes, size);
}

static void to_stream(void *stream, const void *bytes, size_t size)
{
    fwrite(bytes, 1, size, stream);
}

RT_INLINE void escape(byte_sink *put, void *destination, const char *text, bool json)
{
    const unsigned char *at = (const unsigned char *)text, *unwritten = at;

    while (*at) {
        uint32_t character = *at;
        size_t length = *at < 0x80 ? 1 : read_character(at, &character);
        bool quoted = json && (*at == '"' || *at == '\\');
        bool markup = json && (*at == '<' || *at == '&');
        if (length && !is_control(character) && !quoted && !markup) {
            at += length;
            continue;
        }
        char code[sizeof "\\u10ffff"];
        int size = quoted ? snprintf(code, sizeof code, "\\%c", *at)
                   : json ? snprintf(code, sizeof code, "\\u%04x", length ? (uint16_t)character : 0xfffd)
                          : snprintf(code, sizeof code, "\\x%02x", *at);
        put(destination, unwritten, at - unwritten);
        put(destination, code, size);
        at += json && length ? length : 1;
        unwritten = at;
    }
    put(destination, unwritten, at - unwritten);
}

RT_INLINE void quote(byte_sink *put, void *destination, const char *text)
{
    if (!text) {
        put(destination, "null", strlen("null"));
        return;
    }
    put(destination, "\"", 1);
    escape(put, destination, text, true);
    put(destination, "\"", 1);
}

void rt_write_text(struct rt_writer *writer, const char *text)
{
    if (text)
        escape(to_writer, writer, text, false);
}

void rt_write_quoted(struct rt_writer *writer, const char *text)
{
    quote(to_writer, writer, text);
}

char *rt_escaped(void (*write)(struct rt_writer *writer, const char *text), const char *text)
{
    RT_AUTO_WRITER struct rt_writer writer = { 0 };

    write(&writer, text);
    return rt_writer_text(&writer) ? RT_TAKE(writer.start) : NULL;
}

void retread_write_text(FILE *stream, const char *text)
{
    if (stream && text)
        escape(to_stream, stream, text, false);
}

void retread_write_json(FILE *stream, const char *text)
{
    if (stream)
        quote(to_stream, stream, text);
}
