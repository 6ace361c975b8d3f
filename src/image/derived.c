#include "image/derived.h"

#include "base/error.h"
#include "base/search.h"
#include "base/text.h"
#include "base/util.h"
#include "image/section.h"
#include "image/symbols.h"

/* The kernel puts a module's first section of lasting code at its start. */
static const struct rt_elf_section *module_text(struct retread_binary *module, const struct rt_elf **elf)
{
    if (!module || rt_binary_elf(module, elf, NULL) != RETREAD_OK)
        return NULL;
    RT_EACH (section, &(*elf)->sections)
        if (section->bytes && section->header.sh_flags & SHF_EXECINSTR &&
            !rt_starts_with(section->name, ".init"))
            return section;
    return NULL;
}

/* Until it is linked, every call out of the section leads to the next instruction. */
static bool needs_linking(const struct rt_elf *elf, const struct rt_elf_section *text)
{
    RT_EACH (section, &elf->sections)
        if (section->bytes && section->header.sh_type == SHT_RELA &&
            section->header.sh_info == (size_t)(text - elf->sections.items))
            return true;
    return false;
}

static enum retread_status open_area(struct retread_binary *binary, struct retread_error *error)
{
    const struct rt_code_area *area = binary->context;
    struct retread_section *file;
    const struct rt_elf *elf;

    if (area->holder) {
        RT_TRY(retread_binary_section(area->holder, &file, error));
        return retread_section_slice(file, area->holder_offset, area->end - area->start, &binary->file,
                                     error);
    }
    /* The build id of a compressed module cannot be read, so a mismatch means nothing for one. */
    if (area->module && !strstr(area->path, ".ko.") &&
        retread_binary_section(area->module, &file, error) == RETREAD_ERR_MISMATCH)
        return RETREAD_ERR_MISMATCH;
    const struct rt_elf_section *text = module_text(area->module, &elf);
    if (text && !needs_linking(elf, text))
        return retread_section_slice(elf->file, text->header.sh_offset, text->header.sh_size, &binary->file,
                                     error);
    return rt_fail(error, RETREAD_ERR_NOT_FOUND, "%s: %s", area->path, area->absence);
}

/* Copies the symbols of a range of another binary, with offsets that count from its start. */
static enum retread_status borrow_symbols(struct retread_binary *lender, uint64_t start, uint64_t size,
                                          struct rt_symbols *symbols, struct retread_error *error)
{
    const struct retread_symbol *all;
    size_t count;
    if (retread_binary_symbols(lender, &all, &count, NULL) == RETREAD_ERR_MEMORY)
        return rt_fail_memory(error);

    const struct retread_symbol *first = retread_binary_symbol(lender, start);
    bool fits = !first || rt_symbols_add(symbols, first->linker_name, 0,
                                         RT_MIN(first->offset + first->size - start, size), 0);
    for (size_t i = RT_COUNT_UP_TO(all, count, offset, start); fits && i < count; i++) {
        uint64_t offset = all[i].offset - start;
        if (offset >= size)
            break;
        fits = rt_symbols_add(symbols, all[i].linker_name, offset, RT_MIN(all[i].size, size - offset), 0);
    }
    return fits ? RETREAD_OK : rt_fail_memory(error);
}

static enum retread_status gather_area_symbols(struct retread_binary *binary, struct rt_symbols *symbols,
                                               struct retread_error *error)
{
    const struct rt_code_area *area = binary->context;
    uint64_t size = area->end - area->start;
    const struct rt_elf *elf;

    if (area->is_function)
        return rt_symbols_add(symbols, area->path, 0, size, 0) ? RETREAD_OK : rt_fail_memory(error);
    if (area->names)
        RT_TRY(borrow_symbols(area->names, area->start, size, symbols, error));
    const struct rt_elf_section *text = symbols->functions.count ? NULL : module_text(area->module, &elf);
    if (!text)
        return RETREAD_OK;
    return borrow_symbols(area->module, text->header.sh_offset, RT_MIN(text->header.sh_size, size), symbols,
                          error);
}

/* Without symbols, the recorded anchor is taken for the start of the text, as it is in mapping the kernel. */
static enum retread_status gather_vmlinux_symbols(struct retread_binary *vmlinux, struct rt_symbols *symbols,
                                                  struct retread_error *error)
{
    struct retread_binary *kallsyms = vmlinux->context;
    const struct rt_kernel_anchor *anchor = kallsyms->context;
    const struct rt_segment *text = NULL;

    RT_TRY(rt_gather_elf_symbols(vmlinux, symbols, error));
    if (symbols->functions.count)
        return RETREAD_OK;
    RT_EACH (segment, &vmlinux->elf.segments) {
        if (!segment->executable || !segment->size)
            continue;
        text = text ?: segment;
        uint64_t slide = anchor->address ? anchor->address - text->address : 0;
        size_t first = symbols->functions.count;
        RT_TRY(borrow_symbols(kallsyms, segment->address + slide, segment->size, symbols, error));
        for (size_t i = first; i < symbols->functions.count; i++)
            symbols->functions.items[i].offset += segment->offset;
    }
    return RETREAD_OK;
}

void rt_binary_read_as_vmlinux(struct retread_binary *binary, struct retread_binary *kallsyms)
{
    binary->kind.gather_symbols = gather_vmlinux_symbols;
    binary->context = kallsyms;
}

static struct retread_binary *derive(struct retread_image *image, const char *path,
                                     const struct rt_build_id *id, const void *context, size_t context_size,
                                     rt_part_maker *open)
{
    void *copy = rt_arena_alloc(&image->arena, context_size);
    struct retread_binary *binary = copy ? rt_image_new_binary(image, path, id) : NULL;
    if (binary) {
        binary->context = memcpy(copy, context, context_size);
        binary->kind.open = open;
    }
    return binary;
}

enum retread_status rt_image_add_area(struct retread_image *image, const struct rt_code_area *area,
                                      struct retread_mapping *mapping, struct retread_error *error)
{
    struct retread_binary *binary = derive(image, area->path, &area->build_id, area, sizeof *area, open_area);
    if (!binary)
        return rt_fail_memory(error);
    binary->kind.gather_symbols = gather_area_symbols;
    binary->kind.is_jit = area->names && area->names->kind.is_jit;
    binary->start = area->start;
    binary->end = area->end;
    *mapping = (struct retread_mapping){ area->start, area->end, 0, binary };
    return RETREAD_OK;
}

const char *rt_area_function(struct retread_binary *binary, uint64_t address)
{
    uint64_t offset;
    if (!binary || !binary->end || !retread_binary_offset(binary, address, &offset))
        return NULL;
    return retread_symbol_name(binary, retread_binary_symbol(binary, offset));
}

static enum retread_status open_patch(struct retread_binary *binary, struct retread_error *error)
{
    const struct rt_patch *patch = binary->context;
    struct retread_section *holder;
    uint8_t *bytes;
    size_t copied;

    RT_TRY(retread_binary_section(patch->holder, &holder, error));
    RT_TRY(rt_section_blank(patch->offset + patch->size, binary->path, &bytes, &binary->file, error));
    return retread_section_read(holder, patch->holder_offset, bytes + patch->offset, patch->size, &copied,
                                error);
}

struct retread_binary *rt_image_add_patch(struct retread_image *image, struct retread_binary *original,
                                          const struct rt_patch *patch)
{
    struct retread_binary *binary =
        derive(image, original->path, &original->recorded_id, patch, sizeof *patch, open_patch);
    if (binary)
        binary->original = rt_binary_original(original);
    return binary;
}
