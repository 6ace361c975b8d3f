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

static void write_escaped(FILE *stream, const char *text, bool json)
{
    const unsigned char *at = (const unsigned char *)text, *unwritten = at;

    while (*at) {
        uint32_t character;
        size_t length = read_character(at, &character);
        bool quoted = json && (*at == '"' || *at == '\\');
        bool markup = json && (*at == '<' || *at == '&');
        if (length && !is_control(character) && !quoted && !markup) {
            at += length;
            continue;
        }
        fwrite(unwritten, 1, at - unwritten, stream);
        if (quoted)
            fprintf(stream, "\\%c", *at);
        else if (json)
            fprintf(stream, "\\u%04x", length ? character : 0xfffd);
        else
            fprintf(stream, "\\x%02x", *at);
        at += json && length ? length : 1;
        unwritten = at;
    }
    fwrite(unwritten, 1, at - unwritten, stream);
}

void retread_write_text(FILE *stream, const char *text)
{
    if (stream && text)
        write_escaped(stream, text, false);
}

void retread_write_json(FILE *stream, const char *text)
{
    if (!stream)
        return;
    if (!text) {
        fputs("null", stream);
        return;
    }
    fputc('"', stream);
    write_escaped(stream, text, true);
    fputc('"', stream);
}
