#include "shard/found_files.h"

#include "base/error.h"
#include "image/binary.h"
#include "image/units.h"

enum topic { CODE, SYMBOLS, LINES, TOPICS };

static const enum rt_binary_part parts[TOPICS] = { RT_PART_FILE, RT_PART_SYMBOLS, RT_PART_DWARF };

static bool was_sought(const struct retread_binary *binary, enum topic topic)
{
    return !binary->original && binary->outcomes[parts[topic]].known;
}

/* A number that differs between different versions of what was found. 0 if nothing was. */
static uint64_t fingerprint_of(struct retread_binary *binary, enum topic topic)
{
    const struct retread_symbol *symbols;
    const uint8_t *build_id;
    size_t count = 0;

    if (binary->outcomes[parts[topic]].status != RETREAD_OK)
        return 0;
    if (topic == LINES)
        return binary->dwarf->units.count;
    if (topic == SYMBOLS)
        return retread_binary_symbols(binary, &symbols, &count, NULL) == RETREAD_OK ? count : 0;
    /* A stripped copy has the same code, but only a build id can tell. */
    return !retread_binary_build_id(binary, &build_id) ? retread_section_size(binary->file) + 1 : 1;
}

void rt_found_files_encode(struct rt_encoder *encoder, const struct retread_image *image)
{
    struct retread_binary *binary;
    size_t count = 0;

    for (size_t i = 0; (binary = retread_image_binary_at(image, i)); i++)
        for (enum topic topic = 0; topic < TOPICS; topic++)
            count += was_sought(binary, topic);
    rt_encode(encoder, count);
    for (size_t i = 0; (binary = retread_image_binary_at(image, i)); i++) {
        for (enum topic topic = 0; topic < TOPICS; topic++) {
            if (!was_sought(binary, topic))
                continue;
            rt_encode(encoder, i);
            rt_encode_text(encoder, binary->path);
            rt_encode(encoder, topic);
            rt_encode(encoder, fingerprint_of(binary, topic));
        }
    }
}

enum retread_status rt_found_files_decode(struct rt_decoder *decoder, const char *shard,
                                          struct rt_found_files *found_files, struct retread_error *error)
{
    static const char *const names[TOPICS] = { "code", "symbols", "source lines" };

    RT_DECODE_EACH (decoder) {
        uint64_t binary = rt_decode_up_to(decoder, UINT32_MAX);
        const char *path = rt_decode_text(decoder);
        enum topic topic = rt_decode_up_to(decoder, TOPICS - 1);
        struct rt_found_file found = { rt_decode(decoder), shard };
        uint64_t *place = rt_map_insert(&found_files->places, binary * TOPICS + topic);

        if (!rt_decoder_has(decoder, place && (*place || RT_PUSH(&found_files->all, found))))
            break;
        *place = *place ?: found_files->all.count;

        const struct rt_found_file *known = &found_files->all.items[*place - 1];
        if (known->value != found.value)
            return rt_fail(
                error, RETREAD_ERR_MISMATCH,
                "%s: mismatched: it and %s did not find the same %s of %s; let every shard see the same "
                "binaries and debug files, as a bundle from 'retread pack' does",
                shard, known->shard, names[topic], path);
    }
    return RETREAD_OK;
}

void rt_found_files_release(struct rt_found_files *found_files)
{
    RT_RELEASE(&found_files->all);
    rt_map_release(&found_files->places);
}
