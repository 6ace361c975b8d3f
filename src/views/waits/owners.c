#include "views/waits/owners.h"

#include "base/util.h"

#include <stdlib.h>

/* The pointer to the mutex's entry, or the NULL at the end of its list. */
static struct rt_mutex_owner **link_to(struct rt_mutex_owners *owners, int32_t pid, uint64_t futex)
{
    struct rt_mutex_owner **link = &owners->lists[(rt_hash(futex + (uint32_t)pid) >> 32) % RT_OWNER_LISTS];

    while (*link && ((*link)->futex != futex || (*link)->pid != pid))
        link = &(*link)->next;
    return link;
}

static void remove_entry(struct rt_mutex_owner **link)
{
    struct rt_mutex_owner *entry = *link;

    *link = entry->next;
    free(entry);
}

bool rt_owners_set(struct rt_mutex_owners *owners, struct rt_mutex_owner owner)
{
    struct rt_mutex_owner **link = link_to(owners, owner.pid, owner.futex);

    owner.next = *link ? (*link)->next : NULL;
    *link = *link ?: malloc(sizeof owner);
    if (*link)
        **link = owner;
    return *link;
}

void rt_owners_forget(struct rt_mutex_owners *owners, int32_t pid, uint64_t futex)
{
    struct rt_mutex_owner **link = link_to(owners, pid, futex);

    if (*link)
        remove_entry(link);
}

const struct rt_mutex_owner *rt_owners_find(struct rt_mutex_owners *owners, int32_t pid, uint64_t futex)
{
    return *link_to(owners, pid, futex);
}

void rt_owners_release(struct rt_mutex_owners *owners)
{
    for (size_t i = 0; i < RT_OWNER_LISTS; i++)
        while (owners->lists[i])
            remove_entry(&owners->lists[i]);
}
