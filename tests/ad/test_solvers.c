/* Fixed points and their derivatives, and factorizations that solves share. Differences test the rules themselves. */
#include "base/random.h"
#include "base/text.h"
#include "exec/reference/reference.h"
#include "lang/parse.h"
#include "lang/print_program.h"
#include "loopnest/counting/flops.h"
#include "loopnest/timeline.h"
#include "opt/factor_sharing.h"
#include "opt/warm_start.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/listing.h"
#include "support/passes.h"
#include "support/random_program.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

TestSuite(solvers, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 600);

static arena *const memory = &support_arena;

static void expect_results(const char *source, const char *wanted)
{
    const char *got = support_results(memory, source, DTYPE_F64);
    cr_expect_str_eq(got, wanted, "%s\ngives %s", source, got);
}

/* In the reference and in the executor. */
static void expect_failure(const program *p, const char *words)
{
    const machine m = support_machine(NULL);
    const void *const *inputs = (const void *const *)support_random_inputs(memory, p, 1);
    hbltile_diag diag = {0};
    cr_expect(!reference_run_program(p, inputs, support_blank_outputs(memory, p), 1, &diag) &&
                  strstr(diag.message, words),
              "wanted '%s', not '%s'", words, diag.message);
    executor *e = executor_make(memory, p, &m, &(plan_options){.compile = COMPILE_NEVER}, &diag);
    diag = (hbltile_diag){0};
    cr_expect(e && !executor_run(e, inputs, support_blank_outputs(memory, p), &diag) && strstr(diag.message, words));
    executor_free(e);
}

static program *expanded(const char *source)
{
    return support_expand(memory, source, DTYPE_F64);
}

Test(solvers, a_fixpoint_ends_after_the_first_round_within_its_tolerance)
{
    expect_results("z = 0; n = 0; fixpoint z tol 0.125 { z = z / 2 + 1; n += 1 }; output z, n", "z = 1.875; n = 4");
    expect_results("z = 0; n = 0; e = 0.5; fixpoint z tol e rounds 2 { z = z / 2 + 1; n += 1 }; output n", "n = 2");
    expect_results("z = 0; n = 0; fixpoint z tol 0.07 relative { z = z / 2 + 1000; n += 1 }; output n", "n = 4");
    expect_results("u = 0; v = 0; fixpoint u, v tol 0 { u = 1; v = min(v + 1, 5) }; output v", "v = 5");
    expect_results("size i = 3; d[i] = inf; d[0] = 0; fixpoint d tol 0 { d[1] min= d[0] + 2 }; output d",
                   "d = 0 2 inf");
}

Test(solvers, no_convergence_is_an_error)
{
    expect_failure(expanded("z = 0; fixpoint z tol 1e-9 { z = 1 - z }"), "'z' does not converge in 10000 rounds");
    expect_failure(expanded("z = 0; fixpoint z tol 0.125 rounds 3 { z = z / 2 + 1 }"), "in 3 rounds");
    expect_failure(expanded("z = 0; fixpoint z tol 1e-9 rounds 99 { z = 0.99 * z + 1 }"), "'rounds N'");
    expect_failure(expanded("z = 0; fixpoint z tol 1e-9 rounds 99 { z = 1 - 1.01 * z }"), "stopped falling");
    expect_failure(expanded("z = 1; fixpoint z tol 1e9 { z = sqrt(-z) }"), "NaN");
    expect_failure(expanded("z = 9; fixpoint z tol 1 { z = exp(z) }"), "infinite");
    expect_failure(expanded("x = 1; z = 1; fixpoint z tol 1e-9 { z = 2 * z - x }; g = grad(z, x); output g"),
                   "derivative of the fixpoint of 'z' does not converge");
}

Test(solvers, a_bad_head_is_refused)
{
    static const char *const cases[][2] = {{"fixpoint z { z = 1 }", "'tol'"},
                                           {"fixpoint z[i] tol 1 { z[i] = 1 }", "whole arrays"},
                                           {"fixpoint z tol -1 { z = 1 }", "0 or more"},
                                           {"fixpoint z tol 1 rounds 0 { z = 1 }", "one round"},
                                           {"fixpoint z tol 1 { y = 1 }", "writes 'z'"},
                                           {"e = 1; fixpoint z tol e { z = 1; e = 2 }", "cannot change"},
                                           {"array e[2]; fixpoint z tol e { z = 1 }", "a tolerance"}};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        hbltile_diag diag = {0};
        cr_expect(!loopnest_parse(memory, cases[k][0], strlen(cases[k][0]), &(bindings){0}, &diag) &&
                      strstr(diag.message, cases[k][1]),
                  "%s gives '%s'", cases[k][0], diag.message);
    }
}

Test(solvers, the_derivative_is_that_of_the_fixed_point_at_any_start_and_scale)
{
    const char *form = "x = %s; s = %s; z = s; fixpoint z tol %s { z = 0.9 * z + x }; f = %s * z; u = %s; "
                       "g = grad(f, x); d = jvp(z, x, u); h = grad(f, s); output g, d, h";
    expect_results(arena_format(memory, form, "1", "10", "1e-9", "1", "1"), "g = 10; d = 10; h = 0");
    expect_results(arena_format(memory, form, "1", "0", "1e-9", "1e-30", "1e30"), "g = 1e-29; d = 1e+31; h = 0");
    expect_results(arena_format(memory, form, "1e12", "0", "1", "1", "0"), "g = 10; d = 0; h = 0");
    expect_results(arena_format(memory, form, "1e-20", "0", "1e-30", "3", "3"), "g = 30; d = 30; h = 0");
}

Test(solvers, a_sum_over_the_rounds_spoils_only_its_own_derivative)
{
    const char *form = "x = 1; u = 1; z = 0; s = 0; fixpoint z tol 1e-9 { z = z / 2 + x; s += z }; d = %s; output d, s";
    cr_expect(strstr(support_results(memory, arena_format(memory, form, "jvp(z, x, u)"), DTYPE_F64), "d = 2;"));
    cr_expect(strstr(support_results(memory, arena_format(memory, form, "grad(z, x)"), DTYPE_F64), "d = 2;"));
    expect_failure(expanded(arena_format(memory, form, "jvp(s, x, u)")), "converge");
}

Test(solvers, the_gradient_of_a_shortest_path_marks_its_edges)
{
#define GRAPH "size i, j, k = 4; C[i,j] = inf; C[0,1] = 1; C[1,2] = 2; C[0,2] = 4; C[2,0] = 1; "
    expect_results(GRAPH "s = 0; d[i] = inf; d[0] = s; fixpoint d tol 0 { d[j] min= d[i] + C[i,j] }; f = d[2]; "
                         "g = grad(f, C); h = grad(f, s); output g, h",
                   "g = 0 1 0 0 0 0 1 0 0 0 0 0 0 0 0 0; h = 1");
    expect_results(GRAPH "D[i,j] = C[i,j]; D[i,i] min= 0; fixpoint D tol 0 { D[i,j] min= D[i,k] + D[k,j] }; "
                         "f = D[0,2]; V[i,j] = 10^value(i) * value(j); d = jvp(f, C, V); output d",
                   "d = 21");
#undef GRAPH
}

static int64_t derivative_rounds(const program *p, void *const *wanted)
{
    const machine m = support_machine(NULL);
    executor *e = executor_make(memory, p, &m, &(plan_options){.compile = COMPILE_NEVER}, NULL);
    void **outputs = support_blank_outputs(memory, p);
    cr_assert(e && executor_run(e, (const void *const *)support_random_inputs(memory, p, 1), outputs, NULL));
    cr_expect_lt(support_first_difference(p->outputs[0]->array, outputs[0], wanted[0], 1e-8), 0);
    const int64_t rounds = executor_rounds(e, true);
    executor_free(e);
    return rounds;
}

Test(solvers, a_warm_start_saves_rounds_even_as_the_right_side_changes_sign_and_shrinks_to_nothing)
{
    const program *p =
        expanded("size i, j = 5; size t = 8; z[i] = 0; total[i] = 0; for t { detach z; "
                 "fixpoint z tol 1e-11 { z[i] = tanh(0.1 * sum(j: W[i,j] * z[j]) + 0.7 * z[i] + 0.1 * x[i]) }; "
                 "f = z[i]^2 * (-0.001)^value(t) * (value(t) < 7); g = grad(f, x); "
                 "total[i] += g[i] * (-1000)^value(t) }; output total");
    void **wanted = support_evaluate(memory, p, support_random_inputs(memory, p, 1));
    cr_expect_lt(3 * derivative_rounds(warm_start(memory, p), wanted), derivative_rounds(p, wanted));
}

Test(solvers, the_flops_of_a_run_are_those_of_the_passes_that_it_made)
{
    const program *p = expanded("z = 0; n = 0; repeat 50 until n == 2 { n += 1; z = 0; "
                                "fixpoint z tol 0.125 { z = z / 2 + 1 } }; output z");
    const machine m = support_machine(NULL);
    executor *e = executor_make(memory, p, &m, &(plan_options){.compile = COMPILE_NEVER}, NULL);
    cr_assert(e && executor_share_of_flops(e) == 1);
    for (int run = 0; run < 2; run++) {
        cr_assert(executor_run(e, NULL, support_blank_outputs(memory, p), NULL));
        cr_expect_float_eq(executor_share_of_flops(e) * flops_of_program(memory, p), 2 * (1 + 4 * 2), 1e-6);
    }
    executor_free(e);
}

/* Rounds that contract, with second arrays, boundaries, solves and blocks in and around them. */
static const char *random_solvers(arena *a, uint64_t state)
{
    static const char *const rounds[] = {
        "y[i] = 0.1 * W[i,j] * z[j] + x[i]; z[i] = tanh(y[i])",
        "z[k+1] = 0.3 * (z[k] + z[k+2]) + sin(x[k])",
        "z[i] = 0.2 * (sin(z[i]) + w[i]); w[i] = 0.5 * w[i] + x[i] * cos(0.3 * z[i])",
        "y[i] = sin(z[i]) + x[i]; z = solve(A, y)",
        "y[i] = 0.5 * z[i] * x[i]; z[j] = solve(A[j,i], y[i])",
        "repeat 2 { z[i] = 0.5 * cos(z[i] + x[i]) }",
        "for k { z[k+1] = 0.3 * sin(z[k] + z[k+2]) + x[k] }",
        "fixpoint w tol 1e-14 { w[i] = 0.3 * sin(w[i] + z[i]) }; z[i] = x[i] + 0.5 * w[i]",
        "y[i] = -inf; y[i] max= 0.3 * z[j] + W[i,j]; z[i] = y[i] + x[i]"};
    const bool looped = random_between(&state, 0, 1);
    text t = {.arena = a};
    text_add(&t,
             "size i, j = 6; size k = 4; A[i,j] = W[i,j] + 8 * (value(i) == value(j)); "
             "z[i] = x[i]^2; w[i] = 0; y[i] = 0; %s",
             looped ? "repeat 2 { " : "");
    for (int64_t count = random_between(&state, 1, 2); count > 0; count--)
        text_add(&t, "fixpoint z, w tol 1e-13 { w[0] = w[0]^0 * 0.1; %s }; ",
                 rounds[random_between(&state, 0, sizeof rounds / sizeof *rounds - 1)]);
    text_add(&t, "%s f = sin(z[i] + w[i] + y[i]) * u[i]; ", looped ? "z[i] = cos(z[i]) };" : "");
    text_add(&t, "gx = grad(f, x); gW = grad(f, W); dx = jvp(f, x, v); dW = jvp(f, W, V); "
                 "reverse = gx[i] * v[i] + gW[i,j] * V[i,j]; forward = dx + dW; output forward, reverse");
    return text_string(&t);
}

Test(solvers, random_ones_have_adjoints_that_match_their_tangents_however_they_run)
{
    const machine m = support_machine(NULL);
    const seed_range seeds = support_seeds(30);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        const char *source = random_solvers(&a, seed);
        const program *p = support_expand(&a, source, DTYPE_F64);
        const program *fast = factor_sharing(&a, support_optimize(&a, warm_start(&a, p), (optimize_options){0}));
        const char *printed = print_program(&a, fast);
        const program *all[] = {p, fast, support_expand(&a, printed, DTYPE_F64)};
        void **inputs = support_random_inputs(&a, p, seed);
        const double wanted = *(double *)support_evaluate(&a, p, inputs)[0];
        for (int k = 0; k < 3; k++) {
            void **got = support_evaluate(&a, all[k], inputs);
            cr_assert(fabs(*(double *)got[0] - wanted) < 1e-9 && fabs(*(double *)got[1] - wanted) < 1e-9,
                      "form %d gives %g and %g, not %g: %s\n%s", k, *(double *)got[0], *(double *)got[1], wanted,
                      source, printed);
        }
        support_check_executor(fast, &m, &(plan_options){.compile = COMPILE_NEVER}, source);
        arena_free(&a);
    }
}

static int64_t runs_of(const program *p, call_kind kind)
{
    const timeline t = timeline_of(memory, p);
    int64_t runs = 0;
    for (const event *e = t.events; e < t.events + t.count; e++)
        runs += e->statement.kind == STATEMENT_CALL && e->statement.call->kind == kind ? e->repeats : 0;
    return runs;
}

Test(solvers, a_matrix_is_factorized_once)
{
    static const char *const sources[] = {
        "size i, j = 40; array A[i,j]; x = solve(A, b); V = inverse(A); f = x[i]^3 + V[i,i]; g = grad(f, A)",
        "size i, j = 7; size n = 3; x[j,n] = solve(A[i,n,j], b[n,i]); f = x[j,n]^3; h = hvp(f, A, V)",
        "size a, d = 2; size b, c = 5; x[c,d] = solve(A[a,c,b,d], y[b,a]); z[b,a] = solve(A[a,c,b,d], x[c,d])",
        "size i, j = 9; array A[i,j]; u[i] = 1; repeat 3 { repeat 2 { u = solve(A, u) } }"};
    const machine m = support_machine(NULL);
    for (size_t k = 0; k < sizeof sources / sizeof *sources; k++) {
        const program *p = expanded(sources[k]), *shared = factor_sharing(memory, p);
        void **inputs = support_random_inputs(memory, p, k), **wanted = support_evaluate(memory, p, inputs);
        cr_expect_eq(runs_of(shared, CALL_FACTOR), 1, "%s", sources[k]);
        cr_expect_lt(flops_of_program(memory, shared), flops_of_program(memory, p));
        cr_expect_lt(support_first_difference(p->outputs[0]->array, support_evaluate(memory, shared, inputs)[0],
                                              wanted[0], 1e-9),
                     0, "%s", sources[k]);
        support_check_executor(shared, &m, &(plan_options){.compile = COMPILE_NEVER}, sources[k]);
    }
}

Test(solvers, shared_factors_fail_only_where_a_solve_runs)
{
    const char *form = "size i, j = 6; A[i,j] = %s; u[i] = 1; repeat 2 until 1 < %d { u = solve(A, u) }; s = u[i]";
    expect_failure(factor_sharing(memory, expanded(arena_format(memory, form, "1", 0))), "singular");
    const program *idle = factor_sharing(memory, expanded(arena_format(memory, form, "1", 2)));
    const program *unknown = factor_sharing(memory, expanded(arena_format(memory, form, "inf", 0)));
    cr_expect_eq(*(double *)support_evaluate(memory, idle, NULL)[0], 6);
    cr_expect(isnan(*(double *)support_evaluate(memory, unknown, NULL)[0]));
}

Test(solvers, a_system_that_is_split_by_eigenvectors_is_singular_when_rounding_hides_its_ridge)
{
    const char *form =
        "size n, m = 11; size i, j, p, q = 12; K[i,j,p,q] = A[n,i] * A[n,p] * B[m,j] * B[m,q] + "
        "%s * (value(i) == value(p)) * (value(j) == value(q)); x = solve(K, y); f = x[i,j]^2; g = grad(f, y)";
    const program *singular =
        support_optimize(memory, expanded(arena_format(memory, form, "1e-30")), (optimize_options){0});
    cr_expect_eq(runs_of(singular, CALL_EIGH), 2);
    expect_failure(singular, "singular");
    const program *p = expanded(arena_format(memory, form, "1e-6"));
    void **inputs = support_random_inputs(memory, p, 1);
    cr_expect_lt(support_first_difference(
                     p->outputs[0]->array,
                     support_evaluate(memory, support_optimize(memory, p, (optimize_options){0}), inputs)[0],
                     support_evaluate(memory, p, inputs)[0], 1e-5),
                 0);
}
