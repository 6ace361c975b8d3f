/* The modules that a user names with --module, and telling a program from its libraries. */
#ifndef RT_VIEWS_MODULES_MODULES_H
#define RT_VIEWS_MODULES_MODULES_H

#include "base/error.h"
#include "base/text.h"
#include "symbolize/functions.h"

/* A module is named by its path, or by the last part of that. */
static inline bool rt_module_is_called(const char *path, const char *name)
{
    return !strcmp(path, name) || !strcmp(rt_module_name(path), name);
}

static inline enum retread_status rt_fail_no_module(struct retread_error *error, const char *name)
{
    return rt_fail(
        error, RETREAD_ERR_NOT_FOUND,
        "no code ran in a module called '%s'; 'retread profile --flat --by module' lists those that ran",
        name);
}

/* By its name: "libc.so.6" or "plugin.so". */
static inline bool rt_module_is_library(const char *path)
{
    for (const char *suffix = rt_module_name(path); (suffix = strstr(suffix, ".so")); suffix++)
        if (!suffix[strlen(".so")] || suffix[strlen(".so")] == '.')
            return true;
    return false;
}

/* Neither a library, nor the kernel, nor generated code. */
static inline bool rt_module_is_program(const char *path)
{
    const char *name = rt_module_name(path), *ending = strrchr(name, '.') ?: "";

    return *name != '[' && !rt_starts_with(path, "//") && !rt_module_is_library(path) &&
           strcmp(ending, ".map") != 0 && strcmp(ending, ".dump") != 0 && strcmp(ending, ".ko") != 0;
}

#endif
