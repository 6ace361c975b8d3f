#include "probe/names.h"

#include "base/text.h"
#include "base/util.h"
#include "image/demangle.h"

bool rt_is_function_piece(const char *name)
{
    return strstr(name, ".cold") || strstr(name, ".part.");
}

static size_t length_before_copy_suffix(const char *linker_name)
{
    static const char *const suffixes[] = { ".constprop.", ".isra.", ".lto_priv.", ".llvm." };
    size_t length = strlen(linker_name);

    for (size_t i = 0; i < RT_COUNT(suffixes); i++) {
        const char *suffix = strstr(linker_name, suffixes[i]);
        if (suffix)
            length = RT_MIN(length, (size_t)(suffix - linker_name));
    }
    return length;
}

static const char *skip_noise(const char *text)
{
    static const char anonymous[] = "(anonymous namespace)::", tag[] = "[abi:";

    for (;;) {
        if (*text == ' ')
            text++;
        else if (rt_starts_with(text, anonymous))
            text += strlen(anonymous);
        else if (rt_starts_with(text, tag) && strchr(text, ']'))
            text = strchr(text, ']') + 1;
        else
            return text;
    }
}

/* Stays at a '<' that nothing closes. */
static const char *skip_template_arguments(const char *text)
{
    size_t depth = 0;
    for (const char *next = text; *text == '<' && *next; next++) {
        depth += (*next == '<') - (*next == '>');
        if (!depth)
            return skip_noise(next + 1);
    }
    return text;
}

static bool reads_as(const char *name, const char *wanted)
{
    bool any_arguments = !strchr(wanted, '<');

    for (;; name++, wanted++) {
        name = any_arguments ? skip_template_arguments(skip_noise(name)) : skip_noise(name);
        wanted = skip_noise(wanted);
        if (*name != *wanted || !*name)
            return *name == *wanted;
    }
}

bool rt_is_loosely_called(const char *linker_name, const char *wanted)
{
    char original[RT_LONGEST_DEMANGLED];
    struct rt_demangled demangled;
    size_t length = length_before_copy_suffix(linker_name);

    if (rt_is_function_piece(linker_name) || length >= sizeof original)
        return false;
    *(char *)mempcpy(original, linker_name, length) = '\0';
    return strcmp(original, wanted) == 0 ||
           (rt_demangle(original, false, &demangled) && reads_as(demangled.text, wanted)) ||
           (strchr(wanted, '(') && rt_demangle(original, true, &demangled) &&
            reads_as(demangled.text, wanted));
}
