/* The one kind of tar header that a bundle has: a plain file with a short name. */
#ifndef RT_RECORDING_BUNDLE_TAR_H
#define RT_RECORDING_BUNDLE_TAR_H

#include <stdbool.h>
#include <stdint.h>

enum { RT_TAR_BLOCK = 512, RT_TAR_NAME_SIZE = 100 };

struct rt_tar_header {
    char name[RT_TAR_NAME_SIZE], mode[8], uid[8], gid[8], size[12], time[12], checksum[8], type;
    char link[100], magic[6], version[2], unused[247];
};

_Static_assert(sizeof(struct rt_tar_header) == RT_TAR_BLOCK, "a header is one block");

static inline uint64_t rt_tar_padded(uint64_t size)
{
    return (size + RT_TAR_BLOCK - 1) / RT_TAR_BLOCK * RT_TAR_BLOCK;
}

struct rt_tar_header rt_tar_header_of(const char *name, uint64_t size);
void rt_tar_set_checksum(struct rt_tar_header *header);

/* False if the header is damaged, or the size is 8 GB or more. */
bool rt_tar_size(const struct rt_tar_header *header, uint64_t *size);

#endif
