#include "recording/store.h"

#include "base/error.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

enum { MOST_FILES = 1 << (64 - RT_PLACE_OFFSET_BITS), LEAST_AHEAD = 256 };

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

static const char *temporary_folder(void)
{
    const char *folder = secure_getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

static enum retread_status fail_to_spool(const char *name, struct retread_error *error)
{
    return rt_fail_errno(error, "%s: cannot keep a temporary copy in %s (set TMPDIR to another folder)", name,
                         temporary_folder());
}

enum retread_status rt_store_add_spool(struct rt_store *store, const char *name, uint64_t *place,
                                       struct retread_error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/retread-XXXXXX", temporary_folder());
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return fail_to_spool(name, error);
    unlink(path);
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

static enum retread_status refill(struct rt_window *window, uint64_t place, size_t size,
                                  struct retread_error *error)
{
    if (!window->bytes && !(window->bytes = malloc(RT_WINDOW_SIZE)))
        return rt_fail_memory(error);

    /* Skipping less than a page saves less than the extra system call costs. */
    bool reads_on = window->count && place - window->start <= window->count + 4096;
    window->ahead = reads_on ? RT_MIN(2 * window->ahead, (size_t)RT_WINDOW_SIZE) : LEAST_AHEAD;

    uint64_t file_size = rt_store_file(window->store, place)->size;
    uint64_t left = file_size - RT_MIN(rt_place_offset(place), file_size);
    size_t count = RT_MAX(size, RT_MIN(window->ahead, left));
    window->count = 0;
    RT_TRY(rt_store_read(window->store, place, window->bytes, count, error));
    window->start = place;
    window->count = count;
    return RETREAD_OK;
}

enum retread_status rt_window_peek(struct rt_window *window, uint64_t place, size_t size,
                                   const uint8_t **bytes, struct retread_error *error)
{
    *bytes = rt_file_span_find(&window->span, place, size);
    if (*bytes)
        return RETREAD_OK;
    if (!window->count || place < window->start || place - window->start + size > window->count)
        RT_TRY(refill(window, place, size, error));
    *bytes = window->bytes + (place - window->start);
    return RETREAD_OK;
}

void rt_window_release(struct rt_window *window)
{
    free(window->bytes);
    rt_file_span_release(&window->span);
}
