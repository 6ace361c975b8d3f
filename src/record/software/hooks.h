/* The recorder's part in --trigger and --values. All of these may be called when there is neither. */
#ifndef RT_RECORD_SOFTWARE_HOOKS_H
#define RT_RECORD_SOFTWARE_HOOKS_H

#include <retread/section.h>

#include "record/software/files.h"

/* Tells the translator of the trigger, through the setup. */
enum retread_status rt_hooks_open(struct rt_software *software, struct retread_error *error);
void rt_hooks_close(struct rt_software *software);

/* Checks the functions' names against the process, which has not yet run any recorded instruction. */
enum retread_status rt_hooks_check(struct rt_software *software, int32_t pid, struct retread_error *error);
/* Fills in the file's hooks. */
void rt_hooks_find(struct rt_software *software, struct rt_mapped_file *file,
                   struct retread_section *section);
/* Says which functions were never found, and why the trigger took too few snapshots. */
void rt_hooks_warn(struct rt_software *software);

/* Counts hits that the translator could not see. Says whether one of them takes a snapshot. */
bool rt_trigger_count_hits(struct rt_software *software, uint64_t hits);
void rt_trigger_take_snapshot(struct rt_software *software, const struct rt_recorded_thread *hit);

/* A system call that does not return may hit the kernel probe. */
void rt_trigger_watch_last_call(struct rt_software *software, struct rt_recorded_thread *thread);
uint64_t rt_trigger_last_hits(const struct rt_software *software, const struct rt_recorded_thread *thread);

#endif
