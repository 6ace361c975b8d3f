/* What execve() would run, as a command of the emulator. The recorder and the plugin both start programs. */
#ifndef RT_RECORD_EMULATOR_LAUNCH_H
#define RT_RECORD_EMULATOR_LAUNCH_H

#include "base/arena.h"
#include "base/array.h"
#include "record/emulator/area.h"

typedef RT_ARRAY(char *) rt_words;

/* Both vectors end with NULL, and borrow strings from the caller's. */
struct rt_launch {
    rt_words arguments, environment;
    const char *program; /* the ELF file: for a script, its interpreter */
    bool privileged;     /* it is set-user-ID or set-group-ID, which has no effect under the emulator */
    bool is_text;        /* the last file that was read */
    struct rt_arena texts;
};

/*
 * Returns 0, or an errno: ENOEXEC for what is neither a script nor an ELF file, and ELIBBAD for an ELF file
 * that is not for x86-64. Release the launch in any case.
 */
int rt_launch_prepare(struct rt_launch *launch, const struct rt_area_setup *setup, int area_id,
                      const char *path, char *const *arguments, char *const *environment);
void rt_launch_release(struct rt_launch *launch);

#endif
