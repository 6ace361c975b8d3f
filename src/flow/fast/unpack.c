#include "flow/fast/unpack.h"

enum { LONGEST_CYC = 4 };

static bool take_mtc(struct rt_unpacker *unpacker, uint8_t payload)
{
    if (unpacker->deadline == UINT64_MAX) {
        rt_clock_mtc(unpacker->clock, unpacker->processor, payload);
        return true;
    }
    struct rt_clock later = *unpacker->clock;
    rt_clock_mtc(&later, unpacker->processor, payload);
    if (later.coarse >= unpacker->deadline)
        return false;
    *unpacker->clock = later;
    return true;
}

static uint64_t cycles_in(const uint8_t *cyc)
{
    uint64_t cycles = *cyc >> 3;

    for (unsigned shift = 5, more = *cyc & 4; more; shift += 7, more = *cyc & 1)
        cycles |= (uint64_t)(*++cyc >> 1) << shift;
    return cycles;
}

bool rt_unpack_time(struct rt_unpacker *unpacker, const uint8_t *packet, uint32_t trace_before)
{
    struct rt_tick *tick = unpacker->tick;

    if (*packet != RT_OP_MTC)
        rt_clock_cyc(unpacker->clock, unpacker->processor, cycles_in(packet));
    else if (!take_mtc(unpacker, packet[1]))
        return false;
    /* Of several packets with no branch between them, the last one counts. */
    if (tick) {
        tick += tick->trace_before != trace_before;
        *(unpacker->tick = tick) = (struct rt_tick){ trace_before, unpacker->clock->tsc };
    }
    return true;
}

static bool take_time(struct rt_unpacker *unpacker)
{
    uint32_t tips = unpacker->tip_targets - unpacker->first_tip;
    return rt_unpack_time(unpacker, unpacker->at, tips << RT_TIP_SHIFT | unpacker->tnt_count);
}

static uint64_t reverse_bits(uint64_t value)
{
    value = (value >> 1 & 0x5555555555555555) | (value & 0x5555555555555555) << 1;
    value = (value >> 2 & 0x3333333333333333) | (value & 0x3333333333333333) << 2;
    value = (value >> 4 & 0x0f0f0f0f0f0f0f0f) | (value & 0x0f0f0f0f0f0f0f0f) << 4;
    return __builtin_bswap64(value);
}

static void add_tnt_bits(struct rt_unpacker *unpacker, uint64_t with_stop_bit)
{
    unsigned count = 63 - __builtin_clzll(with_stop_bit), filled = unpacker->tnt_count % 8;
    uint8_t *byte = unpacker->tnt_bits + unpacker->tnt_count / 8;
    uint64_t word = (*byte & ((1U << filled) - 1)) | reverse_bits(with_stop_bit << (64 - count)) << filled;

    memcpy(byte, &word, sizeof word);
    unpacker->tnt_count += count;
}

static size_t cyc_size(const uint8_t *at)
{
    size_t size = 1;

    if (!(at[0] & 4))
        return size;
    if (at[1] == RT_OP_EXTENDED && at[2] == RT_EXT_OVF)
        return 0; /* SKD007 */
    while (at[size++] & 1)
        if (size == LONGEST_CYC)
            return 0;
    return size;
}

/* Returns the packet's size, or 0 if it is not read. It may look at bytes past the boundary. */
static size_t unpack_packet(struct rt_unpacker *unpacker)
{
    const uint8_t *at = unpacker->at;
    size_t room = unpacker->boundary - at, size;
    unsigned opcode = *at;

    if (opcode == RT_OP_EXTENDED) {
        if (room < 8 || at[1] != RT_EXT_TNT64 || rt_load(at + 2, 6) < 2)
            return 0;
        add_tnt_bits(unpacker, rt_load(at + 2, 6));
        return 8;
    }
    if (!(opcode & 1)) {
        if (opcode != RT_OP_PAD)
            add_tnt_bits(unpacker, opcode >> 1);
        return 1;
    }
    if (opcode & 2)
        return (size = cyc_size(at)) && size <= room && (!unpacker->tick || take_time(unpacker)) ? size : 0;
    if (opcode == RT_OP_MTC)
        return room >= 2 && (!unpacker->clock || take_time(unpacker)) ? 2 : 0;

    size = 1 + rt_ip_bytes(opcode >> 5);
    if ((opcode & RT_OP_IP_MASK) != RT_OP_TIP || size < 2 || size > room)
        return 0;
    struct rt_translation *translation = unpacker->translation;
    unpacker->last_ip = rt_ip_expand(rt_load(at + 1, 8), opcode >> 5, unpacker->last_ip);
    unpacker->tip_targets[RT_TIP_CODE_ID] =
        rt_code_id_of(translation, translation->cache->hints, unpacker->last_ip);
    unpacker->tip_targets++[RT_TIP_POSITION] = unpacker->tnt_count;
    return size;
}

bool rt_unpack_some(struct rt_unpacker *unpacker, const uint8_t *until)
{
    while (unpacker->at < until) {
        size_t size = unpacker->at < unpacker->limit ? unpack_packet(unpacker) : 0;
        if (!size)
            return false;
        unpacker->at += size;
    }
    return true;
}

void rt_unpack_portable(struct rt_unpacker *unpacker)
{
    rt_unpack_some(unpacker, unpacker->limit);
}
