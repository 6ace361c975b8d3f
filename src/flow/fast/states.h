/*
 * Short names for places in code. Each unit gets a range of 32-bit states, so what the memo learns in one
 * process holds in every other that maps the same bytes.
 */
#ifndef RT_FLOW_FAST_STATES_H
#define RT_FLOW_FAST_STATES_H

#include "base/array.h"
#include "base/map.h"
#include "flow/code/fetch.h"

enum {
    RT_STATE_NONE,    /* no caller, or no target */
    RT_STATE_FOREIGN, /* an address that has no state */
    RT_STATE_FIRST,
};

struct rt_state_range {
    uint32_t first;
    enum retread_mode mode;
    struct rt_unit *unit;
};

enum { RT_STATE_HINTS = 1 << 14, RT_STATE_HINT_SHIFT = 14, RT_STATE_WINDOWS = 256 };

/* One thread's. A zeroed one is empty. */
struct rt_states {
    RT_ARRAY(struct rt_state_range) ranges; /* rising */
    struct rt_map by_unit;                  /* unit and mode, to the range's index plus one */
    uint32_t used;
    uint32_t recent;
    uint8_t hints[RT_STATE_HINTS]; /* by address: the window that held it last */
};

/* Where one address space has the ranges. A range's window is its index modulo their number. */
struct rt_translation {
    struct rt_states *states;
    struct rt_fetcher *fetcher;
    uint64_t view;
    enum retread_mode mode;
    bool crowded; /* a window was wanted for two regions */
    struct rt_state_window {
        uint64_t start;
        uint32_t size, first;
    } windows[RT_STATE_WINDOWS];
};

void rt_states_release(struct rt_states *states);

/* The range that holds a state. */
const struct rt_state_range *rt_states_range(struct rt_states *states, uint32_t state);

/* States from before this call may no longer be turned into addresses. */
void rt_translation_use(struct rt_translation *translation, uint64_t view, enum retread_mode mode);

uint32_t rt_state_of_new(struct rt_translation *translation, uint64_t address);

static inline uint32_t rt_state_of(struct rt_translation *translation, const uint8_t *hints, uint64_t address)
{
    const struct rt_state_window *window =
        &translation->windows[hints[(address >> RT_STATE_HINT_SHIFT) % RT_STATE_HINTS]];
    uint64_t within = address - window->start;
    return RT_LIKELY(within < window->size) ? window->first + within : rt_state_of_new(translation, address);
}

/* For a state in a range that the translation has given one of. */
uint64_t rt_address_of(const struct rt_translation *translation, uint32_t state);

#endif
