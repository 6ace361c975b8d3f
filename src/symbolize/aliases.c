/* The other names of a function. */
#include "base/search.h"
#include "base/text.h"
#include "image/demangle.h"
#include "image/symbols.h"
#include "symbolize/identity.h"

/* Templates can fold thousands of functions into one. */
enum { MOST_FOLDED_NAMES = 8, MOST_ALIASES_TRIED = 64 };

size_t rt_aliases_of(struct retread_binary *binary, const struct retread_symbol *symbol,
                     const struct rt_alias **aliases)
{
    const struct rt_symbols *symbols = rt_binary_original(binary)->symbols;
    const struct rt_alias *all = symbols->aliases.items;
    size_t first = symbol->index ? RT_COUNT_UP_TO(all, symbols->aliases.count, index, symbol->index - 1) : 0;

    *aliases = all ? all + first : NULL;
    return RT_COUNT_UP_TO(all, symbols->aliases.count, index, symbol->index) - first;
}

/* Copies the name out of "NAME@FILE" or "FILE:NAME". False if it has neither form with this qualifier. */
static bool remove_qualifier(const char *wanted, const char *qualifier, struct rt_demangled *name)
{
    size_t length = strlen(wanted), extra = strlen(qualifier);

    if (!extra || length <= extra || length > RT_LONGEST_DEMANGLED)
        return false;
    bool is_suffix = !strcmp(wanted + length - extra, qualifier);
    if (!is_suffix && !(rt_starts_with(wanted, qualifier + 1) && wanted[extra - 1] == ':'))
        return false;
    *(char *)mempcpy(name->text, wanted + (is_suffix ? 0 : extra), length - extra) = '\0';
    return true;
}

enum rt_name_match rt_match_function(struct retread_binary *binary, const struct rt_identity *identity,
                                     const char *wanted, const char **matched)
{
    const struct rt_alias *aliases;
    size_t count = rt_aliases_of(binary, identity->entry, &aliases);
    struct rt_demangled unqualified;

    if (remove_qualifier(wanted, rt_identity_qualifier(identity), &unqualified))
        wanted = unqualified.text;
    enum rt_name_match best = rt_match_name(*matched = identity->linker_name, wanted);
    for (size_t i = 0; best != RT_NAME_MATCHES && i < count; i++) {
        enum rt_name_match match = rt_match_name(aliases[i].name, wanted);
        if (match > best) {
            best = match;
            *matched = aliases[i].name;
        }
    }
    return best;
}

/* C keeps such names for its library, which has many aliases. C++ and Rust mangle into them. */
static bool is_reserved(const char *name)
{
    return name[0] == '_' && name[1] != 'Z' && name[1] != 'R';
}

/* Most aliases are only other spellings, as _IO_puts is of puts. Only their names and bindings tell. */
static bool is_folded(struct retread_binary *binary, const struct retread_symbol *symbol,
                      const struct rt_alias *alias)
{
    const char *name = symbol->linker_name;
    struct rt_demangled ours, theirs;

    if (rt_binary_original(binary)->kind.gather_symbols || symbol->flags ||
        alias->scope.flags & (RT_SYMBOL_UNSIZED | RT_SYMBOL_LABEL | RT_SYMBOL_OLD_VERSION) ||
        is_reserved(name) || strpbrk(alias->name, "@ ") || strstr(alias->name, ".localalias"))
        return false;
    /* The variants of a constructor read the same. In C, a weak symbol is how an alias is declared. */
    if (rt_demangle(alias->name, true, &theirs))
        return !rt_demangle(name, true, &ours) || strcmp(ours.text, theirs.text) != 0;
    return !(alias->scope.flags & RT_SYMBOL_WEAK);
}

void rt_write_folded_names(struct rt_writer *writer, struct retread_binary *binary,
                           const struct retread_symbol *symbol)
{
    const struct rt_alias *aliases;
    const char *names[MOST_FOLDED_NAMES];
    size_t alias_count = rt_aliases_of(binary, symbol, &aliases), count = 0;

    alias_count = RT_MIN(alias_count, (size_t)MOST_ALIASES_TRIED);
    for (size_t i = 0; i < alias_count; i++)
        if (is_reserved(aliases[i].name))
            return;
    for (size_t i = 0; i < alias_count && count < RT_COUNT(names); i++) {
        bool is_new = is_folded(binary, symbol, &aliases[i]);
        for (size_t earlier = 0; is_new && earlier < count; earlier++)
            is_new = strcmp(names[earlier], aliases[i].name) != 0;
        if (!is_new)
            continue;
        rt_write_string(writer, count ? " " : "");
        rt_write_string(writer, names[count++] = aliases[i].name);
    }
}

bool rt_next_folded_name(const char **list, struct rt_writer *name)
{
    size_t length = strcspn(*list, " ");

    name->next = name->start;
    rt_write(name, *list, length);
    *list += length + ((*list)[length] == ' ');
    return length && rt_writer_text(name);
}

void rt_write_folded_note(struct rt_writer *writer, const char *list)
{
    RT_AUTO_WRITER struct rt_writer name = { 0 };
    struct rt_demangled demangled;
    size_t count = 0;

    while (rt_next_folded_name(&list, &name)) {
        rt_write_string(writer, count++ ? ", " : "  [same code as ");
        rt_write_text(writer, rt_demangle(name.start, true, &demangled) ? demangled.text : name.start);
    }
    rt_write_string(writer, count ? "]" : "");
    rt_writer_require(writer, !name.failure);
}

void rt_json_folded_names(struct rt_writer *writer, const char *list)
{
    RT_AUTO_WRITER struct rt_writer name = { 0 };
    struct rt_demangled demangled;

    if (!*list)
        return;
    rt_json_begin_array(writer, "same_code_as");
    while (rt_next_folded_name(&list, &name))
        rt_json_string(writer, NULL, rt_demangle(name.start, true, &demangled) ? demangled.text : name.start);
    rt_json_end_array(writer);
    rt_writer_require(writer, !name.failure);
}
