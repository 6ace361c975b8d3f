/*
 * Appends to a file through a few buffers, which a thread of its own writes out. The kernel takes about half
 * as long to store a trace as the recorder takes to make it, and the program would wait for both.
 */
#ifndef RT_RECORDING_PERF_WRITE_QUEUE_H
#define RT_RECORDING_PERF_WRITE_QUEUE_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum { RT_QUEUED_BUFFERS = 8, RT_QUEUED_BUFFER_SIZE = 256 << 10 };

struct rt_write_queue {
    int fd;
    int failure;       /* see rt_write_queue_failure() */
    uint64_t written;  /* the file's size. Read it only after rt_write_queue_wait() */
    uint64_t appended; /* the same, once all has been written */
    uint64_t released; /* how much of that the thread may write */

    bool has_thread, is_ending;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint8_t bytes[RT_QUEUED_BUFFERS * RT_QUEUED_BUFFER_SIZE]; /* by offset in the file, modulo their size */
};

/* The file must be empty. One thread at a time may use the queue. */
void rt_write_queue_start(struct rt_write_queue *queue, int fd);
/* Writes the rest, and ends the thread. The queue can still be used afterwards. */
void rt_write_queue_wait(struct rt_write_queue *queue);

void rt_write_queue_append(struct rt_write_queue *queue, const void *bytes, size_t size);
/* Has all that was appended written soon, without waiting for its buffer to fill. */
void rt_write_queue_flush(struct rt_write_queue *queue);

/* The errno of the first write that failed, after which nothing more is written; or 0. */
static inline int rt_write_queue_failure(const struct rt_write_queue *queue)
{
    return __atomic_load_n(&queue->failure, __ATOMIC_ACQUIRE);
}

#endif
