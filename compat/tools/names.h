/* Words and numbers that ptdump and ptxed both print. */
#ifndef COMPAT_TOOLS_NAMES_H
#define COMPAT_TOOLS_NAMES_H

#include <retread/instruction.h>
#include <retread/packet.h>

/* Packets count C-states and sub-states as MWAIT does: 0 is C1, and 15 is C0. */
static inline unsigned c_state_number(unsigned encoded)
{
    return (encoded + 1) & 15;
}

/* Each reason, with a colon and a space. */
static inline const char *wake_reasons(unsigned wake)
{
    static const char *const names[] = { "",     "int: ",     "st: ",     "int: st: ",
                                         "hw: ", "int: hw: ", "st: hw: ", "int: st: hw: " };
    return names[(wake & RETREAD_WAKE_INTERRUPT) |
                 (wake & (RETREAD_WAKE_STORE | RETREAD_WAKE_HARDWARE)) >> 1];
}

static inline const char *mode_name(enum retread_mode mode)
{
    static const char *const names[] = { "unknown", "16-bit", "32-bit", "64-bit" };
    return names[mode];
}

static inline const char *cfe_name(unsigned type)
{
    static const char *const names[] = { "unknown", "intr",    "iret",   "smi",         "rsm",      "sipi",
                                         "init",    "vmentry", "vmexit", "vmexit_intr", "shutdown", "unknown",
                                         "uintr",   "uiret",   "swintr", "syscall" };
    return names[type <= RETREAD_CFE_SYSCALL ? type : 0];
}

#endif
