/* From the software recorder's notes to events. */
#include <retread/sample.h>

#include "flow/events/private.h"

static void emit(struct rt_event_reader *events, struct retread_event event, enum rt_binding binding)
{
    struct rt_trace_event *item = rt_events_emit(events, RT_TRACE_EVENT, RETREAD_PACKET_MNT);

    item->event = event;
    item->binding = binding;
}

static struct retread_event event_at(enum retread_event_type type, uint64_t address)
{
    return (struct retread_event){ type, address ? RETREAD_EVENT_HAS_ADDRESS : 0, address };
}

static void emit_result(struct rt_event_reader *events, uint64_t address, const uint64_t *operands)
{
    struct retread_event event = event_at(RETREAD_EVENT_RESULT, address);

    event.flags |= RETREAD_EVENT_HAS_TARGET;
    event.target = operands[0];
    event.value = operands[1];
    emit(events, event, RT_BIND_NOW);
}

/* A direct call leads to the function with no packet, so the first event has to wait for its address. */
static void emit_arguments(struct rt_event_reader *events, uint64_t function, const uint64_t *operands)
{
    struct retread_event event = event_at(RETREAD_EVENT_ARGUMENT, function);

    for (uint32_t i = 0; i < RETREAD_ARGUMENT_COUNT; i++) {
        event.argument.index = i;
        event.argument.value = operands[i];
        emit(events, event, i ? RT_BIND_NOW : RT_BIND_AT_ADDRESS);
    }
}

static struct retread_event signal_event(uint64_t field, const uint64_t *operands)
{
    struct retread_event event = event_at(RETREAD_EVENT_SIGNAL, operands[0]);

    event.flags |= RETREAD_EVENT_ASYNCHRONOUS;
    event.signal.number = (uint8_t)field;
    event.signal.code = (int32_t)(field >> RT_NOTE_SIGNAL_CODE_SHIFT);
    event.signal.is_fault = field & RT_NOTE_SIGNAL_IS_FAULT;
    event.signal.is_fatal = field & RT_NOTE_SIGNAL_IS_FATAL;
    event.signal.fault_address = operands[1];
    return event;
}

static void emit_note(struct rt_event_reader *events, enum rt_note_kind kind, uint64_t field,
                      const uint64_t *operands)
{
    struct retread_event event = { 0 };
    enum rt_binding binding = RT_BIND_NOW;

    switch (kind) {
    case RT_NOTE_PAUSE:
        event.type = RETREAD_EVENT_PAUSE;
        event.pause.duration = (field & RT_NOTE_FIELD_MASK) >> RT_NOTE_PAUSE_CAUSE_BITS;
        event.pause.cause = RT_MIN(field % (1 << RT_NOTE_PAUSE_CAUSE_BITS), RETREAD_PAUSE_OTHER);
        break;
    case RT_NOTE_SYSCALL:
        event = (struct retread_event){ RETREAD_EVENT_SYSCALL,
                                        .syscall = { (uint32_t)field, (uint16_t)(field >> 32), operands[0],
                                                     operands[1], (int32_t)(operands[2] & INT32_MAX) } };
        break;
    case RT_NOTE_FUTEX_RESULT:
        event = (struct retread_event){ RETREAD_EVENT_FUTEX_RESULT, .result = (int64_t)field };
        break;
    case RT_NOTE_SIGNAL: event = signal_event(field, operands); break;
    case RT_NOTE_REGISTER:
        if (field >= RETREAD_SAMPLE_REGISTERS)
            return;
        event = (struct retread_event){ RETREAD_EVENT_REGISTER, .reg = { operands[0], (uint32_t)field } };
        break;
    case RT_NOTE_STACK:
        event = event_at(RETREAD_EVENT_STACK, field);
        event.stack.pointer = operands[0];
        event.stack.previous = operands[1];
        event.stack.context = operands[2];
        binding = RT_BIND_AT_ADDRESS;
        break;
    case RT_NOTE_RESULT: emit_result(events, field, operands); return;
    case RT_NOTE_ARGUMENTS: emit_arguments(events, field, operands); return;
    /* These two only move the decoder on, so they are statuses, which no reader sees. */
    case RT_NOTE_CALL:
    case RT_NOTE_NEW_CODE:
        event = event_at(RETREAD_EVENT_MAINTENANCE, kind == RT_NOTE_CALL ? 0 : field);
        event.flags |= RETREAD_EVENT_STATUS;
        binding = kind == RT_NOTE_CALL ? RT_BIND_TO_INSTRUCTION : RT_BIND_AT_ADDRESS;
        break;
    case RT_NOTE_NATIVE: /* The cursor makes a gap of it. */
        event = event_at(RETREAD_EVENT_MAINTENANCE, operands[0]);
        event.value = (uint64_t)kind << RT_NOTE_FIELD_BITS | (field & RT_NOTE_FIELD_MASK);
        break;
    default: return;
    }
    emit(events, event, binding);
}

bool rt_events_take_note(struct rt_event_reader *events, uint64_t payload)
{
    enum rt_note_kind kind = payload >> RT_NOTE_FIELD_BITS;
    uint64_t field = rt_sign_extend(payload, RT_NOTE_FIELD_BITS), *operands = events->operands;

    if (!events->options.has_notes || !kind || kind >= RT_NOTE_KINDS_END)
        return false;
    if (events->in_psb || (kind == RT_NOTE_OPERAND && events->operand_count == RT_NOTE_MOST_OPERANDS) ||
        (kind == RT_NOTE_TOP_BYTE && !events->operand_count)) {
        rt_events_damage(events, RT_DAMAGE_OUT_OF_PLACE);
    } else if (kind == RT_NOTE_OPERAND) {
        operands[events->operand_count++] = field;
    } else if (kind == RT_NOTE_TOP_BYTE) {
        uint64_t *last = &operands[events->operand_count - 1];
        *last = (*last & RT_NOTE_FIELD_MASK) | field << RT_NOTE_FIELD_BITS;
    } else {
        while (events->operand_count < RT_NOTE_MOST_OPERANDS)
            operands[events->operand_count++] = 0;
        events->operand_count = 0;
        emit_note(events, kind, field, operands);
    }
    return true;
}

void rt_events_add_values(struct rt_event_reader *events, uint64_t address, bool is_result,
                          const uint64_t *words)
{
    if (events->head + events->queued + (is_result ? 1 : RETREAD_ARGUMENT_COUNT) > RT_EVENTS_QUEUE)
        return;
    (is_result ? emit_result : emit_arguments)(events, address, words);
}
