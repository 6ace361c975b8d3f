/* An input of the flow target, through the packet, query, instruction and block decoders of libipt's
 * stand-in. */
#include "fuzz.h"

#include "flow_input.h"

#include <intel-pt.h>

/* Its interface lets a loop that needs no trace run for ever. */
enum { MOST_CALLS = 3000 };

static int read_code(uint8_t *buffer, size_t size, const struct pt_asid *asid, uint64_t address,
                     void *context)
{
    const struct flow_input *input = context;
    (void)asid;

    for (size_t i = 0; i < FLOW_MODULES; i++) {
        uint64_t offset = address - input->header.modules[i].address;
        if (offset < input->header.modules[i].size) {
            size = RT_MIN(size, input->header.modules[i].size - offset);
            memcpy(buffer, input->code[i] + offset, size);
            return (int)size;
        }
    }
    return -pte_nomap;
}

static void decode_packets(const struct pt_config *config)
{
    struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(config);
    struct pt_packet packet;
    uint64_t offset, end;

    while (pt_pkt_sync_forward(decoder) >= 0) {
        for (int size; !pt_pkt_get_offset(decoder, &offset) &&
                       (size = pt_pkt_next(decoder, &packet, sizeof packet)) >= 0;)
            REQUIRE(!pt_pkt_get_offset(decoder, &end) && end == offset + size &&
                    config->begin + end <= config->end);
    }
    pt_pkt_free_decoder(decoder);
}

static int next_query(struct pt_query_decoder *decoder)
{
    uint64_t address;
    int taken, status = pt_qry_cond_branch(decoder, &taken);
    return status == -pte_bad_query ? pt_qry_indirect_branch(decoder, &address) : status;
}

static int next_instruction(struct pt_insn_decoder *decoder)
{
    struct pt_insn instruction = { 0 };
    int status = pt_insn_next(decoder, &instruction, sizeof instruction);
    REQUIRE(status < 0 || (instruction.size && instruction.size <= pt_max_insn_size));
    return status;
}

static int next_block(struct pt_block_decoder *decoder)
{
    struct pt_block block;
    return pt_blk_next(decoder, &block, sizeof block);
}

/* Goes on at the next PSB after an error. */
#define DRAIN(prefix, next, decoder, ...)                                                                    \
    do {                                                                                                     \
        struct pt_event event;                                                                               \
        for (int calls = 0, status = -pte_nosync; calls < MOST_CALLS && status != -pte_eos; calls++) {       \
            REQUIRE(status != -pte_internal && status != -pte_nomem);                                        \
            status = status < 0                   ? prefix##_sync_forward(decoder, ##__VA_ARGS__)            \
                     : status & pts_event_pending ? prefix##_event(decoder, &event, sizeof event)            \
                                                  : next(decoder);                                           \
        }                                                                                                    \
        prefix##_free_decoder(decoder);                                                                      \
    } while (0)

static struct pt_config configure(const struct flow_input *input)
{
    const struct flow_header *header = &input->header;
    struct pt_config config = { sizeof config, (uint8_t *)input->trace,
                                (uint8_t *)input->trace + input->trace_size };

    memcpy(&config.errata, &header->errata, sizeof header->errata);
    config.cpuid_0x15_eax = 1;
    config.cpuid_0x15_ebx = header->tsc_per_ctc;
    config.mtc_freq = header->mtc_period;
    config.nom_freq = header->nominal_ratio;
    config.addr_filter.config.ctl.addr0_cfg = header->filter_size != 0;
    config.addr_filter.addr0_a = header->modules[0].address;
    config.addr_filter.addr0_b = header->modules[0].address + header->filter_size;
    return config;
}

void fuzz_one(const uint8_t *bytes, size_t size)
{
    struct flow_input input = flow_input_of(bytes, size);
    struct pt_config config = configure(&input);
    struct pt_query_decoder *queries = pt_qry_alloc_decoder(&config);
    uint64_t address;

    if (!queries)
        return;
    DRAIN(pt_qry, next_query, queries, &address);
    decode_packets(&config);

    config.flags.variant.insn.enable_tick_events = size % 2;
    struct pt_insn_decoder *instructions = pt_insn_alloc_decoder(&config);
    REQUIRE(!pt_image_set_callback(pt_insn_get_image(instructions), read_code, &input));
    DRAIN(pt_insn, next_instruction, instructions);

    config.flags.variant.block.enable_tick_events = size / 2 % 2;
    struct pt_block_decoder *blocks = pt_blk_alloc_decoder(&config);
    REQUIRE(!pt_image_set_callback(pt_blk_get_image(blocks), read_code, &input));
    DRAIN(pt_blk, next_block, blocks);
}
