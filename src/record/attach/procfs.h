/* What /proc says of a living process. One that has just ended reads as empty. */
#ifndef RT_RECORD_ATTACH_PROCFS_H
#define RT_RECORD_ATTACH_PROCFS_H

#include "base/array.h"
#include "record/attach/watcher_private.h"

#include <limits.h>

typedef RT_ARRAY(int32_t) rt_thread_ids;

/* False when memory runs out. */
bool rt_list_threads(int32_t pid, rt_thread_ids *threads);

/* The thread's own id if that is not known. */
int32_t rt_process_of_thread(int32_t tid);

enum { RT_THREAD_NAME_SIZE = 16 };

/* Returns `name`, or NULL. */
const char *rt_name_of_thread(int32_t tid, char name[RT_THREAD_NAME_SIZE]);

bool rt_program_of_thread(int32_t tid, char path[PATH_MAX]);

/* What there is of a stack, from its pointer on. After an overflow, it starts a little above the pointer. */
struct rt_stack_range {
    uint64_t start, end;
};

struct rt_stack_range rt_find_stack(int32_t tid, uint64_t stack_pointer);

typedef RT_ARRAY(struct retread_mapping) rt_code_mappings;

/* Tells the watcher's image of the code that a thread has mapped now, and lists it unless `code` is NULL. */
enum retread_status rt_read_code_mappings(struct rt_watcher *watcher, int32_t pid, int32_t tid,
                                          rt_code_mappings *code, struct retread_error *error);

#endif
