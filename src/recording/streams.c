/* Joins the pieces of each stream into stretches, and splits them where trace was lost. */
#include "base/search.h"
#include "recording/scan.h"

enum { PIECE_ALIGNMENT = 8 };

/* Builds one stream. The stretch that is being extended is the recording's last. */
struct builder {
    struct rt_scan *scan;
    struct retread_recording *recording;
    uint32_t stream;
    uint64_t size;
    bool is_open;
    const struct rt_aux_chunk *chunk, *chunks_end; /* those of its AUX records that are still ahead */
};

static uint64_t owner_of(const struct rt_trace_piece *piece)
{
    return rt_owner(piece->cpu, piece->tid);
}

static int compare_streams(const struct rt_trace_piece *a, const struct rt_trace_piece *b)
{
    return RT_ORDER(!!a->sample, !!b->sample) ?: RT_ORDER(a->queue, b->queue) ?: RT_ORDER(owner_of(a), owner_of(b));
}

static int compare_pieces(const void *left, const void *right)
{
    const struct rt_trace_piece *a = left, *b = right;
    return compare_streams(a, b) ?: RT_ORDER(a->time, b->time) ?: RT_ORDER(a->order, b->order);
}

static int compare_chunks(const void *left, const void *right)
{
    const struct rt_aux_chunk *a = left, *b = right;
    return RT_ORDER(a->owner, b->owner) ?: RT_ORDER(a->end, b->end) ?: RT_ORDER(a->time, b->time);
}

static int compare_sample_traces(const void *left, const void *right)
{
    const struct rt_sample_trace *a = left, *b = right;
    return RT_ORDER(a->place, b->place);
}

static struct rt_stretch *open_stretch(const struct builder *builder)
{
    return &builder->recording->stretches.items[builder->recording->stretches.count - 1];
}

static uint64_t reference_of(const struct builder *builder, const struct rt_trace_piece *piece)
{
    return piece->sample ? rt_tsc_of_time(&builder->recording->processor, piece->time) : piece->reference;
}

/* A sample's trace is its own thread's, unless switches tell who else was on that CPU. */
static const struct rt_cpu_history *turns_of(const struct builder *builder,
                                             const struct rt_trace_piece *piece)
{
    const struct rt_cpu_history *cpu =
        piece->cpu < 0 ? NULL : rt_threads_cpu(&builder->recording->threads, piece->cpu);
    return cpu && (cpu->has_switches || !piece->sample) ? cpu : NULL;
}

/* For trace without timestamps: when the piece was copied, or else the time of its thread's last record. */
static uint64_t guess_time(const struct builder *builder, const struct rt_trace_piece *piece)
{
    const struct retread_recording *recording = builder->recording;
    const struct rt_thread_history *thread = rt_threads_thread(&recording->threads, piece->tid);
    const struct rt_scan *scan = builder->scan;

    if (piece->time)
        return piece->time;
    if (scan->info.snapshot && piece->reference && recording->processor.time_mult)
        return retread_time_of_tsc(&recording->processor, piece->reference);
    if (thread && piece->cpu < 0)
        return thread->last_seen;
    return scan->changes.count ? scan->changes.items[scan->changes.count - 1].time : 0;
}

static enum retread_status start_stretch(struct builder *builder, const struct rt_trace_piece *piece,
                                         enum retread_stretch_start start)
{
    struct retread_recording *recording = builder->recording;
    struct rt_stretch stretch = {
        .public = {
            .stream = builder->stream,
            .cpu = RT_MAX(piece->cpu, -1),
            .start = start,
            .offset = builder->size,
            .reference = reference_of(builder, piece),
        },
        .first_extent = recording->extents.count,
        .turns = turns_of(builder, piece),
        .tid = RT_MAX(piece->tid, -1),
        .untimed = guess_time(builder, piece),
    };
    stretch.pid =
        piece->pid >= 0 ? piece->pid : rt_threads_pid(&recording->threads, stretch.tid, stretch.untimed);
    builder->is_open = true;
    return rt_scan_check(builder->scan, RT_PUSH(&recording->stretches, stretch));
}

/* `size` bytes of the piece, from `skipped` on. */
static enum retread_status append(struct builder *builder, const struct rt_trace_piece *piece,
                                  uint64_t skipped, uint64_t size)
{
    struct rt_stretch *stretch = open_stretch(builder);
    struct rt_stored_extent extent = { stretch->public.size, piece->place + skipped };

    stretch->last_reference = RT_MAX(stretch->last_reference, reference_of(builder, piece));
    if (!size)
        return RETREAD_OK;
    RT_TRY(rt_scan_check(builder->scan, RT_PUSH(&builder->recording->extents, extent)));
    stretch->extent_count++;
    stretch->public.size += size;
    builder->size += size;
    return RETREAD_OK;
}

static void drop_end(struct builder *builder, uint64_t size)
{
    struct retread_recording *recording = builder->recording;
    struct rt_stretch *stretch = open_stretch(builder);

    stretch->public.size -= size;
    builder->size -= size;
    while (stretch->extent_count &&
           recording->extents.items[recording->extents.count - 1].offset >= stretch->public.size) {
        stretch->extent_count--;
        recording->extents.count--;
    }
}

static enum retread_status add_snapshot(struct builder *builder, const struct rt_trace_piece *piece)
{
    struct retread_recording *recording = builder->recording;
    struct rt_overlap overlap = { 0 };

    if (builder->is_open && (open_stretch(builder)->turns || piece->tid == piece[-1].tid))
        RT_TRY(rt_find_overlap(&recording->store, piece - 1, piece, &overlap, builder->scan->error));
    if (overlap.found && overlap.padding <= open_stretch(builder)->public.size) {
        drop_end(builder, overlap.padding);
        if (!piece->sample)
            recording->snapshot_ends.items[recording->snapshot_ends.count - 1].offset -= overlap.padding;
        open_stretch(builder)->untimed = guess_time(builder, piece);
    } else {
        overlap.repeated = 0;
        RT_TRY(start_stretch(builder, piece, RETREAD_STRETCH_SNAPSHOT));
    }
    RT_TRY(append(builder, piece, overlap.repeated, piece->size - overlap.repeated));

    struct rt_sample_trace trace = { piece->sample, recording->stretches.count - 1,
                                     open_stretch(builder)->public.size };
    struct rt_snapshot_end end = { trace.stretch, trace.end, piece->reference };
    return rt_scan_check(builder->scan, piece->sample ? RT_PUSH(&recording->sample_traces, trace)
                                                      : RT_PUSH(&recording->snapshot_ends, end));
}

/* Losses with no trace between them are one loss. */
static enum retread_status note_loss(struct builder *builder, const struct rt_trace_piece *piece)
{
    const struct retread_stretch *open = &open_stretch(builder)->public;
    if (!open->size && open->start == RETREAD_STRETCH_LOST)
        return RETREAD_OK;
    return start_stretch(builder, piece, RETREAD_STRETCH_LOST);
}

/* Appends `size` bytes of the piece, with a split at the end of each truncated AUX record within them. */
static enum retread_status append_to_losses(struct builder *builder, const struct rt_trace_piece *piece,
                                            uint64_t size, bool is_last)
{
    uint64_t done = 0;

    for (; builder->chunk < builder->chunks_end; builder->chunk++) {
        const struct rt_aux_chunk *chunk = builder->chunk;
        uint64_t end = chunk->end > piece->offset ? chunk->end - piece->offset : 0;
        if (end > size)
            break;
        if (chunk->time && end > done)
            open_stretch(builder)->untimed = chunk->time;
        if (!chunk->truncated)
            continue;
        /* The padding after a final loss is not trace that came after it. */
        if (is_last && size - end < PIECE_ALIGNMENT)
            end = size;
        RT_TRY(append(builder, piece, done, end - RT_MIN(done, end)));
        done = RT_MAX(done, end);
        RT_TRY(note_loss(builder, piece));
    }
    return append(builder, piece, done, size - done);
}

/* Only a jump forwards is a loss. Like perf, we read on in the order of the file after any other. */
static enum retread_status add_piece(struct builder *builder, const struct rt_trace_piece *piece,
                                     bool is_last)
{
    uint64_t excess = is_last ? 0 : piece->offset + piece->size - piece[1].offset;
    uint64_t padding = excess < PIECE_ALIGNMENT && excess < piece->size ? excess : 0;

    if (!builder->is_open)
        RT_TRY(start_stretch(builder, piece, RETREAD_STRETCH_FIRST));
    else if (piece->offset > piece[-1].offset + piece[-1].size)
        RT_TRY(note_loss(builder, piece));
    return append_to_losses(builder, piece, piece->size - padding, is_last);
}

static void find_chunks(struct builder *builder, uint64_t owner)
{
    const struct rt_aux_chunk *chunks = builder->scan->chunks.items;
    size_t count = builder->scan->chunks.count;

    if (!count)
        return;
    size_t last = RT_LAST_AT_MOST(chunks, count, owner, owner);
    size_t before = owner ? RT_LAST_AT_MOST(chunks, count, owner, owner - 1) : 0;
    if (chunks[last].owner != owner)
        return;
    builder->chunk = &chunks[before + (chunks[before].owner != owner)];
    builder->chunks_end = &chunks[last + 1];
}

/* The kernel writes an ITRACE_START record when the first trace starts. A software recording starts with an
 * exec. 0 if there is neither. */
static uint64_t first_tsc_of_sideband(const struct rt_scan *scan)
{
    uint64_t first = 0;

    RT_EACH (attr, &scan->recording->attrs.list)
        if (attr->use_clockid && !(scan->recording->flags & RETREAD_RECORDING_EMULATED))
            return 0;
    RT_EACH (change, &scan->changes) {
        first = first ?: change->time;
        if (change->kind == RT_CHANGE_RUNS ||
            (change->kind == RT_CHANGE_EXEC && scan->recording->flags & RETREAD_RECORDING_EMULATED))
            return rt_tsc_of_time(&scan->recording->processor, first);
    }
    return 0;
}

/* Bounds by which a damaged time shows even in a stretch's first and last PSB. */
static void set_time_bounds(struct rt_scan *scan)
{
    /* Some milliseconds, since the counters of the CPUs need not agree exactly. */
    const uint64_t margin = 1 << 24, first = first_tsc_of_sideband(scan);

    RT_EACH (stretch, &scan->recording->stretches) {
        uint64_t last = stretch->last_reference;
        stretch->earliest_tsc = first > margin && first <= last ? first - margin : 0;
        stretch->latest_tsc =
            last > margin && last < UINT64_MAX - margin && first <= last ? last + margin : 0;
    }
}

enum retread_status rt_scan_build_stretches(struct rt_scan *scan)
{
    struct builder builder = { .scan = scan, .recording = scan->recording };

    if (scan->has_other_trace && !scan->has_info)
        return RETREAD_OK;
    RT_SORT(&scan->pieces, compare_pieces);
    RT_SORT(&scan->chunks, compare_chunks);
    RT_EACH (piece, &scan->pieces) {
        bool is_last =
            piece + 1 == scan->pieces.items + scan->pieces.count || compare_streams(piece, piece + 1);
        if (!builder.is_open)
            find_chunks(&builder, owner_of(piece));
        if (piece->cpu >= 0)
            scan->recording->flags |= RETREAD_RECORDING_PER_CPU;
        RT_TRY(piece->sample || scan->info.snapshot ? add_snapshot(&builder, piece)
                                                    : add_piece(&builder, piece, is_last));
        if (is_last)
            builder = (struct builder){ scan, scan->recording, .stream = builder.stream + 1 };
    }
    set_time_bounds(scan);
    RT_SORT(&scan->recording->sample_traces, compare_sample_traces);
    return RETREAD_OK;
}
