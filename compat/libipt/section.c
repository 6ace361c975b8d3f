#include "section.h"

#include "base/lock.h"

#include <sys/stat.h>

int ipt_section_open(const char *path, uint64_t offset, uint64_t size, struct retread_section_cache *cache,
                     struct ipt_section **section)
{
    struct stat file;
    if (stat(path, &file) || access(path, R_OK) || offset >= (uint64_t)file.st_size)
        return -pte_invalid;

    RT_AUTO_FREE struct ipt_section *opened = calloc(1, sizeof *opened);
    if (!opened)
        return -pte_nomem;
    /* An empty section still has a name and an identifier. Its one byte is never read. */
    struct retread_section_options options = { sizeof options, offset,
                                               RT_MIN(size ?: 1, file.st_size - offset), cache };
    enum retread_status status = retread_section_open(path, &options, &opened->file, NULL);
    if (status != RETREAD_OK)
        return status == RETREAD_ERR_MEMORY ? -pte_nomem : -pte_invalid;

    opened->references = 1;
    opened->offset = offset;
    opened->size = size ? retread_section_size(opened->file) : 0;
    pthread_mutex_init(&opened->lock, NULL);
    *section = RT_TAKE(opened);
    return 0;
}

static void drop_code(struct ipt_section *section)
{
    rt_code_destroy(RT_TAKE(section->code));
    RT_RELEASE(&section->units);
}

struct ipt_section *ipt_section_retain(struct ipt_section *section)
{
    section->references++;
    return section;
}

void ipt_section_release(struct ipt_section *section)
{
    if (--section->references)
        return;
    drop_code(section);
    retread_section_release(section->file);
    pthread_mutex_destroy(&section->lock);
    free(section);
}

static int map(struct ipt_section *section)
{
    enum { LARGE = 4 << 20 };
    uint64_t size;

    if (!section->code && !(section->code = rt_code_create(section->size >= LARGE)))
        return -pte_nomem;
    enum retread_status status = retread_section_map(section->file, &section->bytes, &size, NULL);
    if (status != RETREAD_OK)
        return status == RETREAD_ERR_MEMORY ? -pte_nomem : -pte_bad_image;
    RT_EACH (unit, &section->units)
        (*unit)->bytes = section->bytes + (*unit)->first;
    return 0;
}

int ipt_section_begin_use(struct ipt_section *section)
{
    RT_LOCK(&section->lock);
    int status = section->users ? 0 : map(section);
    if (status < 0)
        return status;
    section->users++;
    ipt_section_retain(section);
    return 0;
}

void ipt_section_trim(struct ipt_section *section)
{
    RT_LOCK(&section->lock);
    if (!section->users && !retread_section_memory(section->file))
        drop_code(section);
}

void ipt_section_end_use(struct ipt_section *section)
{
    pthread_mutex_lock(&section->lock);
    if (!--section->users)
        retread_section_unmap(section->file, NULL);
    pthread_mutex_unlock(&section->lock);
    ipt_section_trim(section);
    ipt_section_release(section);
}

struct rt_unit *ipt_section_unit(struct ipt_section *section, uint64_t first, uint64_t size)
{
    RT_LOCK(&section->lock);
    RT_EACH (known, &section->units)
        if ((*known)->first == first && (*known)->size == size)
            return *known;

    struct rt_unit *unit = rt_code_add_unit(section->code, section->bytes + first, first, size, NULL);
    return unit && RT_PUSH(&section->units, unit) ? unit : NULL;
}
