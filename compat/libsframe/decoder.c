/* libsframe's decoder. Unlike the original, it checks the whole table before it accepts it. */
#include "adapter.h"
#include "base/search.h"

static sframe_frame_row_entry row_of_words(const struct rt_sframe_words *words)
{
    sframe_frame_row_entry row = { .fre_start_addr = words->start, .fre_info = words->info };
    unsigned size = rt_sframe_word_size(words->info);

    for (unsigned i = 0; i < rt_sframe_word_count(words->info); i++)
        memcpy(row.fre_offsets + i * size, &words->words[i], size);
    return row;
}

/* These return 0 or an error. */
static int read_function(sframe_decoder_ctx *decoder, const char *bytes, uint32_t index)
{
    struct rt_sframe_descriptor descriptor;
    struct rt_sframe_words words;
    struct rt_reader rows;

    if (rt_sframe_read_descriptor(bytes, &decoder->header, index, &descriptor, &rows) ||
        descriptor.row_count > decoder->header.row_count - decoder->rows.count)
        return SFRAME_ERR_FDE_INVAL;
    sframe_func_desc_entry entry = { descriptor.start, descriptor.size, descriptor.data_offset,
                                     descriptor.row_count, descriptor.info };
    if (!RT_PUSH(&decoder->functions, (struct decoded_function){ entry, decoder->rows.count }))
        return SFRAME_ERR_NOMEM;
    for (uint32_t i = 0; i < descriptor.row_count; i++) {
        if (rt_sframe_read_row(&rows, &descriptor, &words))
            return SFRAME_ERR_FRE_INVAL;
        if (!RT_PUSH(&decoder->rows, row_of_words(&words)))
            return SFRAME_ERR_NOMEM;
    }
    return 0;
}

static int read_table(sframe_decoder_ctx *decoder, const char *bytes, size_t size)
{
    enum rt_sframe_field field;
    int code = 0;

    if (!bytes || !size)
        return SFRAME_ERR_INVAL;
    if (size < RT_SFRAME_HEADER_SIZE || !rt_sframe_has_magic(bytes, size))
        return SFRAME_ERR_BUF_INVAL;
    decoder->header = rt_sframe_read_header(bytes);
    /* The wrong errors, but readelf prints them. */
    if (decoder->header.version != SFRAME_VERSION_1 ||
        decoder->header.flags & ~(SFRAME_F_FDE_SORTED | SFRAME_F_FRAME_POINTER))
        return decoder->header.big_endian ? SFRAME_ERR_BUF_INVAL : SFRAME_ERR_NOMEM;
    if (rt_sframe_check_extent(&decoder->header, size, &field))
        return SFRAME_ERR_BUF_INVAL;
    for (uint32_t i = 0; i < decoder->header.function_count && !code; i++)
        code = read_function(decoder, bytes, i);
    return code;
}

sframe_decoder_ctx *sframe_decode(const char *bytes, size_t size, int *error)
{
    sframe_decoder_ctx *decoder = calloc(1, sizeof *decoder);
    int code = decoder ? read_table(decoder, bytes, size) : SFRAME_ERR_NOMEM;

    if (code) {
        set_error(error, code);
        sframe_decoder_free(&decoder);
    }
    return decoder;
}

void sframe_decoder_free(sframe_decoder_ctx **decoder)
{
    if (!decoder || !*decoder)
        return;
    RT_RELEASE(&(*decoder)->functions);
    RT_RELEASE(&(*decoder)->rows);
    free(RT_TAKE(*decoder));
}

unsigned int sframe_decoder_get_hdr_size(sframe_decoder_ctx *decoder)
{
    return decoder ? RT_SFRAME_HEADER_SIZE + decoder->header.extra_size : 0;
}

unsigned char sframe_decoder_get_abi_arch(sframe_decoder_ctx *decoder)
{
    return decoder ? decoder->header.abi : 0;
}

unsigned int sframe_decoder_get_num_fidx(sframe_decoder_ctx *decoder)
{
    return decoder ? decoder->functions.count : 0;
}

int8_t sframe_decoder_get_fixed_fp_offset(sframe_decoder_ctx *decoder)
{
    return decoder ? decoder->header.fixed_fp : 0;
}

int8_t sframe_decoder_get_fixed_ra_offset(sframe_decoder_ctx *decoder)
{
    return decoder ? decoder->header.fixed_ra : 0;
}

int sframe_decoder_get_funcdesc(sframe_decoder_ctx *decoder, unsigned int function, uint32_t *row_count,
                                uint32_t *size, int32_t *start, unsigned char *info)
{
    if (function >= sframe_decoder_get_num_fidx(decoder) || !row_count || !size || !start || !info)
        return SFRAME_ERR;
    const sframe_func_desc_entry *entry = &decoder->functions.items[function].entry;
    *row_count = entry->sfde_func_num_fres;
    *size = entry->sfde_func_size;
    *start = entry->sfde_func_start_address;
    *info = entry->sfde_func_info;
    return 0;
}

int sframe_decoder_get_fre(sframe_decoder_ctx *decoder, unsigned int function, unsigned int index,
                           sframe_frame_row_entry *row)
{
    if (function >= sframe_decoder_get_num_fidx(decoder) || !row ||
        index >= decoder->functions.items[function].entry.sfde_func_num_fres)
        return SFRAME_ERR;
    *row = decoder->rows.items[decoder->functions.items[function].first_row + index];
    return 0;
}

static int find_function(sframe_decoder_ctx *decoder, int32_t address, struct decoded_function **found)
{
    if (!decoder)
        return SFRAME_ERR_INVAL;
    if (!decoder->functions.count)
        return SFRAME_ERR_DCTX_INVAL;
    if (!(decoder->header.flags & SFRAME_F_FDE_SORTED))
        return SFRAME_ERR_FDE_NOTSORTED;

    struct decoded_function *all = decoder->functions.items;
    *found = &all[RT_LAST_AT_MOST(all, decoder->functions.count, entry.sfde_func_start_address, address)];
    return (*found)->entry.sfde_func_start_address <= address ? 0 : SFRAME_ERR_FDE_NOTFOUND;
}

sframe_func_desc_entry *sframe_get_funcdesc_with_addr(sframe_decoder_ctx *decoder, int32_t address,
                                                      int *error)
{
    struct decoded_function *function;
    int code = find_function(decoder, address, &function);

    if (code)
        set_error(error, code);
    return code ? NULL : &function->entry;
}

int sframe_find_fre(sframe_decoder_ctx *decoder, int32_t address, sframe_frame_row_entry *row)
{
    struct decoded_function *function;

    if (!row || find_function(decoder, address, &function))
        return SFRAME_ERR;
    uint32_t offset = (int64_t)address - function->entry.sfde_func_start_address, count = 0;
    if (offset >= function->entry.sfde_func_size)
        return SFRAME_ERR;
    if (function->entry.sfde_func_info & RT_SFRAME_REPEATS)
        offset %= RT_SFRAME_V1_REPEAT;
    while (count < function->entry.sfde_func_num_fres &&
           decoder->rows.items[function->first_row + count].fre_start_addr <= offset)
        count++;
    if (!count)
        return SFRAME_ERR;
    *row = decoder->rows.items[function->first_row + count - 1];
    return 0;
}
