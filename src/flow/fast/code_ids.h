/* Translates between the addresses of one view of a process and the memo's code ids. */
#ifndef RT_FLOW_FAST_CODE_IDS_H
#define RT_FLOW_FAST_CODE_IDS_H

#include "flow/code/fetch.h"
#include "flow/fast/memo.h"

enum {
    RT_LANES = 8, /* that one thread runs in turn */
    RT_ADDRESS_HINTS = 1 << 14,
    RT_ADDRESS_HINT_SHIFT = 14,
    RT_ADDRESS_WINDOWS = 256,
    RT_RECENT_WINDOWS = 4
};

/* The addresses of a region, and the code id of the first. */
struct rt_address_window {
    uint64_t start;
    uint32_t size, first;
};

struct rt_range_place {
    uint64_t bias, epoch;
};

/* An entry of a cache, which holds if its epoch is the translation's. */
struct rt_known_code_id {
    uint64_t key, epoch;
    uint32_t code_id;
};

/* The lanes of one thread share a translation while they have the same view and mode. */
struct rt_translation {
    struct rt_translator *translator;
    uint64_t view;
    enum retread_mode mode;
    unsigned users;
    uint64_t epoch;  /* a new one for each use of this memory */
    bool is_retired; /* it takes no new user: its memo is gone, or one unit was wanted at two addresses */
    /* By range: where its unit lies, if `epoch` is the translation's. */
    RT_ARRAY(struct rt_range_place) places;
    /* The regions that were used last. A range's window is its index modulo their number. */
    struct rt_address_window windows[RT_ADDRESS_WINDOWS];
    /* A few of them for vector code, cut so that none crosses a multiple of 4 GB. */
    struct rt_address_window recent[RT_RECENT_WINDOWS];
    unsigned next_recent;
};

/* One thread's translations. Zero it, and set the first two fields. */
struct rt_translator {
    struct rt_memo_user *memo;
    struct rt_fetcher *fetcher;
    uint64_t last_epoch;
    uint64_t hand_overs;               /* how often a lane's walks have been added to a chunk */
    RT_ARRAY(uint64_t) last_hand_over; /* by range: the last of those that had a walk in it */
    struct rt_translation translations[RT_LANES];
    uint8_t hints[RT_ADDRESS_HINTS]; /* by address: the index of the window that held it last */
    /* For code in many small mappings: by address, and by the exit id of a direct branch to another unit. */
    struct rt_known_code_id addresses[1 << 12], exits[1 << 12];
};

/*
 * Gives up `old`, which may be NULL, for a translation of the view and mode. If that has another epoch, code
 * ids from before may no longer be turned into addresses.
 */
struct rt_translation *rt_translation_for(struct rt_translator *translator, struct rt_translation *old,
                                          uint64_t view, enum retread_mode mode);
/* Due when the memo is replaced. */
void rt_translator_retire_all(struct rt_translator *translator);
void rt_translator_release(struct rt_translator *translator);

/* Puts the window of an address that has just been translated among the recent ones. */
void rt_translation_keep_recent(struct rt_translation *translation, uint64_t address);

/* The quick way to a code id, which may fail. `hints` are those of the translator. */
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
    return rt_code_id_by_hint(translation, translation->translator->hints, address, &code_id)
               ? code_id
               : rt_code_id_look_up(translation, address);
}

/* The code id to which a block's exit leads in another unit, or RT_CODE_ID_UNKNOWN. */
uint32_t rt_code_id_after_exit(struct rt_translation *translation, uint32_t exit);

/* These two are for code in a range of which the translation has given a code id. */
uint64_t rt_address_of(const struct rt_translation *translation, uint32_t code_id);
uint64_t rt_address_of_block(const struct rt_translation *translation, const struct rt_block *block);

#endif
