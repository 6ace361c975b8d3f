/* Self, total and calls without call paths: the memory depends on the number of functions alone. */
#include "analysis/sites.h"
#include "analysis/walker.h"

enum { ROW, WEIGHT_BEFORE };

/* One row in one era. */
struct tally {
    uint64_t self, total, calls;
    uint32_t open; /* frames; only the outermost adds to the total */
    bool in_use;
};

struct era {
    uint64_t weight;
    RT_ARRAY(struct tally) tallies; /* by row */
    RT_ARRAY(uint32_t) rows;        /* those in use */
    struct era *next_spare;
};

struct collector {
    struct rt_walker *walker;
    struct rt_sites sites;
    RT_ARRAY(uint32_t) rows; /* by function: its row + 1, or 0 */
    struct era *spare;
    bool by_time;
};

static __attribute__((noinline)) struct tally *add_tally(struct collector *collector, struct era *era,
                                                         uint32_t function)
{
    uint32_t site = rt_site_of_function(&collector->sites, function);
    uint32_t row = site ? collector->sites.by_id.items[site].row : 0;

    if (!rt_walker_has(collector->walker, site && RT_EXTEND(&collector->rows, (size_t)function + 1) &&
                                              RT_EXTEND(&era->tallies, (size_t)row + 1) &&
                                              (era->tallies.items[row].in_use || RT_PUSH(&era->rows, row))))
        return NULL;
    collector->rows.items[function] = row + 1;
    era->tallies.items[row].in_use = true;
    return &era->tallies.items[row];
}

/* NULL when memory runs out. */
RT_INLINE struct tally *tally_of(struct collector *collector, struct era *era, uint32_t function)
{
    size_t row = function < collector->rows.count ? collector->rows.items[function] - (size_t)1 : SIZE_MAX;
    if (RT_LIKELY(row < era->tallies.count && era->tallies.items[row].in_use))
        return &era->tallies.items[row];
    return add_tally(collector, era, function);
}

static struct era *begin_era(struct collector *collector, struct rt_thread *thread)
{
    struct era *era = collector->spare ?: calloc(1, sizeof *era);
    if (rt_walker_has(collector->walker, era))
        collector->spare = era->next_spare;
    return thread->notes = era;
}

static void enter(void *context, struct rt_thread *thread, struct rt_frame *frame, uint64_t offset)
{
    struct era *era = thread->notes ?: begin_era(context, thread);
    struct tally *tally = era ? tally_of(context, era, frame->function) : NULL;

    (void)offset;
    if (!tally)
        return;
    tally->calls += rt_frame_is_call(frame);
    tally->open++;
    frame->notes[ROW] = tally - era->tallies.items;
    frame->notes[WEIGHT_BEFORE] = era->weight;
    if (frame->flags & RT_FRAME_OUTER)
        tally->total = era->weight;
}

static void leave(void *context, struct rt_thread *thread, struct rt_frame *frame)
{
    struct era *era = thread->notes;

    (void)context;
    if (thread->walker->failure)
        return;
    struct tally *tally = &era->tallies.items[frame->notes[ROW]];
    tally->total += --tally->open ? 0 : era->weight - frame->notes[WEIGHT_BEFORE];
}

/* For code that has no frame of its own. */
static void charge(struct collector *collector, struct era *era, uint32_t function, uint64_t weight)
{
    struct tally *tally = tally_of(collector, era, function);
    if (tally) {
        tally->self += weight;
        tally->total += tally->open ? 0 : weight;
    }
}

static void charge_pieces(struct collector *collector, struct era *era, const struct rt_run *run, uint64_t weight)
{
    struct rt_piece pieces[RETREAD_BLOCK_MAX_INSTRUCTIONS];
    size_t count = rt_block_pieces(&collector->sites, run->blocks[0], pieces);
    uint64_t instructions = run->instructions;

    rt_walker_has(collector->walker, count);
    for (size_t i = 0; i < count; i++)
        charge(collector, era, pieces[i].function, rt_take_share(&weight, &instructions, pieces[i].instructions));
}

static void run(void *context, struct rt_thread *thread, const struct rt_run *run)
{
    struct collector *collector = context;
    struct era *era = thread->notes;
    const struct rt_frame *top = rt_top(thread);
    uint64_t weight = collector->by_time ? run->time : run->instructions;

    era->weight += weight;
    if (RT_UNLIKELY(run->straddles))
        charge_pieces(collector, era, run, weight);
    else if (run->function == top->function)
        era->tallies.items[top->notes[ROW]].self += weight;
    else
        charge(collector, era, run->function, weight);
}

static void end_era(void *context, struct rt_thread *thread)
{
    struct collector *collector = context;
    struct era *era = RT_TAKE(thread->notes);

    if (!era)
        return;
    RT_EACH (index, &era->rows) {
        struct retread_profile_row *row = &collector->sites.profile->rows.items[*index];
        struct tally *tally = &era->tallies.items[*index];
        row->self += tally->self;
        row->total += tally->total;
        row->calls += tally->calls;
        *tally = (struct tally){ 0 };
    }
    era->weight = era->rows.count = 0;
    era->next_spare = collector->spare;
    collector->spare = era;
}

enum retread_status rt_profile_add_totals(struct retread_profile *profile, struct rt_walker *walker,
                                          struct retread_error *error)
{
    static const struct rt_observer observer = { enter, leave, run, end_era };
    struct collector collector = { walker, { profile, &walker->facts.functions },
                                   .by_time = profile->options.weight == RETREAD_WEIGHT_TIME };
    enum retread_status status = rt_walker_run(walker, &observer, &collector, collector.by_time, error);

    for (struct era *era; (era = collector.spare);) {
        collector.spare = era->next_spare;
        RT_RELEASE(&era->tallies);
        RT_RELEASE(&era->rows);
        free(era);
    }
    RT_RELEASE(&collector.rows);
    rt_sites_release(&collector.sites);
    return status;
}
