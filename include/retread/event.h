/* What a trace says besides branches. */
#ifndef RETREAD_EVENT_H
#define RETREAD_EVENT_H

#include <retread/instruction.h>
#include <retread/packet.h>

enum retread_event_type {
    RETREAD_EVENT_ENABLE,    /* tracing starts at `address` */
    RETREAD_EVENT_DISABLE,   /* it stops, at a branch or, if asynchronous, before `address` */
    RETREAD_EVENT_INTERRUPT, /* control leaves before `address`, for `target` */
    RETREAD_EVENT_OVERFLOW,  /* packets were lost; tracing goes on at `address`, if there is one */
    RETREAD_EVENT_STOP,
    RETREAD_EVENT_MODE,
    RETREAD_EVENT_TRANSACTION,
    RETREAD_EVENT_PAGING,
    RETREAD_EVENT_VMCS,
    RETREAD_EVENT_PTWRITE,
    RETREAD_EVENT_EXSTOP,
    RETREAD_EVENT_MWAIT,
    RETREAD_EVENT_POWER_ENTRY,
    RETREAD_EVENT_POWER_EXIT,
    RETREAD_EVENT_FREQUENCY,
    RETREAD_EVENT_MAINTENANCE,
    RETREAD_EVENT_CONTROL, /* CFE and its EVDs */
    RETREAD_EVENT_TRIGGER,
};

/* A MAINTENANCE value from the emulator, after a DISABLE: the thread stopped somewhere in the block there. */
#define RETREAD_MAINTENANCE_INEXACT 0x0054434158454e49ULL

enum retread_event_flag {
    RETREAD_EVENT_HAS_ADDRESS = 1 << 0,
    RETREAD_EVENT_HAS_TARGET = 1 << 1,
    RETREAD_EVENT_ASYNCHRONOUS = 1 << 2, /* no instruction caused it */
    RETREAD_EVENT_RESUMED = 1 << 3,      /* tracing starts where it stopped */
    RETREAD_EVENT_STATUS = 1 << 4,       /* a PSB+ restates it; nothing happened */
};

/* clang-format off */
struct retread_event {
    enum retread_event_type type;
    uint32_t flags;
    uint64_t address, target;
    union {
        uint64_t value; /* VMCS: its address; FREQUENCY: the core:bus ratio; MAINTENANCE: the payload */
        struct { enum retread_mode mode; bool interrupts; } mode;
        struct { bool in_transaction, aborted; } transaction;
        struct { uint64_t cr3; bool non_root; } paging;
        struct { uint64_t payload; uint8_t bytes; } ptwrite;
        struct { uint32_t hints, extensions; } mwait;
        struct { uint8_t state, sub_state; bool hardware; } power_entry;
        struct { uint8_t last, deepest, wake; } power_exit;
        /* `data` is by enum retread_evd_type; a bit of `has_data` says which of them came. */
        struct { uint64_t data[3]; uint8_t type, vector, has_data; } control;
        struct { uint16_t instructions; uint8_t triggers; bool counted, multiple; } trigger;
        uint64_t reserved[4];
    };
};
/* clang-format on */

/* "enable", "ptwrite" and so on; NULL past the last type. */
RETREAD_API const char *retread_event_name(enum retread_event_type type);

#endif
