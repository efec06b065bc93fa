/* Plans for machines that the tests need not run on. */
#include "codegen/lower/lower.h"
#include "support/evaluate.h"
#include "support/random_program.h"
#include "tiler/kernel/kernel_choice.h"

#include <criterion/criterion.h>
#include <math.h>

TestSuite(kernel_plans, .timeout = 300);

static const machine server = {.vector = {"avx512", "", 64, 32, true, true},
                               .cores = 64,
                               .cache_count = 3,
                               .caches = {{48 << 10, 64, 12, 1}, {2 << 20, 64, 16, 1}, {96 << 20, 64, 12, 64}}};

#define LAYER "size b = 8; size p, q = 28; size r, s = 3; size c, k = 128; "

static const char *const large_nests[] = {
    "size i, j, k = 2048; C[i,j] = A[i,k] * B[k,j]",
    "size i = 1001; size j = 1000; size k = 999; C[i,j] = A[i,k] * B[k,j]",
    "size i = 16; size j, k = 4000; C[i,j] = A[i,k] * B[k,j]",
    "size i, j = 48; size k = 1000000; C[i,j] = A[k,i] * B[k,j]",
    "size i = 100000000; s = x[i] * y[i]",
    "size a, b, c, d, e, f = 52; C[d,c,b,a] = A[f,b,e,a] * B[e,c,f,d]",
    LAYER "array X[b,28,28,c] pad 0; Y[b,p,q,k] = X[b,p+r-1,q+s-1,c] * F[r,s,c,k]",
    LAYER "array X[b,56,56,c] pad 0; X[b,2*p+r-1,2*q+s-1,c] = Y[b,p,q,k] * F[r,s,c,k]",
    LAYER "array X[b,28,28,c] pad 0; F[r,s,c,k] = X[b,p+r-1,q+s-1,c] * Y[b,p,q,k]",
};

static nest_plan plan_of(arena *a, const char *source, int threads)
{
    nest_plan plan;
    cr_assert(nest_plan_make(a, support_parse(a, source, DTYPE_F32)->body.statements[0].nest, &server, threads,
                             kernel_choose, &plan));
    return plan;
}

/* The busiest thread's register tiles, over an even share. */
static double imbalance(const kernel_plan *k, thread_grid grid, int threads)
{
    double share = threads;
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++) {
        int64_t tiles = bundle_tile_count(&k->bundles[b]);
        share *= (double)ceil_div(tiles, grid.parts[b]) / (double)tiles;
    }
    return share;
}

Test(kernel_plans, sixty_four_threads_get_even_parts_and_a_modest_workspace)
{
    for (size_t n = 0; n < sizeof large_nests / sizeof *large_nests; n++) {
        arena a = {0};
        nest_plan plan = plan_of(&a, large_nests[n], 64);
        for (int k = 0; k < plan.kernel_count; k++) {
            const kernel_plan *kernel = plan.kernels[k];
            double worst = imbalance(kernel, kernel->grid, 64);
            cr_expect(worst >= 1 - 1e-9 && worst <= 1.2, "%.2f for %s", worst, large_nests[n]);
            cr_expect(schedule_workspace_bytes(&(schedule){.kernel = kernel}, kernel->grid) <= 32 << 20, "%s",
                      large_nests[n]);
        }
        arena_free(&a);
    }
}

/* An emitted file is planned for one number of threads, and run on another. */
Test(kernel_plans, a_plan_for_two_threads_still_spreads_over_many)
{
    arena a = {0};
    const kernel_plan *k = plan_of(&a, large_nests[0], 2).kernels[0];
    for (int threads = 1; threads <= 64; threads += 3)
        cr_expect(imbalance(k, kernel_plan_grid(k, threads), threads) <= 1.2, "%d threads", threads);
    arena_free(&a);
}

Test(kernel_plans, many_residues_share_four_kernels_that_write_each_element_once)
{
    arena a = {0};
    const nest_plan plan = plan_of(&a,
                                   "size p, q = 16; size r, s = 13; size c, k = 32; array X[128,128,c] pad 0\n"
                                   "X[8*p+r-3,8*q+s-3,c] = Y[p,q,k] * F[r,s,c,k]",
                                   2);
    cr_assert_eq(plan.kernel_count, 4);
    cr_assert_eq(plan.start, START_ANYTHING);
    int residues = 0;
    for (int k = 0; k < plan.kernel_count; k++) {
        residues += plan.kernels[k]->shape->tiling->box_count;
        cr_assert_eq(plan.kernels[k]->shape->operands[0].guards.count, 0);
    }
    cr_assert_eq(residues, 64);
    arena_free(&a);
}

Test(kernel_plans, a_strided_scatter_is_one_gather_for_each_residue)
{
    arena a = {0};
    nest_plan plan = plan_of(&a, large_nests[7], 2);
    cr_assert_eq(plan.kernel_count, 4);
    cr_assert_eq(plan.start, START_ANYTHING);
    arena_free(&a);
}

Test(kernel_plans, the_search_gives_plans_that_a_record_can_hold)
{
    for (size_t n = 0; n < sizeof large_nests / sizeof *large_nests; n++) {
        arena a = {0};
        const kernel_plan *k = plan_of(&a, large_nests[n], 1 + (int)n).kernels[0];
        kernel_plan settled = *k;
        cr_expect(kernel_plan_settle(&settled) && kernel_plans_equal(k, &settled), "%s", large_nests[n]);
        arena_free(&a);
    }
}

static kernel_plan first_plan_like(const kernel_plan *refined)
{
    kernel_plan first = {
        .shape = refined->shape, .machine = refined->machine, .lanes = refined->lanes, .threads = refined->threads};
    kernel_choose_first(&first);
    return first;
}

Test(kernel_plans, the_first_plan_is_near_the_refined_one_and_never_ahead)
{
    static const int thread_counts[] = {1, 2, 12, 64};
    enum { NESTS = sizeof large_nests / sizeof *large_nests };
    for (size_t t = 0; t < sizeof thread_counts / sizeof *thread_counts; t++) {
        double product = 1;
        for (int n = 0; n < NESTS; n++) {
            arena a = {0};
            const kernel_plan *refined = plan_of(&a, large_nests[n], thread_counts[t]).kernels[0];
            kernel_plan first = first_plan_like(refined);
            const double share = kernel_modelled_seconds(refined) / kernel_modelled_seconds(&first);
            cr_expect(share <= 1 && kernel_plan_settle(&first), "%.3f for %s", share, large_nests[n]);
            product *= share;
            arena_free(&a);
        }
        cr_expect_geq(pow(product, 1.0 / NESTS), 0.85, "%.3f on %d threads", pow(product, 1.0 / NESTS),
                      thread_counts[t]);
    }
}

Test(kernel_plans, the_first_plan_fills_the_second_cache_with_one_operand)
{
    arena a = {0};
    const nest *n =
        support_parse(&a, "size i, j, k = 8000; C[i,j] = A[i,k] * B[k,j]", DTYPE_F64)->body.statements[0].nest;
    for (int64_t bytes = 256 << 10; bytes <= 4 << 20; bytes *= 2) {
        machine m = server;
        m.caches[1].bytes = bytes;
        nest_plan plan;
        cr_assert(nest_plan_make(&a, n, &m, 1, kernel_choose_first, &plan));
        const kernel_plan *k = plan.kernels[0];
        const double side = fmin(kernel_block_points(k, BUNDLE_ROW), kernel_block_points(k, BUNDLE_COLUMN));
        const double share = side * kernel_block_points(k, BUNDLE_SUM) * sizeof(double) / (double)bytes;
        cr_expect(share > 0.35 && share < 0.65, "%.2f of %d KiB", share, (int)(bytes >> 10));
    }
    arena_free(&a);
}

Test(kernel_plans, first_plans_of_random_nests_are_sound)
{
    const seed_range seeds = support_seeds(400);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        machine m = server;
        m.cache_count = 1 + (int)(seed % 3);
        for (int level = 0; level < m.cache_count; level++)
            m.caches[level].bytes >>= (int)(seed / 3 % 3) * 4;
        if (seed / 9 % 2)
            m.vector = (vector_unit){"baseline", "", 16, 16, false, false};

        const random_case c = (seed / 18 % 2 ? support_random_domain : support_random_nest)(&a, seed, 1 << 22);
        for (int s = 0; s < c.program->body.count; s++) {
            nest_plan plan = {0};
            nest_plan_make(&a, c.program->body.statements[s].nest, &m, 1 + (int)(seed % 7), kernel_choose_first, &plan);
            for (int k = 0; k < plan.kernel_count; k++) {
                kernel_plan settled = *plan.kernels[k];
                cr_assert(kernel_plan_settle(&settled) && kernel_plans_equal(plan.kernels[k], &settled), "%s",
                          c.description);
            }
        }
        arena_free(&a);
    }
}

Test(kernel_plans, narrow_vectors_read_few_streams_that_share_a_cache_set)
{
    machine m = server;
    m.vector = (vector_unit){"avx2", "", 32, 16, true, false};
    arena a = {0};
    const program *p = support_parse(&a, "size j = 3072; size k = 1024; y[j] = x[k] * B[k,j]", DTYPE_F32);
    nest_plan plan;
    cr_assert(nest_plan_make(&a, p->body.statements[0].nest, &m, 1, kernel_choose, &plan));
    cr_expect_leq(kernel_block_points(plan.kernels[0], BUNDLE_SUM), 8);
    arena_free(&a);
}
