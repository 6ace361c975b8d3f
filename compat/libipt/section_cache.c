#include "section_cache.h"

#include "base/lock.h"
#include "base/map.h"

#include <limits.h>

struct entry {
    struct ipt_section *section;
    uint64_t address;
    int same_hash; /* the identifier of an older entry, or 0 */
};

struct pt_image_section_cache {
    char *name;
    struct retread_section_cache *memory;
    pthread_mutex_t lock;
    RT_ARRAY(struct entry) entries; /* by identifier, less one */
    struct rt_map newest;           /* a hash of path and offset, to an identifier */
};

struct pt_image_section_cache *pt_iscache_alloc(const char *name)
{
    RT_AUTO_FREE char *copy = name ? strdup(name) : NULL;
    RT_AUTO_FREE struct pt_image_section_cache *iscache = calloc(1, sizeof *iscache);

    if (!iscache || (name && !copy) || retread_section_cache_create(0, &iscache->memory, NULL) != RETREAD_OK)
        return NULL;
    iscache->name = RT_TAKE(copy);
    pthread_mutex_init(&iscache->lock, NULL);
    return RT_TAKE(iscache);
}

void pt_iscache_free(struct pt_image_section_cache *iscache)
{
    if (!iscache)
        return;
    RT_EACH (entry, &iscache->entries)
        ipt_section_release(entry->section);
    RT_RELEASE(&iscache->entries);
    rt_map_release(&iscache->newest);
    retread_section_cache_destroy(iscache->memory);
    pthread_mutex_destroy(&iscache->lock);
    free(iscache->name);
    free(iscache);
}

int pt_iscache_set_limit(struct pt_image_section_cache *iscache, uint64_t limit)
{
    if (!iscache)
        return -pte_invalid;

    RT_LOCK(&iscache->lock);
    retread_section_cache_set_limit(iscache->memory, limit);
    RT_EACH (entry, &iscache->entries)
        ipt_section_trim(entry->section);
    return 0;
}

const char *pt_iscache_name(const struct pt_image_section_cache *iscache)
{
    return iscache ? iscache->name : NULL;
}

/* The same range of a file at another address shares its section, and so its decoded code. */
static int add(struct pt_image_section_cache *iscache, struct ipt_section *section, uint64_t address)
{
    const char *path = retread_section_name(section->file);
    RT_LOCK(&iscache->lock);
    uint64_t *newest = rt_map_insert(&iscache->newest, rt_hash_bytes(path, strlen(path)) ^ section->offset);
    if (!newest || iscache->entries.count == INT_MAX)
        return -pte_nomem;

    for (int isid = *newest; isid; isid = iscache->entries.items[isid - 1].same_hash) {
        const struct entry *entry = &iscache->entries.items[isid - 1];
        if (entry->section->offset != section->offset || entry->section->size != section->size ||
            strcmp(retread_section_name(entry->section->file), path) != 0)
            continue;
        if (entry->address == address)
            return isid;
        section = entry->section;
    }
    if (!RT_PUSH(&iscache->entries, (struct entry){ section, address, *newest }))
        return -pte_nomem;
    ipt_section_retain(section);
    return *newest = iscache->entries.count;
}

int pt_iscache_add_file(struct pt_image_section_cache *iscache, const char *filename, uint64_t offset,
                        uint64_t size, uint64_t vaddr)
{
    if (!iscache || !filename)
        return -pte_invalid;

    struct ipt_section *section;
    int status = ipt_section_open(filename, offset, size, iscache->memory, &section);
    if (status < 0)
        return status;
    status = add(iscache, section, vaddr);
    ipt_section_release(section);
    return status;
}

struct ipt_section *ipt_section_cache_find(struct pt_image_section_cache *cache, int isid, uint64_t *address)
{
    RT_LOCK(&cache->lock);
    if (isid <= 0 || (size_t)isid > cache->entries.count)
        return NULL;
    *address = cache->entries.items[isid - 1].address;
    return cache->entries.items[isid - 1].section;
}

int pt_iscache_read(struct pt_image_section_cache *iscache, uint8_t *buffer, uint64_t size, int isid,
                    uint64_t vaddr)
{
    if (!iscache || !buffer || !size)
        return -pte_invalid;

    uint64_t start;
    struct ipt_section *section = ipt_section_cache_find(iscache, isid, &start);
    if (!section)
        return -pte_bad_image;
    if (vaddr < start || vaddr - start >= section->size)
        return -pte_nomap;

    const uint8_t *bytes;
    uint64_t mapped;
    if (retread_section_map(section->file, &bytes, &mapped, NULL) != RETREAD_OK)
        return -pte_bad_image;
    size = RT_MIN(RT_MIN(size, UINT16_MAX), mapped - (vaddr - start));
    memcpy(buffer, bytes + (vaddr - start), size);
    retread_section_unmap(section->file, NULL);
    return size;
}
