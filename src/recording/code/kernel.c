/* Maps the kernel's code in layers, each over the one before: names alone, vmlinux, kcore, modules, pokes. */
#include "base/text.h"
#include "recording/code/kernel_files.h"

/* x86-64 keeps the kernel, its modules and BPF code between these. Each process maps the vsyscall page. */
#define KERNEL_TEXT_START 0xffffffff80000000ULL
#define VSYSCALL_START 0xffffffffff600000ULL

static const char not_recorded[] =
    "the recording has no copy of this kernel code: record with `perf record --kcore`";
static const char not_copied[] = "this kernel code is neither in the kcore copy nor in a text-poke record: "
                                 "it cannot be decoded unless it is loaded before the recording starts";

static enum retread_status map(struct rt_scan *scan, uint64_t time, const struct retread_mapping *mapping)
{
    return retread_image_map(scan->recording->image, RETREAD_ALL_PROCESSES, time, mapping, scan->error);
}

static enum retread_status map_area(struct rt_scan *scan, uint64_t time, struct rt_code_area area)
{
    struct retread_mapping mapping;
    if (area.start < VSYSCALL_START)
        area.end = RT_MIN(area.end, VSYSCALL_START);
    area.names = scan->kernel->kallsyms;
    area.absence = area.absence ?: scan->kernel->kcore ? not_copied : not_recorded;
    RT_TRY(rt_image_add_area(scan->recording->image, &area, &mapping, scan->error));
    return map(scan, time, &mapping);
}

/* If kcore has the area's start, gives it kcore's bytes, and cuts it off where those end. */
static struct rt_code_area with_kcore(const struct rt_kernel *kernel, struct rt_code_area area)
{
    const struct rt_segment *segment =
        kernel->kcore ? rt_elf_segment_at_address(&kernel->kcore->elf, area.start) : NULL;
    if (segment) {
        area.holder = kernel->kcore;
        area.holder_offset = segment->offset + (area.start - segment->address);
        area.end = RT_MIN(area.end, segment->address + segment->size);
    }
    return area;
}

static enum retread_status map_names(struct rt_scan *scan)
{
    const struct rt_kernel *kernel = scan->kernel;
    RT_TRY(map_area(scan, 0,
                    (struct rt_code_area){ "[kernel]", .start = KERNEL_TEXT_START, .end = VSYSCALL_START }));
    if (!kernel->end)
        return RETREAD_OK;
    return map_area(scan, 0,
                    (struct rt_code_area){ RT_KERNEL_PATH, kernel->build_id, kernel->start, kernel->end,
                                           .absence = kernel->kcore ? NULL : kernel->absence });
}

static enum retread_status map_kcore(struct rt_scan *scan)
{
    const struct rt_kernel *kernel = scan->kernel;
    bool has_text = false;

    RT_EACH (segment, &kernel->kcore->elf.segments) {
        struct rt_code_area area = { "[kernel]", .start = segment->address,
                                     .end = segment->address + segment->size };
        if (!segment->size)
            continue;
        if (!has_text && area.end > kernel->start && area.start < (kernel->end ?: UINT64_MAX)) {
            area.path = RT_KERNEL_PATH;
            area.build_id = kernel->build_id;
            has_text = true;
        }
        RT_TRY(map_area(scan, 0, with_kcore(kernel, area)));
    }
    return RETREAD_OK;
}

/* The kernel rewrites much of its code when it boots, so kcore's bytes are better, where it has them. */
static enum retread_status map_vmlinux_segment(struct rt_scan *scan, const struct rt_segment *segment)
{
    const struct rt_kernel *kernel = scan->kernel;
    uint64_t start = segment->address + kernel->slide;
    struct retread_mapping mapping = { start, start + segment->size, segment->offset, kernel->vmlinux };
    if (mapping.end <= start)
        return RETREAD_OK;

    struct rt_code_area copy =
        with_kcore(kernel, (struct rt_code_area){ .start = start, .end = mapping.end });
    if (copy.holder) {
        struct rt_patch patch = { segment->offset, copy.end - start, copy.holder, copy.holder_offset };
        mapping.end = copy.end;
        mapping.binary = rt_image_add_patch(scan->recording->image, kernel->vmlinux, &patch);
        RT_TRY(rt_scan_check(scan, mapping.binary));
    }
    return copy.holder || !kernel->kcore ? map(scan, 0, &mapping) : RETREAD_OK;
}

static enum retread_status map_module(struct rt_scan *scan, struct rt_scanned_mapping *mapping)
{
    RT_TRY(rt_scan_look_up(scan, mapping));
    struct retread_binary *file = mapping->range.binary;
    file->is_optional = scan->kernel->kcore;
    struct rt_code_area area = { file->path, file->recorded_id, mapping->range.start, mapping->range.end,
                                 .module = file };
    return map_area(scan, 0, with_kcore(scan->kernel, area));
}

/* A patched copy keeps the names of its binary, and reserves addresses for all bytes before the patch. */
static enum retread_status poke(struct rt_scan *scan, uint64_t time, uint64_t address, const uint8_t *bytes,
                                size_t size)
{
    enum { FARTHEST_PATCH = 256 << 20 };
    struct retread_image *image = scan->recording->image;

    for (uint64_t end = address + size; address < end;) {
        const struct retread_mapping *old = rt_image_latest(image, RETREAD_ALL_PROCESSES, address);
        if (!old || old->offset + (address - old->start) > FARTHEST_PATCH) {
            RT_TRY(map_area(scan, time, (struct rt_code_area){ "[kernel]", .start = address, .end = end }));
            old = rt_image_latest(image, RETREAD_ALL_PROCESSES, address);
        }
        uint64_t offset = old->offset + (address - old->start), count = RT_MIN(end, old->end) - address;
        struct retread_mapping mapping = { address, address + count, offset,
                                           rt_image_add_poke(image, old->binary, offset, bytes, count) };
        RT_TRY(rt_scan_check(scan, mapping.binary));
        RT_TRY(map(scan, time, &mapping));
        address += count;
        bytes += count;
    }
    return RETREAD_OK;
}

/* kcore may already hold some text pokes. The old bytes of the earliest poke are those at the start. */
static enum retread_status undo_pokes(struct rt_scan *scan)
{
    for (size_t i = scan->changes.count; i--;) {
        const struct rt_change *change = &scan->changes.items[i];
        if (change->kind == RT_CHANGE_POKE && change->time)
            RT_TRY(poke(scan, 0, change->poke->address, change->poke->bytes, change->poke->old_size));
    }
    return RETREAD_OK;
}

/* Code that was made during the recording is in kcore only if it was made before the copy. */
static bool was_copied(const struct rt_kernel *kernel, const struct rt_code_area *area)
{
    enum { ZEROS = 0x0000, TRAPS = 0xcccc };
    const struct retread_symbol *listed = retread_binary_symbol(kernel->kallsyms, area->start);
    if (listed && listed->offset == area->start)
        return strcmp(listed->linker_name, area->path) == 0;
    uint64_t first =
        rt_load(kernel->kcore->elf.bytes + area->holder_offset, RT_MIN(area->end - area->start, 2));
    return first != ZEROS && first != TRAPS;
}

static enum retread_status map_symbol(struct rt_scan *scan, const struct rt_change *change)
{
    const struct retread_mapping *range = &change->mapping->range;
    struct rt_code_area area = { change->mapping->path, .start = range->start, .end = range->end,
                                 .is_function = true };
    struct rt_code_area copied = with_kcore(scan->kernel, area);

    bool has_bytes = copied.holder && (!change->time || was_copied(scan->kernel, &copied));
    return map_area(scan, change->time, has_bytes ? copied : area);
}

enum retread_status rt_scan_map_kernel(struct rt_scan *scan)
{
    RT_TRY(rt_scan_find_kernel(scan));
    const struct rt_kernel *kernel = scan->kernel;
    if (!kernel)
        return RETREAD_OK;

    RT_TRY(map_names(scan));
    if (kernel->kcore)
        RT_TRY(map_kcore(scan));
    if (kernel->vmlinux)
        RT_EACH (segment, &kernel->vmlinux->elf.segments)
            if (segment->executable)
                RT_TRY(map_vmlinux_segment(scan, segment));
    RT_EACH (change, &scan->changes) {
        if (change->kind == RT_CHANGE_KERNEL && !rt_starts_with(change->mapping->path, RT_KERNEL_PATH))
            RT_TRY(map_module(scan, change->mapping));
        if (change->kind == RT_CHANGE_KERNEL_SYMBOL && !change->time)
            RT_TRY(map_symbol(scan, change));
    }
    return undo_pokes(scan);
}

enum retread_status rt_scan_change_kernel(struct rt_scan *scan, const struct rt_change *change)
{
    if (!scan->kernel)
        return RETREAD_OK;
    if (change->kind == RT_CHANGE_KERNEL_SYMBOL)
        return change->time ? map_symbol(scan, change) : RETREAD_OK;
    const struct rt_poke *record = change->poke;
    return poke(scan, change->time, record->address, record->bytes + record->old_size, record->new_size);
}
