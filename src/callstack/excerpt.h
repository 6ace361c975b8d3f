/* Code around a block. An interrupt can cut a block anywhere, so an idiom is looked for in the file. */
#ifndef RT_CALLSTACK_EXCERPT_H
#define RT_CALLSTACK_EXCERPT_H

#include "base/util.h"
#include "x86/decode.h"

#include <retread/flow.h>

#define RT_STARTS_WITH(code, text) (!memcmp(code, text, sizeof(text) - 1))

struct rt_excerpt {
    uint8_t code[RT_X86_LOOKAHEAD]; /* zeroes where the file has none */
};

/* `distance` counts from the block's first byte. */
static inline struct rt_excerpt rt_excerpt_at(const struct retread_block *block, int64_t distance)
{
    struct rt_excerpt excerpt = { 0 };
    uint64_t offset = block->offset + distance, size;
    struct retread_section *file;
    const uint8_t *bytes;

    if (retread_binary_section(retread_block_binary(block), &file, NULL) ||
        retread_section_map(file, &bytes, &size, NULL))
        return excerpt;
    if (offset < size)
        memcpy(excerpt.code, bytes + offset, RT_MIN(sizeof excerpt.code, size - offset));
    retread_section_unmap(file, NULL);
    return excerpt;
}

#endif
