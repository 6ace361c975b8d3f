#include "callstack/suspended.h"

#include "callstack/waiting_frames.h"

enum {
    MOST_FRAMES = 1 << 20,
    MOST_FRAMES_AT_SITE = 1 << 17, /* fibers that have ended look like suspended ones, and would pile up */
    MOST_COMPARED_FRAMES = 64,
    /* A switch pops the registers that it pushed, so a stack goes on a little above where it was left. */
    MOST_POPPED_BYTES = 256,
    /* Go moves a stack in order to shrink it. Stacks are aligned to this, so the lower bits stay. */
    GO_STACK_ALIGNMENT = 2048,
};

static struct rt_wait_site *site_at(const struct rt_process_stacks *stacks, uint64_t address)
{
    const uint64_t *slot = rt_map_find(&stacks->sites, address);
    struct rt_wait_site *site = slot ? (struct rt_wait_site *)*slot : NULL;
    return site && site->count ? site : NULL;
}

bool rt_suspended_waits_at(const struct rt_process_stacks *stacks, uint64_t address)
{
    return site_at(stacks, address);
}

static void dequeue(struct rt_process_stacks *stacks, struct rt_waiting_frame *waiting)
{
    rt_waiting_hold(waiting);
    for (struct rt_queue_place *place = waiting->places; place < waiting->places + RT_WAYS; place++) {
        struct rt_wait_site *site = RT_TAKE(place->site);
        if (!site)
            continue;
        *(place->older ? &place->older->newer : &site->oldest) = place->newer;
        *(place->newer ? &place->newer->older : &site->newest) = place->older;
        site->queued--;
        waiting->references--;
    }
    rt_waiting_release(stacks, waiting);
}

/* Takes out a frame that may in truth still be waiting, here or at its other site. */
static void dequeue_by_guess(struct rt_process_stacks *stacks, struct rt_waiting_frame *waiting)
{
    for (int way = 0; way < RT_WAYS; way++)
        if (waiting->places[way].site)
            waiting->places[way].site->was_guessed = true;
    dequeue(stacks, waiting);
}

static void count_down(struct rt_process_stacks *stacks, struct rt_wait_site *site)
{
    if (!site)
        return;
    site->count--;
    while (site->queued > site->count)
        dequeue_by_guess(stacks, site->oldest->owner);
    if (!site->count) {
        rt_waiting_release(stacks, site->example);
        *site = (struct rt_wait_site){ 0 };
    }
}

/* The innermost frames may wait at one site in different ways, so of them only the function counts. */
static size_t count_shared(const struct rt_waiting_frame *a, const struct rt_waiting_frame *b, size_t most)
{
    size_t shared = 1;

    if (a->frame.function != b->frame.function)
        return 0;
    if (!a->caller && !b->caller)
        return (a->frame.flags ^ b->frame.flags) & RT_FRAME_ROOT ? RT_MIN(most, shared) : most;
    for (a = a->caller, b = b->caller; a && b && shared < most; a = a->caller, b = b->caller, shared++) {
        if (a->shape == b->shape)
            return most;
        if (a->link != b->link || shared == MOST_COMPARED_FRAMES)
            break;
    }
    return RT_MIN(most, shared);
}

static bool enqueue(struct rt_process_stacks *stacks, struct rt_waiting_frame *waiting, enum rt_way way)
{
    if (!waiting->addresses[way])
        return true;
    uint64_t *slot = rt_map_insert(&stacks->sites, waiting->addresses[way]);
    if (slot && !*slot)
        *slot = (uintptr_t)calloc(1, sizeof(struct rt_wait_site));
    struct rt_wait_site *site = slot ? (struct rt_wait_site *)*slot : NULL;
    if (!site)
        return false;

    site->shared = site->example ? count_shared(site->example, waiting, site->shared) : SIZE_MAX;
    site->example = site->example ?: rt_waiting_hold(waiting);
    site->count++;
    rt_waiting_append(site, rt_waiting_hold(waiting), way);
    if (site->queued > MOST_FRAMES_AT_SITE)
        dequeue_by_guess(stacks, site->oldest->owner);
    return true;
}

/* A newer stack at the same place means that the memory of the older one has been used again. */
static bool file_under(struct rt_process_stacks *stacks, struct rt_map *map, uint64_t key,
                       struct rt_waiting_frame *waiting)
{
    if (!key)
        return true;
    uint64_t *slot = rt_map_insert(map, key);
    if (!slot)
        return false;
    rt_waiting_release(stacks, (struct rt_waiting_frame *)*slot);
    *slot = (uintptr_t)rt_waiting_hold(waiting);
    return true;
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = rt_hash(hash ^ value);
    return hash ^ hash >> 32;
}

static struct rt_waiting_frame *make_waiting(const struct rt_frame *frame, const struct rt_frame *callee,
                                             struct rt_waiting_frame *caller)
{
    struct rt_waiting_frame *waiting = malloc(sizeof *waiting);
    unsigned entry = callee->flags & (RETREAD_FRAME_TAIL | RETREAD_FRAME_HANDLER);
    uint64_t address = entry & RETREAD_FRAME_TAIL ? 0 : callee->return_address;

    if (!waiting)
        return NULL;
    /* A signal came between a call and its target: the frame goes on when that call returns. */
    if (entry & RETREAD_FRAME_HANDLER && callee->interrupted_exit == RT_EXIT_CALL)
        address = callee->interrupted_return_address;
    uint64_t link = mix(mix(mix(frame->function, entry), address), callee->return_address);
    *waiting = (struct rt_waiting_frame){
        *frame,
        caller,
        { address, frame->last_setjmp_site },
        .link = link,
        .shape = mix(link, caller ? caller->shape : frame->flags & RT_FRAME_ROOT),
        .stack_pointer = frame->stack_pointer,
        .references = 1,
    };
    return waiting;
}

static bool add_frames(struct rt_process_stacks *stacks, const struct rt_stack_copy *stack, bool is_noted,
                       struct rt_waiting_frame **top)
{
    for (size_t i = 0; i < stack->count; i++) {
        const struct rt_frame *frame = &stack->frames[i];
        struct rt_waiting_frame *waiting =
            make_waiting(frame, i + 1 < stack->count ? frame + 1 : &stack->callee, *top);
        if (!waiting)
            return false;
        *top = waiting;
        stacks->frame_count++;
        if (!is_noted && !enqueue(stacks, waiting, RT_BY_RETURN))
            return false;
        if (is_noted && frame->last_setjmp_site && frame->stack_pointer
                ? !file_under(stacks, &stacks->by_stack_pointer, frame->stack_pointer, waiting)
                : !enqueue(stacks, waiting, RT_BY_LONGJMP))
            return false;
    }
    return true;
}

bool rt_suspended_add(struct rt_process_stacks *stacks, const struct rt_stack_copy *stack)
{
    bool is_noted = (stack->is_goroutine ? stack->context : stack->stack_pointer) && !stacks->notes_mislead;
    struct rt_waiting_frame *top = NULL;

    if (stacks->frame_count + stack->count > MOST_FRAMES)
        rt_suspended_clear(stacks);
    stacks->sites_are_partial |= is_noted;

    bool fits = add_frames(stacks, stack, is_noted, &top);
    if (fits && top && is_noted && top->addresses[RT_BY_RETURN]) {
        top->stack_pointer = stack->stack_pointer;
        fits =
            file_under(stacks, &stacks->by_context, stack->context, top) &&
            file_under(stacks, &stacks->by_stack_pointer, stack->is_goroutine ? 0 : top->stack_pointer, top);
    }
    rt_waiting_release(stacks, top);
    return fits;
}

static bool give(struct rt_thread *thread, const struct rt_frame *frame, bool is_guess)
{
    if (!RT_PUSH(&thread->resuming, *frame))
        return false;
    struct rt_frame_call *call = &thread->resuming.items[thread->resuming.count - 1].call;
    call->origin = RT_MAX(call->origin, is_guess ? RT_CALL_GUESSED : RT_CALL_SEEN);
    return true;
}

/* It is certain that this frame goes on, so its own callers do. */
static bool take_whole_stack(struct rt_thread *thread, struct rt_waiting_frame *top, bool may_be_outdated)
{
    struct rt_process_stacks *stacks = thread->process;
    bool fits = true;

    rt_waiting_hold(top);
    for (struct rt_waiting_frame *waiting = top; waiting; waiting = waiting->caller) {
        struct rt_wait_site *sites[RT_WAYS] = { waiting->places[RT_BY_RETURN].site,
                                                waiting->places[RT_BY_LONGJMP].site };
        /* If a guess has taken this frame, the frame that went on in truth is still in the queue. */
        if (waiting->has_gone_on && !sites[RT_BY_RETURN])
            sites[RT_BY_RETURN] = site_at(stacks, waiting->addresses[RT_BY_RETURN]);
        fits = fits && give(thread, &waiting->frame, may_be_outdated);
        waiting->has_gone_on = true;
        dequeue(stacks, waiting);
        count_down(stacks, sites[RT_BY_RETURN]);
        count_down(stacks, sites[RT_BY_LONGJMP] && sites[RT_BY_LONGJMP]->count ? sites[RT_BY_LONGJMP] : NULL);
    }
    rt_waiting_release(stacks, top);
    return fits;
}

static bool waits_at(const struct rt_waiting_frame *waiting, uint64_t address)
{
    return waiting->addresses[RT_BY_RETURN] == address || waiting->addresses[RT_BY_LONGJMP] == address;
}

static void set_likely_caller(struct rt_thread *thread, struct rt_waiting_frame *waiting)
{
    rt_waiting_hold(waiting);
    rt_waiting_release(thread->process, thread->likely_caller);
    thread->likely_caller = waiting;
}

void rt_suspended_drop_likely_caller(struct rt_thread *thread)
{
    if (thread->likely_caller)
        set_likely_caller(thread, NULL);
}

/* Passes over the frames that made tail calls, which no return goes to. */
static struct rt_waiting_frame *likely_caller_at(const struct rt_thread *thread, uint64_t address)
{
    struct rt_waiting_frame *waiting = thread->likely_caller;

    while (waiting && !waiting->addresses[RT_BY_RETURN])
        waiting = waiting->caller;
    return waiting && !waiting->has_gone_on && waits_at(waiting, address) ? waiting : NULL;
}

/*
 * One of the frames that wait at `address` goes on, and all of them look like `example`. Which call it is
 * cannot be known: we take the one that has waited longest, or the caller of the previous guess.
 */
static bool take_by_guess(struct rt_thread *thread, const struct rt_waiting_frame *example, uint64_t address)
{
    struct rt_process_stacks *stacks = thread->process;
    struct rt_wait_site *site = address ? site_at(stacks, address) : NULL;
    struct rt_waiting_frame *guess = address ? likely_caller_at(thread, address) : thread->likely_caller;
    struct rt_frame frame = example->frame;

    if (!guess && site && site->oldest)
        guess = site->oldest->owner;
    if (guess && guess->frame.function != frame.function)
        guess = NULL;
    if (guess) {
        frame.call = guess->frame.call;
        frame.setjmp_sites |= guess->frame.setjmp_sites;
        frame.site = guess->frame.site;
        guess->has_gone_on = true;
        rt_waiting_hold(guess);
        dequeue_by_guess(stacks, guess);
    } else {
        frame.call.origin = RT_CALL_UNSEEN;
    }
    frame.stack_pointer = 0;
    set_likely_caller(thread, guess ? guess->caller : NULL);
    rt_waiting_release(stacks, guess);
    if (site)
        site->was_guessed = true;
    count_down(stacks, site);
    return give(thread, &frame, true);
}

static bool take_shared_frames(struct rt_thread *thread, struct rt_waiting_frame *example, size_t shared,
                               uint64_t address)
{
    bool fits = true;

    rt_waiting_hold(example);
    const struct rt_waiting_frame *next = example;
    for (size_t i = 0; fits && next && i < shared; i++, next = next->caller)
        fits = take_by_guess(thread, next, i ? next->addresses[RT_BY_RETURN] : address);
    if (fits && shared != SIZE_MAX && thread->resuming.count)
        thread->resuming.items[thread->resuming.count - 1].flags &= ~RT_FRAME_ROOT;
    rt_waiting_release(thread->process, example);
    return fits;
}

bool rt_suspended_take_caller(struct rt_thread *thread, uint64_t address, uint32_t function)
{
    struct rt_process_stacks *stacks = thread->process;
    struct rt_wait_site *site = site_at(stacks, address);
    struct rt_waiting_frame *likely = likely_caller_at(thread, address);
    struct rt_waiting_frame *example = site ? site->example : likely;

    if (!example)
        return true;
    /* An unknown stack may wait here too. Then only the frame itself is certain, since it is running. */
    if (!site || !stacks->is_complete || stacks->sites_are_partial)
        return take_shared_frames(thread, example, example->frame.function == function, address);
    if (site->count == 1 && site->oldest && !site->was_guessed) {
        set_likely_caller(thread, NULL);
        return take_whole_stack(thread, site->oldest->owner, false);
    }
    return take_shared_frames(thread, example, site->shared, address);
}

bool rt_suspended_take_by_address(struct rt_thread *thread, uint64_t address, uint32_t function)
{
    rt_suspended_drop_likely_caller(thread);
    return rt_suspended_take_caller(thread, address, function);
}

static struct rt_waiting_frame *still_waiting(const struct rt_map *map, uint64_t key, uint64_t address)
{
    const uint64_t *slot = rt_map_find(map, key);
    struct rt_waiting_frame *top = slot ? (struct rt_waiting_frame *)*slot : NULL;

    if (!top || !waits_at(top, address))
        return NULL;
    for (const struct rt_waiting_frame *waiting = top; waiting; waiting = waiting->caller)
        if (waiting->has_gone_on)
            return NULL;
    return top;
}

static bool take_goroutine(struct rt_thread *thread, uint64_t address, const struct rt_stack_note *note)
{
    struct rt_process_stacks *stacks = thread->process;
    struct rt_waiting_frame *top = still_waiting(&stacks->by_context, note->context, address);

    if (!top)
        return true;
    uint64_t distance = note->pointer - top->stack_pointer;
    /* Unless all is known, the goroutine may have run unseen, and stopped again in another call. */
    if (stacks->is_complete ? !top->stack_pointer || distance % GO_STACK_ALIGNMENT <= MOST_POPPED_BYTES
                            : distance <= MOST_POPPED_BYTES)
        return take_whole_stack(thread, top, !stacks->is_complete);
    set_likely_caller(thread, top);
    return take_shared_frames(thread, top, 1, address);
}

bool rt_suspended_take_by_note(struct rt_thread *thread, uint64_t address, const struct rt_stack_note *note,
                               bool is_goroutine)
{
    const struct rt_process_stacks *stacks = thread->process;

    rt_suspended_drop_likely_caller(thread);
    if (is_goroutine)
        return take_goroutine(thread, address, note);

    /* Fibers that take turns on one piece of memory have the same stack pointer, but not the same context. */
    struct rt_waiting_frame *top = still_waiting(&stacks->by_context, note->context, address);
    if (top && note->pointer - top->stack_pointer > MOST_POPPED_BYTES)
        top = NULL;
    for (uint64_t popped = 0; !top && popped <= MOST_POPPED_BYTES; popped += sizeof(uint64_t))
        top = still_waiting(&stacks->by_stack_pointer, note->pointer - popped, address);

    bool may_have_moved = !stacks->is_complete && stacks->switching_thread != thread;
    return !top || take_whole_stack(thread, top, may_have_moved);
}

static void clear_map(struct rt_process_stacks *stacks, struct rt_map *map)
{
    size_t cursor = 0;

    for (const struct rt_map_entry *entry; (entry = rt_map_next(map, &cursor));)
        rt_waiting_release(stacks, (struct rt_waiting_frame *)entry->value);
    rt_map_release(map);
}

void rt_suspended_clear(struct rt_process_stacks *stacks)
{
    size_t cursor = 0;

    for (const struct rt_map_entry *entry; (entry = rt_map_next(&stacks->sites, &cursor));) {
        struct rt_wait_site *site = (struct rt_wait_site *)entry->value;
        while (site && site->oldest)
            dequeue(stacks, site->oldest->owner);
        if (site)
            rt_waiting_release(stacks, site->example);
        free(site);
    }
    rt_map_release(&stacks->sites);
    clear_map(stacks, &stacks->by_stack_pointer);
    clear_map(stacks, &stacks->by_context);
    stacks->is_complete = false;
}
