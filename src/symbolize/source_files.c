#include "symbolize/source_files.h"

#include "base/text.h"
#include "base/util.h"
#include "image/binary.h"
#include "image/section_private.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>

enum { LARGEST_SOURCE = 64 << 20, LONGEST_LINE = 240, TAB_WIDTH = 8 };

/* Debug information is untrusted and results are passed around, so it must not pull in just any file. */
static bool is_source_name(const char *path)
{
    static const char endings[] =
        " c h cc cpp cxx c++ hh hpp hxx inc inl ipp tcc def s asm rs go zig d f f90 "
        "adb ads m mm ml hs nim pas pyx y l cu swift ";
    const char *dot = strrchr(path, '.');
    char word[16];

    return (dot && snprintf(word, sizeof word, " %s ", dot + 1) < (int)sizeof word &&
            strcasestr(endings, word)) ||
           strstr(path, "/include/c++/");
}

static const char *keep_line(struct rt_arena *arena, const char *line, const char *end)
{
    char text[LONGEST_LINE + TAB_WIDTH];
    size_t length = 0;

    for (; line < end && length < LONGEST_LINE; line++) {
        size_t width = *line == '\t' ? TAB_WIDTH - length % TAB_WIDTH : 1;
        memset(text + length, *line == '\t' || *line == '\f' ? ' ' : *line, width);
        length += width;
    }
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    return rt_arena_text(arena, text, length);
}

static bool split_lines(struct rt_arena *arena, const char *bytes, size_t size, struct rt_source_text *text)
{
    const char *end = bytes + size;
    size_t count = 1;

    for (const char *at = bytes; at < end - 1; at++)
        count += *at == '\n';
    if (!(text->lines = rt_arena_alloc(arena, count * sizeof *text->lines)))
        return false;
    bytes += rt_byte_order_mark_size(bytes, size);
    for (size_t i = 0; i < count; i++) {
        const char *line_end = memchr(bytes, '\n', end - bytes) ?: end;
        if (!(text->lines[i] = keep_line(arena, bytes, line_end)))
            return false;
        bytes = line_end + (line_end < end);
    }
    text->count = count;
    return true;
}

/* A file that cannot be read is no failure. */
static bool read_text(struct rt_arena *arena, const char *name, struct rt_source_text *text)
{
    char path[PATH_MAX];

    if (!realpath(name, path))
        return errno != ENOMEM;
    if (!is_source_name(path))
        return true;

    __attribute__((cleanup(rt_file_release))) struct rt_file file = { .fd = -1 };
    enum retread_status status = rt_file_init(&file, path, -1, NULL);
    size_t size = file.identity.st_size;
    if (status != RETREAD_OK || !size || size > LARGEST_SOURCE)
        return status != RETREAD_ERR_MEMORY;

    text->changed = file.identity.st_mtim;
    RT_AUTO_FREE char *bytes = malloc(size);
    return bytes && (rt_file_read(&file, 0, bytes, size, NULL) || split_lines(arena, bytes, size, text));
}

static bool find_text(struct rt_source_files *files, const char *path, struct rt_source_text *text)
{
    char moved[PATH_MAX];

    for (const char *tail = path; files->folder && tail && *tail && !text->count;
         tail = strchr(tail + 1, '/'))
        if (snprintf(moved, sizeof moved, "%s/%s", files->folder, tail) < (int)sizeof moved &&
            !read_text(&files->paths.arena, moved, text))
            return false;
    text->changed = (struct timespec){ 0 };
    return text->count || read_text(&files->paths.arena, path, text);
}

bool rt_source_line(struct rt_source_files *files, const char *path, uint32_t number, const char **text)
{
    uint32_t index;

    *text = NULL;
    if (!RT_RESERVE(&files->texts, files->texts.count + 1) ||
        !rt_intern(&files->paths, path, strlen(path), &index))
        return false;

    struct rt_source_text *whole = &files->texts.items[index];
    if (index == files->texts.count) {
        files->texts.count++;
        *whole = (struct rt_source_text){ 0 };
        if (!find_text(files, path, whole))
            return false;
    }
    if (number && number <= whole->count)
        *text = whole->lines[number - 1];
    return true;
}

static bool is_newer(struct timespec changed, struct retread_binary *binary)
{
    struct retread_section *file;

    if (!binary || retread_binary_section(rt_binary_original(binary), &file, NULL) != RETREAD_OK)
        return false;
    struct timespec built = file->source->file.identity.st_mtim;
    return built.tv_sec &&
           (RT_ORDER(changed.tv_sec, built.tv_sec) ?: RT_ORDER(changed.tv_nsec, built.tv_nsec)) > 0;
}

bool rt_source_quote(struct rt_source_files *files, struct retread_binary *binary, const char *path,
                     uint32_t number, struct rt_quotation *quotation)
{
    const char *text;
    uint32_t index;

    if (!rt_source_line(files, path, number, &text) || !rt_intern(&files->paths, path, strlen(path), &index))
        return false;
    const struct rt_source_text *whole = &files->texts.items[index];
    const char *refusal =
        !whole->count ? "it is not on this machine, or is no source file; --source-dir names a copy"
        : is_newer(whole->changed, binary)
            ? "it was changed after the program was built; --source-dir names a copy from that time"
        : !text && number ? "it has fewer lines than the program was built from"
                          : NULL;
    *quotation = (struct rt_quotation){ refusal ? NULL : text, refusal };
    return true;
}

void rt_source_files_release(struct rt_source_files *files)
{
    rt_interner_release(&files->paths);
    RT_RELEASE(&files->texts);
}
