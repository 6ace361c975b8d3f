/* The numbers and texts of a shard's body. See docs/shards.md. */
#ifndef RT_SHARD_CODEC_H
#define RT_SHARD_CODEC_H

#include "base/interner.h"
#include "base/reader.h"

/* The version that is written. All earlier ones are still read. */
enum { RT_SHARD_VERSION = 2 };

/* A zeroed one is empty. */
struct rt_encoder {
    RT_ARRAY(uint8_t) bytes;
    struct rt_interner texts;
    bool out_of_memory; /* it sticks */
};

void rt_encode(struct rt_encoder *encoder, uint64_t number);
/* `text` may be NULL. */
void rt_encode_text(struct rt_encoder *encoder, const char *text);
void rt_encoder_release(struct rt_encoder *encoder);

/* Signed numbers near zero stay short. */
static inline uint64_t rt_zigzag(int64_t number)
{
    return (uint64_t)number << 1 ^ (uint64_t)(number >> 63);
}

static inline int64_t rt_unzigzag(uint64_t number)
{
    return (int64_t)(number >> 1 ^ -(number & 1));
}

/* After a failure, every number is 0 and every text is empty, so a record is read whole and checked once. */
struct rt_decoder {
    struct rt_reader reader;
    uint32_t version;
    RT_ARRAY(struct rt_interned) texts;
    uint64_t text_budget;
    const char *flaw; /* the first, as static text */
    size_t flaw_position, last_position;
    bool out_of_memory;
};

/* The texts that it gives lie in the bytes. */
struct rt_decoder rt_decoder_of(const uint8_t *bytes, size_t size, uint32_t version);
void rt_decoder_release(struct rt_decoder *decoder);

static inline bool rt_decoding(const struct rt_decoder *decoder)
{
    return !decoder->flaw && !decoder->out_of_memory;
}

/* Fails the decoder, at the last value read, unless the condition holds. Gives rt_decoding(). */
bool rt_decoder_expect(struct rt_decoder *decoder, bool condition, const char *flaw);
/* The same for an allocation. */
bool rt_decoder_has(struct rt_decoder *decoder, bool allocated);

uint64_t rt_decode(struct rt_decoder *decoder);
uint64_t rt_decode_up_to(struct rt_decoder *decoder, uint64_t largest);
/* The length of a list. Each item takes a byte at least, so the input bounds it. */
size_t rt_decode_count(struct rt_decoder *decoder);
const char *rt_decode_text(struct rt_decoder *decoder);
const char *rt_decode_text_or_null(struct rt_decoder *decoder);

/* Goes through a list until its end or a failure. */
#define RT_DECODE_EACH(decoder)                                                                              \
    for (size_t left_ = rt_decode_count(decoder); left_-- && rt_decoding(decoder);)

#endif
