#include "views/calls/call_rows.h"

#include "base/error.h"
#include "base/temporary.h"

#include <errno.h>

enum {
    PAGE_SIZE = RT_CALLS_A_PAGE * sizeof(struct rt_call),
    MOST_ROWS_IN_MEMORY = (4 << 20) / sizeof(struct rt_call),
};

static enum retread_status fail_file(struct retread_error *error)
{
    return rt_fail_errno(error,
                         "%s: cannot keep the call tree there; set TMPDIR to another folder, or select "
                         "fewer calls",
                         rt_temporary_folder());
}

static enum retread_status save(struct rt_call_store *store, const void *bytes, size_t size, uint64_t place,
                                struct retread_error *error)
{
    if (!store->has_file && (store->file = rt_open_temporary()) < 0)
        return fail_file(error);
    store->has_file = true;
    errno = ENOSPC; /* what a short write means */
    return pwrite(store->file, bytes, size, place) == (ssize_t)size ? RETREAD_OK : fail_file(error);
}

static enum retread_status load(const struct rt_call_store *store, void *bytes, size_t size, uint64_t place,
                                struct retread_error *error)
{
    errno = EIO;
    return pread(store->file, bytes, size, place) == (ssize_t)size ? RETREAD_OK : fail_file(error);
}

static uint64_t stored_count(const struct rt_call_rows *rows)
{
    return (uint64_t)rows->stored_pages * RT_CALLS_A_PAGE;
}

static uint64_t place_of(const struct rt_call_rows *rows, uint64_t index)
{
    return rows->pages.items[index / RT_CALLS_A_PAGE] + index % RT_CALLS_A_PAGE * sizeof(struct rt_call);
}

/* At least a page stays, so that most calls end while their rows are still in memory. */
static enum retread_status save_pages(struct rt_call_store *store, struct rt_call_rows *rows,
                                      struct retread_error *error)
{
    size_t saved = 0;

    for (; rows->latest.count - saved >= 2 * RT_CALLS_A_PAGE; saved += RT_CALLS_A_PAGE) {
        if (rows->stored_pages == rows->pages.count) {
            if (!RT_PUSH(&rows->pages, store->file_size))
                return rt_fail_memory(error);
            store->file_size += PAGE_SIZE;
        }
        RT_TRY(save(store, rows->latest.items + saved, PAGE_SIZE, rows->pages.items[rows->stored_pages++],
                    error));
    }
    rows->latest.count -= saved;
    memmove(rows->latest.items, rows->latest.items + saved, rows->latest.count * sizeof *rows->latest.items);
    return RETREAD_OK;
}

enum retread_status rt_call_rows_append(struct rt_call_store *store, struct rt_call_rows *rows,
                                        const struct rt_call *call, struct retread_error *error)
{
    size_t capacity = rows->latest.capacity;

    if (rows->latest.count == capacity && capacity >= 2 * RT_CALLS_A_PAGE && !store->stays_in_memory &&
        store->rows_in_memory + capacity > MOST_ROWS_IN_MEMORY)
        RT_TRY(save_pages(store, rows, error));
    if (!RT_PUSH(&rows->latest, *call))
        return rt_fail_memory(error);
    store->rows_in_memory += rows->latest.capacity - capacity;
    rows->count++;
    return RETREAD_OK;
}

enum retread_status rt_call_rows_truncate(struct rt_call_store *store, struct rt_call_rows *rows,
                                          uint64_t count, struct retread_error *error)
{
    if (count < stored_count(rows)) {
        rows->stored_pages = count / RT_CALLS_A_PAGE;
        RT_TRY(load(store, rows->latest.items, PAGE_SIZE, rows->pages.items[rows->stored_pages], error));
    }
    rows->count = count;
    rows->latest.count = count - stored_count(rows);
    return RETREAD_OK;
}

enum retread_status rt_call_rows_get(const struct rt_call_store *store, struct rt_call_rows *rows,
                                     uint64_t index, struct rt_call *copy, struct rt_call **call,
                                     struct retread_error *error)
{
    *call = index < stored_count(rows) ? copy : &rows->latest.items[index - stored_count(rows)];
    return *call == copy ? load(store, copy, sizeof *copy, place_of(rows, index), error) : RETREAD_OK;
}

enum retread_status rt_call_rows_put(struct rt_call_store *store, const struct rt_call_rows *rows,
                                     uint64_t index, const struct rt_call *copy, struct retread_error *error)
{
    return save(store, copy, sizeof *copy, place_of(rows, index), error);
}

enum retread_status rt_call_rows_page(const struct rt_call_store *store, const struct rt_call_rows *rows,
                                      size_t page, struct rt_call buffer[RT_CALLS_A_PAGE],
                                      const struct rt_call **calls, size_t *count,
                                      struct retread_error *error)
{
    uint64_t first = (uint64_t)page * RT_CALLS_A_PAGE;

    *count = RT_MIN(rows->count - first, (uint64_t)RT_CALLS_A_PAGE);
    *calls = page < rows->stored_pages ? buffer : rows->latest.items + (first - stored_count(rows));
    return *calls == buffer ? load(store, buffer, PAGE_SIZE, rows->pages.items[page], error) : RETREAD_OK;
}

void rt_call_rows_release(struct rt_call_rows *rows)
{
    RT_RELEASE(&rows->pages);
    RT_RELEASE(&rows->latest);
}

void rt_call_store_release(struct rt_call_store *store)
{
    if (store->has_file)
        close(store->file);
    RT_RELEASE(&store->values);
    *store = (struct rt_call_store){ 0 };
}
