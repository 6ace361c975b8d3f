/* The lines of a living process's /proc/PID/maps. */
#ifndef RT_RECORD_MAPS_H
#define RT_RECORD_MAPS_H

#include "base/proc_lines.h"

#include <stdio.h>

struct rt_maps {
    FILE *file; /* NULL if the thread has ended, which reads as empty */
    char *line;
    size_t capacity;
};

struct rt_maps rt_maps_open(int32_t tid);
/* In order of address. False after the last. The path lasts until the next entry is read. */
bool rt_maps_next(struct rt_maps *maps, struct rt_maps_entry *entry);
void rt_maps_close(struct rt_maps *maps);
#define RT_AUTO_MAPS __attribute__((cleanup(rt_maps_close)))

#endif
