#include "flow/code/fetch.h"

static struct rt_place fail(struct rt_fetcher *fetcher, enum retread_gap_cause cause, uint64_t address,
                            struct retread_binary *binary)
{
    fetcher->failure = (struct rt_fetch_failure){ cause, address, binary };
    return (struct rt_place){ 0 };
}

/* Copies from one region, or from the source's other memory. Records the failure if there is nothing. */
static size_t gather(struct rt_fetcher *fetcher, uint64_t view, uint64_t address, uint8_t *bytes, size_t size)
{
    struct rt_code_source *source = fetcher->source;
    struct retread_binary *lacking = NULL;
    const struct rt_region *region = source->find(source, view, address, &lacking);

    if (region) {
        uint64_t within = address - region->start;
        size = RT_MIN(size, region->size - within);
        memcpy(bytes, region->unit->bytes + within, size);
    } else {
        size = source->read ? source->read(source, address, bytes, size) : 0;
    }
    if (!size)
        fail(fetcher, lacking ? RETREAD_GAP_NO_CODE : RETREAD_GAP_NO_MAPPING, address, lacking);
    return size;
}

/* Reads no further than the instruction needs. Returns its length, or 0. */
static size_t gather_instruction(struct rt_fetcher *fetcher, uint64_t view, enum retread_mode mode,
                                 uint64_t address, uint8_t bytes[static RT_X86_LOOKAHEAD])
{
    struct rt_x86_instruction instruction;
    size_t size = 0;
    bool valid;

    memset(bytes, 0, RT_X86_LOOKAHEAD);
    do {
        size_t more =
            gather(fetcher, view, address + size, bytes + size, RETREAD_INSTRUCTION_MAX_SIZE - size);
        if (!more)
            return 0;
        size += more;
        valid = rt_x86_decode(bytes, mode, &instruction);
    } while (instruction.length > size && size < RETREAD_INSTRUCTION_MAX_SIZE);
    if (!valid)
        fail(fetcher, RETREAD_GAP_BAD_INSTRUCTION, address, NULL);
    return valid ? instruction.length : 0;
}

/* An instruction that no one region holds. */
static struct rt_place fetch_alone(struct rt_fetcher *fetcher, uint64_t view, enum retread_mode mode,
                                   uint64_t address, const struct rt_region *region)
{
    __auto_type alone = &fetcher->uncached;
    size_t length = gather_instruction(fetcher, view, mode, address, alone->bytes);

    if (!length)
        return (struct rt_place){ 0 };
    if (region)
        return (struct rt_place){ rt_code_straddle(&fetcher->writer, region->unit, address - region->bias,
                                                   mode, alone->bytes, length),
                                  region };
    alone->unit = (struct rt_unit){ .bytes = alone->bytes, .first = address, .size = length };
    alone->region = (struct rt_region){ .start = address, .size = length, .unit = &alone->unit };
    rt_code_decode(&alone->block, &alone->unit, address, mode);
    alone->block.shown.reserved |= RT_BLOCK_STRADDLES; /* so that it is never linked */
    return (struct rt_place){ &alone->block, &alone->region };
}

struct rt_place rt_fetch_anew(struct rt_fetcher *fetcher, uint64_t view, enum retread_mode mode,
                              uint64_t address)
{
    struct retread_binary *lacking = NULL;
    struct rt_place place = { .region = fetcher->source->find(fetcher->source, view, address, &lacking) };

    if (!place.region && !fetcher->source->read)
        return fail(fetcher, lacking ? RETREAD_GAP_NO_CODE : RETREAD_GAP_NO_MAPPING, address, lacking);
    if (place.region)
        place.block = rt_code_find(&fetcher->writer, place.region->unit, address - place.region->bias, mode);
    if (!place.block)
        return fetcher->writer.out_of_memory ? place
                                             : fetch_alone(fetcher, view, mode, address, place.region);
    *rt_fetch_slot(fetcher, address) = (struct rt_fetched){ address, view, place };
    return place;
}
