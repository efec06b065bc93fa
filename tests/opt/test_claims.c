/* Declared symmetries and orthonormal arrays: which are proved, and that the false ones end the run. */
#include "base/text.h"
#include "exec/mirror.h"
#include "exec/reference/reference.h"
#include "loopnest/counting/flops.h"
#include "opt/claims.h"
#include "opt/storage/pack.h"
#include "support/evaluate.h"
#include "support/passes.h"

#include <criterion/criterion.h>
#include <string.h>

static const char declarations[] = "size i, j, k, l = 9; size t = 3; array S[i,j] symmetric(i,j); "
                                   "array C[i,j] symmetric(i,j); array K[i,j] antisymmetric(i,j); "
                                   "array R[t,i,j] symmetric(i,j); array A[i,j]\n";

typedef enum { PROVED, TRUE_BY_TEST, FALSE_BY_TEST } verdict;

static void check(const char *statements, verdict wanted, const char *words)
{
    for (int narrow = 0; narrow < 2; narrow++) {
        arena a = {0};
        const program *written =
            support_parse(&a, arena_format(&a, "%s%s", declarations, statements), narrow ? DTYPE_F32 : DTYPE_F64);
        const program *guarded = claims_guard(&a, written);
        cr_expect((guarded->value_count == written->value_count) == (wanted == PROVED), "%s", statements);

        void **inputs = support_random_inputs(&a, written, 1), **outputs = support_blank_outputs(&a, written);
        for (int i = 0; i < written->input_count; i++)
            cr_assert(mirror_average(written->inputs[i].value->array, inputs[i]));
        const program *runs = pack_symmetric(&a, support_optimize(&a, guarded, (optimize_options){0}));
        hbltile_diag diag = {0};
        const bool ran = reference_run_program(runs, (const void *const *)inputs, outputs, 1, &diag);
        cr_assert(ran == (wanted != FALSE_BY_TEST), "%s: %s", statements, diag.message);
        if (ran)
            support_assert_outputs(written, outputs, support_evaluate(&a, written, inputs), statements);
        else
            cr_expect(strstr(diag.message, words) && diag.status == HBLTILE_INVALID, "%s", diag.message);
        arena_free(&a);
    }
}

Test(claims, what_the_formula_shows_needs_no_test)
{
    check("C[i,j] = A[i,k] * A[j,k] + S[i,j]; C[i,i] += x[i]", PROVED, NULL);
    check("G[i,j] = A[k,i] * S[k,l] * A[l,j]; C[i,j] = exp(G[i,j] / 9)", PROVED, NULL);
    check("K[i,j] = A[i,j] - A[j,i]; C[i,j] = K[i,k] * K[k,j]", PROVED, NULL);
    check("C[i,j] = 0; repeat 3 { C[i,j] = C[i,k] * C[k,j] / 9 + S[i,j] }", PROVED, NULL);
    check("for t { R[t,i,j] = x[t,i] * x[t,j] * S[i,j] }", PROVED, NULL);
}

Test(claims, a_true_symmetry_passes_its_test)
{
    check("T[k,j] = S[k,l] * A[l,j]; C[i,j] = A[k,i] * T[k,j]", TRUE_BY_TEST, NULL);
    check("for i { C[i,j] = x[i] * x[j] }", TRUE_BY_TEST, NULL);
    check("C[i,j] = S[i,j] / (value(i) + value(j) - 5) where i != j", TRUE_BY_TEST, NULL);
}

Test(claims, terms_that_cancel_to_their_rounding_pass)
{
    check("T[k,j] = S[k,l] * A[l,j]; U[i,l] = A[k,i] * S[k,l]; K[i,j] = A[k,i] * T[k,j] - U[i,l] * A[l,j]",
          TRUE_BY_TEST, NULL);
}

Test(claims, a_false_symmetry_ends_the_run)
{
    check("C[i,j] = S[i,k] * A[k,j]; y[i] = C[i,j] * x[j]", FALSE_BY_TEST, "'C' symmetric");
    check("B[i,j] = 1e9 * S[i,j]; D[i,j] = 1e-9 * A[i,j]; C[i,j] = B[i,k] * D[k,j]", FALSE_BY_TEST, "'C' symmetric");
    check("C[i,j] = A[i,k] * A[j,k] where i <= j", FALSE_BY_TEST, "triangle");
    check("C[i,j] = S[i,j]; C[0,1] = log(-1)", FALSE_BY_TEST, "'C' symmetric");
    check("K[i,j] = x[i] * x[j]", FALSE_BY_TEST, "'K' antisymmetric");
    check("C = inverse(A)", FALSE_BY_TEST, "'C' symmetric");
    check("for i { C[i,j] = x[i] * z[j] }", FALSE_BY_TEST, "'C' symmetric");
    check("for t { R[t,i,j] = x[t,i] * z[t,j] }", FALSE_BY_TEST, "'R' symmetric");
    check("C[i,j] = S[i,j]; repeat 2 { C[i,j] += x[i] }", FALSE_BY_TEST, "'C' symmetric");
}

/* A has a huge first element. Its others are 1, but for one that is `odd`. */
static bool runs_beside_huge_element(const char *source, double odd)
{
    arena a = {0};
    const program *p = claims_guard(&a, support_parse(&a, arena_format(&a, "size i, j, k = 4; %s", source), DTYPE_F64));
    const double elements[] = {1e30, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, odd, 1, 1, 1, 1};
    hbltile_diag diag = {0};
    const bool ran = mirror_test_input(p->inputs[0].value->array, elements, 1, &diag) &&
                     reference_run_program(support_optimize(&a, p, (optimize_options){0}), (const void *[]){elements},
                                           support_blank_outputs(&a, p), 1, &diag);
    arena_free(&a);
    return ran;
}

Test(claims, a_huge_element_hides_no_asymmetry)
{
    static const char *const programs[] = {
        "array A[i,j] symmetric(i,j); y[i] = A[i,j]", "array C[i,j] symmetric(i,j); C[i,j] = A[i,j]",
        "array C[i,j] symmetric(i,j); B[i,j] = 2 * A[i,j]; C[i,j] = B[i,k] * A[k,j]"};
    for (size_t k = 0; k < sizeof programs / sizeof *programs; k++) {
        cr_expect(runs_beside_huge_element(programs[k], 1 + 1e-12), "%s", programs[k]);
        cr_expect(!runs_beside_huge_element(programs[k], 1.5), "%s", programs[k]);
    }
}

Test(claims, rows_that_are_all_rounding_pass)
{
    const char *rank_one = "P[i,j] = A[i,0] * A[j,0]; Q[i,k], U[k,j] = qr(A[i,j]); T[k,j] = P[k,l] * Q[l,j]; "
                           "G[i,j] = Q[k,i] * T[k,j]; C[i,j] = %s; output C";
    arena a = {0};
    check(arena_format(&a, rank_one, "G[i,j]"), TRUE_BY_TEST, NULL);
    check(arena_format(&a, rank_one, "max(G[i,j], 0)"), TRUE_BY_TEST, NULL);
    arena_free(&a);
}

Test(claims, an_orthonormal_array_is_tested_even_if_it_cancels)
{
    check("U[i,k], T[k,j] = qr(A[i,j]); Q[i,j] = -U[i,j]; orthonormal Q; y[i] = Q[k,i] * Q[k,j] * x[j]; output y",
          TRUE_BY_TEST, NULL);
    check("orthonormal A; y[i] = A[k,i] * A[k,j] * x[j]", FALSE_BY_TEST, "'A' is declared orthonormal");
    check("U[i,k], T[k,j] = qr(A[i,j]); repeat 2 { Q[i,j] = 1.001 * U[i,j]; orthonormal Q; "
          "x[i] = Q[k,i] * Q[k,j] * x[j] }; output x",
          FALSE_BY_TEST, "'Q' is declared orthonormal");
}

Test(claims, a_tested_orthonormal_array_still_cancels)
{
    static const char *const products[] = {"Y[i,d] = Q[k,i] * Q[k,j] * X[j,d]",
                                           "Y[i,d] = Q[k,i] * Q[k,j] * X[j,d] + X[i,d]",
                                           "T[k,d] = Q[k,j] * X[j,d]; Y[i,d] = Q[k,i] * T[k,d]"};
    for (size_t k = 0; k < sizeof products / sizeof *products; k++) {
        arena a = {0};
        const char *source = arena_format(&a, "size i, j = 50; size k, d = 1000; orthonormal Q; %s", products[k]);
        const program *guarded = claims_guard(&a, support_parse(&a, source, DTYPE_F64));
        cr_expect(flops_of_program(&a, support_optimize(&a, guarded, (optimize_options){0})) < 1e6, "%s", source);
        arena_free(&a);
    }
}
