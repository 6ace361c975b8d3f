/* The blocks that the process ran in a short range of positions, each with its call stack. */
#ifndef RT_VIEWS_REPLAY_WINDOW_H
#define RT_VIEWS_REPLAY_WINDOW_H

#include "views/replay/execution.h"

enum { RT_WINDOW_INSTRUCTIONS = 1 << 18 };

/* Stacks share their outer parts. One is known by the index of its innermost node; 0 is the empty one. */
struct rt_caller_node {
    struct rt_caller caller;
    uint32_t outer;
};

struct rt_window_block {
    const struct retread_block *block;
    uint64_t address, position;
    uint32_t stack, thread;
    uint8_t exit; /* enum rt_exit */
};

/* What `record --values` has kept. It holds at the thread's next instruction, if that is at `address`. */
struct rt_window_value {
    uint64_t position, address, value;
    uint32_t thread, number;
};

struct rt_block_window {
    struct rt_position_range range; /* the first and the last block may reach beyond it */
    RT_ARRAY(struct rt_window_block) blocks;
    RT_ARRAY(struct rt_caller_node) nodes;
    RT_ARRAY(struct rt_window_value) values;
};

/* The window that holds a position. It lasts until the next call. */
enum retread_status rt_block_window_at(struct rt_execution *execution, uint64_t position,
                                       const struct rt_block_window **window, struct retread_error *error);
void rt_block_window_destroy(struct rt_block_window *window);

/* How many of its blocks end at or before the position. */
size_t rt_blocks_before(const struct rt_block_window *window, uint64_t position);

#endif
