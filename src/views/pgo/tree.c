#include "views/pgo/tree.h"

#include <ctype.h>

enum { FIRST_GCC_WITH_DISCRIMINATORS = 13 };

/* All are 0 for a scope that is left out. */
struct scope_bodies {
    uint32_t own, function; /* indexes of bodies */
    uint32_t outermost_scope;
};

struct maker {
    struct rt_pgo_tree *tree;
    const struct retread_pgo *pgo;
    enum retread_pgo_format format;
    RT_ARRAY(struct scope_bodies) of_scope;
    struct rt_interner body_keys, line_keys, callee_keys;
    struct rt_map most_runs; /* by the copy of a function, and the line */
};

/* LLVM packs three numbers into a discriminator. Each is a 1 bit if it is 0, and else takes 7 or 14 bits. */
static uint32_t take_llvm_component(uint32_t *packed)
{
    uint32_t bits = *packed >> 1;
    bool is_zero = *packed & 1, is_long = bits & 0x20;

    *packed >>= is_zero ? 1 : is_long ? 14 : 7;
    return is_zero ? 0 : (is_long ? bits >> 1 & 0xfe0 : 0) | (bits & 0x1f);
}

/* *copies is how many iterations one run of the code stands for, since it was unrolled or vectorized. */
static struct rt_pgo_position position_of(const struct maker *maker, uint32_t line, uint32_t discriminator,
                                          uint32_t *copies)
{
    *copies = 1;
    if (maker->format == RETREAD_PGO_GCC)
        return (struct rt_pgo_position){ line, maker->pgo->gcc_version < FIRST_GCC_WITH_DISCRIMINATORS
                                                   ? 0
                                                   : (uint16_t)discriminator };
    uint32_t base = take_llvm_component(&discriminator);
    *copies = take_llvm_component(&discriminator) ?: 1;
    return (struct rt_pgo_position){ line, base };
}

/* LLVM's text cannot quote, and no compiler gives a function another name. */
static bool is_plain_name(const char *name)
{
    return *name && !isdigit((unsigned char)*name) && !strpbrk(name, " :#[!");
}

static bool add_bodies(struct maker *maker)
{
    __auto_type bodies = &maker->tree->bodies;

    if (!RT_EXTEND(bodies, 1) || !RT_EXTEND(&maker->of_scope, maker->pgo->scopes.keys.count + 1))
        return false;
    for (uint32_t id = 1; id < maker->of_scope.count; id++) {
        const struct rt_pgo_scope *scope = rt_pgo_scope(maker->pgo, id);
        const struct scope_bodies *caller = &maker->of_scope.items[scope->caller];
        uint32_t copies, index;
        struct rt_pgo_body body = { scope->name,
                                    position_of(maker, scope->line, scope->discriminator, &copies),
                                    caller->own };
        const uint64_t key[] = { (uintptr_t)body.name, body.call.line, body.call.discriminator, body.owner };
        if (!is_plain_name(scope->name) || (scope->caller && !caller->own))
            continue;
        if (!rt_intern(&maker->body_keys, key, sizeof key, &index) ||
            (++index == bodies->count && !RT_PUSH(bodies, body)))
            return false;
        maker->of_scope.items[id] =
            (struct scope_bodies){ index, caller->function ?: index, caller->outermost_scope ?: id };
    }
    return true;
}

static bool has_line(const struct maker *maker, const struct rt_pgo_instruction *instruction)
{
    return instruction && !(instruction->flags & RT_PGO_NO_LINE) &&
           maker->of_scope.items[instruction->scope].own;
}

static bool find_line(struct maker *maker, const struct rt_pgo_instruction *instruction, uint32_t *index,
                      uint32_t *copies)
{
    struct rt_pgo_line line = { position_of(maker, instruction->line, instruction->discriminator, copies),
                                .owner = maker->of_scope.items[instruction->scope].own };
    const uint32_t key[] = { line.position.line, line.position.discriminator, line.owner };

    return rt_intern(&maker->line_keys, key, sizeof key, index) &&
           (*index < maker->tree->lines.count || RT_PUSH(&maker->tree->lines, line));
}

/* A line ran as often as its most frequent instruction. The copies of a function, such as clones, add up. */
static bool add_runs(struct maker *maker, const struct rt_pgo_instruction *instruction)
{
    uint64_t copy = maker->of_scope.items[instruction->scope].outermost_scope;
    uint32_t index, copies;

    if (!find_line(maker, instruction, &index, &copies))
        return false;

    uint64_t *most = rt_map_insert(&maker->most_runs, copy << 32 | index), runs = instruction->runs * copies;
    if (most && runs > *most) {
        maker->tree->lines.items[index].runs += runs - *most;
        *most = runs;
    }
    return most;
}

static struct rt_pgo_body *function_of(const struct maker *maker,
                                       const struct rt_pgo_instruction *instruction)
{
    return &maker->tree->bodies.items[maker->of_scope.items[instruction->scope].function];
}

static bool add_transfer(struct maker *maker, const struct rt_pgo_instruction *source, uint64_t to,
                         uint64_t runs, bool is_indirect)
{
    const struct rt_pgo_instruction *target = source && runs ? rt_pgo_instruction_at(maker->pgo, to) : NULL;
    uint32_t line, copies, index;

    if (!target || !(target->flags & RT_PGO_ENTRY) || !maker->of_scope.items[target->scope].own)
        return true;

    struct rt_pgo_body *function = function_of(maker, target);
    bool is_call = source->branch == RETREAD_BRANCH_CALL || source->branch == RETREAD_BRANCH_INDIRECT_CALL;
    /* A loop may start at a function's first instruction, and its rounds are no calls. */
    if (!is_call && maker->of_scope.items[source->scope].outermost_scope ==
                        maker->of_scope.items[target->scope].outermost_scope) {
        function->entries -= RT_MIN(function->entries, runs);
        return true;
    }
    if (!has_line(maker, source) || (maker->format == RETREAD_PGO_GCC && !is_indirect))
        return true;
    if (!find_line(maker, source, &line, &copies) ||
        !rt_intern(&maker->callee_keys, (uintptr_t[]){ (uintptr_t)function->name, line },
                   2 * sizeof(uintptr_t), &index) ||
        (index == maker->tree->callees.count &&
         !RT_PUSH(&maker->tree->callees, (struct rt_pgo_callee){ function->name, .owner = line })))
        return false;
    maker->tree->callees.items[index].runs += runs;
    return true;
}

static bool add_counts(struct maker *maker)
{
    const struct retread_pgo *pgo = maker->pgo;
    bool fits = true;

    RT_EACH (instruction, &pgo->instructions) {
        if (instruction->flags & RT_PGO_ENTRY)
            function_of(maker, instruction)->entries += instruction->runs;
        fits = fits && (!has_line(maker, instruction) || add_runs(maker, instruction));
    }
    RT_EACH (instruction, &pgo->instructions)
        fits = fits &&
               add_transfer(maker, instruction, rt_pgo_target(instruction), rt_pgo_jumps(instruction), false);
    RT_EACH (edge, &pgo->edges)
        fits =
            fits && add_transfer(maker, rt_pgo_instruction_at(pgo, edge->from), edge->to, edge->runs, true);
    return fits;
}

static int compare_positions(struct rt_pgo_position a, struct rt_pgo_position b)
{
    return RT_ORDER(a.line, b.line) ?: RT_ORDER(a.discriminator, b.discriminator);
}

static int compare_callees(const void *left, const void *right)
{
    const struct rt_pgo_callee *a = left, *b = right;
    return RT_ORDER(a->owner, b->owner) ?: RT_ORDER(b->runs, a->runs) ?: strcmp(a->name, b->name);
}

static int compare_lines(const void *left, const void *right)
{
    const struct rt_pgo_line *a = *(struct rt_pgo_line *const *)left,
                             *b = *(struct rt_pgo_line *const *)right;
    return RT_ORDER(a->owner, b->owner) ?: compare_positions(a->position, b->position);
}

static int compare_bodies(const void *left, const void *right)
{
    const struct rt_pgo_body *a = *(struct rt_pgo_body *const *)left,
                             *b = *(struct rt_pgo_body *const *)right;
    return RT_ORDER(a->owner, b->owner) ?: compare_positions(a->call, b->call) ?: strcmp(a->name, b->name);
}

/* Gives each item to its owner, in an order that does not depend on the order in which they were added. */
static bool link_items(struct rt_pgo_tree *tree)
{
    RT_SORT(&tree->callees, compare_callees);
    RT_EACH (callee, &tree->callees) {
        struct rt_pgo_line *line = &tree->lines.items[callee->owner];
        line->callees = line->callee_count++ ? line->callees : callee;
    }

    RT_EACH (line, &tree->lines)
        if (!RT_PUSH(&tree->sorted_lines, line))
            return false;
    RT_SORT(&tree->sorted_lines, compare_lines);
    RT_EACH (line, &tree->sorted_lines) {
        struct rt_pgo_body *body = &tree->bodies.items[(*line)->owner];
        body->lines = body->line_count++ ? body->lines : line;
        body->total += (*line)->runs;
    }

    for (struct rt_pgo_body *body = tree->bodies.items + tree->bodies.count; --body > tree->bodies.items;) {
        tree->bodies.items[body->owner].total += body->total;
        if (!RT_PUSH(&tree->sorted_bodies, body))
            return false;
    }
    RT_SORT(&tree->sorted_bodies, compare_bodies);
    RT_EACH (body, &tree->sorted_bodies) {
        struct rt_pgo_body *owner = &tree->bodies.items[(*body)->owner];
        owner->inlined = owner->inlined_count++ ? owner->inlined : body;
    }
    return true;
}

bool rt_pgo_tree_make(struct rt_pgo_tree *tree, const struct retread_pgo *pgo, enum retread_pgo_format format)
{
    struct maker maker = { tree, pgo, format };
    bool fits = add_bodies(&maker) && add_counts(&maker) && link_items(tree);

    RT_RELEASE(&maker.of_scope);
    rt_interner_release(&maker.body_keys);
    rt_interner_release(&maker.line_keys);
    rt_interner_release(&maker.callee_keys);
    rt_map_release(&maker.most_runs);
    return fits;
}

void rt_pgo_tree_release(struct rt_pgo_tree *tree)
{
    RT_RELEASE(&tree->bodies);
    RT_RELEASE(&tree->lines);
    RT_RELEASE(&tree->callees);
    RT_RELEASE(&tree->sorted_bodies);
    RT_RELEASE(&tree->sorted_lines);
}
