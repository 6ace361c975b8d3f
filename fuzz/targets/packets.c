/* A raw trace. Each packet must survive being written and read again, and PSBs are found from both ends. */
#include "fuzz.h"

#include <retread/packet.h>

static size_t size_unknown(void *context, const uint8_t *bytes, size_t available)
{
    (void)context;
    return bytes[available - 1] % 4;
}

static void check_round_trip(const struct retread_packet *packet)
{
    uint8_t bytes[2 * RETREAD_PACKET_MAX_SIZE];
    struct retread_packet_reader *reader;
    struct retread_packet again;
    size_t start = 0, size;

    /* A BIP is one only inside a block. */
    bool is_item = packet->type == RETREAD_PACKET_BIP;
    struct retread_packet block = { RETREAD_PACKET_BBP, .bbp.item_bytes = packet->bip.bytes };
    if (is_item)
        MUST(retread_packet_write(&block, bytes, sizeof bytes, &start, &error));
    MUST(retread_packet_write(packet, bytes + start, sizeof bytes - start, &size, &error));
    MUST(retread_packet_reader_create(bytes, start + size, NULL, &reader, &error));
    for (int i = 0; i <= is_item; i++)
        MUST(retread_packet_read(reader, &again, &error));
    REQUIRE(again.type == packet->type && again.size == size && again.fup_follows == packet->fup_follows);
    REQUIRE(again.reserved[0] == packet->reserved[0] && again.reserved[1] == packet->reserved[1]);
    retread_packet_reader_destroy(reader);
}

static void read_all(struct retread_packet_reader *reader, size_t size)
{
    struct retread_packet packet;

    for (uint64_t offset; (offset = retread_packet_offset(reader)) < size;) {
        if (!WORKS(retread_packet_read(reader, &packet, &error))) {
            REQUIRE(retread_packet_offset(reader) == offset);
            MUST(retread_packet_seek(reader, offset + 1, &error));
            continue;
        }
        REQUIRE(packet.size && retread_packet_offset(reader) == offset + packet.size);
        REQUIRE(retread_packet_name(packet.type));
        if (packet.type == RETREAD_PACKET_TIP && packet.ip.compression)
            REQUIRE((uint16_t)retread_packet_address(&packet, UINT64_MAX) == (uint16_t)packet.ip.bits);
        if (packet.type != RETREAD_PACKET_UNKNOWN)
            check_round_trip(&packet);
    }
    REQUIRE(retread_packet_offset(reader) == size &&
            retread_packet_read(reader, &packet, NULL) == RETREAD_END);
}

static void require_psb(struct retread_packet_reader *reader)
{
    struct retread_packet packet;
    MUST(retread_packet_read(reader, &packet, &error));
    REQUIRE(packet.type == RETREAD_PACKET_PSB);
}

static void find_psbs(struct retread_packet_reader *reader, size_t size)
{
    size_t forward = 0, backward = 0;

    MUST(retread_packet_seek(reader, 0, &error));
    for (; WORKS(retread_packet_next_psb(reader, &error)); forward++)
        require_psb(reader);

    MUST(retread_packet_seek(reader, size, &error));
    for (uint64_t last = size; WORKS(retread_packet_previous_psb(reader, &error)); backward++) {
        REQUIRE(retread_packet_offset(reader) < last);
        last = retread_packet_offset(reader);
        require_psb(reader);
        MUST(retread_packet_seek(reader, last, &error));
    }
    REQUIRE(forward == backward);
}

void fuzz_one(const uint8_t *bytes, size_t size)
{
    struct retread_packet_options options = { sizeof options, size % 2 ? size_unknown : NULL };
    struct retread_packet_reader *reader;

    MUST(retread_packet_reader_create(bytes, size, &options, &reader, &error));
    read_all(reader, size);
    find_psbs(reader, size);
    retread_packet_reader_destroy(reader);
}
