#include "packets.h"

struct pt_encoder {
    struct pt_config config;
    uint64_t offset;
};

struct pt_encoder *pt_alloc_encoder(const struct pt_config *config)
{
    RT_AUTO_FREE struct pt_encoder *encoder = calloc(1, sizeof *encoder);
    return encoder && ipt_config_copy(&encoder->config, config) ? RT_TAKE(encoder) : NULL;
}

void pt_free_encoder(struct pt_encoder *encoder)
{
    free(encoder);
}

int pt_enc_sync_set(struct pt_encoder *encoder, uint64_t offset)
{
    if (!encoder)
        return -pte_invalid;
    if (offset > ipt_trace_size(&encoder->config))
        return -pte_eos;
    encoder->offset = offset;
    return 0;
}

int pt_enc_get_offset(const struct pt_encoder *encoder, uint64_t *offset)
{
    if (!encoder || !offset)
        return -pte_invalid;
    *offset = encoder->offset;
    return 0;
}

const struct pt_config *pt_enc_get_config(const struct pt_encoder *encoder)
{
    return encoder ? &encoder->config : NULL;
}

int pt_enc_next(struct pt_encoder *encoder, const struct pt_packet *packet)
{
    if (!encoder || !packet)
        return -pte_invalid;

    struct retread_packet imported;
    int status = ipt_packet_import(packet, &imported);
    if (status < 0)
        return status;

    uint8_t bytes[RETREAD_PACKET_MAX_SIZE];
    size_t size = rt_packet_encode(&imported, bytes);
    if (!size)
        return -pte_bad_packet;
    if (size > ipt_trace_size(&encoder->config) - encoder->offset)
        return -pte_eos;
    memcpy(encoder->config.begin + encoder->offset, bytes, size);
    encoder->offset += size;
    return size;
}
