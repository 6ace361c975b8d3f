#include "base/pieces.h"

enum { USUAL_CAPACITY = 1 << 16 };

char *rt_escaped(rt_escape *escape, const char *text)
{
    RT_AUTO_FREE char *escaped = NULL;
    size_t size;
    FILE *stream = open_memstream(&escaped, &size);

    if (!stream)
        return NULL;
    escape(stream, text);
    bool failed = ferror(stream);
    return fclose(stream) || failed ? NULL : RT_TAKE(escaped);
}

static void flush(struct rt_pieces *pieces)
{
    if (pieces->next != pieces->start)
        fwrite(pieces->start, 1, pieces->next - pieces->start, pieces->stream);
    pieces->next = pieces->start;
}

char *rt_pieces_make_room(struct rt_pieces *pieces, size_t size)
{
    flush(pieces);
    if ((size_t)(pieces->end - pieces->start) <= size) {
        char *larger = realloc(pieces->start, size + USUAL_CAPACITY);
        if (!larger)
            return NULL;
        *pieces = (struct rt_pieces){ pieces->stream, larger, larger, larger + size + USUAL_CAPACITY };
    }
    return pieces->next;
}

void rt_pieces_finish(struct rt_pieces *pieces)
{
    flush(pieces);
    free(pieces->start);
    *pieces = (struct rt_pieces){ pieces->stream };
}
