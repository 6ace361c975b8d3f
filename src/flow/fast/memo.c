/* The memo's table, and the memory of its walks. */
#include "flow/fast/memo.h"

#include "base/lock.h"
#include "base/search.h"

enum {
    SMALL_SLOTS = 1 << 13,
    LARGE_SLOTS = 1 << 17,
    MOST_SLOTS = 1 << 20,
    GROWTH = 4,
    LONG_TRACE = 4 << 20,
    WALKS_AT_ONCE = 128,
    ROOM_AT_ONCE = 16 << 10,
    MOST_WALK_BYTES = 96 << 20,
    WALK_CAPACITY = 2 * MOST_WALK_BYTES, /* threads add a little more before they see that it is full */
    MOST_RANGES = 1 << 18,
    LARGEST_UNIT = 1 << 30,
};

_Static_assert(MOST_SLOTS * sizeof(struct rt_memo_entry) <= 1 << RT_MEMO_HOME_BITS,
               "rt_memo_home() has enough bits");

/* The key of a slot that a thread is filling in. */
#define KEY_BEING_WRITTEN UINT64_MAX

static void leave_table(struct rt_memo_table *table)
{
    if (!table || --table->users)
        return;
    rt_pages_free(table->slots, table->slot_count * sizeof *table->slots);
    free(table);
}

static struct rt_memo_table *create_table(size_t slot_count)
{
    size_t size = slot_count * sizeof(struct rt_memo_entry);
    RT_AUTO_FREE struct rt_memo_table *table = malloc(sizeof *table);
    struct rt_memo_entry *slots = table ? rt_pages_alloc(size, size >= RT_HUGE_PAGE) : NULL;

    if (!slots)
        return NULL;
    *table = (struct rt_memo_table){ slots, slot_count, 1 };
    return RT_TAKE(table);
}

void rt_memo_release(struct rt_memo *memo)
{
    if (!memo || --memo->references)
        return;
    leave_table(memo->table);
    RT_RELEASE(&memo->range_of_unit);
    rt_pages_unreserve(&memo->index_pages);
    rt_pages_unreserve(&memo->range_pages);
    rt_pages_unreserve(&memo->walk_pages);
    pthread_mutex_destroy(&memo->lock);
    rt_pages_free(memo, sizeof *memo);
}

static struct rt_memo *create_memo(enum rt_memo_kind kind, size_t slot_count)
{
    bool is_large = slot_count >= LARGE_SLOTS;
    struct rt_memo *memo = rt_pages_alloc(sizeof *memo, false);
    if (!memo)
        return NULL;

    pthread_mutex_init(&memo->lock, NULL);
    memo->references = 1;
    memo->has_runs = kind != RT_MEMO_FOR_COUNTS;
    memo->table = create_table(slot_count);
    if (memo->table &&
        (kind == RT_MEMO_FOR_STACKS ||
         rt_pages_reserve(&memo->index_pages, RT_MEMO_MOST_WALKS * sizeof *memo->walks, is_large)) &&
        rt_pages_reserve(&memo->range_pages, MOST_RANGES * sizeof *memo->ranges, false) &&
        rt_pages_reserve(&memo->walk_pages, WALK_CAPACITY, is_large)) {
        memo->walks = memo->index_pages.start;
        memo->first_walk = memo->walk_pages.start;
        memo->ranges = memo->range_pages.start;
        return memo;
    }
    rt_memo_release(memo);
    return NULL;
}

void rt_memos_init(struct rt_memos *memos, uint64_t trace_size)
{
    *memos = (struct rt_memos){ .trace_size = trace_size };
    pthread_mutex_init(&memos->lock, NULL);
}

void rt_memos_release(struct rt_memos *memos)
{
    for (size_t kind = 0; kind < RT_MEMO_KINDS; kind++)
        rt_memo_release(memos->current[kind]);
    pthread_mutex_destroy(&memos->lock);
}

static struct rt_memo *current_memo(struct rt_memos *memos, enum rt_memo_kind kind)
{
    RT_LOCK(&memos->lock);
    struct rt_memo **current = &memos->current[kind];

    if (!*current || (*current)->is_full) {
        size_t slot_count = *current                         ? MOST_SLOTS
                            : memos->trace_size > LONG_TRACE ? LARGE_SLOTS
                                                             : SMALL_SLOTS;
        rt_memo_release(*current);
        if ((*current = create_memo(kind, slot_count)))
            (*current)->serial = ++memos->created;
    }
    return *current ? rt_memo_retain(*current) : NULL;
}

bool rt_memo_attach(struct rt_memo_user *user)
{
    user->memo = current_memo(user->memos, user->kind);
    if (user->memo)
        rt_memo_follow_growth(user);
    return user->memo;
}

void rt_memo_detach(struct rt_memo_user *user)
{
    if (!user->memo)
        return;
    pthread_mutex_lock(&user->memo->lock);
    leave_table(user->table);
    pthread_mutex_unlock(&user->memo->lock);
    rt_memo_release(user->memo);
    RT_RELEASE(&user->range_of_unit);
    *user = (struct rt_memo_user){ user->memos, user->kind, user->writer, user->cutter };
}

bool rt_memo_follow_growth(struct rt_memo_user *user)
{
    if (atomic_load_explicit(&user->memo->table, memory_order_relaxed) == user->table)
        return false;
    RT_LOCK(&user->memo->lock);
    leave_table(user->table);
    user->table = user->memo->table;
    user->table->users++;
    return true;
}

/* Gives the range's index plus one, or 0. */
static uint32_t add_range(struct rt_memo *memo, size_t unit_index, struct rt_unit *unit,
                          enum retread_mode mode, bool *out_of_memory)
{
    RT_LOCK(&memo->lock);
    uint32_t count = memo->range_count;

    if (!RT_EXTEND(&memo->range_of_unit, unit_index + 1)) {
        *out_of_memory = true;
        return 0;
    }
    if (memo->range_of_unit.items[unit_index] || unit->size > LARGEST_UNIT)
        return memo->range_of_unit.items[unit_index];

    /* A call at the very end of a unit returns to one past it, so that place has a code id too. */
    const struct rt_code_range *last = count ? &memo->ranges[count - 1] : NULL;
    uint64_t first = last ? last->first + last->unit->size + 1 : RT_CODE_ID_FIRST;
    if (count == MOST_RANGES || first + unit->size >= RT_CODE_ID_LAST) {
        memo->is_full = true;
        return 0;
    }
    if (!rt_pages_commit(&memo->range_pages, (count + 1) * sizeof *memo->ranges)) {
        *out_of_memory = true;
        return 0;
    }
    memo->ranges[count] = (struct rt_code_range){ first, mode, unit };
    memo->range_count = count + 1;
    return memo->range_of_unit.items[unit_index] = count + 1;
}

bool rt_memo_range_of(struct rt_memo_user *user, struct rt_unit *unit, enum retread_mode mode,
                      uint32_t *range)
{
    size_t index = (size_t)unit->number * RETREAD_MODE_64 + mode - 1;

    if (!RT_EXTEND(&user->range_of_unit, index + 1)) {
        user->writer->out_of_memory = true;
        return false;
    }
    uint32_t *known = &user->range_of_unit.items[index];
    *known = *known ?: add_range(user->memo, index, unit, mode, &user->writer->out_of_memory);
    *range = *known - 1;
    return *known;
}

uint32_t rt_memo_range_at(struct rt_memo_user *user, uint32_t code_id)
{
    const struct rt_code_range *ranges = user->memo->ranges, *recent = &ranges[user->recent_range];

    if (code_id - recent->first > recent->unit->size) {
        uint32_t count = user->memo->range_count;
        user->recent_range = RT_LAST_AT_MOST(ranges, count, first, code_id);
    }
    return user->recent_range;
}

/* The slot to try for a key after so many others. */
static struct rt_memo_entry *slot_to_try(const struct rt_memo_table *table, uint64_t key, size_t tried)
{
    return &table->slots[rt_memo_home(key, rt_memo_mask(table)) / sizeof *table->slots ^ tried];
}

const struct rt_memo_entry *rt_memo_find(const struct rt_memo_table *table, uint64_t key)
{
    for (size_t tried = 0;; tried++) {
        const struct rt_memo_entry *slot = slot_to_try(table, key, tried);
        uint64_t found = atomic_load_explicit(&slot->key, memory_order_acquire);
        if (found == key || !found)
            return found ? slot : NULL;
    }
}

static void fill_slot(struct rt_memo_entry *slot, uint64_t key, const struct rt_memo_entry *entry)
{
    memcpy(slot->words, entry->words, sizeof slot->words);
    memcpy(&slot->walk, &entry->walk, sizeof *slot - offsetof(struct rt_memo_entry, walk));
    atomic_store_explicit(&slot->key, key, memory_order_release);
}

/* Two threads may add the same key. The entries are equal, and the later one is never found. */
static void insert(const struct rt_memo_table *table, uint64_t key, const struct rt_memo_entry *entry)
{
    for (size_t tried = 0;; tried++) {
        struct rt_memo_entry *slot = slot_to_try(table, key, tried);
        uint64_t none = 0;
        if (!slot->key && atomic_compare_exchange_strong(&slot->key, &none, KEY_BEING_WRITTEN)) {
            fill_slot(slot, key, entry);
            return;
        }
    }
}

/* What other threads add to the old table meanwhile is lost, and will be worked out again. */
static bool grow(struct rt_memo *memo)
{
    struct rt_memo_table *old = memo->table;
    struct rt_memo_table *table = create_table(RT_MIN(old->slot_count * GROWTH, (size_t)MOST_SLOTS));

    if (!table)
        return false;
    for (const struct rt_memo_entry *entry = old->slots; entry < old->slots + old->slot_count; entry++) {
        uint64_t key = atomic_load_explicit(&entry->key, memory_order_acquire);
        if (!key || key == KEY_BEING_WRITTEN)
            continue;
        size_t tried = 0;
        while (atomic_load_explicit(&slot_to_try(table, key, tried)->key, memory_order_relaxed))
            tried++;
        fill_slot(slot_to_try(table, key, tried), key, entry);
    }
    memo->table = table;
    leave_table(old);
    return true;
}

/*
 * In a crowded table many keys are not in their home slots, and each step with one of those is slow. But a
 * sparse table pays only for a long trace, and while it is small.
 */
static size_t room_in(const struct rt_memos *memos, size_t slot_count)
{
    bool is_short = memos->trace_size && memos->trace_size <= LONG_TRACE;
    return is_short || slot_count > LARGE_SLOTS ? slot_count / 2 : slot_count / 8;
}

static bool reserve_walks(struct rt_memo_user *user)
{
    struct rt_memo *memo = user->memo;
    RT_LOCK(&memo->lock);
    size_t limit = memo->walk_limit + WALKS_AT_ONCE, slot_count = memo->table->slot_count;

    if (limit > RT_MEMO_MOST_WALKS) {
        memo->is_full = true;
        return false;
    }
    if ((memo->walks && !rt_pages_commit(&memo->index_pages, limit * sizeof *memo->walks)) ||
        (limit > room_in(user->memos, slot_count) && slot_count < MOST_SLOTS && !grow(memo))) {
        user->writer->out_of_memory = true;
        return false;
    }
    user->next_walk = memo->walk_limit;
    user->end_walk = limit;
    memo->walk_limit = limit;
    return true;
}

static bool reserve_room(struct rt_memo_user *user)
{
    struct rt_memo *memo = user->memo;
    RT_LOCK(&memo->lock);

    if (!rt_pages_commit(&memo->walk_pages, memo->walk_bytes + ROOM_AT_ONCE))
        return false;
    user->room = (char *)memo->walk_pages.start + memo->walk_bytes;
    user->room_end = user->room + ROOM_AT_ONCE;
    memo->walk_bytes += ROOM_AT_ONCE;
    if (memo->walk_bytes > MOST_WALK_BYTES)
        memo->is_full = true;
    return true;
}

/* Gives the end of what it has written. */
static uint8_t *describe_runs(struct rt_walk *walk, const struct rt_walk_draft *draft)
{
    uint8_t *lengths = (uint8_t *)rt_walk_lengths(walk);
    unsigned block = 0;

    for (unsigned i = 0; i < walk->run_count; i++) {
        struct rt_run *run = &walk->runs[i];
        bool is_last = i + 1 == walk->run_count;
        unsigned instructions = 0;
        for (unsigned end = is_last ? walk->block_count : run[1].first_block; block < end; block++) {
            const struct retread_block *shown = draft->blocks[block];
            instructions += shown->instructions;
            lengths[block] =
                shown->instructions | (rt_block_needs_trace(rt_block_of(shown)) ? RT_NEEDS_TRACE : 0);
        }
        run->is_last = is_last;
        run->instructions = instructions;
        run->index = i;
        walk->instructions += instructions;
    }
    return lengths + block;
}

/* NULL when memory runs out. */
static const struct rt_walk *store_walk(struct rt_memo_user *user, const struct rt_walk_draft *draft)
{
    const size_t summary = user->cutter ? RT_WALK_SUMMARY_SIZE : 0;
    const size_t alignment = user->cutter ? RT_MEMO_LINE : sizeof(struct rt_run);
    const size_t most = summary + sizeof(struct rt_walk) + draft->block_count * (sizeof(struct rt_run) + 5);
    const struct rt_memo_entry *entry = &draft->entry;

    if ((size_t)(user->room_end - user->room) < most + alignment && !reserve_room(user))
        return NULL;

    struct rt_walk *walk = (struct rt_walk *)(user->room + summary);
    size_t run_count = user->cutter
                           ? user->cutter->cut(user->cutter, draft->blocks, draft->block_count, walk->runs)
                           : user->memo->has_runs;
    if (user->cutter && !run_count)
        return NULL;
    *walk = (struct rt_walk){
        .range = draft->range,
        .trace_used = (uint32_t)entry->takes_tip << RT_TIP_SHIFT | entry->tnt_count,
        .block_count = draft->block_count,
        .run_count = run_count,
        .traced_branches = entry->takes_tip + entry->tnt_count,
        .defers_tip = draft->defers_tip,
    };

    uint8_t *end =
        mempcpy((uint32_t *)rt_walk_exits(walk), draft->exits, draft->block_count * sizeof(uint32_t));
    if (run_count) {
        end = describe_runs(walk, draft);
        end += -(uintptr_t)end & (alignment - 1);
    }
    if (user->cutter)
        user->cutter->summarize(walk, user->writer);
    user->room = (char *)end;
    return walk;
}

bool rt_memo_add(struct rt_memo_user *user, uint64_t key, struct rt_walk_draft *draft)
{
    if (user->next_walk == user->end_walk && !reserve_walks(user))
        return false;

    const struct rt_walk *walk = store_walk(user, draft);
    user->writer->out_of_memory |= !walk;
    if (!walk)
        return false;
    if (user->memo->walks)
        user->memo->walks[draft->entry.walk = user->next_walk] = walk;
    else
        draft->entry.walk = walk - user->memo->first_walk;
    user->next_walk++;
    /* A table that has been replaced takes nothing more, so that it cannot fill up. */
    if (atomic_load_explicit(&user->memo->table, memory_order_relaxed) == user->table)
        insert(user->table, key, &draft->entry);
    return true;
}

const struct rt_walk *rt_memo_single_block(struct rt_memo_user *user, const struct retread_block *block,
                                           bool taken)
{
    uint32_t exit = rt_exit_id(block, taken);
    __auto_type known = &user->single_blocks[(rt_hash(exit) >> 40) % RT_COUNT(user->single_blocks)];

    if (known->exit != exit || !known->walk) {
        struct rt_walk_draft draft;
        draft.entry.takes_tip = draft.entry.tnt_count = draft.defers_tip = 0;
        draft.range = RT_NO_RANGE;
        draft.block_count = 1;
        draft.exits[0] = known->exit = exit;
        draft.blocks[0] = block;
        known->walk = store_walk(user, &draft);
    }
    return known->walk;
}
