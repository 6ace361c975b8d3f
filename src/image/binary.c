#include "image/binary.h"

#include "base/error.h"
#include "base/util.h"
#include "image/lock.h"
#include "image/symbols.h"
#include "image/units.h"

struct retread_binary *rt_binary_create(const struct rt_finder *finder, const char *path,
                                        const struct rt_build_id *id)
{
    struct retread_binary *binary = malloc(sizeof *binary + strlen(path) + 1);
    if (binary)
        *binary = (struct retread_binary){ .finder = finder,
                                           .path = memcpy(binary + 1, path, strlen(path) + 1),
                                           .recorded_id = *id,
                                           .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP };
    return binary;
}

void rt_binary_destroy(struct retread_binary *binary)
{
    rt_dwarf_destroy(binary->dwarf);
    rt_symbols_destroy(binary->symbols);
    rt_elf_close(&binary->debug_elf);
    rt_elf_close(&binary->elf);
    retread_section_release(binary->file);
    rt_arena_release(&binary->arena);
    free(binary);
}

void rt_binary_set_file(struct retread_binary *binary, struct retread_section *file)
{
    binary->file = retread_section_retain(file);
    binary->outcomes[RT_PART_FILE].known = true;
}

static void make_once(struct retread_binary *binary, struct rt_outcome *outcome, rt_part_maker *make)
{
    struct retread_error error;
    RT_LOCK(&binary->lock);
    if (outcome->known)
        return;
    outcome->status = make(binary, &error);
    if (outcome->status != RETREAD_OK)
        outcome->message = rt_arena_text(&binary->arena, error.message, strlen(error.message));
    outcome->known = true;
}

enum retread_status rt_binary_need(struct retread_binary *binary, enum rt_binary_part part,
                                   rt_part_maker *make, struct retread_error *error)
{
    struct rt_outcome *outcome = &binary->outcomes[part];
    if (!outcome->known)
        make_once(binary, outcome, make);
    if (outcome->status == RETREAD_OK)
        return RETREAD_OK;
    return rt_fail(error, outcome->status, "%s",
                   outcome->message ? outcome->message : retread_status_text(outcome->status));
}

static enum retread_status find_file(struct retread_binary *binary, struct retread_error *error)
{
    return rt_find_code(binary->finder, binary->path, &binary->recorded_id, &binary->file, error);
}

enum retread_status retread_binary_section(struct retread_binary *binary, struct retread_section **section,
                                           struct retread_error *error)
{
    RT_REQUIRE(binary && section, error);
    enum retread_status status = rt_binary_need(binary, RT_PART_FILE, find_file, error);
    *section = binary->file;
    return status;
}

static enum retread_status open_elf(struct retread_binary *binary, struct retread_error *error)
{
    struct retread_section *file = NULL;
    RT_TRY(retread_binary_section(binary, &file, error));
    return rt_elf_open(&binary->elf, file, error);
}

enum retread_status rt_binary_elf(struct retread_binary *binary, const struct rt_elf **elf,
                                  struct retread_error *error)
{
    *elf = &binary->elf;
    return rt_binary_need(binary, RT_PART_ELF, open_elf, error);
}

static enum retread_status open_debug_elf(struct retread_binary *binary, struct retread_error *error)
{
    const struct rt_elf *code;
    RT_TRY(rt_binary_elf(binary, &code, error));
    struct retread_section *file = rt_find_debug_file(binary->finder, binary->path, code);
    if (!file)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND, "%s has no debug file", binary->path);
    enum retread_status status = rt_elf_open(&binary->debug_elf, file, error);
    retread_section_release(file);
    return status;
}

enum retread_status rt_binary_debug_elf(struct retread_binary *binary, const struct rt_elf **elf,
                                        struct retread_error *error)
{
    *elf = &binary->debug_elf;
    return rt_binary_need(binary, RT_PART_DEBUG_ELF, open_debug_elf, error);
}

const char *retread_binary_path(const struct retread_binary *binary)
{
    return binary ? binary->path : NULL;
}

size_t retread_binary_build_id(struct retread_binary *binary, const uint8_t **build_id)
{
    if (!binary || !build_id)
        return 0;
    const struct rt_build_id *id = &binary->recorded_id;
    const struct rt_elf *elf;
    if (!id->size && rt_binary_elf(binary, &elf, NULL) == RETREAD_OK)
        id = &elf->build_id;
    *build_id = id->bytes;
    return id->size;
}

bool retread_binary_link_address(struct retread_binary *binary, uint64_t offset, uint64_t *address)
{
    const struct rt_elf *elf;
    if (!binary || !address || rt_binary_elf(binary, &elf, NULL) != RETREAD_OK)
        return false;
    const struct rt_segment *segment = rt_elf_segment_at_offset(elf, offset);
    if (segment)
        *address = segment->address + (offset - segment->offset);
    return segment;
}

bool retread_binary_offset(struct retread_binary *binary, uint64_t link_address, uint64_t *offset)
{
    const struct rt_elf *elf;
    if (!binary || !offset || rt_binary_elf(binary, &elf, NULL) != RETREAD_OK)
        return false;
    const struct rt_segment *segment = rt_elf_segment_at_address(elf, link_address);
    if (segment)
        *offset = segment->offset + (link_address - segment->address);
    return segment;
}
