/* Errata that spoil the bytes of a packet. */
#include <retread/processor.h>

#include "packet/packet.h"

enum retread_status rt_packet_repair(uint32_t errata, const uint8_t *bytes, size_t available,
                                     struct retread_packet *packet, enum retread_status status)
{
    enum { TMA_SIZE = 7 };

    /* The first byte of a longer CYC, and then an OVF. */
    if (errata & RETREAD_ERRATUM_SKD007 && available >= 3 && (bytes[0] & 7) == 7 &&
        bytes[1] == RT_OP_EXTENDED && bytes[2] == RT_EXT_OVF) {
        *packet = (struct retread_packet){ .type = RETREAD_PACKET_OVF, .size = 3 };
        return RETREAD_OK;
    }
    if (errata & RETREAD_ERRATUM_SKZ84 && status == RETREAD_ERR_BAD_PACKET && bytes[0] == RT_OP_EXTENDED &&
        bytes[1] == RT_EXT_TMA) {
        *packet = (struct retread_packet){ .type = RETREAD_PACKET_UNKNOWN, .size = TMA_SIZE + 1 };
        return available > TMA_SIZE ? RETREAD_OK : RETREAD_ERR_TRUNCATED;
    }
    return status;
}
