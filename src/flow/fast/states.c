#include "flow/fast/states.h"

#include "base/search.h"

enum { LARGEST_UNIT = 1 << 30 };

void rt_states_release(struct rt_states *states)
{
    RT_RELEASE(&states->ranges);
    rt_map_release(&states->by_unit);
}

const struct rt_state_range *rt_states_range(struct rt_states *states, uint32_t state)
{
    const struct rt_state_range *range = &states->ranges.items[states->recent];
    if (state - range->first <= range->unit->size)
        return range;

    states->recent = RT_LAST_AT_MOST(states->ranges.items, states->ranges.count, first, state);
    return &states->ranges.items[states->recent];
}

void rt_translation_use(struct rt_translation *translation, uint64_t view, enum retread_mode mode)
{
    if (translation->view == view && translation->mode == mode && !translation->crowded)
        return;
    memset(translation->windows, 0,
           RT_MIN(translation->states->ranges.count, RT_STATE_WINDOWS) * sizeof *translation->windows);
    translation->view = view;
    translation->mode = mode;
    translation->crowded = false;
}

/* NULL when states or memory run out, which only costs speed. */
static const struct rt_state_range *range_for(struct rt_states *states, struct rt_unit *unit,
                                              enum retread_mode mode)
{
    uint64_t *place = rt_map_insert(&states->by_unit, (uintptr_t)unit | mode);
    if (place && !*place) {
        uint64_t first = RT_STATE_FIRST + (uint64_t)states->used;
        if (unit->size > LARGEST_UNIT || first + unit->size >= UINT32_MAX - RT_STATE_FIRST ||
            !RT_PUSH(&states->ranges, (struct rt_state_range){ first, mode, unit }))
            return NULL;
        states->used += unit->size + 1; /* a call at the very end returns to one past it */
        *place = states->ranges.count;
    }
    return place ? &states->ranges.items[*place - 1] : NULL;
}

uint32_t rt_state_of_new(struct rt_translation *translation, uint64_t address)
{
    struct rt_states *states = translation->states;
    struct rt_code_source *source = translation->fetcher->source;
    struct retread_binary *lacking;
    const struct rt_region *region = source->find(source, translation->view, address, &lacking);
    const struct rt_state_range *range = region ? range_for(states, region->unit, translation->mode) : NULL;
    if (!range)
        return RT_STATE_FOREIGN;

    size_t index = (range - states->ranges.items) % RT_STATE_WINDOWS;
    struct rt_state_window *window = &translation->windows[index];
    if (window->size && window->start != region->start) {
        translation->crowded = true;
        return RT_STATE_FOREIGN;
    }
    *window = (struct rt_state_window){ region->start, region->size, range->first };
    states->hints[(address >> RT_STATE_HINT_SHIFT) % RT_STATE_HINTS] = index;
    return range->first + (address - region->start);
}

uint64_t rt_address_of(const struct rt_translation *translation, uint32_t state)
{
    const struct rt_state_range *range = rt_states_range(translation->states, state);
    size_t index = (range - translation->states->ranges.items) % RT_STATE_WINDOWS;
    return translation->windows[index].start + (state - range->first);
}
