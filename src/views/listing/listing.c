/* A listing repeats the same blocks millions of times, so each one's text is made once and then copied. */
#include "views/listing/lines.h"

#include "base/array.h"
#include "base/error.h"

enum {
    COPY_STEP = 64, /* copies are rounded up to this */
    LONGEST_ADDRESS_LINE = 17,
    LONGEST_ADDRESS_TEXT = RETREAD_BLOCK_MAX_INSTRUCTIONS * LONGEST_ADDRESS_LINE + COPY_STEP,
    MOST_TEXT = 256 << 20, /* beyond this, the texts are forgotten and made again */
};

struct block_text {
    uint64_t bias;
    uint32_t start, size; /* size 0: not made yet */
};

struct listing {
    struct retread_listing_options options;
    const struct retread_recording *recording;
    struct rt_writer out, prefix;
    RT_ARRAY(struct block_text) blocks;
    struct rt_writer texts; /* of the blocks, end to end, with COPY_STEP bytes of room after the last */
};

static void write_addresses(struct rt_writer *texts, const struct retread_block *block, uint64_t address)
{
    for (size_t i = 0; i < block->instructions; address += block->lengths[i++]) {
        rt_write_hex(texts, address);
        rt_write_char(texts, '\n');
    }
}

__attribute__((noinline)) static const struct block_text *
make_text(struct listing *listing, const struct retread_block *block, uint64_t bias)
{
    struct rt_writer *texts = &listing->texts;
    size_t start = rt_writer_size(texts);

    if (listing->options.format == RETREAD_LISTING_ADDRESSES)
        write_addresses(texts, block, bias + block->offset);
    else
        rt_listing_block(texts, &listing->options, block, bias);
    bool fits = rt_writer_room(texts, COPY_STEP) && rt_writer_size(texts) <= UINT32_MAX &&
                RT_EXTEND(&listing->blocks, block->id + 1UL);
    if (!rt_writer_require(&listing->out, fits))
        return NULL;
    listing->blocks.items[block->id] = (struct block_text){ bias, start, rt_writer_size(texts) - start };
    return &listing->blocks.items[block->id];
}

static inline const struct block_text *text_of(struct listing *listing, const struct retread_block *block,
                                               uint64_t bias)
{
    const struct block_text *known =
        block->id < listing->blocks.count ? &listing->blocks.items[block->id] : NULL;
    return RT_LIKELY(known && known->size && known->bias == bias) ? known : make_text(listing, block, bias);
}

static void list_addresses(struct listing *listing, const struct retread_record *record)
{
    const struct retread_block *const *blocks = record->blocks;
    uint64_t bias = record->bias;

    for (size_t i = 0, count = record->count; i < count; i++) {
        const struct block_text *text = text_of(listing, blocks[i], bias);
        char *to = rt_writer_room(&listing->out, LONGEST_ADDRESS_TEXT);
        if (!text || !to)
            return;
        const char *from = listing->texts.start + text->start;
        size_t size = text->size, at = 0;
        do
            memcpy(to + at, from + at, COPY_STEP);
        while ((at += COPY_STEP) < size);
        listing->out.next = to + size;
    }
}

static void list_instructions(struct listing *listing, const struct retread_record *record)
{
    struct rt_writer *prefix = &listing->prefix;

    prefix->next = prefix->start;
    rt_listing_prefix(prefix, &listing->options, listing->recording, record);
    rt_writer_require(&listing->out, !prefix->failure);
    for (size_t i = 0; i < record->count; i++) {
        const struct block_text *text = text_of(listing, record->blocks[i], record->bias);
        if (!text)
            return;
        for (const char *line = listing->texts.start + text->start, *end = line + text->size, *next;
             line < end; line = next) {
            next = (const char *)memchr(line, '\n', end - line) + 1;
            rt_write(&listing->out, prefix->start, rt_writer_size(prefix));
            rt_write(&listing->out, line, next - line);
        }
    }
}

static void list_record(struct listing *listing, const struct retread_record *record)
{
    if (rt_writer_size(&listing->texts) > MOST_TEXT) {
        listing->texts.next = listing->texts.start;
        listing->blocks.count = 0;
    }
    if (record->kind == RETREAD_RECORD_BLOCKS) {
        (listing->options.format == RETREAD_LISTING_ADDRESSES ? list_addresses : list_instructions)(listing,
                                                                                                    record);
    } else if (rt_listing_shows(&listing->options, record)) {
        rt_listing_prefix(&listing->out, &listing->options, listing->recording, record);
        rt_listing_note(&listing->out, &listing->options, record);
    }
}

static enum retread_status list_all(struct listing *listing, struct retread_flow *flow,
                                    struct retread_error *error)
{
    const struct retread_record *records;
    size_t count;
    enum retread_status status = RETREAD_OK;

    while (!listing->out.failure && (status = retread_flow_next(flow, &records, &count, error)) == RETREAD_OK)
        for (size_t i = 0; i < count && !listing->out.failure; i++)
            list_record(listing, &records[i]);
    RT_TRY(rt_writer_finish(&listing->out, "the listing", error));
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
    listing->out.stream = stream;
    enum retread_status status = list_all(listing, flow, error);
    RT_RELEASE(&listing->blocks);
    rt_writer_release(&listing->texts);
    rt_writer_release(&listing->prefix);
    return status ?: retread_image_check(retread_recording_image(recording), error);
}
