/* Which file the FILE of a user location means. */
#include "base/error.h"
#include "probe/user.h"

#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

bool rt_is_same_file(const char *path, const char *other)
{
    struct stat first, second;
    return stat(path, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool rt_probe_names_file(const struct retread_probe *probe, const char *path)
{
    const char *name = basename(path);
    size_t length = strlen(probe->file);
    char beside[PATH_MAX];

    if (rt_is_same_file(probe->file, path))
        return true;
    if (strchr(probe->file, '/'))
        return false;
    if (strncmp(name, probe->file, length) == 0 &&
        (!name[length] || (name[length] == '.' && strstr(name, ".so"))))
        return true;
    /* A link beside it, as python3 is to python3.11. */
    return snprintf(beside, sizeof beside, "%.*s%s", (int)(name - path), path, probe->file) < PATH_MAX &&
           rt_is_same_file(beside, path);
}

static bool is_elf(const char *path)
{
    char magic[4];
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    bool matches = fread(magic, sizeof magic, 1, file) == 1 && memcmp(magic, "\177ELF", sizeof magic) == 0;
    fclose(file);
    return matches;
}

static bool find_by_pattern(const char *pattern, char path[PATH_MAX])
{
    glob_t matches = { 0 };
    bool found = false;
    if (glob(pattern, 0, NULL, &matches) == 0)
        for (size_t i = 0; !found && i < matches.gl_pathc; i++)
            found = is_elf(matches.gl_pathv[i]) && realpath(matches.gl_pathv[i], path);
    globfree(&matches);
    return found;
}

/* `folders` is a list like $PATH, or NULL. */
static bool find_in(const char *folders, const char *file, const char *ending, char path[PATH_MAX])
{
    while (folders && *folders) {
        char pattern[PATH_MAX];
        int length = (int)strcspn(folders, ":");
        if (snprintf(pattern, sizeof pattern, "%.*s/%s%s", length, folders, file, ending) < PATH_MAX &&
            find_by_pattern(pattern, path))
            return true;
        folders += length + (folders[length] == ':');
    }
    return false;
}

enum retread_status rt_probe_find_file(const char *file, char path[PATH_MAX], struct retread_error *error)
{
    static const char system_folders[] = "/usr/local/lib:/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:"
                                         "/lib64:/usr/lib64:/lib:/usr/lib";
    const char *const endings[] = { "", strstr(file, ".so") ? ".*" : ".so*" };

    if (strchr(file, '/'))
        return realpath(file, path) ? RETREAD_OK : rt_fail_errno(error, "cannot find %s", file);
    if ((is_elf(file) && realpath(file, path)) || find_in(getenv("PATH"), file, "", path))
        return RETREAD_OK;
    for (size_t i = 0; i < RT_COUNT(endings); i++)
        if (find_in(getenv("LD_LIBRARY_PATH"), file, endings[i], path) ||
            find_in(system_folders, file, endings[i], path))
            return RETREAD_OK;
    return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                   "there is no ELF file '%s' here, on PATH or among the libraries: give its path", file);
}
