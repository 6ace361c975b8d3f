#include "flow/fast/chunk.h"

#include "base/search.h"
#include "flow/step/cursor.h"

uint64_t rt_chunk_bias(const struct rt_chunk *chunk, uint32_t run)
{
    uint32_t walk = run / RT_RUNS_A_WALK;
    const struct rt_placement *placements = chunk->placements.items;

    return rt_bias_from(&placements[RT_LAST_AT_MOST(placements, chunk->placements.count, walk, walk)],
                        chunk->walks.items[walk]);
}

/* The first position whose time is at least `time`, which lies within the anchors' times. */
static uint32_t position_at(const struct rt_anchor *anchors, size_t count, uint64_t time)
{
    const struct rt_anchor *before = &anchors[RT_LAST_AT_MOST(anchors, count, time, time - 1)];
    uint32_t early = before->position, late = before[1].position;

    while (late - early > 1) {
        struct rt_interpolation times = rt_interpolation_from(before);
        uint32_t middle = early + (late - early) / 2;
        *(rt_time_at(&times, middle) < time ? &early : &late) = middle;
    }
    return late;
}

struct rt_chunk_place rt_chunk_place_at(const struct rt_chunk *chunk, const struct rt_mark *mark,
                                        uint64_t time)
{
    const struct rt_anchor *anchors = &chunk->anchors.items[mark->anchor];
    size_t count = mark[1].anchor - mark->anchor;
    struct rt_chunk_place place = rt_place_of_mark(mark);

    if (time <= anchors[0].time)
        return place;
    if (time > anchors[count - 1].time)
        return rt_place_of_mark(mark + 1);

    uint32_t position = position_at(anchors, count, time);
    for (const struct rt_walk *const *walk = &chunk->walks.items[place.run / RT_RUNS_A_WALK];
         place.run < mark[1].run && place.position + (*walk)->instructions <= position; walk++) {
        place.position += (*walk)->instructions;
        place.run += RT_RUNS_A_WALK;
    }
    while (place.position < position)
        rt_chunk_next_block(chunk, &place);
    return place;
}

void rt_chunk_clear(struct rt_chunk *chunk)
{
    RT_EACH (memo, &chunk->memos)
        rt_memo_release(*memo);
    rt_cursor_destroy(RT_TAKE(chunk->rest));
    chunk->walks.count = chunk->placements.count = chunk->anchors.count = chunk->marks.count = 0;
    chunk->edges.count = chunk->memos.count = chunk->order.count = 0;
    chunk->last_batch = 0;
    chunk->is_ready = chunk->is_later_part = chunk->is_only_counted = false;
}

void rt_chunk_destroy(struct rt_chunk *chunk)
{
    rt_chunk_clear(chunk);
    RT_RELEASE(&chunk->walks);
    RT_RELEASE(&chunk->placements);
    RT_RELEASE(&chunk->anchors);
    RT_RELEASE(&chunk->marks);
    RT_RELEASE(&chunk->edges);
    RT_RELEASE(&chunk->memos);
    RT_RELEASE(&chunk->order);
    free(chunk);
}
