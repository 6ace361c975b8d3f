/* The files of a compilation, from their first byte to the disk. */
#include <retread/output.h>

#include "base/error.h"
#include "base/util.h"
#include "ptt/compiler.h"

#include <errno.h>
#include <stdarg.h>

const char *rt_ptt_name(struct rt_compiler *compiler, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    char *name = rt_arena_alloc(&compiler->result->names, compiler->stem.length + length + 1);
    if (!name) {
        rt_scan_fail_memory(&compiler->scanner);
        return NULL;
    }
    va_start(arguments, format);
    vsnprintf(mempcpy(name, compiler->stem.start, compiler->stem.length), length + 1, format, arguments);
    va_end(arguments);
    return name;
}

struct rt_ptt_file *rt_ptt_add_file(struct rt_compiler *compiler, enum retread_compiled_kind kind,
                                    const char *name)
{
    struct retread_compilation *result = compiler->result;
    if (result->file_count == RT_PTT_MOST_FILES)
        rt_scan_fail(&compiler->scanner, compiler->scanner.at, "a source may make at most %d files: split it",
                     RT_PTT_MOST_FILES);
    if (!name || compiler->scanner.status)
        return NULL;

    struct rt_ptt_file *file = &result->files[result->file_count++];
    file->view = (struct retread_compiled_file){ .kind = kind, .name = name };
    return file;
}

void rt_ptt_append(struct rt_compiler *compiler, struct rt_ptt_file *file, const void *bytes, size_t size)
{
    if (!size || compiler->scanner.status)
        return;
    if (!RT_RESERVE(&file->content, file->content.count + size)) {
        rt_scan_fail_memory(&compiler->scanner);
        return;
    }
    memcpy(file->content.items + file->content.count, bytes, size);
    file->content.count += size;
}

enum retread_status rt_ptt_read(struct rt_ptt_file *file, int fd, const char *name,
                                struct retread_error *error)
{
    enum { CHUNK = 1 << 14 };

    for (ssize_t got = 1; got;) {
        if (file->content.count > RT_PTT_LARGEST_FILE)
            return rt_fail(error, RETREAD_ERR_LIMIT, "%s is larger than the limit of %d MiB", name,
                           RT_PTT_LARGEST_FILE >> 20);
        if (!RT_RESERVE(&file->content, file->content.count + CHUNK))
            return rt_fail_memory(error);
        got = TEMP_FAILURE_RETRY(read(fd, file->content.items + file->content.count, CHUNK));
        if (got < 0)
            return rt_fail_errno(error, "cannot read %s", name);
        file->content.count += got;
    }
    file->content.items[file->content.count] = '\0';
    return RETREAD_OK;
}

const struct retread_compiled_file *retread_compilation_file(const struct retread_compilation *compilation,
                                                             size_t index)
{
    return compilation && index < compilation->file_count ? &compilation->files[index].view : NULL;
}

/* Writes a file in full, but does not publish it. */
static enum retread_status stage(const struct retread_compilation *compilation,
                                 const struct retread_compiled_file *file, const char *folder,
                                 struct retread_output **output, struct retread_error *error)
{
    char *joined;
    if (asprintf(&joined, "%s/%s", folder, file->name) < 0)
        return rt_fail_memory(error);
    RT_AUTO_FREE char *path = joined;

    struct stat old;
    if (stat(path, &old)) {
        if (errno != ENOENT)
            return rt_fail_errno(error, "cannot write %s", path);
    } else if (old.st_dev == compilation->source.st_dev && old.st_ino == compilation->source.st_ino) {
        return rt_fail(error, RETREAD_ERR_ARGUMENT, "%s would replace its own source: name that NAME.ptt",
                       path);
    }
    RT_TRY(retread_output_open(path, output, error));
    FILE *stream = retread_output_stream(*output);
    if (fwrite(file->bytes, 1, file->size, stream) != file->size || fflush(stream))
        return rt_fail_errno(error, "cannot write %s", path);
    return RETREAD_OK;
}

enum retread_status retread_compilation_write(const struct retread_compilation *compilation,
                                              const char *folder, struct retread_error *error)
{
    RT_REQUIRE(compilation && folder && *folder, error);
    struct retread_output *outputs[RT_PTT_MOST_FILES] = { 0 };
    enum retread_status status = RETREAD_OK;

    for (size_t i = 0; i < compilation->file_count && !status; i++)
        status = stage(compilation, &compilation->files[i].view, folder, &outputs[i], error);
    for (size_t i = 0; i < compilation->file_count; i++) {
        if (status)
            retread_output_discard(outputs[i]);
        else
            status = retread_output_commit(outputs[i], error);
    }
    return status;
}
