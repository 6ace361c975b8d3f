#include "ptdump_packet.h"

#include "names.h"
#include "packet/packet.h"

#include <stdarg.h>
#include <stdio.h>

void column_add(struct column *column, const char *format, ...)
{
    size_t room = sizeof column->text - column->length;
    va_list arguments;

    va_start(arguments, format);
    size_t length = vsnprintf(column->text + column->length, room, format, arguments);
    va_end(arguments);
    column->length += RT_MIN(length, room - 1);
}

static void add_flag(struct column *column, bool is_set, const char *name)
{
    if (is_set)
        column_add(column, "%s%s", column->length ? ", " : "", name);
}

static void describe_outcomes(const struct retread_packet *packet, struct column *payload)
{
    for (unsigned i = packet->tnt.count; i--;)
        payload->text[payload->length++] = packet->tnt.bits >> i & 1 ? '!' : '.';
    payload->text[payload->length] = '\0';
}

static void describe_address(const struct retread_packet *packet, struct column *payload)
{
    enum { DIGITS = 16 };
    unsigned compression = packet->ip.compression;
    int known = compression == RETREAD_IP_SIGNED48 ? DIGITS : 2 * rt_ip_bytes(compression);

    column_add(payload, "%u: %016lx", compression, retread_packet_address(packet, 0));
    memset(payload->text + payload->length - DIGITS, '?', DIGITS - known);
}

static void describe_control(const struct retread_packet *packet, struct column *payload,
                             struct column *remark)
{
    column_add(payload, "%u", packet->cfe.type);
    switch (packet->cfe.type) {
    case RETREAD_CFE_INTR:
    case RETREAD_CFE_VMEXIT_INTR:
    case RETREAD_CFE_UINTR:
    case RETREAD_CFE_SWINTR: column_add(payload, ": %u", packet->cfe.vector); break;
    case RETREAD_CFE_SIPI: column_add(payload, ": %x", packet->cfe.vector); break;
    default: break;
    }
    column_add(remark, "type %s", cfe_name(packet->cfe.type));
}

static void describe_data(const struct retread_packet *packet, struct column *payload, struct column *remark)
{
    static const char *const names[] = { "cr2", "vmxq", "vmxr" };
    column_add(payload, "%u: %lx", packet->evd.type, packet->evd.payload);
    column_add(remark, "type %s", packet->evd.type < RT_COUNT(names) ? names[packet->evd.type] : "unknown");
}

static void describe_trigger(const struct retread_packet *packet, struct column *payload)
{
    column_add(payload, "%02x", packet->trig.triggers);
    add_flag(payload, packet->fup_follows, "ip");
    add_flag(payload, packet->trig.multiple, "mult");
    if (packet->trig.counted)
        column_add(payload, ", icnt: %u", packet->trig.instructions);
}

void describe_packet(const struct retread_packet *packet, struct column *payload, struct column *remark)
{
    const struct retread_packet *p = packet;

    switch (p->type) {
    case RETREAD_PACKET_TNT8:
    case RETREAD_PACKET_TNT64: describe_outcomes(p, payload); break;
    case RETREAD_PACKET_TIP:
    case RETREAD_PACKET_TIP_PGE:
    case RETREAD_PACKET_TIP_PGD:
    case RETREAD_PACKET_FUP: describe_address(p, payload); break;
    case RETREAD_PACKET_MODE_EXEC:
        add_flag(payload, p->exec.cs_d, "cs.d");
        add_flag(payload, p->exec.cs_l, "cs.l");
        add_flag(payload, p->exec.interrupts, "if");
        break;
    case RETREAD_PACKET_MODE_TSX:
        add_flag(payload, p->tsx.in_transaction, "intx");
        add_flag(payload, p->tsx.aborted, "abrt");
        break;
    case RETREAD_PACKET_TSC:
    case RETREAD_PACKET_MTC:
    case RETREAD_PACKET_CYC:
    case RETREAD_PACKET_CBR:
    case RETREAD_PACKET_MNT: column_add(payload, "%lx", p->value); break;
    case RETREAD_PACKET_TMA: column_add(payload, "%x, %x", p->tma.ctc, p->tma.fast_counter); break;
    case RETREAD_PACKET_PIP:
        column_add(payload, "%lx%s", p->pip.cr3, p->pip.non_root ? ", nr" : "");
        column_add(remark, "cr3  %016lx", p->pip.cr3);
        break;
    case RETREAD_PACKET_VMCS:
        column_add(payload, "%lx", p->value);
        column_add(remark, "vmcs %016lx", p->value);
        break;
    case RETREAD_PACKET_PTW: column_add(payload, "%d: %lx", p->ptw.bytes == 8, p->ptw.payload); break;
    case RETREAD_PACKET_MWAIT: column_add(payload, "%08x, %08x", p->mwait.hints, p->mwait.extensions); break;
    case RETREAD_PACKET_PWRE:
        column_add(payload, "c%u.%u%s", c_state_number(p->pwre.state), c_state_number(p->pwre.sub_state),
                   p->pwre.hardware ? ", hw" : "");
        break;
    case RETREAD_PACKET_PWRX:
        column_add(payload, "%sc%u, c%u", wake_reasons(p->pwrx.wake), c_state_number(p->pwrx.last),
                   c_state_number(p->pwrx.deepest));
        break;
    case RETREAD_PACKET_CFE: describe_control(p, payload, remark); break;
    case RETREAD_PACKET_EVD: describe_data(p, payload, remark); break;
    case RETREAD_PACKET_TRIG: describe_trigger(p, payload); return;
    case RETREAD_PACKET_BBP: column_add(payload, "%u, %u", p->bbp.type, p->bbp.item_bytes); break;
    case RETREAD_PACKET_BIP: column_add(payload, "%u: %lx", p->bip.id, p->bip.payload); break;
    default: break;
    }
    add_flag(payload, p->fup_follows, "ip");
}
