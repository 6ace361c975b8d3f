/* Gives each fragment and mark to its thread's rules, and accounts for all of the thread's time. */
#include "callstack/join.h"

#include "callstack/index.h"
#include "callstack/replay.h"
#include "callstack/stack.h"
#include "flow/chunk_records.h"
#include "recording/recording.h"
#include "x86/system_calls.h"

static struct rt_thread *add_thread(struct rt_join *join, const struct rt_mark *mark)
{
    struct rt_thread *thread = malloc(sizeof *thread);

    if (!thread || !RT_PUSH(&join->threads, thread)) {
        free(thread);
        return NULL;
    }
    *thread =
        (struct rt_thread){ join, .time = mark->flags & RETREAD_RECORD_TIMED ? 0 : join->first_time,
                            .pause = RT_PAUSE_UNKNOWN, .tid = mark->tid, .index = join->threads.count - 1 };
    thread->output.is_muted = rt_join_mutes(join, thread);

    const uint64_t *first_stack = rt_map_find(&join->known->by_thread.first, (uint32_t)mark->tid);
    thread->next_known_stack = first_stack ? *first_stack : 0;
    return RT_EXTEND(&thread->frames, 1) ? thread : NULL;
}

bool rt_join_mutes(const struct rt_join *join, const struct rt_thread *thread)
{
    return !rt_flow_keeps_thread(join->flow, thread->tid) ||
           (!join->divides_by_position && !rt_shard_plan_owns(&join->flow->shard_plan, thread->tid));
}

static struct rt_thread *find_thread(const struct rt_join *join, const struct rt_chunk *chunk,
                                     const struct rt_mark *mark)
{
    if (join->recent && join->recent->tid == mark->tid && mark->tid > 0)
        return join->recent;
    const uint64_t *number = rt_map_find(&join->thread_numbers, rt_thread_key(mark->tid, chunk->stream));
    return number ? join->threads.items[*number] : NULL;
}

/* NULL when memory runs out. */
static struct rt_thread *thread_of(struct rt_join *join, const struct rt_chunk *chunk,
                                   const struct rt_mark *mark)
{
    struct rt_thread *thread = find_thread(join, chunk, mark);

    if (!thread) {
        thread = add_thread(join, mark);
        uint64_t *number =
            thread ? rt_map_insert(&join->thread_numbers, rt_thread_key(mark->tid, chunk->stream)) : NULL;
        if (!rt_join_has(join, number))
            return NULL;
        *number = thread->index;
    }
    return join->recent = thread;
}

/* Time in which the thread ran nothing that is traced goes to its top frame, or to its gap. */
static void idle_until(struct rt_thread *thread, uint64_t time, enum rt_span_kind kind)
{
    if (time <= thread->time)
        return;
    if (thread->timed && thread->gap_function)
        rt_batch_idle(thread, time, RT_SPAN_GAP, thread->gap_function);
    else if (thread->timed && thread->stack_serial)
        rt_batch_idle(thread, time, kind, rt_top(thread)->function);
    else if (thread->stack_serial)
        rt_batch_idle(thread, time, RT_SPAN_UNCOUNTED, 0);
    thread->time = time;
}

/* Uses the first of the thread's known stacks that are older than `time`, and passes over the others. */
static void adopt_known_stack(struct rt_thread *thread, uint64_t time)
{
    const struct rt_known_stacks *known = thread->join->known;

    for (bool is_first = true; thread->next_known_stack; is_first = false) {
        const struct retread_known_stack *stack = &known->stacks[thread->next_known_stack - 1];
        if (stack->time >= time)
            break;
        if (is_first && !thread->is_rooted)
            rt_stack_adopt(thread, stack);
        thread->next_known_stack = known->by_thread.next.items[thread->next_known_stack - 1];
    }
}

/* Until when a thread that runs no more traced code is known to exist and to be recorded. */
static uint64_t waits_until(const struct rt_thread *thread, uint64_t end_of_recording)
{
    const struct retread_recording *recording = thread->join->flow->recording;
    const struct retread_stretch *stretch = retread_recording_stretch(recording, thread->stretch);
    uint64_t limit = rt_threads_life(&recording->threads, thread->tid, thread->time).end;

    if (thread->has_stopped)
        return thread->time;
    if (stretch->start == RETREAD_STRETCH_SNAPSHOT)
        limit = RT_MIN(limit, recording->stretches.items[thread->stretch].untimed);
    return RT_MAX(RT_MIN(limit, end_of_recording), thread->time);
}

/* What comes at `time` has nothing to do with what the thread did before. */
static void begin_anew(struct rt_thread *thread, uint64_t time)
{
    idle_until(thread, waits_until(thread, time), RT_SPAN_WAIT);
    rt_stack_reset(thread);
    thread->gap_function = 0;
    thread->timed = thread->is_new = false;
}

static void begin_gap(struct rt_thread *thread, const struct retread_gap *gap)
{
    rt_stack_reset(thread);
    thread->gap_function = rt_functions_of_gap(&thread->join->block_infos.functions, gap->cause, gap->binary);
    thread->is_new = thread->has_stopped = false;
    rt_join_has(thread->join, thread->gap_function);
}

/* A new snapshot on a CPU also breaks the stacks of the threads that come to it later. */
static uint64_t *last_break_on(struct rt_join *join, const struct rt_chunk *chunk)
{
    bool is_cpu = retread_recording_stretch(join->flow->recording, chunk->stretch)->cpu >= 0;
    return is_cpu && rt_join_has(join, RT_EXTEND(&join->last_breaks, (size_t)chunk->stream + 1))
               ? &join->last_breaks.items[chunk->stream]
               : NULL;
}

/* The thread shows up in another stretch, or after another thread in the same one. */
static void change_stretch(struct rt_thread *thread, const struct rt_chunk *chunk, uint64_t time)
{
    struct rt_join *join = thread->join;
    const struct retread_stretch *stretch = retread_recording_stretch(join->flow->recording, chunk->stretch);
    const uint64_t *last_break = last_break_on(join, chunk);

    if (!thread->last_item)
        thread->is_new = stretch->start == RETREAD_STRETCH_FIRST;
    else if (last_break && thread->last_item < *last_break)
        begin_anew(thread, time);
    thread->stretch = chunk->stretch;
}

/* Finds the thread of the code or mark that comes at `time`, and settles all that came before that. */
static struct rt_thread *arrive_at(struct rt_join *join, const struct rt_chunk *chunk,
                                   const struct rt_mark *mark, uint64_t time)
{
    struct rt_thread *thread = thread_of(join, chunk, mark);

    if (!thread)
        return NULL;
    time = RT_MAX(time, thread->time);
    if (RT_UNLIKELY(thread->next_known_stack))
        adopt_known_stack(thread, time);
    if (RT_UNLIKELY(time >= thread->next_life) && mark->flags & RETREAD_RECORD_TIMED) {
        /* Another thread has been given the same id. */
        if (thread->next_life)
            begin_anew(thread, time);
        thread->next_life = rt_threads_life(&join->flow->recording->threads, thread->tid, time).next_start;
    }
    if (RT_UNLIKELY(mark->kind == RT_MARK_SNAPSHOT && mark->time == time &&
                    thread->stretch != chunk->stretch && thread->last_item))
        begin_anew(thread, time);
    if (thread->stretch != chunk->stretch || !thread->last_item)
        change_stretch(thread, chunk, time);
    thread->last_item = join->items;
    thread->pid = mark->pid;
    return thread;
}

static void note_time(struct rt_join *join, const struct rt_mark *mark, uint64_t time)
{
    if (!(mark->flags & RETREAD_RECORD_TIMED))
        return;
    join->first_time = join->timed ? RT_MIN(join->first_time, time) : time;
    join->last_time = RT_MAX(join->last_time, time);
    join->timed = true;
}

static void catch_up(struct rt_thread *thread, const struct rt_mark *mark, uint64_t time)
{
    idle_until(thread, time, RT_SPAN_WAIT);
    note_time(thread->join, mark, thread->time);
    thread->timed |= mark->flags & RETREAD_RECORD_TIMED;
}

static void take_event(struct rt_thread *thread, const struct retread_event *event)
{
    rt_transfer_event(thread, event);
    if (event->type == RETREAD_EVENT_SIGNAL)
        thread->has_stopped = event->signal.is_fatal;
    else if (event->type == RETREAD_EVENT_SYSCALL)
        thread->has_stopped = event->syscall.number == RT_SYSTEM_CALL_EXIT ||
                              event->syscall.number == RT_SYSTEM_CALL_EXIT_GROUP;
}

/* Whether the thread waits on, or is in a gap from here on, must follow from what has come so far. */
static void take_end(struct rt_join *join, const struct rt_chunk *chunk, const struct rt_mark *mark)
{
    const struct retread_stretch *stretch = retread_recording_stretch(join->flow->recording, chunk->stretch);
    const struct retread_stretch *next = retread_recording_stretch(join->flow->recording, chunk->stretch + 1);
    struct rt_thread *thread = find_thread(join, chunk, mark);
    bool was_running = !(mark->flags & RT_MARK_AFTER_IDLE);

    note_time(join, mark, mark->time);
    if (!thread || thread->stretch != chunk->stretch || !(mark->flags & RT_MARK_ENDS_STRETCH))
        return;
    if (next && next->stream == stretch->stream && next->start == RETREAD_STRETCH_LOST &&
        (was_running || stretch->cpu < 0)) {
        begin_gap(thread, &(struct retread_gap){ RETREAD_GAP_LOST });
    } else if (was_running) {
        if (thread->gap_function)
            catch_up(thread, mark, mark->time);
        thread->has_stopped = true;
    }
}

static void take_mark(struct rt_join *join, struct rt_chunk *chunk, const struct rt_mark *mark)
{
    struct rt_thread *thread =
        mark->flags & RT_MARK_FOREIGN ? NULL : arrive_at(join, chunk, mark, mark->time);
    uint64_t *last_break = mark->kind == RT_MARK_SNAPSHOT ? last_break_on(join, chunk) : NULL;

    if (last_break)
        *last_break = join->items;
    if (!thread)
        return;
    if (mark->kind == RT_MARK_SNAPSHOT) {
        begin_anew(thread, thread->time);
    } else if (mark->kind == RT_MARK_GAP) {
        /* While tracing was off, the thread waited. */
        if (mark->flags & RT_MARK_AFTER_IDLE)
            catch_up(thread, mark, mark->time);
        begin_gap(thread, &mark->gap);
        rt_join_has(join, rt_stack_index_add_gap(join->index, join->items, &mark->gap));
    }
    catch_up(thread, mark, mark->time);
    if (mark->kind == RT_MARK_EVENT)
        take_event(thread, &mark->event);

    struct retread_record record = rt_record_of_mark(join->flow, chunk, mark);
    record.time = thread->time;
    if (rt_batch_record(thread, chunk, record) && mark->kind == RT_MARK_GAP && join->writer.clips)
        rt_join_has(join, rt_gap_groups_add(&join->flow->gaps, &mark->gap, 1));
    if (mark->kind == RT_MARK_EVENT && mark->event.type == RETREAD_EVENT_PAUSE && join->keeps_time)
        idle_until(thread, mark->time + mark->event.pause.duration, RT_SPAN_PAUSE);
}

/* For a run of one block that reaches into the next function: the offset of its last instruction before that.
 */
static uint64_t last_offset_in_function(struct rt_thread *thread, const struct rt_run *run)
{
    const struct retread_block *block = rt_run_last_block(thread->join->flow->code, run);
    const struct rt_extent *extent =
        rt_functions_find(&thread->join->block_infos.functions, retread_block_binary(block), block->offset);
    uint64_t offset = block->offset;

    if (!rt_join_has(thread->join, extent))
        return offset;
    for (unsigned i = 0; i + 1 < block->instructions && offset + block->lengths[i] < extent->end; i++)
        offset += block->lengths[i];
    return offset;
}

/* Notes where the top frame's own code last ran: before `end_run`, and outside the calls of the operations.
 */
static void note_site(struct rt_thread *thread, const struct rt_item_code *code, uint32_t end_run)
{
    struct rt_frame *top = rt_top(thread);
    ptrdiff_t depth = 0;

    for (const struct rt_stack_op *op = code->end_op;; end_run = op->run) {
        bool is_first = op == code->first_op;
        uint32_t function = is_first ? code->function : op[-1].function;
        if (!depth && function == top->function && end_run > (is_first ? code->start.run : op[-1].run)) {
            const struct rt_run *run = rt_chunk_run(code->chunk, rt_run_before(code->chunk, end_run));
            top->site = run->kind & RT_RUN_STRADDLES ? last_offset_in_function(thread, run)
                                                     : rt_run_last_offset(thread->join->flow->code, run);
            return;
        }
        if (is_first)
            return;
        op--;
        depth += (op->kind == RT_OP_LEAVE) - (op->kind == RT_OP_CALL || op->kind == RT_OP_TAIL_CALL);
    }
}

static void run_code(struct rt_thread *thread, struct rt_chunk *chunk, struct rt_item_code code,
                     uint32_t end_run, uint64_t end_time)
{
    end_time = RT_MAX(end_time, thread->time);
    code.end_run = end_run;
    code.is_plain &= code.first_op < code.end_op && !code.straddles && rt_depth(thread);
    if (code.end_position > code.start.position)
        rt_batch_code(thread, chunk, code, end_time);
    note_site(thread, &code, end_run);
    thread->instructions += code.end_position - code.start.position;
    thread->time = end_time;
}

/* For a plain call that has come to this run, perhaps through stubs. */
static uint64_t return_address_at(struct rt_join *join, const struct rt_chunk *chunk, uint32_t run)
{
    const struct retread_block *call;

    do {
        run = rt_run_before(chunk, run);
        call = rt_run_last_block(join->flow->code, rt_chunk_run(chunk, run));
    } while (run && rt_block_info_of(&join->block_infos, call).flags & RT_INFO_STUB);
    return rt_chunk_bias(chunk, run) + call->offset + call->size;
}

/* Applies a fragment's operations to the thread's stack, since a window's edge or a known stack is inside it.
 */
static void run_code_slowly(struct rt_thread *thread, struct rt_chunk *chunk, struct rt_item_code code,
                            const struct rt_fragment *fragment)
{
    struct rt_interpolation times = rt_interpolation_from(code.anchor);
    const struct rt_stack_op *op = code.first_op, *end = code.end_op;
    bool was_huge = thread->was_huge;

    code.first_op = code.end_op;
    for (; op < end && !thread->join->failure; op++) {
        code.end_position = op->position;
        run_code(thread, chunk, code, op->run, rt_time_at(&times, op->position));
        if (op->kind == RT_OP_LEAVE)
            rt_stack_pop(thread, 0);
        else if (op->kind == RT_OP_CALL || op->kind == RT_OP_TAIL_CALL)
            rt_stack_open_at(thread,
                             op->kind == RT_OP_CALL ? return_address_at(thread->join, chunk, op->run) : 0,
                             op->kind == RT_OP_TAIL_CALL ? RETREAD_FRAME_TAIL : 0, op->function,
                             rt_run_offset(thread->join->flow->code, rt_chunk_run(chunk, op->run)));
        thread->transfer = (struct rt_transfer){ 0 };
        adopt_known_stack(thread, thread->time);
        code.start = (struct rt_chunk_place){ op->position, op->run };
        code.function = op->function;
        code.pending_call = 0;
        code.straddles = op->kind == RT_OP_STRADDLE;
    }
    /* A pass with another window never pushes these frames, and all must agree on which stacks are long. */
    thread->was_huge = was_huge;
    code.end_position = fragment->end_position;
    run_code(thread, chunk, code, fragment->end_run, fragment->end_time);
}

static void arrive(struct rt_thread *thread, const struct rt_arrival *arrival)
{
    const struct rt_frame *top = rt_top(thread);
    bool is_plain = !rt_rules_await_transfer(thread) && !(arrival->info.flags & RT_INFO_STUB);

    if (is_plain && thread->transfer.exit == RT_EXIT_CALL)
        rt_stack_open(thread, arrival, 0, thread->transfer.return_address);
    else if (is_plain && thread->transfer.exit == RT_EXIT_RETURN && top->return_address == arrival->address &&
             !(top->flags & (RETREAD_FRAME_TAIL | RETREAD_FRAME_HANDLER)))
        rt_stack_pop(thread, 0);
    else
        rt_transfer_complete(thread, arrival);
}

static void depart(struct rt_thread *thread, const struct rt_chunk *chunk, const struct rt_fragment *fragment)
{
    struct rt_join *join = thread->join;

    rt_transfer_begin(thread, fragment->last_info, fragment->end_address);
    thread->last_function = fragment->last_info.function;
    thread->last_block = fragment->last;
    for (uint32_t run = fragment->stub_run; run < fragment->end_run; run = rt_run_after(chunk, run)) {
        const struct retread_block *stub = rt_run_last_block(join->flow->code, rt_chunk_run(chunk, run));
        rt_transfer_begin(thread, rt_block_info_of(&join->block_infos, stub),
                          rt_chunk_bias(chunk, run) + stub->offset + stub->size);
        thread->last_function = rt_chunk_run(chunk, run)->function;
        thread->last_block = stub;
    }
}

static bool has_known_stack_before(const struct rt_thread *thread, uint64_t time)
{
    return thread->next_known_stack && thread->join->known->stacks[thread->next_known_stack - 1].time < time;
}

static void take_code(struct rt_join *join, struct rt_chunk *chunk, const struct rt_fragment *fragment)
{
    const struct rt_mark *mark = &chunk->marks.items[fragment->mark];
    const struct rt_stack_op *ops = ((const struct rt_reduced_chunk *)chunk->reduced)->ops.items;
    struct rt_thread *thread = arrive_at(join, chunk, mark, fragment->time);

    if (!thread)
        return;
    catch_up(thread, mark, fragment->time);
    thread->gap_function = 0;
    thread->has_stopped = false;
    arrive(thread, &fragment->arrival);
    thread->is_new = false;
    if (join->failure)
        return;

    struct rt_item_code code = {
        chunk,
        ops + fragment->op,
        ops + fragment->end_op,
        &chunk->anchors.items[fragment->anchor],
        { fragment->position, fragment->run },
        fragment->end_position,
        fragment->arrival.info.function,
        fragment->arrival.info.flags & RT_INFO_STRADDLES,
        !fragment->has_straddle_op && thread->time == fragment->time,
        .pending_call = thread->transfer.exit == RT_EXIT_CALL ? thread->transfer.return_address : 0,
    };
    if (RT_UNLIKELY(rt_batch_cuts_code(thread, fragment->end_time) ||
                    has_known_stack_before(thread, fragment->end_time)))
        run_code_slowly(thread, chunk, code, fragment);
    else
        run_code(thread, chunk, code, fragment->end_run, fragment->end_time);
    note_time(join, mark, thread->time);
    depart(thread, chunk, fragment);
}

void rt_join_take(struct rt_join *join, struct rt_chunk *chunk, uint32_t item)
{
    const struct rt_fragment *fragment =
        &((const struct rt_reduced_chunk *)chunk->reduced)->fragments.items[item];
    const struct rt_mark *mark = &chunk->marks.items[fragment->mark];

    join->items++;
    if (join->shard_stacks)
        rt_shard_begin_item(join, chunk);
    if (!fragment->is_mark)
        take_code(join, chunk, fragment);
    else if (mark->kind == RT_MARK_END)
        take_end(join, chunk, mark);
    else
        take_mark(join, chunk, mark);
    if (join->shard_stacks)
        rt_shard_end_item(join, chunk, fragment->is_mark && mark->kind == RT_MARK_END);
}

struct rt_thread *rt_join_thread_at_end(const struct rt_join *join, const struct rt_chunk *chunk)
{
    return find_thread(join, chunk, &chunk->marks.items[chunk->marks.count - 1]);
}

static uint64_t end_of_recording(const struct rt_join *join)
{
    return join->keeps_time && join->timed ? RT_MAX(join->last_time, join->flow->recording->threads.last_time)
                                           : 0;
}

void rt_join_end_thread(struct rt_thread *thread)
{
    if (!thread->frames.count)
        return;
    adopt_known_stack(thread, UINT64_MAX);
    idle_until(thread, waits_until(thread, end_of_recording(thread->join)), RT_SPAN_WAIT);
    rt_stack_close(thread, RETREAD_FRAME_UNFINISHED);
}

void rt_join_end_window(struct rt_thread *thread)
{
    uint64_t time = thread->time, until = thread->join->writer.until;

    if (!thread->frames.count)
        return;
    /* The join may go on to find outer frames, so the thread's own time stays. */
    idle_until(thread, waits_until(thread, until), RT_SPAN_WAIT);
    rt_batch_end_thread(thread, thread->time < until ? RETREAD_FRAME_UNFINISHED : RT_FRAME_CLIPPED_END);
    thread->time = time;
}
