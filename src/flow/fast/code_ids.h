/* Translates between the addresses of one view of a process and the memo's code ids. */
#ifndef RT_FLOW_FAST_CODE_IDS_H
#define RT_FLOW_FAST_CODE_IDS_H

#include "flow/code/fetch.h"
#include "flow/fast/memo.h"

enum {
    RT_ADDRESS_HINTS = 1 << 14,
    RT_ADDRESS_HINT_SHIFT = 14,
    RT_ADDRESS_WINDOWS = 256,
    RT_RECENT_WINDOWS = 4
};

/* What the translations of one thread share. Zero it, and set the first two fields. */
struct rt_address_cache {
    struct rt_memo_user *memo;
    struct rt_fetcher *fetcher;
    uint8_t hints[RT_ADDRESS_HINTS]; /* by address: the index of the window that held it last */
};

/* The addresses of a region, and the code id of the first. */
struct rt_address_window {
    uint64_t start;
    uint32_t size, first;
};

struct rt_range_place {
    uint64_t bias, epoch;
};

/* Zero it, and set `cache`. */
struct rt_translation {
    struct rt_address_cache *cache;
    uint64_t view;
    enum retread_mode mode;
    uint64_t epoch;    /* changes with the view, the mode and the memo */
    bool has_conflict; /* one unit was wanted at two addresses */
    /* By range: where its unit lies, if `epoch` is the translation's. */
    RT_ARRAY(struct rt_range_place) places;
    /* The regions that were used last. A range's window is its index modulo their number. */
    struct rt_address_window windows[RT_ADDRESS_WINDOWS];
    /* A few of them for vector code, cut so that none crosses a multiple of 4 GB. */
    struct rt_address_window recent[RT_RECENT_WINDOWS];
    unsigned next_recent;
    /* Where direct branches into other units lead, by a hash of the exit id. */
    struct rt_known_exit {
        uint64_t epoch;
        uint32_t exit, code_id;
    } exits[1 << 9];
};

/* After either of these, code ids from before may no longer be turned into addresses. */
void rt_translation_use(struct rt_translation *translation, uint64_t view, enum retread_mode mode);
void rt_translation_reset(struct rt_translation *translation);

/* Puts the window of an address that has just been translated among the recent ones. */
void rt_translation_keep_recent(struct rt_translation *translation, uint64_t address);

/* The quick way to a code id, which may fail. `hints` are those of the translation's cache. */
RT_INLINE bool rt_code_id_by_hint(const struct rt_translation *translation, const uint8_t *hints,
                                  uint64_t address, uint32_t *code_id)
{
    const struct rt_address_window *window =
        &translation->windows[hints[(address >> RT_ADDRESS_HINT_SHIFT) % RT_ADDRESS_HINTS]];
    uint64_t within = address - window->start;
    *code_id = window->first + within;
    return within < window->size;
}

/* The slow way. RT_CODE_ID_UNKNOWN if the address has no code id. */
uint32_t rt_code_id_look_up(struct rt_translation *translation, uint64_t address);

static inline uint32_t rt_code_id_of(struct rt_translation *translation, uint64_t address)
{
    uint32_t code_id;
    return rt_code_id_by_hint(translation, translation->cache->hints, address, &code_id)
               ? code_id
               : rt_code_id_look_up(translation, address);
}

/* The code id to which a block's exit leads in another unit, or RT_CODE_ID_UNKNOWN. */
uint32_t rt_code_id_after_exit(struct rt_translation *translation, uint32_t exit);

/* These two are for code in a range of which the translation has given a code id. */
uint64_t rt_address_of(const struct rt_translation *translation, uint32_t code_id);
uint64_t rt_address_of_block(const struct rt_translation *translation, const struct rt_block *block);

#endif
