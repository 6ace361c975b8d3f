/* The lists in messages about names: near matches for an unknown one, and the places of an ambiguous one. */
#ifndef RT_PROBE_SUGGEST_H
#define RT_PROBE_SUGGEST_H

#include <stddef.h>

enum { RT_SUGGESTIONS = 5, RT_LONGEST_SUGGESTION = 120, RT_LIST_SIZE = 640 };

/* Items joined by commas, and "..." for those that do not fit. A zeroed one is empty. */
struct rt_name_list {
    char text[RT_LIST_SIZE];
    size_t count; /* including those that did not fit */
};

void rt_name_list_add(struct rt_name_list *list, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The names so far that are nearest to the wanted one, the best first. */
struct rt_suggestions {
    const char *wanted;
    size_t count;
    struct rt_suggestion {
        size_t distance;
        char name[RT_LONGEST_SUGGESTION + 1];
    } best[RT_SUGGESTIONS];
};

void rt_suggestions_offer(struct rt_suggestions *suggestions, const char *name);
struct rt_name_list rt_suggestions_list(const struct rt_suggestions *suggestions);

#endif
