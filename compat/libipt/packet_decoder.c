#include "packets.h"

struct pt_packet_decoder {
    struct pt_config config;
    uint64_t offset, sync_offset;
    bool synchronized;
};

struct pt_packet_decoder *pt_pkt_alloc_decoder(const struct pt_config *config)
{
    RT_AUTO_FREE struct pt_packet_decoder *decoder = calloc(1, sizeof *decoder);
    return decoder && ipt_config_copy(&decoder->config, config) ? RT_TAKE(decoder) : NULL;
}

void pt_pkt_free_decoder(struct pt_packet_decoder *decoder)
{
    free(decoder);
}

int pt_pkt_sync_set(struct pt_packet_decoder *decoder, uint64_t offset)
{
    if (!decoder)
        return -pte_invalid;
    if (offset > ipt_trace_size(&decoder->config))
        return -pte_eos;
    decoder->offset = decoder->sync_offset = offset;
    decoder->synchronized = true;
    return 0;
}

static int sync_at_psb(struct pt_packet_decoder *decoder, uint64_t offset)
{
    return offset < ipt_trace_size(&decoder->config) ? pt_pkt_sync_set(decoder, offset) : -pte_eos;
}

int pt_pkt_sync_forward(struct pt_packet_decoder *decoder)
{
    if (!decoder)
        return -pte_invalid;

    bool has_moved = decoder->offset != decoder->sync_offset;
    uint64_t read_to = decoder->offset + (decoder->synchronized && !has_moved ? RT_PSB_SIZE : 0);
    return sync_at_psb(decoder, ipt_psb_ending_after(&decoder->config, read_to));
}

int pt_pkt_sync_backward(struct pt_packet_decoder *decoder)
{
    if (!decoder)
        return -pte_invalid;

    uint64_t before = decoder->synchronized ? decoder->offset : ipt_trace_size(&decoder->config);
    return sync_at_psb(decoder, ipt_psb_before(&decoder->config, before));
}

int pt_pkt_get_offset(const struct pt_packet_decoder *decoder, uint64_t *offset)
{
    return decoder ? ipt_give_offset(decoder->synchronized, decoder->offset, offset) : -pte_invalid;
}

int pt_pkt_get_sync_offset(const struct pt_packet_decoder *decoder, uint64_t *offset)
{
    return decoder ? ipt_give_offset(decoder->synchronized, decoder->sync_offset, offset) : -pte_invalid;
}

const struct pt_config *pt_pkt_get_config(const struct pt_packet_decoder *decoder)
{
    return decoder ? &decoder->config : NULL;
}

static int next(struct pt_packet_decoder *decoder, struct pt_packet *packet)
{
    const uint8_t *bytes = decoder->config.begin + decoder->offset;
    size_t available = decoder->config.end - bytes;
    struct retread_packet parsed;
    enum retread_status first = rt_packet_parse(bytes, available, 0, &parsed), status = first;

    if (RT_UNLIKELY(first != RETREAD_OK) && decoder->config.errata.skz84)
        status = rt_packet_repair(RETREAD_ERRATUM_SKZ84, bytes, available, &parsed, first);
    int size = ipt_packet_amend(&decoder->config, bytes, &parsed, status, &packet->payload.unknown);
    if (size < 0)
        return size;
    ipt_packet_export(&parsed, packet);
    if (status != first)
        packet->type = ppt_invalid;
    decoder->offset += size;
    return size;
}

int pt_pkt_next(struct pt_packet_decoder *decoder, struct pt_packet *packet, size_t size)
{
    if (!decoder || !packet)
        return -pte_invalid;
    if (!decoder->synchronized)
        return -pte_nosync;

    struct pt_packet ours = { 0 };
    int result = next(decoder, size == sizeof ours ? packet : &ours);
    if (size != sizeof ours && result >= 0)
        ipt_copy_out(packet, size, &ours, sizeof ours);
    return result;
}
