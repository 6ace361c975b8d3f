/* For outputs of millions of rows, which printf is too slow for: text is escaped once, and then copied. */
#ifndef RT_BASE_PIECES_H
#define RT_BASE_PIECES_H

#include "base/util.h"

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

/* These write no terminator, and return the end. */
#define RT_PUT_LITERAL(at, literal) ((char *)mempcpy(at, literal, sizeof(literal) - 1))

static inline char *rt_put_hex(char *at, uint64_t value)
{
    char *end = at + (67 - __builtin_clzll(value | 1)) / 4;
    for (char *digit = end; digit > at; value >>= 4)
        *--digit = "0123456789abcdef"[value & 15];
    return end;
}

static inline char *rt_put_decimal(char *at, uint64_t value)
{
    char *end = at + 1;
    for (uint64_t power = 10; end - at < 20 && value >= power; power *= 10)
        end++;
    for (char *digit = end; digit > at; value /= 10)
        *--digit = (char)('0' + value % 10);
    return end;
}

#endif
