/* What a transfer of control means for the stack, once its target is known. */
#include "callstack/stack.h"

enum {
    SYSTEM_CALL_SIZE = 2,
    LOADER_DEPTH = 2, /* of the dynamic linker's stack when it jumps to the program */
};

static bool is_at(const struct rt_arrival *arrival, enum rt_info_flag flag)
{
    return arrival->info.flags & flag;
}

static void start_stack(struct rt_thread *thread, const struct rt_arrival *arrival)
{
    rt_stack_open(thread, arrival, is_at(arrival, RT_INFO_ENTRY) ? 0 : RETREAD_FRAME_INFERRED, 0);
}

static void start_program(struct rt_thread *thread, const struct rt_arrival *arrival)
{
    rt_stack_close(thread, RETREAD_FRAME_UNWOUND);
    rt_stack_reset(thread);
    rt_stack_start_process(thread);
    thread->pause = RT_PAUSE_NONE;
    thread->is_in_gap = false;
    rt_stack_open(thread, arrival, 0, 0);
}

/* Ends the running call. If it was a handler, the thread is back in the pause that it interrupted. */
static void finish_call(struct rt_thread *thread)
{
    const struct rt_frame *callee = rt_stack_callee(thread);

    thread->transfer = (struct rt_transfer){ 0 };
    if (callee->flags & RETREAD_FRAME_HANDLER) {
        thread->transfer = (struct rt_transfer){ callee->interrupted_return_address, callee->interrupted_exit,
                                                 callee->interrupted_binds };
        thread->stack_use = callee->interrupted_stack_use;
        if (callee->flags & RT_FRAME_INTERRUPTED_NOTE) {
            thread->note = thread->interrupted_note;
            thread->note.instructions = thread->instructions;
        }
        thread->pause = RT_PAUSE_UNTRACED;
    }
    thread->resume_address = callee->return_address;
    if (rt_depth(thread))
        rt_stack_cut(thread, rt_depth_of(thread, callee) - 1, 0);
}

/*
 * A tail call to a function that an earlier tail call has entered is a loop, and takes that frame's place.
 * The frame that was called stays, unless it only forwards the call.
 */
static void tail_call(struct rt_thread *thread, const struct rt_arrival *arrival)
{
    if (rt_shard_is_at_base(thread)) {
        rt_shard_leave_base(thread, arrival, false);
        return;
    }
    const struct rt_frame *top = rt_top(thread), *callee = rt_stack_callee(thread), *same = top;
    while (same >= callee && same->function != arrival->info.function)
        same--;

    if (same >= callee && !is_at(arrival, RT_INFO_ENTRY)) {
        rt_stack_cut(thread, rt_depth_of(thread, same), 0);
        return;
    }
    if (same <= callee && !(top->flags & RT_FRAME_FORWARDS) && top - callee < RT_LONGEST_TAIL_CHAIN) {
        rt_stack_open(thread, arrival, RETREAD_FRAME_TAIL, top->return_address);
        return;
    }
    const struct rt_frame *replaced = same <= callee ? top : same;
    struct rt_frame frame = *replaced;
    frame.function = arrival->info.function;
    frame.flags &= RETREAD_FRAME_TAIL | RETREAD_FRAME_HANDLER | RT_FRAME_ROOT;
    frame.flags |= thread->transfer.binds ? RT_FRAME_FORWARDS : 0;
    frame.setjmp_sites = frame.last_setjmp_site = frame.stack_pointer = 0;
    frame.call = rt_call_begin(thread);
    frame.offset = frame.site = arrival->block->offset;
    rt_stack_cut(thread, rt_depth_of(thread, replaced) - 1, 0);
    rt_stack_push(thread, frame);
}

/*
 * A return or jump to the middle of a function that is not the expected one. Gives false if nothing explains
 * it: no frame waits there, and it is no landing pad.
 */
static bool go_to_waiting_frame(struct rt_thread *thread, const struct rt_arrival *arrival,
                                enum rt_stack_use use)
{
    if (rt_stack_resume(thread, arrival, use))
        return true;
    enum rt_landing landing = rt_stack_land(thread, arrival, rt_stack_pointer_after_transfer(thread));
    if (landing == RT_LANDING_PAD_UNCLAIMED) {
        /* The frame that catches is not known, and neither is how many frames lay between. */
        uint64_t context = thread->context;
        rt_stack_close(thread, RETREAD_FRAME_UNWOUND);
        start_stack(thread, arrival);
        thread->context = context;
    }
    return landing != RT_LANDING_UNCLAIMED;
}

static void jump_indirectly(struct rt_thread *thread, const struct rt_arrival *arrival, enum rt_stack_use use)
{
    if (thread->base_depth && rt_block_starts_program(arrival->block))
        rt_shard_needs_past(thread);
    if (rt_depth(thread) <= LOADER_DEPTH && rt_block_starts_program(arrival->block)) {
        rt_stack_cut(thread, 0, 0);
        start_program(thread, arrival);
    } else if (use && arrival->info.stack_use == RT_STACK_RETURNED) {
        rt_stack_enter_sigsetjmp(thread, arrival);
    } else if (arrival->address == rt_top(thread)->return_address) {
        finish_call(thread);
        thread->pause = RT_PAUSE_NONE;
    } else if (is_at(arrival, RT_INFO_ENTRY)) {
        if (use && !(rt_top(thread)->flags & RT_FRAME_FORWARDS))
            rt_stack_switch(thread, arrival, use);
        else
            tail_call(thread, arrival);
    } else if (!use && is_at(arrival, RT_INFO_UNBOUNDED)) {
        tail_call(thread, arrival);
    } else if (!go_to_waiting_frame(thread, arrival, use)) {
        if (use)
            rt_stack_switch(thread, arrival, use);
        else if (!is_at(arrival, RT_INFO_UNNAMED_COLD))
            tail_call(thread, arrival);
    }
}

static void complete_jump(struct rt_thread *thread, const struct rt_arrival *arrival, enum rt_stack_use use)
{
    uint32_t function = arrival->info.function;
    bool stays = function == thread->last_function || function == rt_top(thread)->function;

    if (stays && !(use && is_at(arrival, RT_INFO_UNBOUNDED)))
        return;
    if (thread->base_depth == 1 && rt_shard_is_at_base(thread) && !use &&
        !is_at(arrival, RT_INFO_UNNAMED_COLD)) {
        rt_shard_leave_base(thread, arrival, false);
    } else if (thread->transfer.exit == RT_EXIT_INDIRECT) {
        jump_indirectly(thread, arrival, use);
    } else if (!is_at(arrival, RT_INFO_UNNAMED_COLD)) {
        thread->stack_use = RT_STACK_UNUSED;
        tail_call(thread, arrival);
    }
}

static void complete_return(struct rt_thread *thread, const struct rt_arrival *arrival)
{
    const struct rt_frame *callee = rt_stack_callee(thread);
    uint64_t expected = rt_top(thread)->return_address;
    enum rt_stack_use use = callee->flags & RT_FRAME_LONGJMP ? RT_STACK_LOADED : RT_STACK_UNUSED;

    if (arrival->address == expected) {
        finish_call(thread);
    } else if (rt_shard_is_at_base(thread)) {
        rt_shard_leave_base(thread, arrival, true);
    } else if (!expected && !use && !(callee->flags & RT_FRAME_ROOT)) {
        rt_stack_cut(thread, 0, 0);
        rt_stack_return_to_caller(thread, arrival);
    } else if (callee->flags & RT_FRAME_ROOT || is_at(arrival, RT_INFO_ENTRY) ||
               !go_to_waiting_frame(thread, arrival, use)) {
        rt_stack_switch(thread, arrival, use);
    }
}

static void open_handler(struct rt_thread *thread, const struct rt_arrival *arrival)
{
    rt_stack_switch_before_handler(thread);

    struct rt_frame frame = {
        .return_address = thread->resume_address,
        .offset = arrival->block->offset,
        .site = arrival->block->offset,
        .interrupted_return_address = thread->transfer.return_address,
        .interrupted_exit = thread->transfer.exit,
        .interrupted_binds = thread->transfer.binds,
        .interrupted_stack_use = thread->stack_use,
        .flags = RETREAD_FRAME_HANDLER | (is_at(arrival, RT_INFO_STUB) ? RT_FRAME_FORWARDS : 0),
        .function = arrival->info.function,
        .call = rt_call_begin(thread),
    };
    if (rt_stack_has_note(thread)) {
        frame.flags |= RT_FRAME_INTERRUPTED_NOTE;
        thread->interrupted_note = thread->note;
    }
    thread->stack_use = RT_STACK_UNUSED;
    rt_stack_push(thread, frame);
}

static bool awaits_return_to(const struct rt_thread *thread, uint64_t address)
{
    return rt_top(thread)->return_address == address;
}

/* Execution goes on after a pause, but not where it stopped. */
static void resume_elsewhere(struct rt_thread *thread, const struct rt_arrival *arrival, enum rt_pause pause)
{
    bool may_be_entry = is_at(arrival, RT_INFO_ENTRY) ||
                        (is_at(arrival, RT_INFO_UNBOUNDED) && !awaits_return_to(thread, arrival->address));

    /* The base frame's return address is not known. */
    if (pause == RT_PAUSE_ABORTED || (rt_shard_is_at_base(thread) && pause != RT_PAUSE_TRAP &&
                                      !(pause == RT_PAUSE_UNTRACED && is_at(arrival, RT_INFO_ENTRY))))
        rt_shard_needs_past(thread);
    if (pause == RT_PAUSE_ABORTED) {
        if (arrival->info.function != rt_top(thread)->function &&
            rt_stack_land(thread, arrival, 0) != RT_LANDED)
            tail_call(thread, arrival);
    } else if (pause == RT_PAUSE_JUMPED && awaits_return_to(thread, arrival->address)) {
        finish_call(thread);
    } else if (pause == RT_PAUSE_JUMPED && is_at(arrival, RT_INFO_ENTRY)) {
        finish_call(thread);
        if (rt_depth(thread))
            open_handler(thread, arrival);
        else
            start_stack(thread, arrival);
    } else if (pause == RT_PAUSE_TRAP || (pause == RT_PAUSE_UNTRACED && may_be_entry)) {
        open_handler(thread, arrival);
    } else if (!rt_stack_resume(thread, arrival, RT_STACK_UNUSED) &&
               rt_stack_land(thread, arrival, 0) != RT_LANDED) {
        rt_stack_close(thread, RETREAD_FRAME_UNFINISHED);
        start_stack(thread, arrival);
    }
    thread->pause = RT_PAUSE_NONE;
}

/* Gives true if the transfer that the pause interrupted is still to be completed. */
static bool end_pause(struct rt_thread *thread, const struct rt_arrival *arrival)
{
    enum rt_pause pause = thread->pause;
    bool restarts = thread->transfer.exit == RT_EXIT_SYSTEM_CALL &&
                    arrival->address == thread->resume_address - SYSTEM_CALL_SIZE;

    thread->pause = RT_PAUSE_NONE;
    /* In the gap, the thread may have run any stack that another thread had suspended. */
    if (thread->is_in_gap)
        rt_stack_forget_suspended(thread);
    thread->is_in_gap = false;
    if (rt_depth(thread) && pause <= RT_PAUSE_UNTRACED &&
        (arrival->address == thread->resume_address || restarts))
        return true;
    if (rt_block_starts_program(arrival->block))
        start_program(thread, arrival);
    else if (rt_depth(thread))
        resume_elsewhere(thread, arrival, pause);
    else if (thread->stack_serial && !is_at(arrival, RT_INFO_ENTRY))
        rt_stack_infer_caller(thread, arrival);
    else if (thread->stack_serial || thread->just_enabled)
        start_stack(thread, arrival);
    else
        rt_stack_open(thread, arrival, RETREAD_FRAME_INFERRED, 0);
    return false;
}

/* Gives false if the transfer goes on, through a stub. */
static bool settle(struct rt_thread *thread, const struct rt_arrival *arrival)
{
    for (;;) {
        if (thread->pause && !end_pause(thread, arrival))
            return true;
        bool returns = thread->transfer.exit == RT_EXIT_RETURN;
        if (is_at(arrival, RT_INFO_STUB) && !(returns && awaits_return_to(thread, arrival->address)))
            return false;
        if (!returns || !(rt_stack_callee(thread)->flags & RETREAD_FRAME_HANDLER))
            break;
        finish_call(thread);
    }

    /* A load of the stack pointer bears on the first call, return or indirect jump that follows it. */
    enum rt_exit exit = thread->transfer.exit;
    bool is_direct = exit == RT_EXIT_DIRECT || exit >= RT_EXIT_SYSTEM_CALL;
    enum rt_stack_use use = is_direct ? RT_STACK_UNUSED : thread->stack_use;
    if (!is_direct)
        thread->stack_use = RT_STACK_UNUSED;

    if (exit == RT_EXIT_CALL) {
        if (use == RT_STACK_GO_LEAVE)
            rt_go_call_scheduler(thread, arrival);
        rt_stack_open(thread, arrival, 0, thread->transfer.return_address);
    } else if (use == RT_STACK_GO_RESUME) {
        rt_go_resume(thread, arrival);
    } else if (use == RT_STACK_SWAPPED) {
        rt_stack_switch(thread, arrival, use);
    } else if (exit == RT_EXIT_RETURN) {
        complete_return(thread, arrival);
    } else {
        complete_jump(thread, arrival, use);
    }
    /* The note of a setjmp comes before its first block. */
    if (!is_direct && arrival->info.stack_use != RT_STACK_SAVED)
        thread->note = (struct rt_stack_note){ 0 };
    return true;
}

void rt_transfer_complete(struct rt_thread *thread, const struct rt_arrival *arrival)
{
    if (settle(thread, arrival))
        thread->transfer = (struct rt_transfer){ 0 };
    if (!rt_depth(thread))
        start_stack(thread, arrival);
    if (thread->transaction == RT_TRANSACTION_BEGINS)
        rt_stack_begin_transaction(thread);
}

static void pause_at(struct rt_thread *thread, enum rt_pause pause, uint64_t resume_address)
{
    thread->pause = pause;
    thread->resume_address = resume_address;
}

/* The running call returns to code that the trace does not show. */
static void return_unseen(struct rt_thread *thread)
{
    finish_call(thread);
    thread->pause = RT_PAUSE_UNTRACED;
}

/* For a frame that has just called setjmp. */
static void note_stack_pointer(struct rt_frame *frame, uint64_t pointer)
{
    if (frame->stack_pointer && frame->stack_pointer != pointer)
        frame->flags |= RT_FRAME_VARYING_STACK;
    frame->stack_pointer = frame->flags & RT_FRAME_VARYING_STACK ? 0 : pointer;
}

static void note_stack_use(struct rt_thread *thread, enum rt_stack_use use)
{
    struct rt_frame *callee = rt_stack_callee(thread);

    if (use == RT_STACK_SAVED && callee->return_address) {
        callee[-1].setjmp_sites |= rt_return_site_bit(callee->return_address);
        callee[-1].last_setjmp_site = callee->return_address;
        /* A longjmp leaves the stack as this call's return would: without the return address. */
        if (rt_stack_has_note(thread) && thread->note.pointer == thread->note.previous)
            note_stack_pointer(callee - 1, thread->note.pointer + sizeof(uint64_t));
        thread->note = (struct rt_stack_note){ 0 };
    } else if (use == RT_STACK_RETURNED && callee->return_address && callee->stack_pointer) {
        note_stack_pointer(callee - 1, callee->stack_pointer);
    } else if (use == RT_STACK_GO_SCHEDULE) {
        rt_go_preempt(thread);
    } else if (use >= RT_STACK_LOADED) {
        thread->stack_use = RT_MAX(thread->stack_use, (uint8_t)use);
    }
}

static bool may_be_handler(const struct rt_frame *frame)
{
    return frame->flags & RETREAD_FRAME_HANDLER || !frame->return_address;
}

void rt_transfer_begin(struct rt_thread *thread, struct rt_block_info info, uint64_t end_address)
{
    struct rt_transfer *transfer = &thread->transfer;

    if (RT_UNLIKELY(info.stack_use))
        note_stack_use(thread, info.stack_use);
    if (info.exit == RT_EXIT_SIGRETURN && may_be_handler(rt_stack_callee(thread))) {
        return_unseen(thread);
    } else if (info.exit >= RT_EXIT_SYSTEM_CALL) {
        *transfer = (struct rt_transfer){ .exit = RT_EXIT_SYSTEM_CALL };
        pause_at(thread, RT_PAUSE_TRAP, end_address);
    } else if (!(info.flags & RT_INFO_STUB)) {
        *transfer = (struct rt_transfer){ end_address, info.exit };
    } else if (info.exit == RT_EXIT_RETURN) {
        /* A call straight to a return thunk is over before it has a frame. */
        transfer->exit = transfer->exit == RT_EXIT_CALL ? RT_EXIT_DIRECT : RT_EXIT_RETURN;
    } else {
        transfer->exit = RT_MAX(transfer->exit, info.exit);
        transfer->binds |= !!(info.flags & RT_INFO_BINDS);
    }
}

static void interrupt(struct rt_thread *thread, const struct retread_event *event, enum rt_pause pause)
{
    uint64_t address = event->flags & RETREAD_EVENT_HAS_ADDRESS ? event->address : 0;

    /* A return that is over must not get the handler as its callee. */
    if (thread->transfer.exit == RT_EXIT_RETURN && thread->stack_use != RT_STACK_SWAPPED && address &&
        awaits_return_to(thread, address))
        finish_call(thread);
    pause_at(thread, pause, address);
}

/* Tracing stops at a branch, as it does at the edge of an address filter. */
static void branch_out(struct rt_thread *thread)
{
    if (thread->transfer.exit == RT_EXIT_RETURN) {
        return_unseen(thread);
        return;
    }
    pause_at(thread, thread->transfer.exit == RT_EXIT_CALL ? RT_PAUSE_UNTRACED : RT_PAUSE_JUMPED,
             thread->transfer.return_address);
    thread->transfer = (struct rt_transfer){ 0 };
}

static void change_transaction(struct rt_thread *thread, const struct retread_event *event)
{
    if (event->transaction.in_transaction) {
        thread->transaction = thread->transaction ?: RT_TRANSACTION_BEGINS;
        return;
    }
    if (event->transaction.aborted && thread->transaction != RT_TRANSACTION_BEGINS) {
        if (thread->transaction == RT_TRANSACTION_OPEN)
            rt_stack_abort_transaction(thread);
        thread->transfer = (struct rt_transfer){ 0 };
    }
    if (event->transaction.aborted && thread->pause != RT_PAUSE_UNKNOWN)
        thread->pause = RT_PAUSE_ABORTED;
    thread->transaction = RT_NO_TRANSACTION;
}

static void take_stack_note(struct rt_thread *thread, const struct retread_event *event)
{
    thread->note = (struct rt_stack_note){ event->stack.pointer, event->stack.previous, event->stack.context,
                                           thread->instructions };
}

void rt_transfer_event(struct rt_thread *thread, const struct retread_event *event)
{
    if (event->flags & RETREAD_EVENT_STATUS)
        return;
    if (event->type == RETREAD_EVENT_TRANSACTION) {
        change_transaction(thread, event);
    } else if (event->type == RETREAD_EVENT_STACK) {
        take_stack_note(thread, event);
    } else if (event->type == RETREAD_EVENT_ENABLE) {
        thread->just_enabled = true;
    } else if (event->type == RETREAD_EVENT_INTERRUPT && !thread->pause) {
        interrupt(thread, event, RT_PAUSE_TRAP);
    } else if (event->type == RETREAD_EVENT_DISABLE) {
        if (thread->pause)
            thread->pause = RT_MAX(thread->pause, RT_PAUSE_UNTRACED);
        else if (event->flags & RETREAD_EVENT_ASYNCHRONOUS)
            interrupt(thread, event, RT_PAUSE_UNTRACED);
        else
            branch_out(thread);
    }
}
