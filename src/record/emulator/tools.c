#include "record/emulator/tools.h"

#include "base/error.h"
#include "record/process.h"

#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>

#define PLUGIN "retread/qemu-plugin.so"

static bool plugin_is_in(const char *folder, const char *relative, char path[static PATH_MAX])
{
    char candidate[2 * PATH_MAX];
    snprintf(candidate, sizeof candidate, "%s/%s/" PLUGIN, folder, relative);
    return realpath(candidate, path);
}

static bool plugin_is_near(const char *file, char path[static PATH_MAX])
{
    char resolved[PATH_MAX];
    if (!realpath(file, resolved))
        return false;
    const char *folder = dirname(resolved);
    return plugin_is_in(folder, ".", path) || plugin_is_in(folder, "../lib", path) ||
           plugin_is_in(folder, RT_LIBRARIES_FROM_COMMAND, path);
}

/* A program with the static library has only the last two to go by. */
static bool find_plugin(char path[static PATH_MAX])
{
    Dl_info library;
    char command[PATH_MAX];
    bool shared = dladdr(PLUGIN, &library) && strstr(library.dli_fname, ".so");
    return (shared && plugin_is_near(library.dli_fname, path)) || plugin_is_near("/proc/self/exe", path) ||
           plugin_is_in(RT_LIBRARIES, ".", path) ||
           (rt_find_program("retread", command) && plugin_is_near(command, path));
}

enum retread_status rt_find_emulator(struct rt_area_setup *setup, struct retread_error *error)
{
    char path[PATH_MAX];
    if (!rt_find_program("qemu-x86_64", path) || !realpath(path, setup->emulator))
        return rt_fail(error, RETREAD_ERR_TOOL,
                       "QEMU's qemu-x86_64 is not in PATH; install qemu-user (not qemu-user-static, which "
                       "takes no plugins)");
    if (!find_plugin(setup->plugin))
        return rt_fail(error, RETREAD_ERR_TOOL,
                       "retread's plugin for QEMU is missing; install it as " RT_LIBRARIES "/" PLUGIN
                       ", or keep retread's bin folder beside its lib folder, and in PATH");
    return RETREAD_OK;
}

enum retread_status rt_fail_emulator_version(const char *emulator, struct retread_error *error)
{
    char version[200];
    rt_program_version(emulator, version, sizeof version);
    return rt_fail(error, RETREAD_ERR_TOOL,
                   "%s (%s) does not take retread's plugin; put QEMU 7.2 to 8.2 first in PATH, built with "
                   "plugins (their interface version 1), such as Debian 12's qemu-user",
                   emulator, *version ? version : "no version");
}

enum retread_status rt_check_emulator(struct retread_error *finding)
{
    struct rt_area_setup setup;
    char version[200];

    RT_TRY(rt_find_emulator(&setup, finding));
    rt_program_version(setup.emulator, version, sizeof version);
    const char *number = strstr(version, "version ");
    long major = number ? strtol(number + strlen("version "), NULL, 10) : 0;
    if (major < 7 || major > 8)
        return rt_fail_emulator_version(setup.emulator, finding);
    return rt_fail(finding, RETREAD_OK, "%s (%s)", version, setup.emulator);
}
