#include "packet/packet.h"

/* Sets the type and the size, and says whether the packet is all there. */
#define CLAIM(kind, bytes)                                                                                   \
    do {                                                                                                     \
        if (available < (size_t)(bytes))                                                                     \
            return RETREAD_ERR_TRUNCATED;                                                                    \
        packet->type = (kind);                                                                               \
        packet->size = (bytes);                                                                              \
    } while (0)

static enum retread_status set_outcomes(struct retread_packet *packet, uint64_t with_stop_bit)
{
    if (with_stop_bit < 2)
        return RETREAD_ERR_BAD_PACKET;
    packet->tnt.count = 63 - __builtin_clzll(with_stop_bit);
    packet->tnt.bits = with_stop_bit ^ 1ULL << packet->tnt.count;
    return RETREAD_OK;
}

static enum retread_status parse_cyc(const uint8_t *bytes, size_t available, struct retread_packet *packet)
{
    uint64_t cycles = bytes[0] >> 3;
    size_t size = 1;

    for (unsigned shift = 5, more = bytes[0] & 4; more; shift += 7, more = bytes[size++] & 1) {
        if (size == available)
            return RETREAD_ERR_TRUNCATED;
        uint64_t part = bytes[size] >> 1;
        if (shift >= 64 || part << shift >> shift != part)
            return RETREAD_ERR_BAD_PACKET;
        cycles |= part << shift;
    }
    CLAIM(RETREAD_PACKET_CYC, size);
    packet->value = cycles;
    return RETREAD_OK;
}

static enum retread_status parse_ip(enum retread_packet_type type, const uint8_t *bytes, size_t available,
                                    struct retread_packet *packet)
{
    int payload = rt_ip_bytes(bytes[0] >> 5);
    if (payload < 0)
        return RETREAD_ERR_BAD_PACKET;
    CLAIM(type, 1 + payload);
    packet->ip.compression = bytes[0] >> 5;
    for (int i = payload; i > 0; i -= 2)
        packet->ip.bits = packet->ip.bits << 16 | rt_load(bytes + i - 1, 2);
    return RETREAD_OK;
}

static enum retread_status parse_mode(const uint8_t *bytes, size_t available, struct retread_packet *packet)
{
    CLAIM(RETREAD_PACKET_MODE_EXEC, 2);
    switch (bytes[1] >> 5) {
    case 0:
        packet->exec.cs_l = bytes[1] & 1;
        packet->exec.cs_d = bytes[1] & 2;
        packet->exec.interrupts = bytes[1] & 4;
        return RETREAD_OK;
    case 1:
        packet->type = RETREAD_PACKET_MODE_TSX;
        packet->tsx.in_transaction = bytes[1] & 1;
        packet->tsx.aborted = bytes[1] & 2;
        return RETREAD_OK;
    default: return RETREAD_ERR_BAD_PACKET;
    }
}

static enum retread_status parse_trig(const uint8_t *bytes, size_t available, struct retread_packet *packet)
{
    CLAIM(RETREAD_PACKET_TRIG, 3);
    packet->fup_follows = bytes[1] & RT_FUP_FOLLOWS;
    packet->trig.counted = bytes[1] & 0x40;
    packet->trig.multiple = bytes[1] & 0x20;
    packet->trig.triggers = bytes[2];
    if (packet->trig.counted) {
        CLAIM(RETREAD_PACKET_TRIG, 5);
        packet->trig.instructions = rt_load(bytes + 3, 2);
    }
    return RETREAD_OK;
}

static enum retread_status parse_ptw(const uint8_t *bytes, size_t available, struct retread_packet *packet)
{
    if (bytes[1] & 0x40)
        return RETREAD_ERR_BAD_PACKET;
    packet->ptw.bytes = bytes[1] & 0x20 ? 8 : 4;
    CLAIM(RETREAD_PACKET_PTW, 2 + packet->ptw.bytes);
    packet->fup_follows = bytes[1] & RT_FUP_FOLLOWS;
    packet->ptw.payload = rt_load(bytes + 2, packet->ptw.bytes);
    return RETREAD_OK;
}

static enum retread_status parse_extended(const uint8_t *bytes, size_t available,
                                          struct retread_packet *packet)
{
    if (available < 2)
        return RETREAD_ERR_TRUNCATED;
    switch (bytes[1]) {
    case RT_EXT_PSB:
        CLAIM(RETREAD_PACKET_PSB, RT_PSB_SIZE);
        if (rt_load(bytes, 8) != RT_PSB_WORD || rt_load(bytes + 8, 8) != RT_PSB_WORD)
            return RETREAD_ERR_BAD_PACKET;
        break;
    case RT_EXT_PSBEND: CLAIM(RETREAD_PACKET_PSBEND, 2); break;
    case RT_EXT_OVF: CLAIM(RETREAD_PACKET_OVF, 2); break;
    case RT_EXT_STOP: CLAIM(RETREAD_PACKET_STOP, 2); break;
    case RT_EXT_TNT64: CLAIM(RETREAD_PACKET_TNT64, 8); return set_outcomes(packet, rt_load(bytes + 2, 6));
    case RT_EXT_CBR:
        CLAIM(RETREAD_PACKET_CBR, 4);
        packet->value = bytes[2];
        break;
    case RT_EXT_PIP:
        CLAIM(RETREAD_PACKET_PIP, 8);
        packet->pip.non_root = bytes[2] & 1;
        packet->pip.cr3 = rt_load(bytes + 2, 6) >> 1 << 5;
        break;
    case RT_EXT_TMA:
        CLAIM(RETREAD_PACKET_TMA, 7);
        packet->tma.ctc = rt_load(bytes + 2, 2);
        packet->tma.fast_counter = rt_load(bytes + 5, 2);
        if (bytes[4] || packet->tma.fast_counter >> 9)
            return RETREAD_ERR_BAD_PACKET;
        break;
    case RT_EXT_VMCS:
        CLAIM(RETREAD_PACKET_VMCS, 7);
        packet->value = rt_load(bytes + 2, 5) << 12;
        break;
    case RT_EXT_MNT:
        if (available > 2 && bytes[2] != RT_EXT_MNT_SECOND)
            return RETREAD_ERR_UNKNOWN_OPCODE;
        CLAIM(RETREAD_PACKET_MNT, 11);
        packet->value = rt_load(bytes + 3, 8);
        break;
    case RT_EXT_EXSTOP:
    case RT_EXT_EXSTOP | RT_FUP_FOLLOWS:
        CLAIM(RETREAD_PACKET_EXSTOP, 2);
        packet->fup_follows = bytes[1] & RT_FUP_FOLLOWS;
        break;
    case RT_EXT_MWAIT:
        CLAIM(RETREAD_PACKET_MWAIT, 10);
        packet->mwait.hints = rt_load(bytes + 2, 4);
        packet->mwait.extensions = rt_load(bytes + 6, 4);
        break;
    case RT_EXT_PWRE:
        CLAIM(RETREAD_PACKET_PWRE, 4);
        packet->pwre.hardware = bytes[2] & 0x88; /* tools disagree on which bit it is */
        packet->pwre.state = bytes[3] >> 4;
        packet->pwre.sub_state = bytes[3] & 15;
        break;
    case RT_EXT_PWRX:
        CLAIM(RETREAD_PACKET_PWRX, 7);
        packet->pwrx.last = bytes[2] >> 4;
        packet->pwrx.deepest = bytes[2] & 15;
        packet->pwrx.wake = bytes[3] & 15;
        break;
    case RT_EXT_CFE:
        CLAIM(RETREAD_PACKET_CFE, 4);
        packet->fup_follows = bytes[2] & RT_FUP_FOLLOWS;
        packet->cfe.type = bytes[2] & 0x1f;
        packet->cfe.vector = bytes[3];
        break;
    case RT_EXT_EVD:
        CLAIM(RETREAD_PACKET_EVD, 11);
        packet->evd.type = bytes[2] & 0x3f;
        packet->evd.payload = rt_load(bytes + 3, 8);
        break;
    case RT_EXT_BBP:
        CLAIM(RETREAD_PACKET_BBP, 3);
        packet->bbp.type = bytes[2] & 0x1f;
        packet->bbp.item_bytes = bytes[2] & 0x80 ? 4 : 8;
        break;
    case RT_EXT_BEP:
    case RT_EXT_BEP | RT_FUP_FOLLOWS:
        CLAIM(RETREAD_PACKET_BEP, 2);
        packet->fup_follows = bytes[1] & RT_FUP_FOLLOWS;
        break;
    default:
        return (bytes[1] & 0x1f) == RT_EXT_PTW ? parse_ptw(bytes, available, packet)
                                               : RETREAD_ERR_UNKNOWN_OPCODE;
    }
    return RETREAD_OK;
}

enum retread_status rt_packet_parse(const uint8_t *bytes, size_t available, unsigned bip_bytes,
                                    struct retread_packet *packet)
{
    *packet = (struct retread_packet){ .reserved = { 0, 0 } };
    if (!available)
        return RETREAD_END;

    uint8_t opcode = bytes[0];
    if (bip_bytes && (opcode & 7) == 4) {
        CLAIM(RETREAD_PACKET_BIP, 1 + bip_bytes);
        packet->bip.id = opcode >> 3;
        packet->bip.bytes = bip_bytes;
        packet->bip.payload = rt_load(bytes + 1, bip_bytes);
        return RETREAD_OK;
    }
    if (!(opcode & 1)) {
        if (opcode == RT_OP_EXTENDED)
            return parse_extended(bytes, available, packet);
        CLAIM(opcode ? RETREAD_PACKET_TNT8 : RETREAD_PACKET_PAD, 1);
        return opcode ? set_outcomes(packet, opcode >> 1) : RETREAD_OK;
    }
    if (opcode & 2)
        return parse_cyc(bytes, available, packet);

    switch (opcode & RT_OP_IP_MASK) {
    case RT_OP_TIP: return parse_ip(RETREAD_PACKET_TIP, bytes, available, packet);
    case RT_OP_TIP_PGE: return parse_ip(RETREAD_PACKET_TIP_PGE, bytes, available, packet);
    case RT_OP_TIP_PGD: return parse_ip(RETREAD_PACKET_TIP_PGD, bytes, available, packet);
    case RT_OP_FUP: return parse_ip(RETREAD_PACKET_FUP, bytes, available, packet);
    default: break;
    }
    switch (opcode) {
    case RT_OP_MODE: return parse_mode(bytes, available, packet);
    case RT_OP_TRIG: return parse_trig(bytes, available, packet);
    case RT_OP_TSC:
        CLAIM(RETREAD_PACKET_TSC, 8);
        packet->value = rt_load(bytes + 1, 7);
        return RETREAD_OK;
    case RT_OP_MTC:
        CLAIM(RETREAD_PACKET_MTC, 2);
        packet->value = bytes[1];
        return RETREAD_OK;
    default: return RETREAD_ERR_UNKNOWN_OPCODE;
    }
}

unsigned rt_packet_bip_bytes(const struct retread_packet *packet, unsigned bip_bytes)
{
    switch (packet->type) {
    case RETREAD_PACKET_BBP: return packet->bbp.item_bytes;
    case RETREAD_PACKET_PAD:
    case RETREAD_PACKET_TSC:
    case RETREAD_PACKET_TMA:
    case RETREAD_PACKET_MTC:
    case RETREAD_PACKET_CYC:
    case RETREAD_PACKET_CBR:
    case RETREAD_PACKET_FUP:
    case RETREAD_PACKET_MNT:
    case RETREAD_PACKET_EXSTOP:
    case RETREAD_PACKET_PWRE:
    case RETREAD_PACKET_PWRX:
    case RETREAD_PACKET_BIP: return bip_bytes;
    default: return 0;
    }
}

uint64_t retread_packet_address(const struct retread_packet *packet, uint64_t last_address)
{
    return packet ? rt_ip_expand(packet->ip.bits, packet->ip.compression, last_address) : last_address;
}

const char *retread_packet_name(enum retread_packet_type type)
{
    static const char *const names[] = {
        "unknown",  "pad", "tnt.8", "tnt.64", "tip", "tip.pge", "tip.pgd", "fup",    "mode.exec",
        "mode.tsx", "tsc", "mtc",   "cyc",    "tma", "cbr",     "psb",     "psbend", "ovf",
        "stop",     "pip", "vmcs",  "mnt",    "ptw", "exstop",  "mwait",   "pwre",   "pwrx",
        "cfe",      "evd", "trig",  "bbp",    "bip", "bep",
    };
    _Static_assert(RT_COUNT(names) == RETREAD_PACKET_BEP + 1, "one name for each type");
    return (size_t)type < RT_COUNT(names) ? names[type] : NULL;
}
