/* Adds a pass over call stacks to a profile. Each worker sums up its own batches, and the sums are added at
 * the end. */
#ifndef RT_VIEWS_PROFILE_COLLECTOR_H
#define RT_VIEWS_PROFILE_COLLECTOR_H

#include "callstack/block_weights.h"
#include "callstack/pass.h"
#include "views/profile/sites.h"

/* One function's, in a profile without paths. */
struct rt_function_tally {
    uint64_t self, total, calls;
    uint32_t open; /* frames; only the outermost adds to the total */
    bool is_seen;
};

/* Where a block's pieces are. */
struct rt_piece_range {
    uint32_t first, count;
};

enum { RT_KNOWN_EDGE_BITS = 15, RT_KNOWN_CHILD_BITS = 15 };

/* Entries of two caches, which save a call the search for its site and its edge or node. */
struct rt_known_edge {
    uint64_t from, to;
    uint32_t edge;
};

struct rt_known_child {
    uint64_t parent_and_function;
    uint32_t node, site;
};

/* One worker's sums. */
struct rt_profile_part {
    _Alignas(64) struct rt_sites sites; /* of a profile of its own, which is NULL until it has a batch */
    RT_ARRAY(struct rt_function_tally) tallies; /* by function */
    uint64_t counted_time;                      /* of all spans that the tallies have been given */
    RT_ARRAY(struct rt_piece) pieces;
    RT_ARRAY(struct rt_piece_range) pieces_of_block;
    struct rt_block_weights blocks; /* for a call graph */
    struct rt_known_edge *known_edges;
    struct rt_known_child *known_children;
};

/* Zero it, and set `profile`. */
struct rt_profile_collector {
    struct retread_profile *profile;
    const struct rt_shard_stacks *shard_stacks; /* those of the pass, if it has any */
    struct rt_profile_part *parts;
    size_t part_count;
};

/*
 * Fills in a view for a pass over the flow. That pass `needs_time` if the profile's weight is time. False
 * when memory runs out.
 */
bool rt_profile_collector_open(struct rt_profile_collector *collector, const struct retread_flow *flow,
                               struct rt_view *view);
/* After the pass has succeeded: adds the sums to the profile. */
enum retread_status rt_profile_collector_finish(struct rt_profile_collector *collector,
                                                struct retread_flow *flow, struct retread_error *error);
void rt_profile_collector_release(struct rt_profile_collector *collector);

/* The rest is for the three ways to sum up. Each gives false when memory runs out. */

/* By function and without paths, in memory that depends on the number of functions alone. */
bool rt_profile_replay_totals(struct rt_profile_part *part, struct rt_replay *replay,
                              const struct rt_batch *batch);
bool rt_profile_add_tallies(struct rt_profile_part *part);

bool rt_profile_replay_paths(struct rt_profile_part *part, struct rt_replay *replay,
                             const struct rt_batch *batch);

bool rt_profile_replay_call_graph(struct rt_profile_part *part, struct rt_replay *replay,
                                  const struct rt_batch *batch);

/* Gives the call graph's rows their own instructions. It does nothing for the other two ways. */
bool rt_profile_add_blocks(struct rt_profile_part *part, const struct rt_code *code);

struct rt_piece_range rt_profile_cut_block(struct rt_profile_part *part, const struct retread_block *block);

/* Empty when memory runs out. */
static inline struct rt_piece_range rt_profile_pieces_of(struct rt_profile_part *part,
                                                         const struct rt_code *code, uint32_t exit)
{
    bool is_known = exit / 2 < part->pieces_of_block.count && part->pieces_of_block.items[exit / 2].count;
    return RT_LIKELY(is_known) ? part->pieces_of_block.items[exit / 2]
                               : rt_profile_cut_block(part, rt_block_of_exit(code, exit));
}

/*
 * Goes through a span of code piece by piece. Times are read off the thread's clock, so they do not depend on
 * how fine the pieces are.
 */
RT_INLINE void rt_profile_each_piece(struct rt_profile_part *part, struct rt_replay *replay,
                                     const struct rt_moment *now, const struct rt_span *span, bool by_time,
                                     void (*charge)(struct rt_profile_part *part, struct rt_replay *replay,
                                                    struct rt_open_frame *top, struct rt_piece piece,
                                                    uint64_t weight))
{
    struct rt_code_clock clock = by_time ? rt_span_clock(span) : (struct rt_code_clock){ 0 };
    uint64_t time = now->time - span->time;

    for (struct rt_chunk_place place = span->start; place.position < span->end_position;) {
        uint32_t position = place.position;
        struct rt_piece_range range =
            rt_profile_pieces_of(part, replay->code, rt_chunk_next_block(span->chunk, &place));
        replay->out_of_memory |= !range.count;
        for (uint32_t i = range.first; i < range.first + range.count; i++) {
            struct rt_piece piece = part->pieces.items[i];
            uint64_t start = time;
            time = by_time ? rt_code_time(&clock, position += piece.instructions) : 0;
            charge(part, replay, now->top, piece,
                   by_time              ? time - start
                   : span->instructions ? piece.instructions
                                        : 0);
        }
    }
}

#endif
