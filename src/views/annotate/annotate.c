/* Gives the chosen instructions their text, their places and their targets. */
#include "views/annotate/annotate.h"

#include "base/error.h"
#include "base/search.h"
#include "image/binary.h"

enum { LONGEST_INSTRUCTION_TEXT = 256 };

struct indirect_edge {
    uintptr_t binary; /* of the branch */
    uint64_t offset;
    struct retread_binary *to_binary;
    uint64_t to_offset, runs;
};

struct builder {
    struct retread_annotation *annotation;
    enum retread_syntax syntax;
    const char *inlined_name;
    struct rt_instructions chosen;
    RT_ARRAY(struct indirect_edge) edges;
};

static int compare_edges(const void *left, const void *right)
{
    const struct indirect_edge *a = left, *b = right;
    return RT_ORDER(a->binary, b->binary)
        ?: RT_ORDER(a->offset, b->offset)
        ?: RT_ORDER((uintptr_t)a->to_binary, (uintptr_t)b->to_binary)
        ?: RT_ORDER(a->to_offset, b->to_offset);
}

static int compare_sources(const struct indirect_edge *a, const struct indirect_edge *b)
{
    return RT_ORDER(a->binary, b->binary) ?: RT_ORDER(a->offset, b->offset);
}

static bool gather_edges(struct builder *builder, const struct retread_counts *counts)
{
    if (!RT_RESERVE(&builder->edges, counts->edge_count))
        return false;
    for (size_t i = 0; i < counts->edge_count; i++) {
        const struct retread_edge_count *edge = &counts->edges[i];
        builder->edges.items[builder->edges.count++] = (struct indirect_edge){
            (uintptr_t)rt_binary_original(retread_block_binary(edge->from)),
            rt_last_instruction(edge->from),
            rt_binary_original(edge->binary),
            edge->offset,
            edge->runs,
        };
    }
    RT_SORT(&builder->edges, compare_edges);
    return true;
}

static int compare_targets(const void *left, const void *right)
{
    const struct retread_annotated_target *a = left, *b = right;
    return RT_ORDER(b->runs, a->runs)
        ?: strcmp(a->place.module ?: "", b->place.module ?: "")
        ?: RT_ORDER(a->place.address, b->place.address);
}

static bool add_indirect_targets(struct builder *builder, const struct rt_counted_instruction *counted,
                                 struct retread_annotated_instruction *instruction)
{
    const struct indirect_edge key = { (uintptr_t)counted->binary, counted->offset };
    const struct indirect_edge *edges = builder->edges.items;
    size_t end = RT_COUNT_UP_TO_KEY(edges, builder->edges.count, &key, compare_sources), first = end,
           count = 0;

    while (first && !compare_sources(&edges[first - 1], &key))
        first--;
    if (first == end || !counted->runs)
        return true;

    struct retread_annotated_target *targets =
        rt_arena_alloc(&builder->annotation->arena, (end - first) * sizeof *targets);
    if (!targets)
        return false;
    for (size_t i = first; i < end; i++) {
        if ((i == first || compare_edges(&edges[i - 1], &edges[i])) &&
            !rt_place_find(&builder->annotation->places, edges[i].to_binary, edges[i].to_offset,
                           &targets[count++].place))
            return false;
        targets[count - 1].runs += edges[i].runs;
    }
    qsort(targets, count, sizeof *targets, compare_targets);
    instruction->targets = targets;
    instruction->target_count = count;
    return true;
}

static bool add_direct_target(struct builder *builder, const struct rt_counted_instruction *counted,
                              struct retread_annotated_instruction *instruction)
{
    struct retread_annotated_target *target = rt_arena_alloc(&builder->annotation->arena, sizeof *target);
    uint64_t distance = (int64_t)counted->length + counted->displacement, offset;

    if (!target)
        return false;
    /* The target may lie in another segment, where offsets and addresses differ by another amount. */
    if (!retread_binary_offset(counted->binary, instruction->place.address + distance, &offset))
        offset = counted->offset + distance;
    target->runs = counted->branch == RETREAD_BRANCH_CONDITIONAL ? counted->taken : counted->runs;
    instruction->targets = target;
    instruction->target_count = 1;
    return rt_place_find(&builder->annotation->places, counted->binary, offset, &target->place);
}

static bool describe(struct builder *builder, const struct rt_counted_instruction *counted,
                     struct retread_annotated_instruction *instruction)
{
    char text[LONGEST_INSTRUCTION_TEXT] = "";

    *instruction = (struct retread_annotated_instruction){
        .runs = counted->runs, .taken = counted->taken, .length = counted->length, .branch = counted->branch
    };
    if (!rt_place_find(&builder->annotation->places, counted->binary, counted->offset, &instruction->place))
        return false;
    retread_disassemble(counted->bytes, counted->length, instruction->place.address, counted->mode,
                        builder->syntax, text, sizeof text, NULL);
    if (!(instruction->text = rt_arena_text(&builder->annotation->arena, text, strlen(text))))
        return false;
    switch (counted->branch) {
    case RETREAD_BRANCH_JUMP:
    case RETREAD_BRANCH_CALL:
    case RETREAD_BRANCH_CONDITIONAL: return add_direct_target(builder, counted, instruction);
    case RETREAD_BRANCH_INDIRECT_JUMP:
    case RETREAD_BRANCH_INDIRECT_CALL: return add_indirect_targets(builder, counted, instruction);
    default: return true;
    }
}

static bool add_function(struct builder *builder, const struct rt_counted_instruction *counted, size_t count)
{
    struct retread_annotated_instruction *instructions =
        rt_arena_alloc(&builder->annotation->arena, count * sizeof *instructions);
    struct retread_annotated_function function = { .instructions = instructions, .instruction_count = count };

    for (size_t i = 0; i < count; i++) {
        if (!instructions || !describe(builder, &counted[i], &instructions[i]))
            return false;
        function.self += counted[i].runs;
    }
    function.name = builder->inlined_name ?: instructions->place.function;
    function.inlined_in = builder->inlined_name ? instructions->place.function : NULL;
    function.module = instructions->place.module;
    return rt_annotate_lines(builder->annotation, &function) &&
           RT_PUSH(&builder->annotation->functions, function);
}

static int compare_functions(const void *left, const void *right)
{
    const struct retread_annotated_function *a = left, *b = right;
    return RT_ORDER(b->self, a->self)
        ?: strcmp(a->module, b->module)
        ?: RT_ORDER(a->instructions->place.address, b->instructions->place.address);
}

static enum retread_status build(struct builder *builder, const struct retread_counts *counts,
                                 const struct retread_annotation_options *options,
                                 struct retread_error *error)
{
    RT_TRY(rt_choose_instructions(builder->annotation, counts, options, &builder->chosen,
                                  &builder->inlined_name, error));
    if (!gather_edges(builder, counts))
        return rt_fail_memory(error);

    const struct rt_counted_instruction *chosen = builder->chosen.all.items;
    for (size_t first = 0, last = 0; first < builder->chosen.all.count; first = last) {
        while (last < builder->chosen.all.count && chosen[last].function == chosen[first].function)
            last++;
        if (!add_function(builder, &chosen[first], last - first))
            return rt_fail_memory(error);
    }
    RT_SORT(&builder->annotation->functions, compare_functions);
    return RETREAD_OK;
}

enum retread_status retread_annotation_create(const struct retread_recording *recording,
                                              const struct retread_counts *counts,
                                              const struct retread_annotation_options *options,
                                              struct retread_annotation **annotation,
                                              struct retread_error *error)
{
    struct retread_annotation_options ours;

    RT_REQUIRE(recording && counts && options && annotation, error);
    *annotation = NULL;
    RT_TRY(rt_copy_options(&ours, sizeof ours, options, error));
    RT_REQUIRE(ours.function && ours.syntax <= RETREAD_SYNTAX_ATT, error);
    RT_REQUIRE(counts->block_count || !counts->instructions, error);

    struct builder builder = { calloc(1, sizeof *builder.annotation), ours.syntax };
    if (!builder.annotation)
        return rt_fail_memory(error);
    builder.annotation->total = counts->instructions;
    builder.annotation->places.sources.folder = ours.source_folder;

    enum retread_status status = build(&builder, counts, &ours, error);
    status = retread_image_check(retread_recording_image(recording), error) ?: status;
    RT_RELEASE(&builder.chosen.all);
    RT_RELEASE(&builder.edges);
    if (status == RETREAD_OK)
        *annotation = builder.annotation;
    else
        retread_annotation_destroy(builder.annotation);
    return status;
}

void retread_annotation_destroy(struct retread_annotation *annotation)
{
    if (!annotation)
        return;
    RT_RELEASE(&annotation->functions);
    rt_places_release(&annotation->places);
    rt_arena_release(&annotation->arena);
    free(annotation);
}

const struct retread_annotated_function *
retread_annotation_function(const struct retread_annotation *annotation, size_t index)
{
    return annotation && index < annotation->functions.count ? &annotation->functions.items[index] : NULL;
}
