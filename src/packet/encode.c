#include "base/error.h"
#include "packet/packet.h"

static bool fits(uint64_t value, unsigned bits)
{
    return bits >= 64 || !(value >> bits);
}

/* An opcode of one to three bytes and its payload. Gives 0 if the payload is too wide. */
static size_t put(uint8_t *bytes, uint32_t opcode, size_t opcode_size, uint64_t payload, size_t payload_size)
{
    memcpy(bytes, &opcode, opcode_size);
    memcpy(bytes + opcode_size, &payload, payload_size);
    return fits(payload, 8 * payload_size) ? opcode_size + payload_size : 0;
}

static size_t put_extended(uint8_t *bytes, uint8_t opcode, uint64_t payload, size_t payload_size)
{
    return put(bytes, RT_OP_EXTENDED | opcode << 8, 2, payload, payload_size);
}

static size_t put_ip(uint8_t *bytes, uint8_t opcode, const struct retread_packet *packet)
{
    unsigned compression = packet->ip.compression;
    int size = compression < 8 ? rt_ip_bytes(compression) : -1;
    return size < 0 ? 0 : put(bytes, opcode | compression << 5, 1, packet->ip.bits, size);
}

static size_t put_cyc(uint8_t *bytes, uint64_t cycles)
{
    size_t size = 1;
    bytes[0] = (cycles & 0x1f) << 3 | (cycles > 0x1f) << 2 | 3;
    for (cycles >>= 5; cycles; cycles >>= 7)
        bytes[size++] = (cycles & 0x7f) << 1 | (cycles > 0x7f);
    return size;
}

/* The TNT bits with the stop bit above them, or 0 if they do not fit. */
static uint64_t outcomes(const struct retread_packet *packet, unsigned most)
{
    unsigned count = packet->tnt.count;
    return count && count <= most && fits(packet->tnt.bits, count) ? 1ULL << count | packet->tnt.bits : 0;
}

static bool payload_is_valid(const struct retread_packet *packet)
{
    switch (packet->type) {
    case RETREAD_PACKET_TNT8: return outcomes(packet, 6);
    case RETREAD_PACKET_TNT64: return outcomes(packet, 47);
    case RETREAD_PACKET_TMA: return fits(packet->tma.fast_counter, 9);
    case RETREAD_PACKET_CBR: return fits(packet->value, 8);
    case RETREAD_PACKET_PIP: return !(packet->pip.cr3 & 0x1f) && fits(packet->pip.cr3, 52);
    case RETREAD_PACKET_VMCS: return !(packet->value & 0xfff);
    case RETREAD_PACKET_PTW: return packet->ptw.bytes == 4 || packet->ptw.bytes == 8;
    case RETREAD_PACKET_PWRE: return fits(packet->pwre.state | packet->pwre.sub_state, 4);
    case RETREAD_PACKET_PWRX: return fits(packet->pwrx.last | packet->pwrx.deepest | packet->pwrx.wake, 4);
    case RETREAD_PACKET_CFE: return fits(packet->cfe.type, 5);
    case RETREAD_PACKET_EVD: return fits(packet->evd.type, 6);
    case RETREAD_PACKET_BBP:
        return fits(packet->bbp.type, 5) && (packet->bbp.item_bytes == 4 || packet->bbp.item_bytes == 8);
    case RETREAD_PACKET_BIP:
        return fits(packet->bip.id, 5) && (packet->bip.bytes == 4 || packet->bip.bytes == 8);
    default: return true;
    }
}

size_t rt_packet_encode(const struct retread_packet *packet, uint8_t bytes[static RETREAD_PACKET_MAX_SIZE])
{
    const struct retread_packet *p = packet;
    uint8_t fup = p->fup_follows ? RT_FUP_FOLLOWS : 0;

    if (!payload_is_valid(p))
        return 0;
    switch (p->type) {
    case RETREAD_PACKET_PAD: return put(bytes, RT_OP_PAD, 1, 0, 0);
    case RETREAD_PACKET_TNT8: return put(bytes, outcomes(p, 6) << 1, 1, 0, 0);
    case RETREAD_PACKET_TNT64: return put_extended(bytes, RT_EXT_TNT64, outcomes(p, 47), 6);
    case RETREAD_PACKET_TIP: return put_ip(bytes, RT_OP_TIP, p);
    case RETREAD_PACKET_TIP_PGE: return put_ip(bytes, RT_OP_TIP_PGE, p);
    case RETREAD_PACKET_TIP_PGD: return put_ip(bytes, RT_OP_TIP_PGD, p);
    case RETREAD_PACKET_FUP: return put_ip(bytes, RT_OP_FUP, p);
    case RETREAD_PACKET_MODE_EXEC:
        return put(bytes, RT_OP_MODE, 1, p->exec.cs_l | p->exec.cs_d << 1 | p->exec.interrupts << 2, 1);
    case RETREAD_PACKET_MODE_TSX:
        return put(bytes, RT_OP_MODE, 1, 0x20 | p->tsx.in_transaction | p->tsx.aborted << 1, 1);
    case RETREAD_PACKET_TSC: return put(bytes, RT_OP_TSC, 1, p->value, 7);
    case RETREAD_PACKET_MTC: return put(bytes, RT_OP_MTC, 1, p->value, 1);
    case RETREAD_PACKET_CYC: return put_cyc(bytes, p->value);
    case RETREAD_PACKET_TMA:
        return put_extended(bytes, RT_EXT_TMA, p->tma.ctc | (uint64_t)p->tma.fast_counter << 24, 5);
    case RETREAD_PACKET_CBR: return put_extended(bytes, RT_EXT_CBR, p->value, 2);
    case RETREAD_PACKET_PSB: return put(bytes, 0, 0, RT_PSB_WORD, 8) + put(bytes + 8, 0, 0, RT_PSB_WORD, 8);
    case RETREAD_PACKET_PSBEND: return put_extended(bytes, RT_EXT_PSBEND, 0, 0);
    case RETREAD_PACKET_OVF: return put_extended(bytes, RT_EXT_OVF, 0, 0);
    case RETREAD_PACKET_STOP: return put_extended(bytes, RT_EXT_STOP, 0, 0);
    case RETREAD_PACKET_PIP: return put_extended(bytes, RT_EXT_PIP, p->pip.cr3 >> 4 | p->pip.non_root, 6);
    case RETREAD_PACKET_VMCS: return put_extended(bytes, RT_EXT_VMCS, p->value >> 12, 5);
    case RETREAD_PACKET_MNT:
        return put(bytes, RT_OP_EXTENDED | RT_EXT_MNT << 8 | RT_EXT_MNT_SECOND << 16, 3, p->value, 8);
    case RETREAD_PACKET_PTW:
        return put_extended(bytes, RT_EXT_PTW | fup | (p->ptw.bytes == 8) << 5, p->ptw.payload, p->ptw.bytes);
    case RETREAD_PACKET_EXSTOP: return put_extended(bytes, RT_EXT_EXSTOP | fup, 0, 0);
    case RETREAD_PACKET_MWAIT:
        return put_extended(bytes, RT_EXT_MWAIT, p->mwait.hints | (uint64_t)p->mwait.extensions << 32, 8);
    case RETREAD_PACKET_PWRE:
        return put_extended(bytes, RT_EXT_PWRE,
                            p->pwre.hardware << 3 | p->pwre.state << 12 | p->pwre.sub_state << 8, 2);
    case RETREAD_PACKET_PWRX:
        return put_extended(bytes, RT_EXT_PWRX, p->pwrx.last << 4 | p->pwrx.deepest | p->pwrx.wake << 8, 5);
    case RETREAD_PACKET_CFE:
        return put_extended(bytes, RT_EXT_CFE, p->cfe.type | fup | p->cfe.vector << 8, 2);
    case RETREAD_PACKET_EVD:
        return put(bytes, RT_OP_EXTENDED | RT_EXT_EVD << 8 | p->evd.type << 16, 3, p->evd.payload, 8);
    case RETREAD_PACKET_TRIG: {
        uint8_t flags = fup | p->trig.counted << 6 | p->trig.multiple << 5;
        return put(bytes, RT_OP_TRIG | flags << 8 | p->trig.triggers << 16, 3, p->trig.instructions,
                   p->trig.counted ? 2 : 0);
    }
    case RETREAD_PACKET_BBP:
        return put_extended(bytes, RT_EXT_BBP, p->bbp.type | (p->bbp.item_bytes == 4) << 7, 1);
    case RETREAD_PACKET_BIP: return put(bytes, p->bip.id << 3 | 4, 1, p->bip.payload, p->bip.bytes);
    case RETREAD_PACKET_BEP: return put_extended(bytes, RT_EXT_BEP | fup, 0, 0);
    default: return 0;
    }
}

enum retread_status retread_packet_write(const struct retread_packet *packet, void *buffer, size_t capacity,
                                         size_t *size, struct retread_error *error)
{
    RT_REQUIRE(packet && buffer && size, error);
    const char *name = retread_packet_name(packet->type);
    if (!name || packet->type == RETREAD_PACKET_UNKNOWN)
        return rt_fail(error, RETREAD_ERR_UNKNOWN_OPCODE, "packet type %d cannot be written", packet->type);

    uint8_t bytes[RETREAD_PACKET_MAX_SIZE];
    size_t needed = rt_packet_encode(packet, bytes);
    if (!needed)
        return rt_fail(error, RETREAD_ERR_BAD_PACKET, "the payload does not fit a %s packet", name);
    if (needed > capacity)
        return rt_fail(error, RETREAD_ERR_TRUNCATED,
                       "the %s packet needs %zu bytes, and there is room for %zu", name, needed, capacity);
    memcpy(buffer, bytes, needed);
    *size = needed;
    return RETREAD_OK;
}
