/* The packet format, for code that cannot afford a reader object. */
#ifndef RT_PACKET_PACKET_H
#define RT_PACKET_PACKET_H

#include <retread/instruction.h>
#include <retread/packet.h>

#include "base/util.h"

enum {
    RT_OP_PAD = 0x00,
    RT_OP_EXTENDED = 0x02,
    RT_OP_TSC = 0x19,
    RT_OP_MTC = 0x59,
    RT_OP_MODE = 0x99,
    RT_OP_TRIG = 0xd9,
    /* The low five bits; the top three are the compression. */
    RT_OP_IP_MASK = 0x1f,
    RT_OP_TIP = 0x0d,
    RT_OP_TIP_PGE = 0x11,
    RT_OP_TIP_PGD = 0x01,
    RT_OP_FUP = 0x1d,
};

enum {
    RT_EXT_CBR = 0x03,
    RT_EXT_PTW = 0x12, /* the low five bits */
    RT_EXT_CFE = 0x13,
    RT_EXT_PWRE = 0x22,
    RT_EXT_PSBEND = 0x23,
    RT_EXT_BEP = 0x33,
    RT_EXT_PIP = 0x43,
    RT_EXT_EVD = 0x53,
    RT_EXT_EXSTOP = 0x62,
    RT_EXT_BBP = 0x63,
    RT_EXT_TMA = 0x73,
    RT_EXT_PSB = 0x82,
    RT_EXT_STOP = 0x83,
    RT_EXT_PWRX = 0xa2,
    RT_EXT_TNT64 = 0xa3,
    RT_EXT_MWAIT = 0xc2,
    RT_EXT_MNT = 0xc3,
    RT_EXT_VMCS = 0xc8,
    RT_EXT_OVF = 0xf3,
    RT_EXT_MNT_SECOND = 0x88,
    RT_FUP_FOLLOWS = 0x80,
};

enum { RT_PSB_SIZE = 16 };
#define RT_PSB_WORD 0x8202820282028202ULL

/* The payload bytes of an address packet; -1 for a reserved compression. */
static inline int rt_ip_bytes(unsigned compression)
{
    static const int8_t bytes[8] = { 0, 2, 4, 6, 6, -1, 8, -1 };
    return bytes[compression & 7];
}

/* `bits` may hold any value above the payload. */
static inline uint64_t rt_ip_expand(uint64_t bits, unsigned compression, uint64_t last)
{
    static const uint64_t replaced[8] = { 0, 0xffff, 0xffffffff, ~0ULL, 0xffffffffffff, 0, ~0ULL, 0 };
    bits = compression == RETREAD_IP_SIGNED48 ? (uint64_t)rt_sign_extend(bits, 48) : bits;
    return last ^ ((last ^ bits) & replaced[compression & 7]);
}

/* Of a MODE.Exec. */
static inline enum retread_mode rt_mode_of(const struct retread_packet *packet)
{
    if (packet->exec.cs_l)
        return packet->exec.cs_d ? RETREAD_MODE_UNKNOWN : RETREAD_MODE_64;
    return packet->exec.cs_d ? RETREAD_MODE_32 : RETREAD_MODE_16;
}

/*
 * Parses the packet at `bytes`, with the statuses of retread_packet_read(). `bip_bytes` is the item size of
 * the open PEBS block, or 0: keep it current with rt_packet_bip_bytes().
 */
enum retread_status rt_packet_parse(const uint8_t *bytes, size_t available, unsigned bip_bytes,
                                    struct retread_packet *packet);

/* Amends the result of rt_packet_parse(). SKD007 gives an OVF, and SKZ84 an unknown packet to be skipped. */
enum retread_status rt_packet_repair(uint32_t errata, const uint8_t *bytes, size_t available,
                                     struct retread_packet *packet, enum retread_status status);

/* The item size after `packet`. Only timing and power packets may come inside a block. */
unsigned rt_packet_bip_bytes(const struct retread_packet *packet, unsigned bip_bytes);

/* Returns the size, or 0 if the payload does not fit the format. */
size_t rt_packet_encode(const struct retread_packet *packet, uint8_t bytes[static RETREAD_PACKET_MAX_SIZE]);

/* The first PSB that starts at or after `from`, and the last that starts before `before`; else `size`. */
size_t rt_psb_next(const uint8_t *bytes, size_t size, size_t from);
size_t rt_psb_previous(const uint8_t *bytes, size_t size, size_t before);

#endif
