#include "views/report/names.h"

#include "base/lock.h"

void rt_report_names_release(struct rt_report_names *names)
{
    rt_interner_release(&names->texts);
    rt_interner_release(&names->modules);
    rt_interner_release(&names->identities);
    RT_RELEASE(&names->functions);
}

static const char *path_of(const struct retread_function *function)
{
    return function->binary ? retread_binary_path(function->binary) : RT_UNKNOWN_NAME;
}

/* It tells a function from the others of its module. */
static const char *identity_of(const struct retread_function *function)
{
    return ((const struct rt_function *)function)->unique_name;
}

bool rt_report_name_function(struct rt_report_names *names, const struct retread_function *function,
                             uint32_t *number)
{
    RT_LOCK(&names->lock);
    const char *name = rt_intern_text(&names->texts, function->name, strlen(function->name));
    uint32_t key[2];

    if (!name || !RT_RESERVE(&names->functions, names->functions.count + 1) ||
        !rt_intern(&names->modules, path_of(function), strlen(path_of(function)), &key[0]) ||
        !rt_intern(&names->texts, identity_of(function), strlen(identity_of(function)), &key[1]) ||
        !rt_intern(&names->identities, key, sizeof key, number))
        return false;
    if (*number == names->functions.count)
        names->functions.items[names->functions.count++] =
            (struct rt_named_function){ name, key[0], function->binary };
    return true;
}

bool rt_function_number_add(struct rt_function_numbers *numbers, struct rt_functions *functions, uint32_t id)
{
    const struct retread_function *function = rt_function_shown(functions, id);
    uint32_t number;

    if (!function || !RT_EXTEND(&numbers->by_id, (size_t)id + 1) ||
        !rt_report_name_function(numbers->names, function, &number))
        return false;
    numbers->by_id.items[id] = number + 1;
    return true;
}

static int compare_names(const void *left, const void *right)
{
    const struct retread_function *a = *(const struct retread_function *const *)left;
    const struct retread_function *b = *(const struct retread_function *const *)right;
    return strcmp(identity_of(a), identity_of(b)) ?: strcmp(path_of(a), path_of(b));
}

bool rt_function_numbers_add_all(struct rt_function_numbers *numbers, struct rt_functions *functions,
                                 const rt_function_set *set)
{
    RT_ARRAY(const struct retread_function *) added = { 0 };
    bool fits = true;

    for (uint32_t id = 0; fits && id < set->count; id++) {
        if (!set->items[id] || (id < numbers->by_id.count && numbers->by_id.items[id]))
            continue;
        const struct retread_function *function = rt_function_shown(functions, id);
        fits = function && RT_PUSH(&added, function);
    }
    RT_SORT(&added, compare_names);
    RT_EACH (function, &added)
        fits = fits && rt_function_number_add(numbers, functions, (*function)->id);
    RT_RELEASE(&added);
    return fits;
}

size_t rt_report_names_count(struct rt_report_names *names)
{
    RT_LOCK(&names->lock);
    return names->functions.count;
}

struct retread_binary *rt_report_names_binary(struct rt_report_names *names, uint32_t number)
{
    RT_LOCK(&names->lock);
    return names->functions.items[number].binary;
}

void rt_report_names_write(struct rt_report_names *names, size_t first, struct rt_report_output *output)
{
    RT_LOCK(&names->lock);
    struct rt_writer *json = &output->json;
    size_t count = names->functions.count;

    rt_json_begin_object(json, "functions");
    rt_json_unsigned(json, "first", first);
    RT_WRITE_COLUMN(output, "module", i, count - RT_MIN(first, count),
                    names->functions.items[first + i].module);
    rt_json_begin_array(json, "name");
    for (size_t i = first; i < count; i++)
        rt_json_string(json, NULL, names->functions.items[i].name);
    rt_json_end_array(json);
    rt_json_end_object(json);

    rt_json_begin_array(json, "modules");
    for (size_t i = 0; first < count && i < names->modules.keys.count; i++)
        rt_json_string(json, NULL, names->modules.keys.items[i].bytes);
    rt_json_end_array(json);
}
