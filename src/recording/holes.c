/*
 * Each CPU has its own trace buffer, so a thread can have trace on one CPU before and after a turn on another
 * whose trace was overwritten or lost. The switch records show such turns. Each becomes an empty stretch that
 * belongs to the thread, in the stream and at the time at which its trace is missing.
 */
#include "base/search.h"
#include "recording/scan.h"
#include "recording/segments.h"

/* A time for which a CPU has no trace. */
struct untraced_span {
    uint64_t from, until;
    size_t stretch; /* the index at which its holes go */
    struct retread_stretch place;
    bool is_loss;       /* and not a part of a ring that was overwritten */
    bool starts_at_psb; /* tracing starts with the first byte after it, as when a ring has not yet wrapped */
};

struct cpu {
    size_t first_span, span_count;
    size_t open_run; /* an index plus 1 */
    bool has_switched;
};

struct run {
    uint64_t from, until;
    int32_t pid, tid, cpu;
};

struct hole {
    size_t stretch;
    uint64_t time;
    int32_t pid, tid;
    bool is_loss;
    struct retread_stretch place; /* its stream, CPU and offset */
};

struct search {
    struct rt_scan *scan;
    struct retread_recording *recording;
    RT_ARRAY(struct untraced_span) spans;
    RT_ARRAY(struct cpu) cpus; /* by number */
    RT_ARRAY(struct run) runs;
    RT_ARRAY(struct hole) holes;
    struct rt_map state_of_tid; /* the CPU of its latest trace plus 1, and IN_HOLE */
};

#define IN_HOLE (1ULL << 32)

static uint64_t time_of(const struct search *search, uint64_t tsc)
{
    return retread_time_of_tsc(&search->recording->processor, tsc);
}

/* A snapshot holds all trace up to the moment at which it was copied. Before a loss, the last packet tells.
 */
static uint64_t end_of(const struct search *search, size_t index, uint64_t first_tsc)
{
    const struct retread_recording *recording = search->recording;
    const struct rt_stretch *stretch = &recording->stretches.items[index];

    if (stretch->public.start == RETREAD_STRETCH_SNAPSHOT && stretch->last_reference >= first_tsc)
        return stretch->last_reference;
    struct rt_timed_psb last = rt_timed_psb_previous(recording, index, stretch->public.size);
    if (!last.exists)
        return first_tsc;
    return rt_segment_final_clock(recording, index, last.offset, rt_segment_time_at(recording, index, last))
        .coarse;
}

/* For the stretches from `first` to `end`, which are those of one CPU. */
static bool find_spans_of_cpu(struct search *search, size_t first, size_t end)
{
    struct retread_recording *recording = search->recording;
    struct untraced_span open = { 0 };
    size_t number = recording->stretches.items[first].public.cpu, known = search->spans.count;

    for (size_t i = first; i < end; i++) {
        struct rt_stretch *stretch = &recording->stretches.items[i];
        struct rt_timed_psb psb = rt_timed_psb_next(recording, i, 0);

        open.is_loss |= stretch->public.start == RETREAD_STRETCH_LOST;
        if (!psb.exists && open.from) {
            /* Its own gap has no packet to take a time and a thread from, so it comes before any hole. */
            stretch->untimed = open.from;
            stretch->public.reference = rt_tsc_of_time(&recording->processor, open.from);
        }
        if (!psb.exists)
            continue;
        open.stretch = i;
        open.place = stretch->public;
        uint64_t tsc = rt_segment_time_at(recording, i, psb).tsc;
        open.until = time_of(search, tsc);
        open.starts_at_psb = !psb.offset && !psb.is_tracing;
        if (stretch->public.start != RETREAD_STRETCH_FIRST && open.from < open.until &&
            !RT_PUSH(&search->spans, open))
            return false;
        if (i + 1 < end)
            open = (struct untraced_span){ RT_MAX(open.until, time_of(search, end_of(search, i, tsc))) };
        else
            open.is_loss = false;
    }
    open.until = UINT64_MAX;
    open.stretch = end;
    open.place = recording->stretches.items[end - 1].public;
    open.place.offset += open.place.size;
    if ((open.is_loss && open.from && !RT_PUSH(&search->spans, open)) ||
        !RT_EXTEND(&search->cpus, number + 1))
        return false;
    search->cpus.items[number] = (struct cpu){ known, search->spans.count - known };
    return true;
}

static bool find_untraced_spans(struct search *search)
{
    const struct rt_stretch *all = search->recording->stretches.items;
    size_t count = search->recording->stretches.count;

    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && all[end].public.stream == all[first].public.stream)
            end++;
        bool is_whole = end == first + 1 && all[first].public.start == RETREAD_STRETCH_FIRST;
        if (!is_whole && all[first].turns && all[first].turns->has_switches &&
            !find_spans_of_cpu(search, first, end))
            return false;
    }
    return true;
}

/* Ends the CPU's run, and starts one for the thread unless that is the idle task or not traced. */
static bool switch_to(struct search *search, const struct rt_change *change, uint64_t time, int32_t tid)
{
    struct cpu *cpu = &search->cpus.items[change->cpu];
    int32_t pid = rt_threads_pid(&search->recording->threads, tid, time);

    if (cpu->open_run && search->runs.items[cpu->open_run - 1].tid == tid)
        return true;
    if (cpu->open_run)
        search->runs.items[cpu->open_run - 1].until = time;
    cpu->open_run = 0;
    cpu->has_switched = true;
    if (tid <= 0 || !rt_threads_is_traced(&search->recording->threads, pid))
        return true;
    cpu->open_run = search->runs.count + 1;
    return RT_PUSH(&search->runs, (struct run){ time, UINT64_MAX, pid, tid, change->cpu });
}

static bool follow_switch(struct search *search, const struct rt_change *change)
{
    const struct cpu *cpu = &search->cpus.items[change->cpu];

    switch (change->kind) {
    case RT_CHANGE_RUNS:
    case RT_CHANGE_SWITCH_IN: return switch_to(search, change, change->time, change->tid);
    case RT_CHANGE_SWITCH_OUT:
        return (cpu->has_switched || switch_to(search, change, 0, change->tid)) &&
               switch_to(search, change, change->time, change->other.tid);
    case RT_CHANGE_EXIT:
        return !cpu->open_run || search->runs.items[cpu->open_run - 1].tid != change->tid ||
               switch_to(search, change, change->time, -1);
    default: return true;
    }
}

static bool list_runs(struct search *search)
{
    RT_EACH (change, &search->scan->changes)
        if (change->cpu >= 0 && change->cpu <= RT_LARGEST_CPU &&
            !(RT_EXTEND(&search->cpus, (size_t)change->cpu + 1) && follow_switch(search, change)))
            return false;
    return true;
}

/*
 * The thread that runs when the trace goes on gets the stretch's own gap or snapshot record. And the start of
 * a ring is no gap for a thread that has no trace before it.
 */
static bool needs_hole(const struct run *run, const struct untraced_span *span, uint64_t state)
{
    bool runs_on = run->until > span->until;

    if (state & IN_HOLE)
        return false;
    if (span->is_loss)
        return span->until == UINT64_MAX ? run->from > span->from : !runs_on;
    return state && !(runs_on && (span->starts_at_psb || state == (uint64_t)run->cpu + 1));
}

static bool check_run(struct search *search, const struct run *run)
{
    const struct cpu *cpu = &search->cpus.items[run->cpu];
    const struct untraced_span *spans = search->spans.items + cpu->first_span;
    uint64_t *state = rt_map_insert(&search->state_of_tid, (uint32_t)run->tid), time = run->from;

    if (!state)
        return false;
    for (size_t i = RT_COUNT_UP_TO(spans, cpu->span_count, until, time);
         i < cpu->span_count && spans[i].from < run->until; time = spans[i++].until) {
        if (time < spans[i].from)
            *state = run->cpu + 1;
        if (!needs_hole(run, &spans[i], *state))
            continue;
        *state |= IN_HOLE;
        if (!RT_PUSH(&search->holes, (struct hole){ spans[i].stretch, RT_MAX(time, spans[i].from), run->pid,
                                                    run->tid, spans[i].is_loss, spans[i].place }))
            return false;
    }
    if (time < run->until)
        *state = run->cpu + 1;
    return true;
}

static int compare_runs(const void *left, const void *right)
{
    const struct run *a = left, *b = right;
    return RT_ORDER(a->from, b->from) ?: RT_ORDER(a->until, b->until) ?: RT_ORDER(a->cpu, b->cpu);
}

static int compare_holes(const void *left, const void *right)
{
    const struct hole *a = left, *b = right;
    return RT_ORDER(a->stretch, b->stretch) ?: RT_ORDER(a->place.stream, b->place.stream) ?: RT_ORDER(a->time, b->time) ?: RT_ORDER(a->tid, b->tid);
}

static struct rt_stretch stretch_of(const struct search *search, const struct hole *hole)
{
    return (struct rt_stretch){
        .public = {
            .stream = hole->place.stream,
            .cpu = hole->place.cpu,
            .start = hole->is_loss ? RETREAD_STRETCH_LOST : RETREAD_STRETCH_OVERWRITTEN,
            .offset = hole->place.offset,
            .reference = rt_tsc_of_time(&search->recording->processor, hole->time),
        },
        .pid = hole->pid,
        .tid = hole->tid,
        .untimed = hole->time,
    };
}

/* A stretch moves up by the number of holes before it. */
static size_t new_index(const struct search *search, size_t index)
{
    return index + RT_COUNT_UP_TO(search->holes.items, search->holes.count, stretch, index);
}

static bool insert_holes(struct search *search)
{
    struct retread_recording *recording = search->recording;
    size_t old_count = recording->stretches.count;

    RT_SORT(&search->holes, compare_holes);
    if (!RT_EXTEND(&recording->stretches, old_count + search->holes.count))
        return false;
    struct rt_stretch *all = recording->stretches.items;
    for (size_t i = old_count; i--;)
        all[new_index(search, i)] = all[i];
    for (size_t i = 0; i < search->holes.count; i++) {
        const struct hole *hole = &search->holes.items[i];
        all[hole->stretch + i] = stretch_of(search, hole);
    }
    RT_EACH (trace, &recording->sample_traces)
        trace->stretch = new_index(search, trace->stretch);
    RT_EACH (end, &recording->snapshot_ends)
        end->stretch = new_index(search, end->stretch);
    return true;
}

static bool add_holes(struct search *search)
{
    if (!find_untraced_spans(search))
        return false;
    if (!search->spans.count)
        return true;
    if (!list_runs(search))
        return false;
    RT_SORT(&search->runs, compare_runs);
    RT_EACH (run, &search->runs)
        if (!check_run(search, run))
            return false;
    return insert_holes(search);
}

enum retread_status rt_scan_add_holes(struct rt_scan *scan)
{
    struct search search = { scan, scan->recording };
    bool done = add_holes(&search);

    RT_RELEASE(&search.spans);
    RT_RELEASE(&search.cpus);
    RT_RELEASE(&search.runs);
    RT_RELEASE(&search.holes);
    rt_map_release(&search.state_of_tid);
    return rt_scan_check(scan, done);
}
