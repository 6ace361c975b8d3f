/*
 * Finds what makes the slow side slow. It goes down the call tree for as long as one callee holds most of the
 * difference, and looks for the deciding branch only there. Two calls differ in many cheap ways before that.
 */
#include "callstack/pass.h"
#include "views/slowest/comparison.h"

#include <math.h>

enum { SLOW = RETREAD_SIDE_SLOW, USUAL = RETREAD_SIDE_USUAL, DEEPEST_CALLEE = 16 };

/* A difference in instructions counts if it is at least this part of what the usual side ran. */
static const double NOTABLE_SHARE = 0.25;

struct explainer {
    struct rt_comparison *comparison;
    struct retread_comparison *shown;
    struct rt_compared_node *nodes;
    const struct rt_path *paths;
    uint32_t *children;    /* the nodes by parent, and then by falling difference */
    uint32_t *first_child; /* by node: an index into `children`; the next node's is the end */
    bool *leads_to_fork;   /* by node */
    struct rt_functions *functions;
};

static double excess(const struct explainer *explainer, const uint64_t sums[RETREAD_COMPARED_SIDES])
{
    return rt_excess(explainer->shown, sums);
}

static double usual_mean(const struct explainer *explainer, const uint64_t sums[RETREAD_COMPARED_SIDES])
{
    return (double)sums[USUAL] / (double)explainer->shown->call_count[USUAL];
}

static bool is_notable(const struct explainer *explainer, const uint64_t instructions[RETREAD_COMPARED_SIDES])
{
    return excess(explainer, instructions) > NOTABLE_SHARE * usual_mean(explainer, instructions);
}

static void add_up(struct explainer *explainer)
{
    const struct rt_comparison *comparison = explainer->comparison;
    struct retread_compared_callee *function = &explainer->nodes[RT_FUNCTION_NODE].callee;

    RT_EACH (node, &comparison->nodes)
        memcpy(node->own_instructions, node->callee.instructions, sizeof node->own_instructions);
    for (size_t i = comparison->nodes.count - 1; i > RT_FUNCTION_NODE; i--) {
        struct retread_compared_callee *parent = &explainer->nodes[explainer->paths[i].parent].callee;
        for (int side = 0; side < RETREAD_COMPARED_SIDES; side++) {
            parent->cost[side] += explainer->nodes[i].callee.cost[side];
            parent->instructions[side] += explainer->nodes[i].callee.instructions[side];
        }
    }
    /* The calls' own figures also hold what no callee has: preemptions, and turns that were not recognised.
     */
    for (int side = 0; side < RETREAD_COMPARED_SIDES; side++) {
        function->cost[side] = function->instructions[side] = 0;
        RT_EACH (call, &comparison->calls[side]) {
            function->cost[side] += (*call)->shown.cost;
            function->instructions[side] += (*call)->shown.instructions;
        }
    }
}

static int compare_children(const void *left, const void *right, void *context)
{
    const struct explainer *explainer = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    const struct rt_compared_node *nodes = explainer->nodes;

    return RT_ORDER(explainer->paths[a].parent, explainer->paths[b].parent)
               ?: RT_ORDER(excess(explainer, nodes[b].callee.cost), excess(explainer, nodes[a].callee.cost))
               ?: RT_ORDER(a, b);
}

static void order_children(struct explainer *explainer)
{
    size_t count = explainer->comparison->nodes.count;

    for (uint32_t node = 1; node < count; node++) {
        explainer->children[node - 1] = node;
        explainer->first_child[explainer->paths[node].parent + 1]++;
    }
    for (size_t node = 1; node <= count; node++)
        explainer->first_child[node] += explainer->first_child[node - 1];
    qsort_r(explainer->children, count - 1, sizeof *explainer->children, compare_children, explainer);
}

/* By its cost, or by its instructions: noise in time must not hide extra work. */
static bool makes_difference(const struct explainer *explainer, const struct retread_compared_callee *callee)
{
    const struct retread_compared_callee *all = &explainer->nodes[RT_FUNCTION_NODE].callee;
    double cost = fabs(excess(explainer, callee->cost)), work = excess(explainer, callee->instructions);

    return (cost > 0 && cost * RT_LEAST_CALLEE_SHARE >= fabs(excess(explainer, all->cost))) ||
           (is_notable(explainer, all->instructions) && work * 4 >= excess(explainer, all->instructions));
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes at most DEEPEST_CALLEE levels deep */
static bool list_callees(struct explainer *explainer, uint32_t node, uint32_t depth)
{
    struct rt_comparison *comparison = explainer->comparison;
    struct retread_compared_callee *callee = &comparison->callees[explainer->shown->callee_count++];

    *callee = explainer->nodes[node].callee;
    callee->depth = depth;
    callee->function = rt_function_shown(explainer->functions, explainer->paths[node].row);
    for (uint32_t i = explainer->first_child[node]; i < explainer->first_child[node + 1]; i++) {
        uint32_t child = explainer->children[i];
        if (depth < DEEPEST_CALLEE && explainer->shown->callee_count < RT_MOST_CALLEES_SHOWN &&
            makes_difference(explainer, &explainer->nodes[child].callee) &&
            !list_callees(explainer, child, depth + 1))
            return false;
    }
    return callee->function;
}

static uint64_t end_of(const struct retread_block *block)
{
    return block->offset + block->size;
}

static int compare_places(const struct rt_compared_edge *a, const struct rt_compared_edge *b)
{
    if (end_of(a->from) != end_of(b->from) || a->from == b->from)
        return RT_ORDER(end_of(a->from), end_of(b->from));
    return strcmp(retread_binary_path(retread_block_binary(a->from)),
                  retread_binary_path(retread_block_binary(b->from)));
}

static int compare_edges(const void *left, const void *right)
{
    const struct rt_compared_edge *a = left, *b = right;
    return compare_places(a, b) ?: RT_ORDER(a->node, b->node) ?: RT_ORDER(a->to->offset, b->to->offset);
}

/* The way that the usual side took most often out of the same branch; NULL if it never came there. */
static const struct rt_compared_edge *usual_way(const struct explainer *explainer,
                                                const struct rt_compared_edge *edge, bool must_differ)
{
    const struct rt_compared_edge *first = explainer->comparison->edges.items, *best = NULL, *other = edge;
    const struct rt_compared_edge *end = first + explainer->comparison->edges.count;

    while (other > first && other[-1].node == edge->node && !compare_places(other - 1, edge))
        other--;
    for (; other < end && other->node == edge->node && !compare_places(other, edge); other++)
        if (other->runs[USUAL] > (best ? best->runs[USUAL] : 0) && !(must_differ && other == edge))
            best = other;
    return best;
}

/* Both sides came to its branch, and the usual one all but never went this way. */
static bool is_decision(const struct explainer *explainer, const struct rt_compared_edge *edge)
{
    if (!edge->runs[SLOW] || usual_mean(explainer, edge->runs) * 8 > excess(explainer, edge->runs))
        return false;
    const struct rt_compared_edge *way = usual_way(explainer, edge, true);
    return way && edge->runs[USUAL] * 8 <= way->runs[USUAL];
}

/* The last decision in the node before the slow side first came to what is costly. */
static const struct rt_compared_edge *decision_before(const struct explainer *explainer, uint32_t node,
                                                      uint64_t moment)
{
    const struct rt_compared_edge *latest = NULL;

    RT_EACH (edge, &explainer->comparison->edges)
        if (edge->node == node && edge->first_seen <= moment &&
            (!latest || edge->first_seen > latest->first_seen) && is_decision(explainer, edge))
            latest = edge;
    return latest;
}

/* Of equals, a backward branch: it closes the loop that the others are in. */
static const struct rt_compared_edge *most_repeated(const struct explainer *explainer, uint32_t node)
{
    const struct rt_compared_edge *best = NULL;
    double most = 0;

    RT_EACH (edge, &explainer->comparison->edges) {
        double more = excess(explainer, edge->runs) * (edge->to->offset <= edge->from->offset ? 1.5 : 1);
        if (edge->node == node && more > most) {
            most = more;
            best = edge;
        }
    }
    return best;
}

static const uint64_t *measure_of(const struct explainer *explainer, uint32_t node, bool by_cost)
{
    return by_cost ? explainer->nodes[node].callee.cost : explainer->nodes[node].callee.instructions;
}

/* The callee that holds more of the difference than any other, and than the node's own code; else 0. */
static uint32_t costliest_callee(const struct explainer *explainer, uint32_t node, bool by_cost)
{
    double own = excess(explainer, measure_of(explainer, node, by_cost)), most = 0;
    uint32_t costliest = 0;

    if (by_cost && node == RT_FUNCTION_NODE && explainer->comparison->by_time)
        own -= excess(explainer, explainer->shown->preempted);
    for (uint32_t i = explainer->first_child[node]; i < explainer->first_child[node + 1]; i++) {
        double more = excess(explainer, measure_of(explainer, explainer->children[i], by_cost));
        own -= more;
        if (more > most) {
            most = more;
            costliest = explainer->children[i];
        }
    }
    return most > own ? costliest : 0;
}

/* Whether the callee costs more mainly because it is called more often, which its caller decides. */
static bool is_called_more(const struct explainer *explainer, uint32_t node, bool by_cost)
{
    const uint64_t *calls = explainer->nodes[node].callee.calls,
                   *measure = measure_of(explainer, node, by_cost);

    if (!calls[USUAL])
        return true;
    return 2 * excess(explainer, calls) * (double)measure[USUAL] / (double)calls[USUAL] >=
           excess(explainer, measure);
}

/* NULL if the slow side did the same work where its cost lies, and only took longer. */
static const struct rt_compared_edge *find_fork(const struct explainer *explainer, bool by_cost)
{
    uint32_t node = RT_FUNCTION_NODE, callee;

    while ((callee = costliest_callee(explainer, node, by_cost)) &&
           !is_called_more(explainer, callee, by_cost))
        node = callee;
    if (!callee && !is_notable(explainer, explainer->nodes[node].own_instructions))
        return NULL;

    const struct rt_compared_edge *repeated = most_repeated(explainer, node);
    if (callee && !explainer->nodes[callee].callee.calls[USUAL])
        return decision_before(explainer, node, explainer->nodes[callee].first_seen);
    if (!repeated || (repeated->runs[USUAL] && !is_decision(explainer, repeated)))
        return repeated;
    return decision_before(explainer, node, repeated->first_seen) ?: repeated;
}

static bool find_block(struct explainer *explainer, const struct retread_block *block, uint64_t offset,
                       struct retread_quoted_place *place)
{
    return rt_place_find(&explainer->comparison->places, retread_block_binary(block), offset, place);
}

static bool describe_fork(struct explainer *explainer, const struct rt_compared_edge *fork)
{
    struct retread_comparison *shown = explainer->shown;
    const struct rt_compared_edge *usual = usual_way(explainer, fork, true) ?: fork;

    shown->has_fork = true;
    shown->fork_is_loop = !is_decision(explainer, fork);
    for (uint32_t node = fork->node; node; node = explainer->paths[node].parent)
        explainer->leads_to_fork[node] = true;
    return find_block(explainer, fork->from, rt_last_instruction(fork->from), &shown->fork) &&
           find_block(explainer, fork->to, fork->to->offset, &shown->after_fork[SLOW]) &&
           find_block(explainer, usual->to, usual->to->offset, &shown->after_fork[USUAL]);
}

struct ranked_branch {
    struct retread_compared_branch branch;
    const struct retread_block *block;
    int importance; /* 2 for the fork, and 1 for a decision on the way to it */
    double difference;
};

static int compare_branches(const void *left, const void *right)
{
    const struct ranked_branch *a = left, *b = right;
    return RT_ORDER(b->importance, a->importance) ?: RT_ORDER(b->difference, a->difference) ?: RT_ORDER(end_of(a->block), end_of(b->block));
}

/* Adds up the edges of one branch over all paths, and gives the first edge of the next. */
static const struct rt_compared_edge *rank_branch(const struct explainer *explainer,
                                                  const struct rt_compared_edge *first,
                                                  const struct rt_compared_edge *fork,
                                                  struct ranked_branch *ranked)
{
    const struct rt_compared_edge *edge = first;
    const struct rt_compared_edge *end =
        explainer->comparison->edges.items + explainer->comparison->edges.count;

    *ranked = (struct ranked_branch){ .block = first->from };
    for (; edge < end && !compare_places(edge, first); edge++) {
        uint64_t *counts =
            edge->to->offset == end_of(edge->from) ? ranked->branch.not_taken : ranked->branch.taken;
        counts[SLOW] += edge->runs[SLOW];
        counts[USUAL] += edge->runs[USUAL];
        bool is_on_the_way = explainer->leads_to_fork[edge->node] && is_decision(explainer, edge) &&
                             edge->first_seen < fork->first_seen;
        ranked->importance = RT_MAX(ranked->importance, edge == fork ? 2 : (int)is_on_the_way);
    }
    ranked->difference =
        fabs(excess(explainer, ranked->branch.taken)) + fabs(excess(explainer, ranked->branch.not_taken));
    return edge;
}

static bool list_branches(struct explainer *explainer, const struct rt_compared_edge *fork)
{
    struct rt_comparison *comparison = explainer->comparison;
    struct ranked_branch best[RT_MOST_BRANCHES_SHOWN + 1];
    size_t count = 0;

    for (size_t done = 0; done < comparison->edges.count;) {
        done = rank_branch(explainer, &comparison->edges.items[done], fork, &best[count]) -
               comparison->edges.items;
        if (best[count].block->branch != RETREAD_BRANCH_CONDITIONAL || best[count].difference == 0)
            continue;
        qsort(best, count + 1, sizeof *best, compare_branches);
        count += count < RT_MOST_BRANCHES_SHOWN;
    }
    for (size_t i = 0; i < count; i++) {
        comparison->branches[i] = best[i].branch;
        if (!find_block(explainer, best[i].block, rt_last_instruction(best[i].block),
                        &comparison->branches[i].place))
            return false;
    }
    explainer->shown->branch_count = count;
    return true;
}

bool rt_comparison_explain(struct rt_comparison *comparison)
{
    size_t count = comparison->nodes.count;
    RT_AUTO_FREE uint32_t *children = calloc(count, sizeof *children);
    RT_AUTO_FREE uint32_t *first_child = calloc(count + 1, sizeof *first_child);
    RT_AUTO_FREE bool *leads_to_fork = calloc(count, sizeof *leads_to_fork);
    struct explainer explainer = {
        comparison, &comparison->shown, comparison->nodes.items, comparison->paths.nodes.items,
        children,   first_child,        leads_to_fork,           rt_pass_functions(comparison->flow)
    };

    if (!children || !first_child || !leads_to_fork || !explainer.functions)
        return false;
    for (int side = 0; side < RETREAD_COMPARED_SIDES; side++) {
        comparison->shown.call_count[side] = comparison->calls[side].count;
        comparison->shown.calls[side] = comparison->calls[side].items[0]->shown;
    }
    comparison->shown.callees = comparison->callees;
    comparison->shown.branches = comparison->branches;
    add_up(&explainer);
    order_children(&explainer);
    RT_SORT(&comparison->edges, compare_edges);

    const struct rt_compared_edge *fork = find_fork(&explainer, true);
    if (!fork && is_notable(&explainer, explainer.nodes[RT_FUNCTION_NODE].callee.instructions))
        fork = find_fork(&explainer, false);
    return (!fork || describe_fork(&explainer, fork)) && list_callees(&explainer, RT_FUNCTION_NODE, 0) &&
           list_branches(&explainer, fork);
}
