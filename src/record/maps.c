#include "record/maps.h"

#include <stdlib.h>

struct rt_maps rt_maps_open(int32_t tid)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/maps", tid);
    return (struct rt_maps){ fopen(path, "re") };
}

bool rt_maps_next(struct rt_maps *maps, struct rt_maps_entry *entry)
{
    return maps->file && getline(&maps->line, &maps->capacity, maps->file) > 0 &&
           rt_parse_maps_line(maps->line, entry);
}

void rt_maps_close(struct rt_maps *maps)
{
    if (maps->file)
        fclose(maps->file);
    free(maps->line);
}
