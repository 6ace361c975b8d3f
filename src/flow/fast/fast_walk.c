#include "flow/fast/fast_walk.h"

enum {
    LONGEST_PLAIN_PACKET = 17 /* a TIP, and a look at its padding */,
    MOST_DIRECT_BLOCKS = RT_FAST_WALK_MARGIN - RT_TNT64_BITS - 3
};

struct runner {
    struct rt_stepper *stepper;
    struct rt_fast_walk *walk;
    const uint8_t *at, *limit;
    const uint8_t *last_packet, *last_tnt;
    const struct retread_block **out;
    struct rt_place place; /* the block is NULL once the fast walk cannot go on; `ip` then says where it is */
    uint64_t ip;
    uint64_t bits;
    unsigned bit_count;
    uint32_t top, depth;
    struct rt_block **callers; /* beside the return stack's ring: the block that last pushed each entry */
};

/* The size of a PAD, MTC or short CYC, else 0. With `trace events`, its clock takes the packet. */
RT_INLINE size_t pass_filler(const uint8_t *at, struct rt_event_reader *events)
{
    if (*at == RT_OP_PAD)
        return 1;
    if (*at == RT_OP_MTC) {
        if (events)
            rt_clock_mtc(&events->clock, events->options.processor, at[1]);
        return 2;
    }
    if ((*at & 3) != 3)
        return 0;

    uint64_t cycles = *at >> 3;
    size_t size = 1;
    if (*at & 4) {
        if (at[1] == RT_OP_EXTENDED && at[2] == RT_EXT_OVF)
            return 0; /* SKD007 */
        do {
            if (size == 5)
                return 0;
            cycles |= (uint64_t)(at[size] >> 1) << (7 * size - 2);
        } while (at[size++] & 1);
    }
    if (events)
        rt_clock_cyc(&events->clock, events->options.processor, cycles);
    return size;
}

RT_INLINE void start_run(struct runner *r)
{
    struct rt_fast_walk *walk = r->walk;
    *walk->runs++ = (struct rt_fast_walk_run){ r->out, r->place.region, r->stepper->events.clock.tsc };
}

RT_INLINE bool may_go_on(const struct runner *r)
{
    const struct rt_clock *clock = &r->stepper->events.clock;
    return clock->tsc < r->walk->tsc_limit && clock->coarse < r->walk->coarse_tsc_limit &&
           r->walk->runs_end - r->walk->runs >= 3;
}

/* Starts a new run if the clock has moved. */
RT_INLINE bool note_time(struct runner *r)
{
    struct rt_fast_walk_run *run = r->walk->runs - 1;
    uint64_t tsc = r->stepper->events.clock.tsc;

    if (!may_go_on(r))
        return false;
    if (run->first == r->out)
        run->tsc = tsc;
    else if (run->tsc != tsc)
        start_run(r);
    return true;
}

RT_INLINE void note_use(struct runner *r)
{
    r->last_packet = r->at;
    r->stepper->tsc = r->stepper->events.clock.tsc;
    r->stepper->coarse_tsc = r->stepper->events.clock.coarse;
}

RT_INLINE void load_tnt_bits(struct runner *r, uint64_t with_stop_bit, size_t size)
{
    r->bits = with_stop_bit;
    r->bit_count = 63 - __builtin_clzll(with_stop_bit);
    note_use(r);
    r->last_tnt = r->at;
    r->at += size;
}

/* Loads the next TNT bits, or comes to a TIP. */
RT_INLINE bool read_ahead(struct runner *r)
{
    while (RT_LIKELY(r->at < r->limit)) {
        unsigned opcode = *r->at;
        if (rt_is_short_tnt(opcode)) {
            load_tnt_bits(r, opcode >> 1, 1);
            return true;
        }
        if (rt_is_tip(opcode))
            return true;
        if (opcode == RT_OP_PAD) {
            uint64_t word = rt_load(r->at, 8);
            r->at += word ? __builtin_ctzll(word) / 8 : 8;
            continue;
        }
        if (opcode == RT_OP_EXTENDED && r->at[1] == RT_EXT_TNT64 && rt_load(r->at + 2, 6) > 1) {
            load_tnt_bits(r, rt_load(r->at + 2, 6), 8);
            return true;
        }
        size_t size = pass_filler(r->at, &r->stepper->events);
        r->at += size;
        if (!size || !note_time(r))
            return false;
    }
    return false;
}

RT_INLINE void jump(struct runner *r, uint64_t address, enum retread_mode mode)
{
    const struct rt_region *before = r->place.region;

    r->ip = address;
    r->place = rt_fetch(r->stepper->fetcher, r->stepper->view, mode, address);
    if (RT_UNLIKELY(r->place.region != before)) {
        if (r->place.block && r->place.block->shown.id && may_go_on(r))
            start_run(r);
        else
            r->place.block = NULL;
    }
}

RT_INLINE uint64_t end_of(const struct runner *r, const struct rt_block *block)
{
    return r->place.region->bias + block->shown.offset + block->shown.size;
}

RT_INLINE void push(struct runner *r, struct rt_block *block)
{
    r->callers[r->top % RT_RETURN_STACK_RING] = block;
    r->stepper->returns.entries[r->top++ % RT_RETURN_STACK_RING] = end_of(r, block);
    r->depth += r->depth < RT_RETURN_STACK_DEPTH;
}

/* Comes to the TIP that follows the TNT bits in hand, if that is all there is before it. */
RT_INLINE bool reach_deferred_target(struct runner *r)
{
    const uint8_t *tip = r->at;

    for (size_t size = 1; tip < r->limit && size; tip += size)
        size = pass_filler(tip, NULL);
    if (r->bit_count > RT_TNT8_BITS || tip >= r->limit || !rt_is_tip(*tip))
        return false;
    while (r->at < tip)
        r->at += pass_filler(r->at, &r->stepper->events);
    r->stepper->deferred_targets++;
    return true;
}

RT_INLINE bool take_target(struct runner *r, struct rt_block *block)
{
    struct rt_event_reader *events = &r->stepper->events;
    bool deferred = r->bit_count;

    if (deferred && !reach_deferred_target(r))
        return false;
    if (block->shown.branch == RETREAD_BRANCH_INDIRECT_CALL) {
        push(r, block);
    } else if (block->shown.branch == RETREAD_BRANCH_RETURN && r->depth) {
        r->top--;
        r->depth--;
    }
    unsigned compression = *r->at >> 5;
    events->last_ip = rt_ip_expand(rt_load(r->at + 1, 8), compression, events->last_ip);
    note_use(r);
    r->at += 1 + rt_ip_bytes(compression);
    /* Whether padding follows is a toss-up, so it is passed without a branch. */
    size_t padding = __builtin_ctzll(rt_load(r->at, 8) | 1ULL << 56) / 8;
    r->at += deferred ? 0 : padding;
    jump(r, events->last_ip, block->shown.mode);
    if (deferred && !note_time(r))
        r->place.block = NULL;
    return true;
}

/* The caller's own link is quicker than a search by address, where it leads to the same place. */
RT_INLINE void return_to_caller(struct runner *r, const struct rt_block *block)
{
    size_t index = --r->top % RT_RETURN_STACK_RING;
    uint64_t address = r->stepper->returns.entries[index];
    struct rt_block *caller = r->callers[index], *next;

    if (caller && caller->unit == r->place.region->unit && end_of(r, caller) == address &&
        (next = rt_code_follow(&r->stepper->fetcher->writer, caller, RT_LINK_FOLLOWING)))
        r->place.block = next;
    else
        jump(r, address, block->shown.mode);
}

/* Runs through the next branch that needs the trace. If it gives false, it has used none. */
RT_INLINE bool take_branch(struct runner *r)
{
    struct rt_code_writer *writer = &r->stepper->fetcher->writer;
    struct rt_block *block = r->place.block;

    for (unsigned direct = 0; !rt_block_needs_trace(block); direct++) {
        *r->out++ = &block->shown;
        if (block->shown.branch == RETREAD_BRANCH_CALL)
            push(r, block);
        block = rt_code_follow(writer, block, block->shown.branch != RETREAD_BRANCH_NONE);
        if (RT_UNLIKELY(!block || direct == MOST_DIRECT_BLOCKS))
            return false;
    }
    *r->out++ = &block->shown;

    if (RT_LIKELY(block->shown.branch == RETREAD_BRANCH_CONDITIONAL)) {
        if (RT_UNLIKELY(!r->bit_count))
            return false;
        bool taken = r->bits >> --r->bit_count & 1;
        r->place.block = rt_code_follow(writer, block, taken);
        if (RT_UNLIKELY(!r->place.block))
            r->ip = taken ? rt_direct_target(block, end_of(r, block)) : end_of(r, block);
        return true;
    }
    if (block->shown.branch != RETREAD_BRANCH_RETURN || !r->bit_count)
        return take_target(r, block);
    if (RT_UNLIKELY(!r->depth || !(r->bits >> (r->bit_count - 1) & 1)))
        return false;
    r->bit_count--;
    r->depth--;
    return_to_caller(r, block);
    return true;
}

/* Most blocks end in a conditional branch or a jump, and need none of the care of take_branch(). */
RT_INLINE void walk_tnt(struct runner *r, const struct retread_block **out_limit)
{
    struct rt_block *block = r->place.block, *next;
    const struct retread_block **out = r->out;
    unsigned left = r->bit_count;
    uint64_t bits = r->bits << (64 - left);

    do {
        if (RT_LIKELY(block->shown.branch == RETREAD_BRANCH_CONDITIONAL)) {
            if (RT_UNLIKELY(!(next = rt_block_link(block, bits >> 63))))
                break;
            bits += bits;
            left--;
        } else if (block->shown.branch > RETREAD_BRANCH_JUMP || RT_UNLIKELY(out >= out_limit) ||
                   RT_UNLIKELY(!(next = rt_block_link(block, block->shown.branch == RETREAD_BRANCH_JUMP)))) {
            break;
        }
        *out++ = &block->shown;
        block = next;
    } while (left);
    r->place.block = block;
    r->out = out;
    r->bit_count = left;
}

/* A walk_tnt through one full TNT.8, which in a hot loop is a copy of an earlier one. */
RT_INLINE void walk_cached_tnt8(struct runner *r, const struct retread_block **out_limit)
{
    _Static_assert(sizeof(struct rt_block) >= 1 << RT_TNT8_BITS, "no two tnt8_cache have one key");
    uintptr_t key = (uintptr_t)r->place.block + r->bits % (1 << RT_TNT8_BITS);
    struct rt_cached_tnt8 *known =
        &r->stepper->fetcher->tnt8_cache[rt_hash(key) >> (64 - RT_TNT8_CACHE_BITS)];
    const struct retread_block **first = r->out;

    if (known->key == key) {
        r->place.block = known->next;
        r->out += known->count;
        r->bit_count = 0;
        memcpy(first, known->blocks, sizeof known->blocks);
        return;
    }
    walk_tnt(r, out_limit);
    if (!r->bit_count && r->out - first <= RT_CACHED_TNT8_BLOCKS) {
        known->key = key;
        known->next = r->place.block;
        known->count = r->out - first;
        memcpy(known->blocks, first, sizeof known->blocks);
    }
}

RT_INLINE void run(struct runner *r)
{
    const struct retread_block **out_limit = r->walk->blocks_end - RT_FAST_WALK_MARGIN;

    while (r->place.block && r->out < out_limit && (r->bit_count || read_ahead(r))) {
        if (r->bit_count) {
            if (r->bit_count == RT_TNT8_BITS)
                walk_cached_tnt8(r, out_limit);
            else
                walk_tnt(r, out_limit);
            if (!r->bit_count)
                continue;
        }
        const struct retread_block **out = r->out;
        uint32_t top = r->top, depth = r->depth;
        if (RT_UNLIKELY(!take_branch(r))) {
            r->out = out;
            r->top = top;
            r->depth = depth;
            break;
        }
    }
    /* The stepper takes over just after a branch that used the trace. */
    while (r->out > r->walk->blocks && !rt_block_needs_trace(rt_block_of(r->out[-1])))
        r->place.block = rt_block_of(*--r->out);
}

void rt_fast_walk(struct rt_stepper *stepper, struct rt_fast_walk *walk)
{
    struct rt_window *window = &stepper->events.window;
    uint64_t wanted = RT_MIN(window->limit, walk->offset_limit);
    uint64_t limit = RT_MIN(wanted + LONGEST_PLAIN_PACKET, window->boundary);
    if (window->position + LONGEST_PLAIN_PACKET >= limit)
        return;

    struct rt_block *callers[RT_RETURN_STACK_RING] = { 0 };
    struct runner r = {
        .callers = callers,
        .stepper = stepper,
        .walk = walk,
        .at = rt_window_at(window, window->position),
        .limit = rt_window_at(window, limit - LONGEST_PLAIN_PACKET),
        .out = walk->blocks,
        .place = stepper->place,
        .bits = stepper->bits,
        .bit_count = stepper->bit_count,
        .top = stepper->returns.top,
        .depth = stepper->returns.depth,
    };
    if (!r.place.block)
        r.place = rt_fetch(stepper->fetcher, stepper->view, rt_stepper_mode(stepper), stepper->ip);
    /* Memory that is read anew each time is left to the stepper. */
    if (!r.place.block || !r.place.block->shown.id || !may_go_on(&r))
        return;
    start_run(&r);
    run(&r);

    walk->blocks = r.out;
    window->position = window->start + (r.at - window->bytes);
    stepper->ip = r.place.block ? r.place.region->bias + r.place.block->shown.offset : r.ip;
    stepper->place = r.place;
    stepper->bits = r.bits;
    stepper->bit_count = r.bit_count;
    stepper->returns.top = r.top;
    stepper->returns.depth = r.depth;
    if (r.last_packet) {
        stepper->events.packet_offset = window->start + (r.last_packet - window->bytes);
        stepper->has_tsc = stepper->events.clock.has_tsc;
    }
    if (r.last_tnt) {
        stepper->bits_offset = window->start + (r.last_tnt - window->bytes);
        stepper->deferral_limit = RT_MAX(63 - __builtin_clzll(r.bits), RT_TNT8_BITS);
    }
}
