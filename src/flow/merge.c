#include "flow/merge.h"

#include "base/error.h"
#include "base/heap.h"

static bool is_before(const struct rt_stream_cursor *a, const struct rt_stream_cursor *b)
{
    return a->key != b->key ? a->key < b->key : a->stream < b->stream;
}

static enum retread_status begin_chunk(struct rt_merge *merge, uint32_t item, struct retread_error *error)
{
    struct rt_chunk *chunk;

    if (!RT_RESERVE(&merge->heap, merge->heap.count + 1))
        return rt_fail_memory(error);
    RT_TRY(rt_pipeline_take(merge->pipeline, &chunk, error));

    struct rt_stream_cursor cursor = { chunk, item < chunk->order.count ? chunk->order.items[item] : 0, item,
                                       chunk->stream };
    merge->heap.items[merge->heap.count++] = cursor;
    RT_HEAP_RISE(&merge->heap, merge->heap.count - 1, is_before);
    merge->has_peeked = false;
    merge->chunks_begun++;
    if (!RT_EXTEND(&merge->is_under_way, (size_t)cursor.stream + 1))
        return rt_fail_memory(error);
    merge->is_under_way.items[cursor.stream] = true;
    return RETREAD_OK;
}

enum retread_status rt_merge_resume(struct rt_merge *merge, const struct rt_merge_position *position,
                                    struct retread_error *error)
{
    RT_EACH (item, &position->items)
        RT_TRY(begin_chunk(merge, *item, error));
    return RETREAD_OK;
}

/* The earliest chunk has given all of its items. */
static enum retread_status end_chunk(struct rt_merge *merge, struct retread_error *error)
{
    struct rt_stream_cursor *cursor = merge->heap.items;
    struct rt_chunk *ended = cursor->chunk, *part;

    if (ended->rest) {
        RT_TRY(rt_pipeline_take_rest(merge->pipeline, ended, &part, error));
        *cursor =
            (struct rt_stream_cursor){ part, part->order.count ? *part->order.items : 0, 0, cursor->stream };
        merge->chunks_begun++;
    } else {
        merge->is_under_way.items[cursor->stream] = false;
        *cursor = merge->heap.items[--merge->heap.count];
    }
    rt_pipeline_release(merge->pipeline, ended);
    RT_HEAP_SINK(&merge->heap, 0, is_before);
    return RETREAD_OK;
}

/* The key from which on the pipeline's next chunk may have items; UINT64_MAX if it must wait anyway. */
static uint64_t next_chunk_key(struct rt_merge *merge)
{
    if (!merge->has_peeked)
        merge->has_next = rt_pipeline_peek(merge->pipeline, &merge->next_stream, &merge->next_time);
    merge->has_peeked = true;

    bool must_wait =
        merge->next_stream < merge->is_under_way.count && merge->is_under_way.items[merge->next_stream];
    return merge->has_next && !must_wait ? rt_order_key(merge->next_time, false) : UINT64_MAX;
}

static bool has_item(const struct rt_stream_cursor *cursor)
{
    return cursor->item < cursor->chunk->order.count;
}

enum retread_status rt_merge_next(struct rt_merge *merge, struct rt_merged_items *items,
                                  struct retread_error *error)
{
    uint64_t limit;

    for (;;) {
        if (merge->heap.count && !has_item(merge->heap.items)) {
            RT_TRY(end_chunk(merge, error));
            continue;
        }
        limit = next_chunk_key(merge);
        if (merge->heap.count && (merge->heap.items->key < limit || limit == UINT64_MAX))
            break;
        if (!merge->has_next)
            return RETREAD_END;
        RT_TRY(begin_chunk(merge, 0, error));
    }

    struct rt_stream_cursor *cursor = merge->heap.items;
    const struct rt_stream_cursor *rival = &merge->heap.items[RT_HEAP_CHILD(&merge->heap, 0, is_before)];
    *items = (struct rt_merged_items){ cursor->chunk, cursor->item };
    do {
        cursor->key =
            ++cursor->item < cursor->chunk->order.count ? cursor->chunk->order.items[cursor->item] : 0;
    } while (has_item(cursor) && cursor->key < limit && (rival == cursor || is_before(cursor, rival)));
    items->end = cursor->item;
    /* A chunk that has ended stays first, with the key 0, and is let go by the next call. */
    if (has_item(cursor))
        RT_HEAP_SINK(&merge->heap, 0, is_before);
    return RETREAD_OK;
}

bool rt_merge_can_save(const struct rt_merge *merge)
{
    RT_EACH (cursor, &merge->heap)
        if (cursor->chunk->is_later_part || cursor->chunk->rest)
            return false;
    return true;
}

bool rt_merge_save(const struct rt_merge *merge, struct rt_merge_position *position)
{
    RT_EACH (cursor, &merge->heap)
        if (has_item(cursor) && !(RT_PUSH(&position->pipeline.again, cursor->chunk->number) &&
                                  RT_PUSH(&position->items, cursor->item)))
            return false;
    return rt_pipeline_save_ranges(merge->pipeline, &position->pipeline.ranges);
}

bool rt_merge_position_copy(struct rt_merge_position *to, const struct rt_merge_position *from)
{
    return RT_COPY(&to->pipeline.again, &from->pipeline.again) &&
           RT_COPY(&to->pipeline.ranges, &from->pipeline.ranges) && RT_COPY(&to->items, &from->items);
}

void rt_merge_position_release(struct rt_merge_position *position)
{
    RT_RELEASE(&position->pipeline.again);
    RT_RELEASE(&position->pipeline.ranges);
    RT_RELEASE(&position->items);
}

void rt_merge_release(struct rt_merge *merge)
{
    rt_pipeline_stop(merge->pipeline);
    RT_EACH (cursor, &merge->heap)
        rt_pipeline_release(merge->pipeline, cursor->chunk);
    rt_pipeline_close(merge->pipeline);
    RT_RELEASE(&merge->heap);
    RT_RELEASE(&merge->is_under_way);
    *merge = (struct rt_merge){ 0 };
}
