/* Call paths, down to lines and inlined functions. A stack has its own tree until its callers are known. */
#include "callstack/portions.h"
#include "views/profile/sites.h"

/* What a frame's notes hold. */
struct place {
    uint32_t base; /* the node that the frame's sites hang from */
    uint32_t site; /* where it last ran */
    uint32_t node; /* that site's */
};

_Static_assert(sizeof(struct place) <= sizeof((struct rt_frame *)0)->notes, "a place fits in a frame");

/* Each outer frame puts a new root above the one before, which becomes its callee. */
struct old_root {
    uint32_t node, call_site;
};

struct stack_state {
    struct rt_paths paths;
    uint32_t root;
    RT_ARRAY(struct old_root) old_roots;
};

struct piece_range {
    uint32_t first, count;
};

struct collector {
    struct rt_walker *walker;
    struct rt_sites sites;
    RT_ARRAY(struct rt_piece) pieces;
    RT_ARRAY(struct piece_range) pieces_of_block;
    bool by_time, fine;
};

static struct place place_of(const struct rt_frame *frame)
{
    struct place place;
    memcpy(&place, frame->notes, sizeof place);
    return place;
}

/* The root when memory runs out. */
static uint32_t descend(struct collector *collector, struct rt_paths *paths, uint32_t node, uint32_t site)
{
    node = site ? rt_site_path(&collector->sites, site, paths, node) : 0;
    rt_walker_has(collector->walker, node);
    return node;
}

static void move_to(struct collector *collector, struct stack_state *stack, struct rt_frame *frame,
                    uint32_t base, uint32_t site)
{
    struct place place = { base, site, descend(collector, &stack->paths, base, site) };
    memcpy(frame->notes, &place, sizeof place);
}

static bool begin_stack(struct rt_thread *thread)
{
    struct stack_state *stack = thread->notes = calloc(1, sizeof *stack);
    return stack && rt_paths_add_root(&stack->paths, &stack->root);
}

static bool raise_root(struct stack_state *stack, uint32_t call_site)
{
    return RT_PUSH(&stack->old_roots, (struct old_root){ stack->root, call_site }) &&
           rt_paths_add_root(&stack->paths, &stack->root);
}

static void enter(void *context, struct rt_thread *thread, struct rt_frame *frame, uint64_t offset)
{
    struct collector *collector = context;
    struct rt_sites *sites = &collector->sites;

    if (collector->walker->failure || !rt_walker_has(collector->walker, thread->notes || begin_stack(thread)))
        return;
    struct stack_state *stack = thread->notes;
    uint32_t site = frame->flags & RETREAD_FRAME_RESUMED && place_of(frame).site ? place_of(frame).site
                    : collector->fine ? rt_site_at(sites, frame->function, offset)
                                      : rt_site_of_function(sites, frame->function);
    if (!rt_walker_has(collector->walker,
                       site && (!(frame->flags & RT_FRAME_OUTER) || raise_root(stack, site))))
        return;
    move_to(collector, stack, frame, rt_depth(thread) > 1 ? place_of(frame - 1).node : stack->root, site);

    /* The call is the function's, not that of one that was inlined at its start. */
    uint32_t node = place_of(frame).node;
    for (; node && sites->by_id.items[site].outer; site = sites->by_id.items[site].outer)
        node = stack->paths.nodes.items[node].parent;
    stack->paths.nodes.items[node].calls += rt_frame_is_call(frame);
}

static void charge(struct collector *collector, struct rt_thread *thread, const struct rt_piece *piece,
                   uint64_t weight)
{
    struct stack_state *stack = thread->notes;
    struct rt_frame *top = rt_top(thread);
    struct place place = place_of(top);

    if (piece->function != top->function) {
        place.node = descend(collector, &stack->paths, place.node, piece->site);
    } else if (piece->site != place.site) {
        move_to(collector, stack, top, place.base, piece->site);
        place = place_of(top);
    }
    stack->paths.nodes.items[place.node].self += weight;
}

/* Empty when memory runs out. */
static struct piece_range pieces_of(struct collector *collector, const struct retread_block *block)
{
    if (!RT_EXTEND(&collector->pieces_of_block, (size_t)block->id + 1))
        return (struct piece_range){ 0 };

    struct piece_range *range = &collector->pieces_of_block.items[block->id];
    if (!range->count &&
        RT_RESERVE(&collector->pieces, collector->pieces.count + RETREAD_BLOCK_MAX_INSTRUCTIONS)) {
        range->first = collector->pieces.count;
        range->count = rt_block_pieces(&collector->sites, block, collector->pieces.items + range->first);
        collector->pieces.count += range->count;
    }
    return *range;
}

static void run(void *context, struct rt_thread *thread, const struct rt_run *run)
{
    struct collector *collector = context;
    const struct rt_frame *top = rt_top(thread);
    uint64_t weight = collector->by_time ? run->time : run->instructions;
    struct rt_portions portions = rt_portions_of(thread, run, collector->by_time);

    if (!run->count || (!collector->fine && !run->straddles)) {
        uint32_t site = run->function == top->function
                            ? place_of(top).site
                            : rt_site_of_function(&collector->sites, run->function);
        charge(collector, thread, &(struct rt_piece){ site, run->function }, weight);
        return;
    }
    for (size_t i = 0; i < run->count; i++) {
        struct piece_range range = pieces_of(collector, run->blocks[i]);
        if (!rt_walker_has(collector->walker, range.count))
            return;
        const struct rt_piece *piece = &collector->pieces.items[range.first];
        for (; range.count--; piece++)
            charge(collector, thread, piece, rt_take_portion(&portions, piece->instructions));
    }
}

static bool add_stack(struct collector *collector, const struct stack_state *stack)
{
    struct rt_paths *paths = &collector->sites.profile->paths;
    RT_AUTO_FREE uint32_t *places = calloc(stack->paths.nodes.count, sizeof *places);
    uint32_t node = 0;

    if (!places)
        return false;
    for (size_t i = stack->old_roots.count; i--;) {
        node = descend(collector, paths, node, stack->old_roots.items[i].call_site);
        places[stack->old_roots.items[i].node] = node;
    }
    if (collector->sites.profile->options.by == RETREAD_BY_MODULE) {
        /* An old root's child in the module of its new caller is that same node. */
        RT_EACH (path, &stack->paths.nodes) {
            const struct rt_path *parent =
                path->depth == 1 ? &paths->nodes.items[places[path->parent]] : NULL;
            if (parent && parent->depth && parent->row == path->row) {
                places[path - stack->paths.nodes.items] = places[path->parent];
                path->parent = RETREAD_NO_PARENT;
            }
        }
    }
    return rt_paths_add(paths, &stack->paths, places, NULL, 0);
}

static void end_stack(void *context, struct rt_thread *thread)
{
    struct collector *collector = context;
    RT_AUTO_FREE struct stack_state *stack = RT_TAKE(thread->notes);

    if (!stack)
        return;
    if (!collector->walker->failure)
        rt_walker_has(collector->walker, add_stack(collector, stack));
    rt_paths_release(&stack->paths);
    RT_RELEASE(&stack->old_roots);
}

enum retread_status rt_profile_add_paths(struct retread_profile *profile, struct rt_walker *walker,
                                         struct retread_error *error)
{
    static const struct rt_observer observer = { .enter = enter, .run = run, .end_stack = end_stack };
    struct collector collector = { walker,
                                   { profile, &walker->block_infos.functions },
                                   .by_time = profile->options.weight == RETREAD_WEIGHT_TIME,
                                   .fine = rt_profile_is_fine(profile) };
    enum retread_status status = rt_walker_run(walker, &observer, &collector, collector.by_time, error);

    RT_RELEASE(&collector.pieces);
    RT_RELEASE(&collector.pieces_of_block);
    rt_sites_release(&collector.sites);
    return status;
}
