#include "base/error.h"
#include "base/text.h"
#include "probe/location.h"

#include <errno.h>
#include <signal.h>

struct parser {
    const char *original;
    struct retread_probe model; /* its strings point into the copy that is being cut up */
    struct retread_error *error;
};

#define refuse(parser, format, ...)                                                                          \
    rt_fail((parser)->error, RETREAD_ERR_FORMAT, "location '%.300s': " format, (parser)->original,           \
            ##__VA_ARGS__)

static enum retread_status read_number(struct parser *parser, const char *role, const char *text,
                                       uint64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 0);
    if (!isdigit((unsigned char)*text) || *end)
        return refuse(parser, "the %s '%.64s' is not a number: write it as in C, such as 16 or 0x10", role,
                      text);
    return errno ? refuse(parser, "the %s does not fit in 64 bits", role) : RETREAD_OK;
}

/* Cuts the text at a separator, and returns what follows it. */
static char *split_at(char *separator)
{
    *separator = '\0';
    return rt_trim(separator + 1);
}

static enum retread_status read_offset(struct parser *parser, char *text)
{
    /* The kernel prints SYMBOL+OFFSET/SIZE. */
    char *slash = strchr(text, '/');
    uint64_t size;
    if (slash)
        RT_TRY(read_number(parser, "size", split_at(slash), &size));
    return read_number(parser, "offset", rt_trim(text), &parser->model.number);
}

static size_t count_hex_digits(const char *text)
{
    return strspn(text, "0123456789abcdefABCDEF");
}

static enum retread_status read_hex_address(struct parser *parser, const char *text)
{
    const char *digits = text + (strncasecmp(text, "0x", 2) ? 0 : 2);

    if (!*digits || digits[count_hex_digits(digits)])
        return refuse(parser, "the address '%.64s' is not a number: write it in hexadecimal, as nm shows it",
                      text);
    errno = 0;
    parser->model.number = strtoull(digits, NULL, 16);
    return errno ? refuse(parser, "the address does not fit in 64 bits") : RETREAD_OK;
}

/* As kallsyms and nm print it. No other way to write a kernel address has 16 digits. */
static bool is_full_width_address(const char *text)
{
    enum { DIGITS = 16 };
    return strlen(text) == DIGITS && count_hex_digits(text) == DIGITS;
}

static int signal_named(const char *name)
{
    if (strncasecmp(name, "SIG", 3) == 0)
        name += 3;
    for (int number = 1; number < NSIG; number++)
        if (sigabbrev_np(number) && strcasecmp(name, sigabbrev_np(number)) == 0)
            return number;
    return strcasecmp(name, "IO") == 0 ? SIGIO : 0;
}

static bool is_kernel_name(const char *name)
{
    if (!isalpha((unsigned char)*name) && *name != '_')
        return false;
    while (isalnum((unsigned char)*name) || (*name && strchr("_.$", *name)))
        name++;
    return !*name;
}

static enum retread_status parse_kernel(struct parser *parser, char *text)
{
    if (isdigit((unsigned char)*text) || is_full_width_address(text)) {
        parser->model.kind = RETREAD_PROBE_KERNEL_ADDRESS;
        return is_full_width_address(text) ? read_hex_address(parser, text)
                                           : read_number(parser, "address", text, &parser->model.number);
    }
    /* The kernel's functions have names in lower case, some of which are a signal's without "sig". */
    if (signal_named(text) && (isupper((unsigned char)*text) || rt_starts_with(text, "sig")))
        return refuse(parser, "that is a signal's name: write signal:%s", sigabbrev_np(signal_named(text)));
    if (strstr(text, "::"))
        return refuse(parser, "a function of a program needs its file: write FILE:NAME, or :NAME");
    char *plus = strchr(text, '+'), *offset = plus ? split_at(plus) : NULL;
    const char *name = rt_trim(text);
    if (is_full_width_address(name))
        return refuse(parser, "an address takes no offset: add the two");
    if (!is_kernel_name(name))
        return refuse(parser,
                      "'%.64s' is neither a kernel symbol nor a number: write SYMBOL[+OFFSET] or "
                      "0xADDRESS, or FILE:SYMBOL for a program's function",
                      name);
    parser->model = (struct retread_probe){ RETREAD_PROBE_KERNEL_SYMBOL, .symbol = name };
    return offset ? read_offset(parser, offset) : RETREAD_OK;
}

/* The '+' before an offset, as opposed to one in "operator+=" or among template arguments. */
static char *find_offset(char *name)
{
    static const char keyword[] = "operator";
    char *plus = strrchr(name, '+');
    if (!plus || strpbrk(plus, ")>]}"))
        return NULL;
    const char *start = plus > name && plus[-1] == '+' ? plus - 1 : plus;
    bool in_operator =
        (size_t)(start - name) >= strlen(keyword) && rt_starts_with(start - strlen(keyword), keyword);
    return in_operator && !isdigit((unsigned char)plus[1]) ? NULL : plus;
}

/* The last colon that is not part of "::" or of an ABI tag, "[abi:cxx11]". A path may hold others. */
static char *find_file_end(char *text)
{
    char *found = NULL;
    for (char *colon = text; (colon = strchr(colon, ':'));) {
        size_t run = strspn(colon, ":");
        if (run % 2 && !(colon - text >= 4 && strncmp(colon - 4, "[abi", 4) == 0))
            found = colon;
        colon += run;
    }
    return found;
}

static enum retread_status parse_user(struct parser *parser, const char *file, char *text)
{
    parser->model.file = *file ? file : NULL;
    if (isdigit((unsigned char)*text)) {
        parser->model.kind = RETREAD_PROBE_USER_ADDRESS;
        return read_hex_address(parser, text);
    }
    char *plus = find_offset(text), *offset = plus ? split_at(plus) : NULL;
    parser->model.kind = RETREAD_PROBE_USER_SYMBOL;
    char *name = rt_trim(strncmp(text, "::", 2) == 0 ? text + 2 : text);
    parser->model.symbol = name;
    if (!*name)
        return refuse(parser, "a function's name must follow the colon, as in :main");
    return offset ? read_offset(parser, offset) : RETREAD_OK;
}

static enum retread_status parse_signal(struct parser *parser, const char *name)
{
    uint64_t number = signal_named(name);
    if (isdigit((unsigned char)*name))
        RT_TRY(read_number(parser, "signal", name, &number));
    if (!number || number >= NSIG)
        return refuse(parser, "there is no such signal: give a name such as SEGV, or a number from 1 to %d",
                      NSIG - 1);
    parser->model = (struct retread_probe){ RETREAD_PROBE_SIGNAL, .number = number };
    return RETREAD_OK;
}

/* objdump and gdb follow an address with " <symbol+offset>", a colon, or both. */
static void cut_label_after_address(char *text)
{
    char *label = strstr(text, " <") ?: text + strlen(text) - 1, *start = label;
    size_t length = strlen(label);

    if (*label != ':' && (length < 2 || (label[length - 1] != '>' && strcmp(label + length - 2, ">:") != 0)))
        return;
    while (start > text && (isxdigit((unsigned char)start[-1]) || start[-1] == 'x'))
        start--;
    if (isdigit((unsigned char)*start) &&
        (start == text ? *label != ':' : start[-1] == ':' || start[-1] == ' '))
        *label = '\0';
}

static enum retread_status parse(struct parser *parser, char *text)
{
    if (!*text)
        return refuse(parser, "it is empty: write SYMBOL[+OFFSET], 0xADDRESS or FILE:SYMBOL");
    cut_label_after_address(text);
    char *colon = find_file_end(text);
    if (!colon)
        return parse_kernel(parser, text);
    char *rest = split_at(colon);
    const char *file = rt_trim(text);
    return strcasecmp(file, "signal") == 0 ? parse_signal(parser, rest) : parse_user(parser, file, rest);
}

static enum retread_status read_location(const char *text, struct retread_probe **probe,
                                         struct retread_error *error)
{
    struct parser parser = { .original = text, .error = error };
    RT_AUTO_FREE char *copy = strdup(text);
    if (!copy)
        return rt_fail_memory(error);
    RT_TRY(parse(&parser, rt_trim(copy)));
    return rt_probe_create(&parser.model, probe, error);
}

enum retread_status retread_probe_parse(const char *text, struct retread_probe **probe,
                                        struct retread_error *error)
{
    RT_REQUIRE(text && probe, error);
    RT_AUTO_FREE struct retread_probe *made = NULL;
    RT_AUTO_FREE struct retread_probe *again = NULL;

    /* Stray colons and plus signs can end up in a name, whose text then stands for another place. */
    RT_TRY(read_location(text, &made, error));
    if (read_location(made->text, &again, NULL) == RETREAD_ERR_MEMORY)
        return rt_fail_memory(error);
    if (!retread_probe_equal(made, again))
        return refuse(&((struct parser){ text, .error = error }),
                      "its parts cannot be told apart: write FILE:SYMBOL[+OFFSET], with no other ':' or '+'");
    *probe = RT_TAKE(made);
    return RETREAD_OK;
}
