/* A bare table, through libsframe's stand-in. What it reads, it must write and read again. */
#include "fuzz.h"

#include <sframe-api.h>

static bool copy_function(sframe_decoder_ctx *decoder, unsigned index, sframe_encoder_ctx *encoder)
{
    sframe_frame_row_entry row;
    uint32_t row_count, size;
    unsigned char info;
    int32_t start;
    int error = 0;

    if (sframe_decoder_get_funcdesc(decoder, index, &row_count, &size, &start, &info) ||
        sframe_encoder_add_funcdesc(encoder, start, size, info, row_count))
        return false;
    sframe_get_funcdesc_with_addr(decoder, start, &error);
    for (unsigned i = 0; i < row_count; i++) {
        if (sframe_decoder_get_fre(decoder, index, i, &row) || sframe_encoder_add_fre(encoder, index, &row))
            return false;
        sframe_fre_get_cfa_offset(decoder, &row, &error);
        sframe_fre_get_fp_offset(decoder, &row, &error);
        sframe_fre_get_ra_offset(decoder, &row, &error);
        sframe_find_fre(decoder, (int32_t)(start + row.fre_start_addr), &row);
    }
    return true;
}

static void rewrite(sframe_decoder_ctx *decoder, sframe_encoder_ctx *encoder)
{
    unsigned count = sframe_decoder_get_num_fidx(decoder);
    int error = 0;
    size_t size;

    for (unsigned i = 0; i < count; i++)
        if (!copy_function(decoder, i, encoder))
            return;
    const char *bytes = sframe_encoder_write(encoder, &size, &error);
    if (!bytes)
        return;
    sframe_decoder_ctx *again = sframe_decode(bytes, size, &error);
    REQUIRE(again && sframe_decoder_get_num_fidx(again) == count);
    sframe_decoder_free(&again);
}

void fuzz_one(const uint8_t *bytes, size_t size)
{
    int error = 0;
    sframe_decoder_ctx *decoder = sframe_decode((const char *)bytes, size, &error);

    if (!decoder) {
        REQUIRE(error);
        return;
    }
    FILE *usual = stdout;
    stdout = fuzz_sink();
    dump_sframe(decoder, 0x1000);
    stdout = usual;

    sframe_encoder_ctx *encoder = sframe_encode(SFRAME_VERSION, 0, sframe_decoder_get_abi_arch(decoder),
                                                sframe_decoder_get_fixed_fp_offset(decoder),
                                                sframe_decoder_get_fixed_ra_offset(decoder), &error);
    if (encoder)
        rewrite(decoder, encoder);
    sframe_encoder_free(&encoder);
    sframe_decoder_free(&decoder);
}
