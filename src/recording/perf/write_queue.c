#include "recording/perf/write_queue.h"

#include "base/lock.h"
#include "base/util.h"

#include <errno.h>
#include <stddef.h>

void rt_write_queue_start(struct rt_write_queue *queue, int fd)
{
    memset(queue, 0, offsetof(struct rt_write_queue, bytes));
    queue->fd = fd;
    queue->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    queue->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

/* Larger writes take large pages, which a virtual machine often has to get back from its host first. */
enum { LARGEST_WRITE = 32 << 10 };

/* Returns the file's new size. */
static uint64_t write_some(struct rt_write_queue *queue, uint64_t from, uint64_t until)
{
    size_t size = RT_MIN(until - from, LARGEST_WRITE - from % LARGEST_WRITE);
    ssize_t count = TEMP_FAILURE_RETRY(write(queue->fd, queue->bytes + from % sizeof queue->bytes, size));

    if (count <= 0)
        __atomic_store_n(&queue->failure, count ? errno : ENOSPC, __ATOMIC_RELEASE);
    return from + RT_MAX(count, 0);
}

static bool has_work(const struct rt_write_queue *queue)
{
    return queue->written < queue->released && !rt_write_queue_failure(queue);
}

static void *write_released(void *context)
{
    struct rt_write_queue *queue = context;
    RT_LOCK(&queue->lock);

    while (has_work(queue) || !queue->is_ending) {
        if (!has_work(queue)) {
            pthread_cond_wait(&queue->changed, &queue->lock);
            continue;
        }
        uint64_t from = queue->written, until = queue->released;
        pthread_mutex_unlock(&queue->lock);
        from = write_some(queue, from, until);
        pthread_mutex_lock(&queue->lock);
        queue->written = from;
        if (from % RT_QUEUED_BUFFER_SIZE == 0 || !has_work(queue))
            pthread_cond_signal(&queue->changed);
    }
    return NULL;
}

/* Returns when the next buffer is free. Without a thread, the caller writes. */
void rt_write_queue_flush(struct rt_write_queue *queue)
{
    RT_LOCK(&queue->lock);

    queue->released = queue->appended;
    while (!queue->has_thread && has_work(queue))
        queue->written = write_some(queue, queue->written, queue->released);
    pthread_cond_signal(&queue->changed);
    while (has_work(queue) && queue->released - queue->written > sizeof queue->bytes - RT_QUEUED_BUFFER_SIZE)
        pthread_cond_wait(&queue->changed, &queue->lock);
}

void rt_write_queue_wait(struct rt_write_queue *queue)
{
    rt_write_queue_flush(queue);
    if (!queue->has_thread)
        return;
    pthread_mutex_lock(&queue->lock);
    queue->is_ending = true;
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    pthread_join(queue->thread, NULL);
    queue->has_thread = queue->is_ending = false;
}

void rt_write_queue_append(struct rt_write_queue *queue, const void *bytes, size_t size)
{
    for (size_t done = 0, count; done < size && !rt_write_queue_failure(queue); done += count) {
        count = RT_MIN(size - done, RT_QUEUED_BUFFER_SIZE - queue->appended % RT_QUEUED_BUFFER_SIZE);
        memcpy(queue->bytes + queue->appended % sizeof queue->bytes, (const uint8_t *)bytes + done, count);
        queue->appended += count;
        if (queue->appended % RT_QUEUED_BUFFER_SIZE)
            continue;
        if (!queue->has_thread)
            queue->has_thread = !pthread_create(&queue->thread, NULL, write_released, queue);
        rt_write_queue_flush(queue);
    }
}
