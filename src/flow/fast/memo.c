/* The memo's table. */
#include "flow/fast/memo.h"

#include "base/pages.h"

enum {
    SMALL_SLOTS = 1 << 12,
    LARGE_SLOTS = 1 << 17,
    MOST_SLOTS = 1 << 20,
    GROWTH = 2,
    PATH_HEADER = 3,
    PATH_WORDS_PER_SLOT = 16,
};

static size_t table_bytes(size_t slot_count)
{
    return slot_count * sizeof(struct rt_memo_entry);
}

static void free_table(struct rt_memo *memo)
{
    rt_pages_free(memo->slots, table_bytes(memo->slot_count));
    rt_pages_free(memo->paths, memo->path_capacity * sizeof *memo->paths);
}

static struct rt_memo_entry *probe(const struct rt_memo *memo, uint64_t key)
{
    struct rt_memo_entry *slot = rt_memo_home(memo, key);
    while (slot->key && slot->key != key)
        slot = slot + 1 < memo->slots + memo->slot_count ? slot + 1 : memo->slots;
    return slot;
}

static bool resize(struct rt_memo *memo, size_t slot_count)
{
    struct rt_memo_entry *old_slots = memo->slots;
    uint32_t *old_paths = memo->paths;
    size_t old_count = memo->slot_count, old_capacity = memo->path_capacity;
    size_t path_capacity = slot_count * PATH_WORDS_PER_SLOT;
    bool huge = table_bytes(slot_count) >= RT_HUGE_PAGE;
    struct rt_memo_entry *slots = rt_pages_alloc(table_bytes(slot_count), huge);
    uint32_t *paths = rt_pages_alloc(path_capacity * sizeof *paths, huge);

    if (!slots || !paths) {
        rt_pages_free(slots, table_bytes(slot_count));
        rt_pages_free(paths, path_capacity * sizeof *paths);
        return false;
    }
    memo->slots = slots;
    memo->slot_count = slot_count;
    memo->shift = 64 - __builtin_ctzll(slot_count);
    memo->paths = old_paths ? memcpy(paths, old_paths, memo->path_words * sizeof *paths) : paths;
    memo->path_capacity = path_capacity;
    for (size_t i = 0; i < old_count; i++)
        if (old_slots[i].key)
            *probe(memo, old_slots[i].key) = old_slots[i];
    rt_pages_free(old_slots, table_bytes(old_count));
    rt_pages_free(old_paths, old_capacity * sizeof *paths);
    return true;
}

bool rt_memo_init(struct rt_memo *memo, struct rt_code_writer *writer, struct rt_tally *tally, bool large)
{
    memo->writer = writer;
    memo->tally = tally;
    return resize(memo, large ? LARGE_SLOTS : SMALL_SLOTS);
}

void rt_memo_release(struct rt_memo *memo)
{
    free_table(memo);
    rt_states_release(&memo->states);
}

struct rt_memo_entry *rt_memo_find(struct rt_memo *memo, uint64_t key)
{
    struct rt_memo_entry *home = rt_memo_home(memo, key), *slot = probe(memo, key);

    /* The displaced entry stays within the same run of full slots, so it is still found. */
    if (!slot->key || slot->count <= home->count)
        return slot;
    struct rt_memo_entry displaced = *home;
    *home = *slot;
    *slot = displaced;
    return home;
}

void rt_memo_flush(struct rt_memo *memo)
{
    enum { AHEAD = 16 };
    const uint32_t *end = memo->paths + memo->path_words, *ahead = memo->paths;

    if (!rt_tally_grow(memo->tally, 2 * (size_t)rt_code_id_limit(memo->writer->code)))
        return;
    uint64_t *exits = memo->tally->exits;
    for (unsigned i = 0; i < AHEAD && ahead < end; i++)
        ahead += PATH_HEADER + ahead[2];
    for (const uint32_t *path = memo->paths; path < end; path += PATH_HEADER + path[2]) {
        if (ahead < end) {
            __builtin_prefetch(rt_memo_home(memo, rt_load(ahead, 8)));
            ahead += PATH_HEADER + ahead[2];
        }
        struct rt_memo_entry *entry = probe(memo, rt_load(path, 8));
        for (uint32_t i = 0; i < path[2]; i++)
            exits[path[PATH_HEADER + i]] += entry->count;
        entry->count = 0;
    }
    memo->uses = 0;
}

static void make_room(struct rt_memo *memo)
{
    if (memo->slot_count < MOST_SLOTS && resize(memo, RT_MIN(memo->slot_count * GROWTH, (size_t)MOST_SLOTS)))
        return;
    rt_memo_flush(memo);
    memset(memo->slots, 0, table_bytes(memo->slot_count));
    memo->entry_count = memo->path_words = 0;
}

void rt_memo_count_once(struct rt_memo *memo, const struct rt_memo_walk *walk)
{
    for (unsigned i = 0; i < walk->exit_count; i++)
        rt_tally_add(memo->tally, walk->exits[i], 1);
}

void rt_memo_add(struct rt_memo *memo, struct rt_memo_entry *slot, const struct rt_memo_walk *walk)
{
    const struct rt_memo_entry *entry = &walk->entry;

    /* With no outcome ahead, only the lane knows whether a target follows or an event that comes sooner. */
    if (entry->key >> 32 == 1 && !entry->takes_target) {
        rt_memo_count_once(memo, walk);
        return;
    }
    *slot = *entry;
    slot->count = 1;

    uint32_t *path = memo->paths + memo->path_words;
    memcpy(path, &entry->key, sizeof entry->key);
    path[2] = walk->exit_count;
    memcpy(path + PATH_HEADER, walk->exits, walk->exit_count * sizeof *path);
    memo->path_words += PATH_HEADER + walk->exit_count;
    if (++memo->entry_count > memo->slot_count / 3 * 2 ||
        memo->path_words + PATH_HEADER + RT_MEMO_MOST_BLOCKS > memo->path_capacity)
        make_room(memo);
}
