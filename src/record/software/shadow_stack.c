#include "record/software/shadow_stack.h"

#include "base/util.h"

enum {
    FIRST_CAPACITY = 64,
    DEEPEST = 4 << 10,
    DEEPEST_FOR_SNAPSHOTS = 1 << 20,
    MOST_SUSPENDED = 256,
    DEEPEST_SUSPENDED = 1024,
    LARGEST_FRAME = 8 << 20,
    /* How far a switch of coroutines may move the stack pointer between loading it and returning. */
    LARGEST_SWITCH_FRAME = 512,
    MOST_SKIPPED_RETURNS = 64,
};

bool rt_shadow_stack_init(struct rt_shadow_stack *callers, bool is_for_snapshots)
{
    *callers = (struct rt_shadow_stack){ .is_for_snapshots = is_for_snapshots };
    return RT_RESERVE(&callers->calls, FIRST_CAPACITY) &&
           RT_PUSH(&callers->calls, (struct rt_shadow_frame){ UINT64_MAX });
}

void rt_shadow_stack_release(struct rt_shadow_stack *callers)
{
    RT_EACH (calls, &callers->suspended)
        RT_RELEASE(calls);
    RT_RELEASE(&callers->suspended);
    RT_RELEASE(&callers->calls);
}

void rt_shadow_stack_make_room(struct rt_shadow_stack *callers)
{
    rt_shadow_frames *calls = &callers->calls;
    size_t deepest = callers->is_for_snapshots ? DEEPEST_FOR_SNAPSHOTS : DEEPEST, kept = calls->count / 2;

    if (calls->count < calls->capacity || (calls->count < deepest && RT_RESERVE(calls, calls->count + 1)))
        return;
    memmove(calls->items + 1, calls->items + calls->count - kept, kept * sizeof *calls->items);
    calls->count = 1 + kept;
    callers->compressible = RT_MIN(callers->compressible, kept);
}

void rt_shadow_stack_add(struct rt_shadow_stack *callers, const struct rt_shadow_frame *calls, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        rt_shadow_stack_make_room(callers);
        callers->calls.items[callers->calls.count++] = calls[i];
    }
    callers->compressible = 0;
}

static void copy_calls(const rt_shadow_frames *calls, size_t first, rt_shadow_frames *copy)
{
    size_t count = calls->count - first;

    copy->count = RT_RESERVE(copy, count) ? count : 0;
    if (copy->count)
        memcpy(copy->items, calls->items + first, count * sizeof *copy->items);
}

void rt_shadow_stack_copy(const struct rt_shadow_stack *callers, rt_shadow_frames *copy)
{
    copy_calls(&callers->calls, 1, copy);
}

/* Readers look up the byte before a return address. */
void rt_shadow_stack_enter_handler(struct rt_shadow_stack *callers, uint64_t address)
{
    uint32_t stack = callers->calls.items[callers->calls.count - 1].stack - sizeof(uint64_t);

    rt_shadow_stack_add(callers, &(struct rt_shadow_frame){ address + 1, stack }, 1);
}

static bool resume(struct rt_shadow_stack *callers, uint64_t target)
{
    RT_EACH (calls, &callers->suspended) {
        const struct rt_shadow_frame *last = calls->count ? &calls->items[calls->count - 1] : NULL;
        if (last && last->return_address == target &&
            last->stack + sizeof(uint64_t) - callers->loaded_stack <= LARGEST_SWITCH_FRAME) {
            rt_shadow_stack_add(callers, calls->items, calls->count - 1);
            calls->count = 0;
            return true;
        }
    }
    return false;
}

void rt_shadow_stack_return_elsewhere(struct rt_shadow_stack *callers, uint64_t target)
{
    rt_shadow_frames *calls = &callers->calls;
    bool has_landed = calls->count == callers->landed_count;

    callers->compressible = callers->landed_count = 0;
    if (resume(callers, target))
        return;
    for (size_t i = calls->count - 1; i && calls->count - i <= MOST_SKIPPED_RETURNS; i--) {
        if (calls->items[i].return_address == target) {
            calls->count = i;
            return;
        }
    }
    /* Unless this ends a throw, it is the return of a signal handler or of a retpoline. */
    calls->count -= calls->count > 1 && !has_landed;
}

static void suspend(struct rt_shadow_stack *callers, size_t first)
{
    size_t index = callers->suspended_count % MOST_SUSPENDED;

    for (size_t i = 0; i < callers->suspended.count; i++)
        index = callers->suspended.items[i].count ? index : i;
    if (callers->calls.count - first > DEEPEST_SUSPENDED || !RT_EXTEND(&callers->suspended, index + 1))
        return;
    callers->suspended_count += index == callers->suspended_count % MOST_SUSPENDED;
    copy_calls(&callers->calls, first, &callers->suspended.items[index]);
}

/* The calls that go on are those from the innermost whose return address lies a little above the pointer. */
void rt_shadow_stack_load_stack(struct rt_shadow_stack *callers, uint64_t pointer)
{
    rt_shadow_frames *calls = &callers->calls;
    size_t count = calls->count;

    callers->loaded_stack = (uint32_t)pointer;
    while (count > 1 && calls->items[count - 1].stack - callers->loaded_stack >= LARGEST_FRAME)
        count--;
    if (count == calls->count)
        return;
    /* A throw loads the place of the last return address, and takes the landing pad's address from there. */
    count -= count > 1 && calls->items[count - 1].stack == callers->loaded_stack;
    callers->landed_count = count;
    if (callers->is_for_snapshots)
        suspend(callers, count);
    calls->count = count;
    callers->compressible = 0;
}

size_t rt_shadow_stack_list(const struct rt_shadow_stack *callers, uint64_t *addresses, size_t capacity)
{
    size_t count = RT_MIN(callers->calls.count - 1, capacity);

    for (size_t i = 0; i < count; i++)
        addresses[i] = callers->calls.items[callers->calls.count - 1 - i].return_address;
    return count;
}
