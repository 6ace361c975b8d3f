#include "record/maps.h"

#include "base/text.h"

#include <stdlib.h>
#include <sys/sysmacros.h>

struct rt_maps rt_maps_open(int32_t tid)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/maps", tid);
    return (struct rt_maps){ fopen(path, "re") };
}

static char *skip_field(char *text)
{
    text += strcspn(text, " \n");
    return text + strspn(text, " ");
}

/* The kernel writes a newline in a name as \012. */
static const char *unescape(char *path)
{
    static const char newline[] = "\\012";
    char *end = path;

    for (const char *next = path; *next && *next != '\n'; end++) {
        bool is_escape = *next == '\\' && rt_starts_with(next, newline);

        *end = (char)(is_escape ? '\n' : *next);
        next += is_escape ? strlen(newline) : 1;
    }
    *end = '\0';
    return path;
}

/* "START-END rwxp OFFSET DEVICE INODE PATH" */
bool rt_maps_next(struct rt_maps *maps, struct rt_maps_entry *entry)
{
    if (!maps->file || getline(&maps->line, &maps->capacity, maps->file) <= 0)
        return false;

    char *permissions = skip_field(maps->line), *offset = skip_field(permissions), *dash;
    entry->start = strtoull(maps->line, &dash, 16);
    entry->end = *dash ? strtoull(dash + 1, NULL, 16) : entry->start;
    entry->offset = strtoull(offset, NULL, 16);
    entry->readable = *permissions == 'r';
    entry->executable = memchr(permissions, 'x', offset - permissions);
    entry->writable = memchr(permissions, 'w', offset - permissions);
    entry->shared = memchr(permissions, 's', offset - permissions);

    char *device = skip_field(offset), *inode = skip_field(device), *colon;
    unsigned major = strtoul(device, &colon, 16);
    entry->device = makedev(major, *colon ? strtoul(colon + 1, NULL, 16) : 0);
    entry->inode = strtoull(inode, NULL, 10);
    entry->path = unescape(skip_field(inode));
    return true;
}

void rt_maps_close(struct rt_maps *maps)
{
    if (maps->file)
        fclose(maps->file);
    free(maps->line);
}
