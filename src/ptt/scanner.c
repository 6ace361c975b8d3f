#include "ptt/scanner.h"

#include "base/error.h"
#include "base/text.h"
#include "base/util.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

struct rt_scanner rt_scanner_of(const char *path, struct rt_text_span text, struct retread_error *error)
{
    const char *first_line = text.start + rt_byte_order_mark_size(text.start, text.length);

    return (struct rt_scanner){ .path = path, .text = text, .next_line = first_line, .error = error };
}

bool rt_scan_line(struct rt_scanner *scanner)
{
    const char *limit = scanner->text.start + scanner->text.length, *end = scanner->next_line;
    if (scanner->status || end == limit)
        return false;

    while (end < limit && *end != '\n' && *end != '\r')
        end++;
    scanner->at = scanner->line = scanner->next_line;
    scanner->end = end;
    scanner->next_line = end + (end < limit) + (limit - end > 1 && end[0] == '\r' && end[1] == '\n');
    scanner->line_number++;
    return true;
}

void rt_scan_fail(struct rt_scanner *scanner, const char *place, const char *format, ...)
{
    if (scanner->status)
        return;
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    size_t column = 1;
    for (const char *byte = scanner->line; byte < place; byte++)
        column += (*byte & 0xc0) != 0x80; /* characters, not their UTF-8 bytes */
    scanner->status = rt_fail_at(scanner->error, RETREAD_ERR_FORMAT, place - scanner->text.start,
                                 "%s:%zu:%zu: %s", scanner->path, scanner->line_number, column, cause);
    scanner->at = scanner->end;
}

void rt_scan_fail_memory(struct rt_scanner *scanner)
{
    scanner->status = rt_fail_memory(scanner->error);
    scanner->at = scanner->end;
}

const char *rt_scan_place(struct rt_scanner *scanner)
{
    while (scanner->at < scanner->end && (*scanner->at == ' ' || *scanner->at == '\t'))
        scanner->at++;
    return scanner->at;
}

bool rt_scan_done(struct rt_scanner *scanner)
{
    return rt_scan_place(scanner) == scanner->end;
}

static struct rt_text_span rest(const struct rt_scanner *scanner, const char *from)
{
    return (struct rt_text_span){ from, scanner->end - from };
}

void rt_scan_finish(struct rt_scanner *scanner)
{
    if (!rt_scan_done(scanner))
        rt_scan_fail(scanner, scanner->at, "trailing tokens: remove '%.*s'",
                     RT_SPAN_ARGUMENTS(rest(scanner, scanner->at)));
}

bool rt_scan_accept(struct rt_scanner *scanner, char punctuation)
{
    bool found = !rt_scan_done(scanner) && *scanner->at == punctuation;
    scanner->at += found;
    return found;
}

void rt_scan_expect(struct rt_scanner *scanner, char punctuation, const char *next)
{
    if (!rt_scan_accept(scanner, punctuation))
        rt_scan_fail(scanner, scanner->at, "%sexpected '%c' and then %s",
                     rt_scan_done(scanner) ? "no argument: " : "", punctuation, next);
}

/* 36 for what is neither a letter nor a digit, whatever the locale. */
static unsigned digit_value(char character)
{
    unsigned letter = (character | 0x20) - 'a', digit = character - '0';
    return digit < 10 ? digit : letter < 26 ? letter + 10 : 36;
}

struct rt_text_span rt_scan_word(struct rt_scanner *scanner, const char *others)
{
    const char *start = rt_scan_place(scanner);
    while (scanner->at < scanner->end && (digit_value(*scanner->at) < 36 || strchr(others, *scanner->at)))
        scanner->at++;
    return (struct rt_text_span){ start, scanner->at - start };
}

bool rt_span_is(struct rt_text_span span, const char *keyword)
{
    return span.length == strlen(keyword) && !strncasecmp(span.start, keyword, span.length);
}

bool rt_scan_keyword(struct rt_scanner *scanner, const char *keyword)
{
    struct rt_text_span word = rt_scan_word(scanner, "_");
    bool found = rt_span_is(word, keyword);
    if (!found)
        scanner->at = word.start;
    return found;
}

unsigned rt_scan_choice(struct rt_scanner *scanner, const char *choices)
{
    struct rt_text_span word = rt_scan_word(scanner, "_");
    unsigned index = 0;

    for (const char *choice = choices; *choice; index++) {
        size_t length = strcspn(choice, "|");
        if (length == word.length && !strncasecmp(choice, word.start, length))
            return index;
        choice += length + (choice[length] == '|');
    }
    if (word.start == scanner->end)
        rt_scan_fail(scanner, word.start, "no argument: expected %s", choices);
    rt_scan_fail(scanner, word.start, "unknown keyword '%.*s': expected %s",
                 RT_SPAN_ARGUMENTS(word.length ? word : rest(scanner, word.start)), choices);
    return 0;
}

uint64_t rt_scan_integer(struct rt_scanner *scanner, unsigned bits, const char *what)
{
    struct rt_text_span word = rt_scan_word(scanner, "_");
    bool hexadecimal = word.length > 2 && !strncasecmp(word.start, "0x", 2);
    unsigned base = hexadecimal ? 16 : word.length && *word.start == '0' ? 8 : 10;
    bool valid = word.length, too_big = false;
    uint64_t value = 0;

    for (size_t i = hexadecimal ? 2 : 0; i < word.length; i++) {
        unsigned digit = digit_value(word.start[i]);
        valid &= digit < base;
        too_big |= __builtin_mul_overflow(value, base, &value);
        too_big |= __builtin_add_overflow(value, digit, &value);
    }
    if (word.start == scanner->end || *word.start == ',')
        rt_scan_fail(scanner, word.start, "no argument: expected %s", what);
    else if (!valid)
        rt_scan_fail(scanner, word.start, "bad integer '%.*s': write %s as in C, like 42, 052 or 0x2a",
                     RT_SPAN_ARGUMENTS(word.length ? word : rest(scanner, word.start)), what);
    else if (too_big || (bits < 64 && value >> bits))
        rt_scan_fail(scanner, word.start, "integer too big: %s has %u bit%s, and %.*s needs more", what, bits,
                     bits == 1 ? "" : "s", RT_SPAN_ARGUMENTS(word));
    return scanner->status ? 0 : value;
}
