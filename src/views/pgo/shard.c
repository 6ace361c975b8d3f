#include "shard/results.h"
#include "views/pgo/pgo.h"

enum { ALL_FLAGS = RT_PGO_ENTRY | RT_PGO_STUB | RT_PGO_NO_LINE };

void rt_pgo_encode(struct rt_encoder *encoder, const struct retread_pgo *pgo)
{
    uint64_t address = 0;

    rt_encode_text(encoder, pgo->wanted);
    rt_encode_text(encoder, pgo->path);
    if (!pgo->path)
        return;
    rt_encode_text(encoder, pgo->build_id);
    rt_encode(encoder, pgo->base);
    rt_encode(encoder, pgo->gcc_version);
    rt_encode(encoder, pgo->lacks_declarations);

    rt_encode(encoder, pgo->scopes.keys.count);
    for (uint32_t id = 1; id <= pgo->scopes.keys.count; id++) {
        const struct rt_pgo_scope *scope = rt_pgo_scope(pgo, id);
        rt_encode_text(encoder, scope->name);
        rt_encode(encoder, scope->caller ? 0 : scope->entry);
        rt_encode(encoder, scope->caller);
        rt_encode(encoder, scope->line);
        rt_encode(encoder, scope->discriminator);
    }
    rt_encode(encoder, pgo->instructions.count);
    RT_EACH (item, &pgo->instructions) {
        const uint64_t fields[] = { item->address - address,
                                    item->runs,
                                    item->taken,
                                    rt_zigzag(item->displacement),
                                    item->scope,
                                    item->discriminator,
                                    item->line,
                                    item->length,
                                    item->branch,
                                    item->flags };
        for (size_t i = 0; i < RT_COUNT(fields); i++)
            rt_encode(encoder, fields[i]);
        address = item->address;
    }
    rt_encode(encoder, pgo->edges.count);
    RT_EACH (edge, &pgo->edges) {
        rt_encode(encoder, edge->from + 1);
        rt_encode(encoder, edge->to + 1);
        rt_encode(encoder, edge->runs);
    }
}

static void decode_scope(struct rt_decoder *decoder, struct retread_pgo *pgo)
{
    size_t known = pgo->scopes.keys.count;
    struct rt_pgo_scope scope = { rt_decode_text(decoder) };

    scope.entry = rt_decode(decoder);
    scope.caller = rt_decode_up_to(decoder, known);
    scope.line = rt_decode_up_to(decoder, RT_PGO_LARGEST_LINE);
    scope.discriminator = rt_decode_up_to(decoder, UINT32_MAX);

    uint32_t id = rt_decoding(decoder) ? rt_pgo_add_scope(pgo, scope) : 0;
    if (rt_decoding(decoder) && rt_decoder_has(decoder, id))
        rt_decoder_expect(decoder, id > known && rt_pgo_scope(pgo, id)->depth < RT_PGO_DEEPEST_INLINING,
                          "an inlined call is listed twice, or lies too deep");
}

static void decode_instruction(struct rt_decoder *decoder, struct retread_pgo *pgo, uint64_t *address)
{
    struct rt_pgo_instruction item = { *address += rt_decode(decoder) };

    item.runs = rt_decode(decoder);
    item.taken = rt_decode_up_to(decoder, item.runs);
    item.displacement = (int32_t)rt_unzigzag(rt_decode_up_to(decoder, UINT32_MAX));
    item.scope = rt_decode_up_to(decoder, pgo->scopes.keys.count);
    item.discriminator = rt_decode_up_to(decoder, UINT32_MAX);
    item.line = rt_decode_up_to(decoder, RT_PGO_LARGEST_LINE);
    item.length = rt_decode_up_to(decoder, RETREAD_INSTRUCTION_MAX_SIZE);
    item.branch = rt_decode_up_to(decoder, RETREAD_BRANCH_FAR_RETURN);
    item.flags = rt_decode_up_to(decoder, ALL_FLAGS);
    rt_decoder_has(decoder, RT_PUSH(&pgo->instructions, item));
}

struct retread_pgo *rt_pgo_decode(struct rt_decoder *decoder)
{
    struct retread_pgo_options options = { sizeof options, rt_decode_text_or_null(decoder) };
    const char *path = rt_decode_text_or_null(decoder);
    struct retread_pgo *pgo;
    uint64_t address = 0;

    if (!rt_decoder_has(decoder, !retread_pgo_create(&options, &pgo, NULL)) || !path)
        return pgo;
    rt_decoder_has(decoder, !rt_pgo_set_module(pgo, path, rt_decode_text(decoder), NULL));
    pgo->base = rt_decode(decoder);
    pgo->gcc_version = rt_decode_up_to(decoder, UINT32_MAX);
    pgo->lacks_declarations = rt_decode_up_to(decoder, 1);
    RT_DECODE_EACH (decoder)
        decode_scope(decoder, pgo);
    RT_DECODE_EACH (decoder)
        decode_instruction(decoder, pgo, &address);
    RT_DECODE_EACH (decoder) {
        struct rt_pgo_edge edge = { rt_decode(decoder) - 1 };
        edge.to = rt_decode(decoder) - 1;
        edge.runs = rt_decode(decoder);
        rt_decoder_has(decoder, RT_PUSH(&pgo->edges, edge));
    }
    rt_pgo_settle(pgo);
    return pgo;
}
