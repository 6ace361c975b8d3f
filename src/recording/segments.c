#include "recording/segments.h"

#include "packet/packet.h"

enum { BLOCK_SIZE = 8 << 10, LONGEST_PSB_PLUS = 512 };

/* Reads as much of a block as the stretch has. Gives 0 if that fails. */
static size_t read_block(const struct retread_recording *recording, size_t stretch, uint64_t offset,
                         uint8_t *bytes, size_t capacity)
{
    uint64_t total = recording->stretches.items[stretch].public.size;
    size_t size = RT_MIN(total - RT_MIN(offset, total), capacity);

    return retread_recording_read(recording, stretch, offset, bytes, size, NULL) ? 0 : size;
}

struct rt_timed_psb rt_timed_psb_parse(const struct rt_stretch *stretch, uint64_t offset,
                                       const uint8_t *bytes, size_t size)
{
    struct rt_timed_psb psb = { .offset = offset };
    struct retread_packet packet;

    size = RT_MIN(size, (size_t)LONGEST_PSB_PLUS);
    for (size_t at = RT_PSB_SIZE; at < size && !rt_packet_parse(bytes + at, size - at, 0, &packet);
         at += packet.size) {
        if (packet.type == RETREAD_PACKET_PSBEND || packet.type == RETREAD_PACKET_OVF ||
            packet.type == RETREAD_PACKET_PSB)
            break;
        if (packet.type == RETREAD_PACKET_TSC && !psb.exists)
            psb.tsc = rt_full_tsc(packet.value, stretch->public.reference);
        psb.exists |= packet.type == RETREAD_PACKET_TSC;
        psb.is_tracing |= packet.type == RETREAD_PACKET_FUP;
    }
    return psb;
}

/* The first or the last of those that start in the `span` bytes from `from`, which are at most a block. */
static struct rt_timed_psb search_block(const struct retread_recording *recording, size_t stretch,
                                        uint64_t from, size_t span, bool wants_last)
{
    uint8_t bytes[BLOCK_SIZE + LONGEST_PSB_PLUS];
    size_t size = read_block(recording, stretch, from, bytes, span + LONGEST_PSB_PLUS);
    struct rt_timed_psb found = { 0 };

    for (size_t at = 0;
         (wants_last || !found.exists) && (at = rt_psb_next(bytes, size, at)) < RT_MIN(span, size); at++) {
        struct rt_timed_psb psb =
            rt_timed_psb_parse(&recording->stretches.items[stretch], from + at, bytes + at, size - at);
        if (psb.exists)
            found = psb;
    }
    return found;
}

struct rt_timed_psb rt_timed_psb_next(const struct retread_recording *recording, size_t stretch,
                                      uint64_t from)
{
    uint64_t end = RT_MIN(from + RT_SEGMENT_LONGEST_SEARCH, recording->stretches.items[stretch].public.size);
    struct rt_timed_psb found = { 0 };

    for (; from < end && !found.exists; from += BLOCK_SIZE)
        found = search_block(recording, stretch, from, BLOCK_SIZE, false);
    return found;
}

struct rt_timed_psb rt_timed_psb_previous(const struct retread_recording *recording, size_t stretch,
                                          uint64_t before)
{
    uint64_t first = before - RT_MIN(before, (uint64_t)RT_SEGMENT_LONGEST_SEARCH);
    struct rt_timed_psb found = { 0 };

    while (before > first && !found.exists) {
        size_t span = RT_MIN(before, (uint64_t)BLOCK_SIZE);
        before -= span;
        found = search_block(recording, stretch, before, span, true);
    }
    return found;
}

struct clock_replay {
    struct rt_clock clock;
    struct rt_segment_time time;
    bool in_psb, has_begun;
    unsigned bip_bytes;
};

/* False at the next PSB. */
static bool replay_packet(struct clock_replay *replay, const struct retread_processor *processor,
                          const struct retread_packet *packet)
{
    if (packet->type == RETREAD_PACKET_PSB && replay->has_begun)
        return false;
    replay->has_begun = true;
    replay->in_psb = (replay->in_psb || packet->type == RETREAD_PACKET_PSB) &&
                     packet->type != RETREAD_PACKET_PSBEND && packet->type != RETREAD_PACKET_OVF;
    replay->bip_bytes = rt_packet_bip_bytes(packet, replay->bip_bytes);
    if (packet->type == RETREAD_PACKET_TSC && !replay->clock.has_tsc)
        rt_clock_start_segment(&replay->clock, replay->time.tsc, replay->time.ceiling);
    else if (packet->type == RETREAD_PACKET_OVF)
        rt_clock_overflow(&replay->clock.calibration, false);
    else
        rt_clock_update(&replay->clock, processor, packet, replay->in_psb);
    return true;
}

/* Takes a PAD, TNT.8, TIP, MTC or one-byte CYC without the general parser. Gives its size, or 0. */
static size_t replay_common_packet(struct rt_clock *clock, const struct retread_processor *processor,
                                   const uint8_t *bytes)
{
    if (!(*bytes & 1))
        return *bytes != RT_OP_EXTENDED;
    if ((*bytes & 7) == 3) {
        rt_clock_cyc(clock, processor, *bytes >> 3);
        return 1;
    }
    if (*bytes == RT_OP_MTC) {
        rt_clock_mtc(clock, processor, bytes[1]);
        return 2;
    }
    return (*bytes & RT_OP_IP_MASK) == RT_OP_TIP ? 1 + rt_ip_bytes(*bytes >> 5) : 0;
}

struct rt_clock rt_segment_final_clock(const struct retread_recording *recording, size_t stretch,
                                       uint64_t offset, struct rt_segment_time time)
{
    const struct retread_processor *processor = &recording->processor;
    struct clock_replay replay = { .clock.reference = recording->stretches.items[stretch].public.reference,
                                   .time = time };
    uint8_t bytes[BLOCK_SIZE + LONGEST_PSB_PLUS];
    struct retread_packet packet;

    for (size_t size, at; (size = read_block(recording, stretch, offset, bytes, sizeof bytes));
         offset += at) {
        for (at = 0; at < RT_MIN(size, (size_t)BLOCK_SIZE); at += packet.size) {
            packet.size = replay.bip_bytes || at + 1 == size
                              ? 0
                              : replay_common_packet(&replay.clock, processor, bytes + at);
            if (packet.size)
                continue;
            enum retread_status status = rt_packet_parse(bytes + at, size - at, replay.bip_bytes, &packet);
            if (processor->errata)
                status = rt_packet_repair(processor->errata, bytes + at, size - at, &packet, status);
            if (status || !replay_packet(&replay, processor, &packet))
                return replay.clock;
        }
    }
    return replay.clock;
}

/* Five PSBs in a row, around the one in question. */
struct neighbours {
    const struct retread_recording *recording;
    size_t stretch;
    struct rt_timed_psb psbs[5];
};

enum { OWN = 2 };

/* The time that the packets of a segment come to, without help from the PSB after it. */
static uint64_t time_at_end(const struct neighbours *around, size_t index)
{
    const struct rt_timed_psb *psb = &around->psbs[index];
    struct rt_segment_time time = { psb->tsc, UINT64_MAX };

    return RT_MAX(psb->tsc,
                  rt_segment_final_clock(around->recording, around->stretch, psb->offset, time).tsc);
}

/* The stretch's bounds come from outside the trace. They count only where they agree with another PSB. */
static uint64_t floor_below(const struct rt_stretch *stretch, struct rt_timed_psb other)
{
    return other.exists && other.tsc < stretch->earliest_tsc ? 0 : stretch->earliest_tsc;
}

static uint64_t ceiling_above(const struct rt_stretch *stretch, struct rt_timed_psb other)
{
    return !stretch->latest_tsc || (other.exists && other.tsc > stretch->latest_tsc) ? UINT64_MAX
                                                                                     : stretch->latest_tsc;
}

enum damaged { NEITHER, EARLIER, LATER };

/* The PSB at `index` has a later time than the one after it. NEITHER means that the clock was set back. */
static enum damaged find_damaged_one(const struct neighbours *around, size_t index)
{
    const struct rt_stretch *stretch = &around->recording->stretches.items[around->stretch];
    const struct rt_timed_psb *before = &around->psbs[index - 1], *earlier = before + 1, *later = before + 2,
                              *after = before + 3;
    uint64_t floor = before->exists ? before->tsc : floor_below(stretch, *earlier);
    uint64_t ceiling = after->exists ? after->tsc : ceiling_above(stretch, *later);
    bool fits_without_earlier = floor <= later->tsc, fits_without_later = earlier->tsc <= ceiling;

    if (!fits_without_earlier || !fits_without_later)
        return fits_without_earlier ? EARLIER : fits_without_later ? LATER : NEITHER;
    if (!before->exists)
        return ceiling == UINT64_MAX ? EARLIER : LATER;
    return time_at_end(around, index - 1) > later->tsc ? LATER : EARLIER;
}

/* For a stretch's first segment: it is taken to end at the ceiling, and to last as long as its packets say.
 */
static uint64_t estimate_backwards(const struct neighbours *around, uint64_t floor, uint64_t ceiling)
{
    const struct rt_timed_psb *own = &around->psbs[OWN];
    uint64_t end = rt_segment_final_clock(around->recording, around->stretch, own->offset,
                                          (struct rt_segment_time){ floor, ceiling })
                       .tsc;

    /* With a TSC packet of its own, the segment has found the right time by its end. */
    bool has_own_tsc = time_at_end(around, OWN) - own->tsc != end - floor;
    return has_own_tsc || ceiling == UINT64_MAX || !around->psbs[OWN + 1].exists
               ? floor
               : ceiling - RT_MIN(end - floor, ceiling - floor);
}

static struct rt_segment_time repair_time(struct neighbours *around, uint64_t floor, uint64_t ceiling)
{
    const struct rt_stretch *stretch = &around->recording->stretches.items[around->stretch];
    struct rt_timed_psb *own = &around->psbs[OWN], *previous = own - 1, *next = own + 1;
    bool is_early = own->tsc < floor;

    if (previous->exists)
        previous[-1] = rt_timed_psb_previous(around->recording, around->stretch, previous->offset);
    if (next->exists)
        next[1] = rt_timed_psb_next(around->recording, around->stretch, next->offset + 1);

    if (is_early && previous->exists) {
        enum damaged damaged = find_damaged_one(around, OWN - 1);
        if (damaged != LATER)
            return (struct rt_segment_time){ own->tsc, own->tsc <= ceiling ? ceiling : UINT64_MAX,
                                             damaged == NEITHER };
    } else if (!is_early && next->exists) {
        enum damaged damaged = find_damaged_one(around, OWN);
        if (damaged == NEITHER)
            return (struct rt_segment_time){ own->tsc, UINT64_MAX };
        if (damaged == LATER)
            return (struct rt_segment_time){ own->tsc,
                                             next[1].exists ? next[1].tsc : ceiling_above(stretch, *own) };
    }
    ceiling = RT_MAX(ceiling, floor);
    uint64_t estimate =
        previous->exists ? time_at_end(around, OWN - 1) : estimate_backwards(around, floor, ceiling);
    return (struct rt_segment_time){ RT_MIN(estimate, ceiling), ceiling, true };
}

struct rt_segment_time rt_segment_time(const struct retread_recording *recording, size_t stretch,
                                       struct rt_timed_psb previous, struct rt_timed_psb own,
                                       struct rt_timed_psb next)
{
    const struct rt_stretch *in = &recording->stretches.items[stretch];
    uint64_t floor = previous.exists ? previous.tsc : floor_below(in, next);
    uint64_t ceiling = next.exists ? next.tsc : ceiling_above(in, previous);

    if (RT_LIKELY(floor <= own.tsc && own.tsc <= ceiling))
        return (struct rt_segment_time){ own.tsc, ceiling };
    struct neighbours around = { recording, stretch, { [OWN - 1] = previous, own, next } };
    return repair_time(&around, floor, ceiling);
}

struct rt_segment_time rt_segment_time_at(const struct retread_recording *recording, size_t stretch,
                                          struct rt_timed_psb own)
{
    return rt_segment_time(recording, stretch, rt_timed_psb_previous(recording, stretch, own.offset), own,
                           rt_timed_psb_next(recording, stretch, own.offset + 1));
}
