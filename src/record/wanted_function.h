/* A function that --trigger or --values names, which is looked for in each file that the program maps. */
#ifndef RT_RECORD_WANTED_FUNCTION_H
#define RT_RECORD_WANTED_FUNCTION_H

#include "probe/user.h"

/* A zeroed one is safe to release. */
struct rt_wanted_function {
    const char *text; /* as the user gave it */
    struct retread_probe *probe;
    bool is_in_any_file;
    bool was_found;
    struct retread_error miss; /* why a file that should have had it did not */
};

/* FUNCTION, in any file, or [FILE]:FUNCTION. A failure is RETREAD_ERR_ARGUMENT, unless memory ran out. */
enum retread_status rt_wanted_function_parse(const char *text, struct rt_wanted_function *function,
                                             struct retread_error *error);
void rt_wanted_function_release(struct rt_wanted_function *function);

/* Whether to look in the file at `path`. `program` is the path of the command's own. */
bool rt_wanted_function_may_be_in(const struct rt_wanted_function *function, const char *path,
                                  const char *program);
/* False if the binary lacks it. */
bool rt_wanted_function_find(struct rt_wanted_function *function, struct retread_binary *binary,
                             struct rt_probe_sites *sites);
/* Fails if the function is to be in a file which is there now, and which lacks it. `program` can be opened.
 */
enum retread_status rt_wanted_function_check(const struct rt_wanted_function *function, const char *program,
                                             const char *program_path, struct retread_error *error);
/* Why it was never found. */
const char *rt_wanted_function_absence(const struct rt_wanted_function *function);

#endif
