/* What the parts of the libsframe adapter share. They are compiled once for each layout of a row. */
#ifndef COMPAT_LIBSFRAME_ADAPTER_H
#define COMPAT_LIBSFRAME_ADAPTER_H

#pragma GCC visibility push(default)
#include <sframe-api.h>
#pragma GCC visibility pop

#include "base/array.h"
#include "sframe/format.h"

struct decoded_function {
    sframe_func_desc_entry entry;
    uint32_t first_row;
};

struct sframe_decoder_ctx {
    struct rt_sframe_header header;
    RT_ARRAY(struct decoded_function) functions;
    RT_ARRAY(sframe_frame_row_entry) rows;
};

/* Returns SFRAME_ERR. */
static inline int set_error(int *error, int code)
{
    if (error)
        *error = code;
    return SFRAME_ERR;
}

static inline bool is_valid_row(const sframe_frame_row_entry *row)
{
    return row && rt_sframe_word_count(row->fre_info) <= RT_SFRAME_PLAIN_WORDS &&
           SFRAME_V1_FRE_OFFSET_SIZE(row->fre_info) <= SFRAME_FRE_OFFSET_4B;
}

static inline int32_t row_word(const sframe_frame_row_entry *row, unsigned index)
{
    unsigned size = rt_sframe_word_size(row->fre_info);
    return rt_sign_extend(rt_load(row->fre_offsets + index * size, size), 8 * size);
}

#endif
