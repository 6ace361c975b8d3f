#include "image/candidates.h"

#include "base/error.h"
#include "base/util.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <zlib.h>

static bool has_debug_data(const struct rt_elf *elf)
{
    return rt_elf_section(elf, ".symtab") || rt_elf_section(elf, ".debug_info") ||
           rt_elf_section(elf, ".zdebug_info") || rt_elf_section(elf, ".debug_str");
}

static enum retread_status check(const struct rt_search *search, struct retread_section *file,
                                 struct retread_error *error)
{
    RT_AUTO_ELF struct rt_elf elf = { 0 };
    const char *name = retread_section_name(file);

    if (!search->id.size && !search->needs_debug_data)
        return RETREAD_OK;
    enum retread_status status = rt_elf_open(&elf, file, error);
    if (status != RETREAD_OK && status != RETREAD_ERR_FORMAT)
        return status;
    if (search->needs_debug_data && !has_debug_data(&elf))
        return rt_fail(error, RETREAD_ERR_NOT_FOUND, "%s has no debug data", name);
    if (rt_build_id_matches(&search->id, &elf.build_id))
        return RETREAD_OK;
    if (search->crc ? crc32_z(0, elf.bytes, elf.size) == *search->crc : !search->id.size)
        return RETREAD_OK;

    struct rt_build_id_text actual = rt_build_id_text(&elf.build_id), wanted = rt_build_id_text(&search->id);
    return rt_fail(error, RETREAD_ERR_MISMATCH,
                   "%s has %s%s, but the recording needs %s: put the recorded version under --symfs, or add "
                   "it with `perf buildid-cache --add`",
                   name, elf.build_id.size ? "build id " : "no build id", actual.hex, wanted.hex);
}

static void note_failure(struct rt_search *search, const struct retread_error *error)
{
    rt_finder_note(search->finder, error->code);
    if (error->code != RETREAD_ERR_NOT_FOUND && search->refusal.code == RETREAD_OK)
        search->refusal = *error;
}

void rt_search_try_section(struct rt_search *search, struct retread_section *file)
{
    struct retread_error error;
    if (!search->found && file) {
        if (check(search, file, &error) == RETREAD_OK)
            search->found = RT_TAKE(file);
        else
            note_failure(search, &error);
    }
    retread_section_release(file);
}

void rt_search_try_path(struct rt_search *search, const char *format, ...)
{
    if (search->found || search->finder->is_sealed)
        return;
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= PATH_MAX)
        return;

    struct retread_section_options options = { .size = sizeof options, .cache = search->finder->sections };
    struct retread_section *file;
    struct retread_error error;
    if (retread_section_open(path, &options, &file, &error) == RETREAD_OK)
        rt_search_try_section(search, file);
    else
        note_failure(search, &error);
}

void rt_search_try_callback(struct rt_search *search, enum retread_file_role role, const char *path)
{
    const struct rt_finder *finder = search->finder;
    if (search->found || !finder->find)
        return;
    struct retread_section *file = NULL;
    struct retread_error error;
    rt_describe(&error, RETREAD_ERR_IO, RETREAD_NO_POSITION, "the search for %s failed", path);
    error.code =
        finder->find(finder->find_context, role, path, search->id.bytes, search->id.size, &file, &error);
    if (error.code == RETREAD_OK)
        rt_search_try_section(search, file);
    else
        note_failure(search, &error);
}

void rt_search_try_id(struct rt_search *search, const char *root, const char *folder, const char *suffix)
{
    /* An id may be filed with or without its padding. These are the sizes that linkers make. */
    static const size_t unpadded_sizes[] = { 16, 8 };
    if (!root || !search->id.size)
        return;
    struct rt_build_id_text text = rt_build_id_text(&search->id);
    rt_search_try_path(search, "%s%s/.build-id/%.2s/%s%s", root, folder, text.hex, text.hex + 2, suffix);

    for (size_t i = 0; i < RT_COUNT(unpadded_sizes); i++) {
        struct rt_build_id shorter = rt_build_id_of(search->id.bytes, unpadded_sizes[i]);
        if (shorter.size < search->id.size && rt_build_id_matches(&search->id, &shorter))
            rt_search_try_path(search, "%s%s/.build-id/%.2s/%.*s%s", root, folder, text.hex,
                               (int)shorter.size * 2 - 2, text.hex + 2, suffix);
    }
}

void rt_search_try_caches(struct rt_search *search, const char *suffix)
{
    rt_search_try_id(search, search->finder->build_id_cache, "", suffix);
    rt_search_try_id(search, search->finder->symfs, "/.debug", suffix);
}
