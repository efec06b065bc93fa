/* Optimized programs give the results of the programs as written, and so does their text. */
#include "lang/print_program.h"
#include "support/evaluate.h"
#include "support/listing.h"
#include "support/passes.h"
#include "support/random_algebra.h"
#include "support/random_program.h"

#include <criterion/criterion.h>

TestSuite(optimize_random, .timeout = 600);

static void expect_same(const program *written, void *const *wanted, const program *p, uint64_t seed,
                        const char *source)
{
    arena a = {0};
    void **got = support_evaluate(&a, p, support_random_inputs(&a, p, seed));
    for (int o = 0; o < written->output_count; o++) {
        const array *of = written->outputs[o]->array;
        const int64_t at = support_first_difference(of, got[o], wanted[o], of->type == DTYPE_F64 ? 1e-7 : 1e-3);
        if (at >= 0)
            cr_assert_fail("seed %d: %s has %.17g, not %.17g, in:\n%s\nwhich became:\n%s", (int)seed, of->name,
                           buffer_get(of->type, got[o], at), buffer_get(of->type, wanted[o], at), source,
                           print_program(&a, p));
    }
    arena_free(&a);
}

/* The sine of a huge number, say, is not: there rounding alone changes every digit. */
static bool is_well_conditioned(arena *a, const program *p, void *const *wanted, uint64_t seed)
{
    void **inputs = support_random_inputs(a, p, seed);
    for (int i = 0; i < p->input_count; i++)
        for (int64_t at = 0; at < array_elements(p->inputs[i].value->array); at++)
            ((double *)inputs[i])[at] *= 1 + 1e-14 * (double)(1 + at % 3);
    void **moved = support_evaluate(a, p, inputs);
    for (int o = 0; o < p->output_count; o++)
        if (support_first_difference(p->outputs[o]->array, moved[o], wanted[o], 1e-9) >= 0)
            return false;
    return true;
}

Test(optimize_random, algebra_keeps_its_results)
{
    uint64_t skipped = 0;
    const seed_range seeds = support_seeds(100);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        const char *source = support_random_algebra(&a, seed);
        const program *written = support_expand(&a, source, DTYPE_F64);
        const program *optimized =
            support_optimize(&a, written, (optimize_options){.memory_bytes = seed % 5 ? 0 : 100});
        void **wanted = support_evaluate(&a, written, support_random_inputs(&a, written, seed));
        if (is_well_conditioned(&a, written, wanted, seed)) {
            expect_same(written, wanted, optimized, seed, source);
            expect_same(written, wanted, support_expand(&a, print_program(&a, optimized), DTYPE_F64), seed, source);
        } else {
            skipped++;
        }
        arena_free(&a);
    }
    cr_expect_leq(skipped, 1 + (seeds.end - seeds.first) / 10);
}

Test(optimize_random, shifts_extremes_and_partial_writes_keep_their_results)
{
    const seed_range seeds = support_seeds(200);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        const random_case c = seed % 2 ? support_random_statements(&a, seed) : support_random_nest(&a, seed / 2, 500);
        void **wanted = support_evaluate(&a, c.program, support_random_inputs(&a, c.program, seed));
        expect_same(c.program, wanted, support_optimize(&a, c.program, (optimize_options){0}), seed, c.description);
        arena_free(&a);
    }
}
