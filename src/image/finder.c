#include "base/error.h"
#include "base/text.h"
#include "base/util.h"
#include "image/candidates.h"

#include <elf.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/stat.h>

enum { DEFAULT_MEMORY_LIMIT = 256 << 20 };

static const char deleted_suffix[] = " (deleted)";

static const char *setting(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

/* Leaves *joined NULL if there is no folder. */
static bool join_folder(char **joined, const char *folder, const char *rest)
{
    if (!folder || !*folder)
        return true;
    int length = strlen(folder);
    while (length && folder[length - 1] == '/')
        length--;
    if (asprintf(joined, "%.*s%s", length, folder, rest) < 0)
        *joined = NULL;
    return *joined;
}

enum retread_status rt_finder_init(struct rt_finder *finder, const struct retread_image_options *options,
                                   struct retread_error *error)
{
    *finder = (struct rt_finder){ .use_debuginfod = setting("DEBUGINFOD_URLS"),
                                  .find = options->find,
                                  .find_context = options->find_context };
    const char *cache = options->build_id_cache ? options->build_id_cache : setting("PERF_BUILDID_DIR");
    if (!join_folder(&finder->symfs, options->symfs, "") ||
        !join_folder(&finder->build_id_cache, cache ? cache : setting("HOME"), cache ? "" : "/.debug"))
        return rt_fail_memory(error);
    uint64_t limit = options->memory_limit ? options->memory_limit : DEFAULT_MEMORY_LIMIT;
    return retread_section_cache_create(limit, &finder->sections, error);
}

void rt_finder_release(struct rt_finder *finder)
{
    free(finder->symfs);
    free(finder->build_id_cache);
    retread_section_cache_destroy(finder->sections);
}

bool rt_is_anonymous(const char *path)
{
    static const char *const prefixes[] = { "//anon", "[anon",          "[heap]",  "[stack",
                                            "/SYSV",  "/anon_hugepage", "/memfd:", "/dev/zero" };
    for (size_t i = 0; i < RT_COUNT(prefixes); i++)
        if (rt_starts_with(path, prefixes[i]))
            return true;
    return !*path;
}

bool rt_is_kernel_module(const char *path)
{
    const char *name = basename(path), *last = strrchr(name, '.');

    return last && (strcmp(last, ".ko") == 0 || (last - name >= 3 && rt_starts_with(last - 3, ".ko.")));
}

bool rt_is_vdso(const char *path)
{
    return rt_starts_with(path, "[vdso");
}

static size_t length_without_deleted(const char *path)
{
    size_t length = strlen(path), suffix = strlen(deleted_suffix);
    return length > suffix && strcmp(path + length - suffix, deleted_suffix) == 0 ? length - suffix : length;
}

enum retread_status rt_open_own_vdso(struct retread_section **file)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!header)
        return RETREAD_ERR_NOT_FOUND;
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    return retread_section_open_memory(header, size, NULL, "this kernel's [vdso]", file, NULL);
}

static void try_own_vdso(struct rt_search *search)
{
    struct retread_section *file;
    if ((search->id.size || search->finder->has_own_vdso) &&
        rt_finder_note(search->finder, rt_open_own_vdso(&file)) == RETREAD_OK)
        rt_search_try_section(search, file);
}

/* Distributions ship the whole vmlinux as the kernel's debug file. */
static void try_vmlinux(struct rt_search *search)
{
    const char *symfs = search->finder->symfs;
    if (symfs) {
        rt_search_try_path(search, "%s/vmlinux", symfs);
        rt_search_try_path(search, "%s/boot/vmlinux", symfs);
    }
    rt_search_try_id(search, symfs, RT_DEBUG_ROOT, ".debug");
    rt_search_try_id(search, "", RT_DEBUG_ROOT, ".debug");
}

/* Without a build id, only its time shows that a program was built again. A JIT's files are no ELF files. */
static void refuse_if_rebuilt(struct rt_search *search)
{
    struct timespec recorded = search->finder->recorded_at;
    const char *name = retread_section_name(search->found);
    char magic[SELFMAG];
    struct stat file;
    size_t size;

    if (!recorded.tv_sec || stat(name, &file) ||
        (RT_ORDER(file.st_mtim.tv_sec, recorded.tv_sec)
             ?: RT_ORDER(file.st_mtim.tv_nsec, recorded.tv_nsec)) <= 0 ||
        rt_finder_note(search->finder,
                       retread_section_read(search->found, 0, magic, sizeof magic, &size, NULL)) ||
        size < sizeof magic || memcmp(magic, ELFMAG, sizeof magic) != 0)
        return;
    rt_describe(
        &search->refusal, RETREAD_ERR_MISMATCH, RETREAD_NO_POSITION,
        "%s is newer than the recording, which has no build id to check it by: record again, or put the "
        "recorded version under --symfs; if it is that version, give --symfs /",
        name);
    retread_section_release(RT_TAKE(search->found));
}

static void try_recorded_path(struct rt_search *search, const char *path)
{
    const char *symfs = search->finder->symfs;
    /* What has the name of a deleted file now is another file, unless its build id says otherwise. */
    int length = search->id.size ? length_without_deleted(path) : strlen(path);

    if (symfs)
        rt_search_try_path(search, "%s%s%.*s", symfs, path[0] == '/' ? "" : "/", length, path);
    /* Under --symfs, this machine's own file is trusted only by its build id. */
    if (search->found || path[0] == '[' || (symfs && !search->id.size))
        return;
    rt_search_try_path(search, "%.*s", length, path);
    if (search->found && !search->id.size)
        refuse_if_rebuilt(search);
}

static enum retread_status explain_absence(const struct rt_search *search, const char *path,
                                           struct retread_error *error)
{
    const char *symfs = search->finder->symfs;
    struct rt_build_id_text id = rt_build_id_text(&search->id);
    const char *id_label = search->id.size ? " with build id " : "";

    if (rt_is_anonymous(path))
        return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                       "%s is memory that no file holds, probably JIT code: have the runtime write a jitdump "
                       "file while recording (a perf map gives only names)",
                       *path ? path : "the mapping");
    if (rt_is_vdso(path) && !search->id.size)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                       "the recorded %s has no build id: run `retread pack` on the recording machine, or "
                       "record with `perf record --buildid-all`, to a file and without -z",
                       path);
    if (rt_is_vdso(path))
        return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                       "the recorded %s%s%s was not found: copy perf's build-id cache (~/.debug) from the "
                       "recording machine, with `perf archive`",
                       path, id_label, id.hex);
    if (strcmp(path, RT_KERNEL_PATH) == 0)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                       "no vmlinux%s%s was found: record with `perf record --kcore`, or give --vmlinux",
                       id_label, id.hex);
    if (path[0] == '[')
        return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                       "%s is code that the kernel provides, and the recording has no copy of it", path);
    if (search->finder->is_sealed)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                       "%s%s%s is not in the bundle: pack again where it exists, or give a copy with --symfs",
                       path, id_label, id.hex);
    if (length_without_deleted(path) < strlen(path) && !search->id.size)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                       "%s was deleted while it ran: put a copy of it, with this name, under --symfs", path);
    return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                   "%s%s%s was not found%s%s: copy it from the recording machine, and name the root of the "
                   "copy with --symfs",
                   path, id_label, id.hex, symfs ? " under " : "", symfs ? symfs : "");
}

enum retread_status rt_find_code(const struct rt_finder *finder, const char *path,
                                 const struct rt_build_id *id, struct retread_section **file,
                                 struct retread_error *error)
{
    struct rt_search search = { .finder = finder, .id = *id };

    rt_search_try_callback(&search, RETREAD_FILE_CODE, path);
    /* A callback that fails, and does not merely lack the file, ends the search. */
    bool go_on = search.refusal.code == RETREAD_OK || search.refusal.code == RETREAD_ERR_MISMATCH;
    if (go_on && !rt_is_anonymous(path))
        try_recorded_path(&search, path);

    /* The caches hold files or folders, so a candidate of the wrong type there is nothing to report. */
    struct retread_error refusal = search.refusal;
    if (go_on) {
        rt_search_try_caches(&search, rt_is_vdso(path) ? "/vdso" : "/elf");
        rt_search_try_caches(&search, "");
        if (rt_is_vdso(path))
            try_own_vdso(&search);
        if (strcmp(path, RT_KERNEL_PATH) == 0)
            try_vmlinux(&search);
    }

    *file = search.found;
    if (search.found)
        return RETREAD_OK;
    if (refusal.code == RETREAD_OK && search.refusal.code != RETREAD_ERR_FORMAT && !rt_is_vdso(path))
        refusal = search.refusal;
    if (refusal.code != RETREAD_OK)
        return rt_fail(error, refusal.code, "%s", refusal.message);
    return explain_absence(&search, path, error);
}
