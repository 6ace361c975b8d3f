#include "views/report/names.h"

#include "base/lock.h"

void rt_report_names_release(struct rt_report_names *names)
{
    rt_interner_release(&names->texts);
    rt_interner_release(&names->modules);
    rt_interner_release(&names->identities);
    RT_RELEASE(&names->functions);
}

bool rt_report_name(struct rt_report_names *names, const char *name, const char *identity, const char *path,
                    struct retread_binary *binary, uint32_t *number)
{
    RT_LOCK(&names->lock);
    uint32_t key[2];

    if (!RT_RESERVE(&names->functions, names->functions.count + 1) ||
        !(name = rt_intern_text(&names->texts, name, strlen(name))) ||
        !rt_intern(&names->modules, path, strlen(path), &key[0]) ||
        !rt_intern(&names->texts, identity, strlen(identity), &key[1]) ||
        !rt_intern(&names->identities, key, sizeof key, number))
        return false;
    struct rt_named_function *function = &names->functions.items[*number];
    if (*number == names->functions.count) {
        *function = (struct rt_named_function){ name, key[0] };
        names->functions.count++;
    }
    function->binary = function->binary ?: binary;
    return true;
}

bool rt_report_name_function(struct rt_report_names *names, const struct retread_function *function,
                             uint32_t *number)
{
    const char *path = function->binary ? retread_binary_path(function->binary) : RT_UNKNOWN_NAME;
    const char *identity = ((const struct rt_function *)function)->unique_name;

    return rt_report_name(names, function->name, identity, path, function->binary, number);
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
