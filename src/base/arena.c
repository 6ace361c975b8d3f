#include "base/arena.h"

#include "base/util.h"

enum { SMALLEST_CHUNK = 1024, LARGEST_CHUNK = 1 << 20 };

struct rt_arena_chunk {
    struct rt_arena_chunk *previous;
    char bytes[];
};

void *rt_arena_alloc(struct rt_arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size = (size + 7) & ~(size_t)7;
    if (size > arena->left || !arena->chunks) {
        size_t room = RT_MAX(size, RT_MIN(arena->total + SMALLEST_CHUNK, (size_t)LARGEST_CHUNK));
        struct rt_arena_chunk *chunk = calloc(1, sizeof *chunk + room);
        if (!chunk)
            return NULL;
        chunk->previous = arena->chunks;
        *arena = (struct rt_arena){ chunk, chunk->bytes, room, arena->total + room };
    }
    arena->next += size;
    arena->left -= size;
    return arena->next - size;
}

char *rt_arena_text(struct rt_arena *arena, const char *text, size_t length)
{
    char *copy = rt_arena_alloc(arena, length + 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

void rt_arena_release(struct rt_arena *arena)
{
    while (arena->chunks) {
        struct rt_arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->previous;
        free(chunk);
    }
    *arena = (struct rt_arena){ 0 };
}
