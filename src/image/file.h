/* A regular file that is opened only while it is read. */
#ifndef RT_IMAGE_FILE_H
#define RT_IMAGE_FILE_H

#include <retread/base.h>

#include <sys/stat.h>

struct rt_file {
    char *name;
    char *path; /* absolute; NULL if there is a descriptor */
    int fd;
    struct stat identity;
};

/* `fd` is duplicated; if it is -1, `name` is a path. Release the file even after a failure. */
enum retread_status rt_file_init(struct rt_file *file, const char *name, int fd, struct retread_error *error);
void rt_file_release(struct rt_file *file);

enum retread_status rt_file_read(const struct rt_file *file, uint64_t offset, void *buffer, size_t size,
                                 struct retread_error *error);

/* Writes stay private. The offset need not be aligned. */
enum retread_status rt_file_map(const struct rt_file *file, uint64_t offset, size_t size, bool writable,
                                uint8_t **bytes, struct retread_error *error);
void rt_file_unmap(uint8_t *bytes, size_t size);

#endif
