#include "image/demangle.h"

#include "base/util.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

enum { LONGEST_MANGLED = 8192 };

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
 * It holds heap memory only while it writes a Punycode identifier, which is never a single byte.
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
    return (run(rust_demangle_callback, mangled, options, result) ||
            run(cplus_demangle_v3_callback, mangled, options, result)) &&
           append(result, name + length, strlen(name + length));
}

const char *rt_demangled_copy(const char *name, struct rt_arena *arena)
{
    struct rt_demangled result;
    const char *copy =
        rt_demangle(name, true, &result) ? rt_arena_text(arena, result.text, result.length) : NULL;
    return copy ? copy : name;
}
