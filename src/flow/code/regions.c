#include "flow/code/regions.h"

#include "base/arena.h"
#include "base/array.h"
#include "base/lock.h"
#include "base/map.h"

#include <pthread.h>

/* Mappings are joined only at page boundaries, and within an aligned span, which bounds the search. */
enum { JOINED_AT = 4096, JOINED_WITHIN = 16 << 20 };

struct mapped_region {
    struct retread_mapping mapping;
    struct rt_region region; /* empty if the code cannot be had */
};

struct rt_regions {
    const struct retread_image *image;
    struct rt_code *code;
    pthread_mutex_t lock;
    struct rt_map by_mapping; /* from a hash of a mapping to its struct mapped_region */
    struct rt_map units;      /* by a hash of binary, offset and size */
    RT_ARRAY(struct retread_section *) mapped;
    struct rt_arena arena;
};

struct rt_regions *rt_regions_create(const struct retread_image *image, struct rt_code *code)
{
    struct rt_regions *regions = calloc(1, sizeof *regions);
    if (regions) {
        regions->image = image;
        regions->code = code;
        pthread_mutex_init(&regions->lock, NULL);
    }
    return regions;
}

void rt_regions_destroy(struct rt_regions *regions)
{
    if (!regions)
        return;
    RT_EACH (section, &regions->mapped)
        retread_section_unmap(*section, NULL);
    RT_RELEASE(&regions->mapped);
    rt_map_release(&regions->by_mapping);
    rt_map_release(&regions->units);
    rt_arena_release(&regions->arena);
    pthread_mutex_destroy(&regions->lock);
    free(regions);
}

static struct rt_unit *unit_of(struct rt_regions *regions, struct retread_binary *binary, const uint8_t *file,
                               uint64_t first, uint64_t size)
{
    for (uint64_t key = rt_hash(rt_hash((uintptr_t)binary) ^ first) ^ size;; key++) {
        uint64_t *known = rt_map_insert(&regions->units, key);
        if (known && !*known)
            *known = (uintptr_t)rt_code_add_unit(regions->code, file + first, first, size, binary);
        struct rt_unit *unit = known ? (struct rt_unit *)*known : NULL;
        if (!unit || (unit->binary == binary && unit->first == first && unit->size == size))
            return unit;
    }
}

/* NULL when memory runs out. */
static struct mapped_region *make_region(struct rt_regions *regions, const struct retread_mapping *mapping)
{
    struct mapped_region *made = rt_arena_alloc(&regions->arena, sizeof *made);
    struct retread_section *section;
    const uint8_t *file;
    uint64_t file_size;

    if (!made || !RT_RESERVE(&regions->mapped, regions->mapped.count + 1))
        return NULL;
    made->mapping = *mapping;
    enum retread_status status = retread_binary_section(mapping->binary, &section, NULL);
    if (status == RETREAD_OK)
        status = retread_section_map(section, &file, &file_size, NULL);
    if (status != RETREAD_OK)
        return status == RETREAD_ERR_MEMORY ? NULL : made;
    regions->mapped.items[regions->mapped.count++] = section;
    if (mapping->offset >= file_size)
        return made;

    struct rt_region *region = &made->region;
    region->start = mapping->start;
    region->size = RT_MIN(mapping->end - mapping->start, file_size - mapping->offset);
    region->bias = mapping->start - mapping->offset;
    region->unit = unit_of(regions, mapping->binary, file, mapping->offset, region->size);
    return region->unit ? made : NULL;
}

/* NULL when memory runs out. */
static const struct rt_region *region_of(struct rt_regions *regions, const struct retread_mapping *mapping)
{
    RT_LOCK(&regions->lock);
    uint64_t hash = rt_hash(rt_hash(rt_hash((uintptr_t)mapping->binary) ^ mapping->start) ^ mapping->end) ^
                    mapping->offset;

    for (;; hash++) {
        uint64_t *slot = rt_map_insert(&regions->by_mapping, hash);
        if (slot && !*slot)
            *slot = (uintptr_t)make_region(regions, mapping);
        const struct mapped_region *known = slot ? (struct mapped_region *)*slot : NULL;
        if (!known || !memcmp(&known->mapping, mapping, sizeof *mapping))
            return known ? &known->region : NULL;
    }
}

static bool continues(const struct retread_mapping *first, const struct retread_mapping *second)
{
    return first && second && first->end == second->start && first->binary == second->binary &&
           first->start - first->offset == second->start - second->offset && first->end % JOINED_AT == 0 &&
           first->start / JOINED_WITHIN == second->start / JOINED_WITHIN;
}

/* Branches between units are slow, so neighbouring mappings of consecutive parts of a file become one. */
static struct retread_mapping join_neighbours(const struct retread_image *image, uint64_t view,
                                              const struct retread_mapping *first)
{
    const struct retread_mapping *last = first, *next;

    while (first->start % JOINED_AT == 0 &&
           continues(next = retread_image_find(image, view, first->start - 1), first))
        first = next;
    while (last->end % JOINED_AT == 0 && continues(last, next = retread_image_find(image, view, last->end)))
        last = next;
    return (struct retread_mapping){ first->start, last->end, first->offset, first->binary };
}

/* NULL when memory runs out. */
static const struct rt_region *region_around(struct rt_image_fetcher *own, uint64_t view,
                                             const struct retread_mapping *mapping)
{
    /* The mappings of one joined region come to the same entry. */
    uint64_t key =
        (uintptr_t)mapping->binary + (mapping->start - mapping->offset) + mapping->start / JOINED_WITHIN;
    __auto_type recent = &own->recent[(rt_hash(key) >> 32) % RT_COUNT(own->recent)];

    if (!recent->region || recent->view != view || recent->joined.binary != mapping->binary ||
        mapping->start < recent->joined.start || mapping->end > recent->joined.end ||
        mapping->start - mapping->offset != recent->joined.start - recent->joined.offset) {
        recent->view = view;
        recent->joined = join_neighbours(own->regions->image, view, mapping);
        recent->region = region_of(own->regions, &recent->joined);
    }
    return recent->region;
}

static const struct rt_region *search_image(struct rt_image_fetcher *own, uint64_t view, uint64_t address,
                                            struct retread_binary **lacking)
{
    const struct retread_mapping *mapping = retread_image_find(own->regions->image, view, address);
    if (!mapping)
        return NULL;

    const struct rt_region *region = region_around(own, view, mapping);
    own->fetcher.writer.out_of_memory |= !region;
    if (region && address - region->start < region->size)
        return region;
    *lacking = mapping->binary;
    return NULL;
}

static const struct rt_region *find_region(struct rt_code_source *source, uint64_t view, uint64_t address,
                                           struct retread_binary **lacking)
{
    struct rt_image_fetcher *own = (struct rt_image_fetcher *)source;
    struct rt_found_region *found = &own->found[(rt_hash(address) >> 40) % RT_COUNT(own->found)];

    if (found->address != address || found->view != view || !address) {
        *found = (struct rt_found_region){ address, view };
        found->region = search_image(own, view, address, &found->lacking);
        found->address = own->fetcher.writer.out_of_memory ? 0 : address;
    }
    *lacking = found->lacking;
    return found->region;
}

struct rt_image_fetcher *rt_image_fetcher_create(struct rt_regions *regions)
{
    struct rt_image_fetcher *own = calloc(1, sizeof *own);
    if (own) {
        own->source.find = find_region;
        own->regions = regions;
        own->fetcher.source = &own->source;
        own->fetcher.writer.code = regions->code;
    }
    return own;
}
