/* Gives each function one number, which holds across the passes and the answers of a report. */
#ifndef RT_VIEWS_REPORT_NAMES_H
#define RT_VIEWS_REPORT_NAMES_H

#include "symbolize/functions.h"
#include "views/report/output.h"

#include <pthread.h>

struct rt_named_function {
    const char *name;
    uint32_t module;
    struct retread_binary *binary; /* NULL if it is not known */
};

/* Any thread may use it. */
struct rt_report_names {
    pthread_mutex_t lock;
    struct rt_interner texts, modules, identities;
    RT_ARRAY(struct rt_named_function) functions;
};

#define RT_REPORT_NAMES_EMPTY ((struct rt_report_names){ PTHREAD_MUTEX_INITIALIZER })
void rt_report_names_release(struct rt_report_names *names);

/* False when memory runs out, here and below. */
bool rt_report_name_function(struct rt_report_names *names, const struct retread_function *function,
                             uint32_t *number);

/* Remembers the numbers of a flow's functions, for one thread. Zero it and set `names`. */
struct rt_function_numbers {
    struct rt_report_names *names;
    RT_ARRAY(uint32_t) by_id; /* a number + 1, or 0 */
};

bool rt_function_number_add(struct rt_function_numbers *numbers, struct rt_functions *functions, uint32_t id);

typedef RT_ARRAY(bool) rt_function_set; /* by id */

static inline bool rt_function_set_add(rt_function_set *set, uint32_t id)
{
    return RT_EXTEND(set, (size_t)id + 1) && (set->items[id] = true);
}

/* In order of name, since ids depend on which worker met a function first. */
bool rt_function_numbers_add_all(struct rt_function_numbers *numbers, struct rt_functions *functions,
                                 const rt_function_set *set);

/* Turns an id into a number. */
static inline bool rt_function_number(struct rt_function_numbers *numbers, struct rt_functions *functions,
                                      uint32_t *id)
{
    bool is_known = *id < numbers->by_id.count && numbers->by_id.items[*id];
    if (!is_known && !rt_function_number_add(numbers, functions, *id))
        return false;
    *id = numbers->by_id.items[*id] - 1;
    return true;
}

size_t rt_report_names_count(struct rt_report_names *names);
struct retread_binary *rt_report_names_binary(struct rt_report_names *names, uint32_t number);

/* Writes "functions", from the number `first` on, and "modules". */
void rt_report_names_write(struct rt_report_names *names, size_t first, struct rt_report_output *output);

#endif
