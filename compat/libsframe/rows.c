/* The functions that need no table: errors, info bytes, and the fields of a row. */
#include "adapter.h"

const char *sframe_errmsg(int error)
{
#define _SFRAME_FIRST(name, text) [(name)-SFRAME_ERR_BASE] = (text),
#define _SFRAME_ITEM _SFRAME_FIRST
    static const char *const texts[] = { _SFRAME_ERRORS };

    bool is_ours = error >= SFRAME_ERR_BASE && error < SFRAME_ERR_BASE + SFRAME_ERR_NERR;
    return is_ours ? texts[error - SFRAME_ERR_BASE] : strerror(error);
}

#ifdef SFRAME_API_2_40

unsigned char sframe_fde_create_func_info(unsigned int fre_type, unsigned int fde_type)
{
    return SFRAME_V1_FUNC_INFO(fde_type, fre_type);
}

unsigned int sframe_calc_fre_type(size_t function_size)
{
    return function_size > UINT32_MAX ? 0 : rt_sframe_start_width(function_size);
}

bool sframe_fre_get_ra_mangled_p(sframe_decoder_ctx *decoder, sframe_frame_row_entry *row, int *error)
{
    (void)decoder;
    if (is_valid_row(row))
        return SFRAME_V1_FRE_MANGLED_RA_P(row->fre_info);
    set_error(error, SFRAME_ERR_FRE_INVAL);
    return true;
}

#else

unsigned char sframe_fde_func_info(unsigned int fre_type, unsigned int fde_type)
{
    return SFRAME_V1_FUNC_INFO(fde_type, fre_type);
}

unsigned int sframe_calc_fre_type(unsigned int function_size)
{
    return rt_sframe_start_width(function_size);
}

#endif

unsigned int sframe_fre_get_base_reg_id(sframe_frame_row_entry *row, int *error)
{
    return row ? SFRAME_V1_FRE_CFA_BASE_REG_ID(row->fre_info) : set_error(error, SFRAME_ERR_FRE_INVAL);
}

static int32_t get_offset(const sframe_frame_row_entry *row, unsigned index, int *error)
{
    if (!is_valid_row(row))
        return set_error(error, SFRAME_ERR_FRE_INVAL);
    if (index >= rt_sframe_word_count(row->fre_info))
        return set_error(error, SFRAME_ERR_FREOFFSET_NOPRESENT);
    set_error(error, 0);
    return row_word(row, index);
}

int32_t sframe_fre_get_cfa_offset(sframe_decoder_ctx *decoder, sframe_frame_row_entry *row, int *error)
{
    (void)decoder;
    return get_offset(row, SFRAME_FRE_CFA_OFFSET_IDX, error);
}

int32_t sframe_fre_get_fp_offset(sframe_decoder_ctx *decoder, sframe_frame_row_entry *row, int *error)
{
    if (sframe_decoder_get_fixed_fp_offset(decoder))
        return set_error(error, SFRAME_ERR_FREOFFSET_NOPRESENT);
    return get_offset(row, SFRAME_FRE_FP_OFFSET_IDX - (sframe_decoder_get_fixed_ra_offset(decoder) != 0),
                      error);
}

int32_t sframe_fre_get_ra_offset(sframe_decoder_ctx *decoder, sframe_frame_row_entry *row, int *error)
{
    if (sframe_decoder_get_fixed_ra_offset(decoder))
        return set_error(error, SFRAME_ERR_FREOFFSET_NOPRESENT);
    return get_offset(row, SFRAME_FRE_RA_OFFSET_IDX, error);
}
