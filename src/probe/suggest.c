#include "probe/suggest.h"

#include "base/util.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

enum { MOST_EDITS = 3, SHORTEST_PART = 3 };
#define FAR SIZE_MAX

void rt_name_list_add(struct rt_name_list *list, const char *format, ...)
{
    static const char more[] = ", ...";
    char item[RT_LIST_SIZE / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(item, sizeof item, format, arguments);
    va_end(arguments);

    size_t length = strlen(list->text);
    char *end = list->text + length;
    list->count++;
    if (length >= strlen(more) && strcmp(end - strlen(more), more) == 0)
        return;
    if (length + strlen(", ") + strlen(item) + sizeof more <= sizeof list->text)
        stpcpy(stpcpy(end, length ? ", " : ""), item);
    else
        stpcpy(end, more);
}

static bool same_letter(char letter, char other)
{
    return tolower((unsigned char)letter) == tolower((unsigned char)other);
}

/* Insertions, deletions, replacements and swaps of neighbours, without regard to case. */
static size_t count_edits(const char *from, size_t from_length, const char *to, size_t to_length)
{
    size_t rows[3][RT_LONGEST_SUGGESTION + 1];
    for (size_t i = 0; i <= from_length; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= to_length; j++) {
            if (!i || !j) {
                row[j] = i + j;
                continue;
            }
            row[j] = RT_MIN(above[j], row[j - 1]) + 1;
            row[j] = RT_MIN(row[j], above[j - 1] + !same_letter(from[i - 1], to[j - 1]));
            if (i > 1 && j > 1 && same_letter(from[i - 1], to[j - 2]) && same_letter(from[i - 2], to[j - 1]))
                row[j] = RT_MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[from_length % 3][to_length];
}

/* Misspellings come first, then names that hold the wanted one, such as "__x64_sys_read" for "sys_read". */
static size_t distance_of(const char *wanted, const char *name)
{
    size_t wanted_length = strlen(wanted), length = strlen(name);
    size_t longer = RT_MAX(length, wanted_length), difference = longer - RT_MIN(length, wanted_length);
    size_t allowed = RT_MIN(1 + wanted_length / 6, (size_t)MOST_EDITS);
    if (longer > RT_LONGEST_SUGGESTION)
        return FAR;
    size_t edits = difference <= allowed ? count_edits(wanted, wanted_length, name, length) : FAR;
    if (edits <= allowed)
        return edits;
    return wanted_length >= SHORTEST_PART && strcasestr(name, wanted) ? MOST_EDITS + difference : FAR;
}

void rt_suggestions_offer(struct rt_suggestions *suggestions, const char *name)
{
    struct rt_suggestion *best = suggestions->best;
    size_t distance = distance_of(suggestions->wanted, name), place = 0;
    if (distance == FAR)
        return;
    for (; place < suggestions->count && best[place].distance <= distance; place++)
        if (strcmp(best[place].name, name) == 0)
            return;
    if (place == RT_SUGGESTIONS)
        return;
    suggestions->count += suggestions->count < RT_SUGGESTIONS;
    memmove(&best[place + 1], &best[place], (suggestions->count - 1 - place) * sizeof *best);
    best[place].distance = distance;
    stpcpy(best[place].name, name);
}

struct rt_name_list rt_suggestions_list(const struct rt_suggestions *suggestions)
{
    struct rt_name_list list = { 0 };
    for (size_t i = 0; i < suggestions->count; i++)
        rt_name_list_add(&list, "%s", suggestions->best[i].name);
    return list;
}
