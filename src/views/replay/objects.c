#include "views/replay/objects.h"

#include "base/util.h"
#include "image/image.h"

/* A mapping of an object's code. */
struct load {
    const struct rt_map_event *event;
    struct rt_loaded_object *object;
};

typedef RT_ARRAY(struct load) loads;

static bool is_in_view(const struct retread_image *image, uint64_t view,
                       const struct retread_mapping *mapping)
{
    const struct retread_mapping *found = retread_image_find(image, view, mapping->start);
    return found && rt_binary_original(found->binary) == mapping->binary &&
           found->start - found->offset == mapping->start - mapping->offset;
}

static bool is_position_independent_program(const struct rt_elf *elf, const GElf_Phdr *dynamic)
{
    struct rt_reader reader = rt_reader_of(elf->bytes, elf->size);

    rt_reader_seek(&reader, dynamic->p_offset);
    for (uint64_t tag; (tag = rt_read_u64(&reader)) != DT_NULL;)
        if (rt_read_u64(&reader) & DF_1_PIE && tag == DT_FLAGS_1)
            return true;
    return false;
}

static void read_program_headers(struct rt_loaded_object *object)
{
    const struct rt_elf *elf = object->elf;
    const struct rt_segment *holder = rt_elf_segment_at_offset(elf, elf->header.e_phoff);
    GElf_Phdr header;

    object->low = UINT64_MAX;
    object->is_program = elf->header.e_type == ET_EXEC;
    object->headers = holder ? object->bias + holder->address + elf->header.e_phoff - holder->offset : 0;
    for (int i = 0; gelf_getphdr(elf->handle, i, &header); i++) {
        struct rt_reader reader = rt_reader_of(elf->bytes, elf->size);
        if (header.p_type == PT_LOAD) {
            object->low = RT_MIN(object->low, object->bias + header.p_vaddr);
            object->high = RT_MAX(object->high, object->bias + header.p_vaddr + header.p_memsz);
        } else if (header.p_type == PT_DYNAMIC) {
            object->dynamic = object->bias + header.p_vaddr;
            object->is_program |= is_position_independent_program(elf, &header);
        } else if (header.p_type == PT_INTERP && rt_reader_seek(&reader, header.p_offset)) {
            object->interpreter = rt_read_string(&reader);
        }
    }
}

/* A mapping starts at a page, and so may begin before its segment does. */
static const struct rt_segment *code_segment_of(const struct rt_elf *elf,
                                                const struct retread_mapping *mapping)
{
    RT_EACH (segment, &elf->segments)
        if (segment->executable && segment->offset + segment->size > mapping->offset &&
            segment->offset < mapping->offset + (mapping->end - mapping->start))
            return segment;
    return NULL;
}

/* Leaves *found NULL if the mapping is of no ELF file that can be read. False when memory runs out. */
static bool find_object(struct rt_loaded_objects *objects, const struct retread_mapping *mapping,
                        struct rt_loaded_object **found)
{
    const struct rt_elf *elf;
    enum retread_status status = rt_binary_elf(mapping->binary, &elf, NULL);
    const struct rt_segment *segment = status ? NULL : code_segment_of(elf, mapping);

    if (!segment)
        return status != RETREAD_ERR_MEMORY;
    uint64_t bias = mapping->start - mapping->offset + segment->offset - segment->address;
    RT_EACH (object, &objects->all)
        if ((*object)->binary == mapping->binary && (*object)->bias == bias)
            return (*found = *object);

    RT_AUTO_FREE struct rt_loaded_object *object = calloc(1, sizeof *object);
    if (!object || !RT_PUSH(&objects->all, object))
        return false;
    *object =
        (struct rt_loaded_object){ mapping->binary, elf, bias, .path = retread_binary_path(mapping->binary) };
    read_program_headers(object);
    return (*found = RT_TAKE(object));
}

static bool find_loads(struct rt_loaded_objects *objects, const struct rt_execution *execution, loads *found)
{
    RT_EACH (event, &execution->image->history.events) {
        const struct retread_mapping *mapping = &event->mapping;
        struct load load = { event };
        bool is_kernel = mapping->start >> 63;

        if (is_kernel || rt_binary_is_derived(mapping->binary) || rt_is_anonymous(mapping->binary->path))
            continue;
        /* A forked process has its parent's mappings. */
        if (event->pid != execution->pid &&
            !is_in_view(execution->image, execution->periods.items[0].view, mapping))
            continue;
        if (!find_object(objects, mapping, &load.object) || (load.object && !RT_PUSH(found, load)))
            return false;
    }
    return true;
}

static bool overlap(const struct rt_loaded_object *a, const struct rt_loaded_object *b)
{
    return a->low < b->high && b->low < a->high;
}

/* A recording does not say when a library is unloaded. One stays listed until another takes its place. */
static bool add_to_list(struct rt_object_list *list, struct rt_loaded_object *object, bool is_loaded)
{
    size_t kept = 0;

    RT_EACH (listed, &list->objects)
        if (*listed == object || (!is_loaded && overlap(*listed, object)))
            return true;
    RT_EACH (listed, &list->objects)
        if (!overlap(*listed, object))
            list->objects.items[kept++] = *listed;
    list->objects.count = kept;
    return RT_PUSH(&list->objects, object);
}

static bool is_same_list(const struct rt_object_list *a, const struct rt_object_list *b)
{
    return a->objects.count == b->objects.count &&
           (!a->objects.count ||
            !memcmp(a->objects.items, b->objects.items, a->objects.count * sizeof(void *)));
}

static void release_lists(struct rt_loaded_objects *objects)
{
    RT_EACH (list, &objects->lists)
        RT_RELEASE(&list->objects);
    objects->lists.count = 0;
}

static bool add_list(struct rt_loaded_objects *objects, const struct rt_execution *execution,
                     const loads *all, const struct rt_mapping_period *period)
{
    struct rt_object_list list = { period->position };
    const struct rt_object_list *last =
        objects->lists.count ? &objects->lists.items[objects->lists.count - 1] : NULL;
    bool fits = true;

    RT_EACH (load, all)
        if (is_in_view(execution->image, period->view, &load->event->mapping))
            fits &= add_to_list(&list, load->object, load->event->time <= period->time);
    RT_EACH (object, &list.objects)
        if (!list.program || (!list.program->is_program && (*object)->is_program))
            list.program = *object;

    bool is_new = !last || !is_same_list(last, &list);
    /* gdb follows one program, so what came before an exec is left out. */
    if (last && last->program != list.program)
        release_lists(objects);
    fits = fits && (!is_new || RT_PUSH(&objects->lists, list));
    if (!fits || !is_new)
        RT_RELEASE(&list.objects);
    return fits;
}

bool rt_loaded_objects_find(struct rt_loaded_objects *objects, const struct rt_execution *execution)
{
    loads all = { 0 };
    size_t loaded = 0;
    bool fits = find_loads(objects, execution, &all);

    RT_EACH (period, &execution->periods) {
        bool may_differ = period == execution->periods.items || period->view != period[-1].view;
        for (; loaded < all.count && all.items[loaded].event->time <= period->time; loaded++)
            may_differ = true;
        fits = fits && (!may_differ || add_list(objects, execution, &all, period));
    }
    RT_RELEASE(&all);
    return fits;
}

void rt_loaded_objects_release(struct rt_loaded_objects *objects)
{
    release_lists(objects);
    RT_RELEASE(&objects->lists);
    RT_EACH (object, &objects->all) {
        rt_container_close(&(*object)->tables);
        free(*object);
    }
    RT_RELEASE(&objects->all);
}

struct rt_loaded_object *rt_object_at(const struct rt_object_list *list, uint64_t address)
{
    RT_EACH (object, &list->objects)
        if (address >= (*object)->low && address < (*object)->high)
            return *object;
    return NULL;
}

static size_t read_file(struct retread_binary *binary, uint64_t offset, void *bytes, size_t size)
{
    struct retread_section *file;
    size_t copied;

    return retread_binary_section(binary, &file, NULL) ||
                   retread_section_read(file, offset, bytes, size, &copied, NULL)
               ? 0
               : copied;
}

size_t rt_read_constant_memory(const struct rt_process_memory *memory, uint64_t address, void *bytes,
                               size_t size)
{
    const struct retread_mapping *mapping = retread_image_find(memory->image, memory->view, address);
    const struct rt_loaded_object *object = rt_object_at(memory->list, address);
    GElf_Phdr header;

    /* A mapping of an ELF file's code can also cover variables, which only its segments tell apart. */
    if (!object || (mapping && mapping->binary != object->binary))
        return mapping ? read_file(mapping->binary, address - mapping->start + mapping->offset, bytes,
                                   RT_MIN(size, mapping->end - address))
                       : 0;
    for (int i = 0; gelf_getphdr(object->elf->handle, i, &header); i++) {
        uint64_t distance = address - object->bias - header.p_vaddr;
        if (header.p_type == PT_LOAD && !(header.p_flags & PF_W) && distance < header.p_filesz)
            return read_file(object->binary, header.p_offset + distance, bytes,
                             RT_MIN(size, header.p_filesz - distance));
    }
    return 0;
}
