/* The events of the raw trace. The branches between them are in branches.c. */
#include "record/software/converter.h"

#include "record/software/repeats.h"

#include <retread/sample.h>

#include <sys/syscall.h>

enum {
    /* So many direct calls with no packet between them are taken for a recursion. */
    LONGEST_CHAIN_OF_CALLS = 16,
    MOST_NOTED_CALLS = RT_RAW_CHUNK / sizeof(struct rt_raw_call) + LONGEST_CHAIN_OF_CALLS,
    SYSCALL_SIZE = 2,
};

union event {
    struct rt_raw_event head;
    struct rt_raw_pause pause;
    struct rt_raw_arguments arguments;
    struct rt_raw_result result;
    struct rt_raw_stack stack;
    struct rt_raw_syscall syscall;
    struct rt_raw_signal signal;
    struct rt_raw_leave leave;
};

bool rt_converter_init(struct rt_converter *converter, const struct rt_converter_options *options)
{
    *converter = (struct rt_converter){
        .options = *options,
        .encoder = { .outcomes = RT_NO_OUTCOMES, .time = options->start_time, .timing = options->timing },
        .open_syscall = RT_RAW_NO_SYSCALL,
    };
    converter->options.is_portable |= !rt_has_fast_bit_instructions();
    return rt_shadow_stack_init(&converter->callers, options->is_for_snapshots);
}

void rt_converter_release(struct rt_converter *converter)
{
    for (size_t i = 0; i < RT_REMEMBERED_FORKS; i++)
        RT_RELEASE(&converter->forks[i].calls);
    rt_shadow_stack_release(&converter->callers);
}

static uint64_t time_of(const struct rt_converter *converter, uint64_t tsc)
{
    return rt_tsc_clock_time(converter->options.clock, tsc);
}

static void begin_output(struct rt_converter *converter, uint8_t *out)
{
    converter->encoder.out = converter->counted = out;
    converter->last_tip = NULL;
}

static void count_output(struct rt_converter *converter)
{
    converter->until_psb -= converter->encoder.out - converter->counted;
    converter->counted = converter->encoder.out;
}

static bool psb_is_due(struct rt_converter *converter)
{
    count_output(converter);
    return converter->until_psb <= 0;
}

static void put_psb(struct rt_converter *converter)
{
    converter->counted = converter->encoder.out;
    converter->until_psb = (int64_t)converter->options.psb_period;
    converter->callers.compressible = 0;
    rt_encode_psb(&converter->encoder, converter->ip);
}

/*
 * A decoder takes an address to mean its next arrival there. In a recursion of direct calls, that would lose
 * every round but the first, so each of these calls gets a note.
 */
static void note_calls(struct rt_converter *converter)
{
    for (uint64_t i = 0; i < RT_MIN(converter->calls_without_packet, MOST_NOTED_CALLS); i++)
        rt_encode_note(&converter->encoder, RT_NOTE_CALL, 0, NULL, 0);
    converter->calls_without_packet = 0;
}

static bool may_be_in_recursion(const struct rt_converter *converter)
{
    const rt_shadow_frames *calls = &converter->callers.calls;
    const struct rt_shadow_frame *last = &calls->items[calls->count - 1];

    for (size_t back = 1; back < calls->count && back <= LONGEST_CHAIN_OF_CALLS; back++)
        if ((last - back)->return_address == last->return_address)
            return true;
    return converter->calls_without_packet >= LONGEST_CHAIN_OF_CALLS;
}

/* Call it before any packet or note that gives the thread's address. */
static void prepare_for_address(struct rt_converter *converter)
{
    if (converter->calls_without_packet && may_be_in_recursion(converter))
        note_calls(converter);
    converter->calls_without_packet = 0;
}

static void stop(struct rt_converter *converter)
{
    note_calls(converter);
    rt_encode_stop_before(&converter->encoder, converter->ip);
}

/*
 * Tells readers to look the code up again from here on, if it has changed since the trace showed `since`.
 * Another thread may have changed it, and this one may run it before its next branch that has a packet.
 */
static void follow_code_changes(struct rt_converter *converter, uint64_t since, uint64_t until, uint64_t time)
{
    if (!converter->encoder.tracing || converter->code_time <= since)
        return;
    if (converter->mapping_time > since && converter->mapping_time <= until) {
        /* perf reads no notes, and looks for new mappings only between branches. */
        stop(converter);
        rt_encode_exact_time(&converter->encoder, time + 1);
        rt_encode_start(&converter->encoder, converter->ip);
    } else { /* only the latest change is known, and others may have come before it */
        prepare_for_address(converter);
        rt_encode_exact_time(&converter->encoder, time + 1);
        rt_encode_note(&converter->encoder, RT_NOTE_NEW_CODE, converter->ip, NULL, 0);
    }
}

/* Has readers walk up to here before the time moves on, since what led here ran as the code was before. */
static void settle_earlier_code(struct rt_converter *converter)
{
    if (!converter->encoder.tracing || converter->code_time <= converter->encoder.shown_time)
        return;
    prepare_for_address(converter);
    rt_encode_note(&converter->encoder, RT_NOTE_NEW_CODE, converter->ip, NULL, 0);
}

static void take_time(struct rt_converter *converter, uint64_t time)
{
    struct rt_pt_encoder *encoder = &converter->encoder;
    uint64_t since = encoder->shown_time;
    bool follows_call = converter->calls_without_packet;

    if (converter->calls_without_packet >= LONGEST_CHAIN_OF_CALLS)
        note_calls(converter);
    if (encoder->timing == RETREAD_TIMING_FINE && !follows_call)
        rt_encode_time_of_last_branch(encoder, time, converter->last_tip);
    else
        rt_encode_time(encoder, time);
    follow_code_changes(converter, since, time + 1, time);
}

/* Readers choose mappings and code by the time, which must not be rounded down to before a change. */
static void resume(struct rt_converter *converter, uint64_t time)
{
    struct rt_pt_encoder *encoder = &converter->encoder;

    if (psb_is_due(converter)) {
        encoder->time = RT_MAX(encoder->time, time + 1);
        put_psb(converter);
    } else if (encoder->shown_time <= converter->code_time) {
        rt_encode_exact_time(encoder, time + 1);
    } else {
        rt_encode_event_time(encoder, time);
    }
    rt_encode_start(encoder, converter->ip);
    converter->resume_time = encoder->shown_time;
}

static void take_pause(struct rt_converter *converter, const struct rt_raw_pause *pause, uint64_t start)
{
    static const enum retread_pause_cause causes[] = {
        [RT_PAUSE_TRANSLATE] = RETREAD_PAUSE_TRANSLATION,
        [RT_PAUSE_RING_FULL] = RETREAD_PAUSE_FULL_BUFFER,
        [RT_PAUSE_SNAPSHOT] = RETREAD_PAUSE_SNAPSHOT,
    };
    struct rt_pt_encoder *encoder = &converter->encoder;
    uint64_t since = encoder->shown_time, end = time_of(converter, pause->end);

    rt_encode_pause(encoder, start, end,
                    pause->cause < RT_COUNT(causes) ? causes[pause->cause] : RETREAD_PAUSE_OTHER);
    /* A later change that is already known hides any that this pause has made. */
    follow_code_changes(converter, since, UINT64_MAX, end);
}

static void remember_fork(struct rt_converter *converter, uint64_t time)
{
    __auto_type fork = &converter->forks[converter->fork_count++ % RT_REMEMBERED_FORKS];

    fork->time = time;
    rt_shadow_stack_copy(&converter->callers, &fork->calls);
}

void rt_converter_inherit(struct rt_converter *child, const struct rt_converter *parent, uint64_t time)
{
    for (uint64_t back = 1; back <= RT_MIN(parent->fork_count, RT_REMEMBERED_FORKS); back++) {
        __auto_type fork = &parent->forks[(parent->fork_count - back) % RT_REMEMBERED_FORKS];
        if (fork->time <= time) {
            rt_shadow_stack_add(&child->callers, fork->calls.items, fork->calls.count);
            return;
        }
    }
}

static void take_syscall(struct rt_converter *converter, const struct rt_raw_syscall *syscall, uint64_t time)
{
    int32_t number = syscall->number;

    rt_encode_event_time(&converter->encoder, time);
    rt_encode_stop_at_branch(&converter->encoder);
    converter->calls_without_packet = 0;
    converter->open_syscall = number;
    converter->ip += number == RT_RAW_NO_SYSCALL ? 1 : SYSCALL_SIZE;
    if (number == RT_RAW_NO_SYSCALL)
        return;
    rt_encode_note(
        &converter->encoder, RT_NOTE_SYSCALL,
        (uint64_t)(uint16_t)syscall->futex_operation << 32 | (uint32_t)number,
        (uint64_t[]){ syscall->futex_address, syscall->second_futex, (uint32_t)syscall->mutex_owner }, 3);
    if (converter->options.is_for_snapshots &&
        (number == SYS_fork || number == SYS_vfork || number == SYS_clone || number == SYS_clone3))
        remember_fork(converter, time);
}

static void note_registers(struct rt_pt_encoder *encoder, struct rt_thread_registers registers)
{
    static const uint8_t numbers[RETREAD_SAMPLE_BP + 2] = {
        RETREAD_SAMPLE_AX, RETREAD_SAMPLE_CX, RETREAD_SAMPLE_DX, RETREAD_SAMPLE_BX,
        RETREAD_SAMPLE_SP, RETREAD_SAMPLE_BP, RETREAD_SAMPLE_SI, RETREAD_SAMPLE_DI,
    };

    for (size_t i = 0; i < RT_COUNT(registers.general); i++)
        rt_encode_note(encoder, RT_NOTE_REGISTER,
                       i < RT_COUNT(numbers) ? numbers[i] : RETREAD_SAMPLE_R8 + i - RT_COUNT(numbers),
                       &registers.general[i], 1);
    rt_encode_note(encoder, RT_NOTE_REGISTER, RETREAD_SAMPLE_IP, &registers.ip, 1);
    rt_encode_note(encoder, RT_NOTE_REGISTER, RETREAD_SAMPLE_FLAGS, &registers.flags, 1);
}

static void take_signal(struct rt_converter *converter, const struct rt_raw_signal *signal, uint64_t time)
{
    struct rt_pt_encoder *encoder = &converter->encoder;
    uint64_t field = (uint64_t)(uint32_t)signal->code << RT_NOTE_SIGNAL_CODE_SHIFT | (uint8_t)signal->number |
                     (signal->is_fault ? RT_NOTE_SIGNAL_IS_FAULT : 0) |
                     (signal->is_fatal ? RT_NOTE_SIGNAL_IS_FATAL : 0);

    rt_encode_event_time(encoder, time);
    rt_encode_note(encoder, RT_NOTE_SIGNAL, field,
                   (uint64_t[]){ converter->ip, signal->is_fault ? signal->fault_address : 0 }, 2);
    if (signal->is_fault || signal->is_fatal)
        note_registers(encoder, signal->registers);
    converter->open_syscall = RT_RAW_NO_SYSCALL;
    converter->fatal_signal = signal->is_fatal ? signal->number : 0;
    converter->handler_caller = signal->is_fatal ? 0 : converter->ip;
}

static void take_resume(struct rt_converter *converter, uint64_t time)
{
    if (converter->handler_caller)
        rt_shadow_stack_enter_handler(&converter->callers, converter->handler_caller);
    converter->handler_caller = 0;
    converter->has_left = false; /* an exec that would have run natively has failed */
    converter->open_syscall = RT_RAW_NO_SYSCALL;
    resume(converter, time);
}

static void take_note_at_address(struct rt_converter *converter, enum rt_note_kind kind, uint64_t time,
                                 const uint64_t *operands, size_t count)
{
    prepare_for_address(converter);
    /* Another thread can resume a stack within one MTC period, and must be seen to do so afterwards. */
    if (kind == RT_NOTE_STACK)
        rt_encode_exact_time(&converter->encoder, time);
    else
        rt_encode_time(&converter->encoder, time);
    rt_encode_note(&converter->encoder, kind, converter->ip, operands, count);
}

static void take_while_running(struct rt_converter *converter, const union event *event, uint64_t time)
{
    uint64_t values[RETREAD_ARGUMENT_COUNT];

    switch (event->head.tag) {
    case RT_RAW_TIME: take_time(converter, time); break;
    case RT_RAW_ARGUMENTS:
        memcpy(values, (const uint8_t *)event + offsetof(struct rt_raw_arguments, values), sizeof values);
        take_note_at_address(converter, RT_NOTE_ARGUMENTS, time, values, RT_COUNT(values));
        break;
    case RT_RAW_RESULT:
        take_note_at_address(converter, RT_NOTE_RESULT, time,
                             (uint64_t[]){ event->result.function, event->result.value }, 2);
        break;
    case RT_RAW_STACK:
        take_note_at_address(converter, RT_NOTE_STACK, time,
                             (uint64_t[]){ event->stack.to, event->stack.from, event->stack.context }, 3);
        if (event->stack.to != event->stack.from)
            rt_shadow_stack_load_stack(&converter->callers, event->stack.to);
        break;
    case RT_RAW_SYSCALL: take_syscall(converter, &event->syscall, time); break;
    case RT_RAW_STOP:
        rt_encode_event_time(&converter->encoder, time);
        stop(converter);
        break;
    default: break;
    }
}

static void take_while_stopped(struct rt_converter *converter, const union event *event, uint64_t time)
{
    struct rt_pt_encoder *encoder = &converter->encoder;

    switch (event->head.tag) {
    case RT_RAW_FUTEX_RESULT:
        rt_encode_time(encoder, time);
        rt_encode_note(encoder, RT_NOTE_FUTEX_RESULT, event->result.value, NULL, 0);
        break;
    case RT_RAW_SIGNAL: take_signal(converter, &event->signal, time); break;
    case RT_RAW_LEAVE:
        rt_encode_time(encoder, time);
        converter->has_left = true;
        converter->native_cause = event->leave.cause;
        break;
    default: break;
    }
}

/* A decoder takes an overflow to mean that trace was lost, and that tracing is off until it is told more. */
static void note_damage(struct rt_converter *converter)
{
    converter->is_damaged = converter->has_lost_track = true;
    converter->calls_without_packet = converter->callers.compressible = 0;
    converter->until_psb = 0;
    if (converter->has_started)
        rt_encode_overflow(&converter->encoder);
}

static void take_event(struct rt_converter *converter, const union event *event)
{
    uint64_t time = time_of(converter, event->head.time);
    uint8_t tag = event->head.tag;

    if (tag != RT_RAW_STOPPED && tag != RT_RAW_FUTEX_RESULT &&
        (tag != RT_RAW_PAUSE || converter->encoder.tracing))
        converter->ip = event->head.address;
    if (!converter->has_started && tag != RT_RAW_STOPPED && tag != RT_RAW_PAUSE) {
        converter->has_started = true;
        converter->encoder.time = RT_MAX(converter->encoder.time, time);
        put_psb(converter);
    }
    settle_earlier_code(converter);
    if (tag == RT_RAW_PAUSE && converter->has_started) {
        take_pause(converter, &event->pause, time);
    } else if (converter->encoder.tracing) {
        take_while_running(converter, event, time);
    } else if (tag == RT_RAW_RESUME || (tag == RT_RAW_TIME && converter->has_lost_track)) {
        converter->has_lost_track = false;
        take_resume(converter, time);
    } else {
        take_while_stopped(converter, event, time);
    }
    if (converter->encoder.tracing && psb_is_due(converter)) {
        prepare_for_address(converter);
        put_psb(converter);
    }
}

/* 0 for what is no event. */
static size_t size_of_event(uint8_t tag)
{
    switch (tag) {
    case RT_RAW_TIME:
    case RT_RAW_STOP:
    case RT_RAW_STOPPED:
    case RT_RAW_RESUME: return sizeof(struct rt_raw_event);
    case RT_RAW_PAUSE: return sizeof(struct rt_raw_pause);
    case RT_RAW_ARGUMENTS: return sizeof(struct rt_raw_arguments);
    case RT_RAW_RESULT:
    case RT_RAW_FUTEX_RESULT: return sizeof(struct rt_raw_result);
    case RT_RAW_STACK: return sizeof(struct rt_raw_stack);
    case RT_RAW_SYSCALL: return sizeof(struct rt_raw_syscall);
    case RT_RAW_SIGNAL: return sizeof(struct rt_raw_signal);
    case RT_RAW_LEAVE: return sizeof(struct rt_raw_leave);
    default: return 0;
    }
}

/*
 * Whether the record that ends at `end` is the direct call that made `frame`. Records cannot be parsed
 * backward, but other bytes do not equal all eleven of a call's by chance.
 */
static bool ends_in_call(const uint8_t *start, const uint8_t *end, const struct rt_shadow_frame *frame)
{
    const uint8_t *call = end - RT_MIN((size_t)(end - start), sizeof(struct rt_raw_call));

    return end - call == sizeof(struct rt_raw_call) && (*call & ~RT_RAW_NOT_TAKEN_MASK) == RT_RAW_CALL &&
           rt_raw_return_address(call) == frame->return_address &&
           ((const struct rt_raw_call *)call)->stack == frame->stack;
}

/* Looks at the end of the branch records that have just been converted, to keep that work out of their loop.
 */
static void count_calls_without_packet(struct rt_converter *converter, const uint8_t *start,
                                       const uint8_t *end)
{
    const rt_shadow_frames *calls = &converter->callers.calls;
    uint64_t count = 0;

    while (end > start) {
        if (count + 1 < calls->count && ends_in_call(start, end, &calls->items[calls->count - 1 - count])) {
            end -= sizeof(struct rt_raw_call);
            count++;
            if (*end & RT_RAW_NOT_TAKEN_MASK) {
                converter->calls_without_packet = 0;
                break;
            }
        } else if (end[-1] == RT_NO_OUTCOMES) {
            end--;
        } else {
            converter->calls_without_packet = 0;
            break;
        }
    }
    converter->calls_without_packet += count;
}

static const uint8_t *take_branches(struct rt_converter *converter, const uint8_t *raw, const uint8_t *end)
{
    bool may_repeat = converter->repeats && !converter->options.is_portable &&
                      converter->options.timing != RETREAD_TIMING_FINE;
    const uint8_t *next =
        may_repeat ? rt_convert_repeats(converter, raw, end) : rt_convert_branches(converter, raw, end);
    const uint8_t *tip = may_repeat ? NULL : converter->last_tip;

    if (tip && converter->encoder.out != tip + 1 + rt_ip_bytes(*tip >> 5))
        converter->last_tip = NULL;
    count_calls_without_packet(converter, raw, next);
    return next;
}

uint8_t *rt_convert(struct rt_converter *converter, const uint8_t *raw, size_t size, uint8_t *out)
{
    const uint8_t *end = raw + size;
    union event event;

    begin_output(converter, out);
    while (raw < end) {
        if (converter->encoder.tracing)
            raw = take_branches(converter, raw, end);
        uint8_t tag = raw < end ? __atomic_load_n(raw, __ATOMIC_RELAXED) : 0;
        size_t event_size = size_of_event(tag);
        if (tag == RT_RAW_NEXT_CHUNK)
            break;
        if (!event_size || event_size > (size_t)(end - raw)) {
            note_damage(converter);
            break;
        }
        if (tag == RT_RAW_TIME)
            memcpy(&event.head, raw, sizeof event.head);
        else
            memcpy(&event, raw, event_size);
        event.head.tag = tag;
        take_event(converter, &event);
        raw += event_size;
    }
    count_output(converter);
    return converter->encoder.out;
}

uint8_t *rt_converter_stop(struct rt_converter *converter, uint8_t *out)
{
    begin_output(converter, out);
    if (converter->encoder.tracing) {
        rt_encode_event_time(&converter->encoder, 0);
        stop(converter);
    } else if (converter->has_left && converter->native_cause != RT_NATIVE_CLOSED) {
        rt_encode_note(&converter->encoder, RT_NOTE_NATIVE, converter->native_cause, &converter->ip, 1);
    }
    return converter->encoder.out;
}

uint8_t *rt_converter_restart(struct rt_converter *converter, bool was_running, uint8_t *out)
{
    begin_output(converter, out);
    converter->until_psb = 0;
    if (was_running)
        resume(converter, 0);
    else if (converter->has_started)
        put_psb(converter);
    return converter->encoder.out;
}
