/* Finds where breakpoints are hit: first in the nearest window, and then by passes that keep no blocks. */
#include "base/search.h"
#include "base/error.h"
#include "views/replay/range_pass.h"
#include "views/replay/window.h"

enum { FIRST_BACKWARD_RANGE = 16 * RT_WINDOW_INSTRUCTIONS };

struct searcher {
    struct rt_range_pass pass;
    const struct rt_breakpoint_search *search;
    struct rt_breakpoint_hit *hit;
    RT_ARRAY(bool) has_breakpoint; /* by function; the blocks of the others are not looked at */
};

int rt_compare_addresses(const void *a, const void *b)
{
    return RT_ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

static bool may_hit(const struct rt_breakpoint_search *search, const struct rt_replayed_thread *thread)
{
    return (!search->only || thread == search->only) && thread != search->except;
}

/* Blocks come in order. A forward search ends its range at the first hit, and a backward one keeps the last.
 */
static void check_block(struct searcher *searcher, const struct rt_replayed_thread *thread,
                        const struct retread_block *block, uint64_t address, uint64_t position)
{
    const struct rt_breakpoint_search *search = searcher->search;
    struct rt_position_range *range = &searcher->pass.range;
    uint64_t last_byte = address + block->size - 1;
    size_t below = RT_COUNT_UP_TO_KEY(search->addresses, search->count, &last_byte, rt_compare_addresses);

    if (!below || search->addresses[below - 1] < address)
        return;
    for (unsigned i = 0; i < block->instructions; address += block->lengths[i++], position++) {
        if (position < range->first || position >= range->end ||
            !bsearch(&address, search->addresses, below, sizeof address, rt_compare_addresses))
            continue;
        *searcher->hit = (struct rt_breakpoint_hit){ position, thread };
        range->end = search->is_backward ? range->end : position;
    }
}

static void search_window(struct searcher *searcher, const struct rt_block_window *window)
{
    const struct rt_replayed_thread *threads = searcher->pass.execution->threads.items;
    const struct rt_position_range *range = &searcher->pass.range;
    const struct rt_window_block *blocks = window->blocks.items;
    size_t first = rt_blocks_before(window, range->first);
    size_t end = RT_COUNT_UP_TO(blocks, window->blocks.count, position, range->end - 1);

    for (size_t i = first; i < end && !searcher->hit->thread; i++) {
        const struct rt_window_block *ran =
            &blocks[searcher->search->is_backward ? end - 1 - (i - first) : i];
        if (may_hit(searcher->search, &threads[ran->thread]))
            check_block(searcher, &threads[ran->thread], ran->block, ran->address, ran->position);
    }
}

static void check_span(struct searcher *searcher, const struct rt_replay *replay, const struct rt_span *span)
{
    for (struct rt_chunk_place place = span->start; place.position < span->end_position;) {
        uint64_t position = rt_position_of_place(&searcher->pass, &place),
                 bias = rt_chunk_bias(span->chunk, place.run);
        const struct retread_block *block =
            rt_block_of_exit(replay->code, rt_chunk_next_block(span->chunk, &place));
        check_block(searcher, searcher->pass.thread, block, bias + block->offset, position);
    }
}

RT_INLINE void take_span(void *view, struct rt_replay *replay, const struct rt_moment *now,
                         const struct rt_span *span)
{
    struct searcher *searcher = view;
    bool has_breakpoint =
        span->function < searcher->has_breakpoint.count && searcher->has_breakpoint.items[span->function];

    (void)now;
    if (RT_UNLIKELY(has_breakpoint || span->straddles) && span->kind == RT_SPAN_CODE &&
        may_hit(searcher->search, searcher->pass.thread)) {
        struct rt_span copy = *span; /* so that the original can stay in registers */
        check_span(searcher, replay, &copy);
    }
}

static enum retread_status take_batch(void *context, struct rt_replay *replay, const struct rt_batch *batch,
                                      void *result, struct retread_error *error)
{
    static const struct rt_replay_hooks hooks = { .span = take_span };

    (void)result, (void)error;
    return rt_range_pass_take(context, replay, batch, &hooks);
}

/* Marks every function that has ever been at one of the addresses. False when memory runs out. */
static bool mark_functions(struct searcher *searcher)
{
    const struct rt_execution *execution = searcher->pass.execution;
    struct rt_functions *functions = rt_pass_functions(execution->flow);

    if (!functions)
        return false;
    RT_EACH (period, &execution->periods) {
        if (period > execution->periods.items && period->view == period[-1].view)
            continue;
        for (size_t i = 0; i < searcher->search->count; i++) {
            uint64_t address = searcher->search->addresses[i];
            const struct retread_mapping *mapping =
                retread_image_find(execution->image, period->view, address);
            if (!mapping)
                continue;
            const struct rt_extent *extent =
                rt_functions_find(functions, mapping->binary, address - mapping->start + mapping->offset);
            if (!extent || !RT_EXTEND(&searcher->has_breakpoint, (size_t)extent->function + 1))
                return false;
            searcher->has_breakpoint.items[extent->function] = true;
        }
    }
    return true;
}

/* A pass only goes forward, so a backward search takes ever longer ranges, from the end. */
static enum retread_status search_by_passes(struct searcher *searcher, struct rt_position_range left,
                                            struct retread_error *error)
{
    uint64_t length = searcher->search->is_backward ? FIRST_BACKWARD_RANGE : UINT64_MAX;

    if (!mark_functions(searcher))
        return rt_fail_memory(error);
    for (; left.first < left.end && !searcher->hit->thread; length *= 2) {
        searcher->pass.range =
            (struct rt_position_range){ left.end - RT_MIN(length, left.end - left.first), left.end };
        left.end = searcher->pass.range.first;
        RT_TRY(rt_range_pass_run(&(struct rt_view){ searcher, .take = take_batch }, error));
    }
    return RETREAD_OK;
}

enum retread_status rt_find_breakpoint(struct rt_execution *execution,
                                       const struct rt_breakpoint_search *search,
                                       struct rt_breakpoint_hit *hit, struct retread_error *error)
{
    struct rt_position_range left = search->range;
    struct searcher searcher = { { execution, left }, search, hit };
    const struct rt_block_window *window;

    *hit = (struct rt_breakpoint_hit){ RT_NOWHERE };
    if (left.first >= left.end || !search->count)
        return RETREAD_OK;
    RT_TRY(rt_block_window_at(execution, search->is_backward ? left.end - 1 : left.first, &window, error));
    search_window(&searcher, window);
    if (search->is_backward)
        left.end = window->range.first;
    else
        left.first = window->range.end;
    if (hit->thread || left.first >= left.end)
        return RETREAD_OK;

    enum retread_status status = search_by_passes(&searcher, left, error);
    RT_RELEASE(&searcher.has_breakpoint);
    return status;
}
