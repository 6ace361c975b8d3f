/* Finding and running other programs, never through a shell. */
#ifndef RT_RECORD_PROCESS_H
#define RT_RECORD_PROCESS_H

#include <retread/base.h>

#include <limits.h>
#include <sys/types.h>

/* Looks through PATH, unless the name has a slash. On failure, errno says why. */
bool rt_find_program(const char *name, char path[static PATH_MAX]);
/* The same for the user's command, with a message. */
enum retread_status rt_find_command(const char *name, char path[static PATH_MAX],
                                    struct retread_error *error);

/* The first line that `PROGRAM --version` prints. False if it fails or prints nothing. */
bool rt_program_version(const char *path, char *line, size_t capacity);

struct rt_held_command {
    const char *program;
    char *const *arguments, *const *environment;
    const char *name; /* of the child while it waits; may be NULL */
};

/*
 * Starts a child that waits on a socket, the gate, before it runs the program. If the gate is closed instead
 * of released, the child ends.
 */
enum retread_status rt_start_held_command(const struct rt_held_command *command, pid_t *child, int *gate,
                                          struct retread_error *error);
/* The same in our own environment. */
enum retread_status rt_start_held(const char *program, char *const *command, pid_t *child, int *gate,
                                  struct retread_error *error);
/* Returns once the child runs the program. */
enum retread_status rt_release_held(const char *program, int gate, struct retread_error *error);

/* Returns the wait status. */
int rt_wait_for(pid_t child);

#endif
