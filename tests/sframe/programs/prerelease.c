/* Encodes, decodes, searches and dumps a table through the 2022 pre-release interface. It is also C++. */
#include <sframe-api.h>

#include <assert.h>
#include <stdio.h>
#include <string.h>

static void add_row(sframe_encoder_ctx *encoder, unsigned function, uint32_t start, int base, int16_t cfa,
                    int16_t ra)
{
    int16_t offsets[] = { cfa, ra };
    sframe_frame_row_entry row = { start,
                                   (unsigned char)SFRAME_V1_FRE_INFO(base, ra ? 2 : 1, SFRAME_FRE_OFFSET_2B),
                                   { 0 } };

    memcpy(row.fre_offsets, offsets, sizeof offsets);
    assert(sframe_encoder_add_fre(encoder, function, &row) == 0);
}

static sframe_decoder_ctx *encode_and_decode(void)
{
    int error = 0;
    size_t size;
    sframe_encoder_ctx *encoder =
        sframe_encode(SFRAME_VERSION, 0, SFRAME_ABI_AARCH64_ENDIAN_BIG, SFRAME_CFA_FIXED_FP_INVALID,
                      SFRAME_CFA_FIXED_RA_INVALID, &error);
    unsigned char info = sframe_fde_func_info(sframe_calc_fre_type(0x400), SFRAME_FDE_TYPE_PCINC);

    assert(!sframe_encoder_write(encoder, &size, &error) && error == SFRAME_ERR_BUF_INVAL);
    assert(sframe_encoder_add_funcdesc(encoder, 0x100, 0x400, info, 0) == 0);
    assert(sframe_encoder_add_funcdesc(encoder, -0x100, 0x20, info, 0) == 0);
    add_row(encoder, 0, 0, SFRAME_BASE_REG_SP, 0, 0);
    add_row(encoder, 1, 0, SFRAME_BASE_REG_SP, 16, 0);
    add_row(encoder, 0, 0x104, SFRAME_BASE_REG_FP, 1024, -1016);

    char *bytes = sframe_encoder_write(encoder, &size, &error);
    assert(bytes && (unsigned char)bytes[0] == SFRAME_MAGIC >> 8);
    assert(!sframe_decode(bytes, size - 1, &error) && error == SFRAME_ERR_BUF_INVAL);
    sframe_decoder_ctx *decoder = sframe_decode(bytes, size, &error);
    sframe_encoder_free(&encoder);
    assert(decoder && !encoder);
    return decoder;
}

static void check_names_of_the_format(void)
{
    signed char info = (signed char)SFRAME_V1_FRE_INFO_UPDATE_MANGLED_RA_P(1, SFRAME_V1_FRE_INFO(1, 3, 2));
    sframe_frame_row_entry_addr2 head = { 0, { (uint8_t)info } };

    assert(head.sfre_info.fre_info == 0xc7 && sizeof head == 3 && sizeof(sframe_frame_row_entry_addr4) == 5);
    assert(SFRAME_V1_FRE_CFA_BASE_REG_ID(info) == 1 && SFRAME_V1_FRE_OFFSET_COUNT(info) == 3);
    assert(SFRAME_V1_FRE_OFFSET_SIZE(info) == 2 && SFRAME_V1_FRE_MANGLED_RA_P(info) == 1);
    assert(SFRAME_V1_FRE_INFO_UPDATE_MANGLED_RA_P(0, info) == 0x47);
    assert(SFRAME_V1_FUNC_INFO_UPDATE_PAUTH_KEY(1, SFRAME_V1_FUNC_INFO(1, 2)) == 0x32);
    assert(sframe_calc_fre_type(SFRAME_FRE_TYPE_ADDR1_LIMIT - 1) == SFRAME_FRE_TYPE_ADDR1);
    assert(sframe_calc_fre_type(SFRAME_FRE_TYPE_ADDR2_LIMIT) == SFRAME_FRE_TYPE_ADDR4);
    assert(SFRAME_FRE_TYPE_ADDR4_LIMIT - 1 == UINT_MAX);
}

int main(void)
{
    sframe_decoder_ctx *decoder = encode_and_decode();
    sframe_frame_row_entry row;
    int error;

    check_names_of_the_format();
    assert(sizeof row == 20 && offsetof(sframe_frame_row_entry, fre_offsets) == 5);
    assert(sframe_find_fre(decoder, 0x300, &row) == 0 && row.fre_start_addr == 0x104);
    assert(sframe_fre_get_base_reg_id(&row, &error) == SFRAME_BASE_REG_FP);
    assert(sframe_fre_get_cfa_offset(decoder, &row, &error) == 1024 && !error);
    assert(sframe_fre_get_ra_offset(decoder, &row, &error) == -1016 && !error);
    assert(sframe_fre_get_fp_offset(decoder, &row, &error) == -1 && error == SFRAME_ERR_FREOFFSET_NOPRESENT);
    assert(sframe_find_fre(decoder, 0, &row) == SFRAME_ERR);
    assert(sframe_get_funcdesc_with_addr(decoder, 0, &error)->sfde_func_start_address == -0x100);
    dump_sframe(decoder, 0x1000);
    sframe_decoder_free(&decoder);

#define _SFRAME_FIRST(name, text) assert(!strcmp(sframe_errmsg(name), text)), printf("%d %s\n", name, #name);
#define _SFRAME_ITEM _SFRAME_FIRST
    _SFRAME_ERRORS
    return 0;
}
