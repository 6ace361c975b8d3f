/* The text that readelf --sframe and objdump --sframe print in binutils 2.40. */
#include "adapter.h"

#include <inttypes.h>
#include <stdio.h>

typedef int32_t offset_getter(sframe_decoder_ctx *decoder, sframe_frame_row_entry *row, int *error);

static void print_saved(sframe_decoder_ctx *decoder, sframe_frame_row_entry *row, offset_getter *get,
                        const char *suffix, int width)
{
    int error, offset = get(decoder, row, &error);
    int used = error ? printf("u%s", suffix) : printf("c%+d%s", offset, suffix);

    printf("%*s", RT_MAX(width - used, 0), "");
}

static void print_row(sframe_decoder_ctx *decoder, sframe_frame_row_entry *row, uint64_t origin)
{
    printf("\n    %016" PRIx64 "  %s+%-7d", origin + row->fre_start_addr,
           row->fre_info & RT_SFRAME_FROM_SP ? "sp" : "fp", sframe_fre_get_cfa_offset(decoder, row, NULL));
    print_saved(decoder, row, sframe_fre_get_fp_offset, "", 10);
    print_saved(decoder, row, sframe_fre_get_ra_offset, row->fre_info & RT_SFRAME_IS_MANGLED ? "[s]" : "   ",
                13);
}

static void print_function(sframe_decoder_ctx *decoder, unsigned index, uint64_t address)
{
    const sframe_func_desc_entry *entry = &decoder->functions.items[index].entry;
    uint64_t start = address + entry->sfde_func_start_address;
    bool repeats = entry->sfde_func_info & RT_SFRAME_REPEATS;
    bool is_aarch64 = decoder->header.abi == SFRAME_ABI_AARCH64_ENDIAN_BIG ||
                      decoder->header.abi == SFRAME_ABI_AARCH64_ENDIAN_LITTLE;
    sframe_frame_row_entry row;

    printf("\n    func idx [%u]: pc = 0x%" PRIx64 ", size = %d bytes%s", index, start,
           (int)entry->sfde_func_size,
           is_aarch64 && entry->sfde_func_info & RT_SFRAME_USES_KEY_B ? ", pauth = B key" : "");
    printf("\n    %-16s%-10s%-10s%-13s", repeats ? "STARTPC[m]" : "STARTPC", "CFA", "FP", "RA");
    for (unsigned i = 0; !sframe_decoder_get_fre(decoder, index, i, &row); i++)
        print_row(decoder, &row, repeats ? 0 : start);
    putchar('\n');
}

void dump_sframe(sframe_decoder_ctx *decoder, uint64_t address)
{
    if (!decoder)
        return;
    const struct rt_sframe_header *header = &decoder->header;
    const char *flags = header->flags & SFRAME_F_FRAME_POINTER ? "SFRAME_F_FRAME_POINTER"
                        : header->flags                        ? "SFRAME_F_FDE_SORTED"
                                                               : "NONE";

    printf("\n  Header :\n\n    Version: SFRAME_VERSION_1\n    Flags: %s\n", flags);
    printf("    Num FDEs: %u\n    Num FREs: %u\n\n  Function Index :\n", header->function_count,
           header->row_count);
    for (unsigned i = 0; i < decoder->functions.count; i++)
        print_function(decoder, i, address);
}
