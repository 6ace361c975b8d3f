/* One light pass, which looks at no code. It keeps, of each thread, only its last stack and what stopped it.
 */
#include "views/crash/crash.h"

#include "base/error.h"
#include "callstack/pass.h"

static void take_signal(struct rt_thread_end *end, const struct retread_event *event, uint64_t instructions)
{
    struct retread_crash_signal signal = {
        event->signal.number,        event->signal.code, event->signal.is_fault,
        event->signal.fault_address, event->address,     .is_exact = true,
    };

    end->is_stopped = event->signal.is_fatal;
    if (event->signal.is_fatal) {
        end->stop = signal;
    } else if (signal.is_fault) {
        end->fault = signal;
        end->fault_instructions = instructions;
        end->fault_time = end->time;
    }
}

static void stop_at(struct rt_thread_end *end, uint64_t address)
{
    if (!end->is_stopped)
        end->stop = (struct retread_crash_signal){ .address = address, .is_exact = true };
    end->is_stopped = true;
}

static void take_event(struct rt_thread_ends *ends, struct rt_thread_end *end,
                       const struct retread_event *event, uint64_t instructions)
{
    struct retread_crash_signal *latest = end->is_stopped ? &end->stop : &end->fault;

    switch (event->type) {
    case RETREAD_EVENT_ENABLE:
        end->syscall = 0;
        end->is_stopped = false;
        break;
    case RETREAD_EVENT_DISABLE:
        if (event->flags & RETREAD_EVENT_ASYNCHRONOUS && event->flags & RETREAD_EVENT_HAS_ADDRESS)
            stop_at(end, event->address);
        break;
    case RETREAD_EVENT_MAINTENANCE: end->stop.is_exact &= event->value != RETREAD_MAINTENANCE_INEXACT; break;
    case RETREAD_EVENT_SYSCALL:
        ends->has_signals = true;
        end->syscall = event->syscall.number + 1ULL;
        break;
    case RETREAD_EVENT_SIGNAL:
        ends->has_signals = true;
        take_signal(end, event, instructions);
        break;
    case RETREAD_EVENT_REGISTER:
        if (event->reg.number < RETREAD_SAMPLE_REGISTERS) {
            latest->known_registers |= 1U << event->reg.number;
            latest->registers[event->reg.number] = event->reg.value;
        }
        break;
    default: break;
    }
}

/* False when memory runs out. */
static bool take_value(struct rt_thread_ends *ends, const struct retread_event *event)
{
    bool is_result = event->type == RETREAD_EVENT_RESULT;
    uint64_t value = is_result ? event->value : event->argument.value;

    if (!ends->given && !(ends->given = calloc(1 << RT_GIVEN_VALUE_BITS, sizeof *ends->given)))
        return false;
    struct rt_given_value *slot = rt_given_slot(ends->given, value);
    if (is_result && slot->value != value)
        *slot = (struct rt_given_value){ value };
    else if (!is_result && !event->argument.index && slot->value == value)
        slot->was_taken = true;
    return true;
}

static struct rt_thread_end *end_of(void *view, const struct rt_replay *replay)
{
    return &((struct rt_thread_ends *)view)->threads.items[replay->part->thread];
}

static void take_record(void *view, struct rt_replay *replay, const struct rt_moment *now,
                        const struct retread_record *record)
{
    struct rt_thread_end *end = end_of(view, replay);

    end->time = now->time;
    if (record->kind == RETREAD_RECORD_EVENT &&
        (record->event->type == RETREAD_EVENT_ARGUMENT || record->event->type == RETREAD_EVENT_RESULT))
        replay->out_of_memory |= !take_value(view, record->event);
    else if (record->kind == RETREAD_RECORD_EVENT)
        take_event(view, end, record->event, now->instructions);
    else if (record->kind == RETREAD_RECORD_GAP && record->gap->cause == RETREAD_GAP_NO_MAPPING)
        stop_at(end, record->gap->address);
}

/* The frames that a gap or the end of the trace cuts leave one after the other. The last such run is the
 * stack. */
static void take_leave(void *view, struct rt_replay *replay, const struct rt_moment *now)
{
    struct rt_thread_end *end = end_of(view, replay);
    const struct rt_open_frame *frame = now->top;

    if (!(frame->flags & (RETREAD_FRAME_UNFINISHED | RT_FRAME_CLIPPED_END)))
        return;
    if (end->frames_end != now->instructions + 1)
        end->frames.count = end->fault_handler = 0;
    end->frames_end = now->instructions + 1;
    if (frame->flags & RETREAD_FRAME_HANDLER && end->fault.number &&
        frame->start_instructions == end->fault_instructions)
        end->fault_handler = end->frames.count + 1;

    /* At the end of a span of time, a frame does not say where it is. */
    uint64_t site = frame->flags & RT_FRAME_CLIPPED_END ? 0 : frame->joined->site;
    replay->out_of_memory |= !RT_PUSH(&end->frames, rt_unnamed_frame_of(replay, frame, site));
}

static enum retread_status take_batch(void *context, struct rt_replay *replay, const struct rt_batch *batch,
                                      void *result, struct retread_error *error)
{
    static const struct rt_replay_hooks hooks = { .leave = take_leave,
                                                  .record = take_record,
                                                  .skips_code = true };
    struct rt_thread_ends *ends = context;

    (void)result;
    for (const struct rt_batch_part *part = batch->parts.items; part < batch->parts.items + batch->part_count;
         part++) {
        if (!RT_EXTEND(&ends->threads, (size_t)part->thread + 1))
            return rt_fail_memory(error);
        ends->threads.items[part->thread].pid = part->pid;
        ends->threads.items[part->thread].tid = part->tid;
    }
    return rt_replay_batch(replay, batch, &hooks, ends) ? RETREAD_OK : rt_fail_memory(error);
}

static void start_over(void *context)
{
    rt_thread_ends_release(context);
}

enum retread_status rt_find_thread_ends(struct retread_flow *flow, struct rt_thread_ends *ends,
                                        struct retread_error *error)
{
    const struct rt_view view = { ends, .take = take_batch, .start_over = start_over };
    size_t kept = 0;

    RT_TRY(rt_pass_run(flow, &(struct rt_pass_options){ .needs_time = true }, &view, 1, error));
    /* Threads that the flow leaves out have numbers too. */
    RT_EACH (end, &ends->threads)
        if (end->frames_end || end->is_stopped)
            ends->threads.items[kept++] = *end;
    ends->threads.count = kept;
    return RETREAD_OK;
}

void rt_thread_ends_release(struct rt_thread_ends *ends)
{
    RT_EACH (end, &ends->threads)
        RT_RELEASE(&end->frames);
    RT_RELEASE(&ends->threads);
    free(ends->given);
    ends->given = NULL;
}
