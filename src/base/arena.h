/* Memory for many small things that die together. A zeroed arena is empty. */
#ifndef RT_BASE_ARENA_H
#define RT_BASE_ARENA_H

#include <stddef.h>

struct rt_arena {
    struct rt_arena_chunk *chunks;
    char *next;
    size_t left, total;
};

/* Zeroed and aligned to 8 bytes. NULL when memory runs out. */
void *rt_arena_alloc(struct rt_arena *arena, size_t size);
/* A terminated copy of `length` bytes. */
char *rt_arena_text(struct rt_arena *arena, const char *text, size_t length);
void rt_arena_release(struct rt_arena *arena);

#endif
