/* The address spaces of all processes over time. A zeroed history is empty. */
#ifndef RT_IMAGE_HISTORY_H
#define RT_IMAGE_HISTORY_H

#include "base/array.h"
#include "base/map.h"
#include "image/space.h"

/* `names_only` gives names to addresses at which no code is known, so changing it starts no view. */
struct rt_layers {
    struct rt_space *code, *names_only;
};

/* A time during which a process had one space. It ends where the next starts. */
struct rt_period {
    uint64_t from;
    uint32_t space; /* an index into the history's spaces */
};

struct rt_process {
    RT_ARRAY(struct rt_period) periods; /* the first is from 0 */
    uint64_t stamp;                     /* of the nodes that only its last space uses */
};

/* One call of retread_image_map() that changed something. */
struct rt_map_event {
    struct retread_mapping mapping;
    uint64_t time;
    int32_t pid;
};

struct rt_history {
    RT_ARRAY(struct rt_map_event) events;
    struct rt_arena arena;
    RT_ARRAY(struct rt_layers) spaces;
    RT_ARRAY(struct rt_process) processes;
    struct rt_map process_of_pid; /* to an index + 1 */
    uint64_t stamps;
};

void rt_history_release(struct rt_history *history);

#endif
