#include "memory.h"

/* Sections stay mapped across views, for a caller that switches between processes, but not without bound. */
enum { MOST_IDLE_LEASES = 256 };

void ipt_memory_write_to(struct ipt_memory *memory, const struct ipt_region *region)
{
    if (memory->fetcher.writer.code)
        memory->leases.items[memory->writing].writer = memory->fetcher.writer;
    memory->writing = region->lease;
    memory->fetcher.writer = memory->leases.items[region->lease].writer;
}

/* Returns its index, or an error. */
static ssize_t lease(struct ipt_memory *memory, struct ipt_section *section)
{
    RT_EACH (known, &memory->leases)
        if (known->section == section)
            return known - memory->leases.items;

    if (!RT_RESERVE(&memory->leases, memory->leases.count + 1))
        return -pte_nomem;
    int status = ipt_section_begin_use(section);
    if (status < 0)
        return status;
    memory->leases.items[memory->leases.count] = (struct ipt_lease){ section, { section->code } };
    return memory->leases.count++;
}

static struct ipt_region *make_region(struct ipt_memory *memory, const struct ipt_mapping *mapping)
{
    ssize_t index = lease(memory, mapping->section);
    struct rt_unit *unit =
        index < 0 ? NULL : ipt_section_unit(mapping->section, mapping->first, mapping->size);
    struct ipt_region *made = unit ? malloc(sizeof *made) : NULL;

    if (!made) {
        memory->error = index < 0 ? index : -pte_nomem;
        return NULL;
    }
    *made = (struct ipt_region){
        .region = { mapping->address, mapping->size, mapping->address - mapping->first, unit },
        .lease = index,
        .isid = mapping->isid,
    };
    return made;
}

static struct ipt_region *unlink_region(struct ipt_memory *memory, uint64_t address)
{
    for (struct ipt_region **link = &memory->regions, *known; (known = *link); link = &known->next) {
        if (address - known->region.start < known->region.size) {
            *link = known->next;
            return known;
        }
    }
    return NULL;
}

static const struct rt_region *find(struct rt_code_source *source, uint64_t view, uint64_t address,
                                    struct retread_binary **lacking)
{
    struct ipt_memory *memory = (struct ipt_memory *)source;
    struct ipt_region *found = unlink_region(memory, address);
    (void)view;
    (void)lacking;

    if (!found) {
        const struct ipt_mapping *mapping = ipt_image_find(memory->image, &memory->asid, address);
        if (!mapping || !(found = make_region(memory, mapping)))
            return NULL;
    }
    found->next = memory->regions;
    memory->regions = found;
    memory->first_piece = memory->first_piece ?: found->region.size - (address - found->region.start);
    ipt_memory_write_to(memory, found);
    return &found->region;
}

static size_t read_callback(struct rt_code_source *source, uint64_t address, uint8_t *bytes, size_t size)
{
    struct ipt_memory *memory = (struct ipt_memory *)source;
    const struct pt_image *image = memory->image;

    if (memory->error || !image->callback)
        return 0;
    int result = image->callback(bytes, size, &memory->asid, address, image->context);
    if (result <= 0) {
        memory->error = result ?: -pte_internal;
        return 0;
    }
    memory->first_piece = memory->first_piece ?: (size_t)result;
    return RT_MIN((size_t)result, size);
}

void ipt_memory_init(struct ipt_memory *memory)
{
    memory->source = (struct rt_code_source){ .find = find, .read = read_callback };
    memory->fetcher.source = &memory->source;
    memory->image = &memory->default_image;
    pt_asid_init(&memory->asid);
}

static void forget_regions(struct ipt_memory *memory)
{
    while (memory->regions) {
        struct ipt_region *first = memory->regions;
        memory->regions = first->next;
        free(first);
    }
}

static void end_leases(struct ipt_memory *memory)
{
    RT_EACH (ended, &memory->leases)
        ipt_section_end_use(ended->section);
    RT_RELEASE(&memory->leases);
    memory->fetcher.writer = (struct rt_code_writer){ 0 };
}

void ipt_memory_refresh(struct ipt_memory *memory)
{
    forget_regions(memory);
    if (memory->leases.count > MOST_IDLE_LEASES)
        end_leases(memory);
    memory->changes_seen = memory->image->changes;
}

void ipt_memory_release(struct ipt_memory *memory)
{
    forget_regions(memory);
    end_leases(memory);
    ipt_image_release(&memory->default_image);
}
