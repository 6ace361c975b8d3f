#include "packet_text.h"
#include "hex.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { PAYLOAD_COLUMN = 11 };

static char *put_number(char *text, uint64_t value)
{
    return cli_put_hex(stpcpy(text, "0x"), value, 1);
}

static char *put_outcomes(char *text, const struct retread_packet *packet)
{
    for (int i = packet->tnt.count; i--;)
        *text++ = packet->tnt.bits >> i & 1 ? 't' : 'n';
    return text;
}

static const char *word_if(bool condition, const char *word)
{
    return condition ? word : "";
}

static int print_mode(char *text, const struct retread_packet *packet)
{
    static const char *const widths[] = { "16-bit", "64-bit", "32-bit", "reserved" };
    return sprintf(text, "%s%s", widths[packet->exec.cs_l | packet->exec.cs_d << 1],
                   word_if(packet->exec.interrupts, " if"));
}

static int print_fields(char *text, const struct retread_packet *p)
{
    switch (p->type) {
    case RETREAD_PACKET_MODE_EXEC: return print_mode(text, p);
    case RETREAD_PACKET_MODE_TSX:
        return sprintf(text, "%s%s", p->tsx.in_transaction ? "inside" : "outside",
                       word_if(p->tsx.aborted, " aborted"));
    case RETREAD_PACKET_TMA: return sprintf(text, "ctc=0x%x fc=0x%x", p->tma.ctc, p->tma.fast_counter);
    case RETREAD_PACKET_PIP:
        return sprintf(text, "cr3=0x%" PRIx64 "%s", p->pip.cr3, word_if(p->pip.non_root, " non-root"));
    case RETREAD_PACKET_PTW: return sprintf(text, "0x%" PRIx64 " bytes=%u", p->ptw.payload, p->ptw.bytes);
    case RETREAD_PACKET_MWAIT:
        return sprintf(text, "hints=0x%x extensions=0x%x", p->mwait.hints, p->mwait.extensions);
    case RETREAD_PACKET_PWRE:
        return sprintf(text, "state=%u sub-state=%u%s", p->pwre.state, p->pwre.sub_state,
                       word_if(p->pwre.hardware, " hardware"));
    case RETREAD_PACKET_PWRX:
        return sprintf(text, "last=%u deepest=%u wake=0x%x", p->pwrx.last, p->pwrx.deepest, p->pwrx.wake);
    case RETREAD_PACKET_CFE: return sprintf(text, "type=%u vector=%u", p->cfe.type, p->cfe.vector);
    case RETREAD_PACKET_EVD: return sprintf(text, "0x%" PRIx64 " type=%u", p->evd.payload, p->evd.type);
    case RETREAD_PACKET_TRIG:
        return sprintf(text, p->trig.counted ? "triggers=0x%x%s instructions=%u" : "triggers=0x%x%s",
                       p->trig.triggers, word_if(p->trig.multiple, " multiple"), p->trig.instructions);
    case RETREAD_PACKET_BBP: return sprintf(text, "type=%u bytes=%u", p->bbp.type, p->bbp.item_bytes);
    case RETREAD_PACKET_BIP: return sprintf(text, "0x%" PRIx64 " id=%u", p->bip.payload, p->bip.id);
    default: return 0;
    }
}

static char *put_payload(char *text, const struct retread_packet *packet, uint64_t address)
{
    switch (packet->type) {
    case RETREAD_PACKET_TNT8:
    case RETREAD_PACKET_TNT64: return put_outcomes(text, packet);
    case RETREAD_PACKET_TIP:
    case RETREAD_PACKET_TIP_PGE:
    case RETREAD_PACKET_TIP_PGD:
    case RETREAD_PACKET_FUP:
        return packet->ip.compression == RETREAD_IP_NONE ? stpcpy(text, "suppressed")
                                                         : put_number(text, address);
    case RETREAD_PACKET_TSC:
    case RETREAD_PACKET_MTC:
    case RETREAD_PACKET_CYC:
    case RETREAD_PACKET_CBR:
    case RETREAD_PACKET_MNT:
    case RETREAD_PACKET_VMCS: return put_number(text, packet->value);
    default: break;
    }
    char *end = text + print_fields(text, packet);
    return packet->fup_follows ? stpcpy(end, end == text ? "fup" : " fup") : end;
}

char *cli_put_packet(char *text, const struct retread_packet *packet, uint64_t address)
{
    char *payload = (char *)memset(text, ' ', PAYLOAD_COLUMN) + PAYLOAD_COLUMN;
    const char *name = retread_packet_name(packet->type);
    char *name_end = mempcpy(text, name, strlen(name));
    char *end = put_payload(payload, packet, address);
    return end == payload ? name_end : end;
}
