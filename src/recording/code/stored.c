/*
 * Code that the software recorder stored in the recording: whole files that a reader could not find, and the
 * bytes of code that no file holds, as they were when they were about to run.
 *
 * Generated code comes in many small pieces. The first value of each byte goes into a large buffer that is
 * mapped as a whole, so that the decoder follows branches between the pieces as it does in a file. Only bytes
 * that change become mappings of their own, which start at the time of the change.
 */
#include "image/derived.h"
#include "image/section.h"
#include "recording/scan.h"

enum { BUFFER_SIZE = 16 << 20, FARTHEST_PATCH = 1 << 30, COMPARE_STEP = 256 };

#define LARGEST_STORED_FILE (4ULL << 30)

/* The generated code of one process, within BUFFER_SIZE aligned addresses. */
struct code_buffer {
    struct retread_binary *binary;
    int32_t pid;
    uint8_t *bytes;
    uint8_t *known; /* a bit for each byte */
};

struct rt_stored_code {
    struct rt_map buffer_of_place, buffer_of_binary;

    /* The file whose pieces are coming. */
    struct retread_binary *file;
    struct retread_section *section;
    uint8_t *file_bytes;
    uint64_t file_size, file_filled;
};

struct piece {
    int32_t pid;
    uint64_t time, address, size;
    const uint8_t *bytes;
};

static enum retread_status need_state(struct rt_scan *scan)
{
    scan->stored = scan->stored ?: calloc(1, sizeof *scan->stored);
    return rt_scan_check(scan, scan->stored);
}

void rt_scan_release_stored_code(struct rt_scan *scan)
{
    if (!scan->stored)
        return;
    rt_map_release(&scan->stored->buffer_of_place);
    rt_map_release(&scan->stored->buffer_of_binary);
    retread_section_release(scan->stored->section);
    free(scan->stored);
}

enum retread_status rt_scan_stored_file(struct rt_scan *scan, struct rt_reader *body)
{
    struct rt_perf_stored_file head;

    if (rt_reader_left(body) < sizeof head)
        return RETREAD_OK;
    memcpy(&head, rt_read_bytes(body, sizeof head), sizeof head);
    if (head.magic != RT_PERF_STORED_FILE_MAGIC)
        return RETREAD_OK;
    const uint8_t *bytes = rt_read_bytes(body, head.size);
    const char *path = rt_read_string(body);
    body->failed |= !head.file_size || head.file_size > LARGEST_STORED_FILE;
    if (body->failed)
        return RETREAD_OK;

    RT_TRY(need_state(scan));
    struct rt_stored_code *stored = scan->stored;
    if (!head.offset) {
        retread_section_release(RT_TAKE(stored->section));
        RT_TRY(retread_image_binary(scan->recording->image, path, head.build_id,
                                    RT_MIN(head.build_id_size, sizeof head.build_id), &stored->file,
                                    scan->error));
        RT_TRY(rt_section_blank(head.file_size, stored->file->path, &stored->file_bytes, &stored->section,
                                scan->error));
        stored->file_size = head.file_size;
        stored->file_filled = 0;
    }
    /* After a piece that was lost, the file is looked for as any other is. */
    if (!stored->section || head.offset != stored->file_filled || head.size > stored->file_size - head.offset)
        return RETREAD_OK;
    memcpy(stored->file_bytes + head.offset, bytes, head.size);
    stored->file_filled += head.size;
    if (stored->file_filled == stored->file_size && !stored->file->file)
        rt_binary_set_file(stored->file, stored->section);
    return RETREAD_OK;
}

static enum retread_status create_buffer(struct rt_scan *scan, struct code_buffer *buffer, uint64_t start)
{
    struct rt_code_area area = { RT_PERF_ANONYMOUS, .start = start, .end = start + BUFFER_SIZE };
    struct retread_section *all, *code;
    struct retread_mapping mapping;

    RT_TRY(rt_scan_perf_map(scan, buffer->pid, &area.names));
    area.path = area.names ? area.names->path : area.path;
    RT_TRY(rt_image_add_area(scan->recording->image, &area, &mapping, scan->error));
    RT_TRY(rt_section_blank(BUFFER_SIZE + BUFFER_SIZE / 8, area.path, &buffer->bytes, &all, scan->error));
    enum retread_status status = retread_section_slice(all, 0, BUFFER_SIZE, &code, scan->error);
    retread_section_release(all);
    RT_TRY(status);
    rt_binary_set_file(mapping.binary, code);
    retread_section_release(code);
    buffer->binary = mapping.binary;
    buffer->known = buffer->bytes + BUFFER_SIZE;

    uint64_t *entry = rt_map_insert(&scan->stored->buffer_of_binary, (uintptr_t)buffer->binary);
    RT_TRY(rt_scan_check(scan, entry));
    *entry = (uintptr_t)buffer;
    return RETREAD_OK;
}

static enum retread_status own_buffer(struct rt_scan *scan, const struct piece *piece,
                                      struct code_buffer **buffer)
{
    uint64_t start = piece->address / BUFFER_SIZE * BUFFER_SIZE;

    for (uint64_t key = rt_hash(start + (uint32_t)piece->pid);; key++) {
        uint64_t *entry = rt_map_insert(&scan->stored->buffer_of_place, key);
        RT_TRY(rt_scan_check(scan, entry));
        *buffer = (struct code_buffer *)*entry;
        if (!*buffer) {
            *buffer = rt_arena_alloc(&scan->recording->arena, sizeof **buffer);
            RT_TRY(rt_scan_check(scan, *buffer));
            (*buffer)->pid = piece->pid;
            *entry = (uintptr_t)*buffer;
            return create_buffer(scan, *buffer, start);
        }
        if ((*buffer)->pid == piece->pid && (*buffer)->binary->start == start)
            return RETREAD_OK;
    }
}

static struct code_buffer *buffer_of(const struct rt_scan *scan, struct retread_binary *binary)
{
    const uint64_t *entry = rt_map_find(&scan->stored->buffer_of_binary, (uintptr_t)binary);
    return entry ? (struct code_buffer *)*entry : NULL;
}

enum agreement { DIFFERS, FITS, IS_THERE };

static enum agreement compare_with_buffer(const struct code_buffer *buffer, const struct piece *piece)
{
    enum agreement agreement = IS_THERE;

    for (uint64_t i = 0, at = piece->address % BUFFER_SIZE; i < piece->size; i++, at++) {
        if (!(buffer->known[at / 8] >> at % 8 & 1))
            agreement = FITS;
        else if (buffer->bytes[at] != piece->bytes[i])
            return DIFFERS;
    }
    return agreement;
}

static void fill_buffer(struct code_buffer *buffer, const struct piece *piece)
{
    for (uint64_t i = 0, at = piece->address % BUFFER_SIZE; i < piece->size; i++, at++) {
        buffer->bytes[at] = piece->bytes[i];
        buffer->known[at / 8] |= 1 << at % 8;
    }
}

static uint64_t offset_in(const struct retread_mapping *mapping, uint64_t address)
{
    return mapping->offset + (address - mapping->start);
}

static bool holds_already(const struct rt_scan *scan, const struct retread_mapping *mapping,
                          const struct piece *piece)
{
    const struct code_buffer *buffer = buffer_of(scan, mapping->binary);
    struct retread_section *section;
    uint8_t bytes[COMPARE_STEP];

    if (buffer)
        return compare_with_buffer(buffer, piece) == IS_THERE;
    if (retread_binary_section(mapping->binary, &section, NULL))
        return false;
    for (size_t done = 0, count; done < piece->size; done += count)
        if (retread_section_read(section, offset_in(mapping, piece->address) + done, bytes,
                                 RT_MIN(piece->size - done, sizeof bytes), &count, NULL) ||
            memcmp(bytes, piece->bytes + done, count) != 0)
            return false;
    return true;
}

/* As much of the buffer around the piece as hides no other code, and lies within the memory that is there. */
static enum retread_status map_buffer(struct rt_scan *scan, const struct code_buffer *buffer,
                                      const struct retread_mapping *memory, const struct piece *piece)
{
    enum { SMALLEST_TRY = 256, STEP = 16 };
    struct retread_image *image = scan->recording->image;
    uint64_t end = piece->address + piece->size;
    struct retread_mapping range = { .binary = buffer->binary };

    for (uint64_t size = BUFFER_SIZE; memory && size >= SMALLEST_TRY; size /= STEP) {
        range.start = RT_MAX(piece->address / size * size, memory->start);
        range.end = RT_MIN((end + size - 1) / size * size, memory->end);
        range.offset = range.start % BUFFER_SIZE;
        if (rt_image_code_at(image, piece->pid, piece->address) ||
            rt_image_effect_of(image, piece->pid, &range) != RT_SPACE_REPLACES)
            return retread_image_map(image, piece->pid, piece->time, &range, scan->error);
    }
    range = (struct retread_mapping){ piece->address, end, piece->address % BUFFER_SIZE, buffer->binary };
    return retread_image_map(image, piece->pid, piece->time, &range, scan->error);
}

static enum retread_status patch(struct rt_scan *scan, struct retread_binary *binary, uint64_t offset,
                                 const struct piece *piece)
{
    struct retread_image *image = scan->recording->image;
    struct retread_mapping range = { piece->address, piece->address + piece->size, offset,
                                     rt_image_add_poke(image, binary, offset, piece->bytes, piece->size) };

    RT_TRY(rt_scan_check(scan, range.binary));
    return retread_image_map(image, piece->pid, piece->time, &range, scan->error);
}

/* Anonymous memory has a binary only so that a gap can name it, or the functions of a perf map. */
static bool is_without_bytes(const struct rt_scan *scan, struct retread_binary *binary)
{
    return !binary->original && !buffer_of(scan, binary) &&
           (binary->end || (rt_is_anonymous(binary->path) && !binary->recorded_id.size));
}

/* The piece lies within `old`, if that is not NULL, and within one buffer's addresses. */
static enum retread_status store(struct rt_scan *scan, const struct retread_mapping *old,
                                 const struct piece *piece)
{
    bool is_new = !old || is_without_bytes(scan, old->binary);
    struct code_buffer *own;

    if (!is_new && holds_already(scan, old, piece))
        return RETREAD_OK;
    if (!is_new && !buffer_of(scan, rt_binary_original(old->binary)) &&
        offset_in(old, piece->address) <= FARTHEST_PATCH)
        return patch(scan, old->binary, offset_in(old, piece->address), piece);

    RT_TRY(own_buffer(scan, piece, &own));
    if (compare_with_buffer(own, piece) == DIFFERS)
        return patch(scan, own->binary, piece->address % BUFFER_SIZE, piece);
    fill_buffer(own, piece);
    return map_buffer(scan, own, is_new ? old : NULL, piece);
}

enum retread_status rt_scan_store_code(struct rt_scan *scan, const struct rt_change *change)
{
    const struct rt_poke *poke = change->poke;
    struct piece piece = { change->pid, change->time, poke->address, .bytes = poke->bytes + poke->old_size };
    uint64_t end = poke->address + poke->new_size;

    RT_TRY(need_state(scan));
    /* The last buffer would end at 0. Nothing runs there. */
    if (end > UINT64_MAX - 2ULL * BUFFER_SIZE)
        return RETREAD_OK;
    for (; piece.address < end; piece.address += piece.size, piece.bytes += piece.size) {
        const struct retread_mapping *old = rt_image_latest(scan->recording->image, piece.pid, piece.address);
        bool is_code = rt_image_code_at(scan->recording->image, piece.pid, piece.address);

        piece.size = RT_MIN(end - piece.address, BUFFER_SIZE - piece.address % BUFFER_SIZE);
        if (old)
            piece.size = RT_MIN(piece.size, old->end - piece.address);
        /* Where no code is known, the piece ends at the next that is: that may have a name. */
        for (uint64_t size = 1; !is_code && size < piece.size; size++)
            if (rt_image_code_at(scan->recording->image, piece.pid, piece.address + size))
                piece.size = size;
        RT_TRY(store(scan, old, &piece));
    }
    return RETREAD_OK;
}
