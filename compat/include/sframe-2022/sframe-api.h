/*
 * The 2022 pre-release interface of libsframe, which libsframe-2022.a implements. With SFRAME_API_2_40
 * defined, it is that of binutils 2.40 and libsframe.so.0 instead.
 *
 * An int result is 0 or SFRAME_ERR. `error` may be NULL. Addresses count from the start of the table.
 */
#ifndef RETREAD_COMPAT_SFRAME_API_H
#define RETREAD_COMPAT_SFRAME_API_H

#include "sframe.h"

#ifdef SFRAME_API_2_40
#include <stdbool.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define SFRAME_ERR (-1)
#define SFRAME_ERR_BASE 2000
#define SFRAME_ERR_NERR 12

/* Lists the errors through two macros that the caller defines. The misspelling is part of the interface. */
#define _SFRAME_ERRORS                                                                                       \
    _SFRAME_FIRST(SFRAME_ERR_VERSION_INVAL, "SFrame version not supported.")                                 \
    _SFRAME_ITEM(SFRAME_ERR_NOMEM, "Out of Memory.")                                                         \
    _SFRAME_ITEM(SFRAME_ERR_INVAL, "Corrupt SFrame.")                                                        \
    _SFRAME_ITEM(SFRAME_ERR_BUF_INVAL, "Buffer does not contain SFrame data.")                               \
    _SFRAME_ITEM(SFRAME_ERR_DCTX_INVAL, "Corrupt SFrame decoder.")                                           \
    _SFRAME_ITEM(SFRAME_ERR_ECTX_INVAL, "Corrupt SFrame encoder.")                                           \
    _SFRAME_ITEM(SFRAME_ERR_FDE_INVAL, "Corrput FDE.")                                                       \
    _SFRAME_ITEM(SFRAME_ERR_FRE_INVAL, "Corrupt FRE.")                                                       \
    _SFRAME_ITEM(SFRAME_ERR_FDE_NOTFOUND, "FDE not found.")                                                  \
    _SFRAME_ITEM(SFRAME_ERR_FDE_NOTSORTED, "FDEs not sorted.")                                               \
    _SFRAME_ITEM(SFRAME_ERR_FRE_NOTFOUND, "FRE not found.")                                                  \
    _SFRAME_ITEM(SFRAME_ERR_FREOFFSET_NOPRESENT, "FRE offset not present.")

enum {
    SFRAME_ERR_VERSION_INVAL = SFRAME_ERR_BASE,
    SFRAME_ERR_NOMEM,
    SFRAME_ERR_INVAL,
    SFRAME_ERR_BUF_INVAL,
    SFRAME_ERR_DCTX_INVAL,
    SFRAME_ERR_ECTX_INVAL,
    SFRAME_ERR_FDE_INVAL,
    SFRAME_ERR_FRE_INVAL,
    SFRAME_ERR_FDE_NOTFOUND,
    SFRAME_ERR_FDE_NOTSORTED,
    SFRAME_ERR_FRE_NOTFOUND,
    SFRAME_ERR_FREOFFSET_NOPRESENT
};

/* Any other number is taken for an errno. */
const char *sframe_errmsg(int error);

typedef struct sframe_decoder_ctx sframe_decoder_ctx;
typedef struct sframe_encoder_ctx sframe_encoder_ctx;

#define MAX_OFFSET_BYTES 12

/* A row. Its offsets lie end to end, at the width that `fre_info` gives, in the host's byte order. */
typedef struct sframe_frame_row_entry {
    uint32_t fre_start_addr;
#ifdef SFRAME_API_2_40
    unsigned char fre_offsets[MAX_OFFSET_BYTES];
    unsigned char fre_info;
#else
    unsigned char fre_info;
    unsigned char fre_offsets[MAX_OFFSET_BYTES];
#endif
} sframe_frame_row_entry;

#ifdef SFRAME_API_2_40
unsigned char sframe_fde_create_func_info(unsigned int fre_type, unsigned int fde_type);
unsigned int sframe_calc_fre_type(size_t function_size);
bool sframe_fre_get_ra_mangled_p(sframe_decoder_ctx *decoder, sframe_frame_row_entry *row, int *error);
#else
unsigned char sframe_fde_func_info(unsigned int fre_type, unsigned int fde_type);
unsigned int sframe_calc_fre_type(unsigned int function_size);
#endif

/* Decoding. The decoder keeps a copy of the table, which may be of either byte order. */

sframe_decoder_ctx *sframe_decode(const char *bytes, size_t size, int *error);
void sframe_decoder_free(sframe_decoder_ctx **decoder);

unsigned int sframe_decoder_get_hdr_size(sframe_decoder_ctx *decoder);
unsigned char sframe_decoder_get_abi_arch(sframe_decoder_ctx *decoder);
unsigned int sframe_decoder_get_num_fidx(sframe_decoder_ctx *decoder);
int8_t sframe_decoder_get_fixed_fp_offset(sframe_decoder_ctx *decoder);
int8_t sframe_decoder_get_fixed_ra_offset(sframe_decoder_ctx *decoder);

int sframe_decoder_get_funcdesc(sframe_decoder_ctx *decoder, unsigned int function, uint32_t *row_count,
                                uint32_t *size, int32_t *start, unsigned char *info);
int sframe_decoder_get_fre(sframe_decoder_ctx *decoder, unsigned int function, unsigned int index,
                           sframe_frame_row_entry *row);

/* The last function that starts at or before the address, whatever its size. The decoder owns it. */
sframe_func_desc_entry *sframe_get_funcdesc_with_addr(sframe_decoder_ctx *decoder, int32_t address,
                                                      int *error);
int sframe_find_fre(sframe_decoder_ctx *decoder, int32_t address, sframe_frame_row_entry *row);

unsigned int sframe_fre_get_base_reg_id(sframe_frame_row_entry *row, int *error);

/* These set *error to 0 on success. An offset that the header fixes counts as not present. */
int32_t sframe_fre_get_cfa_offset(sframe_decoder_ctx *decoder, sframe_frame_row_entry *row, int *error);
int32_t sframe_fre_get_fp_offset(sframe_decoder_ctx *decoder, sframe_frame_row_entry *row, int *error);
int32_t sframe_fre_get_ra_offset(sframe_decoder_ctx *decoder, sframe_frame_row_entry *row, int *error);

/* Prints the table on standard output, as if it lay at `address`. */
void dump_sframe(sframe_decoder_ctx *decoder, uint64_t address);

/* Encoding. */

sframe_encoder_ctx *sframe_encode(unsigned char version, unsigned char flags, int abi, int8_t fixed_fp,
                                  int8_t fixed_ra, int *error);
void sframe_encoder_free(sframe_encoder_ctx **encoder);

unsigned int sframe_encoder_get_hdr_size(sframe_encoder_ctx *encoder);
unsigned char sframe_encoder_get_abi_arch(sframe_encoder_ctx *encoder);
unsigned int sframe_encoder_get_num_fidx(sframe_encoder_ctx *encoder);

/* `row_count` is ignored: the rows that are added count. */
int sframe_encoder_add_funcdesc(sframe_encoder_ctx *encoder, int32_t start, uint32_t size, unsigned char info,
                                uint32_t row_count);
/* Functions are numbered in the order in which they were added. */
int sframe_encoder_add_fre(sframe_encoder_ctx *encoder, unsigned int function, sframe_frame_row_entry *row);

/* The encoder owns the bytes. */
char *sframe_encoder_write(sframe_encoder_ctx *encoder, size_t *size, int *error);

#ifdef __cplusplus
}
#endif

#endif
