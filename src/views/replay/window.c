#include "views/replay/window.h"

#include "base/error.h"
#include "base/search.h"
#include "callstack/context.h"
#include "views/replay/range_pass.h"

/* The notes of an open frame. */
enum { NOTE_RETURN_ADDRESS, NOTE_STACK /* plus 1; 0 until a block has needed it */ };

struct loader {
    struct rt_range_pass pass;
    struct rt_block_window *window;
    struct rt_block_infos block_infos;
    struct rt_map known_nodes; /* by a hash of their contents */
    uint64_t pending_call;     /* the return address of a call whose frame has not opened yet, or 0 */
    bool out_of_memory;
};

static uint32_t push_caller(struct loader *loader, uint32_t outer, struct rt_caller caller)
{
    __auto_type nodes = &loader->window->nodes;
    uint64_t *known = rt_map_insert(&loader->known_nodes, rt_hash(caller.address) + outer);
    const struct rt_caller_node *node = known && *known ? &nodes->items[*known] : NULL;

    if (node && node->outer == outer && node->caller.address == caller.address &&
        node->caller.binary == caller.binary && node->caller.is_interrupted == caller.is_interrupted)
        return *known;
    if (!known || !RT_PUSH(nodes, (struct rt_caller_node){ caller, outer })) {
        loader->out_of_memory = true;
        return 0;
    }
    return *known = nodes->count - 1;
}

/* Adds a frame's return to the stack of the frame around it. */
static uint32_t push_frame(struct loader *loader, const struct rt_replay *replay, uint32_t outer,
                           const struct rt_open_frame *frame)
{
    uint64_t return_address = frame->notes[NOTE_RETURN_ADDRESS];
    bool is_handler = frame->flags & RETREAD_FRAME_HANDLER;
    const struct rt_joined_frame *parent = rt_replay_depth(replay, frame) > 1 ? frame[-1].joined : NULL;

    if (frame->flags & RETREAD_FRAME_TAIL)
        return outer;
    if (is_handler && frame->joined->interrupted_call)
        outer = push_caller(loader, outer, (struct rt_caller){ .address = frame->joined->interrupted_call });
    if (return_address || is_handler)
        return push_caller(loader, outer, (struct rt_caller){ NULL, return_address, is_handler });
    /* The call came before the trace. A later return has shown the last byte of its instruction. */
    struct retread_binary *binary =
        parent ? replay->functions->by_id.items[parent->function]->shown.binary : NULL;
    return binary ? push_caller(loader, outer, (struct rt_caller){ binary, parent->site + 1 }) : 0;
}

static uint32_t stack_of(struct loader *loader, const struct rt_replay *replay, struct rt_open_frame *top)
{
    struct rt_open_frame *frame = top;

    while (rt_replay_depth(replay, frame) && !frame->notes[NOTE_STACK])
        frame--;
    uint32_t stack = rt_replay_depth(replay, frame) ? frame->notes[NOTE_STACK] - 1 : 0;
    while (frame++ < top) {
        stack = push_frame(loader, replay, stack, frame);
        frame->notes[NOTE_STACK] = stack + 1ULL;
    }
    return stack;
}

static void enter(void *view, struct rt_replay *replay, const struct rt_moment *now)
{
    struct loader *loader = view;
    struct rt_open_frame *frame = now->top;

    (void)replay;
    frame->notes[NOTE_RETURN_ADDRESS] = frame->joined ? frame->joined->return_address : loader->pending_call;
    frame->notes[NOTE_STACK] = loader->pending_call = 0;
}

static void take_span(void *view, struct rt_replay *replay, const struct rt_moment *now,
                      const struct rt_span *span)
{
    struct loader *loader = view;
    const struct rt_range_pass *pass = &loader->pass;

    if (span->kind != RT_SPAN_CODE)
        return;
    if (span->start.position == pass->item->code.start.position)
        loader->pending_call = pass->item->code.pending_call;
    for (struct rt_chunk_place place = span->start; place.position < span->end_position;) {
        uint64_t position = rt_position_of_place(pass, &place), bias = rt_chunk_bias(span->chunk, place.run);
        const struct retread_block *block =
            rt_block_of_exit(replay->code, rt_chunk_next_block(span->chunk, &place));
        struct rt_block_info info = rt_block_info_of(&loader->block_infos, block);
        struct rt_window_block ran = {
            block, bias + block->offset, position, 0, pass->thread - pass->execution->threads.items, info.exit
        };
        bool is_stub = info.flags & RT_INFO_STUB;

        if (position < pass->range.end && position + block->instructions > pass->range.first) {
            ran.stack = stack_of(loader, replay, now->top);
            /* The join gives a stub no frame, but gdb does. */
            if (is_stub && loader->pending_call)
                ran.stack =
                    push_caller(loader, ran.stack, (struct rt_caller){ .address = loader->pending_call });
            loader->out_of_memory |= !RT_PUSH(&loader->window->blocks, ran);
        }
        if (!is_stub || info.exit == RT_EXIT_RETURN)
            loader->pending_call = info.exit == RT_EXIT_CALL ? ran.address + block->size : 0;
    }
    replay->out_of_memory |= loader->out_of_memory;
}

static void take_record(void *view, struct rt_replay *replay, const struct rt_moment *now,
                        const struct retread_record *record)
{
    static const uint8_t arguments[RETREAD_ARGUMENT_COUNT] = { RT_RDI, RT_RSI, RT_RDX, RT_RCX, RT_R8, RT_R9 };
    struct loader *loader = view;
    const struct rt_range_pass *pass = &loader->pass;
    const struct retread_event *event = record->kind == RETREAD_RECORD_EVENT ? record->event : NULL;

    (void)now;
    if (!event || pass->position < pass->range.first)
        return;
    struct rt_window_value value = { pass->position, event->address, event->value,
                                     pass->thread - pass->execution->threads.items, RT_RAX };
    if (event->type == RETREAD_EVENT_ARGUMENT && event->argument.index < RETREAD_ARGUMENT_COUNT) {
        value.value = event->argument.value;
        value.number = arguments[event->argument.index];
    } else if (event->type != RETREAD_EVENT_RESULT) {
        return;
    }
    replay->out_of_memory |= !RT_PUSH(&loader->window->values, value);
}

static enum retread_status take_batch(void *context, struct rt_replay *replay, const struct rt_batch *batch,
                                      void *result, struct retread_error *error)
{
    static const struct rt_replay_hooks hooks = {
        .carry_in = enter, .enter = enter, .span = take_span, .record = take_record
    };

    (void)result, (void)error;
    return rt_range_pass_take(context, replay, batch, &hooks);
}

static enum retread_status load(struct rt_execution *execution, struct rt_block_window *window,
                                struct retread_error *error)
{
    struct loader loader = { { execution, window->range }, window };
    const struct rt_stack_context *context = rt_stack_context_of(execution->flow);

    if (!context || !RT_EXTEND(&window->nodes, 1))
        return rt_fail_memory(error);
    rt_block_infos_init(&loader.block_infos, context->block_infos);
    enum retread_status status = rt_range_pass_run(&(struct rt_view){ &loader, .take = take_batch }, error);
    rt_block_infos_release(&loader.block_infos);
    rt_map_release(&loader.known_nodes);
    return status;
}

enum retread_status rt_block_window_at(struct rt_execution *execution, uint64_t position,
                                       const struct rt_block_window **window, struct retread_error *error)
{
    struct rt_block_window **windows = execution->windows;
    uint64_t first = position - position % RT_WINDOW_INSTRUCTIONS;
    size_t i = 0;

    while (i < RT_CACHED_WINDOWS - 1 && windows[i] && windows[i]->range.first != first)
        i++;
    if (!windows[i] || windows[i]->range.first != first) {
        rt_block_window_destroy(windows[i]);
        if (!(windows[i] = calloc(1, sizeof **windows)))
            return rt_fail_memory(error);
        windows[i]->range = (struct rt_position_range){ first, first + RT_WINDOW_INSTRUCTIONS };
        enum retread_status status = load(execution, windows[i], error);
        if (status) {
            rt_block_window_destroy(RT_TAKE(windows[i]));
            return status;
        }
    }
    struct rt_block_window *found = windows[i];
    for (; i; i--)
        windows[i] = windows[i - 1];
    *window = windows[0] = found;
    return RETREAD_OK;
}

void rt_block_window_destroy(struct rt_block_window *window)
{
    if (!window)
        return;
    RT_RELEASE(&window->blocks);
    RT_RELEASE(&window->nodes);
    RT_RELEASE(&window->values);
    free(window);
}

size_t rt_blocks_before(const struct rt_block_window *window, uint64_t position)
{
    const struct rt_window_block *blocks = window->blocks.items;
    size_t begun = RT_COUNT_UP_TO(blocks, window->blocks.count, position, position);

    return begun - (begun && blocks[begun - 1].position + blocks[begun - 1].block->instructions > position);
}
