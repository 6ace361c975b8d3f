/*
 * The file in which a recording grows. It always has a name, so that it is left if the recorder is killed. If
 * an earlier file has the wanted name, that is NAME.partial until the recording is whole. A lock keeps other
 * recorders away, and the open descriptor keeps the data if the program deletes the file.
 */
#ifndef RT_RECORD_DESTINATION_H
#define RT_RECORD_DESTINATION_H

#include <retread/base.h>

#include <limits.h>

enum { RT_DESTINATION_FOLDER_FILES = 4 };

struct rt_destination {
    char path[PATH_MAX], working_path[PATH_MAX + 32];
    char start_folder[PATH_MAX]; /* the current folder at the start; empty if it is not known */
    int fd;                      /* of the perf.data; in a folder, -1 until perf has made it */
    int earlier;                 /* the file that is to be replaced, or -1 */
    bool is_folder;
    int folder_files[RT_DESTINATION_FOLDER_FILES];
    bool is_ours;   /* it is a regular file or folder that this recorder fills */
    bool created;   /* and it was not there before */
    bool has_trace; /* worth keeping even if the recording fails */

    /* Set by rt_destination_close(). */
    uint64_t size;
    bool is_elsewhere; /* `path` is not the one that was asked for, which could not be used */
};

enum retread_status rt_destination_open(struct rt_destination *destination, const char *path, bool folder,
                                        struct retread_error *error);

/* Opens the files that perf has made in a folder. Call it before the program can delete them. */
void rt_destination_open_folder_files(struct rt_destination *destination);

/* Empties the destination, for another back end to start again. */
enum retread_status rt_destination_reset(struct rt_destination *destination, struct retread_error *error);

/* `status` is the recording's, with its error. Returns the final one. */
enum retread_status rt_destination_close(struct rt_destination *destination, enum retread_status status,
                                         struct retread_error *error);

#endif
