#include "record/attach/procfs.h"

#include "base/error.h"
#include "base/text.h"
#include "base/util.h"
#include "record/maps.h"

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
        if (rt_starts_with(line, key))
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

static bool is_stack(const struct rt_maps_entry *entry, uint64_t stack_pointer)
{
    enum { LARGEST_OVERFLOW = 1 << 20 };

    return entry->readable && stack_pointer < entry->end && entry->start <= stack_pointer + LARGEST_OVERFLOW;
}

struct rt_stack_range rt_find_stack(int32_t tid, uint64_t stack_pointer)
{
    RT_AUTO_MAPS struct rt_maps maps = rt_maps_open(tid);

    for (struct rt_maps_entry entry; rt_maps_next(&maps, &entry);)
        if (is_stack(&entry, stack_pointer))
            return (struct rt_stack_range){ RT_MAX(entry.start, stack_pointer), entry.end };
    return (struct rt_stack_range){ stack_pointer, stack_pointer };
}

enum retread_status rt_read_code_mappings(struct rt_watcher *watcher, int32_t pid, int32_t tid,
                                          rt_code_mappings *code, struct retread_error *error)
{
    RT_AUTO_MAPS struct rt_maps maps = rt_maps_open(tid);

    if (code)
        code->count = 0;
    for (struct rt_maps_entry entry; rt_maps_next(&maps, &entry);) {
        struct retread_mapping mapping = { entry.start, entry.end, entry.offset };

        if (!entry.executable || !*entry.path)
            continue;
        RT_TRY(rt_watcher_map(watcher, pid, tid, entry.path, &mapping, error));
        if (code && !RT_PUSH(code, mapping))
            return rt_fail_memory(error);
    }
    return RETREAD_OK;
}
