/* The names that users of libsframe have for the parts of SFrame version 1. */
#ifndef RETREAD_COMPAT_SFRAME_H
#define RETREAD_COMPAT_SFRAME_H

#include <stddef.h>
#include <stdint.h>

#define SFRAME_MAGIC 0xdee2
#define SFRAME_VERSION_1 1
#define SFRAME_VERSION SFRAME_VERSION_1

#define SFRAME_F_FDE_SORTED 0x1
#define SFRAME_F_FRAME_POINTER 0x2

#define SFRAME_ABI_AARCH64_ENDIAN_BIG 1
#define SFRAME_ABI_AARCH64_ENDIAN_LITTLE 2
#define SFRAME_ABI_AMD64_ENDIAN_LITTLE 3

/* In the header: the offset is not fixed, so each row has its own. */
#define SFRAME_CFA_FIXED_FP_INVALID 0
#define SFRAME_CFA_FIXED_RA_INVALID 0

typedef struct __attribute__((packed)) sframe_preamble {
    uint16_t sfp_magic;
    uint8_t sfp_version, sfp_flags;
} sframe_preamble;

typedef struct __attribute__((packed)) sframe_header {
    sframe_preamble sfh_preamble;
    uint8_t sfh_abi_arch;
    int8_t sfh_cfa_fixed_fp_offset, sfh_cfa_fixed_ra_offset;
    uint8_t sfh_auxhdr_len;
    uint32_t sfh_num_fdes, sfh_num_fres, sfh_fre_len, sfh_fdeoff, sfh_freoff;
} sframe_header;

#define SFRAME_V1_HDR_SIZE(header) (sizeof(sframe_header) + (header).sfh_auxhdr_len)

/* A function (FDE), and its info byte. */

typedef struct __attribute__((packed)) sframe_func_desc_entry {
    int32_t sfde_func_start_address;
    uint32_t sfde_func_size, sfde_func_start_fre_off, sfde_func_num_fres;
    uint8_t sfde_func_info;
} sframe_func_desc_entry;

/* The width of its rows' starts: 1, 2 or 4 bytes. */
#define SFRAME_FRE_TYPE_ADDR1 0
#define SFRAME_FRE_TYPE_ADDR2 1
#define SFRAME_FRE_TYPE_ADDR4 2

/* Its rows describe the whole function, or each block of 16 bytes. */
#define SFRAME_FDE_TYPE_PCINC 0
#define SFRAME_FDE_TYPE_PCMASK 1

#define SFRAME_AARCH64_PAUTH_KEY_A 0
#define SFRAME_AARCH64_PAUTH_KEY_B 1

#define SFRAME_V1_FUNC_INFO(fde_type, fre_type) ((fde_type) % 2 * 16 + (fre_type) % 16)
#define SFRAME_V1_FUNC_FRE_TYPE(info) ((info) % 16)
#define SFRAME_V1_FUNC_FDE_TYPE(info) ((info) / 16 % 2)
#define SFRAME_V1_FUNC_PAUTH_KEY(info) ((info) / 32 % 2)

/* The info byte of a row (FRE). */

#define SFRAME_BASE_REG_FP 0
#define SFRAME_BASE_REG_SP 1

#define SFRAME_FRE_OFFSET_1B 0
#define SFRAME_FRE_OFFSET_2B 1
#define SFRAME_FRE_OFFSET_4B 2

/* The order of a row's offsets. One that the header fixes is left out. */
#define SFRAME_FRE_CFA_OFFSET_IDX 0
#define SFRAME_FRE_RA_OFFSET_IDX 1
#define SFRAME_FRE_FP_OFFSET_IDX 2

#define SFRAME_V1_FRE_INFO(base, count, width) ((base) % 2 + (count) % 16 * 2 + (width) % 4 * 32)
#define SFRAME_V1_FRE_CFA_BASE_REG_ID(info) ((info) % 2)
#define SFRAME_V1_FRE_OFFSET_COUNT(info) ((info) / 2 % 16)
#define SFRAME_V1_FRE_OFFSET_SIZE(info) ((info) / 32 % 4)
#define SFRAME_V1_FRE_MANGLED_RA_P(info) ((info) / 128 % 2)

#endif
