#include "image/demangle.h"

#include "base/util.h"

#include <demangle.h>
#include <setjmp.h>

enum { LONGEST_MANGLED = 8192, HARMLESS_GROWTH = 1 << 24 };

typedef int demangler(const char *mangled, int options, demangle_callbackref write, void *context);

struct sink {
    struct rt_demangled *result;
    bool overflowed;
    jmp_buf stop;
};

static bool append(struct rt_demangled *result, const char *text, size_t length)
{
    if (length > RT_LONGEST_DEMANGLED - result->length)
        return false;
    memcpy(result->text + result->length, text, length);
    result->length += length;
    result->text[result->length] = '\0';
    return true;
}

/*
 * Back references let a short name expand without bound, and a jump is the only way to stop the demangler.
 * It holds heap memory only while it writes a Punycode identifier, which is not all ASCII.
 */
static void collect(const char *text, size_t length, void *context)
{
    struct sink *sink = context;
    sink->overflowed |= !append(sink->result, text, length);
    bool may_hold_memory = false;
    for (size_t i = 0; sink->overflowed && i < length; i++)
        may_hold_memory |= text[i] & 0x80;
    if (sink->overflowed && !may_hold_memory)
        longjmp(sink->stop, 1);
}

static bool run(demangler *demangle, const char *name, int options, struct rt_demangled *result)
{
    struct sink sink = { .result = result };
    result->length = 0;
    if (setjmp(sink.stop))
        return false;
    return demangle(name, options, collect, &sink) && !sink.overflowed && result->length;
}

/* Overwrites each `from` with a `to` of the same length, and says whether there was one. */
static bool replace(char *name, const char *from, const char *to)
{
    char *first = strstr(name, from);
    for (char *place = first; place; place = strstr(place + 1, from))
        memcpy(place, to, 2);
    return first;
}

/*
 * Where it prints nothing, the Rust demangler still counts up to the number of lifetimes that follows "FG" or
 * "DG". With another letter there, the name stays valid only if that was part of an identifier.
 */
static bool rust_is_safe(const char *name, struct rt_demangled *scratch)
{
    char trial[LONGEST_MANGLED + 1];
    bool changed = false;
    memcpy(trial, name, strlen(name) + 1);
    for (char *place = trial; (place = strchr(place + 1, 'G'));) {
        if ((place[-1] == 'F' || place[-1] == 'D') && strcspn(place + 1, "_") > 2) {
            *place = 'J';
            changed = true;
        }
    }
    return !changed || run(rust_demangle_callback, trial, 0, scratch);
}

/* An upper bound on the factor by which its substitutions, "S_" and "S0_" and so on, multiply a C++ name. */
static double growth_of(const char *name)
{
    uint16_t uses[LONGEST_MANGLED] = { 0 };
    double growth = 1;
    for (const char *place = name; (place = strchr(place, 'S'));) {
        size_t digits = strspn(++place, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ");
        unsigned long index = digits ? strtoul(place, NULL, 36) + 1 : 0;
        if (place[digits] == '_' && index < RT_COUNT(uses))
            growth *= 1 + 1.0 / ++uses[index];
    }
    return growth;
}

/*
 * The C++ demangler searches the whole pattern of a pack expansion before it prints any of it. With plain
 * operators in their place, it prints as it goes, so a name that explodes is stopped.
 */
static bool cplus_is_safe(const char *name, struct rt_demangled *scratch)
{
    char trial[LONGEST_MANGLED + 1];
    memcpy(trial, name, strlen(name) + 1);
    int changes = replace(trial, "Dp", "VK");
    changes += replace(trial, "sp", "ng");
    changes += replace(trial, "sZ", "ng");
    return !changes || growth_of(name) < HARMLESS_GROWTH ||
           run(cplus_demangle_v3_callback, trial, DMGL_PARAMS, scratch);
}

bool rt_demangle(const char *name, bool with_parameters, struct rt_demangled *result)
{
    char mangled[LONGEST_MANGLED + 1];
    if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R' && name[1] != 'G'))
        return false;
    size_t length = strcspn(name, "@");
    if (length > LONGEST_MANGLED)
        return false;
    *(char *)mempcpy(mangled, name, length) = '\0';

    /* Rust comes first, because its legacy names are also valid C++. */
    int options = DMGL_ANSI | (with_parameters ? DMGL_PARAMS : 0);
    bool done = rust_is_safe(mangled, result) && run(rust_demangle_callback, mangled, options, result);
    done =
        done || (cplus_is_safe(mangled, result) && run(cplus_demangle_v3_callback, mangled, options, result));
    return done && append(result, name + length, strlen(name + length));
}

const char *rt_demangled_copy(const char *name, struct rt_arena *arena)
{
    struct rt_demangled result;
    return rt_demangle(name, true, &result) ? rt_arena_text(arena, result.text, result.length) : name;
}
