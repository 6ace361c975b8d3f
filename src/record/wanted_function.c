#include "record/wanted_function.h"

#include <retread/image.h>

#include "base/error.h"

#include <stdio.h>

static enum retread_status parse_with_colon(struct rt_wanted_function *function, struct retread_error *error)
{
    RT_AUTO_FREE char *text = malloc(strlen(function->text) + sizeof ": ");

    if (!text)
        return rt_fail_memory(error);
    stpcpy(stpcpy(text, ": "), function->text);
    retread_probe_destroy(RT_TAKE(function->probe));
    function->is_in_any_file = true;
    return retread_probe_parse(text, &function->probe, error);
}

enum retread_status rt_wanted_function_parse(const char *text, struct rt_wanted_function *function,
                                             struct retread_error *error)
{
    struct retread_error cause;

    *function = (struct rt_wanted_function){ text };
    enum retread_status status = retread_probe_parse(text, &function->probe, &cause);
    if (status != RETREAD_ERR_MEMORY && (status || rt_probe_is_kernel(function->probe)))
        status = parse_with_colon(function, &cause);
    if (status == RETREAD_ERR_MEMORY)
        return rt_fail_memory(error);
    if (status || !rt_probe_is_user(function->probe) ||
        (function->probe->symbol && function->probe->number) ||
        (!function->probe->symbol && function->is_in_any_file) ||
        (function->probe->file && function->is_in_any_file))
        return rt_fail(error, RETREAD_ERR_ARGUMENT,
                       "'%.200s' names no function: write FUNCTION, or FILE:FUNCTION, with no offset", text);
    return RETREAD_OK;
}

void rt_wanted_function_release(struct rt_wanted_function *function)
{
    retread_probe_destroy(RT_TAKE(function->probe));
}

bool rt_wanted_function_may_be_in(const struct rt_wanted_function *function, const char *path,
                                  const char *program)
{
    if (function->is_in_any_file)
        return true;
    return function->probe->file ? rt_probe_names_file(function->probe, path) : !strcmp(path, program);
}

bool rt_wanted_function_find(struct rt_wanted_function *function, struct retread_binary *binary,
                             struct rt_probe_sites *sites)
{
    struct retread_error miss;
    enum retread_status status = rt_probe_sites(function->probe, binary, sites, &miss);

    function->was_found |= status == RETREAD_OK;
    if (status &&
        (!function->is_in_any_file || status == RETREAD_ERR_UNSUPPORTED || status == RETREAD_ERR_LIMIT))
        function->miss = miss;
    return status == RETREAD_OK;
}

static enum retread_status check_in(const struct rt_wanted_function *function, struct retread_image *image,
                                    const char *file, const char *name, struct retread_error *error)
{
    struct retread_section *section;
    struct retread_binary *binary;
    struct rt_probe_sites sites;

    RT_TRY(retread_section_open(file, NULL, &section, error));
    enum retread_status status = retread_image_add_binary(image, name, section, &binary, error);
    retread_section_release(section);
    return status ?: rt_probe_sites(function->probe, binary, &sites, error);
}

enum retread_status rt_wanted_function_check(const struct rt_wanted_function *function, const char *program,
                                             const char *program_path, struct retread_error *error)
{
    bool is_in_program = rt_wanted_function_may_be_in(function, program_path, program_path);
    struct retread_image *image;
    char path[PATH_MAX];

    /* A file that is not to be found yet may still be built or loaded later. */
    if (function->is_in_any_file || (!is_in_program && rt_probe_find_file(function->probe->file, path, NULL)))
        return RETREAD_OK;
    RT_TRY(retread_image_create(NULL, &image, error));
    enum retread_status status =
        check_in(function, image, is_in_program ? program : path, is_in_program ? program_path : path, error);
    retread_image_destroy(image);
    return status;
}

const char *rt_wanted_function_absence(const struct rt_wanted_function *function)
{
    if (function->miss.code)
        return function->miss.message;
    return function->is_in_any_file
               ? "no file that ran has a function of that name; it may be inlined, or the "
                 "file stripped"
               : "no code ran from such a file";
}
