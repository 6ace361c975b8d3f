/* A deep copy of every process's suspended frames, so that a pass can be taken up again at that point. */
#include "callstack/stack.h"
#include "callstack/waiting_frames.h"

struct copier {
    struct rt_process_stacks *to;
    struct rt_map copies; /* by the address of the original; it holds a reference to each */
};

/* Sets `*copy` to a new reference. The copy is in no queue yet. These give false when memory runs out. */
static bool copy_frame(struct copier *copier, const struct rt_waiting_frame *original,
                       struct rt_waiting_frame **copy)
{
    for (; original; original = original->caller) {
        uint64_t *slot = rt_map_insert(&copier->copies, (uintptr_t)original);
        if (slot && *slot) {
            *copy = rt_waiting_hold((struct rt_waiting_frame *)*slot);
            return true;
        }
        struct rt_waiting_frame *waiting = slot ? malloc(sizeof *waiting) : NULL;
        if (!waiting)
            return false;
        *waiting = *original;
        waiting->caller = NULL;
        waiting->references = 1;
        memset(waiting->places, 0, sizeof waiting->places);
        copier->to->frame_count++;
        *slot = (uintptr_t)waiting;
        *copy = rt_waiting_hold(waiting);
        copy = &waiting->caller;
    }
    return true;
}

static bool copy_site(struct copier *copier, const struct rt_wait_site *original, struct rt_wait_site *site)
{
    *site = (struct rt_wait_site){ .count = original->count,
                                   .shared = original->shared,
                                   .was_guessed = original->was_guessed };
    for (const struct rt_queue_place *place = original->oldest; place; place = place->newer) {
        struct rt_waiting_frame *waiting = NULL;
        if (!copy_frame(copier, place->owner, &waiting)) {
            rt_waiting_release(copier->to, waiting);
            return false;
        }
        rt_waiting_append(site, waiting, place - place->owner->places);
    }
    return copy_frame(copier, original->example, &site->example);
}

static bool copy_sites(struct copier *copier, const struct rt_map *originals)
{
    size_t cursor = 0;

    for (const struct rt_map_entry *entry; (entry = rt_map_next(originals, &cursor));) {
        const struct rt_wait_site *original = (const struct rt_wait_site *)entry->value;
        if (!original || !original->count)
            continue;
        uint64_t *slot = rt_map_insert(&copier->to->sites, entry->key);
        struct rt_wait_site *site = slot ? malloc(sizeof *site) : NULL;
        if (!site)
            return false;
        *slot = (uintptr_t)site;
        if (!copy_site(copier, original, site))
            return false;
    }
    return true;
}

static bool copy_stacks(struct copier *copier, struct rt_map *map, const struct rt_map *originals)
{
    size_t cursor = 0;

    for (const struct rt_map_entry *entry; (entry = rt_map_next(originals, &cursor));) {
        uint64_t *slot = rt_map_insert(map, entry->key);
        struct rt_waiting_frame *waiting = NULL;
        if (!slot)
            return false;
        bool fits = copy_frame(copier, (const struct rt_waiting_frame *)entry->value, &waiting);
        *slot = (uintptr_t)waiting;
        if (!fits)
            return false;
    }
    return true;
}

static bool copy_process(struct copier *copier, const struct rt_process_stacks *original, struct rt_join *to,
                         const struct rt_join *from)
{
    struct rt_process_stacks *process = copier->to;

    process->is_complete = original->is_complete;
    process->sites_are_partial = original->sites_are_partial;
    process->notes_mislead = original->notes_mislead;
    if (!original->switching_thread)
        return true;
    for (size_t i = 0; i < from->threads.count; i++) {
        const struct rt_thread *thread = from->threads.items[i];
        if (thread == original->switching_thread)
            process->switching_thread = to->threads.items[i];
        if (thread->process == original &&
            !copy_frame(copier, thread->likely_caller, &to->threads.items[i]->likely_caller))
            return false;
    }
    return copy_sites(copier, &original->sites) &&
           copy_stacks(copier, &process->by_stack_pointer, &original->by_stack_pointer) &&
           copy_stacks(copier, &process->by_context, &original->by_context);
}

static void release_copier(struct copier *copier)
{
    size_t cursor = 0;

    for (const struct rt_map_entry *entry; (entry = rt_map_next(&copier->copies, &cursor));)
        rt_waiting_release(copier->to, (struct rt_waiting_frame *)entry->value);
    rt_map_release(&copier->copies);
}

/* Gives `to` an empty process for each of `from`'s. `copies` maps the one's address to the other's. */
static bool add_processes(struct rt_join *to, const struct rt_join *from, struct rt_map *copies)
{
    size_t cursor = 0;

    for (const struct rt_map_entry *entry; (entry = rt_map_next(&from->processes, &cursor));) {
        uint64_t *slot = rt_map_insert(&to->processes, entry->key),
                 *copy = rt_map_insert(copies, entry->value);
        if (!slot || !copy)
            return false;
        *copy = *slot = entry->value ? (uintptr_t)calloc(1, sizeof(struct rt_process_stacks)) : 0;
        if (entry->value && !*slot)
            return false;
    }
    for (size_t i = 0; i < from->threads.count; i++) {
        const uint64_t *copy = rt_map_find(copies, (uintptr_t)from->threads.items[i]->process);
        to->threads.items[i]->process = copy ? (struct rt_process_stacks *)*copy : NULL;
    }
    return true;
}

bool rt_stack_copy_processes(struct rt_join *to, const struct rt_join *from)
{
    struct rt_map copies = { 0 };
    size_t cursor = 0;
    bool fits = add_processes(to, from, &copies);

    for (const struct rt_map_entry *entry; fits && (entry = rt_map_next(&copies, &cursor));) {
        struct copier copier = { (struct rt_process_stacks *)entry->value };
        fits = !entry->key || copy_process(&copier, (const struct rt_process_stacks *)entry->key, to, from);
        release_copier(&copier);
    }
    rt_map_release(&copies);
    return fits;
}

size_t rt_stack_suspended_frames(const struct rt_join *join)
{
    size_t cursor = 0, count = 0;

    for (const struct rt_map_entry *entry; (entry = rt_map_next(&join->processes, &cursor));)
        count += entry->value ? ((const struct rt_process_stacks *)entry->value)->frame_count : 0;
    return count;
}
