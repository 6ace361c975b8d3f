/* Records from several rings, put in order of time. A zeroed queue is empty. */
#ifndef RT_RECORD_ATTACH_QUEUE_H
#define RT_RECORD_ATTACH_QUEUE_H

#include "base/array.h"

#include <stdint.h>

struct rt_queued_record {
    uint64_t time, number;
    void *record;
};

struct rt_record_queue {
    RT_ARRAY(struct rt_queued_record) records;
    uint64_t added;
    uint64_t newest; /* the latest time that was added */
    bool is_sorted;
};

/* The queue frees the record, unless it is taken. False when memory runs out. */
bool rt_record_queue_add(struct rt_record_queue *queue, uint64_t time, void *record);

/*
 * The earliest, or NULL if that is later than `until`. Records of equal time keep the order in which they
 * came: a clock can stand still, as in a busy virtual machine, and an exec must stay ahead of its mappings.
 */
void *rt_record_queue_take(struct rt_record_queue *queue, uint64_t until);

void rt_record_queue_release(struct rt_record_queue *queue);

#endif
