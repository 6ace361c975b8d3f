/* Where a process's breakpoints belong, given the code that it has loaded so far. */
#ifndef RT_RECORD_ATTACH_PLAN_H
#define RT_RECORD_ATTACH_PLAN_H

#include "probe/user.h"
#include "record/attach/procfs.h"

enum { RT_DEBUG_REGISTERS = 4 };

/* If there are too few debug registers, the earlier roles get them. */
enum rt_breakpoint_role {
    RT_AT_PROBE,
    RT_AT_VALUES,
    RT_AT_SNAPSHOT_CALL,
    RT_AT_LOADER, /* where the dynamic loader reports that it has changed the libraries */
    RT_BREAKPOINT_ROLES
};

struct rt_plan {
    size_t count;
    uint64_t addresses[RT_DEBUG_REGISTERS];
    uint64_t roles[RT_DEBUG_REGISTERS]; /* a bit for each */
};

struct rt_planner {
    struct rt_watcher *watcher;
    char program[PATH_MAX]; /* the file of a probe that names none */
    RT_ARRAY(struct rt_known_file {
        struct retread_binary *binary;
        struct rt_probe_sites sites[RT_BREAKPOINT_ROLES];
    })
    files;
};

/* With `slower_than` or values, it leaves the last register free for a return address. */
enum retread_status rt_plan_breakpoints(struct rt_planner *planner, const rt_code_mappings *code,
                                        struct rt_plan *plan, struct retread_error *error);

#endif
