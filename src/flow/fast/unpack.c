#include "flow/fast/unpack.h"

enum { LONGEST_CYC = 4 };

static void add_tick(struct rt_unpacker *unpacker)
{
    unpacker->ticks[unpacker->tick_count++] =
        (struct rt_tick){ rt_trace_amount(unpacker->tip_count, unpacker->tnt_count),
                          unpacker->at - unpacker->start };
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
    if (opcode & 2 || opcode == RT_OP_MTC) {
        size = opcode & 2 ? cyc_size(at) : 2;
        if (!size || size > room)
            return 0;
        if (opcode & 2 ? unpacker->lists_cyc : unpacker->lists_mtc)
            add_tick(unpacker);
        return size;
    }

    size = 1 + rt_ip_bytes(opcode >> 5);
    if ((opcode & RT_OP_IP_MASK) != RT_OP_TIP || size < 2 || size > room)
        return 0;
    struct rt_translation *translation = unpacker->translation;
    unpacker->last_ip = rt_ip_expand(rt_load(at + 1, 8), opcode >> 5, unpacker->last_ip);
    unpacker->tips[unpacker->tip_count + RT_TIP_POSITION] = unpacker->tnt_count;
    unpacker->tips[unpacker->tip_count + RT_TIP_OFFSET] = at - unpacker->start;
    rt_unpack_target(unpacker, translation, translation->translator->hints, unpacker->tip_count++,
                     unpacker->last_ip);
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
