/* Between the addresses of one view of a process and the memo's code ids. */
#ifndef RT_FLOW_FAST_CODE_IDS_H
#define RT_FLOW_FAST_CODE_IDS_H

#include "flow/code/fetch.h"
#include "flow/fast/memo.h"

enum { RT_ADDRESS_HINTS = 1 << 14, RT_ADDRESS_HINT_SHIFT = 14, RT_ADDRESS_WINDOWS = 256 };

/* What the translations of one thread share. Zero it, and set the first two fields. */
struct rt_address_cache {
    struct rt_memo_user *memo;
    struct rt_code_source *source;
    uint8_t hints[RT_ADDRESS_HINTS]; /* by address: the window that held it last */
    /* For code in many small mappings, where the hints are often wrong, and for code that is missing. */
    struct {
        uint64_t address, view;
        const struct rt_region *region;
    } regions[1 << 12];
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
    struct rt_address_window {
        uint64_t start;
        uint32_t size, first;
    } windows[RT_ADDRESS_WINDOWS];
};

/* After either of these, code ids from before may no longer be turned into addresses. */
void rt_translation_use(struct rt_translation *translation, uint64_t view, enum retread_mode mode);
void rt_translation_reset(struct rt_translation *translation);

uint32_t rt_code_id_look_up(struct rt_translation *translation, uint64_t address);

/* `hints` are those of the translation's cache. */
static inline uint32_t rt_code_id_of(struct rt_translation *translation, const uint8_t *hints,
                                     uint64_t address)
{
    const struct rt_address_window *window =
        &translation->windows[hints[(address >> RT_ADDRESS_HINT_SHIFT) % RT_ADDRESS_HINTS]];
    uint64_t within = address - window->start;
    return RT_LIKELY(within < window->size) ? window->first + within
                                            : rt_code_id_look_up(translation, address);
}

/* For a code id in a range of which the translation has given one. */
uint64_t rt_address_of(const struct rt_translation *translation, uint32_t code_id);

#endif
