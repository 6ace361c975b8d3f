/* The names that users of libsframe have for the parts of SFrame version 1. */
#ifndef RETREAD_COMPAT_SFRAME_H
#define RETREAD_COMPAT_SFRAME_H

/* Programs count on getting these from here. */
#include <limits.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifndef ATTRIBUTE_PACKED
#define ATTRIBUTE_PACKED __attribute__((packed))
#endif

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

typedef struct ATTRIBUTE_PACKED sframe_preamble {
    uint16_t sfp_magic;
    uint8_t sfp_version, sfp_flags;
} sframe_preamble;

typedef struct ATTRIBUTE_PACKED sframe_header {
    sframe_preamble sfh_preamble;
    uint8_t sfh_abi_arch;
    int8_t sfh_cfa_fixed_fp_offset, sfh_cfa_fixed_ra_offset;
    uint8_t sfh_auxhdr_len;
    uint32_t sfh_num_fdes, sfh_num_fres, sfh_fre_len, sfh_fdeoff, sfh_freoff;
} sframe_header;

#define SFRAME_V1_HDR_SIZE(header) (sizeof(sframe_header) + (header).sfh_auxhdr_len)

/* A function (FDE), and its info byte. */

typedef struct ATTRIBUTE_PACKED sframe_func_desc_entry {
    int32_t sfde_func_start_address;
    uint32_t sfde_func_size, sfde_func_start_fre_off, sfde_func_num_fres;
    uint8_t sfde_func_info;
} sframe_func_desc_entry;

/* The width of its rows' starts: 1, 2 or 4 bytes. */
#define SFRAME_FRE_TYPE_ADDR1 0
#define SFRAME_FRE_TYPE_ADDR2 1
#define SFRAME_FRE_TYPE_ADDR4 2

/* The smallest function size that is too large for each. */
#define SFRAME_FRE_TYPE_ADDR1_LIMIT 0x100ULL
#define SFRAME_FRE_TYPE_ADDR2_LIMIT 0x10000ULL
#define SFRAME_FRE_TYPE_ADDR4_LIMIT 0x100000000ULL

/* Its rows describe the whole function, or each block of 16 bytes. */
#define SFRAME_FDE_TYPE_PCINC 0
#define SFRAME_FDE_TYPE_PCMASK 1

#define SFRAME_AARCH64_PAUTH_KEY_A 0
#define SFRAME_AARCH64_PAUTH_KEY_B 1

/* Masks and not remainders, because programs pass plain and so perhaps negative chars. */
#define SFRAME_GET_BITS_(byte, first, count) (((byte) >> (first)) & ((1 << (count)) - 1))
#define SFRAME_PUT_BITS_(value, first, count) (SFRAME_GET_BITS_(value, 0, count) << (first))
#define SFRAME_SET_BIT_(byte, bit, value) (((byte) & (0xff ^ (1 << (bit)))) | SFRAME_PUT_BITS_(value, bit, 1))

#define SFRAME_V1_FUNC_INFO(fde_type, fre_type)                                                              \
    (SFRAME_PUT_BITS_(fre_type, 0, 4) | SFRAME_PUT_BITS_(fde_type, 4, 1))
#define SFRAME_V1_FUNC_FRE_TYPE(info) SFRAME_GET_BITS_(info, 0, 4)
#define SFRAME_V1_FUNC_FDE_TYPE(info) SFRAME_GET_BITS_(info, 4, 1)
#define SFRAME_V1_FUNC_PAUTH_KEY(info) SFRAME_GET_BITS_(info, 5, 1)
#define SFRAME_V1_FUNC_INFO_UPDATE_PAUTH_KEY(key, info) SFRAME_SET_BIT_(info, 5, key)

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

#define SFRAME_V1_FRE_INFO(base, count, width)                                                               \
    (SFRAME_PUT_BITS_(base, 0, 1) | SFRAME_PUT_BITS_(count, 1, 4) | SFRAME_PUT_BITS_(width, 5, 2))
#define SFRAME_V1_FRE_CFA_BASE_REG_ID(info) SFRAME_GET_BITS_(info, 0, 1)
#define SFRAME_V1_FRE_OFFSET_COUNT(info) SFRAME_GET_BITS_(info, 1, 4)
#define SFRAME_V1_FRE_OFFSET_SIZE(info) SFRAME_GET_BITS_(info, 5, 2)
#define SFRAME_V1_FRE_MANGLED_RA_P(info) SFRAME_GET_BITS_(info, 7, 1)
#define SFRAME_V1_FRE_INFO_UPDATE_MANGLED_RA_P(is_mangled, info) SFRAME_SET_BIT_(info, 7, is_mangled)

/* How a stored row begins, for each width of its start. Its offsets follow. */

typedef struct sframe_fre_info {
    uint8_t fre_info;
} sframe_fre_info;

typedef struct ATTRIBUTE_PACKED sframe_frame_row_entry_addr1 {
    uint8_t sfre_start_address;
    sframe_fre_info sfre_info;
} sframe_frame_row_entry_addr1;

typedef struct ATTRIBUTE_PACKED sframe_frame_row_entry_addr2 {
    uint16_t sfre_start_address;
    sframe_fre_info sfre_info;
} sframe_frame_row_entry_addr2;

typedef struct ATTRIBUTE_PACKED sframe_frame_row_entry_addr4 {
    uint32_t sfre_start_address;
    sframe_fre_info sfre_info;
} sframe_frame_row_entry_addr4;

#endif
