#include "flow/fast/code_ids.h"

void rt_translation_reset(struct rt_translation *translation)
{
    memset(translation->windows, 0,
           RT_MIN(translation->places.count, RT_ADDRESS_WINDOWS) * sizeof *translation->windows);
    translation->epoch++;
    translation->has_conflict = false;
}

void rt_translation_use(struct rt_translation *translation, uint64_t view, enum retread_mode mode)
{
    if (translation->view != view || translation->mode != mode || translation->has_conflict)
        rt_translation_reset(translation);
    translation->view = view;
    translation->mode = mode;
}

static const struct rt_region *region_at(struct rt_address_cache *cache, uint64_t view, uint64_t address)
{
    __auto_type known = &cache->regions[(rt_hash(address) >> 40) % RT_COUNT(cache->regions)];
    struct retread_binary *lacking;

    if (known->address != address || known->view != view || !address) {
        known->address = address;
        known->view = view;
        known->region = cache->source->find(cache->source, view, address, &lacking);
    }
    return known->region;
}

uint32_t rt_code_id_look_up(struct rt_translation *translation, uint64_t address)
{
    struct rt_address_cache *cache = translation->cache;
    const struct rt_region *region = region_at(cache, translation->view, address);
    uint32_t range;

    if (!region || !rt_memo_range_of(cache->memo, region->unit, translation->mode, &range))
        return RT_CODE_ID_UNKNOWN;
    if (!RT_EXTEND(&translation->places, (size_t)range + 1)) {
        cache->memo->writer->out_of_memory = true;
        return RT_CODE_ID_UNKNOWN;
    }

    struct rt_range_place *place = &translation->places.items[range];
    if (place->epoch == translation->epoch && place->bias != region->bias) {
        /* The unit is mapped twice. Whichever mapping runs next is looked up first after a reset. */
        translation->has_conflict = true;
        return RT_CODE_ID_UNKNOWN;
    }

    uint32_t first = cache->memo->memo->ranges[range].first;
    *place = (struct rt_range_place){ region->bias, translation->epoch };
    translation->windows[range % RT_ADDRESS_WINDOWS] =
        (struct rt_address_window){ region->start, region->size, first };
    cache->hints[(address >> RT_ADDRESS_HINT_SHIFT) % RT_ADDRESS_HINTS] = range % RT_ADDRESS_WINDOWS;
    return first + (address - region->start);
}

uint64_t rt_address_of(const struct rt_translation *translation, uint32_t code_id)
{
    struct rt_memo_user *user = translation->cache->memo;
    uint32_t index = rt_memo_range_at(user, code_id);
    const struct rt_code_range *range = &user->memo->ranges[index];

    return translation->places.items[index].bias + range->unit->first + (code_id - range->first);
}
