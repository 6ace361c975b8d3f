#include "views/traced_stack/traced_stack.h"

enum { MOST_INNER_FRAMES = 150, MOST_OUTER_FRAMES = 50, LONGEST_CYCLE = 32, FEWEST_REPEATS = 4 };

static bool is_same(const struct rt_unnamed_frame *a, const struct rt_unnamed_frame *b)
{
    return a->at.binary == b->at.binary && a->at.offset == b->at.offset && a->has_address == b->has_address;
}

/* Whether the innermost of these frames repeat outward. Gives the length of that cycle, or 0. */
static size_t find_cycle(const struct rt_unnamed_frame *frames, size_t count, uint64_t *repeats)
{
    for (size_t cycle = 1; cycle <= LONGEST_CYCLE && cycle < count; cycle++) {
        size_t same = 0;
        while (same + cycle < count && is_same(&frames[count - 1 - same], &frames[count - 1 - same - cycle]))
            same++;
        *repeats = same / cycle;
        if (*repeats >= FEWEST_REPEATS)
            return cycle;
    }
    *repeats = 0;
    return 0;
}

static bool name_frame(struct rt_places *places, const struct rt_unnamed_frame *open, uint64_t number,
                       struct retread_traced_frame *frame)
{
    *frame = (struct retread_traced_frame){ .has_address = open->has_address,
                                            .flags = open->flags,
                                            .number = number };
    if (!rt_place_find(places, open->at.binary, open->at.offset, &frame->place))
        return false;
    if (!open->has_address)
        frame->place = (struct retread_quoted_place){ frame->place.function, frame->place.module };
    return true;
}

bool rt_traced_stack_make(const struct rt_unnamed_frame *frames, size_t count, struct rt_places *places,
                          struct rt_arena *arena, struct retread_traced_stack *stack)
{
    size_t room = RT_MIN(count, (size_t)MOST_INNER_FRAMES + MOST_OUTER_FRAMES + LONGEST_CYCLE), listed = 0;
    struct retread_traced_frame *named = rt_arena_alloc(arena, (room + 1) * sizeof *named);

    for (size_t left = count; named && left;) {
        uint64_t repeats;
        if (listed >= MOST_INNER_FRAMES)
            left = RT_MIN(left, (size_t)MOST_OUTER_FRAMES);
        size_t cycle = find_cycle(frames, left, &repeats);
        for (size_t i = 0; i < RT_MAX(cycle, (size_t)1); i++, left--)
            if (!name_frame(places, &frames[left - 1], count - left, &named[listed++]))
                return false;
        named[listed - 1].cycle = cycle;
        named[listed - 1].repeats = repeats;
        left -= repeats * cycle;
    }
    *stack = (struct retread_traced_stack){ named, listed, count };
    return named;
}

static void write_frame(struct rt_writer *writer, const struct retread_traced_frame *frame, int width)
{
    rt_write_format(writer, "  #%-*lu ", width, frame->number);
    if (frame->has_address) {
        rt_write_quoted_place(writer, &frame->place);
    } else {
        rt_write_text(writer, frame->place.function);
        rt_write_string(writer, " (");
        rt_write_text(writer, rt_module_name(frame->place.module ?: RT_UNKNOWN_NAME));
        rt_write_char(writer, ')');
    }
    if (frame->flags & RETREAD_FRAME_HANDLER)
        rt_write_string(writer, ", entered by a signal or an interrupt");
    else if (frame->flags & RETREAD_FRAME_TAIL)
        rt_write_string(writer, ", entered by a tail call");
    rt_write_char(writer, '\n');
}

void rt_write_traced_stack(struct rt_writer *writer, const struct retread_traced_stack *stack)
{
    int width = snprintf(NULL, 0, "%lu", stack->depth - !!stack->depth);
    uint64_t next = 0;

    for (size_t i = 0; i < stack->count; i++) {
        const struct retread_traced_frame *frame = &stack->frames[i];
        if (frame->number != next)
            rt_write_format(writer, "  %*s  ... %lu frames are left out\n", width, "", frame->number - next);
        write_frame(writer, frame, width);
        if (frame->repeats && frame->cycle == 1)
            rt_write_format(writer, "  %*s  ... this frame repeats %lu more times\n", width, "",
                            frame->repeats);
        else if (frame->repeats)
            rt_write_format(writer, "  %*s  ... these %u frames repeat %lu more times\n", width, "",
                            frame->cycle, frame->repeats);
        next = frame->number + 1 + frame->repeats * frame->cycle;
    }
}

static void json_frame(struct rt_writer *writer, const struct retread_traced_frame *frame)
{
    rt_json_begin_object(writer, NULL);
    rt_json_unsigned(writer, "number", frame->number);
    if (frame->has_address) {
        rt_json_place(writer, &frame->place);
    } else {
        rt_json_string(writer, "function", frame->place.function);
        rt_json_string(writer, "module", frame->place.module);
    }
    for (uint32_t flag = RETREAD_FRAME_INFERRED; flag <= RETREAD_FRAME_RESUMED; flag <<= 1)
        if (frame->flags & flag)
            rt_json_bool(writer, retread_frame_flag_name(flag), true);
    if (frame->repeats) {
        rt_json_unsigned(writer, "cycle", frame->cycle);
        rt_json_unsigned(writer, "repeats", frame->repeats);
    }
    rt_json_end_object(writer);
}

void rt_json_traced_stack(struct rt_writer *writer, const struct retread_traced_stack *stack)
{
    rt_json_begin_array(writer, "stack");
    for (size_t i = stack->count; i--;)
        rt_json_string(writer, NULL, stack->frames[i].place.function);
    rt_json_end_array(writer);
    rt_json_unsigned(writer, "depth", stack->depth);
    rt_json_begin_array(writer, "frames");
    for (size_t i = 0; i < stack->count; i++)
        json_frame(writer, &stack->frames[i]);
    rt_json_end_array(writer);
}
