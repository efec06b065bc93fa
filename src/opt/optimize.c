/* The stages, each within a share of the effort. The graph's meaning is the program's throughout, so any may stop
 * early. */
#include "opt/optimize.h"

#include "opt/algebra/inverse.h"
#include "opt/algebra/lift.h"
#include "opt/algebra/order.h"
#include "opt/algebra/plan.h"
#include "opt/algebra/search.h"
#include "opt/algebra/sharing.h"
#include "opt/algebra/write.h"
#include "opt/order/semiring.h"

#include <math.h>

enum { QUICKLY_EXACT = 7 };

/* The stages together get some shares of effort: milliseconds for a program that runs in less, and at most seconds.
 */
static const double MIN_SHARE = 4e5, MAX_SHARE = 1.5e7, SHARE_FOR_A_TENSOR = 2e3, SHARE_FOR_A_FLOP = 0.02;

/* The model is rough, so what the user wrote stays unless a rewrite saves this share of the statement, and all
 * the rewrites together this share of the program. */
static const double MIN_GAIN = 0.015;

static int64_t limit_after(graph *g, int shares)
{
    const double share = MIN_SHARE + SHARE_FOR_A_TENSOR * g->listed_count + SHARE_FOR_A_FLOP * graph_cost(g);
    return g->effort + shares * (int64_t)fmin(share, MAX_SHARE);
}

/* Gives each definition the best recipe that it has alone, unless that costs more by over the given share. */
static void plan_each(graph *g, double allowed, int64_t effort_limit)
{
    for (int k = 0; k < g->listed_count && g->effort < effort_limit; k++) {
        tensor *t = g->listed[k];
        if (!search_may_plan(t))
            continue;
        graph_start_trial(g);
        const checkpoint before = graph_checkpoint(g);
        const polynomial cancelled = inverse_cancel(g, *t->definition);
        const polynomial *p =
            cancelled.terms == t->definition->terms ? t->definition : ARENA_COPY(g->arena, &cancelled, 1);
        if (!plan_redefine(g, 1, &t, &p) || g->balance > allowed * g->fresh)
            graph_roll_back(g, before);
    }
}

/* Backwards, since a statement as written may bring back the arrays before it. */
static void restore_written(graph *g, bool all)
{
    for (int k = g->listed_count - 1; k >= 0; k--) {
        tensor *t = g->listed[k];
        if (!t->holds || !t->written || !t->written->statement || t->recipe == t->written)
            continue;
        graph_start_trial(g);
        const checkpoint before = graph_checkpoint(g);
        graph_redefine(g, t, t->written_definition, t->written);
        if (!all && g->balance > MIN_GAIN * t->written->cost)
            graph_roll_back(g, before);
    }
}

static program *optimize(arena *kept, arena *scratch, const program *p, optimize_options options)
{
    graph g = {.arena = scratch, .program = p, .memory_bytes = options.memory_bytes, .top.passes = 1};
    g.fast_math = options.fast_math;
    g.products = g.product_factors = g.formulas = g.sums = g.inverses = (table){.arena = scratch};
    g.exact_operands = QUICKLY_EXACT;
    g.most_sharers = 1;
    const double written_cost = lift_program(&g, kept);
    plan_each(&g, MIN_GAIN, limit_after(&g, 2));
    search_eliminations(&g, true, limit_after(&g, 5));
    search_eliminations(&g, false, limit_after(&g, 2));
    g.exact_operands = ORDER_MAX_WANTED;
    sharing_plan_together(&g, limit_after(&g, 2));
    g.exact_operands = CONTRACTION_MAX_EXACT;
    plan_each(&g, -1e-9, limit_after(&g, 3));
    restore_written(&g, graph_cost(&g) > (1 - MIN_GAIN) * written_cost);
    return write_program(&g, kept);
}

program *optimize_algebra(arena *a, const program *p, optimize_options options)
{
    /* The search leaves far more behind than the program, so it has an arena of its own. */
    arena *scratch = ARENA_NEW(a, arena, 1);
    jmp_buf exhausted, *outer = arena_on_exhaustion(&exhausted);
    if (setjmp(exhausted)) {
        arena_on_exhaustion(outer);
        arena_free(scratch);
        arena_exhausted();
    }
    program *optimized = optimize(a, scratch, semiring_order(a, p, options), options);
    arena_on_exhaustion(outer);
    arena_free(scratch);
    return optimized;
}
