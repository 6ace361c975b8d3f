#include "symbolize/selection.h"

#include "base/error.h"
#include "base/text.h"
#include "base/util.h"
#include "image/image.h"
#include "image/symbols.h"
#include "symbolize/functions.h"
#include "symbolize/spelling.h"

enum verdict { UNDECIDED, SELECTED, PASSED_OVER };

static bool is_of_the_system(const struct retread_binary *binary)
{
    return rt_starts_with(binary->path, "/usr/lib") || rt_starts_with(binary->path, "/lib") ||
           *binary->path == '[';
}

/* The internal functions of system libraries have many plain names, such as "step", that a user does not
 * mean. */
static bool has_name(const char *name, struct rt_symbol_scope scope, bool counts_internal, const char *wanted)
{
    size_t length = strcspn(wanted, ":(<. ");

    /* A mangled name holds its identifiers as they are, so few names need to be demangled. */
    return (counts_internal ||
            !(scope.flags & (RT_SYMBOL_LOCAL | RT_SYMBOL_OLD_VERSION) || strchr(name, '@'))) &&
           memmem(name, strlen(name), wanted, length) && rt_match_name(name, wanted) == RT_NAME_MATCHES;
}

static bool binary_has_name(struct rt_selection *selection, struct retread_binary *binary, const char *wanted)
{
    const struct retread_symbol *symbols;
    size_t count;
    enum retread_status status = retread_binary_symbols(binary, &symbols, &count, NULL);
    bool counts_internal = !is_of_the_system(binary);

    selection->out_of_memory |= status == RETREAD_ERR_MEMORY;
    if (status != RETREAD_OK)
        return false;
    const struct rt_symbols *table = rt_binary_original(binary)->symbols;
    for (size_t i = 0; i < count; i++)
        if (has_name(symbols[i].linker_name, table->scopes[i], counts_internal, wanted))
            return true;
    RT_EACH (alias, &table->aliases)
        if (has_name(alias->name, alias->scope, counts_internal, wanted))
            return true;
    return false;
}

/* This must not depend on what ran, because the answer is needed before the trace has been read. */
static bool image_has_name(struct rt_selection *selection, struct retread_binary *any, const char *wanted)
{
    const struct retread_image *image = rt_image_of(any);

    for (size_t i = 0; !selection->searched_image && !selection->image_has_name && i < image->binaries.count;
         i++)
        selection->image_has_name = binary_has_name(selection, image->binaries.items[i], wanted);
    selection->searched_image = true;
    return selection->image_has_name;
}

static void note_last_name(struct rt_selection *selection, const char *linker_name)
{
    struct rt_demangled name, known;

    rt_common_name(linker_name, &name);
    for (size_t i = 0; i < selection->by_last_name_count; i++) {
        rt_common_name(selection->by_last_name[i], &known);
        if (!strcmp(name.text, known.text))
            return;
    }
    if (selection->by_last_name_count < RT_SUGGESTIONS)
        selection->by_last_name[selection->by_last_name_count++] = linker_name;
}

static bool is_selected(struct rt_selection *selection, const struct rt_function *function,
                        const char *wanted)
{
    const struct rt_identity *identity = function->identity;
    const char *matched = NULL;
    bool is_whole = rt_starts_with(wanted, "::");
    enum rt_name_match match = RT_NAME_MATCHES;

    wanted += is_whole ? strlen("::") : 0;
    if (strcmp(function->shown.name, wanted) != 0 && strcmp(function->unique_name, wanted) != 0)
        match = identity ? rt_match_function(function->shown.binary, identity, wanted, &matched)
                         : RT_NAME_DIFFERS;
    selection->found_whole_name |= match == RT_NAME_MATCHES;
    if (match != RT_NAME_ENDS_ALIKE)
        return match == RT_NAME_MATCHES;
    if (is_whole || image_has_name(selection, function->shown.binary, wanted))
        return false;
    note_last_name(selection, matched);
    return true;
}

bool rt_selection_has(struct rt_selection *selection, const struct retread_function *function)
{
    if (function->id < selection->verdicts.count && selection->verdicts.items[function->id] != UNDECIDED)
        return selection->verdicts.items[function->id] == SELECTED;

    RT_AUTO_FREE char *copy = strdup(selection->name);
    if (!copy || !RT_EXTEND(&selection->verdicts, (size_t)function->id + 1)) {
        selection->out_of_memory = true;
        return false;
    }
    char *wanted = rt_trim(copy);
    if (selection->suggestion_count < RT_SUGGESTIONS && strcasestr(function->name, wanted))
        selection->suggestions[selection->suggestion_count++] = function->name;

    bool selected = is_selected(selection, (const struct rt_function *)function, wanted);
    selection->verdicts.items[function->id] = selected ? SELECTED : PASSED_OVER;
    selection->found |= selected;
    return selected;
}

enum retread_status rt_selection_check(const struct rt_selection *selection, struct retread_error *error)
{
    bool is_ambiguous = selection->by_last_name_count + selection->found_whole_name > 1;
    char names[512] = "";

    if (selection->out_of_memory)
        return rt_fail_memory(error);
    if (selection->found && !is_ambiguous)
        return RETREAD_OK;
    RT_AUTO_FREE char *copy = strdup(selection->name);
    if (!copy)
        return rt_fail_memory(error);

    size_t count = is_ambiguous ? selection->by_last_name_count : selection->suggestion_count;
    for (size_t i = 0, used = 0; i < count; i++) {
        struct rt_demangled common;
        if (is_ambiguous)
            rt_common_name(selection->by_last_name[i], &common);
        used += snprintf(names + used, sizeof names - used, "%s'%.150s'", i ? ", " : "",
                         is_ambiguous ? common.text : selection->suggestions[i]);
    }
    if (is_ambiguous && selection->found_whole_name)
        return rt_fail(
            error, RETREAD_ERR_ARGUMENT,
            "'%.100s' is a function of a system library, and also ends %s; give more of the name, or "
            "write '::%.100s' for the former",
            rt_trim(copy), names, rt_trim(copy));
    if (is_ambiguous)
        return rt_fail(
            error, RETREAD_ERR_ARGUMENT,
            "'%.200s' ends the names of several functions that ran, among them %s; give more of the name",
            rt_trim(copy), names);
    return rt_fail(
        error, RETREAD_ERR_NOT_FOUND,
        "no function named '%.300s' ran in the trace%s%s. It may have been inlined; 'retread profile' "
        "lists those that ran",
        rt_trim(copy), count ? "; near names: " : "", names);
}

void rt_selection_release(struct rt_selection *selection)
{
    RT_RELEASE(&selection->verdicts);
}
