#include "recording/store.h"

#include "base/error.h"
#include "base/temporary.h"
#include "base/util.h"

#include <errno.h>
#include <inttypes.h>

enum { MOST_FILES = 1 << (64 - RT_PLACE_OFFSET_BITS) };

static void close_file(const struct rt_stored_file *file)
{
    if (!file->memory && !file->borrowed)
        close(file->fd);
}

enum retread_status rt_store_add(struct rt_store *store, struct rt_stored_file file, uint64_t *place,
                                 struct retread_error *error)
{
    bool fits = store->files.count < MOST_FILES && file.size == rt_place_offset(file.size);
    *place = rt_place(store->files.count, 0);
    if (fits && RT_PUSH(&store->files, file))
        return RETREAD_OK;
    close_file(&file);
    return fits ? rt_fail_memory(error)
                : rt_fail(error, RETREAD_ERR_LIMIT, "%s: a recording has at most %d files of 256 TB",
                          file.name, MOST_FILES);
}

static enum retread_status fail_to_spool(const char *name, struct retread_error *error)
{
    return rt_fail_errno(error, "%s: cannot keep a temporary copy in %s (set TMPDIR to another folder)", name,
                         rt_temporary_folder());
}

enum retread_status rt_store_add_spool(struct rt_store *store, const char *name, uint64_t *place,
                                       struct retread_error *error)
{
    int fd = rt_open_temporary();

    if (fd < 0)
        return fail_to_spool(name, error);
    return rt_store_add(store, (struct rt_stored_file){ .name = name, .fd = fd }, place, error);
}

enum retread_status rt_store_append(struct rt_store *store, uint64_t spool, const void *bytes, size_t size,
                                    struct retread_error *error)
{
    struct rt_stored_file *file = rt_store_file(store, spool);
    for (size_t done = 0; done < size;) {
        ssize_t count = write(file->fd, (const char *)bytes + done, size - done);
        if (count < 0 && errno != EINTR)
            return fail_to_spool(file->name, error);
        done += RT_MAX(count, 0);
    }
    file->size += size;
    return RETREAD_OK;
}

static enum retread_status fail_short(const struct rt_stored_file *file, uint64_t offset,
                                      struct retread_error *error)
{
    return rt_fail_at(error, RETREAD_ERR_TRUNCATED, offset,
                      "%s: the file ends before offset 0x%" PRIx64 ": it was cut short; copy it again",
                      file->name, offset);
}

enum retread_status rt_store_read(const struct rt_store *store, uint64_t place, void *buffer, size_t size,
                                  struct retread_error *error)
{
    const struct rt_stored_file *file = rt_store_file(store, place);
    uint64_t offset = rt_place_offset(place);

    if (offset > file->size || size > file->size - offset)
        return fail_short(file, offset + size, error);
    if (file->memory) {
        memcpy(buffer, file->memory + offset, size);
        return RETREAD_OK;
    }
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(file->fd, (char *)buffer + done, size - done, file->base + offset + done);
        if (count < 0 && errno != EINTR)
            return rt_fail_errno(error, "%s: cannot read at offset 0x%" PRIx64, file->name, offset + done);
        if (!count)
            return fail_short(file, offset + size, error);
        done += RT_MAX(count, 0);
    }
    return RETREAD_OK;
}

void rt_store_release(struct rt_store *store)
{
    RT_EACH (file, &store->files)
        close_file(file);
    RT_RELEASE(&store->files);
}
