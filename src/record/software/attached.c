/* A thread that was running before the recording has calls open that its trace will never show. */
#include <retread/unwind.h>

#include "image/image.h"
#include "record/maps.h"
#include "record/software/software.h"

#include <sys/uio.h>

enum { LARGEST_STACK = 64 << 20 };

static enum retread_status map_file(struct retread_image *image, int32_t pid,
                                    const struct rt_maps_entry *entry)
{
    struct retread_mapping mapping = { entry->start, entry->end, entry->offset };
    char path[PATH_MAX + 32];

    /* The path is in the process's own mount namespace, or else as seen from ours. */
    snprintf(path, sizeof path, "/proc/%d/root%s", pid, entry->path);
    return retread_image_binary(image, access(path, R_OK) ? entry->path : path, NULL, 0, &mapping.binary,
                                NULL)
               ?: retread_image_map(image, pid, 0, &mapping, NULL);
}

static bool create_unwinder(struct rt_software *software, int32_t pid)
{
    RT_AUTO_MAPS struct rt_maps maps = rt_maps_open(pid);

    if (retread_image_create(NULL, &software->attached_image, NULL))
        return false;
    software->attached_image->finder.has_own_vdso = true;
    for (struct rt_maps_entry entry; rt_maps_next(&maps, &entry);)
        if (entry.executable && *entry.path && map_file(software->attached_image, pid, &entry))
            return false;
    return !retread_unwinder_create(software->attached_image, &software->attached_unwinder, NULL);
}

static size_t size_of_stack(int32_t tid, uint64_t pointer)
{
    RT_AUTO_MAPS struct rt_maps maps = rt_maps_open(tid);

    for (struct rt_maps_entry entry; rt_maps_next(&maps, &entry);)
        if (entry.start <= pointer && pointer < entry.end)
            return RT_MIN(entry.end - pointer, LARGEST_STACK);
    return 0;
}

static struct retread_unwind_registers in_dwarf_order(const struct rt_thread_registers *registers)
{
    static const uint8_t numbers[RETREAD_UNWIND_R8] = {
        RETREAD_UNWIND_RAX, RETREAD_UNWIND_RCX, RETREAD_UNWIND_RDX, RETREAD_UNWIND_RBX,
        RETREAD_UNWIND_RSP, RETREAD_UNWIND_RBP, RETREAD_UNWIND_RSI, RETREAD_UNWIND_RDI,
    };
    struct retread_unwind_registers ordered = { .known = (1U << RETREAD_UNWIND_REGISTERS) - 1 };

    for (size_t i = 0; i < RT_COUNT(registers->general); i++)
        ordered.values[i < RT_COUNT(numbers) ? numbers[i] : i] = registers->general[i];
    ordered.values[RETREAD_UNWIND_RIP] = registers->ip;
    return ordered;
}

void rt_unwind_attached(struct rt_software *software, struct rt_recorded_thread *thread,
                        const struct rt_thread_registers *registers)
{
    struct retread_unwind_registers ordered = in_dwarf_order(registers);
    uint64_t pointer = ordered.values[RETREAD_UNWIND_RSP];
    size_t size = size_of_stack(thread->tid, pointer);
    RT_AUTO_FREE void *copy = size ? malloc(size) : NULL;
    struct retread_unwind_stack stack;

    if (!size || !rt_has_memory(software, copy) ||
        (!software->attached_image && !rt_has_memory(software, create_unwinder(software, thread->pid))) ||
        !software->attached_unwinder)
        return;
    ssize_t copied = process_vm_readv(thread->tid, &(struct iovec){ copy, size }, 1,
                                      &(struct iovec){ (void *)pointer, size }, 1, 0);
    uint64_t view = retread_image_view(software->attached_image, thread->pid, 0).id;
    if (copied <= 0 ||
        retread_unwind(software->attached_unwinder, view, &ordered, copy, copied, &stack, NULL))
        return;
    for (size_t i = stack.count; i > 1; i--) {
        const struct retread_unwind_frame *frame = &stack.frames[i - 1];
        struct rt_shadow_frame call = { frame->address + !frame->is_return,
                                        (uint32_t)(frame->stack_pointer - sizeof(uint64_t)) };
        rt_shadow_stack_add(&thread->converter.callers, &call, 1);
    }
}
