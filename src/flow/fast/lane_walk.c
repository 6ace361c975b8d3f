/* The innermost loop: one memo entry a step, with no branch that depends on the trace. */
#include "flow/fast/lane.h"

#define BIT_INSTRUCTIONS __attribute__((target("bmi,bmi2")))

/* The memo's fields, which stores through other pointers would otherwise make the compiler load again. */
struct table {
    struct rt_memo_entry *slots;
    uint32_t shift;
};

RT_INLINE struct table table_of(const struct rt_memo *memo)
{
    return (struct table){ memo->slots, memo->shift };
}

RT_INLINE void aim(struct table table, struct rt_lane_head *head, uint32_t state, uint32_t position,
                   const uint32_t *target)
{
    uint32_t count = RT_MIN(target[RT_TARGET_POSITION] - position, (uint32_t)RT_MEMO_WIDTH),
             stop_bit = 1U << count;
    uint32_t outcomes = (uint32_t)rt_load(head->outcomes + position / 8, 4) >> position % 8;

    head->key = rt_memo_key(state, (outcomes & (stop_bit - 1)) | stop_bit);
    head->slot = &table.slots[rt_hash(head->key) >> table.shift];
    __builtin_prefetch(head->slot);
}

void rt_lane_aim(const struct rt_memo *memo, struct rt_lane_head *head, uint32_t state)
{
    aim(table_of(memo), head, state, head->position, head->target);
}

/* False, with nothing changed, if the next state is not known. */
RT_INLINE bool step(struct table table, struct rt_lane_head *head, const struct rt_memo_entry *entry,
                    bool edges)
{
    uint32_t *stack = head->stack;
    uint32_t *target = head->target;
    size_t takes_target = entry->takes_target;
    ptrdiff_t change = (ptrdiff_t)entry->stack_change;
    uint32_t position = head->position + entry->outcomes_used, target_state = target[RT_TARGET_STATE];

    memcpy(stack, entry->words, sizeof entry->words);
    uint32_t top = stack[change];
    __asm__("" : "+r"(top), "+r"(target_state)); /* both are loaded, so that the choice is no branch */
    uint32_t state = takes_target ? target_state : top;
    if (RT_UNLIKELY(state < RT_STATE_FIRST))
        return false;

    if (edges)
        target[RT_TARGET_POSITION] = takes_target ? stack[RT_MAX(change, 0)] : target[RT_TARGET_POSITION];
    /* The processor's stack forgets its oldest entries. */
    memset(stack + entry->stack_peak - RT_RETURN_STACK_DEPTH - RT_COUNT(entry->words), 0,
           sizeof entry->words);
    target += takes_target;
    head->stack = stack + change;
    head->target = target;
    head->position = position;
    aim(table, head, state, position, target);
    return true;
}

static bool step_anywhere(struct rt_lanes *lanes, struct rt_lane_head *head,
                          const struct rt_memo_entry *entry)
{
    return step(table_of(&lanes->memo), head, entry, lanes->counts_edges);
}

/* No target follows the last outcomes, whatever their key says, so their walk is not for the memo. */
static bool step_near_end(struct rt_lanes *lanes, struct rt_lane_head *head)
{
    struct rt_memo_walk walk;

    if (head->position == head->target[RT_TARGET_POSITION] ||
        !rt_memo_walk(&lanes->memo, head->key, false, &walk) || !step_anywhere(lanes, head, &walk.entry))
        return false;
    rt_memo_count_once(&lanes->memo, &walk);
    return true;
}

/* The entry is not in its home slot, or did not do. */
__attribute__((noinline)) static bool step_slowly(struct rt_lanes *lanes, struct rt_lane_head *head)
{
    struct rt_memo *memo = &lanes->memo;
    bool target_follows = head->target[RT_TARGET_POSITION] - head->position < RT_MEMO_WIDTH;
    if (target_follows && head->target[RT_TARGET_STATE] == RT_STATE_NONE)
        return step_near_end(lanes, head);

    struct rt_memo_entry *slot = rt_memo_find(memo, head->key), *slots = memo->slots;
    if (slot->key) {
        bool stepped = step_anywhere(lanes, head, slot);
        slot->count += stepped;
        return stepped;
    }
    struct rt_memo_walk walk;
    if (!rt_memo_walk(memo, head->key, target_follows, &walk) || !step_anywhere(lanes, head, &walk.entry))
        return false;
    rt_memo_add(memo, slot, &walk);
    for (size_t i = 0; memo->slots != slots && i < lanes->running; i++)
        lanes->heads[i].slot = rt_memo_home(memo, lanes->heads[i].key);
    return true;
}

RT_INLINE struct rt_lane_head *walk_round(struct rt_lanes *lanes, bool edges)
{
    struct rt_lane_head *end = lanes->heads + lanes->running;
    struct table table = table_of(&lanes->memo);

    for (unsigned round = 0; round < RT_LANE_ROUND; round++) {
        struct rt_lane_head *head = lanes->heads;
        do {
            struct rt_memo_entry *entry = head->slot;
            if (RT_LIKELY(entry->key == head->key && step(table, head, entry, edges))) {
                entry->count++;
                continue;
            }
            if (!step_slowly(lanes, head))
                return head;
            table = table_of(&lanes->memo);
        } while (++head < end);
    }
    return NULL;
}

static struct rt_lane_head *walk_portably(struct rt_lanes *lanes)
{
    return walk_round(lanes, lanes->counts_edges);
}

BIT_INSTRUCTIONS static struct rt_lane_head *walk_with_bmi(struct rt_lanes *lanes)
{
    return lanes->counts_edges ? walk_round(lanes, true) : walk_round(lanes, false);
}

/* Moves the entries that still count back to the middle, if another round might leave the array. */
static void center_stack(struct rt_lane_head *head)
{
    struct rt_lane *lane = head->lane;
    uint32_t *base = lane->stack + RT_LANE_STACK_BASE, *kept = base - RT_RETURN_STACK_DEPTH;
    ptrdiff_t drift = head->stack - base;

    if (drift >= -RT_LANE_ROUND && drift <= RT_LANE_ROUND)
        return;
    memmove(kept, head->stack - RT_RETURN_STACK_DEPTH, RT_RETURN_STACK_DEPTH * sizeof *base);
    memset(lane->stack, 0, (kept - lane->stack) * sizeof *base);
    lane->drift += drift;
    head->stack = base;
}

struct rt_lane_head *rt_lanes_walk(struct rt_lanes *lanes)
{
    struct rt_lane_head *stopped;

    do {
        if (lanes->memo.uses > UINT32_MAX / 2)
            rt_memo_flush(&lanes->memo);
        lanes->memo.uses += RT_LANE_ROUND * lanes->running;
        for (size_t i = 0; i < lanes->running; i++)
            center_stack(&lanes->heads[i]);
        stopped = lanes->portable ? walk_portably(lanes) : walk_with_bmi(lanes);
    } while (!stopped);
    return stopped;
}
