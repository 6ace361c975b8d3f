/* Leaving one stack for another: fibers, goroutines, and jumps to frames that are older than the trace. */
#include "callstack/stack.h"
#include "callstack/suspended.h"

enum {
    /* Frames beyond these are saved only as far as instructions have run, which keeps the cost linear. */
    FREELY_SAVED_FRAMES = 256,
    /* Go's scheduler takes over within so many frames of mcall or morestack. */
    DEEPEST_GO_SWITCH = 16,
};

struct rt_process_stacks *rt_stack_process(struct rt_thread *thread)
{
    struct rt_join *join = thread->join;

    if (thread->process)
        return thread->process;
    uint64_t *slot = rt_map_insert(&join->processes, (uint32_t)thread->pid);
    if (slot && !*slot)
        *slot = (uintptr_t)calloc(1, sizeof *thread->process);
    thread->process = slot ? (struct rt_process_stacks *)*slot : NULL;
    rt_join_has(join, thread->process);
    return thread->process;
}

void rt_stack_release_processes(struct rt_join *join)
{
    size_t cursor = 0;

    for (const struct rt_map_entry *entry; (entry = rt_map_next(&join->processes, &cursor));) {
        if (entry->value)
            rt_suspended_clear((struct rt_process_stacks *)entry->value);
        free((void *)entry->value);
    }
    rt_map_release(&join->processes);
}

void rt_stack_forget_suspended(struct rt_thread *thread)
{
    if (rt_stack_process(thread))
        rt_suspended_clear(thread->process);
}

void rt_stack_start_process(struct rt_thread *thread)
{
    if (!rt_stack_process(thread))
        return;
    rt_suspended_clear(thread->process);
    *thread->process = (struct rt_process_stacks){ .frame_count = thread->process->frame_count,
                                                   .is_complete = !thread->join->omits_threads };
}

/* A trace's times do not order threads exactly, so a stack may seem to go on before it was suspended. */
static void note_switching_thread(struct rt_thread *thread)
{
    struct rt_process_stacks *process = thread->process;

    process->switching_thread = process->switching_thread ?: thread;
    process->sites_are_partial |= process->switching_thread != thread;
}

/* Between a frame on a stack and a suspended one, `instruction_base` becomes a count and back. */
static void stop_clocks(const struct rt_thread *thread, struct rt_frame_call *call)
{
    call->instruction_base = thread->instructions - call->instruction_base;
    call->suspended_time -= (int64_t)thread->time;
}

static void start_clocks(struct rt_frame_call *call, uint64_t time, uint64_t instructions)
{
    call->instruction_base = instructions - call->instruction_base;
    call->suspended_time += (int64_t)time;
}

/* Without its callers, a frame cannot say how it was entered. */
static void make_outermost(struct rt_frame *frame)
{
    frame->return_address = 0;
    frame->flags &= ~(RETREAD_FRAME_TAIL | RETREAD_FRAME_HANDLER);
}

/* Ends the stack, and keeps its outermost `depth` frames. `stack` says how they wait. */
static void suspend(struct rt_thread *thread, size_t depth, struct rt_stack_copy stack, unsigned ending)
{
    uint64_t budget =
        FREELY_SAVED_FRAMES + thread->instructions - RT_MIN(thread->frames_saved, thread->instructions);

    rt_stack_cut(thread, 0, ending);
    stack.count = RT_MIN(depth, budget);
    stack.frames = thread->frames.items + 1 + depth - stack.count;
    stack.context = thread->context;
    if (stack.count > FREELY_SAVED_FRAMES)
        thread->frames_saved += stack.count - FREELY_SAVED_FRAMES;
    if (stack.count < depth) {
        make_outermost(stack.frames);
        thread->process->sites_are_partial = true;
    }
    for (size_t i = 0; i < stack.count; i++)
        stop_clocks(thread, &stack.frames[i].call);
    note_switching_thread(thread);
    rt_join_has(thread->join, rt_suspended_add(thread->process, &stack));
    rt_stack_close(thread, ending);
}

static void mark_resumed(struct rt_frame *frame)
{
    frame->flags &= ~(RT_FRAME_OUTER | RETREAD_FRAME_SUSPENDED | RETREAD_FRAME_UNWOUND);
    frame->flags |= RETREAD_FRAME_RESUMED | (frame->call.origin ? RETREAD_FRAME_INFERRED : 0);
}

/* Opens the frames in `resuming`. Gives false if there are none. */
static bool resume(struct rt_thread *thread)
{
    size_t count = thread->resuming.count;

    if (count)
        make_outermost(&thread->resuming.items[count - 1]);
    for (size_t i = count; i--;) {
        struct rt_frame *frame = &thread->resuming.items[i];
        mark_resumed(frame);
        start_clocks(&frame->call, thread->time, thread->instructions);
        rt_stack_push(thread, *frame);
    }
    thread->resuming.count = 0;
    return count;
}

/* No suspended frame goes on. The stack is a new one, or older than the trace. */
static void start_unknown_stack(struct rt_thread *thread, const struct rt_arrival *arrival)
{
    struct rt_process_stacks *process = thread->process;

    if (arrival->info.flags & RT_INFO_ENTRY) {
        rt_stack_open(thread, arrival, RT_FRAME_ROOT, 0);
    } else if (rt_block_may_follow_call(arrival->block) || arrival->info.exit != RT_EXIT_INDIRECT) {
        rt_stack_open(thread, arrival, RETREAD_FRAME_INFERRED, 0);
        process->sites_are_partial |= rt_block_may_follow_call(arrival->block);
    } else {
        /* A few instructions in the function that made the fiber, which jump to the fiber's own. */
        rt_stack_open(thread, arrival, RETREAD_FRAME_INFERRED | RT_FRAME_FORWARDS | RT_FRAME_ROOT, 0);
    }
}

/* The stack is closed. `resuming` may already hold the frames that a note has found. */
static void enter_stack(struct rt_thread *thread, const struct rt_arrival *arrival,
                        const struct rt_stack_note *note)
{
    bool is_entry = arrival->info.flags & RT_INFO_ENTRY;

    note_switching_thread(thread);
    if (!thread->resuming.count && (!is_entry || !rt_stack_note_is_set(note)))
        rt_join_has(thread->join,
                    rt_suspended_take_by_address(thread, arrival->address, arrival->info.function));
    if (!resume(thread))
        start_unknown_stack(thread, arrival);
    thread->context = note->context;
    thread->entry_note = *note;
}

static size_t depth_of_innermost_setjmp(const struct rt_thread *thread)
{
    size_t depth = rt_depth(thread);

    while (depth && !thread->frames.items[depth].last_setjmp_site)
        depth--;
    return depth;
}

static void leave_stack(struct rt_thread *thread, enum rt_stack_use use, const struct rt_stack_note *note)
{
    struct rt_stack_copy stack = { .callee = *rt_stack_callee(thread), .stack_pointer = note->previous };
    size_t callee_depth = rt_depth_of(thread, rt_stack_callee(thread));
    size_t depth = use == RT_STACK_LOADED ? depth_of_innermost_setjmp(thread) : 0;
    unsigned ending = RETREAD_FRAME_SUSPENDED;

    if (depth && depth < callee_depth) {
        /* A longjmp saves nothing, so this stack can only go on where it called setjmp. */
        stack.callee = (struct rt_frame){ 0 };
        rt_stack_cut(thread, depth, RETREAD_FRAME_UNWOUND);
    } else if (use == RT_STACK_LOADED && !thread->process->switching_thread &&
               thread->frames.items[1].flags & RETREAD_FRAME_INFERRED) {
        /* Most likely a longjmp to a frame that is older than the trace. */
        depth = callee_depth - !!callee_depth;
        ending = RETREAD_FRAME_UNWOUND;
    } else {
        /* The call that switches is over: its return went to the other stack. */
        depth = callee_depth - !!callee_depth;
        rt_stack_cut(thread, depth, 0);
    }
    suspend(thread, depth, stack, ending);
}

/* The note of the branch that has just been taken. It is not set if the recorder made none. */
static struct rt_stack_note note_of_transfer(const struct rt_thread *thread)
{
    if (rt_stack_has_note(thread))
        return thread->note;
    /* A function that a switch has entered may return into the stack that the switch went to. */
    return rt_stack_callee(thread)->flags & (RT_FRAME_ROOT | RT_FRAME_LONGJMP) &&
                   thread->transfer.exit == RT_EXIT_RETURN
               ? thread->entry_note
               : (struct rt_stack_note){ 0 };
}

static bool find_by_note(struct rt_thread *thread, const struct rt_arrival *arrival,
                         const struct rt_stack_note *note, bool is_goroutine)
{
    if (rt_stack_note_is_set(note))
        rt_join_has(thread->join, rt_suspended_take_by_note(thread, arrival->address, note, is_goroutine));
    return thread->resuming.count;
}

void rt_stack_switch(struct rt_thread *thread, const struct rt_arrival *arrival, enum rt_stack_use use)
{
    struct rt_stack_note note = note_of_transfer(thread);
    struct rt_process_stacks *process = rt_stack_process(thread);

    rt_shard_needs_past(thread);
    if (!process)
        return;
    /* The stack that is left is a candidate too: a scheduler may switch to the fiber that is running. */
    leave_stack(thread, use, &note);
    if (!find_by_note(thread, arrival, &note, false) && rt_stack_note_is_set(&note) &&
        use == RT_STACK_SWAPPED && process->is_complete && rt_block_may_follow_call(arrival->block) &&
        !(arrival->info.flags & RT_INFO_ENTRY) && !rt_suspended_waits_at(process, arrival->address))
        process->notes_mislead = true;
    enter_stack(thread, arrival, &note);
}

static const char *linker_name_of(const struct rt_thread *thread, uint32_t function)
{
    return thread->join->block_infos.functions.by_id.items[function]->linker_name;
}

/*
 * A longjmp goes to where this stack called setjmp. A fiber that the trace has not seen may wait there too,
 * if this stack is itself a fiber, or if one function calls both setjmp and longjmp, as only a switch does.
 */
static bool may_jump_to_unseen_fiber(const struct rt_thread *thread, const struct rt_arrival *arrival)
{
    size_t depth = thread->process->is_complete ? 0 : depth_of_innermost_setjmp(thread);
    const struct rt_frame *frame = &thread->frames.items[depth];

    if (!depth || depth == rt_depth(thread) || frame->last_setjmp_site != arrival->address)
        return false;
    const char *callee = linker_name_of(thread, frame[1].function);
    return (callee && strstr(callee, "longjmp")) ||
           (thread->process->switching_thread &&
            thread->frames.items[1].flags & (RT_FRAME_ROOT | RETREAD_FRAME_RESUMED));
}

bool rt_stack_resume(struct rt_thread *thread, const struct rt_arrival *arrival, enum rt_stack_use use)
{
    struct rt_stack_note note = note_of_transfer(thread);
    struct rt_process_stacks *process = rt_stack_process(thread);

    /* A plain jump to a cold part is a case of a switch statement, whatever other frames there are. */
    if (use || !(arrival->info.flags & RT_INFO_UNNAMED_COLD) || thread->transfer.exit != RT_EXIT_INDIRECT)
        rt_shard_needs_past(thread);
    if (!process)
        return false;
    bool is_awaited = process->frame_count && (find_by_note(thread, arrival, &note, false) ||
                                               rt_suspended_waits_at(process, arrival->address));
    if (!is_awaited &&
        (use != RT_STACK_LOADED || rt_stack_note_is_set(&note) || !may_jump_to_unseen_fiber(thread, arrival)))
        return false;
    leave_stack(thread, use, &note);
    enter_stack(thread, arrival, &note);
    return true;
}

uint64_t rt_stack_pointer_after_transfer(const struct rt_thread *thread)
{
    return note_of_transfer(thread).pointer;
}

void rt_stack_enter_sigsetjmp(struct rt_thread *thread, const struct rt_arrival *arrival)
{
    rt_shard_needs_past(thread);
    thread->entry_note = note_of_transfer(thread);
    rt_stack_callee(thread)->flags |= RT_FRAME_LONGJMP;
    rt_stack_open(thread, arrival, RETREAD_FRAME_TAIL | RETREAD_FRAME_RESUMED,
                  rt_top(thread)->return_address);
}

/*
 * The frames in `resuming` have enclosed the stack since it began. Outer frames are revealed one at a time,
 * each into an empty stack, so if there are several they are suspended in turn and then resumed together.
 */
static void open_outer_frames(struct rt_thread *thread)
{
    size_t count = thread->resuming.count;

    for (size_t i = 0; i < count; i++) {
        struct rt_frame *saved = &thread->resuming.items[i];
        start_clocks(&saved->call, thread->stack_start_time, thread->stack_start_instructions);

        struct rt_frame frame = *saved;
        mark_resumed(&frame);
        make_outermost(&frame);
        frame.flags |= RT_FRAME_OUTER;
        rt_stack_push(thread, frame);
        if (count > 1) {
            rt_stack_cut(thread, 0, RETREAD_FRAME_SUSPENDED);
            stop_clocks(thread, &saved->call);
        }
    }
    if (count == 1) {
        thread->resuming.count = 0;
        return;
    }
    uint64_t context = thread->context;
    rt_stack_close(thread, RETREAD_FRAME_SUSPENDED);
    resume(thread);
    thread->context = context;
}

void rt_stack_return_to_caller(struct rt_thread *thread, const struct rt_arrival *arrival)
{
    struct rt_process_stacks *process = rt_stack_process(thread);
    bool is_entry = arrival->info.flags & RT_INFO_ENTRY;
    bool may_be_caller = !is_entry && rt_block_may_follow_call(arrival->block);
    uint64_t context = thread->context;

    if (process && !is_entry)
        rt_join_has(thread->join, rt_suspended_take_caller(thread, arrival->address, arrival->info.function));
    if (thread->resuming.count) {
        open_outer_frames(thread);
    } else if (may_be_caller) {
        rt_stack_infer_caller(thread, arrival);
    } else {
        /* No call pushed this address: a fiber's function has ended, or a signal was made to look like one.
         */
        rt_stack_close(thread, 0);
        rt_stack_open(thread, arrival, is_entry ? 0 : RETREAD_FRAME_INFERRED, 0);
        thread->context = context;
    }
}

/*
 * Go. A goroutine that blocks calls mcall, which moves to the thread's scheduler stack and never returns.
 * The scheduler ends in gogo, which jumps into a goroutine and abandons the scheduler's frames.
 */

/* The depth of a call of mcall or morestack that still has its goroutine's frames around it, or 0. */
static size_t depth_of_go_switch(const struct rt_thread *thread)
{
    for (size_t depth = rt_depth(thread); depth && rt_depth(thread) - depth < DEEPEST_GO_SWITCH; depth--)
        if (thread->frames.items[depth].flags & RT_FRAME_GO_SWITCH)
            return depth;
    return 0;
}

/* The frames from `depth` on are the scheduler's, and become a stack of their own. */
static void leave_goroutine(struct rt_thread *thread, size_t depth, bool has_ended)
{
    struct rt_frame *first = &thread->frames.items[depth];

    if (!rt_stack_process(thread) ||
        !rt_join_has(thread->join, RT_RESERVE(&thread->resuming, DEEPEST_GO_SWITCH)))
        return;
    first->flags &= ~RT_FRAME_GO_SWITCH;
    if (depth == 1)
        return;
    struct rt_stack_copy stack = { .callee = *first,
                                   .stack_pointer = first->stack_pointer,
                                   .is_goroutine = true };
    struct rt_frame *callee = first;
    while (callee->flags & RETREAD_FRAME_TAIL)
        stack.callee = *--callee;
    for (struct rt_frame *frame = rt_top(thread); frame >= first; frame--) {
        thread->resuming.items[thread->resuming.count] = *frame;
        stop_clocks(thread, &thread->resuming.items[thread->resuming.count++].call);
    }
    rt_stack_cut(thread, depth - 1, RETREAD_FRAME_SUSPENDED);
    rt_stack_cut(thread, rt_depth_of(thread, callee) - 1, 0);
    if (has_ended)
        rt_stack_close(thread, RETREAD_FRAME_UNWOUND);
    else
        suspend(thread, rt_depth(thread), stack, RETREAD_FRAME_SUSPENDED);
    resume(thread);
}

static bool is_go_function(const struct rt_thread *thread, uint32_t function, const char *name)
{
    return rt_is_go_runtime_function(linker_name_of(thread, function), name);
}

void rt_go_call_scheduler(struct rt_thread *thread, const struct rt_arrival *arrival)
{
    struct rt_frame *top = rt_top(thread);
    uint32_t target = arrival->info.function;

    rt_shard_needs_past(thread);
    if (!rt_depth(thread))
        return;
    top->flags |= RT_FRAME_GO_SWITCH;
    top->stack_pointer = note_of_transfer(thread).previous;
    /* Growing a stack and recovering from a panic are work for the goroutine, which then goes on. */
    if (is_go_function(thread, top->function, "mcall") && !is_go_function(thread, target, "recovery"))
        leave_goroutine(thread, rt_depth(thread), is_go_function(thread, target, "goexit0"));
}

void rt_go_preempt(struct rt_thread *thread)
{
    size_t depth = depth_of_go_switch(thread);

    rt_shard_needs_past(thread);
    if (depth)
        leave_goroutine(thread, depth, false);
}

void rt_go_resume(struct rt_thread *thread, const struct rt_arrival *arrival)
{
    struct rt_stack_note note = note_of_transfer(thread);
    struct rt_process_stacks *process = rt_stack_process(thread);

    rt_shard_needs_past(thread);
    if (!process)
        return;
    if (depth_of_go_switch(thread) && rt_stack_land(thread, arrival, 0) == RT_LANDED) {
        thread->context = note.context;
        return;
    }
    rt_stack_close(thread, RETREAD_FRAME_UNWOUND);
    /* Without its note, a goroutine would run while an outdated copy of its stack is kept. */
    if (!note.context && process->by_context.count)
        process->is_complete = false;
    find_by_note(thread, arrival, &note, true);
    enter_stack(thread, arrival, &note);
}

/* Growing a stack ends with a jump to where the call of morestack would return. */
static bool return_from_morestack(struct rt_thread *thread, uint64_t address)
{
    size_t depth = depth_of_go_switch(thread);

    while (depth && thread->frames.items[depth].flags & RETREAD_FRAME_TAIL)
        depth--;
    if (!depth || thread->frames.items[depth].return_address != address)
        return false;
    rt_stack_cut(thread, depth - 1, RETREAD_FRAME_UNWOUND);
    return true;
}

void rt_stack_switch_before_handler(struct rt_thread *thread)
{
    struct rt_stack_note note = note_of_transfer(thread);
    struct rt_arrival target = { .address = thread->resume_address };
    bool is_go = thread->stack_use == RT_STACK_GO_RESUME;

    if ((!is_go && thread->stack_use != RT_STACK_SWAPPED) || !target.address || !rt_stack_process(thread) ||
        (thread->transfer.exit != RT_EXIT_INDIRECT && thread->transfer.exit != RT_EXIT_RETURN))
        return;
    if (!is_go) {
        if (!find_by_note(thread, &target, &note, false))
            return;
        leave_stack(thread, RT_STACK_SWAPPED, &note);
    } else if (!return_from_morestack(thread, target.address)) {
        if (depth_of_go_switch(thread))
            return;
        rt_stack_close(thread, RETREAD_FRAME_UNWOUND);
        find_by_note(thread, &target, &note, true);
    }
    note_switching_thread(thread);
    resume(thread);
    thread->context = note.context;
    thread->note = (struct rt_stack_note){ 0 };
    thread->transfer = (struct rt_transfer){ 0 };
    thread->stack_use = RT_STACK_UNUSED;
}
