#include "symbolize/spelling.h"

#include "base/text.h"
#include "base/util.h"

#include <stdio.h>

size_t rt_length_without_cold_suffix(const char *linker_name)
{
    static const char *const suffixes[] = { ".cold", ".eh", ".__part" };
    const char *dot = linker_name;

    while (*dot && *(dot = strchrnul(dot + 1, '.'))) {
        for (size_t i = 0; i < RT_COUNT(suffixes); i++) {
            size_t length = strlen(suffixes[i]);
            if (!strncmp(dot, suffixes[i], length) && !dot[length + strspn(dot + length, ".0123456789")])
                return dot - linker_name;
        }
    }
    return dot - linker_name;
}

bool rt_is_function_piece(const char *linker_name)
{
    const char *part = strstr(linker_name, ".part.");
    return linker_name[rt_length_without_cold_suffix(linker_name)] ||
           (part && isdigit((unsigned char)part[strlen(".part.")]));
}

/* Without the suffix of a specialised copy, such as ".isra.0", or of a symbol version. */
static size_t length_without_copy_suffix(const char *linker_name)
{
    static const char *const suffixes[] = { ".constprop.", ".isra.",  ".lto_priv.",   ".llvm.",
                                            ".__uniq.",    ".clone.", ".specialized", ".abi0",
                                            ".default",    ".avx",    ".sse",         ".arch_",
                                            ".localalias" };
    const char *end = strchrnul(linker_name, '@');

    if (!strcmp(end, "@plt"))
        return strlen(linker_name);
    for (const char *dot = linker_name; (dot = memchr(dot, '.', end - dot)); dot++) {
        bool is_suffix = dot + 1 < end && dot + strspn(dot, ".0123456789") == end;
        for (size_t i = 0; !is_suffix && i < RT_COUNT(suffixes); i++)
            is_suffix = rt_starts_with(dot, suffixes[i]);
        if (is_suffix && dot > linker_name)
            return dot - linker_name;
    }
    return end - linker_name;
}

static bool ends_with(const char *text, size_t length, const char *suffix)
{
    return length > strlen(suffix) && !memcmp(text + length - strlen(suffix), suffix, strlen(suffix));
}

/* .NET ends a name with its tier in brackets, and V8 a WebAssembly function's with its compiler. */
static size_t length_without_tier_suffix(const char *name)
{
    static const char *const words[] = { "Jit", "JIT", "Tier", "Optimized", "ReadyToRun" };
    const char *bracket = strrchr(name, '[');
    size_t length = strlen(name);

    if (ends_with(name, length, "-liftoff") || ends_with(name, length, "-turbofan"))
        return strrchr(name, '-') - name;
    for (size_t i = 0; bracket && bracket > name && bracket[-1] == ')' && i < RT_COUNT(words); i++)
        if (strstr(bracket, words[i]))
            return bracket - name;
    return length;
}

/* V8 writes the kind of code, a mark for its tier, the function and its place: "JS:*draw shapes.js:3:14". */
const char *rt_name_without_tier(const char *name, struct rt_arena *arena)
{
    static const char *const kinds[][2] = {
        { "JS:", "JS:" },         { "LazyCompile:", "JS:" },
        { "Function:", "JS:" },   { "InterpretedFunction:", "JS:" },
        { "Script:", "Script:" }, { "Eval:", "Eval:" },
    };
    const char *kind = "", *rest = name;

    for (size_t i = 0; rest == name && i < RT_COUNT(kinds); i++) {
        if (rt_starts_with(name, kinds[i][0])) {
            kind = kinds[i][1];
            rest += strlen(kinds[i][0]);
            rest += strspn(rest, "~^+*'");
        }
    }
    size_t length = length_without_tier_suffix(rest);
    if (rest == name && !name[length])
        return name;
    char *copy = rt_arena_alloc(arena, strlen(kind) + length + 1);
    if (copy)
        memcpy(stpcpy(copy, kind), rest, length);
    return copy;
}

/* Skips what a user need not type. */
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

/* For C++ and Rust. The parts of a name end at each "::" outside brackets. */
static enum rt_name_match match_demangled(const char *name, const char *wanted)
{
    int depth = 0;

    if (reads_as(name, wanted))
        return RT_NAME_MATCHES;
    for (const char *at = name; *at; at++) {
        depth += (*at == '<' || *at == '(') - (depth && (*at == '>' || *at == ')'));
        if (!depth && rt_starts_with(at, "::") && reads_as(at + 2, wanted))
            return RT_NAME_ENDS_ALIKE;
    }
    return RT_NAME_DIFFERS;
}

/* Where the function's own name ends: before its source file in V8 and Python, or its parameters in Java. */
static size_t length_of_function_part(const char *name)
{
    const char *end = NULL;

    if (rt_starts_with(name, "JS:"))
        end = strchr(name + strlen("JS:"), ' ');
    else if (rt_starts_with(name, "py::"))
        end = strchr(name + strlen("py::"), ':');
    else if ((end = strrchr(name, '(')) && end > name && end[-1] == '.') /* Go's "http.(*conn).serve" */
        end = NULL;
    size_t length = end ? (size_t)(end - name) : strlen(name);
    return length - (ends_with(name, length, "[...]") ? strlen("[...]") : 0);
}

/* For C, Go and JIT code. */
static enum rt_name_match match_plain(const char *name, const char *wanted)
{
    size_t length = length_of_function_part(name), wanted_length = strlen(wanted);

    if (!strcmp(name, wanted) || (length == wanted_length && !memcmp(name, wanted, length)))
        return RT_NAME_MATCHES;
    bool ends_alike = ends_with(name, length, wanted) && strchr(":./; ", name[length - wanted_length - 1]);
    return ends_alike ? RT_NAME_ENDS_ALIKE : RT_NAME_DIFFERS;
}

static void copy_without_suffix(const char *linker_name, struct rt_demangled *name)
{
    /* The source file in a JIT function's name may hold anything. */
    size_t length =
        strpbrk(linker_name, " :") ? strlen(linker_name) : length_without_copy_suffix(linker_name);

    name->length = RT_MIN(length, (size_t)RT_LONGEST_DEMANGLED);
    *(char *)mempcpy(name->text, linker_name, name->length) = '\0';
}

enum rt_name_match rt_match_name(const char *linker_name, const char *wanted)
{
    struct rt_demangled original, demangled;

    if (!strcmp(linker_name, wanted))
        return RT_NAME_MATCHES;
    if (!*wanted || rt_is_function_piece(linker_name))
        return RT_NAME_DIFFERS;
    copy_without_suffix(linker_name, &original);
    if (!strcmp(original.text, wanted))
        return RT_NAME_MATCHES;
    if (!rt_demangle(original.text, false, &demangled))
        return match_plain(original.text, wanted);

    enum rt_name_match match = match_demangled(demangled.text, wanted);
    if (!match && strchr(wanted, '(') && rt_demangle(original.text, true, &demangled))
        match = match_demangled(demangled.text, wanted);
    return match;
}

void rt_common_name(const char *linker_name, struct rt_demangled *name)
{
    struct rt_demangled demangled;

    copy_without_suffix(linker_name, name);
    if (!rt_demangle(name->text, false, &demangled))
        return;
    /* Rust's "<Type as Trait>::method" starts with brackets that hold no arguments. */
    name->length = 0;
    for (const char *at = demangled.text; *at; at += !!*at) {
        at = name->length ? skip_template_arguments(at) : at;
        if (*at)
            name->text[name->length++] = *at;
    }
    name->text[name->length] = '\0';
}
