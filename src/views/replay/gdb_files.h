/* The files that gdb must open itself. Those that it would not find go into a temporary folder. */
#ifndef RT_VIEWS_REPLAY_GDB_FILES_H
#define RT_VIEWS_REPLAY_GDB_FILES_H

#include "views/replay/objects.h"

/* A zeroed one is empty. */
struct rt_gdb_files {
    RT_ARRAY(char *) created; /* the first is the folder */
    const char *script;
    bool has_debug_files; /* the folder is one of debug files for gdb */
};

/* Also sets the path of each object. Remove the files even after a failure. */
enum retread_status rt_gdb_files_write(struct rt_gdb_files *files, struct rt_loaded_objects *objects,
                                       struct retread_error *error);
void rt_gdb_files_remove(struct rt_gdb_files *files);

#endif
