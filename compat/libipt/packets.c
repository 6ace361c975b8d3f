#include "packets.h"

#include "common/errors.h"

static const uint8_t exported_types[] = {
    [RETREAD_PACKET_UNKNOWN] = ppt_unknown, [RETREAD_PACKET_PAD] = ppt_pad,
    [RETREAD_PACKET_TNT8] = ppt_tnt_8,      [RETREAD_PACKET_TNT64] = ppt_tnt_64,
    [RETREAD_PACKET_TIP] = ppt_tip,         [RETREAD_PACKET_TIP_PGE] = ppt_tip_pge,
    [RETREAD_PACKET_TIP_PGD] = ppt_tip_pgd, [RETREAD_PACKET_FUP] = ppt_fup,
    [RETREAD_PACKET_MODE_EXEC] = ppt_mode,  [RETREAD_PACKET_MODE_TSX] = ppt_mode,
    [RETREAD_PACKET_TSC] = ppt_tsc,         [RETREAD_PACKET_MTC] = ppt_mtc,
    [RETREAD_PACKET_CYC] = ppt_cyc,         [RETREAD_PACKET_TMA] = ppt_tma,
    [RETREAD_PACKET_CBR] = ppt_cbr,         [RETREAD_PACKET_PSB] = ppt_psb,
    [RETREAD_PACKET_PSBEND] = ppt_psbend,   [RETREAD_PACKET_OVF] = ppt_ovf,
    [RETREAD_PACKET_STOP] = ppt_stop,       [RETREAD_PACKET_PIP] = ppt_pip,
    [RETREAD_PACKET_VMCS] = ppt_vmcs,       [RETREAD_PACKET_MNT] = ppt_mnt,
    [RETREAD_PACKET_PTW] = ppt_ptw,         [RETREAD_PACKET_EXSTOP] = ppt_exstop,
    [RETREAD_PACKET_MWAIT] = ppt_mwait,     [RETREAD_PACKET_PWRE] = ppt_pwre,
    [RETREAD_PACKET_PWRX] = ppt_pwrx,
};

static bool is_newer_packet(const uint8_t *bytes, size_t available)
{
    if (available < 2 || bytes[0] != RT_OP_EXTENDED)
        return available && bytes[0] == RT_OP_TRIG;
    return bytes[1] == RT_EXT_CFE || bytes[1] == RT_EXT_EVD || bytes[1] == RT_EXT_BBP ||
           (bytes[1] & ~RT_FUP_FOLLOWS) == RT_EXT_BEP;
}

static int ask_callback(const struct pt_config *config, const uint8_t *bytes, struct retread_packet *packet,
                        struct pt_packet_unknown *unknown)
{
    if (!config->decode.callback)
        return -pte_bad_opc;

    *unknown = (struct pt_packet_unknown){ .packet = bytes };
    int size = config->decode.callback(unknown, config, bytes, config->decode.context);
    *packet = (struct retread_packet){ .type = RETREAD_PACKET_UNKNOWN, .size = size };
    return size > UINT8_MAX ? -pte_invalid : size > config->end - bytes ? -pte_eos : size;
}

int ipt_packet_amend(const struct pt_config *config, const uint8_t *bytes, struct retread_packet *packet,
                     enum retread_status status, struct pt_packet_unknown *unknown)
{
    enum { LONGEST_CYC = 9 }; /* libipt takes no byte whose bits might not all fit */

    if (status == RETREAD_ERR_UNKNOWN_OPCODE || is_newer_packet(bytes, config->end - bytes))
        return ask_callback(config, bytes, packet, unknown);
    if (status == RETREAD_OK && packet->type == RETREAD_PACKET_CYC && packet->size > LONGEST_CYC)
        return -pte_bad_packet;
    return status == RETREAD_OK ? (int)packet->size : -(int)compat_error_of_packet(status);
}

void ipt_packet_export(const struct retread_packet *packet, struct pt_packet *exported)
{
    const struct retread_packet *p = packet;
    __auto_type to = &exported->payload;

    exported->type = exported_types[p->type];
    exported->size = p->size;
    switch (p->type) {
    case RETREAD_PACKET_TNT8:
    case RETREAD_PACKET_TNT64: to->tnt = (struct pt_packet_tnt){ p->tnt.count, p->tnt.bits }; break;
    case RETREAD_PACKET_TIP:
    case RETREAD_PACKET_TIP_PGE:
    case RETREAD_PACKET_TIP_PGD:
    case RETREAD_PACKET_FUP:
        to->ip = (struct pt_packet_ip){ (enum pt_ip_compression)p->ip.compression, p->ip.bits };
        break;
    case RETREAD_PACKET_MODE_EXEC:
        to->mode = (struct pt_packet_mode){ pt_mol_exec, .bits.exec = { p->exec.cs_l, p->exec.cs_d } };
        break;
    case RETREAD_PACKET_MODE_TSX:
        to->mode =
            (struct pt_packet_mode){ pt_mol_tsx, .bits.tsx = { p->tsx.in_transaction, p->tsx.aborted } };
        break;
    case RETREAD_PACKET_TSC: to->tsc.tsc = p->value; break;
    case RETREAD_PACKET_MTC: to->mtc.ctc = p->value; break;
    case RETREAD_PACKET_CYC: to->cyc.value = p->value; break;
    case RETREAD_PACKET_CBR: to->cbr.ratio = p->value; break;
    case RETREAD_PACKET_VMCS: to->vmcs.base = p->value; break;
    case RETREAD_PACKET_MNT: to->mnt.payload = p->value; break;
    case RETREAD_PACKET_TMA: to->tma = (struct pt_packet_tma){ p->tma.ctc, p->tma.fast_counter }; break;
    case RETREAD_PACKET_PIP: to->pip = (struct pt_packet_pip){ p->pip.cr3, p->pip.non_root }; break;
    case RETREAD_PACKET_PTW:
        to->ptw = (struct pt_packet_ptw){ p->ptw.payload, p->ptw.bytes == 8, p->fup_follows };
        break;
    case RETREAD_PACKET_EXSTOP: to->exstop.ip = p->fup_follows; break;
    case RETREAD_PACKET_MWAIT:
        to->mwait = (struct pt_packet_mwait){ p->mwait.hints, p->mwait.extensions };
        break;
    case RETREAD_PACKET_PWRE:
        to->pwre = (struct pt_packet_pwre){ p->pwre.state, p->pwre.sub_state, p->pwre.hardware };
        break;
    case RETREAD_PACKET_PWRX:
        to->pwrx =
            (struct pt_packet_pwrx){ p->pwrx.last, p->pwrx.deepest, !!(p->pwrx.wake & RETREAD_WAKE_INTERRUPT),
                                     !!(p->pwrx.wake & RETREAD_WAKE_STORE),
                                     !!(p->pwrx.wake & RETREAD_WAKE_HARDWARE) };
        break;
    default: break;
    }
}

static uint64_t low_bits(uint64_t value, unsigned bits)
{
    return bits < 64 ? value & ((1ULL << bits) - 1) : value;
}

static int import_mode(const struct pt_packet_mode *mode, struct retread_packet *packet)
{
    if (mode->leaf == pt_mol_tsx) {
        packet->type = RETREAD_PACKET_MODE_TSX;
        packet->tsx.in_transaction = mode->bits.tsx.intx;
        packet->tsx.aborted = mode->bits.tsx.abrt;
        return 0;
    }
    packet->exec.cs_l = mode->bits.exec.csl;
    packet->exec.cs_d = mode->bits.exec.csd;
    return mode->leaf == pt_mol_exec ? 0 : -pte_bad_packet;
}

static int import_payload(const struct pt_packet *theirs, struct retread_packet *p)
{
    enum { MOST_OUTCOMES = 47 };
    __auto_type from = &theirs->payload;

    switch (p->type) {
    case RETREAD_PACKET_TNT8:
    case RETREAD_PACKET_TNT64:
        if (p->type == RETREAD_PACKET_TNT64 && from->tnt.bit_size > MOST_OUTCOMES)
            return -pte_invalid;
        p->tnt.count = from->tnt.bit_size;
        p->tnt.bits = from->tnt.payload;
        break;
    case RETREAD_PACKET_TIP:
    case RETREAD_PACKET_TIP_PGE:
    case RETREAD_PACKET_TIP_PGD:
    case RETREAD_PACKET_FUP:
        if (from->ip.ipc > pt_ipc_full || rt_ip_bytes(from->ip.ipc) < 0)
            return -pte_invalid;
        p->ip.compression = (enum retread_ip_compression)from->ip.ipc;
        p->ip.bits = low_bits(from->ip.ip, 8 * rt_ip_bytes(from->ip.ipc));
        break;
    case RETREAD_PACKET_MODE_EXEC: return import_mode(&from->mode, p);
    case RETREAD_PACKET_TSC: p->value = low_bits(from->tsc.tsc, 56); break;
    case RETREAD_PACKET_MTC: p->value = from->mtc.ctc; break;
    case RETREAD_PACKET_CYC: p->value = from->cyc.value; break;
    case RETREAD_PACKET_CBR: p->value = from->cbr.ratio; break;
    case RETREAD_PACKET_VMCS: p->value = low_bits(from->vmcs.base, 52) >> 12 << 12; break;
    case RETREAD_PACKET_MNT: p->value = from->mnt.payload; break;
    case RETREAD_PACKET_TMA:
        p->tma.ctc = from->tma.ctc;
        p->tma.fast_counter = from->tma.fc;
        break;
    case RETREAD_PACKET_PIP:
        p->pip.cr3 = low_bits(from->pip.cr3, 52) >> 5 << 5;
        p->pip.non_root = from->pip.nr;
        break;
    case RETREAD_PACKET_PTW:
        p->ptw.bytes = pt_ptw_size(from->ptw.plc);
        p->ptw.payload = low_bits(from->ptw.payload, 8 * p->ptw.bytes);
        p->fup_follows = from->ptw.ip;
        break;
    case RETREAD_PACKET_EXSTOP: p->fup_follows = from->exstop.ip; break;
    case RETREAD_PACKET_MWAIT:
        p->mwait.hints = from->mwait.hints;
        p->mwait.extensions = from->mwait.ext;
        break;
    case RETREAD_PACKET_PWRE:
        p->pwre.state = low_bits(from->pwre.state, 4);
        p->pwre.sub_state = low_bits(from->pwre.sub_state, 4);
        p->pwre.hardware = from->pwre.hw;
        break;
    case RETREAD_PACKET_PWRX:
        p->pwrx.last = low_bits(from->pwrx.last, 4);
        p->pwrx.deepest = low_bits(from->pwrx.deepest, 4);
        p->pwrx.wake = from->pwrx.interrupt * RETREAD_WAKE_INTERRUPT | from->pwrx.store * RETREAD_WAKE_STORE |
                       from->pwrx.autonomous * RETREAD_WAKE_HARDWARE;
        break;
    default: break;
    }
    return 0;
}

int ipt_packet_import(const struct pt_packet *theirs, struct retread_packet *packet)
{
    for (size_t type = RETREAD_PACKET_PAD; type < RT_COUNT(exported_types); type++) {
        if (exported_types[type] == theirs->type) {
            *packet = (struct retread_packet){ .type = type, .reserved = { 0, 0 } };
            return import_payload(theirs, packet);
        }
    }
    return -pte_bad_opc;
}
