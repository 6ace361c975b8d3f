/* User locations in their files. */
#ifndef RT_PROBE_USER_H
#define RT_PROBE_USER_H

#include "probe/location.h"

#include <retread/binary.h>

#include <limits.h>

enum { RT_MOST_SITES = 64 };

/* Overloads, versions and static functions give a name several places. */
struct rt_probe_sites {
    size_t count, exact_count;       /* those with the very name that was asked for come first */
    uint64_t offsets[RT_MOST_SITES]; /* in the file */
};

/* Finds at least one, or says why not. */
enum retread_status rt_probe_sites(const struct retread_probe *probe, struct retread_binary *binary,
                                   struct rt_probe_sites *sites, struct retread_error *error);

/*
 * Whether the location's FILE, which it must have, means the mapped file at `path`. Without a slash, it may
 * leave out the folder and the end of a library's name: "libc" and "libc.so" mean /usr/lib/libc.so.6.
 */
bool rt_probe_names_file(const struct retread_probe *probe, const char *path);

/* Finds a FILE without a process: as it stands, then among programs, then among libraries. */
enum retread_status rt_probe_find_file(const char *file, char path[PATH_MAX], struct retread_error *error);

/*
 * A name without a colon is the kernel's. This fails, and gives the right spelling, if the kernel lacks the
 * name and the program at that path has it, or if the address can only be a signal's number.
 */
enum retread_status rt_probe_check_kernel_place(const struct retread_probe *probe, const char *program,
                                                struct retread_error *error);

bool rt_is_same_file(const char *path, const char *other);

#endif
