#include "callstack/plain_walks.h"

#include <emmintrin.h>

enum { LONGEST_PLAIN_TAIL_CHAIN = 8, RUN_SHIFT = 32 + RT_OP_KIND_BITS };

/*
 * The state in the form that keeps the loop short. The last operation is that of the transfer under way, if
 * there is one, and lacks its function. Otherwise it has the function that runs, so writing that again does
 * no harm.
 */
struct taker {
    struct rt_stack_op *ops;
    size_t op; /* the next one, in bytes from the first */
    struct rt_plain_frame *top;
    uint64_t place; /* the position and the run, as in the first two words of an operation */
    size_t transfer;
};

RT_INLINE struct rt_stack_op *last_op(const struct taker *taker)
{
    return rt_op_at(taker->ops, taker->op) - 1;
}

RT_INLINE void add_op(struct taker *taker, size_t kind, uint32_t function)
{
    uint64_t start = taker->place | kind << 32;

    taker->op += sizeof *taker->ops;
    memcpy(last_op(taker), &start, sizeof start);
    last_op(taker)->function = function;
}

RT_INLINE void add_transfer(struct taker *taker)
{
    if (taker->transfer)
        add_op(taker, taker->transfer, 0);
}

RT_INLINE void take_back_transfer(struct taker *taker)
{
    taker->op -= taker->transfer ? sizeof *taker->ops : 0;
}

/* Adds the position and the run of `first`, which is an operation's first two words, to each of the
 * summary's. */
RT_INLINE void copy_ops(struct rt_stack_op *to, const struct rt_walk_summary *summary, uint64_t first)
{
    _Static_assert(sizeof summary->ops == 3 * sizeof(__m128i), "four operations of three words");
    const __m128i *from = (const __m128i *)summary->ops;
    __m128i added = _mm_cvtsi64_si128((int64_t)first);

    _mm_storeu_si128((__m128i *)to,
                     _mm_add_epi32(from[0], _mm_shuffle_epi32(added, _MM_SHUFFLE(0, 2, 1, 0))));
    _mm_storeu_si128((__m128i *)to + 1,
                     _mm_add_epi32(from[1], _mm_shuffle_epi32(added, _MM_SHUFFLE(1, 0, 2, 1))));
    _mm_storeu_si128((__m128i *)to + 2,
                     _mm_add_epi32(from[2], _mm_shuffle_epi32(added, _MM_SHUFFLE(2, 1, 0, 2))));
}

RT_INLINE void copy_frames(struct rt_plain_frame *to, const struct rt_walk_summary *summary, size_t first_op)
{
    _Static_assert(sizeof summary->frames == 2 * sizeof(__m128i), "four frames of two words");
    const __m128i *from = (const __m128i *)summary->frames;
    __m128i added = _mm_shuffle_epi32(_mm_cvtsi64_si128((int64_t)first_op), _MM_SHUFFLE(0, 1, 0, 1));

    _mm_storeu_si128((__m128i *)to, _mm_add_epi32(from[0], added));
    _mm_storeu_si128((__m128i *)to + 1, _mm_add_epi32(from[1], added));
}

/* Calls and returns follow no pattern that a processor could predict, so this does not branch on them. */
RT_INLINE void take_plain_walk(struct taker *taker, const struct rt_walk *walk)
{
    const struct rt_walk_summary *summary = rt_summary_of(walk);

    last_op(taker)->function = summary->arrivals[0];
    copy_ops(last_op(taker) + 1, summary, taker->place);
    copy_frames(taker->top + 1, summary, taker->op);
    taker->op += summary->ops_size;
    taker->top += summary->depth_change;
    taker->transfer = summary->transfer;
    taker->place += walk->instructions + ((uint64_t)RT_RUNS_A_WALK << RUN_SHIFT);
}

/* The functions from here on give false, and change nothing, if the run is for the reducer. */

/* A return also ends the tail calls of its frame. */
RT_INLINE bool take_return(struct taker *taker, const struct rt_plain_frame *base, const struct rt_run *run,
                           uint32_t block)
{
    struct rt_plain_frame *callee = taker->top + 1;

    while (callee->return_block == RT_NO_CALL && callee > base)
        callee--;
    if (callee->return_block != block)
        return false;
    for (; taker->top >= callee; taker->top--)
        add_op(taker, RT_OP_LEAVE, run->function);
    add_op(taker, RT_OP_LEAVE, run->function);
    return true;
}

/* Only to the start of a function that the chain of tail calls does not have yet, and that is no return
 * address. */
RT_INLINE bool take_tail_call(struct taker *taker, const struct rt_plain_frame *base,
                              const struct rt_run *run, uint32_t block)
{
    const struct rt_plain_frame *frame = taker->top;

    for (;; frame--) {
        if (frame == base || frame + LONGEST_PLAIN_TAIL_CHAIN == taker->top ||
            rt_op_at(taker->ops, frame->op)->function == run->function)
            return false;
        if (frame->return_block != RT_NO_CALL)
            break;
    }
    if ((run->kind & (RT_RUN_IS_ENTRY | RT_RUN_IN_UNNAMED_COLD_PART)) != RT_RUN_IS_ENTRY ||
        frame->return_block == block || frame->return_block == RT_NO_RETURN_BLOCK)
        return false;
    *++taker->top = (struct rt_plain_frame){ RT_NO_CALL, taker->op };
    add_op(taker, RT_OP_TAIL_CALL, run->function);
    return true;
}

RT_INLINE bool take_stub(struct taker *taker, const struct rt_run *run)
{
    if (taker->transfer == RT_RUN_CALLS)
        taker->top->op += sizeof *taker->ops;
    else if (!taker->transfer && run->kind & RT_RUN_JUMPS_INDIRECTLY)
        taker->top[1].return_block = run->function;
    else
        return false;
    add_op(taker, RT_OP_RUN_IN, run->function);
    return true;
}

RT_INLINE bool take_run(struct taker *taker, const struct rt_plain_frame *base, const struct rt_code *code,
                        const struct rt_run *run, uint32_t block)
{
    if (run->kind & RT_RUN_IS_UNUSUAL)
        return rt_run_is_plain_stub(run) && take_stub(taker, run);
    if (taker->transfer == RT_RUN_CALLS)
        add_op(taker, RT_OP_CALL, run->function);
    else if (taker->transfer
                 ? !take_return(taker, base, run, block)
                 : run->function != taker->top[1].return_block && !take_tail_call(taker, base, run, block))
        return false;

    taker->transfer = run->kind & RT_RUN_TRANSFER;
    if (taker->transfer == RT_RUN_CALLS)
        *++taker->top = (struct rt_plain_frame){ rt_run_return_block(code, run), taker->op };
    if (taker->transfer == RT_RUN_RETURNS)
        taker->top--;
    else
        taker->top[1].return_block = taker->transfer ? 0 : run->function;
    return true;
}

/* It may take some of the runs before it gives false. */
RT_INLINE bool take_runs(struct taker *taker, const struct rt_plain_frame *base, const struct rt_code *code,
                         const struct rt_walk *walk)
{
    const uint32_t *exits = rt_walk_exits(walk);

    /* The stepper may have cut its block short, and its id then differs from that of the same place in a
     * frame. */
    if (walk->range == RT_NO_RANGE || walk->run_count > RT_PLAIN_RUNS)
        return false;
    for (const struct rt_run *run = walk->runs; run < walk->runs + walk->run_count; run++) {
        if (!take_run(taker, base, code, run, exits[run->first_block] / 2))
            return false;
        taker->place += run->instructions + (1ULL << RUN_SHIFT);
    }
    taker->place += (uint64_t)(RT_RUNS_A_WALK - walk->run_count) << RUN_SHIFT;
    return true;
}

void rt_take_plain_walks(struct rt_plain_state *state, const struct rt_code *code,
                         const struct rt_walk *const *walks, size_t end)
{
    struct taker taker = { state->ops, (char *)state->op - (char *)state->ops, state->top,
                           (uint64_t)state->run << RUN_SHIFT | state->position, state->transfer };

    add_transfer(&taker);
    for (const struct rt_walk *const *next = walks + state->run / RT_RUNS_A_WALK; next < walks + end;
         next++) {
        const struct rt_walk *walk = *next;
        __builtin_prefetch(rt_summary_of(next[RT_WALKS_FETCHED_AHEAD]));
        __builtin_prefetch(next[RT_WALKS_FETCHED_AHEAD]);
        if (RT_LIKELY(rt_summary_of(walk)->arrivals[taker.transfer] == taker.top[1].return_block)) {
            take_plain_walk(&taker, walk);
            continue;
        }
        take_back_transfer(&taker);
        bool is_taken = take_runs(&taker, state->base, code, walk);
        add_transfer(&taker);
        if (!is_taken)
            break;
    }
    take_back_transfer(&taker);
    state->op = last_op(&taker) + 1;
    state->top = taker.top;
    state->position = (uint32_t)taker.place;
    state->run = taker.place >> RUN_SHIFT;
    state->transfer = taker.transfer;
}
