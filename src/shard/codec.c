#include "shard/codec.h"

#include "base/varint.h"

enum {
    /* One byte can refer to a long text that is then hashed again, so the total length of those is limited.
     */
    FREE_TEXT = 256 << 20,
    TEXT_FOR_A_BYTE = 256,
};

static void append(struct rt_encoder *encoder, const void *bytes, size_t size)
{
    encoder->out_of_memory =
        encoder->out_of_memory || !RT_RESERVE(&encoder->bytes, encoder->bytes.count + size);
    if (encoder->out_of_memory)
        return;
    memcpy(encoder->bytes.items + encoder->bytes.count, bytes, size);
    encoder->bytes.count += size;
}

void rt_encode(struct rt_encoder *encoder, uint64_t number)
{
    char bytes[RT_LONGEST_VARINT];
    append(encoder, bytes, rt_put_varint(bytes, number) - bytes);
}

void rt_encode_text(struct rt_encoder *encoder, const char *text)
{
    size_t known = encoder->texts.keys.count, length = text ? strlen(text) : 0;
    uint32_t id = 0;

    encoder->out_of_memory =
        encoder->out_of_memory || (text && !rt_intern(&encoder->texts, text, length, &id));
    rt_encode(encoder, text ? id + 1 : 0);
    if (text && id == known)
        append(encoder, text, length + 1);
}

void rt_encoder_release(struct rt_encoder *encoder)
{
    RT_RELEASE(&encoder->bytes);
    rt_interner_release(&encoder->texts);
}

struct rt_decoder rt_decoder_of(const uint8_t *bytes, size_t size, uint32_t version)
{
    return (struct rt_decoder){ rt_reader_of(bytes, size), version,
                                .text_budget = FREE_TEXT + (uint64_t)TEXT_FOR_A_BYTE * size };
}

void rt_decoder_release(struct rt_decoder *decoder)
{
    RT_RELEASE(&decoder->texts);
}

bool rt_decoder_expect(struct rt_decoder *decoder, bool condition, const char *flaw)
{
    if (!condition && rt_decoding(decoder)) {
        decoder->flaw = flaw;
        decoder->flaw_position = decoder->last_position;
    }
    return rt_decoding(decoder);
}

bool rt_decoder_has(struct rt_decoder *decoder, bool allocated)
{
    decoder->out_of_memory |= !allocated;
    return rt_decoding(decoder);
}

uint64_t rt_decode(struct rt_decoder *decoder)
{
    uint64_t number = 0, byte = 0x80;

    decoder->last_position = decoder->reader.position;
    for (unsigned shift = 0; byte & 0x80; shift += 7) {
        byte = rt_read_u8(&decoder->reader);
        if (!rt_decoder_expect(decoder, !decoder->reader.failed, "the data ends early") ||
            !rt_decoder_expect(decoder, shift < 63 || byte <= 1, "a number is too long"))
            return 0;
        number |= (byte & 0x7f) << shift;
    }
    return number;
}

uint64_t rt_decode_up_to(struct rt_decoder *decoder, uint64_t largest)
{
    uint64_t number = rt_decode(decoder);
    return rt_decoder_expect(decoder, number <= largest, "a number is out of range") ? number : 0;
}

size_t rt_decode_count(struct rt_decoder *decoder)
{
    uint64_t count = rt_decode(decoder);
    bool fits = count <= rt_reader_left(&decoder->reader);
    return rt_decoder_expect(decoder, fits, "a list is longer than the file") ? count : 0;
}

const char *rt_decode_text_or_null(struct rt_decoder *decoder)
{
    uint64_t number = rt_decode_up_to(decoder, decoder->texts.count + 1);

    if (!number)
        return NULL;
    if (number > decoder->texts.count) {
        const char *text = rt_read_string(&decoder->reader);
        if (!rt_decoder_expect(decoder, text, "a text has no end") ||
            !rt_decoder_has(decoder, RT_PUSH(&decoder->texts, (struct rt_interned){ text, strlen(text) })))
            return NULL;
    }
    const struct rt_interned *known = &decoder->texts.items[number - 1];
    if (!rt_decoder_expect(decoder, known->size <= decoder->text_budget,
                           "long texts are repeated past the limit"))
        return NULL;
    decoder->text_budget -= known->size;
    return known->bytes;
}

const char *rt_decode_text(struct rt_decoder *decoder)
{
    const char *text = rt_decode_text_or_null(decoder);
    return rt_decoder_expect(decoder, text, "a text is missing") ? text : "";
}
