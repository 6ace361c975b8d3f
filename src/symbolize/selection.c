#include "symbolize/selection.h"

#include "base/error.h"
#include "base/util.h"
#include "image/demangle.h"
#include "symbolize/functions.h"

#include <ctype.h>

enum verdict { UNDECIDED, SELECTED, PASSED_OVER };

struct text {
    const char *start;
    size_t length;
};

static struct text trimmed(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    return (struct text){ text, length };
}

/* A part that was split off runs inside a call of the function, and is no call of it. */
static bool is_named(const char *name, struct text wanted)
{
    if (strncmp(name, wanted.start, wanted.length) != 0)
        return false;
    const char *rest = name + wanted.length;
    return !*rest || ((*rest == '.' || !strncmp(rest, " [clone ", 8)) && !strstr(rest, ".part."));
}

static bool matches(const struct retread_function *function, struct text wanted)
{
    const char *linker_name = ((const struct rt_function *)function)->linker_name;
    struct rt_demangled plain;

    if (is_named(function->name, wanted) || is_named(linker_name, wanted))
        return true;
    return !strstr(linker_name, ".part.") && rt_demangle(linker_name, false, &plain) &&
           is_named(plain.text, wanted);
}

static bool resembles(const char *name, struct text wanted)
{
    for (; *name; name++)
        if (!strncasecmp(name, wanted.start, wanted.length))
            return true;
    return false;
}

bool rt_selection_has(struct rt_selection *selection, const struct retread_function *function)
{
    if (!RT_EXTEND(&selection->verdicts, (size_t)function->id + 1)) {
        selection->out_of_memory = true;
        return false;
    }
    uint8_t *verdict = &selection->verdicts.items[function->id];
    if (*verdict == UNDECIDED) {
        struct text wanted = trimmed(selection->name);
        *verdict = matches(function, wanted) ? SELECTED : PASSED_OVER;
        selection->found |= *verdict == SELECTED;
        if (selection->suggestion_count < RT_SUGGESTIONS && resembles(function->name, wanted))
            selection->suggestions[selection->suggestion_count++] = function->name;
    }
    return *verdict == SELECTED;
}

enum retread_status rt_selection_check(const struct rt_selection *selection, struct retread_error *error)
{
    char near[512] = "";
    struct text wanted = trimmed(selection->name);

    if (selection->out_of_memory)
        return rt_fail_memory(error);
    if (selection->found)
        return RETREAD_OK;
    for (size_t i = 0, used = 0; i < selection->suggestion_count; i++)
        used += snprintf(near + used, sizeof near - used, "%s'%.150s'",
                         i ? ", " : "; near names: ", selection->suggestions[i]);
    return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                   "no function named '%.*s' ran in the trace%s. It may have been inlined; 'retread profile' "
                   "lists those that ran",
                   (int)RT_MIN(wanted.length, (size_t)300), wanted.start, near);
}

void rt_selection_release(struct rt_selection *selection)
{
    RT_RELEASE(&selection->verdicts);
}
