#include "events.h"

/* The date lies in room that the events of libipt 2.0 do not use. */
enum { DATED = 1 << 29, HAS_TSC = 1 << 30 };
enum { TSC_WORD = 2, LOST_WORD };

static bool has(const struct retread_event *event, unsigned flags)
{
    return event->flags & flags;
}

static void export_branch(const struct retread_event *event, struct pt_event *to)
{
    to->ip_suppressed = !has(event, RETREAD_EVENT_HAS_TARGET);
    if (event->type == RETREAD_EVENT_INTERRUPT) {
        to->type = ptev_async_branch;
        to->variant.async_branch.from = event->address;
        to->variant.async_branch.to = event->target;
    } else if (has(event, RETREAD_EVENT_ASYNCHRONOUS)) {
        to->type = ptev_async_disabled;
        to->variant.async_disabled.at = event->address;
        to->variant.async_disabled.ip = event->target;
    } else {
        to->type = ptev_disabled;
        to->variant.disabled.ip = event->target;
    }
}

/* The synchronous variants are laid out as the start of the asynchronous ones. */
static void export_address_space(const struct retread_event *event, struct pt_event *to)
{
    bool is_asynchronous = has(event, RETREAD_EVENT_ASYNCHRONOUS | RETREAD_EVENT_STATUS);

    to->ip_suppressed &= is_asynchronous;
    if (event->type == RETREAD_EVENT_PAGING) {
        to->type = is_asynchronous ? ptev_async_paging : ptev_paging;
        to->variant.async_paging.cr3 = event->paging.cr3;
        to->variant.async_paging.non_root = event->paging.non_root;
        to->variant.async_paging.ip = event->address;
    } else {
        to->type = is_asynchronous ? ptev_async_vmcs : ptev_vmcs;
        to->variant.async_vmcs.base = event->value;
        to->variant.async_vmcs.ip = event->address;
    }
}

static void export_without_address(const struct retread_event *event, struct pt_event *to)
{
    to->ip_suppressed = false;
    switch (event->type) {
    case RETREAD_EVENT_POWER_ENTRY:
        to->type = ptev_pwre;
        to->variant.pwre.state = event->power_entry.state;
        to->variant.pwre.sub_state = event->power_entry.sub_state;
        to->variant.pwre.hw = event->power_entry.hardware;
        break;
    case RETREAD_EVENT_POWER_EXIT:
        to->type = ptev_pwrx;
        to->variant.pwrx.last = event->power_exit.last;
        to->variant.pwrx.deepest = event->power_exit.deepest;
        to->variant.pwrx.interrupt = !!(event->power_exit.wake & RETREAD_WAKE_INTERRUPT);
        to->variant.pwrx.store = !!(event->power_exit.wake & RETREAD_WAKE_STORE);
        to->variant.pwrx.autonomous = !!(event->power_exit.wake & RETREAD_WAKE_HARDWARE);
        break;
    case RETREAD_EVENT_FREQUENCY:
        to->type = ptev_cbr;
        to->variant.cbr.ratio = event->value;
        break;
    case RETREAD_EVENT_MAINTENANCE:
        to->type = ptev_mnt;
        to->variant.mnt.payload = event->value;
        break;
    default: to->type = ptev_stop; break;
    }
}

static void export_variant(const struct retread_event *event, struct pt_event *to)
{
    switch (event->type) {
    case RETREAD_EVENT_ENABLE:
        to->type = ptev_enabled;
        to->variant.enabled.ip = event->address;
        to->variant.enabled.resumed = has(event, RETREAD_EVENT_RESUMED);
        break;
    case RETREAD_EVENT_DISABLE:
    case RETREAD_EVENT_INTERRUPT: export_branch(event, to); break;
    case RETREAD_EVENT_PAGING:
    case RETREAD_EVENT_VMCS: export_address_space(event, to); break;
    case RETREAD_EVENT_OVERFLOW:
        to->type = ptev_overflow;
        to->variant.overflow.ip = event->address;
        break;
    case RETREAD_EVENT_MODE:
        to->type = ptev_exec_mode;
        to->variant.exec_mode.mode = (enum pt_exec_mode)event->mode.mode;
        to->variant.exec_mode.ip = event->address;
        break;
    case RETREAD_EVENT_TRANSACTION:
        to->type = ptev_tsx;
        to->variant.tsx.ip = event->address;
        to->variant.tsx.speculative = event->transaction.in_transaction;
        to->variant.tsx.aborted = event->transaction.aborted;
        break;
    case RETREAD_EVENT_PTWRITE:
        to->type = ptev_ptwrite;
        to->variant.ptwrite.ip = event->address;
        to->variant.ptwrite.size = event->ptwrite.bytes;
        to->variant.ptwrite.payload = event->ptwrite.payload;
        break;
    case RETREAD_EVENT_EXSTOP:
        to->type = ptev_exstop;
        to->variant.exstop.ip = event->address;
        break;
    case RETREAD_EVENT_MWAIT:
        to->type = ptev_mwait;
        to->variant.mwait.ip = event->address;
        to->variant.mwait.hints = event->mwait.hints;
        to->variant.mwait.ext = event->mwait.extensions;
        break;
    default: export_without_address(event, to); break;
    }
}

/* libipt leaves the time out of the others, though its clock has it. */
static bool shows_time(const struct pt_event *event)
{
    if (event->type == ptev_async_vmcs)
        return event->status_update;
    return event->type < ptev_exstop || event->type > ptev_ptwrite;
}

void ipt_event_date(struct retread_event *event, const struct rt_clock *clock)
{
    if (has(event, DATED))
        return;
    event->flags |= DATED | (clock->has_tsc ? HAS_TSC : 0);
    event->reserved[TSC_WORD] = clock->tsc;
    event->reserved[LOST_WORD] = (uint64_t)clock->lost_mtc << 32 | clock->lost_cyc;
}

void ipt_event_export(const struct retread_event *event, struct pt_event *exported)
{
    memset(exported, 0, sizeof *exported);
    exported->ip_suppressed = !has(event, RETREAD_EVENT_HAS_ADDRESS);
    exported->status_update = has(event, RETREAD_EVENT_STATUS);
    export_variant(event, exported);
    if (shows_time(exported)) {
        exported->has_tsc = has(event, HAS_TSC);
        exported->tsc = event->reserved[TSC_WORD];
        exported->lost_mtc = event->reserved[LOST_WORD] >> 32;
        exported->lost_cyc = event->reserved[LOST_WORD];
    }
}
