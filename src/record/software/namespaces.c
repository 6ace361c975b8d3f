/* A thread in a PID namespace of its own knows only its ids in there. /proc has both. */
#include "record/maps.h"
#include "record/software/software.h"

#include <dirent.h>
#include <stdio.h>

struct ids {
    long pid, parent;
    long innermost_tid;
    bool is_nested;
};

static struct ids read_ids(const char *folder, long tid)
{
    struct ids ids = { 0 };
    RT_AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    char path[64];

    snprintf(path, sizeof path, "%s/%ld/status", folder, tid);
    FILE *file = fopen(path, "re");
    while (file && getline(&line, &capacity, file) > 0) {
        const char *last = strrchr(line, '\t');
        long value = last ? strtol(last, NULL, 10) : 0;
        if (!strncmp(line, "Tgid:", strlen("Tgid:")))
            ids.pid = value;
        if (!strncmp(line, "PPid:", strlen("PPid:")))
            ids.parent = value;
        if (!strncmp(line, "NSpid:", strlen("NSpid:"))) {
            ids.innermost_tid = value;
            ids.is_nested = last != strchr(line, '\t');
            break;
        }
    }
    if (file)
        fclose(file);
    return ids;
}

static bool maps_the_area(const struct rt_software *software, int32_t pid)
{
    RT_AUTO_MAPS struct rt_maps ours = rt_maps_open(getpid()), theirs = rt_maps_open(pid);
    struct rt_maps_entry area = { 0 }, entry;

    while (area.end <= (uintptr_t)software->area)
        if (!rt_maps_next(&ours, &area))
            return false;
    while (rt_maps_next(&theirs, &entry))
        if (entry.device == area.device && entry.inode == area.inode)
            return true;
    return false;
}

static bool is_recorded(const struct rt_software *software, long tid)
{
    for (uint32_t slot = 0; slot < rt_slots_in_use(software); slot++)
        if (software->threads[slot] && software->threads[slot]->tid == tid)
            return true;
    return false;
}

/* A process is most likely its parent's child. If that has died, it can be anywhere. */
bool rt_find_outer_ids(const struct rt_software *software, const struct rt_question *question, int32_t *pid,
                       int32_t *tid)
{
    char folder[32] = "/proc";
    int32_t inner_tid = *tid;
    bool found = false;

    if (question->is_thread)
        snprintf(folder, sizeof folder, "/proc/%d/task", question->parent_pid);
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        long outer = strtol(entry->d_name, NULL, 10);
        if (outer <= 0 || is_recorded(software, outer))
            continue;
        struct ids ids = read_ids(folder, outer);
        bool is_certain = question->is_thread || ids.parent == question->parent_pid;
        if (ids.innermost_tid != inner_tid ||
            !(is_certain || (ids.is_nested && maps_the_area(software, (int32_t)outer))))
            continue;
        *pid = (int32_t)ids.pid;
        *tid = (int32_t)outer;
        found = true;
        if (is_certain)
            break;
    }
    if (listing)
        closedir(listing);
    return found;
}
