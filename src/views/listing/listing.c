/* A listing repeats the same blocks millions of times, so each one's text is made once and then copied. */
#include "views/listing/lines.h"

#include "base/array.h"
#include "base/error.h"
#include "base/pieces.h"
#include "base/util.h"

#include <stdio_ext.h>

enum {
    BUFFER_SIZE = 128 << 10,
    COPY_STEP = 64, /* copies are rounded up to this */
    LONGEST_ADDRESS_LINE = 17,
    MOST_TEXT = 256 << 20, /* beyond this, the texts are forgotten and made again */
};

struct block_text {
    uint64_t bias;
    uint32_t start, size; /* size 0: not made yet */
};

struct listing {
    struct retread_listing_options options;
    const struct retread_recording *recording;
    FILE *output;
    RT_ARRAY(struct block_text) blocks;
    RT_ARRAY(char) texts;
    FILE *scratch; /* appends to `texts` */
    size_t used;
    char buffer[BUFFER_SIZE + RETREAD_BLOCK_MAX_INSTRUCTIONS * LONGEST_ADDRESS_LINE + COPY_STEP];
};

static ssize_t append_text(void *cookie, const char *bytes, size_t size)
{
    struct listing *listing = cookie;
    if (!RT_RESERVE(&listing->texts, listing->texts.count + size + COPY_STEP))
        return 0;
    memcpy(listing->texts.items + listing->texts.count, bytes, size);
    listing->texts.count += size;
    return size;
}

static void flush(struct listing *listing)
{
    fwrite(listing->buffer, 1, listing->used, listing->output);
    listing->used = 0;
}

static void put(struct listing *listing, const char *bytes, size_t size)
{
    if (listing->used + size > BUFFER_SIZE)
        flush(listing);
    if (size > BUFFER_SIZE) {
        fwrite(bytes, 1, size, listing->output);
        return;
    }
    memcpy(listing->buffer + listing->used, bytes, size);
    listing->used += size;
}

static bool make_addresses(struct listing *listing, const struct retread_block *block, uint64_t address)
{
    char text[RETREAD_BLOCK_MAX_INSTRUCTIONS * LONGEST_ADDRESS_LINE], *at = text;

    for (size_t i = 0; i < block->instructions; address += block->lengths[i++]) {
        at = rt_put_hex(at, address);
        *at++ = '\n';
    }
    return append_text(listing, text, at - text);
}

static bool finish_scratch(struct listing *listing)
{
    return !fflush(listing->scratch) && !ferror(listing->scratch);
}

__attribute__((noinline)) static const struct block_text *
make_text(struct listing *listing, const struct retread_block *block, uint64_t bias)
{
    size_t start = listing->texts.count;

    if (!RT_EXTEND(&listing->blocks, block->id + 1UL))
        return NULL;
    if (listing->options.format == RETREAD_LISTING_ADDRESSES) {
        if (!make_addresses(listing, block, bias + block->offset))
            return NULL;
    } else {
        rt_listing_block(listing->scratch, &listing->options, block, bias);
        if (!finish_scratch(listing) || listing->texts.count > UINT32_MAX)
            return NULL;
    }
    listing->blocks.items[block->id] = (struct block_text){ bias, start, listing->texts.count - start };
    return &listing->blocks.items[block->id];
}

static inline const struct block_text *text_of(struct listing *listing, const struct retread_block *block,
                                               uint64_t bias)
{
    const struct block_text *known =
        block->id < listing->blocks.count ? &listing->blocks.items[block->id] : NULL;
    return RT_LIKELY(known && known->size && known->bias == bias) ? known : make_text(listing, block, bias);
}

static bool list_addresses(struct listing *listing, const struct retread_record *record)
{
    const struct retread_block *const *blocks = record->blocks;
    uint64_t bias = record->bias;
    size_t used = listing->used;

    for (size_t i = 0, count = record->count; i < count; i++) {
        const struct block_text *text = text_of(listing, blocks[i], bias);
        if (!text)
            return false;
        const char *from = listing->texts.items + text->start;
        size_t size = text->size, at = 0;
        do
            memcpy(listing->buffer + used + at, from + at, COPY_STEP);
        while ((at += COPY_STEP) < size);
        used += size;
        if (used > BUFFER_SIZE) {
            listing->used = used;
            flush(listing);
            used = 0;
        }
    }
    listing->used = used;
    return true;
}

/* Puts out a note at once, or leaves a prefix in `prefix`. The text is not kept. */
static bool make_prefix(struct listing *listing, const struct retread_record *record, char **prefix,
                        size_t *size)
{
    size_t start = listing->texts.count;

    rt_listing_prefix(listing->scratch, &listing->options, listing->recording, record);
    if (record->kind != RETREAD_RECORD_BLOCKS)
        rt_listing_note(listing->scratch, &listing->options, record);
    if (!finish_scratch(listing))
        return false;
    *size = listing->texts.count - start;
    *prefix = strndup(listing->texts.items + start, *size);
    listing->texts.count = start;
    return *prefix;
}

static bool list_lines(struct listing *listing, const struct retread_record *record)
{
    RT_AUTO_FREE char *prefix = NULL;
    size_t prefix_size;

    if (!make_prefix(listing, record, &prefix, &prefix_size))
        return false;
    if (record->kind != RETREAD_RECORD_BLOCKS)
        put(listing, prefix, prefix_size);
    for (size_t i = 0; i < record->count; i++) {
        const struct block_text *text = text_of(listing, record->blocks[i], record->bias);
        if (!text)
            return false;
        for (const char *line = listing->texts.items + text->start, *end = line + text->size, *next;
             line < end; line = next) {
            next = (const char *)memchr(line, '\n', end - line) + 1;
            put(listing, prefix, prefix_size);
            put(listing, line, next - line);
        }
    }
    return true;
}

static bool list_record(struct listing *listing, const struct retread_record *record)
{
    if (listing->texts.count > MOST_TEXT)
        listing->texts.count = listing->blocks.count = 0;
    if (record->kind != RETREAD_RECORD_BLOCKS && !rt_listing_shows(&listing->options, record))
        return true;
    return (listing->options.format == RETREAD_LISTING_ADDRESSES ? list_addresses : list_lines)(listing,
                                                                                                record);
}

static enum retread_status list_all(struct listing *listing, struct retread_flow *flow,
                                    struct retread_error *error)
{
    const struct retread_record *records;
    size_t count;
    enum retread_status status;

    while ((status = retread_flow_next(flow, &records, &count, error)) == RETREAD_OK) {
        for (size_t i = 0; i < count; i++)
            if (!list_record(listing, &records[i]))
                return rt_fail_memory(error);
        if (ferror(listing->output))
            break;
    }
    flush(listing);
    if (ferror(listing->output))
        return rt_fail_errno(error, "cannot write the listing");
    return status == RETREAD_END ? RETREAD_OK : status;
}

enum retread_status retread_listing_write(const struct retread_recording *recording,
                                          struct retread_flow *flow,
                                          const struct retread_listing_options *options, FILE *stream,
                                          struct retread_error *error)
{
    RT_REQUIRE(recording && flow && stream, error);
    RT_AUTO_FREE struct listing *listing = calloc(1, sizeof *listing);
    if (!listing)
        return rt_fail_memory(error);
    RT_TRY(rt_copy_options(&listing->options, sizeof listing->options, options, error));
    RT_REQUIRE(listing->options.format <= RETREAD_LISTING_JSON, error);

    listing->recording = recording;
    listing->output = stream;
    listing->scratch = fopencookie(listing, "w", (cookie_io_functions_t){ .write = append_text });
    if (!listing->scratch)
        return rt_fail_memory(error);
    __fsetlocking(listing->scratch, FSETLOCKING_BYCALLER);
    enum retread_status status = list_all(listing, flow, error);
    fclose(listing->scratch);
    RT_RELEASE(&listing->blocks);
    RT_RELEASE(&listing->texts);
    return status ?: retread_image_check(retread_recording_image(recording), error);
}
