#include "base/temporary.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const char *rt_temporary_folder(void)
{
    const char *folder = secure_getenv("TMPDIR");

    return folder && *folder ? folder : "/tmp";
}

int rt_open_temporary(void)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/retread-XXXXXX", rt_temporary_folder());
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    return fd;
}
