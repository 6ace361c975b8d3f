/* The kinds of value that options take. */
#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct unit {
    const char *name;
    uint64_t scale;
};

static const char *skip_spaces(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

/* Letter case and spaces around the text do not count. */
static bool is_word(const char *text, const char *word, size_t length)
{
    text = skip_spaces(text);
    return !strncasecmp(text, word, length) && !*skip_spaces(text + length);
}

bool cli_read_number(const char *text, uint64_t *number)
{
    char *end;
    text = skip_spaces(text);
    errno = 0;
    *number = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
    return isdigit((unsigned char)*text) && !errno && !*skip_spaces(end);
}

static bool read_piece(const char *text, size_t length, uint64_t *number)
{
    char copy[64];
    return length < sizeof copy && snprintf(copy, length + 1, "%s", text) >= 0 &&
           cli_read_number(copy, number);
}

size_t cli_read_numbers(const char *text, size_t length, char separator, uint64_t *numbers, size_t most)
{
    for (size_t count = 0; count < most; count++) {
        const char *end = memchr(text, separator, length) ?: text + length;
        if (!read_piece(text, end - text, &numbers[count]))
            break;
        if (end == text + length)
            return count + 1;
        length -= end + 1 - text;
        text = end + 1;
    }
    return 0;
}

static bool looks_hexadecimal(const char *word)
{
    enum { PAGE = 4096 };
    uint64_t decimal;

    word = skip_spaces(word);
    if (!strncasecmp(word, "0x", 2))
        return false;
    return *word == '0' || !cli_read_number(word, &decimal) ||
           (decimal % PAGE && !(strtoull(word, NULL, 16) % PAGE));
}

size_t cli_read_addresses(const char *text, size_t length, uint64_t *addresses, size_t most)
{
    char words[2][64] = { "", "" }, prefixed[sizeof *words + 2];
    const char *dash = memchr(text, '-', length);
    size_t first_length = dash ? (size_t)(dash - text) : length, count = dash ? 2 : 1;

    if (count > most || length >= sizeof *words)
        return 0;
    memcpy(words[0], text, first_length);
    if (dash)
        memcpy(words[1], dash + 1, length - first_length - 1);
    bool is_hex =
        (strcmp(words[0], "0") != 0 && looks_hexadecimal(words[0])) || (dash && looks_hexadecimal(words[1]));
    for (size_t i = 0; i < count; i++) {
        const char *word = skip_spaces(words[i]);
        snprintf(prefixed, sizeof prefixed, "%s%.63s", is_hex && strncasecmp(word, "0x", 2) != 0 ? "0x" : "",
                 word);
        if (!cli_read_number(prefixed, &addresses[i]))
            return 0;
    }
    return count;
}

bool cli_read_scaled(const char *text, uint64_t unit, uint64_t *value, const char **rest)
{
    unsigned __int128 digits = 0, divisor = 1;
    bool fraction = false, any = false;

    for (text = skip_spaces(text); isdigit((unsigned char)*text) || (*text == '.' && !fraction); text++) {
        if (*text == '.') {
            fraction = true;
            continue;
        }
        if ((digits | divisor) >> 80)
            return false;
        digits = digits * 10 + (*text - '0');
        divisor *= fraction ? 10 : 1;
        any = true;
    }
    digits = digits * unit / divisor;
    *value = (uint64_t)digits;
    *rest = skip_spaces(text);
    return any && digits <= UINT64_MAX;
}

static bool read_with_unit(const char *text, const struct unit *units, size_t count, uint64_t *value)
{
    const char *rest;
    for (size_t i = 0; i < count; i++)
        if (cli_read_scaled(text, units[i].scale, value, &rest) &&
            is_word(rest, units[i].name, strlen(units[i].name)))
            return true;
    return false;
}

const char *cli_flag(const struct cli_option *option, const char *text)
{
    (void)text;
    *(bool *)option->target = true;
    return NULL;
}

const char *cli_text(const struct cli_option *option, const char *text)
{
    *(const char **)option->target = text;
    return *text ? NULL : "a value";
}

const char *cli_one_text(const struct cli_option *option, const char *text)
{
    return *(const char **)option->target ? "this option only once" : cli_text(option, text);
}

const char *cli_name(const struct cli_option *option, const char *text)
{
    struct cli_names *names = option->target;

    if (!*text || names->count == CLI_COUNT(names->items))
        return "a name, at most 256 times";
    names->items[names->count++] = text;
    return NULL;
}

const char *cli_choice(const struct cli_option *option, const char *text)
{
    const char *word = option->argument;
    for (int place = 0;; place++) {
        size_t length = strcspn(word, "|");
        if (is_word(text, word, length)) {
            *(int *)option->target = place;
            return NULL;
        }
        if (!word[length])
            return option->argument;
        word += length + 1;
    }
}

const char *cli_number(const struct cli_option *option, const char *text)
{
    return cli_read_number(text, option->target) ? NULL : "a whole number, such as 12 or 0x1f";
}

const char *cli_count(const struct cli_option *option, const char *text)
{
    return cli_number(option, text) || !*(uint64_t *)option->target ? "a whole number, from 1" : NULL;
}

const char *cli_size(const struct cli_option *option, const char *text)
{
    static const struct unit units[] = {
        { "b", 1 },        { "k", 1 << 10 },   { "kb", 1 << 10 }, { "kib", 1 << 10 }, { "m", 1 << 20 },
        { "mb", 1 << 20 }, { "mib", 1 << 20 }, { "g", 1 << 30 },  { "gb", 1 << 30 },  { "gib", 1 << 30 },
    };
    bool valid = cli_read_number(text, option->target) ||
                 read_with_unit(text, units, CLI_COUNT(units), option->target);
    return valid ? NULL : "a size, such as 4096, 64K or 1.5M";
}

const char *cli_duration(const struct cli_option *option, const char *text)
{
    static const struct unit units[] = {
        { "ns", 1 },         { "us", 1000 },    { "\u00b5s", 1000 },
        { "\u03bcs", 1000 }, { "ms", 1000000 }, { "s", 1000000000 },
    };
    uint64_t *duration = option->target;
    bool valid = read_with_unit(text, units, CLI_COUNT(units), duration) ||
                 (cli_read_number(text, duration) && !*duration);
    return valid ? NULL : "a duration with its unit, such as 250ns, 10us, 1.5ms or 2s";
}

const char *cli_percent(const struct cli_option *option, const char *text)
{
    const char *rest;

    if (!cli_read_scaled(text, CLI_WHOLE / 100, option->target, &rest))
        rest = "?";
    rest += *rest == '%';
    return rest[strspn(rest, " \t\r\n")] ? "a percentage, such as 5% or 99.5" : NULL;
}
