/* Follows one thread's stack from shard to shard, and puts the paths of each segment below its true callers.
 */
#include "views/profile/shard_chain.h"

#include "base/error.h"

struct rt_chained_frame {
    uint32_t function; /* a row of the sum, for any of its lines */
    uint32_t node;     /* of the sum: the path to its site */
    bool is_tail, forwards;
    uint64_t return_address;
};

struct chaining {
    struct rt_shard_chain *chain;
    struct retread_profile *sum;
    const struct rt_profile_links *links;
    const uint32_t *rows; /* from the shard's to the sum's */
};

static const uint32_t STAND_IN = RETREAD_NO_PARENT;

static uint32_t function_of(const struct chaining *chaining, const struct rt_linked_frame *frame)
{
    return chaining->rows[chaining->links->rows.items[frame->first_row]];
}

/* A profile's texts are interned. */
static bool is_same_function(const struct retread_profile *sum, uint32_t a, uint32_t b)
{
    if (a == STAND_IN || b == STAND_IN)
        return false;
    const struct retread_profile_row *left = &sum->rows.items[a], *right = &sum->rows.items[b];
    return left->linker_name == right->linker_name && left->build_id == right->build_id &&
           (*left->build_id || left->path == right->path) &&
           sum->details.items[a].qualifier == sum->details.items[b].qualifier;
}

static uint32_t node_of_callers(const struct rt_shard_chain *chain)
{
    return chain->frames.count > 1 ? chain->frames.items[chain->frames.count - 2].node : 0;
}

/* Moves the top frame to the site of `frame`. */
static enum retread_status move_top(const struct chaining *chaining, const struct rt_linked_frame *frame)
{
    struct rt_shard_chain *chain = chaining->chain;
    uint32_t node = node_of_callers(chain);

    for (uint32_t i = 0; i < frame->row_count; i++) {
        uint32_t row = chaining->rows[chaining->links->rows.items[frame->first_row + i]];
        if (row == STAND_IN)
            return RETREAD_ERR_MISMATCH;
        if (!(node = rt_paths_child(&chaining->sum->paths, node, row)))
            return RETREAD_ERR_MEMORY;
    }
    chain->frames.items[chain->frames.count - 1].node = node;
    return RETREAD_OK;
}

/* The index of the frame that the next return ends, along with its tail calls. */
static size_t callee_of(const struct rt_shard_chain *chain)
{
    size_t index = chain->frames.count - 1;

    while (index && chain->frames.items[index].is_tail)
        index--;
    return index;
}

/* What tail_call() of the rules does for a jump to a function's entry. */
static bool tail_call(const struct chaining *chaining, uint32_t function, bool binds)
{
    __auto_type frames = &chaining->chain->frames;
    size_t top = frames->count - 1, callee = callee_of(chaining->chain), same = top;

    while (same > callee && !is_same_function(chaining->sum, frames->items[same].function, function))
        same--;
    if (same == callee && !frames->items[top].forwards && top - callee < RT_LONGEST_TAIL_CHAIN)
        return RT_PUSH(
            frames, (struct rt_chained_frame){ function, 0, true, binds, frames->items[top].return_address });
    frames->count = (same == callee ? top : same) + 1;
    frames->items[frames->count - 1].function = function;
    frames->items[frames->count - 1].forwards = binds;
    return true;
}

/* Gives the node of the sum for which the segment's stand-in stands. */
static enum retread_status follow_segment(const struct chaining *chaining,
                                          const struct rt_linked_segment *segment, uint32_t *callers)
{
    __auto_type frames = &chaining->chain->frames;
    const struct rt_chained_frame *top = frames->count ? &frames->items[frames->count - 1] : NULL;
    bool is_last = segment + 1 == chaining->links->segments.items + chaining->links->segments.count;

    if (!top ||
        is_same_function(chaining->sum, top->function, function_of(chaining, &segment->base)) ==
            segment->is_in_part ||
        is_last != (segment->end >= RT_SEGMENT_ENDS_STACK))
        return RETREAD_ERR_MISMATCH;
    *callers = segment->is_in_part ? top->node : node_of_callers(chaining->chain);
    if (!segment->is_in_part)
        RT_TRY(move_top(chaining, &segment->base));
    if (segment->end == RT_SEGMENT_RETURNS) {
        if (top->return_address && top->return_address != segment->base.return_address)
            return RETREAD_ERR_MISMATCH;
        frames->count = callee_of(chaining->chain);
    } else if (!is_last && segment->end != RT_SEGMENT_LEAVES_PART) {
        uint32_t function = function_of(chaining, &segment[1].base);
        if (is_same_function(chaining->sum, top->function, function))
            return RETREAD_ERR_MISMATCH;
        if (!tail_call(chaining, function, segment->end == RT_SEGMENT_JUMPS_TO_BIND))
            return RETREAD_ERR_MEMORY;
    }
    return RETREAD_OK;
}

static enum retread_status add_last_frames(const struct chaining *chaining)
{
    const struct rt_profile_links *links = chaining->links;

    if (links->has_last_frames &&
        !(links->segments.count &&
          links->segments.items[links->segments.count - 1].end == RT_SEGMENT_GOES_ON))
        chaining->chain->frames.count = 0;
    RT_EACH (frame, &links->last_frames) {
        if (!RT_PUSH(&chaining->chain->frames,
                     (struct rt_chained_frame){ function_of(chaining, frame), 0, frame->is_tail,
                                                frame->forwards, frame->return_address }))
            return RETREAD_ERR_MEMORY;
        RT_TRY(move_top(chaining, frame));
    }
    return RETREAD_OK;
}

enum retread_status rt_shard_chain_add(struct rt_shard_chain *chain, struct retread_profile *sum,
                                       struct retread_profile *shard)
{
    RT_AUTO_FREE uint32_t *rows = calloc(shard->rows.count + 1, sizeof *rows);
    RT_AUTO_FREE uint32_t *callers =
        calloc(shard->rows.count + 1, sizeof *callers); /* by the row of a stand-in */
    RT_AUTO_FREE uint32_t *places = calloc(shard->paths.nodes.count, sizeof *places);
    struct chaining chaining = { chain, sum, shard->links, rows };

    if (!rows || !callers || !places)
        return RETREAD_ERR_MEMORY;
    RT_EACH (segment, &shard->links->segments)
        rows[segment->stand_in] = STAND_IN;
    if (!rt_profile_add_rows(sum, shard, rows))
        return RETREAD_ERR_MEMORY;
    RT_EACH (segment, &shard->links->segments)
        RT_TRY(follow_segment(&chaining, segment, &callers[segment->stand_in]));
    RT_TRY(add_last_frames(&chaining));

    for (size_t i = 1; i < shard->paths.nodes.count; i++) {
        struct rt_path *node = &shard->paths.nodes.items[i];
        if (rows[node->row] != STAND_IN)
            continue;
        if (node->parent || node->self || node->calls)
            return RETREAD_ERR_MISMATCH;
        node->parent = RETREAD_NO_PARENT;
        places[i] = callers[node->row];
    }
    return rt_paths_add(&sum->paths, &shard->paths, places, rows, 0) ? RETREAD_OK : RETREAD_ERR_MEMORY;
}
