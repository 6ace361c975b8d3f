/* The ELF files of the replayed process: which were loaded where and when, and what gdb may read of them. */
#ifndef RT_VIEWS_REPLAY_OBJECTS_H
#define RT_VIEWS_REPLAY_OBJECTS_H

#include "sframe/container.h"
#include "views/replay/execution.h"

/* A program or a library at one address. */
struct rt_loaded_object {
    struct retread_binary *binary;
    const struct rt_elf *elf;
    uint64_t bias;             /* an address is this plus the file's own */
    uint64_t low, high;        /* of its segments in memory */
    uint64_t headers, dynamic; /* the addresses of its program headers and its dynamic section, or 0 */
    const char *interpreter;   /* may be NULL */
    bool is_program;
    const char *path; /* at which gdb finds the file */

    bool has_tried_tables;
    struct rt_container tables; /* its call frame information */
};

/* What gdb is told is loaded from a position on. A library is listed before it is loaded, if it has room. */
struct rt_object_list {
    uint64_t position;
    RT_ARRAY(struct rt_loaded_object *) objects; /* in order of loading */
    struct rt_loaded_object *program;            /* may be NULL */
};

/* A zeroed one is empty. */
struct rt_loaded_objects {
    RT_ARRAY(struct rt_loaded_object *) all;
    RT_ARRAY(struct rt_object_list)
    lists; /* at least one; they begin where the process's last program does */
};

/* False when memory runs out. Release them either way. */
bool rt_loaded_objects_find(struct rt_loaded_objects *objects, const struct rt_execution *execution);
void rt_loaded_objects_release(struct rt_loaded_objects *objects);

/* NULL if there is none. */
struct rt_loaded_object *rt_object_at(const struct rt_object_list *list, uint64_t address);

/* The process's memory at one moment. */
struct rt_process_memory {
    const struct retread_image *image;
    uint64_t view;
    const struct rt_object_list *list;
};

/* Reads only what the program cannot have changed: code and constants. Gives the number of bytes. */
size_t rt_read_constant_memory(const struct rt_process_memory *memory, uint64_t address, void *bytes,
                               size_t size);

#endif
