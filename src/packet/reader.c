#include "base/error.h"
#include "packet/packet.h"

struct retread_packet_reader {
    const uint8_t *bytes;
    size_t size, offset;
    unsigned bip_bytes;
    struct retread_packet_options options;
};

enum retread_status retread_packet_reader_create(const void *bytes, size_t size,
                                                 const struct retread_packet_options *options,
                                                 struct retread_packet_reader **reader,
                                                 struct retread_error *error)
{
    RT_REQUIRE(bytes && reader, error);
    struct retread_packet_reader made = { .bytes = bytes, .size = size };
    RT_TRY(rt_copy_options(&made.options, sizeof made.options, options, error));
    *reader = malloc(sizeof made);
    if (!*reader)
        return rt_fail_memory(error);
    **reader = made;
    return RETREAD_OK;
}

void retread_packet_reader_destroy(struct retread_packet_reader *reader)
{
    free(reader);
}

enum retread_status retread_packet_read(struct retread_packet_reader *reader, struct retread_packet *packet,
                                        struct retread_error *error)
{
    RT_REQUIRE(reader && packet, error);
    const uint8_t *bytes = reader->bytes + reader->offset;
    size_t available = reader->size - reader->offset;
    enum retread_status status = rt_packet_parse(bytes, available, reader->bip_bytes, packet);

    if (status == RETREAD_ERR_UNKNOWN_OPCODE && reader->options.unknown) {
        size_t size = reader->options.unknown(reader->options.context, bytes, available);
        *packet = (struct retread_packet){ .type = RETREAD_PACKET_UNKNOWN, .size = size };
        if (size)
            status = size > available || size > UINT32_MAX ? RETREAD_ERR_TRUNCATED : RETREAD_OK;
    }
    if (status == RETREAD_END)
        return status;
    if (status != RETREAD_OK)
        return rt_fail_at(error, status, reader->offset,
                          "offset 0x%zx: the packet that starts with 0x%02x: %s", reader->offset, bytes[0],
                          retread_status_text(status));
    reader->offset += packet->size;
    reader->bip_bytes = rt_packet_bip_bytes(packet, reader->bip_bytes);
    return RETREAD_OK;
}

uint64_t retread_packet_offset(const struct retread_packet_reader *reader)
{
    return reader ? reader->offset : RETREAD_NO_POSITION;
}

enum retread_status retread_packet_seek(struct retread_packet_reader *reader, uint64_t offset,
                                        struct retread_error *error)
{
    RT_REQUIRE(reader && offset <= reader->size, error);
    reader->offset = offset;
    reader->bip_bytes = 0;
    return RETREAD_OK;
}

static enum retread_status move_to_psb(struct retread_packet_reader *reader, size_t found)
{
    return found == reader->size ? RETREAD_END : retread_packet_seek(reader, found, NULL);
}

enum retread_status retread_packet_next_psb(struct retread_packet_reader *reader, struct retread_error *error)
{
    RT_REQUIRE(reader, error);
    return move_to_psb(reader, rt_psb_next(reader->bytes, reader->size, reader->offset));
}

enum retread_status retread_packet_previous_psb(struct retread_packet_reader *reader,
                                                struct retread_error *error)
{
    RT_REQUIRE(reader, error);
    return move_to_psb(reader, rt_psb_previous(reader->bytes, reader->size, reader->offset));
}
