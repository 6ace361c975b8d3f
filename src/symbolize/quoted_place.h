/* Finds the function, the inlined calls and the source line of an instruction, and spells them. */
#ifndef RT_SYMBOLIZE_QUOTED_PLACE_H
#define RT_SYMBOLIZE_QUOTED_PLACE_H

#include "base/writer.h"
#include "symbolize/functions.h"
#include "symbolize/source_files.h"

#include <retread/quoted_place.h>

/* It owns the text of the places that it has found. A zeroed one is empty. */
struct rt_places {
    struct rt_functions functions;
    struct rt_source_files sources;
};

/* Without a binary, `offset` is an address. False when memory runs out. */
bool rt_place_find(struct rt_places *places, struct retread_binary *binary, uint64_t offset,
                   struct retread_quoted_place *place);
void rt_places_release(struct rt_places *places);

static inline uint64_t rt_last_instruction(const struct retread_block *block)
{
    return block->offset + block->size - block->lengths[block->instructions - 1];
}

/* "parse (server.c:12)"; without a line, "parse (server+0x1139)". An inlined function is named first. */
void rt_write_quoted_place(struct rt_writer *writer, const struct retread_quoted_place *place);
/* The place's line of source, indented, as a line of its own. Nothing if it is not known. */
void rt_write_quoted_line(struct rt_writer *writer, int indent, const struct retread_quoted_place *place);
/* The place as keys of the open object. */
void rt_json_place(struct rt_writer *writer, const struct retread_quoted_place *place);

#endif
