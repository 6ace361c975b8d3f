#include "base/reader.h"
#include "base/util.h"
#include "image/candidates.h"

#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <errno.h>

/* The client is loaded only when it is needed, as elfutils does: its libraries take milliseconds to start. */
static void try_debuginfod(struct rt_search *search)
{
    if (search->found || !search->id.size || !search->finder->use_debuginfod)
        return;
    void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NODELETE);
    if (!library)
        return;
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    int (*find)(void *, const unsigned char *, int, char **) = dlsym(library, "debuginfod_find_debuginfo");
    void (*end)(void *) = dlsym(library, "debuginfod_end");

    void *client = begin && find && end ? begin() : NULL;
    if (client) {
        RT_AUTO_FREE char *path = NULL;
        RT_AUTO_CLOSE int fd = find(client, search->id.bytes, search->id.size, &path);
        if (fd >= 0)
            rt_search_try_path(search, "%s", path);
        end(client);
    }
    dlclose(library);
}

static void try_build_id(struct rt_search *search)
{
    rt_search_try_id(search, search->finder->symfs, RT_DEBUG_ROOT, ".debug");
    rt_search_try_id(search, "", RT_DEBUG_ROOT, ".debug");
    rt_search_try_caches(search, "/debug");
}

static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 - path : 0;
}

static void try_link_under(struct rt_search *search, const char *root, const char *path, const char *link)
{
    int folder = folder_length(path);
    rt_search_try_path(search, "%s%.*s%s", root, folder, path, link);
    rt_search_try_path(search, "%s%.*s.debug/%s", root, folder, path, link);
    rt_search_try_path(search, "%s%s/%.*s%s", root, RT_DEBUG_ROOT, folder, path, link);
}

/* Free it. NULL if the file has no path. */
static char *real_path_of(const struct rt_finder *finder, const struct rt_elf *elf)
{
    char *path = realpath(retread_section_name(elf->file), NULL);
    if (!path && errno == ENOMEM)
        rt_finder_note(finder, RETREAD_ERR_MEMORY);
    return path;
}

static void try_debug_link(struct rt_search *search, const char *path, const struct rt_elf *code)
{
    GElf_Word crc;
    const char *link = search->found ? NULL : dwelf_elf_gnu_debuglink(code->handle, &crc);
    if (!link)
        return;
    search->crc = &crc;
    if (search->finder->symfs)
        try_link_under(search, search->finder->symfs, path, link);
    try_link_under(search, "", path, link);

    RT_AUTO_FREE char *target = real_path_of(search->finder, code);
    if (target)
        try_link_under(search, "", target, link);
    search->crc = NULL;
}

struct retread_section *rt_find_debug_file(const struct rt_finder *finder, const char *path,
                                           const struct rt_elf *code)
{
    struct rt_search search = { .finder = finder, .id = code->build_id, .needs_debug_data = true };
    rt_search_try_callback(&search, RETREAD_FILE_DEBUG, path);
    try_build_id(&search);
    try_debug_link(&search, path, code);
    /* perf may have kept the binary from before it was stripped. */
    if (!rt_elf_section(code, ".symtab"))
        rt_search_try_caches(&search, "/elf");
    try_debuginfod(&search);
    return search.found;
}

struct retread_section *rt_find_shared_debug_file(const struct rt_finder *finder, const struct rt_elf *user,
                                                  struct rt_shared_debug_link *found)
{
    /* The section holds a path, and then a build id. */
    const struct rt_elf_section *section = rt_elf_section(user, ".gnu_debugaltlink");
    struct rt_reader reader =
        rt_reader_of(section ? section->bytes : NULL, section ? section->header.sh_size : 0);
    const char *link = rt_read_string(&reader);

    if (!link || !rt_reader_left(&reader))
        return NULL;
    *found = (struct rt_shared_debug_link){ link, rt_build_id_of(reader.bytes + reader.position,
                                                                 rt_reader_left(&reader)) };

    struct rt_search search = { .finder = finder, .id = found->id, .needs_debug_data = true };
    RT_AUTO_FREE char *user_path = real_path_of(finder, user);

    rt_search_try_callback(&search, RETREAD_FILE_DEBUG, link);
    try_build_id(&search);
    if (link[0] == '/' && finder->symfs)
        rt_search_try_path(&search, "%s%s", finder->symfs, link);
    if (link[0] == '/')
        rt_search_try_path(&search, "%s", link);
    else if (user_path)
        rt_search_try_path(&search, "%.*s%s", folder_length(user_path), user_path, link);
    try_debuginfod(&search);
    return search.found;
}

struct retread_section *rt_find_split_file(const struct rt_finder *finder, const char *path,
                                           const struct rt_elf *user, unsigned place)
{
    enum { BY_CALLBACK, UNDER_SYMFS, AT_PATH, BESIDE_USER };
    struct rt_search search = { .finder = finder };
    RT_AUTO_FREE char *user_path = place == BESIDE_USER ? real_path_of(finder, user) : NULL;

    if (place == BY_CALLBACK)
        rt_search_try_callback(&search, RETREAD_FILE_DEBUG, path);
    else if (place == UNDER_SYMFS && finder->symfs)
        rt_search_try_path(&search, "%s/%s", finder->symfs, path);
    else if (place == AT_PATH)
        rt_search_try_path(&search, "%s", path);
    else if (user_path)
        rt_search_try_path(&search, "%.*s%s", folder_length(user_path), user_path,
                           path + folder_length(path));
    return search.found;
}
