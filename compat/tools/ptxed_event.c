/* An event as ptxed words it. */
#include "names.h"
#include "ptxed.h"

#include <stdio.h>

static void begin(struct ptxed_moment moment)
{
    putchar('[');
    if (ptxed_settings.show_offset)
        printf("%016lx  ", moment.offset);
    if (ptxed_settings.event_time && moment.has_tsc)
        printf("%016lx  ", moment.tsc);
}

static void print_address(const char *name, uint64_t address, bool known)
{
    if (ptxed_settings.event_ip && known)
        printf(", %s: %016lx", name, address);
}

static void end(const struct retread_event *event)
{
    bool has_address = event->flags & RETREAD_EVENT_HAS_ADDRESS;
    bool has_target = event->flags & RETREAD_EVENT_HAS_TARGET;

    switch (event->type) {
    case RETREAD_EVENT_DISABLE:
        print_address("at", event->address, has_address);
        print_address("ip", event->target, has_target);
        break;
    case RETREAD_EVENT_INTERRUPT:
        print_address("from", event->address, has_address);
        print_address("to", event->target, has_target);
        break;
    case RETREAD_EVENT_POWER_ENTRY:
    case RETREAD_EVENT_POWER_EXIT:
    case RETREAD_EVENT_FREQUENCY:
    case RETREAD_EVENT_MAINTENANCE: break;
    default: print_address("ip", event->address, has_address);
    }
    puts("]");
}

static void print_data(const struct retread_event *event, enum retread_evd_type type, const char *name)
{
    if (event->control.has_data >> type & 1)
        printf(", %s: %016lx", name, event->control.data[type]);
}

static void print_control(const struct retread_event *event)
{
    unsigned type = event->control.type, vector = event->control.vector;

    switch (type) {
    case RETREAD_CFE_INTR: printf("interrupt %u", vector); break;
    case RETREAD_CFE_UINTR:
    case RETREAD_CFE_SWINTR: printf("%s %u", cfe_name(type), vector); break;
    case RETREAD_CFE_SIPI: printf("sipi: %x", vector); break;
    case RETREAD_CFE_VMEXIT_INTR: printf("vmexit, intr: %u", vector); break;
    default: fputs(cfe_name(type), stdout);
    }
    print_data(event, RETREAD_EVD_CR2, "cr2");
    print_data(event, RETREAD_EVD_EXIT_REASON, "vmxr");
    print_data(event, RETREAD_EVD_EXIT_QUALIFICATION, "vmxq");
}

static const char *transaction_name(const struct retread_event *event)
{
    if (event->transaction.aborted)
        return "aborted";
    return event->transaction.in_transaction ? "begin transaction" : "committed";
}

static void print_subject(const struct retread_event *event)
{
    const struct retread_event *e = event;

    switch (e->type) {
    case RETREAD_EVENT_ENABLE: fputs(e->flags & RETREAD_EVENT_RESUMED ? "resumed" : "enabled", stdout); break;
    case RETREAD_EVENT_DISABLE: fputs("disabled", stdout); break;
    case RETREAD_EVENT_STOP: fputs("stopped", stdout); break;
    case RETREAD_EVENT_TRANSACTION: fputs(transaction_name(e), stdout); break;
    case RETREAD_EVENT_PAGING:
        printf("paging, cr3: %016lx%s", e->paging.cr3, e->paging.non_root ? ", nr" : "");
        break;
    case RETREAD_EVENT_VMCS: printf("vmcs, base: %016lx", e->value); break;
    case RETREAD_EVENT_PTWRITE: printf("ptwrite: %lx", e->ptwrite.payload); break;
    case RETREAD_EVENT_MWAIT: printf("mwait %x %x", e->mwait.hints, e->mwait.extensions); break;
    case RETREAD_EVENT_POWER_ENTRY:
        printf("pwre c%u.%u%s", c_state_number(e->power_entry.state),
               c_state_number(e->power_entry.sub_state), e->power_entry.hardware ? " hw" : "");
        break;
    case RETREAD_EVENT_POWER_EXIT:
        printf("pwrx %sc%u (c%u)", wake_reasons(e->power_exit.wake), c_state_number(e->power_exit.last),
               c_state_number(e->power_exit.deepest));
        break;
    case RETREAD_EVENT_FREQUENCY: printf("cbr: %lx", e->value); break;
    case RETREAD_EVENT_MAINTENANCE: printf("mnt: %lx", e->value); break;
    case RETREAD_EVENT_CONTROL: print_control(e); break;
    case RETREAD_EVENT_TRIGGER:
        printf("trig %02x%s", e->trigger.triggers, e->trigger.multiple ? ", mult" : "");
        break;
    default: fputs(retread_event_name(e->type), stdout);
    }
}

static void print_mode_changes(const struct retread_event *event, struct ptxed_moment moment,
                               struct ptxed_mode before)
{
    if (!before.known || before.mode != event->mode.mode) {
        begin(moment);
        printf("exec mode: %s", mode_name(event->mode.mode));
        end(event);
    }
    if (ptxed_settings.interrupt_flag && (!before.known || before.interrupts != event->mode.interrupts)) {
        begin(moment);
        printf("interrupts %s", event->mode.interrupts ? "enabled" : "disabled");
        end(event);
    }
}

void ptxed_print_event(const struct retread_event *event, struct ptxed_moment moment, struct ptxed_mode *mode)
{
    struct ptxed_mode before = *mode;

    if (event->type == RETREAD_EVENT_MODE)
        *mode = (struct ptxed_mode){ true, event->mode.interrupts, event->mode.mode };
    else if (event->type == RETREAD_EVENT_OVERFLOW)
        mode->known = false;

    if (ptxed_settings.quiet || event->flags & RETREAD_EVENT_STATUS)
        return;
    if (event->type == RETREAD_EVENT_MODE) {
        print_mode_changes(event, moment, before);
        return;
    }
    begin(moment);
    print_subject(event);
    end(event);
}

void ptxed_print_tick(uint64_t address, struct ptxed_moment moment)
{
    if (ptxed_settings.quiet)
        return;
    begin(moment);
    fputs("tick", stdout);
    print_address("ip", address, true);
    puts("]");
}
