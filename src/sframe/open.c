/* Making a table of a file or a buffer. */
#include "base/error.h"
#include "sframe/container.h"
#include "sframe/format.h"

static bool keep_object_code(const struct rt_container *container, struct retread_sframe *table)
{
    for (size_t i = 0; i < container->section_addresses.count; i++) {
        const GElf_Shdr *header = &container->elf.sections.items[i].header;
        struct rt_sframe_section code = { NULL, header->sh_size, container->section_addresses.items[i],
                                          header->sh_offset };
        if (header->sh_flags & SHF_EXECINSTR && !RT_PUSH(&table->object_code, code))
            return false;
    }
    return true;
}

static enum retread_status read_container(struct rt_container *container,
                                          const struct retread_sframe_options *options,
                                          struct retread_sframe *table, struct retread_error *error)
{
    struct rt_cfi *cfi = &container->cfi, *debug_cfi = &container->debug_cfi;

    if (!keep_object_code(container, table))
        return rt_fail_memory(error);
    table->format.machine = cfi->machine->id;
    table->format.big_endian = cfi->big_endian;
    if (options->source == RETREAD_SFRAME_FROM_SFRAME) {
        if (container->sframe.section.bytes)
            return rt_sframe_decode(&container->sframe, table, error);
        return rt_fail(
            error, RETREAD_ERR_NOT_FOUND,
            "%s: there is no .sframe section; build it with -Wa,--gsframe, or convert its .eh_frame",
            options->name);
    }
    if (!cfi->frames.bytes && !debug_cfi->frames.size)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                       "%s: there is no .eh_frame section; build it with -fasynchronous-unwind-tables",
                       options->name);
    bool fits =
        rt_cfi_convert(cfi, NULL, table) &&
        (!debug_cfi->frames.size || (rt_cfi_prepare_search(cfi) && rt_cfi_convert(debug_cfi, cfi, table)));
    return fits ? RETREAD_OK : rt_fail_memory(error);
}

static enum retread_status read_bare(const uint8_t *bytes, size_t size,
                                     const struct retread_sframe_options *options,
                                     struct retread_sframe *table, struct retread_error *error)
{
    if (size && !rt_sframe_has_magic(bytes, size))
        return rt_fail_at(
            error, RETREAD_ERR_FORMAT, 0,
            "%s: offset 0x0: neither an ELF file nor an SFrame table; give a program, a library, "
            "an object file or the bytes of an .sframe section",
            options->name);
    if (options->source == RETREAD_SFRAME_FROM_EH_FRAME)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND, "%s: a bare table has no .eh_frame; give its ELF file",
                       options->name);
    struct rt_sframe_input input = { { bytes, size, options->address }, options->name };
    return rt_sframe_decode(&input, table, error);
}

static enum retread_status read_input(struct retread_section *file,
                                      const struct retread_sframe_options *options,
                                      struct retread_sframe *table, struct retread_error *error)
{
    struct rt_container container = { 0 };
    enum retread_status status;
    const uint8_t *bytes;
    uint64_t size;

    RT_TRY(retread_section_map(file, &bytes, &size, error));
    if (size >= SELFMAG && !memcmp(bytes, ELFMAG, SELFMAG))
        status =
            rt_container_open(&container, file, error) ?: read_container(&container, options, table, error);
    else
        status = read_bare(bytes, size, options, table, error);
    rt_container_close(&container);
    retread_section_unmap(file, NULL);
    return status;
}

static enum retread_status fill_table(struct retread_section *file,
                                      const struct retread_sframe_options *options,
                                      struct retread_sframe *table, struct retread_error *error)
{
    table->format.size = sizeof table->format;
    RT_TRY(read_input(file, options, table, error));
    RT_EACH (omission, &table->omissions)
        if (omission->damaged && !options->salvage)
            return rt_sframe_fail_damaged(error, options->name, omission->position, omission->cause);
    return rt_table_build_index(table) ? RETREAD_OK : rt_fail_memory(error);
}

/* Releases the file. */
static enum retread_status open_table(struct retread_section *file, struct retread_sframe_options *options,
                                      struct retread_sframe **table, struct retread_error *error)
{
    options->name = retread_section_name(file);
    *table = calloc(1, sizeof **table);
    enum retread_status status = *table ? fill_table(file, options, *table, error) : rt_fail_memory(error);
    if (status)
        retread_sframe_close(RT_TAKE(*table));
    retread_section_release(file);
    return status;
}

enum retread_status retread_sframe_open_memory(const void *bytes, size_t size,
                                               const struct retread_sframe_options *options,
                                               struct retread_sframe **table, struct retread_error *error)
{
    struct retread_sframe_options chosen;
    struct retread_section *file;

    RT_TRY(rt_copy_options(&chosen, sizeof chosen, options, error));
    RT_REQUIRE((bytes || !size) && table && chosen.source <= RETREAD_SFRAME_FROM_EH_FRAME, error);
    RT_TRY(retread_section_open_memory(bytes ?: "", size, NULL, chosen.name ?: "buffer", &file, error));
    return open_table(file, &chosen, table, error);
}

enum retread_status retread_sframe_open(const char *path, const struct retread_sframe_options *options,
                                        struct retread_sframe **table, struct retread_error *error)
{
    struct retread_sframe_options chosen;
    struct retread_section *file;

    RT_TRY(rt_copy_options(&chosen, sizeof chosen, options, error));
    RT_REQUIRE(path && table && chosen.source <= RETREAD_SFRAME_FROM_EH_FRAME, error);
    RT_TRY(retread_section_open(path, NULL, &file, error));
    return open_table(file, &chosen, table, error);
}
