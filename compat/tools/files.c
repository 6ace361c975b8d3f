/* The files that a tool reads. */
#include "tool.h"

#include <retread/section.h>

#include "base/array.h"
#include "base/error.h"
#include "base/map.h"
#include "base/util.h"

static RT_ARRAY(struct retread_section *) sections;
static struct rt_map index_by_hash; /* counts from 1 */

static enum retread_status find_section(const char *path, struct retread_section **section,
                                        struct retread_error *error)
{
    uint64_t *index = rt_map_insert(&index_by_hash, rt_hash_bytes(path, strlen(path)));
    tool_need_memory(index);
    if (!*index || strcmp(retread_section_name(sections.items[*index - 1]), path) != 0) {
        RT_TRY(retread_section_open(path, NULL, section, error));
        tool_need_memory(RT_PUSH(&sections, *section));
        *index = sections.count;
    }
    *section = sections.items[*index - 1];
    return RETREAD_OK;
}

enum retread_status tool_open(const char *path, struct tool_file *file, struct retread_error *error)
{
    struct retread_section *section;
    RT_TRY(find_section(path, &section, error));
    *file = (struct tool_file){ .path = retread_section_name(section) };
    return retread_section_map(section, &file->bytes, &file->size, error);
}

bool tool_narrow(struct tool_file *file, uint64_t offset, uint64_t size)
{
    if (offset >= file->size)
        return false;
    file->bytes += offset;
    file->offset += offset;
    file->size = RT_MIN(size, file->size - offset);
    return true;
}

/* Cuts ":FROM[-TO]" off the end, if it is there. */
static bool cut_range(char *text, uint64_t *from, uint64_t *to)
{
    char *colon = strrchr(text, ':');
    const char *rest = colon ? colon + 1 : "";

    if (!tool_read_number(&rest, from))
        return false;
    if (*rest == '-' && (rest++, !tool_read_number(&rest, to)))
        return false;
    if (!*rest)
        *colon = '\0';
    return !*rest;
}

struct tool_file tool_open_range(const char *argument)
{
    RT_AUTO_FREE char *path = strdup(argument);
    uint64_t from = 0, to = UINT64_MAX;
    struct retread_error error;
    struct tool_file file;

    tool_need_memory(path);
    bool has_range = access(path, F_OK) && cut_range(path, &from, &to);
    if (has_range && to <= from)
        tool_misuse("%s: the range is empty: FROM must be below TO", argument);
    if (tool_open(path, &file, &error))
        tool_fail("%s", error.message);
    if (has_range && !tool_narrow(&file, from, to - from))
        tool_fail("%s: the range starts past the file's %#lx bytes", argument, file.size);
    return file;
}
