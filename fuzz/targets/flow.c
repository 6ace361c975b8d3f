/* Code and its trace, as in flow_input.h. The fast paths must agree with the stepper. */
#include "fuzz.h"

#include "flow/agreement.h"
#include "flow_input.h"

static void add_module(struct retread_image *image, const uint8_t *code, size_t size, uint64_t address,
                       uint64_t time)
{
    /* A little of the mapping has no code. */
    struct retread_mapping mapping = { address, address + size + 16 };
    struct retread_section *section;

    if (!size)
        return;
    MUST(retread_section_open_memory(code, size, NULL, "module", &section, &error));
    MUST(retread_image_add_binary(image, "module", section, &mapping.binary, &error));
    retread_section_release(section);
    WORKS(retread_image_map(image, RETREAD_ALL_PROCESSES, time, &mapping, &error));
}

static struct retread_processor processor_of(const struct flow_header *header)
{
    uint64_t start = header->modules[0].address;
    return (struct retread_processor){
        sizeof(struct retread_processor),
        .errata = header->errata,
        .tsc_ctc_numerator = header->tsc_per_ctc,
        .tsc_ctc_denominator = 1,
        .mtc_period = header->mtc_period,
        .nominal_ratio = header->nominal_ratio,
        .filters = { { start, start + header->filter_size } },
        .filter_count = header->filter_size != 0,
    };
}

void fuzz_one(const uint8_t *bytes, size_t size)
{
    struct flow_input input = flow_input_of(bytes, size);
    struct retread_processor processor = processor_of(&input.header);
    struct retread_recording_options options = { sizeof options, .processor = &processor };
    struct retread_recording *recording;
    uint64_t time = 0;

    MUST(retread_recording_open_memory(input.trace, input.trace_size, &options, &recording, &error));
    for (size_t i = 0; i < FLOW_MODULES; i++) {
        time = RT_MAX(time, input.header.modules[i].time);
        add_module(retread_recording_image(recording), input.code[i], input.header.modules[i].size,
                   input.header.modules[i].address, time);
    }
    struct decoded decoded = decode_every_way(recording, 1);
    RT_RELEASE(&decoded.addresses);

    const struct retread_image *image = retread_recording_image(recording);
    struct retread_bitmap_run run = { sizeof run, input.trace, input.trace_size,
                                      retread_image_view(image, RETREAD_ALL_PROCESSES, 0).id };
    assert_bitmaps_agree(image, NULL, run);
    retread_recording_close(recording);
}
