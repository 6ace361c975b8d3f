#include "flow/step/checkpoints.h"

void rt_checkpoints_init(struct rt_checkpoints *checkpoints)
{
    *checkpoints = (struct rt_checkpoints){ 0 };
    pthread_mutex_init(&checkpoints->lock, NULL);
}

void rt_checkpoints_release(struct rt_checkpoints *checkpoints)
{
    RT_RELEASE(&checkpoints->known);
    pthread_mutex_destroy(&checkpoints->lock);
}

void rt_checkpoints_add(struct rt_checkpoints *checkpoints, const struct rt_checkpoint *checkpoint)
{
    pthread_mutex_lock(&checkpoints->lock);
    (void)RT_PUSH(&checkpoints->known, *checkpoint);
    pthread_mutex_unlock(&checkpoints->lock);
}

/* Chunks are handed out in order, so the search ends near where it starts. */
struct rt_checkpoint rt_checkpoints_before(struct rt_checkpoints *checkpoints, size_t stretch,
                                           uint64_t offset)
{
    struct rt_checkpoint found = { stretch };

    pthread_mutex_lock(&checkpoints->lock);
    for (size_t i = checkpoints->known.count; i-- && !found.offset;) {
        const struct rt_checkpoint *known = &checkpoints->known.items[i];
        if (known->stretch == stretch && known->offset <= offset)
            found = *known;
    }
    pthread_mutex_unlock(&checkpoints->lock);
    return found;
}
