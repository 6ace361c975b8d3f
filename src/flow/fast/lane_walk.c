/* The innermost loop: one memo entry a step, with no branch that depends on the trace. */
#include "flow/fast/lane.h"

#define BIT_INSTRUCTIONS __attribute__((target("bmi,bmi2")))

/* What each step needs. This copy stays in registers, where the compiler would load or make the values again.
 */
struct table {
    const char *slots;
    size_t mask;
    uint32_t width; /* RT_MEMO_WIDTH */
    uint32_t __attribute__((vector_size(16))) zeroes;
};

RT_INLINE struct table table_of(const struct rt_lanes *lanes)
{
    struct table table = { (const char *)lanes->memo.table->slots, rt_memo_mask(lanes->memo.table),
                           RT_MEMO_WIDTH };

    __asm__("" : "+r"(table.width), "+x"(table.zeroes));
    return table;
}

RT_INLINE const struct rt_memo_entry *entry_at(struct table table, size_t offset)
{
    return (const struct rt_memo_entry *)(table.slots + offset);
}

/* Makes the key of the next step, and starts to fetch its entry. */
RT_INLINE void aim(struct table table, struct rt_lane_head *head, uint64_t code_id, uint32_t position,
                   const uint32_t *tip)
{
    uint32_t count = RT_MIN(tip[RT_TIP_POSITION] - position, table.width);
    uint32_t tnt_bits = (uint32_t)rt_load(head->tnt_bits + position / 8, 4) >> position % 8;

    head->key = rt_memo_key(code_id, (tnt_bits & ((1U << count) - 1)) | 1U << count);
    head->home = rt_memo_home(head->key, table.mask);
    __builtin_prefetch(entry_at(table, head->home));
}

void rt_lane_aim(const struct rt_lanes *lanes, struct rt_lane_head *head, uint32_t code_id)
{
    aim(table_of(lanes), head, code_id, head->position, head->tip);
}

/* A step under way. All is read before anything is stored, so that the compiler reads nothing twice. */
struct step {
    uint32_t *stack, *tip;
    ptrdiff_t stack_change;
    size_t takes_tip;
    uint64_t code_id; /* at which the walk ends, if that is known */
};

/* Changes nothing but what lies above the stack. */
RT_INLINE struct step begin_step(const struct rt_lane_head *head, const struct rt_memo_entry *entry)
{
    struct step step = { head->stack, head->tip, (ptrdiff_t)entry->stack_change, entry->takes_tip };
    uint64_t tip_target = step.tip[RT_TIP_CODE_ID];

    memcpy(step.stack, entry->words, sizeof entry->words);
    uint64_t top = step.stack[step.stack_change];
    __asm__("" : "+r"(top), "+r"(tip_target)); /* both are loaded, so that the choice is no branch */
    step.code_id = step.takes_tip ? tip_target : top;
    return step;
}

/* The processor's return stack forgets its oldest entries when a walk pushes new ones. */
RT_INLINE void forget_oldest_callers(struct table table, uint32_t *stack, const struct rt_memo_entry *entry)
{
    memcpy(stack + entry->stack_peak - RT_RETURN_STACK_DEPTH - RT_COUNT(entry->words), &table.zeroes,
           sizeof entry->words);
}

/* What a step notes besides the lane's state. */
struct notes {
    bool counts, edges;
};

RT_INLINE struct notes notes_of(const struct rt_lanes *lanes)
{
    return (struct notes){ lanes->counts_walks, lanes->take_edge };
}

RT_INLINE void note_walk(struct rt_lane_head *head, uint32_t walk, size_t round, struct notes notes)
{
    if (notes.counts)
        head->walk_counts[walk]++;
    else
        head->next_walk[round] = walk;
}

/* The caller moves `next_walk` on, past `round` and this walk. */
RT_INLINE void finish_step(struct table table, struct rt_lane_head *head, const struct rt_memo_entry *entry,
                           struct step step, size_t round, struct notes notes)
{
    uint32_t *tip = step.tip + step.takes_tip, position = head->position + entry->tnt_count;

    /* A walk that takes no TIP writes this too, but the one that takes it writes last. */
    if (notes.edges)
        step.tip[RT_TIP_SOURCE] = step.stack[RT_MAX(step.stack_change, 0)];
    forget_oldest_callers(table, step.stack, entry);
    note_walk(head, entry->walk, round, notes);
    head->stack = step.stack + step.stack_change;
    head->tip = tip;
    head->position = position;
    aim(table, head, step.code_id, position, tip);
}

/* False if the lane must stop. It still takes a walk that only ends in the unknown, to spare the stepper. */
RT_INLINE bool step_anywhere(struct rt_lanes *lanes, struct rt_lane_head *head,
                             const struct rt_memo_entry *entry)
{
    struct rt_lane *lane = head->lane;
    struct step step = begin_step(head, entry);

    if (step.code_id >= RT_CODE_ID_AFTER_EXIT)
        step.code_id = rt_code_id_after_exit(lane->translation, step.code_id - RT_CODE_ID_AFTER_EXIT);
    if (rt_is_code_id(step.code_id)) {
        finish_step(table_of(lanes), head, entry, step, 0, notes_of(lanes));
        head->next_walk++;
        return true;
    }
    if (step.takes_tip && step.code_id == RT_CODE_ID_UNKNOWN) {
        finish_step(table_of(lanes), head, entry, step, 0, notes_of(lanes));
        head->next_walk++;
        lane->stop = RT_STOP_AT_UNKNOWN_TARGET;
    } else if (!entry->takes_tip && entry->stack_change < 0) {
        forget_oldest_callers(table_of(lanes), head->stack, entry);
        note_walk(head, lane->last_walk = entry->walk, 0, notes_of(lanes));
        head->next_walk++;
        head->position += entry->tnt_count - 1;
        lane->stop = RT_STOP_IN_RETURN;
    }
    return false;
}

/* The entry is not in its home's cache line, or is not in the memo yet, or does not end at a known code id.
 */
RT_NOINLINE bool step_slowly(struct rt_lanes *lanes, struct rt_lane_head *head)
{
    struct rt_memo_user *memo = &lanes->memo;
    uint32_t tnt_count = head->tip[RT_TIP_POSITION] - head->position;
    bool is_near_end = tnt_count < RT_MEMO_WIDTH && head->tip[RT_TIP_CODE_ID] == RT_CODE_ID_NONE;
    uint64_t key = head->key | (is_near_end ? RT_MEMO_KEY_AT_END : 0);

    if (is_near_end && !tnt_count)
        return false;
    const struct rt_memo_entry *entry = rt_memo_find(memo->table, key);
    if (!entry && !tnt_count)
        entry = rt_memo_find(memo->table, key | RT_MEMO_KEY_BEFORE_TIP);
    if (entry)
        return step_anywhere(lanes, head, entry);

    struct rt_walk_draft draft;
    if (!rt_memo_work_out(memo, head->key, tnt_count < RT_MEMO_WIDTH && !is_near_end, &draft) ||
        !rt_memo_add(memo, key | (tnt_count || draft.entry.takes_tip ? 0 : RT_MEMO_KEY_BEFORE_TIP), &draft))
        return false;
    bool grew = rt_memo_follow_growth(memo);
    for (size_t i = 0; grew && i < lanes->running; i++)
        rt_lane_aim(lanes, &lanes->heads[i], (uint32_t)lanes->heads[i].key);
    return step_anywhere(lanes, head, &draft.entry);
}

RT_INLINE bool has_key(const struct rt_memo_entry *entry, uint64_t key)
{
    return atomic_load_explicit(&entry->key, memory_order_acquire) == key;
}

/* False, with the lane as it was, if the step needs step_slowly(). */
RT_INLINE bool step_quickly(struct table table, struct rt_lane_head *head, size_t round, struct notes notes)
{
    size_t slot = head->home;

    if (RT_UNLIKELY(!has_key(entry_at(table, slot), head->key)) &&
        !has_key(entry_at(table, slot ^= sizeof(struct rt_memo_entry)), head->key))
        return false;

    struct step step = begin_step(head, entry_at(table, slot));
    if (RT_UNLIKELY(!rt_is_code_id(step.code_id)))
        return false;
    finish_step(table, head, entry_at(table, slot), step, round, notes);
    return true;
}

/* Moves each lane's `next_walk` past so many whole rounds, and the first `stepped` lanes' past one more walk.
 */
static void end_rounds(struct rt_lanes *lanes, size_t rounds, size_t stepped)
{
    for (size_t i = 0; i < lanes->running; i++)
        lanes->heads[i].next_walk += rounds + (i < stepped);
}

/* False if the lane must stop, and the rounds have then been ended. */
RT_NOINLINE bool step_slowly_in_round(struct rt_lanes *lanes, size_t lane, size_t round)
{
    struct rt_lane_head *head = &lanes->heads[lane];

    head->next_walk += round;
    bool goes_on = step_slowly(lanes, head);
    head->next_walk -= round + goes_on;
    if (!goes_on) {
        end_rounds(lanes, round, lane);
        lanes->rounds_left -= round + 1;
    }
    return goes_on;
}

RT_INLINE struct rt_lane_head *walk_in_turns(struct rt_lanes *lanes, size_t running, struct notes notes)
{
    struct table table = table_of(lanes);

    for (size_t round = 0; round < lanes->rounds_left; round++) {
        /* With code of its own for each lane, the processor learns which loads follow from which stores. */
#pragma GCC unroll 8
        for (size_t i = 0; i < RT_LANES; i++) {
            if (RT_UNLIKELY(i == running))
                break;
            if (RT_LIKELY(step_quickly(table, &lanes->heads[i], round, notes)))
                continue;
            if (!step_slowly_in_round(lanes, i, round))
                return &lanes->heads[i];
            table = table_of(lanes);
        }
    }
    end_rounds(lanes, lanes->rounds_left, 0);
    lanes->rounds_left = 0;
    return NULL;
}

/* With one lane, each step waits for the one before, so this keeps the head in registers. */
RT_INLINE struct rt_lane_head *walk_alone(struct rt_lanes *lanes, struct notes notes)
{
    struct rt_lane_head head = *lanes->heads;
    struct table table = table_of(lanes);

    while (lanes->rounds_left) {
        lanes->rounds_left--;
        if (RT_LIKELY(step_quickly(table, &head, 0, notes))) {
            head.next_walk++;
            continue;
        }
        *lanes->heads = head;
        if (!step_slowly(lanes, lanes->heads))
            return lanes->heads;
        head = *lanes->heads;
        table = table_of(lanes);
    }
    *lanes->heads = head;
    return NULL;
}

static struct rt_lane_head *walk_portably(struct rt_lanes *lanes)
{
    return walk_in_turns(lanes, lanes->running, notes_of(lanes));
}

BIT_INSTRUCTIONS static struct rt_lane_head *walk_with_bmi(struct rt_lanes *lanes)
{
    struct notes notes = notes_of(lanes);

    if (lanes->running == 1 && !notes.edges)
        return notes.counts ? walk_alone(lanes, (struct notes){ true })
                            : walk_alone(lanes, (struct notes){ false });
    if (lanes->running == RT_LANES && !notes.edges)
        return notes.counts ? walk_in_turns(lanes, RT_LANES, (struct notes){ true })
                            : walk_in_turns(lanes, RT_LANES, (struct notes){ false });
    return walk_in_turns(lanes, lanes->running, notes);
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

/* Makes room in each lane for some more rounds. Returns one that must stop, if any. */
static struct rt_lane_head *make_room(struct rt_lanes *lanes)
{
    size_t fullest = 0;

    for (struct rt_lane_head *head = lanes->heads; head < lanes->heads + lanes->running; head++) {
        if (head->next_walk - head->lane->walks > RT_LANE_ROUND / 2)
            rt_lane_hand_over_walks(lanes, head);
        if (head->lane->must_stop)
            return head;
        fullest = RT_MAX(fullest, (size_t)(head->next_walk - head->lane->walks));
        center_stack(head);
    }
    lanes->rounds_left = RT_LANE_ROUND - fullest;
    return NULL;
}

struct rt_lane_head *rt_lanes_walk(struct rt_lanes *lanes)
{
    struct rt_lane_head *stopped = NULL;

    while (!stopped)
        stopped = !lanes->rounds_left ? make_room(lanes)
                  : lanes->portable   ? walk_portably(lanes)
                                      : walk_with_bmi(lanes);
    return stopped;
}
