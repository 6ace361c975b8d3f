#include "record/attach/queue.h"

#include "base/util.h"

bool rt_record_queue_add(struct rt_record_queue *queue, uint64_t time, void *record)
{
    if (!RT_PUSH(&queue->records, (struct rt_queued_record){ time, queue->added++, record })) {
        free(record);
        return false;
    }
    queue->newest = RT_MAX(queue->newest, time);
    queue->is_sorted = false;
    return true;
}

static int latest_first(const void *left, const void *right)
{
    const struct rt_queued_record *a = left, *b = right;
    return RT_ORDER(b->time, a->time) ?: RT_ORDER(b->number, a->number);
}

void *rt_record_queue_take(struct rt_record_queue *queue, uint64_t until)
{
    if (!queue->is_sorted)
        RT_SORT(&queue->records, latest_first);
    queue->is_sorted = true;
    if (!queue->records.count || queue->records.items[queue->records.count - 1].time > until)
        return NULL;
    return queue->records.items[--queue->records.count].record;
}

void rt_record_queue_release(struct rt_record_queue *queue)
{
    RT_EACH (queued, &queue->records)
        free(queued->record);
    RT_RELEASE(&queue->records);
}
