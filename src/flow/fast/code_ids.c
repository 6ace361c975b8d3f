#include "flow/fast/code_ids.h"

enum { LONGEST_CHAIN_ACROSS_UNITS = 64 };

static bool serves(const struct rt_translation *translation, uint64_t view, enum retread_mode mode)
{
    return translation->view == view && translation->mode == mode && !translation->is_retired;
}

static void start_anew(struct rt_translation *translation, struct rt_translator *translator, uint64_t view,
                       enum retread_mode mode)
{
    memset(translation->windows, 0,
           RT_MIN(translation->places.count, RT_ADDRESS_WINDOWS) * sizeof *translation->windows);
    memset(translation->recent, 0, sizeof translation->recent);
    translation->translator = translator;
    translation->view = view;
    translation->mode = mode;
    translation->epoch = ++translator->last_epoch;
    translation->is_retired = false;
}

struct rt_translation *rt_translation_for(struct rt_translator *translator, struct rt_translation *old,
                                          uint64_t view, enum retread_mode mode)
{
    struct rt_translation *found = NULL, *oldest_unused = NULL;

    if (old && serves(old, view, mode))
        return old;
    if (old)
        old->users--;
    for (struct rt_translation *each = translator->translations; each < translator->translations + RT_LANES;
         each++) {
        if (serves(each, view, mode))
            found = each;
        else if (!each->users && (!oldest_unused || each->epoch < oldest_unused->epoch))
            oldest_unused = each;
    }
    /* There are as many as lanes, so one is free. */
    if (!found)
        start_anew(found = oldest_unused, translator, view, mode);
    found->users++;
    return found;
}

void rt_translator_retire_all(struct rt_translator *translator)
{
    for (size_t i = 0; i < RT_LANES; i++)
        translator->translations[i].is_retired = true;
}

void rt_translator_release(struct rt_translator *translator)
{
    for (size_t i = 0; i < RT_LANES; i++)
        RT_RELEASE(&translator->translations[i].places);
    RT_RELEASE(&translator->last_hand_over);
}

void rt_translation_keep_recent(struct rt_translation *translation, uint64_t address)
{
    struct rt_address_window window =
        translation
            ->windows[translation->translator->hints[(address >> RT_ADDRESS_HINT_SHIFT) % RT_ADDRESS_HINTS]];

    if (address - window.start >= window.size)
        return;
    window.size = RT_MIN((uint64_t)window.size, (1ULL << 32) - (uint32_t)window.start);
    translation->recent[translation->next_recent++ % RT_RECENT_WINDOWS] = window;
}

static uint32_t search_regions(struct rt_translation *translation, uint64_t address)
{
    struct rt_translator *translator = translation->translator;
    struct rt_code_source *source = translator->fetcher->source;
    struct retread_binary *lacking;
    const struct rt_region *region = source->find(source, translation->view, address, &lacking);
    uint32_t range;

    if (!region || !rt_memo_range_of(translator->memo, region->unit, translation->mode, &range))
        return RT_CODE_ID_UNKNOWN;
    if (!RT_EXTEND(&translation->places, (size_t)range + 1)) {
        translator->memo->writer->out_of_memory = true;
        return RT_CODE_ID_UNKNOWN;
    }

    struct rt_range_place *place = &translation->places.items[range];
    if (place->epoch == translation->epoch && place->bias != region->bias) {
        /* The unit is mapped twice. Whichever mapping runs next is the first in a new translation. */
        translation->is_retired = true;
        return RT_CODE_ID_UNKNOWN;
    }

    uint32_t first = translator->memo->memo->ranges[range].first;
    *place = (struct rt_range_place){ region->bias, translation->epoch };
    translation->windows[range % RT_ADDRESS_WINDOWS] =
        (struct rt_address_window){ region->start, region->size, first };
    translator->hints[(address >> RT_ADDRESS_HINT_SHIFT) % RT_ADDRESS_HINTS] = range % RT_ADDRESS_WINDOWS;
    return first + (address - region->start);
}

uint32_t rt_code_id_look_up(struct rt_translation *translation, uint64_t address)
{
    struct rt_translator *translator = translation->translator;
    struct rt_known_code_id *known =
        &translator->addresses[(rt_hash(address) >> 40) % RT_COUNT(translator->addresses)];

    if (known->key != address || known->epoch != translation->epoch)
        *known =
            (struct rt_known_code_id){ address, translation->epoch, search_regions(translation, address) };
    return known->code_id;
}

uint64_t rt_address_of(const struct rt_translation *translation, uint32_t code_id)
{
    struct rt_memo_user *user = translation->translator->memo;
    uint32_t index = rt_memo_range_at(user, code_id);
    const struct rt_code_range *range = &user->memo->ranges[index];

    return translation->places.items[index].bias + range->unit->first + (code_id - range->first);
}

uint64_t rt_address_of_block(const struct rt_translation *translation, const struct rt_block *block)
{
    uint32_t range;

    rt_memo_range_of(translation->translator->memo, block->unit, block->shown.mode, &range);
    return translation->places.items[range].bias + block->shown.offset;
}

/* False if direct branches between units may be an endless loop, which only the stepper can report. */
static bool comes_to_trace(struct rt_fetcher *fetcher, uint64_t view, uint64_t address)
{
    struct rt_place place = { 0 };

    for (unsigned i = 0; i < LONGEST_CHAIN_ACROSS_UNITS; i++) {
        if (!place.block)
            place = rt_fetch(fetcher, view, RETREAD_MODE_64, address);
        if (!place.block || rt_block_needs_trace(place.block))
            return place.block;
        enum rt_link link = place.block->shown.branch != RETREAD_BRANCH_NONE;
        address = place.region->bias + rt_block_link_offset(place.block, link);
        place.block = rt_code_follow(&fetcher->writer, place.block, link);
    }
    return false;
}

uint32_t rt_code_id_after_exit(struct rt_translation *translation, uint32_t exit)
{
    struct rt_translator *translator = translation->translator;
    struct rt_known_code_id *known = &translator->exits[(rt_hash(exit) >> 40) % RT_COUNT(translator->exits)];
    if (known->key == exit && known->epoch == translation->epoch)
        return known->code_id;

    struct rt_fetcher *fetcher = translator->fetcher;
    const struct rt_block *block = rt_code_block(fetcher->writer.code, exit / 2);
    bool jumps = rt_block_needs_trace(block) ? exit % 2 : block->shown.branch != RETREAD_BRANCH_NONE;
    uint64_t address =
        rt_address_of_block(translation, block) - block->shown.offset + rt_block_link_offset(block, jumps);
    uint32_t code_id = rt_block_needs_trace(block) || comes_to_trace(fetcher, translation->view, address)
                           ? rt_code_id_of(translation, address)
                           : RT_CODE_ID_UNKNOWN;
    *known = (struct rt_known_code_id){ exit, translation->epoch, code_id };
    return code_id;
}
