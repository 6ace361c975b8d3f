#include "views/replay/gdb_files.h"

#include "base/error.h"
#include "base/temporary.h"
#include "base/text.h"
#include "base/writer.h"
#include "image/candidates.h"
#include "image/units.h"

#include "replay_setup.h"

#include <ctype.h>
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/stat.h>

struct exporter {
    struct rt_gdb_files *files;
    struct retread_error *error;
};

/* A path in the folder, which is removed with it. NULL when memory runs out. */
__attribute__((format(printf, 2, 3))) static const char *add_path(struct rt_gdb_files *files,
                                                                  const char *format, ...)
{
    RT_AUTO_WRITER struct rt_writer writer = { 0 };
    char name[PATH_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    rt_write_format(&writer, "%s/%s", files->created.items[0], name);

    RT_AUTO_FREE char *path = rt_writer_text(&writer) ? strdup(writer.start) : NULL;
    return path && RT_PUSH(&files->created, path) ? RT_TAKE(path) : NULL;
}

static enum retread_status fail_to_write(const char *path, struct retread_error *error)
{
    return rt_fail_errno(error, "cannot write %s for gdb (TMPDIR chooses the folder)", path);
}

static enum retread_status make_folder(const char *path, struct retread_error *error)
{
    if (!path)
        return rt_fail_memory(error);
    return mkdir(path, 0700) && errno != EEXIST ? fail_to_write(path, error) : RETREAD_OK;
}

/* A file that is there already is the same one. */
static enum retread_status write_file(const char *path, const void *bytes, size_t size,
                                      struct retread_error *error)
{
    if (!path)
        return rt_fail_memory(error);
    FILE *stream = fopen(path, "wxe");
    if (!stream)
        return errno == EEXIST ? RETREAD_OK : fail_to_write(path, error);
    bool is_whole = fwrite(bytes, 1, size, stream) == size;
    return !fclose(stream) && is_whole ? RETREAD_OK : fail_to_write(path, error);
}

/* False for a part of a bundle, and for what exists only in memory. */
static bool is_whole_file(struct retread_section *file, char *real_path)
{
    struct stat status;
    return realpath(retread_section_name(file), real_path) && !stat(real_path, &status) &&
           S_ISREG(status.st_mode) && (uint64_t)status.st_size == retread_section_size(file);
}

static enum retread_status export_file(struct retread_section *file, const char *path,
                                       struct retread_error *error)
{
    char real_path[PATH_MAX];
    const uint8_t *bytes;
    uint64_t size;

    if (path && is_whole_file(file, real_path))
        return symlink(real_path, path) && errno != EEXIST ? fail_to_write(path, error) : RETREAD_OK;
    RT_TRY(retread_section_map(file, &bytes, &size, error));
    enum retread_status status = write_file(path, bytes, size, error);
    retread_section_unmap(file, NULL);
    return status;
}

/* A recorded name may hold anything. */
struct safe_name {
    char text[NAME_MAX + 1];
};

static struct safe_name safe_name_of(const char *path)
{
    struct safe_name name;

    snprintf(name.text, sizeof name.text, "%s",
             rt_is_vdso(path)  ? "linux-vdso.so.1"
             : *basename(path) ? basename(path)
                               : "_");
    for (char *letter = name.text; *letter; letter++)
        if ((*letter == '.' && letter == name.text) ||
            !(isalnum((uint8_t)*letter) || strchr("+-._", *letter)))
            *letter = '_';
    return name;
}

static enum retread_status export_by_id(struct rt_gdb_files *files, struct retread_section *file,
                                        const struct rt_build_id *id, struct retread_error *error)
{
    struct rt_build_id_text text = rt_build_id_text(id);

    if (id->size < 2 || rt_starts_with(retread_section_name(file), RT_DEBUG_ROOT "/.build-id/"))
        return RETREAD_OK;
    files->has_debug_files = true;
    RT_TRY(make_folder(add_path(files, ".build-id"), error));
    RT_TRY(make_folder(add_path(files, ".build-id/%.2s", text.hex), error));
    return export_file(file, add_path(files, ".build-id/%.2s/%s.debug", text.hex, text.hex + 2), error);
}

/* What dwz has moved out of a file. */
static enum retread_status export_shared_debug_file(struct rt_gdb_files *files,
                                                    const struct retread_binary *binary,
                                                    const struct rt_elf *user, struct retread_error *error)
{
    struct rt_shared_debug_link link;
    struct retread_section *file = rt_find_shared_debug_file(binary->finder, user, &link);
    enum retread_status status = file ? export_by_id(files, file, &link.id, error) : RETREAD_OK;
    retread_section_release(file);
    return status;
}

/* gdb looks for a .dwo or .dwp file by its name in the folders of debug files. */
static enum retread_status export_split_file(void *context, const char *path, struct retread_section *file)
{
    const struct exporter *exporter = context;

    exporter->files->has_debug_files = true;
    return export_file(file, add_path(exporter->files, "%s", safe_name_of(path).text), exporter->error);
}

static bool is_plain_text(const char *path)
{
    while (*path >= ' ' && *path <= '~')
        path++;
    return !*path;
}

/* Under its own name, in a folder of its own, beside the debug file that it may name. */
static enum retread_status export_code(struct rt_gdb_files *files, struct rt_loaded_object *object,
                                       size_t number, const struct rt_elf *debug, struct retread_error *error)
{
    GElf_Word checksum;
    const char *link = debug ? dwelf_elf_gnu_debuglink(object->elf->handle, &checksum) : NULL;

    RT_TRY(make_folder(add_path(files, "%zu", number), error));
    const char *path = add_path(files, "%zu/%s", number, safe_name_of(object->path).text);
    RT_TRY(export_file(object->elf->file, path, error));
    object->path = path;
    if (link && !object->elf->build_id.size)
        RT_TRY(export_file(debug->file, add_path(files, "%zu/%s", number, safe_name_of(link).text), error));
    return rt_visit_split_files(object->binary, export_split_file, &(struct exporter){ files, error }, error);
}

static enum retread_status export_object(struct rt_gdb_files *files, struct rt_loaded_object *object,
                                         size_t number, struct retread_error *error)
{
    const char *name = retread_section_name(object->elf->file);
    const struct rt_elf *debug;
    char real_path[PATH_MAX];

    if (rt_binary_debug_elf(object->binary, &debug, NULL))
        debug = NULL;
    if (*name == '/' && !strcmp(name, object->path) && is_plain_text(name) &&
        is_whole_file(object->elf->file, real_path))
        object->path = name;
    else
        RT_TRY(export_code(files, object, number, debug, error));
    if (debug)
        RT_TRY(export_by_id(files, debug->file, &object->elf->build_id, error));
    return export_shared_debug_file(files, object->binary, debug ?: object->elf, error);
}

enum retread_status rt_gdb_files_write(struct rt_gdb_files *files, struct rt_loaded_objects *objects,
                                       struct retread_error *error)
{
    char parent[PATH_MAX];
    RT_AUTO_FREE char *folder = NULL;

    if (!realpath(rt_temporary_folder(), parent))
        return fail_to_write(rt_temporary_folder(), error);
    if (!RT_RESERVE(&files->created, 1) || asprintf(&folder, "%s/retread-XXXXXX", parent) < 0)
        return rt_fail_memory(error);
    if (!mkdtemp(folder))
        return fail_to_write(folder, error);
    files->created.items[files->created.count++] = RT_TAKE(folder);
    files->script = add_path(files, "setup.py");
    RT_TRY(write_file(files->script, replay_setup, sizeof replay_setup, error));
    RT_EACH (object, &objects->all)
        RT_TRY(export_object(files, *object, object - objects->all.items, error));
    return RETREAD_OK;
}

void rt_gdb_files_remove(struct rt_gdb_files *files)
{
    while (files->created.count) {
        RT_AUTO_FREE char *path = files->created.items[--files->created.count];
        remove(path);
    }
    RT_RELEASE(&files->created);
}
