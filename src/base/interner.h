/* Gives each distinct string of bytes a dense id, from 0, and a lasting copy. A zeroed one is empty. */
#ifndef RT_BASE_INTERNER_H
#define RT_BASE_INTERNER_H

#include "base/arena.h"
#include "base/array.h"
#include "base/map.h"

struct rt_interner {
    RT_ARRAY(struct rt_interned {
        const char *bytes; /* terminated */
        size_t size;
    })
    keys;
    struct rt_map ids; /* by hash, to an id + 1 */
    struct rt_arena arena;
};

/* False when memory runs out. */
bool rt_intern(struct rt_interner *interner, const void *key, size_t size, uint32_t *id);
/* The one copy of the text, or NULL when memory runs out. */
const char *rt_intern_text(struct rt_interner *interner, const char *text, size_t length);
void rt_interner_release(struct rt_interner *interner);

#endif
