#include "image.h"

#include "section_cache.h"

/* What the caller's struct lacks is unknown. */
static struct pt_asid import_asid(const struct pt_asid *theirs)
{
    struct pt_asid asid;

    pt_asid_init(&asid);
    if (theirs)
        memcpy(&asid, theirs, RT_MIN(theirs->size, sizeof asid));
    asid.size = sizeof asid;
    return asid;
}

static bool may_be_same_space(const struct pt_asid *a, const struct pt_asid *b)
{
    return (a->cr3 == b->cr3 || a->cr3 == pt_asid_no_cr3 || b->cr3 == pt_asid_no_cr3) &&
           (a->vmcs == b->vmcs || a->vmcs == pt_asid_no_vmcs || b->vmcs == pt_asid_no_vmcs);
}

struct pt_image *pt_image_alloc(const char *name)
{
    RT_AUTO_FREE struct pt_image *image = calloc(1, sizeof *image);
    return image && (!name || (image->name = strdup(name))) ? RT_TAKE(image) : NULL;
}

void ipt_image_release(struct pt_image *image)
{
    RT_EACH (mapping, &image->mappings)
        ipt_section_release(mapping->section);
    RT_RELEASE(&image->mappings);
    free(image->name);
}

void pt_image_free(struct pt_image *image)
{
    if (image)
        ipt_image_release(image);
    free(image);
}

const char *pt_image_name(const struct pt_image *image)
{
    return image ? image->name : NULL;
}

const struct ipt_mapping *ipt_image_find(const struct pt_image *image, const struct pt_asid *asid,
                                         uint64_t address)
{
    for (size_t i = image->mappings.count; i--;) {
        const struct ipt_mapping *mapping = &image->mappings.items[i];
        if (address - mapping->address < mapping->size && may_be_same_space(&mapping->asid, asid))
            return mapping;
    }
    return NULL;
}

/* Takes out the mappings that are marked as removed, and returns their number. */
static int sweep(struct pt_image *image)
{
    size_t kept = 0, count = image->mappings.count;

    RT_EACH (mapping, &image->mappings) {
        if (!mapping->is_removed)
            image->mappings.items[kept++] = *mapping;
        else
            ipt_section_release(mapping->section);
    }
    image->mappings.count = kept;
    image->changes += kept != count;
    return count - kept;
}

static uint64_t last_address(const struct ipt_mapping *mapping)
{
    return mapping->address + (mapping->size - 1);
}

static bool overlap(const struct ipt_mapping *a, const struct ipt_mapping *b)
{
    return a->size && b->size && a->address <= last_address(b) && b->address <= last_address(a) &&
           may_be_same_space(&a->asid, &b->asid);
}

/* There must be room. */
static void append(struct pt_image *image, struct ipt_mapping mapping)
{
    ipt_section_retain(mapping.section);
    image->mappings.items[image->mappings.count++] = mapping;
}

/* Leaves what lies below the new mapping in place, and appends what lies above it. */
static void make_way(struct pt_image *image, struct ipt_mapping *old, const struct ipt_mapping *added)
{
    if (last_address(old) > last_address(added)) {
        struct ipt_mapping above = *old;
        uint64_t cut = last_address(added) + 1 - old->address;
        above.address += cut;
        above.first += cut;
        above.size -= cut;
        append(image, above);
    }
    old->is_removed = old->address >= added->address;
    old->size = old->is_removed ? 0 : added->address - old->address;
}

static int add(struct pt_image *image, struct ipt_mapping added)
{
    size_t count = image->mappings.count, overlapped = 0;

    if (added.size && last_address(&added) < added.address)
        added.size = -added.address;
    RT_EACH (old, &image->mappings)
        overlapped += overlap(old, &added);
    if (!RT_RESERVE(&image->mappings, count + overlapped + 1))
        return -pte_nomem;
    for (size_t i = 0; overlapped && i < count; i++)
        if (overlap(&image->mappings.items[i], &added))
            make_way(image, &image->mappings.items[i], &added);
    append(image, added);
    if (overlapped)
        sweep(image);
    image->changes++;
    return 0;
}

int pt_image_add_file(struct pt_image *image, const char *filename, uint64_t offset, uint64_t size,
                      const struct pt_asid *asid, uint64_t vaddr)
{
    if (!image || !filename)
        return -pte_invalid;

    struct ipt_section *section;
    int status = ipt_section_open(filename, offset, size, NULL, &section);
    if (status < 0)
        return status;
    status = add(image, (struct ipt_mapping){ section, vaddr, section->size, .asid = import_asid(asid) });
    ipt_section_release(section);
    return status;
}

int pt_image_add_cached(struct pt_image *image, struct pt_image_section_cache *iscache, int isid,
                        const struct pt_asid *asid)
{
    if (!image || !iscache)
        return -pte_invalid;

    uint64_t address;
    struct ipt_section *section = ipt_section_cache_find(iscache, isid, &address);
    if (!section)
        return -pte_bad_image;
    return add(image,
               (struct ipt_mapping){ section, address, section->size, 0, import_asid(asid), .isid = isid });
}

int pt_image_copy(struct pt_image *image, const struct pt_image *src)
{
    if (!image || !src)
        return -pte_invalid;

    int ignored = 0;
    if (image != src)
        RT_EACH (mapping, &src->mappings)
            ignored += add(image, *mapping) < 0;
    return ignored;
}

/* A NULL path stands for any. */
static int remove_mappings(struct pt_image *image, const char *path, const struct pt_asid *theirs)
{
    struct pt_asid asid = import_asid(theirs);

    RT_EACH (mapping, &image->mappings)
        if (may_be_same_space(&mapping->asid, &asid) &&
            (!path || !strcmp(retread_section_name(mapping->section->file), path)))
            mapping->is_removed = true;
    return sweep(image);
}

int pt_image_remove_by_filename(struct pt_image *image, const char *filename, const struct pt_asid *asid)
{
    return image && filename ? remove_mappings(image, filename, asid) : -pte_invalid;
}

int pt_image_remove_by_asid(struct pt_image *image, const struct pt_asid *asid)
{
    return image ? remove_mappings(image, NULL, asid) : -pte_invalid;
}

int pt_image_set_callback(struct pt_image *image, read_memory_callback_t *callback, void *context)
{
    if (!image)
        return -pte_invalid;
    image->callback = callback;
    image->context = context;
    image->changes++;
    return 0;
}
