#include "common/errors.h"

const char *compat_error_text(enum compat_error error)
{
    static const char *const texts[] = {
        [COMPAT_OK] = "OK",
        [COMPAT_INTERNAL] = "internal error",
        [COMPAT_INVALID] = "invalid argument",
        [COMPAT_NOSYNC] = "decoder out of sync",
        [COMPAT_BAD_OPC] = "unknown opcode",
        [COMPAT_BAD_PACKET] = "unknown packet",
        [COMPAT_BAD_CONTEXT] = "unexpected packet context",
        [COMPAT_EOS] = "reached end of trace stream",
        [COMPAT_BAD_QUERY] = "trace stream does not match query",
        [COMPAT_NOMEM] = "out of memory",
        [COMPAT_BAD_CONFIG] = "bad configuration",
        [COMPAT_NOIP] = "no ip",
        [COMPAT_IP_SUPPRESSED] = "ip has been suppressed",
        [COMPAT_NOMAP] = "no memory mapped at this address",
        [COMPAT_BAD_INSN] = "unknown instruction",
        [COMPAT_NO_TIME] = "no timing information",
        [COMPAT_NO_CBR] = "no core:bus ratio",
        [COMPAT_BAD_IMAGE] = "bad image",
        [COMPAT_BAD_LOCK] = "locking error",
        [COMPAT_NOT_SUPPORTED] = "not supported",
        [COMPAT_RETSTACK_EMPTY] = "compressed return without call",
        [COMPAT_BAD_RETCOMP] = "bad compressed return",
        [COMPAT_BAD_STATUS_UPDATE] = "bad status update",
        [COMPAT_NO_ENABLE] = "expected tracing enabled event",
        [COMPAT_EVENT_IGNORED] = "event ignored",
        [COMPAT_OVERFLOW] = "overflow",
        [COMPAT_BAD_FILE] = "bad file",
        [COMPAT_BAD_CPU] = "unknown cpu",
    };
    return (size_t)error < RT_COUNT(texts) ? texts[error] : "internal error.";
}

enum compat_error compat_error_of_packet(enum retread_status status)
{
    switch (status) {
    case RETREAD_OK: return COMPAT_OK;
    case RETREAD_END:
    case RETREAD_ERR_TRUNCATED: return COMPAT_EOS;
    case RETREAD_ERR_UNKNOWN_OPCODE: return COMPAT_BAD_OPC;
    default: return COMPAT_BAD_PACKET;
    }
}

static enum compat_error error_of_damage(enum rt_damage damage)
{
    switch (damage) {
    case RT_DAMAGE_UNKNOWN_OPCODE: return COMPAT_BAD_OPC;
    case RT_DAMAGE_TRUNCATED: return COMPAT_EOS;
    case RT_DAMAGE_OUT_OF_PLACE: return COMPAT_BAD_CONTEXT;
    case RT_DAMAGE_NO_ADDRESS: return COMPAT_IP_SUPPRESSED;
    default: return COMPAT_BAD_PACKET;
    }
}

enum compat_error compat_error_of_fault(const struct rt_stepper *stepper,
                                        const struct rt_stepper_result *step)
{
    switch (step->fault) {
    case RT_FAULT_DAMAGE: return error_of_damage(step->item->damage);
    case RT_FAULT_FETCH:
        return stepper->fetcher->failure.cause == RETREAD_GAP_BAD_INSTRUCTION ? COMPAT_BAD_INSN
                                                                              : COMPAT_NOMAP;
    case RT_FAULT_NO_TARGET: return COMPAT_NOIP;
    case RT_FAULT_NOT_TRACING: return COMPAT_NO_ENABLE;
    case RT_FAULT_TRACING: return COMPAT_BAD_CONTEXT;
    case RT_FAULT_RETURN_NOT_TAKEN: return COMPAT_BAD_RETCOMP;
    case RT_FAULT_NO_CALLER: return COMPAT_RETSTACK_EMPTY;
    case RT_FAULT_WRONG_MODE: return COMPAT_BAD_STATUS_UPDATE;
    default: return COMPAT_BAD_QUERY;
    }
}
