/* Making a profile for optimizers, keeping its counts in order, and adding another to it. */
#include "views/pgo/pgo.h"

#include "base/error.h"
#include "base/search.h"

const char *rt_pgo_text(struct retread_pgo *pgo, const char *text)
{
    return rt_intern_text(&pgo->texts, text, strlen(text));
}

enum retread_status retread_pgo_create(const struct retread_pgo_options *options, struct retread_pgo **pgo,
                                       struct retread_error *error)
{
    struct retread_pgo_options ours;

    RT_REQUIRE(pgo, error);
    *pgo = NULL;
    RT_TRY(rt_copy_options(&ours, sizeof ours, options, error));
    *pgo = calloc(1, sizeof **pgo);
    if (*pgo && ours.module && !((*pgo)->wanted = rt_pgo_text(*pgo, ours.module)))
        retread_pgo_destroy(RT_TAKE(*pgo));
    return *pgo ? RETREAD_OK : rt_fail_memory(error);
}

void retread_pgo_destroy(struct retread_pgo *pgo)
{
    if (!pgo)
        return;
    rt_interner_release(&pgo->texts);
    rt_interner_release(&pgo->scopes);
    RT_RELEASE(&pgo->instructions);
    RT_RELEASE(&pgo->edges);
    free(pgo);
}

uint32_t rt_pgo_add_scope(struct retread_pgo *pgo, struct rt_pgo_scope like)
{
    uint32_t index;

    like.name = rt_pgo_text(pgo, like.name);
    like.depth = like.caller ? rt_pgo_scope(pgo, like.caller)->depth + 1 : 0;
    like.entry = like.caller ? rt_pgo_scope(pgo, like.caller)->entry : like.entry;
    return like.name && rt_intern(&pgo->scopes, &like, sizeof like, &index) ? index + 1 : 0;
}

enum retread_status rt_pgo_set_module(struct retread_pgo *pgo, const char *path, const char *build_id,
                                      struct retread_error *error)
{
    if (pgo->path && (strcmp(pgo->build_id, build_id) != 0 || (!*build_id && strcmp(pgo->path, path) != 0)))
        return rt_fail(
            error, RETREAD_ERR_MISMATCH,
            "a profile for an optimizer is of one file, but code ran in %s (build id '%s') and in %s "
            "(build id '%s'); record one build, and give --module its whole path",
            pgo->path, pgo->build_id, path, build_id);
    /* Of the paths of one file's copies, the same one wins in any order. */
    if (!pgo->path || strcmp(path, pgo->path) < 0)
        pgo->path = rt_pgo_text(pgo, path);
    pgo->build_id = rt_pgo_text(pgo, build_id);
    return pgo->path && pgo->build_id ? RETREAD_OK : rt_fail_memory(error);
}

static int compare_instructions(const void *left, const void *right)
{
    const struct rt_pgo_instruction *a = left, *b = right;
    return RT_ORDER(a->address, b->address) ?: RT_ORDER(a->length, b->length) ?: RT_ORDER(a->branch, b->branch);
}

static int compare_edges(const void *left, const void *right)
{
    const struct rt_pgo_edge *a = left, *b = right;
    return RT_ORDER(a->from, b->from) ?: RT_ORDER(a->to, b->to);
}

void rt_pgo_settle(struct retread_pgo *pgo)
{
    struct rt_pgo_instruction *instructions = pgo->instructions.items;
    struct rt_pgo_edge *edges = pgo->edges.items;
    size_t kept = 0;

    RT_SORT(&pgo->instructions, compare_instructions);
    RT_EACH (instruction, &pgo->instructions) {
        if (kept && !compare_instructions(&instructions[kept - 1], instruction)) {
            instructions[kept - 1].runs += instruction->runs;
            instructions[kept - 1].taken += instruction->taken;
        } else {
            instructions[kept++] = *instruction;
        }
    }
    pgo->instructions.count = kept;

    kept = 0;
    RT_SORT(&pgo->edges, compare_edges);
    RT_EACH (edge, &pgo->edges)
        if (kept && !compare_edges(&edges[kept - 1], edge))
            edges[kept - 1].runs += edge->runs;
        else
            edges[kept++] = *edge;
    pgo->edges.count = kept;
}

const struct rt_pgo_instruction *rt_pgo_instruction_at(const struct retread_pgo *pgo, uint64_t address)
{
    const struct rt_pgo_instruction *all = pgo->instructions.items;
    size_t count = RT_COUNT_UP_TO(all, pgo->instructions.count, address, address);

    return count && all[count - 1].address == address ? &all[count - 1] : NULL;
}

static bool append(struct retread_pgo *pgo, const struct retread_pgo *other)
{
    RT_AUTO_FREE uint32_t *scopes = calloc(other->scopes.keys.count + 1, sizeof *scopes);

    if (!scopes || !RT_RESERVE(&pgo->instructions, pgo->instructions.count + other->instructions.count) ||
        !RT_RESERVE(&pgo->edges, pgo->edges.count + other->edges.count))
        return false;
    for (uint32_t id = 1; id <= other->scopes.keys.count; id++) {
        struct rt_pgo_scope scope = *rt_pgo_scope(other, id);
        scope.caller = scopes[scope.caller];
        if (!(scopes[id] = rt_pgo_add_scope(pgo, scope)))
            return false;
    }
    RT_EACH (instruction, &other->instructions) {
        pgo->instructions.items[pgo->instructions.count] = *instruction;
        pgo->instructions.items[pgo->instructions.count++].scope = scopes[instruction->scope];
    }
    RT_EACH (edge, &other->edges)
        pgo->edges.items[pgo->edges.count++] = *edge;
    return true;
}

enum retread_status retread_pgo_merge(struct retread_pgo *pgo, const struct retread_pgo *other,
                                      struct retread_error *error)
{
    RT_REQUIRE(pgo && other && pgo != other, error);
    if (!other->path)
        return RETREAD_OK;
    RT_TRY(rt_pgo_set_module(pgo, other->path, other->build_id, error));
    pgo->base = other->base;
    pgo->gcc_version = other->gcc_version;
    pgo->lacks_declarations |= other->lacks_declarations;
    if (!append(pgo, other))
        return rt_fail_memory(error);
    rt_pgo_settle(pgo);
    return RETREAD_OK;
}
