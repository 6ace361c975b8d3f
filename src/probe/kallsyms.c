#include "probe/kallsyms.h"

#include "base/array.h"
#include "base/error.h"
#include "base/proc_lines.h"
#include "base/text.h"
#include "probe/suggest.h"

#include <inttypes.h>
#include <stdio.h>

enum { LONGEST_LINE = 1024, MOST_LINES = 1 << 24 };

struct entry {
    uint64_t address;
    bool is_code;
    const char *name, *module; /* the module may be NULL */
};

struct search {
    const char *path;
    RT_ARRAY(uint64_t) addresses; /* of every symbol: those of modules are not in order */
    struct rt_kernel_symbol found;
    struct rt_name_list places;
    struct rt_suggestions near;
};

/* Ends the name and the module with a NUL, in place. */
static bool parse_line(char *line, struct entry *entry)
{
    struct rt_kallsyms_entry parsed;

    if (!rt_parse_kallsyms_line((struct rt_slice){ line, line + strlen(line) }, &parsed))
        return false;
    line[parsed.name.end - line] = line[parsed.module.end - line] = '\0';
    *entry = (struct entry){ parsed.address, parsed.is_code, parsed.name.start,
                             rt_slice_is_empty(parsed.module) ? NULL : parsed.module.start };
    return true;
}

static void consider(struct search *search, const struct entry *entry)
{
    if (strcmp(entry->name, search->near.wanted) != 0) {
        if (entry->is_code && !search->places.count && !rt_starts_with(entry->name, "__pfx_"))
            rt_suggestions_offer(&search->near, entry->name);
        return;
    }
    if (search->places.count && entry->address && entry->address == search->found.address)
        return;
    search->found = (struct rt_kernel_symbol){ entry->address, .is_code = entry->is_code };
    rt_name_list_add(&search->places, "0x%" PRIx64 "%s%s", entry->address, entry->module ? " " : "",
                     entry->module ?: "");
}

static enum retread_status scan(struct search *search, FILE *file, struct retread_error *error)
{
    char line[LONGEST_LINE];
    for (size_t number = 1; fgets(line, sizeof line, file); number++) {
        struct entry entry;
        bool whole = strchr(line, '\n') || feof(file);
        char *text = rt_trim(line);
        if (number > MOST_LINES)
            return rt_fail(error, RETREAD_ERR_LIMIT, "%s: more than %d lines", search->path, MOST_LINES);
        if (whole && !*text)
            continue;
        if (strchr(text, '\r'))
            return rt_fail(error, RETREAD_ERR_FORMAT,
                           "%s: its lines end in CR alone: save it with LF or CRLF", search->path);
        if (!whole || !parse_line(text, &entry))
            return rt_fail(
                error, RETREAD_ERR_FORMAT,
                "%s:%zu: expected 'ADDRESS TYPE NAME' in plain text: give a copy of /proc/kallsyms, "
                "or a System.map",
                search->path, number);
        if (!RT_PUSH(&search->addresses, entry.address))
            return rt_fail_memory(error);
        consider(search, &entry);
    }
    if (ferror(file))
        return rt_fail_errno(error, "cannot read %s", search->path);
    return search->addresses.count ? RETREAD_OK
                                   : rt_fail(error, RETREAD_ERR_FORMAT,
                                             "%s is empty: copy /proc/kallsyms with cat", search->path);
}

static enum retread_status judge(const struct search *search, struct retread_error *error)
{
    const char *name = search->near.wanted;
    struct rt_name_list near = rt_suggestions_list(&search->near);

    if (!search->places.count)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                       "the kernel has no symbol '%s' in %s: %s%s. For a function of the program, write :%s",
                       name, search->path,
                       near.count ? "near matches are "
                                  : "it may be inlined, or in a module that is not loaded",
                       near.text, name);
    if (search->places.count > 1 && !search->found.address)
        return rt_fail(error, RETREAD_ERR_PERMISSION,
                       "'%s' is ambiguous: %zu kernel symbols have that name, and %s hides their addresses: "
                       "run as root, with the sysctl kernel.kptr_restrict at 0 or 1",
                       name, search->places.count, search->path);
    if (search->places.count > 1)
        return rt_fail(
            error, RETREAD_ERR_MISMATCH,
            "'%s' is ambiguous: %zu kernel symbols have that name. Give one of their addresses: %s", name,
            search->places.count, search->places.text);
    return RETREAD_OK;
}

static uint64_t size_at(const struct search *search, uint64_t start)
{
    uint64_t size = 0;
    RT_EACH (address, &search->addresses)
        if (start && *address > start && (!size || *address - start < size))
            size = *address - start;
    return size;
}

enum retread_status rt_kallsyms_find(const char *path, const char *name, struct rt_kernel_symbol *symbol,
                                     struct retread_error *error)
{
    struct search search = { .path = path ?: "/proc/kallsyms", .near.wanted = name };
    FILE *file = fopen(search.path, "re");
    if (!file)
        return rt_fail_errno(error, "cannot open the kernel's symbols in %s", search.path);
    enum retread_status status = scan(&search, file, error);
    fclose(file);
    *symbol = search.found;
    symbol->size = size_at(&search, symbol->address);
    RT_RELEASE(&search.addresses);
    return status ?: judge(&search, error);
}
