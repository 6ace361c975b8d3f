/* Self, total and calls without call paths: the memory depends on the number of functions alone. */
#include "callstack/portions.h"
#include "callstack/runs.h"
#include "views/profile/sites.h"

/* One function in one stack. */
struct tally {
    uint64_t self, total, calls;
    uint32_t open; /* frames; only the outermost adds to the total */
    bool in_use;
};

struct stack_state {
    uint64_t weight;
    RT_ARRAY(struct tally) tallies; /* by function */
    RT_ARRAY(uint32_t) functions;   /* those in use */
    struct stack_state *next_spare;
};

struct collector {
    struct rt_walker *walker;
    struct rt_sites sites;
    struct stack_state *spare;
    bool by_time;
};

static struct tally *add_tally(struct collector *collector, struct stack_state *stack, uint32_t function)
{
    if (!rt_walker_has(collector->walker, RT_EXTEND(&stack->tallies, (size_t)function + 1) &&
                                              RT_PUSH(&stack->functions, function)))
        return NULL;
    stack->tallies.items[function].in_use = true;
    return &stack->tallies.items[function];
}

/* NULL when memory runs out. */
RT_INLINE struct tally *tally_of(struct collector *collector, struct stack_state *stack, uint32_t function)
{
    bool in_use = function < stack->tallies.count && stack->tallies.items[function].in_use;
    return RT_LIKELY(in_use) ? &stack->tallies.items[function] : add_tally(collector, stack, function);
}

static struct stack_state *begin_stack(struct collector *collector, struct rt_thread *thread)
{
    struct stack_state *stack = collector->spare ?: calloc(1, sizeof *stack);
    if (rt_walker_has(collector->walker, stack))
        collector->spare = stack->next_spare;
    return thread->notes = stack;
}

RT_INLINE void enter(void *context, struct rt_thread *thread, struct rt_frame *frame, uint64_t offset)
{
    struct stack_state *stack = thread->notes ?: begin_stack(context, thread);
    struct tally *tally = stack ? tally_of(context, stack, frame->function) : NULL;

    (void)offset;
    if (!tally)
        return;
    tally->calls += rt_frame_is_call(frame);
    tally->open++;
    frame->notes[0] = stack->weight;
    if (frame->flags & RT_FRAME_OUTER)
        tally->total = stack->weight;
}

RT_INLINE void leave(void *context, struct rt_thread *thread, struct rt_frame *frame)
{
    struct stack_state *stack = thread->notes;

    (void)context;
    if (thread->walker->failure)
        return;
    struct tally *tally = &stack->tallies.items[frame->function];
    tally->total += --tally->open ? 0 : stack->weight - frame->notes[0];
}

/* For code that has no frame of its own. */
static inline void charge(struct collector *collector, struct stack_state *stack, uint32_t function,
                          uint64_t weight)
{
    struct tally *tally = tally_of(collector, stack, function);
    if (tally) {
        tally->self += weight;
        tally->total += tally->open ? 0 : weight;
    }
}

static void charge_pieces(struct collector *collector, struct stack_state *stack,
                          const struct retread_block *block, struct rt_portions portions)
{
    struct rt_piece pieces[RETREAD_BLOCK_MAX_INSTRUCTIONS];
    size_t count = rt_block_pieces(&collector->sites, block, pieces);

    rt_walker_has(collector->walker, count);
    for (size_t i = 0; i < count; i++)
        charge(collector, stack, pieces[i].function, rt_take_portion(&portions, pieces[i].instructions));
}

RT_INLINE void run(void *context, struct rt_thread *thread, const struct rt_run *run)
{
    struct collector *collector = context;
    struct stack_state *stack = thread->notes;
    const struct rt_frame *top = rt_top(thread);
    uint64_t weight = collector->by_time ? run->time : run->instructions;

    stack->weight += weight;
    if (RT_UNLIKELY(run->straddles))
        charge_pieces(collector, stack, run->blocks[0], rt_portions_of(thread, run, collector->by_time));
    else if (run->function == top->function)
        stack->tallies.items[run->function].self += weight;
    else
        charge(collector, stack, run->function, weight);
}

static void end_stack(void *context, struct rt_thread *thread)
{
    struct collector *collector = context;
    struct stack_state *stack = RT_TAKE(thread->notes);

    if (!stack)
        return;
    RT_EACH (function, &stack->functions) {
        struct rt_sites *sites = &collector->sites;
        struct tally *tally = &stack->tallies.items[*function];
        uint32_t site = rt_site_of_function(sites, *function);
        if (rt_walker_has(collector->walker, site)) {
            struct retread_profile_row *row = &sites->profile->rows.items[sites->by_id.items[site].row];
            row->self += tally->self;
            row->total += tally->total;
            row->calls += tally->calls;
        }
        *tally = (struct tally){ 0 };
    }
    stack->weight = stack->functions.count = 0;
    stack->next_spare = collector->spare;
    collector->spare = stack;
}

static void walk_chunk(struct rt_thread *thread, const struct rt_chunk *chunk)
{
    static const struct rt_observer inlined = { enter, leave, run };
    rt_walk_chunk(thread, chunk, &inlined);
}

enum retread_status rt_profile_add_totals(struct retread_profile *profile, struct rt_walker *walker,
                                          struct retread_error *error)
{
    static const struct rt_observer observer = { enter, leave, run, end_stack, .walk_chunk = walk_chunk };
    struct collector collector = { walker,
                                   { profile, &walker->block_infos.functions },
                                   .by_time = profile->options.weight == RETREAD_WEIGHT_TIME };
    enum retread_status status = rt_walker_run(walker, &observer, &collector, collector.by_time, error);

    for (struct stack_state *stack; (stack = collector.spare);) {
        collector.spare = stack->next_spare;
        RT_RELEASE(&stack->tallies);
        RT_RELEASE(&stack->functions);
        free(stack);
    }
    rt_sites_release(&collector.sites);
    return status;
}
