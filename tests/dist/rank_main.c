/* Runs seeded programs on the ranks and compares them with the reference. Its arguments are the first seed and the end.
 */
#include "dist/rank_tests.h"

#include "dist/box_move.h"
#include "dist/runner_symmetry.h"
#include "exec/mirror.h"
#include "loopnest/counting/region.h"
#include "support/evaluate.h"
#include "support/random_symmetry.h"

#include <inttypes.h>
#include <math.h>

static uint64_t choices; /* the same on all ranks */

static bool one_in(int n)
{
    return random_between(&choices, 1, n) == 1;
}

/* The model would leave such small programs on one rank, and never try a bad grid. */
static placement any_placement(arena *a, const placing *s, const placement *earlier)
{
    (void)a, (void)earlier;
    const int ranks = one_in(5) ? (int)random_between(&choices, 1, s->cluster->ranks) : s->cluster->ranks;
    const division grid = one_in(10) ? (division){0} : division_start(ranks);
    placement p = placement_of_grid(&grid);
    for (int c = 0; c < grid.cut_count; c++) {
        int seen = 0;
        FOR_EACH_LOOP (l, one_in(12) ? 0 : s->task->cuttable)
            p.grid.cuts[c].along = one_in(++seen) ? l : p.grid.cuts[c].along;
    }
    const bool in_panels = grid.ranks && !s->task->call && one_in(3);
    FOR_EACH_LOOP (l, s->task->cuttable) {
        p.grid.cyclic |= division_parts(&p.grid, l) > 1 && one_in(3) ? LOOP_BIT(l) : 0;
        p.panels[l] = in_panels && placement_panel_count(&p) < 6 ? (int)random_between(&choices, 1, 3) : 1;
    }
    return p;
}

/* The real search, on a network so fast that small programs spread. */
static placement eager_placement(arena *a, const placing *s, const placement *earlier)
{
    cluster fast = *s->cluster;
    fast.network = (network){1e-12, 1e-11, 1e-12, 1e-9};
    placing eager = *s;
    eager.cluster = &fast;
    eager.room_bytes = one_in(3) ? 400 : s->room_bytes;
    return placing_search(a, &eager, earlier);
}

static void copy_own_box(const ranks_runner *r, const value *v, const void *whole, void *part)
{
    span all[ARRAY_MAX_RANK], own[ARRAY_MAX_RANK];
    layout_box(&(division){0}, v->array, 0, all);
    if (!layout_box(runner_layout(r, v), v->array, r->comm->rank, own))
        return;
    const box_move m = {.type = v->array->type, .rank = v->array->rank, .piece = own};
    const box_view from = box_view_of(&m, all, whole);
    box_pack(&m, part, &from, 0, box_volume(m.rank, own));
}

/* Two such sums may cancel exactly in the reference, but not in another order. */
static bool has_huge_temporary(arena *a, const rank_case *c, void *const *inputs)
{
    program all = *c->program;
    all.outputs = NULL;
    all.output_count = 0;
    for (const statement *s = all.body.statements; s < all.body.statements + all.body.count; s++)
        if (s->kind == STATEMENT_NEST)
            *ARENA_PUSH(a, all.outputs, all.output_count) = s->nest->references[0].value;
    void **results = support_evaluate(a, &all, inputs);
    for (int o = 0; o < all.output_count; o++)
        for (int64_t at = 0; at < array_elements(all.outputs[o]->array); at++) {
            const double size = fabs(buffer_get(all.outputs[o]->array->type, results[o], at));
            if (size > 1e9 && isfinite(size))
                return true;
        }
    return false;
}

/* The sine of a huge number, say, is not: there another order of summation changes every digit. */
static bool is_well_conditioned(arena *a, const rank_case *c, void *const *wanted, uint64_t seed)
{
    const program *p = c->program;
    void **inputs = support_random_inputs(a, p, seed);
    for (int i = 0; i < p->input_count; i++) {
        const array *of = p->inputs[i].value->array;
        const double rounding = of->type == DTYPE_F32 ? 0x1p-23 : 0x1p-50;
        for (int64_t at = 0; at < array_elements(of); at++)
            buffer_set(of->type, inputs[i], at,
                       buffer_get(of->type, inputs[i], at) * (1 + rounding * (double)(at % 3)));
        RANK_ASSERT(mirror_average(of, inputs[i]), "no memory");
    }
    void **moved = support_evaluate(a, p, inputs);
    for (int o = 0; o < p->output_count; o++)
        if (support_first_difference(p->outputs[o]->array, moved[o], wanted[o], c->tolerance / 2) >= 0)
            return false;
    return !has_huge_temporary(a, c, inputs);
}

/* Says whether any data moved between ranks. */
static bool run_case(arena *a, comm *c, const machine *m, uint64_t seed)
{
    const rank_case one = rank_case_of(a, seed);
    const program *p = one.program;
    choices = seed * 8 + (uint64_t)c->size;
    runner_options options = {.plan = {.threads = 1, .compile = COMPILE_NEVER}};
    options.plan.snapshots = (int)random_between(&choices, 0, 2);
    options.chunk_bytes = 8 * random_between(&choices, 1, 40);
    options.choose = one_in(4) ? eager_placement : any_placement;
    ranks_runner r;
    hbltile_diag diag;
    RANK_ASSERT(runner_prepare(&r, c, p, m, &options, &diag), "%s, in: %s", diag.message, one.description);
    void **inputs = support_symmetric_inputs(a, p, seed), **wanted = support_evaluate(a, p, inputs);
    for (int i = 0; i < p->input_count; i++)
        copy_own_box(&r, p->inputs[i].value, inputs[i], r.inputs[i]);
    for (int i = 0; i < p->input_count; i++)
        RANK_ASSERT(runner_test_symmetry(&r, i, &diag), "%s, in: %s", diag.message, one.description);
    double seconds;
    for (int run = one_in(4); run < 2; run++)
        RANK_ASSERT(runner_run(&r, &seconds, &diag), "%s, in: %s", diag.message, one.description);
    const bool moved = comm_least(c, -c->sent_bytes) < 0;
    void **got = support_blank_outputs(a, p);
    for (int o = 0; o < p->output_count; o++) {
        const array *of = p->outputs[o]->array;
        runner_move(&r, p->outputs[o], r.outputs[o], &(division){0}, got[o]);
        const int64_t at = support_first_difference(of, got[o], wanted[o], one.tolerance);
        RANK_ASSERT(at < 0 || !is_well_conditioned(a, &one, wanted, seed),
                    "seed %" PRIu64 " on %d ranks: element %" PRId64 " of %s is %.17g, not %.17g, in: %s", seed,
                    c->size, at, of->name, buffer_get(of->type, got[o], at), buffer_get(of->type, wanted[o], at),
                    one.description);
    }
    runner_free(&r);
    return moved;
}

int main(int argc, char **argv)
{
    hbltile_diag diag;
    machine m;
    RANK_ASSERT(argc == 3, "usage: %s FIRST END", argv[0]);
    RANK_ASSERT(comm_start(&diag) && machine_detect(&m, &diag), "%s", diag.message);
    comm *c = comm_world(&diag);
    c->piece_bytes = 200; /* stands for the 2^30 past which a message or a read goes in pieces */
    rank_test_collectives(c);
    rank_test_files(c);
    rank_test_spread_arrays();
    c->piece_bytes = 2000;
    int spread_out = 0;
    for (uint64_t seed = strtoull(argv[1], NULL, 10); seed < strtoull(argv[2], NULL, 10); seed++) {
        arena a = {0};
        spread_out += run_case(&a, c, &m, seed);
        arena_free(&a);
    }
    if (c->rank == 0)
        printf("%d\n", spread_out);
    return hbltile_mpi_stop() ? EXIT_FAILURE : EXIT_SUCCESS;
}
