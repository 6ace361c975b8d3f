/* What the software recorder finds in a thread's ring, which the recorded program may have written over. */
#include "record/software/converter.h"
#include "record/software/repeats.h"

#include "fuzz.h"

enum { READABLE_AFTER = 64 };

static size_t convert(const uint8_t *raw, size_t size, unsigned choice, bool is_portable, uint8_t *out)
{
    static const struct rt_tsc_clock clock = { .latest.rate = 1ULL << RT_TSC_RATE_BITS };
    struct rt_converter_options options = { &clock, choice % 3, 256, 1, choice / 3 % 2, is_portable };
    struct rt_converter converter;

    REQUIRE(rt_converter_init(&converter, &options));
    converter.repeats = choice / 12 % 2 ? rt_repeats_create() : NULL;
    uint8_t *end = rt_convert(&converter, raw, size, out);
    REQUIRE(end - out < RT_MOST_CONVERTED);
    uint8_t *last = rt_converter_stop(&converter, end);
    REQUIRE(last - end < RT_MOST_ENDING);
    free(converter.repeats);
    rt_converter_release(&converter);
    return last - out;
}

void fuzz_one(const uint8_t *bytes, size_t size)
{
    static uint8_t out[RT_MOST_CONVERTED + RT_MOST_ENDING];
    struct retread_packet packet;

    if (!size || size > RT_RAW_CHUNK)
        return;
    RT_AUTO_FREE uint8_t *raw = calloc(1, size + READABLE_AFTER);
    REQUIRE(raw);
    memcpy(raw, bytes + 1, size - 1);

    size_t converted = convert(raw, size - 1, *bytes, *bytes / 6 % 2, out);
    for (size_t at = 0; at < converted; at += packet.size)
        REQUIRE(rt_packet_parse(out + at, converted - at, 0, &packet) == RETREAD_OK);
}
