/* libipt's error codes and their texts, and which of them our failures are. */
#ifndef COMPAT_COMMON_ERRORS_H
#define COMPAT_COMMON_ERRORS_H

#include "flow/step/stepper.h"

/* The values are those of enum pt_error_code. */
enum compat_error {
    COMPAT_OK,
    COMPAT_INTERNAL,
    COMPAT_INVALID,
    COMPAT_NOSYNC,
    COMPAT_BAD_OPC,
    COMPAT_BAD_PACKET,
    COMPAT_BAD_CONTEXT,
    COMPAT_EOS,
    COMPAT_BAD_QUERY,
    COMPAT_NOMEM,
    COMPAT_BAD_CONFIG,
    COMPAT_NOIP,
    COMPAT_IP_SUPPRESSED,
    COMPAT_NOMAP,
    COMPAT_BAD_INSN,
    COMPAT_NO_TIME,
    COMPAT_NO_CBR,
    COMPAT_BAD_IMAGE,
    COMPAT_BAD_LOCK,
    COMPAT_NOT_SUPPORTED,
    COMPAT_RETSTACK_EMPTY,
    COMPAT_BAD_RETCOMP,
    COMPAT_BAD_STATUS_UPDATE,
    COMPAT_NO_ENABLE,
    COMPAT_EVENT_IGNORED,
    COMPAT_OVERFLOW,
    COMPAT_BAD_FILE,
    COMPAT_BAD_CPU,
};

const char *compat_error_text(enum compat_error error);

enum compat_error compat_error_of_packet(enum retread_status status);
/* After RT_STEPPER_FAULT. A trace that ends within a packet is COMPAT_EOS. */
enum compat_error compat_error_of_fault(const struct rt_stepper *stepper,
                                        const struct rt_stepper_result *step);

#endif
