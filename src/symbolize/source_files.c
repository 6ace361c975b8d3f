#include "symbolize/source_files.h"

#include "base/text.h"
#include "base/util.h"
#include "image/file.h"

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

void rt_source_files_release(struct rt_source_files *files)
{
    rt_interner_release(&files->paths);
    RT_RELEASE(&files->texts);
}
