/* Tells the recording what a process has mapped as code, and the translator what it must know of that. */
#include "base/text.h"
#include "image/finder.h"
#include "record/software/files.h"
#include "recording/perf/format.h"

#include <fcntl.h>
#include <sys/uio.h>

enum { PAGE = 4096 };

/* The index of the first range that ends after the address. */
static size_t first_range_after(const struct rt_recorded_process *process, uint64_t address)
{
    size_t low = 0;

    for (size_t high = process->ranges.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (process->ranges.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The first range that overlaps these addresses, or NULL. */
static struct rt_announced_range *find_range(const struct rt_recorded_process *process, uint64_t start,
                                             uint64_t end)
{
    size_t index = first_range_after(process, start);
    return index < process->ranges.count && process->ranges.items[index].start < end
               ? &process->ranges.items[index]
               : NULL;
}

/* Cuts back or removes the ranges that it overlaps. */
static bool add_range(struct rt_recorded_process *process, struct rt_announced_range range)
{
    __auto_type ranges = &process->ranges;
    size_t first = first_range_after(process, range.start), end = first, count = 0;
    struct rt_announced_range parts[3];

    if (!RT_RESERVE(ranges, ranges->count + 2))
        return false;
    while (end < ranges->count && ranges->items[end].start < range.end)
        end++;
    if (first < end && ranges->items[first].start < range.start) {
        parts[count] = ranges->items[first];
        parts[count++].end = range.start;
    }
    parts[count++] = range;
    if (first < end && ranges->items[end - 1].end > range.end) {
        parts[count] = ranges->items[end - 1];
        parts[count++].start = range.end;
    }
    memmove(ranges->items + first + count, ranges->items + end, (ranges->count - end) * sizeof range);
    memcpy(ranges->items + first, parts, count * sizeof range);
    ranges->count += count - (end - first);
    return true;
}

static void announce(struct rt_software *software, struct rt_recorded_thread *thread,
                     const struct rt_maps_entry *entry, struct rt_announced_range range)
{
    struct rt_written_mapping mapping = { .path = RT_PERF_ANONYMOUS };

    if (range.file)
        mapping = range.file->name;
    mapping.start = range.start;
    mapping.end = range.end;
    mapping.offset = range.start - range.bias;
    mapping.is_writable = entry->writable;
    mapping.is_shared = entry->shared;
    rt_write_mapping(&software->writer, rt_stamp_of(thread, range.time), &mapping);
    rt_has_memory(software, add_range(thread->process, range));
}

/*
 * A mapping is found some time after it was made. Where nothing was before it, it can be dated at the end of
 * the thread's last system call, which is where perf looks for it.
 */
static struct rt_announced_range new_range(const struct rt_recorded_thread *thread,
                                           const struct rt_maps_entry *entry,
                                           const struct rt_mapped_file *file)
{
    return (struct rt_announced_range){
        entry->start,
        entry->end,
        RT_MAX(thread->converter.resume_time, thread->process->start_time),
        file,
        file ? entry->start - entry->offset : 0,
    };
}

/* Runtimes map a jitdump without running any of it, and a library may run only in part. */
static void announce_if_new_file(struct rt_software *software, struct rt_recorded_thread *thread,
                                 const struct rt_maps_entry *entry)
{
    if (!entry->executable || *entry->path != '/' || rt_is_anonymous(entry->path) ||
        find_range(thread->process, entry->start, entry->end))
        return;
    const struct rt_mapped_file *file = rt_mapped_file_of(software, thread->tid, entry, false);
    if (file && file->is_at_path)
        announce(software, thread, entry, new_range(thread, entry, file));
}

/* Announces the parts of a mapping that the recording does not have as they are. */
static void announce_changes(struct rt_software *software, struct rt_recorded_thread *thread,
                             const struct rt_maps_entry *entry, const struct rt_mapped_file *file,
                             uint64_t time)
{
    struct rt_recorded_process *process = thread->process;
    const struct rt_announced_range whole = new_range(thread, entry, file);

    for (struct rt_announced_range part = whole; part.start < whole.end; part.start = part.end) {
        const struct rt_announced_range *old = find_range(process, part.start, whole.end);
        bool replaces = old && old->start <= part.start;

        part.end = !old ? whole.end : replaces ? RT_MIN(old->end, whole.end) : old->start;
        if (replaces && old->file == file && old->bias == whole.bias)
            continue;
        part.time = replaces ? RT_MAX(time + 1, process->code_time) : whole.time;
        if (replaces)
            process->mapping_time = process->code_time = part.time;
        announce(software, thread, entry, part);
    }
}

/* Some programs move their text to anonymous memory, for the sake of huge pages. It keeps its names. */
static bool is_copy_of_file(int32_t tid, const struct rt_announced_range *range, uint64_t address)
{
    uint8_t in_memory[PAGE], in_file[PAGE];
    uint64_t page = address / PAGE * PAGE;
    RT_AUTO_CLOSE int fd = range && range->file && range->file->is_at_path
                               ? open(range->file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                               : -1;
    ssize_t size = fd < 0 ? 0 : pread(fd, in_file, PAGE, (off_t)(page - range->bias));

    return size > 0 &&
           process_vm_readv(tid, &(struct iovec){ in_memory, PAGE }, 1, &(struct iovec){ (void *)page, PAGE },
                            1, 0) == PAGE &&
           !memcmp(in_memory, in_file, size);
}

static void add_hooks(const struct rt_announced_range *range, struct rt_question *question)
{
    RT_EACH (hook, &range->file->hooks) {
        uint64_t address = hook->address + range->bias;
        if (address >= question->start && address < question->end &&
            question->hook_count < RT_HOOKS_PER_MAPPING)
            question->hooks[question->hook_count++] = (struct rt_hook){ address, hook->flags };
    }
}

/* Once a reader has patches for a range, only the code itself can tell it that they no longer hold. */
static bool has_patches(const struct rt_recorded_process *process, uint64_t start, uint64_t end)
{
    for (const struct rt_announced_range *range; (range = find_range(process, start, end));
         start = range->end)
        if (range->is_patched)
            return true;
    return false;
}

static void answer(struct rt_software *software, struct rt_recorded_thread *thread,
                   const struct rt_maps_entry *entry, struct rt_question *question)
{
    question->start = entry->start;
    question->end = entry->end;
    question->code_flags = RT_CODE_MAPPED | (entry->executable ? RT_CODE_EXECUTABLE : 0) |
                           (entry->writable ? RT_CODE_WRITABLE : 0) |
                           (entry->shared || rt_starts_with(entry->path, "/memfd:") ? RT_CODE_SHARED : 0);
    if (!entry->executable)
        return;

    struct rt_recorded_process *process = thread->process;
    const struct rt_mapped_file *file = rt_mapped_file_of(software, thread->tid, entry, true);
    const struct rt_announced_range *range = find_range(process, question->address, question->address + 1);
    if (!file && is_copy_of_file(thread->tid, range, question->address)) {
        question->start = RT_MAX(entry->start, range->start);
        question->end = RT_MIN(entry->end, range->end);
    } else {
        announce_changes(software, thread, entry, file, rt_tsc_clock_time(&software->clock, question->time));
        range = find_range(process, question->address, question->address + 1);
    }
    if (!file || !file->has_code || entry->shared || has_patches(process, entry->start, entry->end))
        question->code_flags |= RT_CODE_NO_FILE;
    if (range && range->file)
        add_hooks(range, question);
}

static struct rt_maps open_maps(const struct rt_recorded_thread *thread)
{
    struct rt_maps maps = rt_maps_open(thread->tid);

    if (!maps.file && thread->process->maps >= 0 && !lseek(thread->process->maps, 0, SEEK_SET)) {
        int fd = fcntl(thread->process->maps, F_DUPFD_CLOEXEC, 0);
        maps.file = fd < 0 ? NULL : fdopen(fd, "r");
        if (!maps.file)
            rt_close_at(&fd);
    }
    return maps;
}

void rt_mappings_start(struct rt_software *software, struct rt_recorded_thread *thread)
{
    RT_AUTO_MAPS struct rt_maps maps = open_maps(thread);

    for (struct rt_maps_entry entry; rt_maps_next(&maps, &entry);) {
        if (rt_is_vdso(entry.path))
            announce_changes(software, thread, &entry,
                             rt_mapped_file_of(software, thread->tid, &entry, false), 0);
        else
            announce_if_new_file(software, thread, &entry);
    }
}

static void answer_from_maps(struct rt_software *software, struct rt_recorded_thread *thread,
                             struct rt_question *question)
{
    RT_AUTO_MAPS struct rt_maps maps = open_maps(thread);
    bool has_any = false;

    question->start = question->address / PAGE * PAGE;
    question->end = question->start + PAGE;
    question->code_flags = question->hook_count = 0;
    for (struct rt_maps_entry entry; rt_maps_next(&maps, &entry); has_any = true) {
        if (entry.start <= question->address && question->address < entry.end)
            answer(software, thread, &entry, question);
        else
            announce_if_new_file(software, thread, &entry);
    }
    if (!has_any)
        question->code_flags = RT_CODE_UNKNOWN;
}

/*
 * What a child of vfork() translates, its parent may run. So the parent is told of it too, by way of a copy
 * of the child's thread that belongs to the parent. False if the thread is no such child.
 */
static bool stand_in_for_parent(const struct rt_software *software, const struct rt_recorded_thread *thread,
                                struct rt_recorded_thread *copy)
{
    int32_t owner = thread->process->memory_owner;
    struct rt_recorded_process *parent = owner ? rt_process_find(software, owner) : NULL;

    if (parent) {
        *copy = *thread;
        copy->process = parent;
        copy->pid = copy->tid = owner;
    }
    return parent;
}

void rt_mappings_answer(struct rt_software *software, struct rt_recorded_thread *thread,
                        struct rt_question *question)
{
    struct rt_recorded_thread parent;

    if (stand_in_for_parent(software, thread, &parent))
        answer_from_maps(software, &parent, question);
    answer_from_maps(software, thread, question);
}

void rt_mappings_inherit(struct rt_software *software, struct rt_recorded_process *child,
                         const struct rt_recorded_process *parent)
{
    RT_EACH (range, &parent->ranges)
        if (range->time <= child->start_time)
            rt_has_memory(software, RT_PUSH(&child->ranges, *range));
}

static void store_code(struct rt_software *software, struct rt_recorded_thread *thread, uint64_t time,
                       uint64_t address, const uint8_t *code, size_t size)
{
    struct rt_recorded_process *process = thread->process;
    struct rt_announced_range *range;

    time = RT_MAX(time + 1, process->mapping_time);
    process->code_time = RT_MAX(process->code_time, time);
    for (uint64_t start = address; (range = find_range(process, start, address + size)); start = range->end)
        range->is_patched = true;
    rt_write_code(&software->writer, rt_stamp_of(thread, time), address, code, size);
}

void rt_mappings_store_code(struct rt_software *software, struct rt_recorded_thread *thread, uint64_t time,
                            uint64_t address, const uint8_t *code, size_t size)
{
    struct rt_recorded_thread parent;

    if (stand_in_for_parent(software, thread, &parent))
        store_code(software, &parent, time, address, code, size);
    store_code(software, thread, time, address, code, size);
}
