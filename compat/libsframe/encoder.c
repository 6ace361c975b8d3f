/* libsframe's encoder. The linker's output depends on it keeping each row's width, and the rows' order. */
#include "adapter.h"

struct function {
    struct rt_sframe_descriptor descriptor;
    size_t number;
    RT_ARRAY(uint8_t) rows;
};

struct sframe_encoder_ctx {
    struct rt_sframe_header header;
    RT_ARRAY(struct function) functions;
    RT_ARRAY(uint8_t) table;
};

sframe_encoder_ctx *sframe_encode(unsigned char version, unsigned char flags, int abi, int8_t fixed_fp,
                                  int8_t fixed_ra, int *error)
{
    sframe_encoder_ctx *encoder = version == SFRAME_VERSION_1 ? calloc(1, sizeof *encoder) : NULL;

    if (!encoder) {
        set_error(error, version == SFRAME_VERSION_1 ? SFRAME_ERR_NOMEM : SFRAME_ERR_VERSION_INVAL);
        return NULL;
    }
    encoder->header = (struct rt_sframe_header){
        .big_endian = abi == SFRAME_ABI_AARCH64_ENDIAN_BIG,
        .version = version,
        .flags = flags | SFRAME_F_FDE_SORTED,
        .abi = abi,
        .fixed_fp = fixed_fp,
        .fixed_ra = fixed_ra,
    };
    return encoder;
}

void sframe_encoder_free(sframe_encoder_ctx **encoder)
{
    if (!encoder || !*encoder)
        return;
    RT_EACH (function, &(*encoder)->functions)
        RT_RELEASE(&function->rows);
    RT_RELEASE(&(*encoder)->functions);
    RT_RELEASE(&(*encoder)->table);
    free(RT_TAKE(*encoder));
}

unsigned int sframe_encoder_get_hdr_size(sframe_encoder_ctx *encoder)
{
    return encoder ? RT_SFRAME_HEADER_SIZE : 0;
}

unsigned char sframe_encoder_get_abi_arch(sframe_encoder_ctx *encoder)
{
    return encoder ? encoder->header.abi : 0;
}

unsigned int sframe_encoder_get_num_fidx(sframe_encoder_ctx *encoder)
{
    return encoder ? encoder->functions.count : 0;
}

int sframe_encoder_add_funcdesc(sframe_encoder_ctx *encoder, int32_t start, uint32_t size, unsigned char info,
                                uint32_t row_count)
{
    (void)row_count;
    if (!encoder || rt_sframe_descriptor_at(&encoder->header, encoder->functions.count + 1) > UINT32_MAX)
        return SFRAME_ERR;
    struct function function = { { .start = start, .size = size, .info = info }, encoder->functions.count };
    return RT_PUSH(&encoder->functions, function) ? 0 : SFRAME_ERR;
}

static bool start_fits(uint32_t start, uint8_t function_info)
{
    unsigned width = SFRAME_V1_FUNC_FRE_TYPE(function_info);
    return width <= SFRAME_FRE_TYPE_ADDR4 && rt_sframe_start_width(start) <= width;
}

int sframe_encoder_add_fre(sframe_encoder_ctx *encoder, unsigned int function, sframe_frame_row_entry *row)
{
    if (function >= sframe_encoder_get_num_fidx(encoder) || !is_valid_row(row))
        return SFRAME_ERR;
    struct function *owner = &encoder->functions.items[function];
    if (!start_fits(row->fre_start_addr, owner->descriptor.info) ||
        encoder->header.rows_size > UINT32_MAX - RT_SFRAME_LARGEST_ROW ||
        !RT_RESERVE(&owner->rows, owner->rows.count + RT_SFRAME_LARGEST_ROW))
        return SFRAME_ERR;

    struct rt_sframe_words words = { row->fre_start_addr, row->fre_info };
    for (unsigned i = 0; i < rt_sframe_word_count(row->fre_info); i++)
        words.words[i] = row_word(row, i);
    uint8_t *to = owner->rows.items + owner->rows.count;
    size_t size = rt_sframe_write_row(to, &encoder->header, owner->descriptor.info, &words) - to;
    owner->rows.count += size;
    owner->descriptor.row_count++;
    encoder->header.rows_size += size;
    encoder->header.row_count++;
    return 0;
}

static int by_number(const void *left, const void *right)
{
    const struct function *a = left, *b = right;
    return RT_ORDER(a->number, b->number);
}

static int by_start(const void *left, const void *right)
{
    const struct function *a = left, *b = right;
    return RT_ORDER(a->descriptor.start, b->descriptor.start) ?: by_number(a, b);
}

/* Returns 0 or an error. */
static int write_table(sframe_encoder_ctx *encoder)
{
    struct rt_sframe_header *header = &encoder->header;
    uint32_t offset = 0;

    if (!header->row_count)
        return SFRAME_ERR_BUF_INVAL;
    header->function_count = encoder->functions.count;
    header->rows_offset = header->function_count * rt_sframe_descriptor_size(header->version);
    if (!RT_RESERVE(&encoder->table, rt_sframe_table_size(header)))
        return SFRAME_ERR_NOMEM;
    RT_EACH (function, &encoder->functions) {
        function->descriptor.data_offset = offset;
        if (function->rows.count)
            memcpy(encoder->table.items + rt_sframe_rows_at(header) + offset, function->rows.items,
                   function->rows.count);
        offset += function->rows.count;
    }

    uint8_t *to = rt_sframe_write_header(encoder->table.items, header);
    RT_SORT(&encoder->functions, by_start);
    RT_EACH (function, &encoder->functions)
        to = rt_sframe_write_descriptor(to, header, &function->descriptor);
    RT_SORT(&encoder->functions, by_number);
    return 0;
}

char *sframe_encoder_write(sframe_encoder_ctx *encoder, size_t *size, int *error)
{
    int code = encoder && size ? write_table(encoder) : SFRAME_ERR_INVAL;

    if (size)
        *size = code ? 0 : rt_sframe_table_size(&encoder->header);
    if (code)
        set_error(error, code);
    return code ? NULL : (char *)encoder->table.items;
}
