/* A thread's last branches. A run of one branch that goes the same way, as in a short loop, is kept once. */
#include "views/crash/crash.h"

#include "base/error.h"

struct branch {
    struct retread_location from, to;
    uint8_t kind;
    bool taken;
    uint64_t count;
};

struct ring {
    struct branch *items;
    size_t size, count;                  /* the count goes on rising */
    const struct retread_block *pending; /* whose branch has yet to arrive */
    struct rt_ran last_ran;
};

static bool is_same_location(struct retread_location a, struct retread_location b)
{
    return a.binary == b.binary && a.offset == b.offset;
}

static void arrive(struct ring *ring, struct retread_location to)
{
    const struct retread_block *block = RT_TAKE(ring->pending);

    if (!block || block->branch == RETREAD_BRANCH_NONE || block->branch == RETREAD_BRANCH_CALL_NEXT)
        return;

    struct branch branch = {
        { retread_block_binary(block), rt_last_instruction(block) }, to, block->branch, .count = 1
    };
    struct branch *latest = ring->count ? &ring->items[(ring->count - 1) % ring->size] : NULL;
    branch.taken = block->branch != RETREAD_BRANCH_CONDITIONAL || to.offset != block->offset + block->size;
    if (latest && is_same_location(latest->from, branch.from) && is_same_location(latest->to, to))
        latest->count++;
    else
        ring->items[ring->count++ % ring->size] = branch;
}

static void take_record(struct ring *ring, const struct retread_record *record)
{
    if (record->kind == RETREAD_RECORD_BLOCKS && record->count) {
        struct retread_binary *binary = retread_block_binary(record->blocks[0]);
        for (size_t i = 0; i < record->count; i++) {
            arrive(ring, (struct retread_location){ binary, record->blocks[i]->offset });
            ring->pending = record->blocks[i];
        }
        ring->last_ran = (struct rt_ran){ { binary, rt_last_instruction(ring->pending) },
                                          ring->pending->branch,
                                          ring->pending->mode };
    } else if (record->kind == RETREAD_RECORD_GAP && record->gap->cause == RETREAD_GAP_NO_MAPPING) {
        arrive(ring, (struct retread_location){ NULL, record->gap->address });
    } else if (record->kind != RETREAD_RECORD_EVENT || record->event->type == RETREAD_EVENT_ENABLE) {
        /* What runs next may be a handler, and not the branch's target. */
        bool resumes = record->kind == RETREAD_RECORD_EVENT && record->event->flags & RETREAD_EVENT_RESUMED;
        ring->pending = resumes ? ring->pending : NULL;
    }
}

static bool name_branches(struct retread_crash *crash, const struct ring *ring)
{
    size_t count = RT_MIN(ring->count, ring->size);
    struct retread_crash_branch *named = rt_arena_alloc(&crash->arena, (count + 1) * sizeof *named);

    for (size_t i = 0; named && i < count; i++) {
        const struct branch *branch = &ring->items[(ring->count - count + i) % ring->size];
        named[i] = (struct retread_crash_branch){ .kind = branch->kind, branch->taken, branch->count };
        if (!rt_place_find(&crash->places, branch->from.binary, branch->from.offset, &named[i].from) ||
            !rt_place_find(&crash->places, branch->to.binary, branch->to.offset, &named[i].to))
            return false;
    }
    crash->result.branches = named;
    crash->result.branch_count = count;
    return named;
}

enum retread_status rt_find_last_branches(struct retread_crash *crash, struct retread_flow *flow,
                                          const struct retread_location *next, size_t most,
                                          struct rt_ran *last_ran, struct retread_error *error)
{
    RT_AUTO_FREE struct branch *items = calloc(most, sizeof *items);
    struct ring ring = { items, most };
    const struct retread_record *records;
    size_t count;

    if (!items)
        return rt_fail_memory(error);
    enum retread_status status = retread_flow_rewind(flow, error);
    while (!status && !(status = retread_flow_next(flow, &records, &count, error)))
        for (size_t i = 0; i < count; i++)
            take_record(&ring, &records[i]);
    if (status == RETREAD_END && next)
        arrive(&ring, *next);
    if (status == RETREAD_END)
        status = name_branches(crash, &ring) ? RETREAD_OK : rt_fail_memory(error);
    *last_ran = ring.last_ran;
    return status;
}
