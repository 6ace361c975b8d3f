/* Each list is in order of offset, and holds the distance from the item before. */
#include "shard/results.h"
#include "views/coverage/coverage.h"

/* Readers add a block's size to an offset. */
static const uint64_t LARGEST_OFFSET = UINT64_MAX - UINT16_MAX;

static void encode_offset(struct rt_encoder *encoder, uint64_t offset, uint64_t *last)
{
    rt_encode(encoder, offset - *last);
    *last = offset;
}

static uint64_t decode_offset(struct rt_decoder *decoder, uint64_t *last)
{
    return *last += rt_decode_up_to(decoder, LARGEST_OFFSET - *last);
}

static const char *keep(struct rt_decoder *decoder, struct retread_coverage *coverage, const char *text)
{
    const char *kept = text ? rt_coverage_text(coverage, text) : NULL;
    rt_decoder_has(decoder, kept || !text);
    return kept;
}

static void encode_place(struct rt_encoder *encoder, const struct rt_source_place *place, uint64_t *last)
{
    encode_offset(encoder, place->offset, last);
    rt_encode_text(encoder, place->file);
    rt_encode(encoder, place->line);
}

static struct rt_source_place decode_place(struct rt_decoder *decoder, struct retread_coverage *coverage,
                                           uint64_t *last)
{
    struct rt_source_place place = { decode_offset(decoder, last) };

    place.file = keep(decoder, coverage, rt_decode_text_or_null(decoder));
    place.line = rt_decode_up_to(decoder, UINT32_MAX);
    return place;
}

static void encode_outline(struct rt_encoder *encoder, const struct rt_outline *outline)
{
    uint64_t last_part = 0, last_statement = 0, last_conditional = 0;

    rt_encode_text(encoder, outline->path);
    rt_encode(encoder, outline->parts.count);
    RT_EACH (part, &outline->parts) {
        encode_place(encoder, &part->start, &last_part);
        rt_encode(encoder, part->size);
        last_part += part->size;
        rt_encode_text(encoder, part->linker_name);
        rt_encode(encoder, part->owner);
        rt_encode_text(encoder, part->qualifier);
        rt_encode_text(encoder, part->folded_names);
        rt_encode(encoder, part->is_entry);
    }
    rt_encode(encoder, outline->statements.count);
    RT_EACH (place, &outline->statements)
        encode_place(encoder, place, &last_statement);
    rt_encode(encoder, outline->conditionals.count);
    RT_EACH (place, &outline->conditionals)
        encode_place(encoder, place, &last_conditional);
}

static void decode_outline(struct rt_decoder *decoder, struct retread_coverage *coverage,
                           struct rt_outline *outline)
{
    uint64_t last_part = 0, last_statement = 0, last_conditional = 0;
    bool is_old = outline->joins_namesakes = decoder->version < 2;

    outline->path = keep(decoder, coverage, rt_decode_text_or_null(decoder));
    RT_DECODE_EACH (decoder) {
        struct rt_outlined_part part = { decode_place(decoder, coverage, &last_part) };
        part.size = decode_offset(decoder, &last_part) - part.start.offset;
        part.linker_name = keep(decoder, coverage, rt_decode_text(decoder));
        part.owner = rt_decode_up_to(decoder, UINT32_MAX);
        part.qualifier = keep(decoder, coverage, is_old ? "" : rt_decode_text(decoder));
        part.folded_names = keep(decoder, coverage, is_old ? "" : rt_decode_text(decoder));
        part.is_entry = is_old ? part.owner == outline->parts.count : rt_decode_up_to(decoder, 1);
        rt_decoder_has(decoder, RT_PUSH(&outline->parts, part));
    }
    RT_EACH (part, &outline->parts)
        rt_decoder_expect(decoder,
                          part->owner < outline->parts.count &&
                              outline->parts.items[part->owner].owner == part->owner,
                          "a part belongs to no function");
    RT_DECODE_EACH (decoder)
        rt_decoder_has(decoder,
                       RT_PUSH(&outline->statements, decode_place(decoder, coverage, &last_statement)));
    RT_DECODE_EACH (decoder)
        rt_decoder_has(decoder,
                       RT_PUSH(&outline->conditionals, decode_place(decoder, coverage, &last_conditional)));
}

static void encode_segments(struct rt_encoder *encoder, const struct rt_covered_module *module)
{
    rt_encode(encoder, module->segments.count);
    RT_EACH (segment, &module->segments) {
        rt_encode(encoder, segment->address);
        rt_encode(encoder, segment->offset);
        rt_encode(encoder, segment->size);
        rt_encode(encoder, segment->executable);
    }
}

static void decode_segments(struct rt_decoder *decoder, struct rt_covered_module *module)
{
    RT_DECODE_EACH (decoder) {
        struct rt_segment segment = { rt_decode(decoder) };
        segment.offset = rt_decode(decoder);
        segment.size = rt_decode(decoder);
        segment.executable = rt_decode_up_to(decoder, 1);
        rt_decoder_has(decoder, RT_PUSH(&module->segments, segment));
    }
}

/* `numbers` gives each module's place, from 1. */
static void encode_counts(struct rt_encoder *encoder, const struct rt_covered_module *module,
                          const struct rt_map *numbers)
{
    uint64_t last_block = 0, last_branch = 0, last_target = 0;

    rt_encode(encoder, module->blocks.count);
    RT_EACH (block, &module->blocks) {
        encode_offset(encoder, block->offset, &last_block);
        rt_encode(encoder, block->size);
        rt_encode(encoder, block->runs);
    }
    rt_encode(encoder, module->branches.count);
    RT_EACH (branch, &module->branches) {
        encode_offset(encoder, branch->offset, &last_branch);
        rt_encode(encoder, branch->kind);
        rt_encode(encoder, branch->length);
        rt_encode(encoder, rt_zigzag(branch->displacement));
        rt_encode(encoder, branch->runs);
        rt_encode(encoder, branch->taken);
    }
    rt_encode(encoder, module->targets.count);
    RT_EACH (target, &module->targets) {
        encode_offset(encoder, target->offset, &last_target);
        rt_encode(encoder, target->kind);
        rt_encode(encoder, target->module ? *rt_map_find(numbers, (uintptr_t)target->module) : 0);
        rt_encode(encoder, target->to);
        rt_encode(encoder, target->runs);
    }
}

static void decode_counts(struct rt_decoder *decoder, const struct retread_coverage *coverage,
                          struct rt_covered_module *module)
{
    uint64_t last_block = 0, last_branch = 0, last_target = 0;

    RT_DECODE_EACH (decoder) {
        struct rt_covered_block block = { decode_offset(decoder, &last_block) };
        block.size = rt_decode_up_to(decoder, UINT8_MAX);
        block.runs = rt_decode(decoder);
        rt_decoder_has(decoder, RT_PUSH(&module->blocks, block));
    }
    RT_DECODE_EACH (decoder) {
        struct rt_covered_branch branch = { decode_offset(decoder, &last_branch) };
        branch.kind = rt_decode_up_to(decoder, RETREAD_BRANCH_FAR_RETURN);
        branch.length = rt_decode_up_to(decoder, UINT8_MAX);
        branch.displacement = (int32_t)rt_unzigzag(rt_decode_up_to(decoder, UINT32_MAX));
        branch.runs = rt_decode(decoder);
        branch.taken = rt_decode_up_to(decoder, branch.runs);
        rt_decoder_has(decoder, RT_PUSH(&module->branches, branch));
    }
    RT_DECODE_EACH (decoder) {
        struct rt_covered_target target = { decode_offset(decoder, &last_target) };
        target.kind = rt_decode_up_to(decoder, RETREAD_BRANCH_FAR_RETURN);
        size_t number = rt_decode_up_to(decoder, coverage->modules.count);
        target.module = number ? coverage->modules.items[number - 1] : NULL;
        target.to = rt_decode(decoder);
        target.runs = rt_decode(decoder);
        rt_decoder_has(decoder, RT_PUSH(&module->targets, target));
    }
}

void rt_coverage_encode(struct rt_encoder *encoder, const struct retread_coverage *coverage)
{
    __attribute__((cleanup(rt_map_release))) struct rt_map numbers = { 0 };

    rt_encode(encoder, coverage->detail);
    rt_encode(encoder, coverage->is_excerpt);
    rt_encode(encoder, coverage->wanted.count);
    RT_EACH (wanted, &coverage->wanted) {
        rt_encode_text(encoder, wanted->name);
        rt_encode(encoder, wanted->ran);
    }

    rt_encode(encoder, coverage->modules.count);
    RT_EACH (module, &coverage->modules) {
        uint64_t *number = rt_map_insert(&numbers, (uintptr_t)*module);
        if (!number) {
            encoder->out_of_memory = true;
            return;
        }
        *number = numbers.count;
        rt_encode_text(encoder, (*module)->path);
        rt_encode_text(encoder, (*module)->build_id);
        rt_encode(encoder, (*module)->checksum);
    }
    RT_EACH (module, &coverage->modules) {
        encode_segments(encoder, *module);
        encode_counts(encoder, *module, &numbers);
        encode_outline(encoder, &(*module)->outline);
    }
}

static void decode_modules(struct rt_decoder *decoder, struct retread_coverage *coverage)
{
    RT_DECODE_EACH (decoder) {
        struct rt_covered_module like = { rt_decode_text(decoder) };
        size_t known = coverage->modules.count;
        like.build_id = rt_decode_text(decoder);
        like.checksum = rt_decode_up_to(decoder, UINT32_MAX);
        rt_decoder_has(decoder, rt_coverage_module(coverage, &like));
        rt_decoder_expect(decoder, coverage->modules.count > known, "a module is there twice");
    }
    RT_EACH (module, &coverage->modules) {
        decode_segments(decoder, *module);
        decode_counts(decoder, coverage, *module);
        decode_outline(decoder, coverage, &(*module)->outline);
    }
}

struct retread_coverage *rt_coverage_decode(struct rt_decoder *decoder)
{
    struct retread_coverage_options options = { sizeof options,
                                                rt_decode_up_to(decoder, RETREAD_COVERAGE_CODE) };
    struct retread_coverage *coverage;

    if (!rt_decoder_has(decoder, retread_coverage_create(&options, &coverage, NULL) == RETREAD_OK))
        return coverage;
    coverage->is_excerpt = decoder->version >= 2 && rt_decode_up_to(decoder, 1);
    RT_DECODE_EACH (decoder) {
        struct rt_wanted_module wanted = { keep(decoder, coverage, rt_decode_text(decoder)) };
        wanted.ran = rt_decode_up_to(decoder, 1);
        rt_decoder_has(decoder, RT_PUSH(&coverage->wanted, wanted));
    }
    decode_modules(decoder, coverage);
    rt_coverage_sort(coverage);
    return coverage;
}
