#include "image/binary.h"

#include "base/error.h"
#include "base/lock.h"
#include "base/util.h"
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
    rt_elf_close(&binary->mini_debug_elf);
    rt_elf_close(&binary->debug_elf);
    rt_elf_close(&binary->elf);
    retread_section_release(binary->file);
    rt_arena_release(&binary->arena);
    free(binary);
}

void rt_binary_set_file(struct retread_binary *binary, struct retread_section *file)
{
    binary->file = retread_section_retain(file);
    binary->outcomes[RT_PART_FILE].status = RETREAD_OK;
    binary->outcomes[RT_PART_FILE].known = true;
}

enum retread_status rt_binary_set_path(struct retread_binary *binary, const char *path,
                                       struct retread_error *error)
{
    struct retread_section_options options = { .size = sizeof options, .cache = binary->finder->sections };
    struct retread_section *file;

    RT_TRY(rt_finder_note(binary->finder, retread_section_open(path, &options, &file, error)));
    retread_section_release(binary->file);
    rt_binary_set_file(binary, file);
    retread_section_release(file);
    return RETREAD_OK;
}

static void make_once(struct retread_binary *binary, struct rt_outcome *outcome, rt_part_maker *make)
{
    struct retread_error error;
    RT_LOCK(&binary->lock);
    if (outcome->known)
        return;
    outcome->status = rt_finder_note(binary->finder, make(binary, &error));
    if (outcome->status != RETREAD_OK)
        outcome->message = rt_arena_text(&binary->arena, error.message, strlen(error.message));
    if (outcome->status != RETREAD_OK && !outcome->message)
        outcome->status = rt_finder_note(binary->finder, RETREAD_ERR_MEMORY);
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
    if (binary->kind.open)
        return binary->kind.open(binary, error);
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
    binary = rt_binary_original(binary);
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
    binary = rt_binary_original(binary);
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

struct rt_build_id_text rt_binary_build_id_text(struct retread_binary *binary)
{
    const uint8_t *bytes = NULL;
    size_t size = retread_binary_build_id(binary, &bytes);
    struct rt_build_id id = rt_build_id_of(bytes, size);

    return rt_build_id_text(&id);
}

/* The segment that holds an address, or else an offset. Its size is 0 if there is none. */
static struct rt_segment segment_at(struct retread_binary *binary, uint64_t place, bool is_address)
{
    const struct rt_segment *segment = NULL;
    const struct rt_elf *elf;

    binary = rt_binary_original(binary);
    if (binary && binary->end)
        return (struct rt_segment){ .address = binary->start, .size = binary->end - binary->start };
    if (binary && rt_binary_elf(binary, &elf, NULL) == RETREAD_OK)
        segment = is_address ? rt_elf_segment_at_address(elf, place) : rt_elf_segment_at_offset(elf, place);
    return segment ? *segment : (struct rt_segment){ 0 };
}

bool retread_binary_link_address(struct retread_binary *binary, uint64_t offset, uint64_t *address)
{
    struct rt_segment segment = segment_at(binary, offset, false);
    if (!address || offset - segment.offset >= segment.size)
        return false;
    *address = segment.address + (offset - segment.offset);
    return true;
}

bool retread_binary_offset(struct retread_binary *binary, uint64_t link_address, uint64_t *offset)
{
    struct rt_segment segment = segment_at(binary, link_address, true);
    if (!offset || link_address - segment.address >= segment.size)
        return false;
    *offset = segment.offset + (link_address - segment.address);
    return true;
}
