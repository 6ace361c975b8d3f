/*
 * Inputs name files. In the copy of the library that the targets link, each call that takes a path comes
 * here, and finds nothing outside the scratch folder and the fixtures. CMakeLists.txt lists the calls.
 */
#include "fuzz.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

static bool allows(const char *path)
{
    if (fuzz_is_inside(path))
        return true;
    errno = ENOENT;
    return false;
}

int confined_open(const char *path, int flags, mode_t mode)
{
    return allows(path) ? open(path, flags, mode) : -1;
}

FILE *confined_fopen(const char *path, const char *mode)
{
    return allows(path) ? fopen(path, mode) : NULL;
}

int confined_stat(const char *path, struct stat *status)
{
    return allows(path) ? stat(path, status) : -1;
}

int confined_access(const char *path, int mode)
{
    return allows(path) ? access(path, mode) : -1;
}

char *confined_realpath(const char *path, char *resolved)
{
    return allows(path) ? realpath(path, resolved) : NULL;
}

int confined_glob(const char *pattern, int flags, int (*failed)(const char *, int), glob_t *matches)
{
    return glob(allows(pattern) ? pattern : "", flags, failed, matches);
}

/* No mutation would get past a real checksum. */
unsigned long confined_crc32_z(unsigned long checksum, const uint8_t *bytes, size_t size)
{
    if (size)
        fwrite(bytes, 1, size, fuzz_sink());
    return checksum;
}
