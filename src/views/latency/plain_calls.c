#include "views/latency/plain_calls.h"

/* In the notes of a frame of the function. */
enum { NOTE_INDEX /* in the list */, NOTE_OUTER /* the depth of the next such frame outward, or 0 */ };

/* Compilers split a C++ coroutine into functions that share its name. */
static bool is_unwanted_coroutine_part(const struct retread_function *function, const char *wanted)
{
    static const char *const suffixes[] = { ".actor", ".destroy", ".resume", ".cleanup" };
    const char *name = ((const struct rt_function *)function)->linker_name, *dot = strrchr(name, '.');

    for (size_t i = 0; dot && !strncmp(name, "_Z", 2) && i < RT_COUNT(suffixes); i++)
        if (!strcmp(dot, suffixes[i]))
            return !strstr(wanted, dot);
    return false;
}

bool rt_selects_for_latency(struct rt_selection *selection, const struct retread_function *function)
{
    return !is_unwanted_coroutine_part(function, selection->name) && rt_selection_has(selection, function);
}

bool rt_function_is_chosen(struct rt_function_chooser *chooser, struct rt_replay *replay, uint32_t function)
{
    if (function < chooser->verdicts.count && chooser->verdicts.items[function] != RT_UNDECIDED)
        return chooser->verdicts.items[function] == RT_SELECTED;

    const struct retread_function *shown = rt_function_shown(replay->functions, function);
    if (!shown || !RT_EXTEND(&chooser->verdicts, (size_t)function + 1)) {
        replay->out_of_memory = true;
        return false;
    }
    bool is_chosen = rt_selects_for_latency(&chooser->selection, shown);
    chooser->verdicts.items[function] = is_chosen ? RT_SELECTED : RT_PASSED_OVER;
    replay->out_of_memory |= chooser->selection.out_of_memory;
    return is_chosen;
}

void rt_function_chooser_release(struct rt_function_chooser *chooser)
{
    rt_selection_release(&chooser->selection);
    RT_RELEASE(&chooser->verdicts);
}

struct finder {
    struct rt_function_chooser *chooser;
    struct rt_replay *replay;
    rt_plain_calls *calls;
    const struct rt_item *item;
    struct rt_code_clock clock;
};

/* `top` is the frame that the operation opens or closes. Gives the innermost chosen frame, or the floor. */
RT_NOINLINE struct rt_open_frame *take_operation(struct finder *finder, const struct rt_stack_op *op,
                                                 struct rt_open_frame *top, struct rt_open_frame *innermost)
{
    struct rt_replay *replay = finder->replay;
    const struct rt_item_code *code = &finder->item->code;
    uint64_t instructions = finder->item->instructions + op->position - code->start.position;

    if (op->kind == RT_OP_LEAVE) {
        struct rt_plain_call *call = &finder->calls->items[top->notes[NOTE_INDEX]];
        call->end_time = rt_code_time(&finder->clock, op->position);
        call->instructions = instructions - call->start_instructions;
        return replay->frames.items + top->notes[NOTE_OUTER];
    }
    if (!rt_function_is_chosen(finder->chooser, replay, op->function))
        return innermost;
    struct rt_plain_call call = {
        .part = replay->part,
        .start_time = rt_code_time(&finder->clock, op->position),
        .start_instructions = instructions,
        .offset = rt_run_offset(replay->code, rt_chunk_run(code->chunk, op->run)),
        .function = op->function,
        .caller = top[-1].function,
    };
    if (!RT_PUSH(finder->calls, call)) {
        replay->out_of_memory = true;
        return innermost;
    }
    top->notes[NOTE_INDEX] = finder->calls->count - 1;
    top->notes[NOTE_OUTER] = rt_replay_depth(replay, innermost);
    return top;
}

/* The kinds of operations follow no pattern that a processor could predict, so the loop does not branch on
 * them. */
static void search_code(struct finder *finder, struct rt_moment *now, const struct rt_item *item)
{
    struct rt_replay *replay = finder->replay;

    if (!rt_replay_grow(replay, now, rt_reduced_depth(item->code.chunk) + 1))
        return;
    static const int depth_changes[1 << RT_OP_KIND_BITS] = {
        [RT_OP_CALL] = 1, [RT_OP_TAIL_CALL] = 1, [RT_OP_LEAVE] = -1
    };
    const uint8_t *verdicts = finder->chooser->verdicts.items;
    struct rt_open_frame *top = now->top, *innermost = replay->frames.items;

    finder->item = item;
    finder->clock =
        (struct rt_code_clock){ rt_interpolation_from(item->code.anchor), item->time, item->end_time };
    for (const struct rt_stack_op *op = item->code.first_op, *end = item->code.end_op; op < end; op++) {
        ptrdiff_t change = depth_changes[op->kind];

        top[1].function = op->function;
        top += change;
        if (RT_UNLIKELY(top < innermost))
            innermost = take_operation(finder, op, top + 1, innermost);
        else if (RT_UNLIKELY((verdicts[op->function] != RT_PASSED_OVER) * change > 0))
            innermost = take_operation(finder, op, top, innermost);
    }
}

bool rt_find_plain_calls(struct rt_function_chooser *chooser, struct rt_replay *replay,
                         const struct rt_batch *batch, rt_plain_calls *calls)
{
    static const struct rt_replay_hooks hooks = { .skips_code = true };
    struct finder finder = { chooser, replay, calls };

    calls->count = 0;
    if (!RT_EXTEND(&chooser->verdicts, replay->functions->by_id.count))
        return false;
    for (size_t i = 0; i < batch->part_count; i++) {
        struct rt_moment now = { replay->frames.items };
        replay->part = &batch->parts.items[i];
        RT_EACH (item, &replay->part->items) {
            if (item->kind == RT_ITEM_CODE)
                search_code(&finder, &now, item);
            else
                rt_replay_item(replay, &now, item, &hooks, NULL);
            if (replay->out_of_memory)
                return false;
        }
    }
    return true;
}
