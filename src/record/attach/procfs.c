#include "record/attach/procfs.h"

#include "base/error.h"
#include "base/util.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

struct proc_path {
    char text[48];
};

static struct proc_path path_of(int32_t tid, const char *entry)
{
    struct proc_path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s", tid, entry);
    return path;
}

bool rt_list_threads(int32_t pid, rt_thread_ids *threads)
{
    DIR *folder = opendir(path_of(pid, "task").text);
    bool fits = true;

    threads->count = 0;
    if (!folder)
        return true;
    for (const struct dirent *entry; fits && (entry = readdir(folder));)
        if (*entry->d_name != '.')
            fits = RT_PUSH(threads, (int32_t)strtol(entry->d_name, NULL, 10));
    closedir(folder);
    return fits;
}

int32_t rt_process_of_thread(int32_t tid)
{
    static const char key[] = "Tgid:";
    FILE *file = fopen(path_of(tid, "status").text, "re");
    int32_t pid = 0;
    char line[256];

    if (!file)
        return tid;
    while (!pid && fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0)
            pid = (int32_t)strtol(line + strlen(key), NULL, 10);
    fclose(file);
    return pid ?: tid;
}

const char *rt_name_of_thread(int32_t tid, char name[RT_THREAD_NAME_SIZE])
{
    RT_AUTO_CLOSE int fd = open(path_of(tid, "comm").text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, name, RT_THREAD_NAME_SIZE);
    if (size <= 0)
        return NULL;
    name[size - 1] = '\0'; /* in place of the line's end */
    return name;
}

bool rt_program_of_thread(int32_t tid, char path[PATH_MAX])
{
    ssize_t length = readlink(path_of(tid, "exe").text, path, PATH_MAX - 1);
    path[RT_MAX(length, 0)] = '\0';
    return length > 0;
}

static char *skip_field(char *text)
{
    text += strcspn(text, " ");
    return text + strspn(text, " ");
}

/* "START-END rwxp OFFSET DEVICE INODE PATH". Returns the path if it is code, else NULL. */
static const char *parse_mapping(char *line, struct retread_mapping *mapping)
{
    char *permissions = skip_field(line), *offset = skip_field(permissions), *dash;
    char *path = skip_field(skip_field(skip_field(offset)));

    mapping->start = strtoull(line, &dash, 16);
    mapping->end = *dash ? strtoull(dash + 1, NULL, 16) : mapping->start;
    mapping->offset = strtoull(offset, NULL, 16);
    path[strcspn(path, "\n")] = '\0';
    return *path && permissions[2] == 'x' ? path : NULL;
}

static bool is_stack(char *line, const struct retread_mapping *mapping, uint64_t stack_pointer)
{
    enum { LARGEST_OVERFLOW = 1 << 20 };
    return *skip_field(line) == 'r' && stack_pointer < mapping->end &&
           mapping->start <= stack_pointer + LARGEST_OVERFLOW;
}

enum retread_status rt_read_layout(struct rt_watcher *watcher, int32_t pid, int32_t tid,
                                   uint64_t stack_pointer, struct rt_layout *layout,
                                   struct retread_error *error)
{
    FILE *file = fopen(path_of(tid, "maps").text, "re");
    enum retread_status status = RETREAD_OK;
    RT_AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    layout->code.count = 0;
    layout->stack_start = layout->stack_end = stack_pointer;
    if (!file)
        return RETREAD_OK;
    while (status == RETREAD_OK && getline(&line, &capacity, file) > 0) {
        struct retread_mapping mapping;
        const char *path = parse_mapping(line, &mapping);
        if (layout->stack_end == stack_pointer && is_stack(line, &mapping, stack_pointer)) {
            layout->stack_start = RT_MAX(mapping.start, stack_pointer);
            layout->stack_end = mapping.end;
        }
        if (path)
            status = rt_watcher_map(watcher, pid, path, &mapping, error);
        if (path && status == RETREAD_OK && !RT_PUSH(&layout->code, mapping))
            status = rt_fail_memory(error);
    }
    fclose(file);
    return status;
}
