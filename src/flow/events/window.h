/* The part of a trace that is in memory, and the place in it where packets are being read. */
#ifndef RT_FLOW_EVENTS_WINDOW_H
#define RT_FLOW_EVENTS_WINDOW_H

#include "packet/packet.h"

enum {
    RT_WINDOW_LOOKAHEAD = 4096, /* an erratum's workaround looks this far past its packet, and no further */
    RT_WINDOW_SLACK = 128,      /* readable bytes after a buffer's capacity, for the vector parser */
    RT_WINDOW_LEAST = 4 * RT_WINDOW_LOOKAHEAD,
};

/* Offsets count from the start of the trace. For one that is all in memory, see rt_window_of(). */
struct rt_window {
    const uint8_t *bytes;
    uint64_t start, end; /* of `bytes` */
    uint64_t total;
    uint64_t position;
    uint64_t limit;    /* packets that start before this need no rt_window_advance() */
    uint64_t boundary; /* no packet goes past this: the next PSB, or `end` */
    /* Whether a PSB cuts off a packet that runs into it, so that damage cannot hide one. */
    bool psb_cuts_packets;

    bool (*read)(void *context, uint64_t offset, uint8_t *bytes, size_t size);
    void *context;
    uint8_t *buffer;
    size_t capacity;
    uint64_t wanted_end; /* reading past this is seldom needed, so it is done in small pieces */
    bool failed;         /* a read did; the trace then seems to end */
};

static inline struct rt_window rt_window_of(const uint8_t *bytes, size_t size)
{
    return (struct rt_window){ .bytes = bytes, .end = size, .total = size };
}

static inline const uint8_t *rt_window_at(const struct rt_window *window, uint64_t offset)
{
    return window->bytes + (offset - window->start);
}

/* Brings the position into the window, with its lookahead, and moves `limit` past it unless the trace ends.
 */
void rt_window_advance(struct rt_window *window);

static inline void rt_window_seek(struct rt_window *window, uint64_t position)
{
    window->position = position;
    window->limit = 0;
}

/* Moves to the first PSB from the position up to `before`. Else moves there, or to the end, and gives false.
 */
bool rt_window_find_psb(struct rt_window *window, uint64_t before);

#endif
