/* For outputs of millions of rows, which printf is too slow for: text is escaped once, and then copied. */
#ifndef RT_BASE_PIECES_H
#define RT_BASE_PIECES_H

#include "base/writer.h"

#include <stdbool.h>
#include <stdio.h>

typedef void rt_escape(FILE *stream, const char *text);

/* What `escape` writes, to be freed. NULL when memory runs out. */
char *rt_escaped(rt_escape *escape, const char *text);

/* Gathers small pieces into large writes. Set `stream`, zero the rest, and end with rt_pieces_finish(). */
struct rt_pieces {
    FILE *stream;
    char *start, *next, *end;
};

char *rt_pieces_make_room(struct rt_pieces *pieces, size_t size);

/* Where `size` bytes may be put; then set `next` to their end. NULL when memory runs out. */
static inline char *rt_pieces_room(struct rt_pieces *pieces, size_t size)
{
    return RT_LIKELY((size_t)(pieces->end - pieces->next) > size) ? pieces->next
                                                                  : rt_pieces_make_room(pieces, size);
}

void rt_pieces_finish(struct rt_pieces *pieces);

#endif
