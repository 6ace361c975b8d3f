/* Packets as libipt 2.0 knows them. */
#ifndef IPT_PACKETS_H
#define IPT_PACKETS_H

#include "config.h"
#include "packet/packet.h"

/*
 * Turns what the engine made of the packet at `bytes` into libipt's result: its size, or an error. An unknown
 * one goes to the caller's callback, which fills in `unknown`.
 */
int ipt_packet_amend(const struct pt_config *config, const uint8_t *bytes, struct retread_packet *packet,
                     enum retread_status status, struct pt_packet_unknown *unknown);

/* Leaves the payload of an unknown packet as it is. */
void ipt_packet_export(const struct retread_packet *packet, struct pt_packet *exported);

/* Cuts the payload to what the packet can hold. Returns 0 or an error. */
int ipt_packet_import(const struct pt_packet *theirs, struct retread_packet *packet);

/* Each of these two gives the trace's size if there is no such PSB. A damaged packet may have run into one.
 */
static inline uint64_t ipt_psb_ending_after(const struct pt_config *config, uint64_t offset)
{
    return rt_psb_next(config->begin, ipt_trace_size(config), offset - RT_MIN(offset, RT_PSB_SIZE - 1));
}

static inline uint64_t ipt_psb_before(const struct pt_config *config, uint64_t offset)
{
    return rt_psb_previous(config->begin, ipt_trace_size(config), offset - RT_MIN(offset, RT_PSB_SIZE - 1));
}

static inline int ipt_give_offset(bool synchronized, uint64_t value, uint64_t *offset)
{
    if (!offset)
        return -pte_invalid;
    if (!synchronized)
        return -pte_nosync;
    *offset = value;
    return 0;
}

#endif
