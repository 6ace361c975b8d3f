#include "callstack/steps.h"

/* Instructions of a block that were inlined at one place. The last of a block is followed by an empty one. */
struct rt_inlined_piece {
    const struct retread_inline *inlined;
    uint64_t offset;
    uint32_t instructions;
};

/* What a frame's notes hold if inlined calls are shown. */
struct inlining {
    const struct retread_inline *innermost; /* of those that are open in it */
    uint32_t depth;                         /* of the next frame to enter */
} __attribute__((may_alias));

RT_INLINE struct inlining *inlining_of(struct rt_open_frame *frame)
{
    return (struct inlining *)frame->notes;
}

/* The hooks are compiled once for each of these. */
enum variant { PLAIN, SELECTIVE, WITH_INLINED };

/* NULL when memory runs out. */
RT_INLINE struct retread_step *add_step(struct rt_steps *steps, struct rt_replay *replay,
                                        const struct rt_moment *now, unsigned kind, uint32_t depth,
                                        enum variant variant)
{
    if (RT_UNLIKELY(!RT_RESERVE(steps, steps->count + 1)) ||
        (variant != PLAIN && steps->maker->wants_details &&
         !RT_PUSH(&steps->details, (struct rt_step_detail){ steps->hidden_time }))) {
        replay->out_of_memory = true;
        return NULL;
    }
    if (variant != PLAIN)
        steps->hidden_time = 0;
    struct retread_step *step = &steps->items[steps->count++];
    *step = (struct retread_step){ .kind = kind,
                                   .depth = depth,
                                   .pid = replay->part->pid,
                                   .tid = replay->part->tid,
                                   .thread = replay->part->thread,
                                   .time = now->time,
                                   .instructions = now->instructions };
    return step;
}

RT_INLINE struct retread_step *add_frame_step(struct rt_steps *steps, struct rt_replay *replay,
                                              const struct rt_moment *now, const struct rt_open_frame *frame,
                                              unsigned kind, uint32_t depth, enum variant variant)
{
    const struct retread_function *function = rt_function_shown(replay->functions, frame->function);
    struct retread_step *step = function ? add_step(steps, replay, now, kind, depth, variant) : NULL;

    replay->out_of_memory |= !step;
    if (step) {
        step->flags = (uint8_t)frame->flags;
        step->clipped = frame->flags >> 8;
        step->start_time = frame->start_time;
        step->start_instructions = frame->start_instructions;
        step->function = function;
    }
    return step;
}

RT_INLINE struct retread_step *add_enter(struct rt_steps *steps, struct rt_replay *replay,
                                         const struct rt_moment *now, const struct rt_open_frame *frame,
                                         uint32_t depth, enum variant variant)
{
    struct retread_step *step = add_frame_step(steps, replay, now, frame, RETREAD_STEP_ENTER, depth, variant);

    if (!step)
        return NULL;
    if (variant != PLAIN && steps->maker->wants_details)
        steps->details.items[steps->count - 1].is_earlier =
            step->time != step->start_time || step->instructions != step->start_instructions;
    step->time = step->start_time;
    step->instructions = step->start_instructions;
    step->offset = step->flags & (RETREAD_FRAME_INFERRED | RETREAD_FRAME_RESUMED) ? 0 : frame->offset;
    return step;
}

/* Takes back the last step if it is the start of the call that ends now, and that call is not wanted. */
RT_INLINE bool leave_out(struct rt_steps *steps, const struct rt_replay *replay, const struct rt_moment *now)
{
    const struct rt_step_maker *maker = steps->maker;
    const struct retread_step *last = steps->count ? &steps->items[steps->count - 1] : NULL;

    if (!last || last->kind != RETREAD_STEP_ENTER || last->thread != replay->part->thread ||
        (now->time - last->time >= maker->min_duration && last->depth <= maker->levels - 1))
        return false;
    if (maker->wants_details) {
        uint64_t before = steps->details.items[--steps->details.count].hidden_time;
        steps->hidden_time = last->depth ? before + (now->time - last->time) : 0;
    }
    steps->count--;
    return true;
}

/* Gives how many there are, with the outermost last. */
static size_t list_inlined(const struct retread_inline *innermost, const struct retread_inline **chain)
{
    size_t count = 0;

    for (; innermost && count < RT_DEEPEST_INLINING; innermost = innermost->caller)
        chain[count++] = innermost;
    return count;
}

static struct retread_binary *binary_of(const struct rt_replay *replay, const struct rt_open_frame *frame)
{
    return frame->function ? replay->functions->by_id.items[frame->function]->shown.binary : NULL;
}

/*
 * Leaves and enters inlined calls, until those of `innermost` are open in the top frame. `like` has the
 * flags, the offset and the start for them.
 */
static void move_to_inlined(struct rt_steps *steps, struct rt_replay *replay, const struct rt_moment *now,
                            const struct retread_inline *innermost, struct rt_open_frame like)
{
    const struct retread_inline *old[RT_DEEPEST_INLINING], *new[RT_DEEPEST_INLINING];
    struct inlining *inlining = inlining_of(now->top);
    struct retread_binary *binary = binary_of(replay, now->top);
    size_t old_count = list_inlined(inlining->innermost, old), new_count = list_inlined(innermost, new);
    struct retread_step *step;

    inlining->innermost = innermost;
    for (; old_count && new_count && old[old_count - 1] == new[new_count - 1]; new_count--)
        old_count--;
    for (size_t i = 0; i < old_count + new_count && !replay->out_of_memory; i++) {
        bool leaves = i < old_count;
        uint32_t depth = leaves ? --inlining->depth : inlining->depth++;
        if (leaves && leave_out(steps, replay, now))
            continue;
        like.function = rt_functions_of_inlined(replay->functions, binary,
                                                leaves ? old[i] : new[old_count + new_count - i - 1]);
        replay->out_of_memory |= !like.function;
        if (like.function && (step = leaves ? add_frame_step(steps, replay, now, &like, RETREAD_STEP_LEAVE,
                                                             depth, WITH_INLINED)
                                            : add_enter(steps, replay, now, &like, depth, WITH_INLINED)))
            step->is_inlined = true;
    }
}

static const struct retread_inline *inlined_at_site(const struct rt_replay *replay,
                                                    const struct rt_open_frame *frame)
{
    struct retread_binary *binary = binary_of(replay, frame);
    return binary ? retread_binary_inline(binary, frame->joined ? frame->joined->site : frame->offset) : NULL;
}

RT_INLINE uint32_t depth_above(const struct rt_replay *replay, struct rt_open_frame *frame,
                               enum variant variant)
{
    size_t depth = rt_replay_depth(replay, frame);
    return variant == WITH_INLINED && depth ? inlining_of(frame)->depth : depth;
}

static void carry_in_inlined(void *steps, struct rt_replay *replay, const struct rt_moment *now)
{
    const struct retread_inline *chain[RT_DEEPEST_INLINING], *innermost = inlined_at_site(replay, now->top);

    (void)steps;
    *inlining_of(now->top) = (struct inlining){ innermost, depth_above(replay, now->top - 1, WITH_INLINED) +
                                                               1 + list_inlined(innermost, chain) };
}

RT_INLINE void enter(struct rt_steps *steps, struct rt_replay *replay, const struct rt_moment *now,
                     enum variant variant)
{
    struct rt_open_frame *frame = now->top;
    uint32_t depth = depth_above(replay, frame - 1, variant);

    if (!add_enter(steps, replay, now, frame, depth, variant))
        return;
    if (variant != PLAIN && steps->maker->wants_details && !(frame->flags & RETREAD_FRAME_HANDLER))
        steps->details.items[steps->count - 1].call_site = rt_replay_call_site(replay, *now);
    if (variant == WITH_INLINED) {
        struct rt_open_frame like = *frame;
        like.flags &= ~(RETREAD_FRAME_TAIL | RETREAD_FRAME_HANDLER);
        *inlining_of(frame) = (struct inlining){ NULL, depth + 1 };
        move_to_inlined(steps, replay, now, inlined_at_site(replay, frame), like);
    }
}

RT_INLINE void leave(struct rt_steps *steps, struct rt_replay *replay, const struct rt_moment *now,
                     enum variant variant)
{
    enum {
        ENDINGS = RETREAD_FRAME_UNFINISHED | RETREAD_FRAME_UNWOUND | RETREAD_FRAME_SUSPENDED |
                  RETREAD_FRAME_ABORTED | RT_FRAME_CLIPPED_END
    };

    if (variant == WITH_INLINED && inlining_of(now->top)->innermost)
        move_to_inlined(steps, replay, now, NULL,
                        (struct rt_open_frame){ .flags = now->top->flags & ENDINGS });
    if (variant == PLAIN || !leave_out(steps, replay, now))
        add_frame_step(steps, replay, now, now->top, RETREAD_STEP_LEAVE,
                       depth_above(replay, now->top - 1, variant), variant);
}

/* NULL when memory runs out. */
static const struct rt_inlined_piece *pieces_of(struct rt_steps *steps, const struct retread_block *block)
{
    uint64_t *first = rt_map_insert(&steps->pieces_of_block, block->id), offset = block->offset;
    struct retread_binary *binary = retread_block_binary(block);

    if (first && !*first && RT_RESERVE(&steps->pieces, steps->pieces.count + block->instructions + 1)) {
        *first = steps->pieces.count + 1;
        for (unsigned i = 0; i < block->instructions; offset += block->lengths[i++]) {
            const struct retread_inline *inlined = binary ? retread_binary_inline(binary, offset) : NULL;
            if (!i || steps->pieces.items[steps->pieces.count - 1].inlined != inlined)
                steps->pieces.items[steps->pieces.count++] = (struct rt_inlined_piece){ inlined, offset };
            steps->pieces.items[steps->pieces.count - 1].instructions++;
        }
        steps->pieces.items[steps->pieces.count++] = (struct rt_inlined_piece){ 0 };
    }
    return first && *first ? &steps->pieces.items[*first - 1] : NULL;
}

static void follow_inlined(void *steps, struct rt_replay *replay, const struct rt_moment *end,
                           const struct rt_span *span)
{
    if (span->kind != RT_SPAN_CODE || span->function != end->top->function)
        return;
    struct rt_code_clock clock = rt_span_clock(span);
    struct rt_moment now = *end;

    for (struct rt_chunk_place place = span->start;
         place.position < span->end_position && !replay->out_of_memory;) {
        uint32_t position = place.position;
        const struct rt_inlined_piece *piece =
            pieces_of(steps, rt_block_of_exit(replay->code, rt_chunk_next_block(span->chunk, &place)));
        for (replay->out_of_memory |= !piece; piece && piece->instructions;
             position += piece++->instructions) {
            if (piece->inlined == inlining_of(now.top)->innermost)
                continue;
            now.time = rt_code_time(&clock, position);
            now.instructions = end->instructions - (span->instructions ? span->end_position - position : 0);
            move_to_inlined(steps, replay, &now, piece->inlined,
                            (struct rt_open_frame){ 0, 0, piece->offset, now.time, now.instructions });
        }
    }
}

/* The next step may be another thread's. */
RT_INLINE void flush_hidden_time(void *steps, struct rt_replay *replay, const struct rt_moment *now)
{
    if (((struct rt_steps *)steps)->hidden_time)
        add_step(steps, replay, now, RT_STEP_HIDDEN_TIME, 0, SELECTIVE);
}

#define DEFINE_REPLAY(name, variant, carry_in, span)                                                         \
    RT_INLINE void name##_enter(void *steps, struct rt_replay *replay, const struct rt_moment *now)          \
    {                                                                                                        \
        enter(steps, replay, now, variant);                                                                  \
    }                                                                                                        \
    RT_INLINE void name##_leave(void *steps, struct rt_replay *replay, const struct rt_moment *now)          \
    {                                                                                                        \
        leave(steps, replay, now, variant);                                                                  \
    }                                                                                                        \
    static void name##_record(void *steps, struct rt_replay *replay, const struct rt_moment *now,            \
                              const struct retread_record *record)                                           \
    {                                                                                                        \
        struct retread_step *step = add_step(steps, replay, now, RETREAD_STEP_RECORD,                        \
                                             depth_above(replay, now->top, variant), variant);               \
        if (step)                                                                                            \
            step->record = record;                                                                           \
    }                                                                                                        \
    static bool name(struct rt_steps *steps, struct rt_replay *replay, const struct rt_batch *batch)         \
    {                                                                                                        \
        static const struct rt_replay_hooks hooks = {                                                        \
            carry_in, name##_enter,  name##_leave,       flush_hidden_time,                                  \
            span,     name##_record, .needs_time = true, .needs_offsets = true                               \
        };                                                                                                   \
        return rt_replay_batch(replay, batch, &hooks, steps);                                                \
    }

DEFINE_REPLAY(replay_plain, PLAIN, NULL, NULL)
DEFINE_REPLAY(replay_selective, SELECTIVE, NULL, NULL)
DEFINE_REPLAY(replay_with_inlined, WITH_INLINED, carry_in_inlined, follow_inlined)

bool rt_replay_steps(void *context, struct rt_replay *replay, const struct rt_batch *batch, void **result)
{
    const struct rt_step_maker *maker = context;
    struct rt_steps *steps = *result = *result ?: calloc(1, sizeof *steps);

    if (!steps)
        return false;
    steps->count = steps->details.count = steps->hidden_time = 0;
    steps->maker = maker;
    if (maker->inlined)
        return replay_with_inlined(steps, replay, batch);
    return (maker->wants_details || maker->min_duration || maker->levels ? replay_selective : replay_plain)(
        steps, replay, batch);
}

void rt_steps_free(void *result)
{
    struct rt_steps *steps = result;

    RT_RELEASE(steps);
    RT_RELEASE(&steps->details);
    RT_RELEASE(&steps->pieces);
    rt_map_release(&steps->pieces_of_block);
    free(steps);
}

/* A batch holds no starts of inlined calls that began before it. */
bool rt_steps_complete(struct rt_step_maker *maker, struct rt_steps *steps)
{
    for (struct retread_step *step = steps->items; maker->inlined && step < steps->items + steps->count;
         step++) {
        if (!step->is_inlined)
            continue;
        if (!RT_EXTEND(&maker->inlined_starts, (size_t)step->thread + 1))
            return false;
        __auto_type open = &maker->inlined_starts.items[step->thread];
        if (step->kind == RETREAD_STEP_ENTER && !RT_PUSH(open, *step))
            return false;
        if (step->kind == RETREAD_STEP_LEAVE && open->count) {
            const struct retread_step *start = &open->items[--open->count];
            step->start_time = start->time;
            step->start_instructions = start->instructions;
            step->flags |= start->flags;
            step->clipped |= start->clipped;
        }
    }
    return true;
}

void rt_step_maker_release(struct rt_step_maker *maker)
{
    RT_EACH (open, &maker->inlined_starts)
        RT_RELEASE(open);
    RT_RELEASE(&maker->inlined_starts);
}
