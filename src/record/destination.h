/*
 * Where a recording grows. It always has a name, so that a kill of the recorder leaves it. If an earlier file
 * has the wanted name, that is NAME.partial until the recording is whole.
 */
#ifndef RT_RECORD_DESTINATION_H
#define RT_RECORD_DESTINATION_H

#include <retread/base.h>

#include <limits.h>

struct rt_destination {
    char path[PATH_MAX], working_path[PATH_MAX + 32];
    int fd; /* -1 for a folder */
    bool created;
    bool has_trace; /* worth keeping even if the recording fails */
};

enum retread_status rt_destination_open(struct rt_destination *destination, const char *path, bool folder,
                                        struct retread_error *error);

/* `status` is the recording's, with its error. Returns the final one. */
enum retread_status rt_destination_close(struct rt_destination *destination, enum retread_status status,
                                         struct retread_error *error);

#endif
