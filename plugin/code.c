/* The mappings from which code has run. The recorder hears of each when its first block is translated. */
#include "plugin.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static RT_ARRAY(struct code_range) ranges;
static size_t last_found;
static uint64_t changed_at;

void code_lock(void)
{
    pthread_mutex_lock(&lock);
}

void code_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

uint64_t code_date(uint64_t time)
{
    uint64_t before = changed_at;
    changed_at = RT_MAX(changed_at, time);
    return before;
}

static const struct code_range *announce(struct thread *thread, uint64_t address)
{
    static const struct code_range unknown;
    struct rt_request *request = &thread->slot->request;

    request->address = address;
    request->time = changed_at;
    if (!thread_ask(thread, RT_REQUEST_MAPPING))
        return &unknown;

    struct code_range range = { request->start, request->end, changed_at, .generated = request->generated };
    size_t size = request->trigger_count * sizeof *range.triggers;
    range.triggers = size ? malloc(size) : NULL;
    if (range.triggers) {
        memcpy(range.triggers, request->triggers, size);
        range.trigger_count = request->trigger_count;
    }
    if (RT_PUSH(&ranges, range))
        return &ranges.items[ranges.count - 1];
    free(range.triggers);
    return &unknown;
}

const struct code_range *code_find(struct thread *thread, uint64_t address)
{
    for (size_t i = 0; i < ranges.count; i++) {
        size_t index = (last_found + i) % ranges.count;
        if (address >= ranges.items[index].start && address < ranges.items[index].end) {
            last_found = index;
            return &ranges.items[index];
        }
    }
    return announce(thread, address);
}

void code_replaced(struct thread *thread, uint64_t start, uint64_t size, bool executable)
{
    struct rt_slot *slot = thread->slot;
    size_t kept = 0;

    code_lock();
    RT_EACH (range, &ranges) {
        if (range->end <= start || range->start >= start + size)
            ranges.items[kept++] = *range;
        else
            free(range->triggers);
    }
    bool replaced = kept < ranges.count;
    ranges.count = kept;
    /* Whichever thread ran the old code did so before this. */
    if (replaced)
        slot->time = RT_MAX(slot->time, latest_time_in_process());
    if (replaced || executable) {
        code_date(++slot->time);
        rt_area_advance(area, ++slot->time);
    }
    code_unlock();
}
