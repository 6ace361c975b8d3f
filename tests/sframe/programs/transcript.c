/* Calls every function of libsframe.so.0 on seeded tables and prints the results, for comparing two of them.
 */
#include <sframe-api.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { UNTOUCHED = 77, TABLES = 60 };

static int error;

#define SHOW(call)                                                                                           \
    do {                                                                                                     \
        error = UNTOUCHED;                                                                                   \
        long long result = (long long)(call);                                                                \
        printf("%s = %lld, error %d\n", #call, result, error);                                               \
    } while (0)

static unsigned below(unsigned limit)
{
    return (unsigned)lrand48() % limit;
}

static void show_bytes(const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        printf("%02x", ((const unsigned char *)bytes)[i]);
    putchar('\n');
}

static void show_row(sframe_decoder_ctx *decoder, sframe_frame_row_entry *row)
{
    if (row)
        show_bytes(row, offsetof(sframe_frame_row_entry, fre_info) + 1);
    SHOW(sframe_fre_get_base_reg_id(row, &error));
    SHOW(sframe_fre_get_cfa_offset(decoder, row, &error));
    SHOW(sframe_fre_get_fp_offset(decoder, row, &error));
    SHOW(sframe_fre_get_ra_offset(decoder, row, &error));
    SHOW(sframe_fre_get_ra_mangled_p(decoder, row, &error));
}

static void show_lookup(sframe_decoder_ctx *decoder, int32_t address)
{
    sframe_frame_row_entry row = { 0 };
    sframe_func_desc_entry *entry;

    SHOW((entry = sframe_get_funcdesc_with_addr(decoder, address, &error)) != NULL);
    if (entry)
        show_bytes(entry, sizeof *entry);
    SHOW(sframe_find_fre(decoder, address, &row));
    if (row.fre_info)
        show_row(decoder, &row);
}

static void show_function(sframe_decoder_ctx *decoder, unsigned function)
{
    uint32_t rows = 0, size = 0;
    int32_t start = 0;
    unsigned char info = 0;

    SHOW(sframe_decoder_get_funcdesc(decoder, function, &rows, &size, &start, &info));
    printf("%u rows, size %u, start %d, info %u\n", rows, size, start, info);
    for (unsigned i = 0; i <= rows; i++) {
        sframe_frame_row_entry row = { 0 };
        SHOW(sframe_decoder_get_fre(decoder, function, i, &row));
        if (i < rows) {
            show_row(decoder, &row);
            show_lookup(decoder, start + (int32_t)row.fre_start_addr);
            show_lookup(decoder, start + (int32_t)row.fre_start_addr - 1);
        }
    }
    show_lookup(decoder, start + (int32_t)size - 1);
    show_lookup(decoder, start + (int32_t)size);
}

static void show_table(const char *bytes, size_t size)
{
    sframe_decoder_ctx *decoder;

    SHOW((decoder = sframe_decode(bytes, size, &error)) != NULL);
    SHOW(sframe_decoder_get_num_fidx(decoder));
    if (!decoder)
        return;
    SHOW(sframe_decoder_get_hdr_size(decoder));
    SHOW(sframe_decoder_get_abi_arch(decoder));
    SHOW(sframe_decoder_get_fixed_fp_offset(decoder));
    SHOW(sframe_decoder_get_fixed_ra_offset(decoder));
    for (unsigned i = 0; i <= sframe_decoder_get_num_fidx(decoder); i++)
        show_function(decoder, i);
    show_row(decoder, NULL);
    show_row(decoder, &(sframe_frame_row_entry){ .fre_info = SFRAME_V1_FRE_INFO(1, 4, 0) });
    show_row(decoder, &(sframe_frame_row_entry){ .fre_info = SFRAME_V1_FRE_INFO(1, 1, 3) });
    dump_sframe(decoder, (uint64_t)below(3) << 31);
    sframe_decoder_free(&decoder);
    SHOW(decoder == NULL);
}

static void add_function(sframe_encoder_ctx *encoder, unsigned number, int32_t start)
{
    uint32_t size = 8 + below(100U << 6 * below(3));
    unsigned char info = sframe_fde_create_func_info(sframe_calc_fre_type(size), SFRAME_FDE_TYPE_PCINC);

    info = SFRAME_V1_FUNC_INFO_UPDATE_PAUTH_KEY(below(2), info);
    SHOW(sframe_encoder_add_funcdesc(encoder, start, size, info, below(9)));
    for (uint32_t at = 0; at < size; at += 1 + below(size)) {
        unsigned width = below(3), count = 1 + below(3), base = below(2);
        sframe_frame_row_entry row = { at, .fre_info = SFRAME_V1_FRE_INFO(base, count, width) };

        row.fre_info = SFRAME_V1_FRE_INFO_UPDATE_MANGLED_RA_P(!below(4), row.fre_info);
        for (unsigned i = 0; i < count << width; i++)
            row.fre_offsets[i] = below(256);
        SHOW(sframe_encoder_add_fre(encoder, number + 1, &row));
        SHOW(sframe_encoder_add_fre(encoder, number, &row));
    }
}

static void show_random_table(void)
{
    int abi = 1 + (int)below(3);
    unsigned flags = below(4), count = 1 + below(5);
    int8_t fixed_fp = below(4) ? 0 : -16, fixed_ra = below(2) ? 0 : -8;
    sframe_encoder_ctx *encoder = sframe_encode(SFRAME_VERSION, flags, abi, fixed_fp, fixed_ra, NULL);
    size_t size;
    char *bytes;

    for (unsigned i = 0; i < count; i++)
        add_function(encoder, i, ((int32_t)(i * 3 % 5) - 2) * (1 << 20));
    SHOW(sframe_encoder_get_hdr_size(encoder));
    SHOW(sframe_encoder_get_abi_arch(encoder));
    SHOW(sframe_encoder_get_num_fidx(encoder));
    SHOW((bytes = sframe_encoder_write(encoder, &size, &error)) != NULL);
    show_bytes(bytes, size);
    bytes[offsetof(sframe_preamble, sfp_flags)] = (char)below(5);
    bytes[offsetof(sframe_preamble, sfp_version)] = below(8) ? SFRAME_VERSION : 2;
    show_table(bytes, size);
    sframe_encoder_free(&encoder);
    SHOW(encoder == NULL);
}

static void show_edges(void)
{
    sframe_header empty = { { SFRAME_MAGIC, SFRAME_VERSION, SFRAME_F_FDE_SORTED },
                            .sfh_abi_arch = SFRAME_ABI_AMD64_ENDIAN_LITTLE };
    sframe_encoder_ctx *encoder =
        sframe_encode(SFRAME_VERSION, 0, SFRAME_ABI_AMD64_ENDIAN_LITTLE, 0, -8, NULL);
    size_t size = 1;

    show_table(NULL, 1);
    show_table("", 0);
    show_table((const char *)&empty, sizeof empty - 1);
    show_table((const char *)&empty, sizeof empty);
    show_lookup(NULL, 0);
    SHOW(sframe_encode(2, 0, SFRAME_ABI_AMD64_ENDIAN_LITTLE, 0, -8, &error) != NULL);
    SHOW(sframe_encoder_get_num_fidx(NULL));
    SHOW(sframe_encoder_add_funcdesc(NULL, 0, 1, 0, 0));
    SHOW(sframe_encoder_add_fre(encoder, 0, NULL));
    SHOW(sframe_encoder_write(encoder, &size, &error) != NULL);
    SHOW(size);
    sframe_encoder_free(&encoder);
    sframe_decoder_free(NULL);
    for (unsigned bits = 0; bits <= 32; bits += 8)
        printf("%u %u\n", sframe_calc_fre_type((1UL << bits) - 1), sframe_calc_fre_type(1UL << bits));
    for (int code = SFRAME_ERR_BASE - 1; code <= SFRAME_ERR_BASE + SFRAME_ERR_NERR; code++)
        puts(sframe_errmsg(code));
}

int main(void)
{
    srand48(1);
    for (int i = 0; i < TABLES; i++)
        show_random_table();
    show_edges();
    return 0;
}
