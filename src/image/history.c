#include "base/error.h"
#include "base/search.h"
#include "base/util.h"
#include "image/image.h"

/* A view's id holds the numbers of two spaces: that of all processes, then the process's own. 0 is none. */
enum { SPACE_BITS = 32 };

void rt_history_release(struct rt_history *history)
{
    RT_EACH (process, &history->processes)
        RT_RELEASE(&process->periods);
    RT_RELEASE(&history->processes);
    RT_RELEASE(&history->spaces);
    RT_RELEASE(&history->events);
    rt_map_release(&history->process_of_pid);
    rt_arena_release(&history->arena);
}

static struct rt_process *find_process(const struct rt_history *history, int32_t pid)
{
    const uint64_t *number = rt_map_find(&history->process_of_pid, (uint32_t)pid);
    return number && *number ? &history->processes.items[*number - 1] : NULL;
}

static struct rt_layers *last_space(const struct rt_history *history, const struct rt_process *process)
{
    return &history->spaces.items[process->periods.items[process->periods.count - 1].space];
}

static bool add_period(struct rt_history *history, struct rt_process *process, uint64_t from)
{
    struct rt_period period = { from, history->spaces.count };
    return period.space < UINT32_MAX && RT_PUSH(&history->spaces, (struct rt_layers){ 0 }) &&
           RT_PUSH(&process->periods, period);
}

static struct rt_process *need_process(struct rt_history *history, int32_t pid)
{
    uint64_t *number = rt_map_insert(&history->process_of_pid, (uint32_t)pid);
    if (number && !*number) {
        struct rt_process process = { .stamp = ++history->stamps };
        if (!RT_RESERVE(&history->processes, history->processes.count + 1) ||
            !add_period(history, &process, 0))
            return NULL;
        history->processes.items[history->processes.count++] = process;
        *number = history->processes.count;
    }
    return find_process(history, pid);
}

/* Gives the process this space from `time` on. A period that is empty, or lasted no time, is not kept. */
static bool switch_space(struct rt_history *history, struct rt_process *process, uint64_t time,
                         struct rt_layers space)
{
    bool keep =
        last_space(history, process)->code && time > process->periods.items[process->periods.count - 1].from;
    if (keep && !add_period(history, process, time))
        return false;
    *last_space(history, process) = space;
    process->stamp = ++history->stamps;
    return true;
}

enum retread_status retread_image_map(struct retread_image *image, int32_t pid, uint64_t time,
                                      const struct retread_mapping *mapping, struct retread_error *error)
{
    RT_REQUIRE(image && mapping && mapping->binary && mapping->start <= mapping->end, error);
    if (mapping->start == mapping->end)
        return RETREAD_OK;
    struct rt_history *history = &image->history;
    struct rt_process *process = need_process(history, pid);
    if (!process)
        return rt_fail_memory(error);

    image->layout =
        rt_hash(rt_hash(rt_hash(image->layout + mapping->start) + mapping->end) + mapping->offset);
    struct rt_layers space = *last_space(history, process);
    enum rt_space_effect effect = rt_space_effect_of(space.code, mapping);
    if (effect == RT_SPACE_UNCHANGED)
        return RETREAD_OK;
    if (effect == RT_SPACE_REPLACES && !switch_space(history, process, time, space))
        return rt_fail_memory(error);
    if (!rt_space_map(&last_space(history, process)->code, mapping, process->stamp, &history->arena) ||
        !RT_PUSH(&history->events, (struct rt_map_event){ *mapping, time, pid }))
        return rt_fail_memory(error);
    return RETREAD_OK;
}

enum retread_status rt_image_map_backdrop(struct retread_image *image, int32_t pid,
                                          const struct retread_mapping *mapping, struct retread_error *error)
{
    struct rt_history *history = &image->history;
    struct rt_process *process = need_process(history, pid);
    if (!process ||
        !rt_space_map(&last_space(history, process)->names_only, mapping, process->stamp, &history->arena))
        return rt_fail_memory(error);
    return RETREAD_OK;
}

const struct retread_mapping *rt_image_latest(const struct retread_image *image, int32_t pid,
                                              uint64_t address)
{
    return retread_image_find(image, retread_image_view(image, pid, UINT64_MAX).id, address);
}

static const struct rt_space *latest_code(const struct retread_image *image, int32_t pid)
{
    const struct rt_process *process = find_process(&image->history, pid);
    return process ? last_space(&image->history, process)->code : NULL;
}

const struct retread_mapping *rt_image_code_at(const struct retread_image *image, int32_t pid,
                                               uint64_t address)
{
    return rt_space_find(latest_code(image, pid), address);
}

enum rt_space_effect rt_image_effect_of(const struct retread_image *image, int32_t pid,
                                        const struct retread_mapping *mapping)
{
    return rt_space_effect_of(latest_code(image, pid), mapping);
}

enum retread_status retread_image_exec(struct retread_image *image, int32_t pid, uint64_t time,
                                       struct retread_error *error)
{
    RT_REQUIRE(image, error);
    struct rt_process *process = need_process(&image->history, pid);
    return process && switch_space(&image->history, process, time, (struct rt_layers){ 0 })
               ? RETREAD_OK
               : rt_fail_memory(error);
}

enum retread_status retread_image_fork(struct retread_image *image, int32_t parent, int32_t child,
                                       uint64_t time, struct retread_error *error)
{
    RT_REQUIRE(image, error);
    if (parent == child || child == RETREAD_ALL_PROCESSES)
        return RETREAD_OK;
    struct rt_history *history = &image->history;
    struct rt_process *process = parent == RETREAD_ALL_PROCESSES ? NULL : find_process(history, parent);
    struct rt_layers inherited = { 0 };
    if (process) {
        inherited = *last_space(history, process);
        process->stamp = ++history->stamps;
    }
    process = need_process(history, child);
    return process && switch_space(history, process, time, inherited) ? RETREAD_OK : rt_fail_memory(error);
}

/* Narrows the view to the process's period at that time, and returns the number of its space. */
static uint64_t narrow(struct retread_view *view, const struct rt_process *process, uint64_t time)
{
    if (!process)
        return 0;
    const struct rt_period *periods = process->periods.items;
    size_t next = RT_COUNT_UP_TO(periods, process->periods.count, from, time);
    view->from = RT_MAX(view->from, periods[next - 1].from);
    if (next < process->periods.count)
        view->until = RT_MIN(view->until, periods[next].from);
    return periods[next - 1].space + 1;
}

struct retread_view retread_image_view(const struct retread_image *image, int32_t pid, uint64_t time)
{
    struct retread_view view = { .until = UINT64_MAX };
    if (!image)
        return view;
    uint64_t shared = narrow(&view, find_process(&image->history, RETREAD_ALL_PROCESSES), time);
    uint64_t own = pid == RETREAD_ALL_PROCESSES ? 0 : narrow(&view, find_process(&image->history, pid), time);
    view.id = shared << SPACE_BITS | own;
    return view;
}

static const struct retread_mapping *find_in(const struct rt_history *history, uint32_t number,
                                             uint64_t address)
{
    if (!number || number > history->spaces.count)
        return NULL;
    const struct rt_layers *space = &history->spaces.items[number - 1];
    return rt_space_find(space->code, address) ?: rt_space_find(space->names_only, address);
}

const struct retread_mapping *retread_image_find(const struct retread_image *image, uint64_t view,
                                                 uint64_t address)
{
    if (!image)
        return NULL;
    const struct retread_mapping *own = find_in(&image->history, (uint32_t)view, address);
    return own ? own : find_in(&image->history, view >> SPACE_BITS, address);
}
