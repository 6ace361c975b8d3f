/*
 * Two snapshots of one ring share bytes if it did not go all the way round between them. The later one then
 * holds the end of the earlier one, from its last PSB on.
 */
#include "packet/packet.h"
#include "recording/scan.h"

enum {
    TAIL_SIZE = 64 << 10,
    SEARCH_SIZE = 1 << 20,
    MOST_PADDING = 7,
    /* A loop without timestamps repeats itself, so what lies before a match must agree too. */
    CONFIRM_SIZE = 4096,
    MOST_CANDIDATES = 64,
};

struct search {
    const struct rt_store *store;
    const struct rt_trace_piece *later;
    uint8_t *tail, *buffer;
    size_t tail_size, needle_size; /* the needle is the end of the tail */
    struct retread_error *error;
};

/* Whether the later snapshot, up to `end`, finishes as the earlier one does. */
static enum retread_status agrees(const struct search *search, uint64_t end, bool *result)
{
    size_t left = RT_MIN(RT_MIN(end, search->tail_size), search->needle_size + CONFIRM_SIZE);
    const uint8_t *tail_end = search->tail + search->tail_size;
    uint8_t bytes[CONFIRM_SIZE];

    for (*result = true; left && *result;) {
        size_t count = RT_MIN(left, sizeof bytes);
        RT_TRY(rt_store_read(search->store, search->later->place + end - left, bytes, count, search->error));
        *result = !memcmp(bytes, tail_end - left, count);
        left -= count;
    }
    return RETREAD_OK;
}

static enum retread_status find_needle(const struct search *search, struct rt_overlap *overlap)
{
    const uint8_t *needle = search->tail + search->tail_size - search->needle_size;
    uint64_t size = search->later->size;
    int candidates = 0;

    for (uint64_t at = 0; at + search->needle_size <= size; at += SEARCH_SIZE - search->needle_size + 1) {
        size_t count = RT_MIN(size - at, (uint64_t)SEARCH_SIZE);
        RT_TRY(rt_store_read(search->store, search->later->place + at, search->buffer, count, search->error));
        for (const uint8_t *match = search->buffer, *end = match + count;
             (match = memmem(match, end - match, needle, search->needle_size)); match++) {
            overlap->repeated = at + (match - search->buffer) + search->needle_size;
            RT_TRY(agrees(search, overlap->repeated, &overlap->found));
            if (overlap->found || ++candidates == MOST_CANDIDATES)
                return RETREAD_OK;
        }
    }
    return RETREAD_OK;
}

enum retread_status rt_find_overlap(const struct rt_store *store, const struct rt_trace_piece *earlier,
                                    const struct rt_trace_piece *later, struct rt_overlap *overlap,
                                    struct retread_error *error)
{
    size_t size = RT_MIN(earlier->size, (uint64_t)TAIL_SIZE);
    RT_AUTO_FREE uint8_t *memory = malloc(size + RT_MIN(later->size, (uint64_t)SEARCH_SIZE));

    *overlap = (struct rt_overlap){ 0 };
    if (!memory)
        return rt_fail_memory(error);
    RT_TRY(rt_store_read(store, earlier->place + earlier->size - size, memory, size, error));
    while (overlap->padding < RT_MIN(size, (size_t)MOST_PADDING) && !memory[size - 1 - overlap->padding])
        overlap->padding++;

    struct search search = { store, later, memory, memory + size, size - overlap->padding, .error = error };
    size_t psb = rt_psb_previous(search.tail, search.tail_size, search.tail_size);
    search.needle_size = psb < search.tail_size ? search.tail_size - psb : search.tail_size;

    /* The offsets are right until the ring first wraps, and find an overlap that holds no PSB too. */
    overlap->repeated = earlier->offset + earlier->size - overlap->padding - later->offset;
    if (!later->sample && overlap->repeated >= RT_PSB_SIZE && overlap->repeated <= later->size)
        RT_TRY(agrees(&search, overlap->repeated, &overlap->found));
    if (overlap->found || (psb == search.tail_size && size < TAIL_SIZE))
        return RETREAD_OK;
    return find_needle(&search, overlap);
}
