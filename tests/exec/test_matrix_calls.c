/* The reference shares these routines with the executor, so they are judged by their defining identities. */
#include "lang/print_program.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/listing.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

TestSuite(matrix_calls, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 300);

static arena *const a = &support_arena;

/* Every output is an error, of the program and of its printed text. */
static void expect_small(const char *sizes, const char *statements)
{
    const char *source = arena_format(a, "%s; %s", sizes, statements);
    for (dtype type = DTYPE_F64; type <= DTYPE_F32; type++) {
        const program *p = support_parse(a, source, type);
        p = type == DTYPE_F64 ? p : support_parse(a, print_program(a, p), DTYPE_F64);
        const machine m = support_machine(NULL);
        executor *e = executor_make(a, p, &m, &(plan_options){.compile = COMPILE_NEVER, .threads = 3}, NULL);
        void **inputs = support_random_inputs(a, p, 1), **outputs = support_blank_outputs(a, p);
        for (int i = 0; i < p->input_count; i++)
            inputs[i] = p->inputs[i].optional ? NULL : inputs[i];
        cr_assert(e && executor_run(e, (const void *const *)inputs, outputs, NULL), "%s", source);
        for (int o = 0; o < p->output_count; o++)
            cr_assert_lt(buffer_get(type, outputs[o], 0), type == DTYPE_F64 ? 1e-11 : 1e-3, "'%s' in %s",
                         p->outputs[o]->array->name, source);
        executor_free(e);
    }
}

Test(matrix_calls, solve_and_inverse_leave_no_residual)
{
    static const int orders[] = {1, 2, 7, 16, 17, 33};
    for (size_t k = 0; k < sizeof orders / sizeof *orders; k++) {
        const char *sizes = arena_format(a, "size r, s, q = %d; size n = 50; size c, u, v = 2", orders[k]);
        expect_small(sizes, "G[r,n,s] = A[n,s,r] + 9 * (value(r) == value(len(s) - 1 - s));"
                            "x[c,s,n] = solve(G[r,n,s], y[n,r,c]);"
                            "e max= abs(sum(s: G[r,n,s] * x[c,s,n]) - y[n,r,c])");
        expect_small(sizes, "H[r,c,u,s] = A[r,c,u,s] + 12 * (value(2*r+c) == value(len(s)*u+s));"
                            "Hinv = inverse(H); x = solve(H, b);"
                            "e max= abs(sum(u,s: H[r,c,u,s] * Hinv[u,s,q,v]) - (value(2*r+c) == value(2*q+v)));"
                            "f max= abs(sum(u,s: H[r,c,u,s] * x[u,s]) - b[r,c])");
    }
}

#define ORTHONORMAL(U) "o max= abs(sum(i,u: " U "[n,i,u,m] * " U "[n,i,u,p]) - (value(m) == value(p)));"
#define ORIENTED "top[n,m] max= U[n,i,u,m]; sign max= abs(U[n,i,u,m]) - top[n,m];"

Test(matrix_calls, factors_are_orthonormal_ordered_and_signed)
{
    static const int shapes[][2] = {{1, 2}, {2, 9}, {8, 3}, {15, 30}};
    for (size_t k = 0; k < sizeof shapes / sizeof *shapes; k++) {
        int rows = shapes[k][0], columns = shapes[k][1], least = 2 * rows < columns ? 2 * rows : columns;
        const char *sizes = arena_format(a, "size n = 4; size u, v = 2; size i, l = %d; size j = %d", rows, columns);
        expect_small(arena_format(a, "%s; size d = %d", sizes, least - 1),
                     "U[n,i,u,m], S[m,n], V[j,m,n] = svd(A[i,j,n,u]);" ORTHONORMAL("U") ORIENTED
                     "e max= abs(sum(m: U[n,i,u,m] * S[m,n] * V[j,m,n]) - A[i,j,n,u]); rise max= S[d+1,n] - S[d,n]");
        expect_small(sizes,
                     "Q[n,i,u,m], R[n,m,j] = qr(A[i,j,n,u]);" ORTHONORMAL(
                         "Q") "e max= abs(sum(m: Q[n,i,u,m] * R[n,m,j]) - A[i,j,n,u]);"
                              "below max= abs(R[n,m,j]) * (value(j) < value(m)) - R[n,m,j] * (value(j) == value(m))");
        expect_small(
            arena_format(a, "%s; size m, p = 2", sizes),
            "H[n,i,u,l,v] = A[n,i,u,l,v] + A[n,l,v,i,u]; w[n,m], U[n,i,u,m] = eigh(H[n,i,u,l,v]);" ORTHONORMAL("U")
                ORIENTED
            "e max= abs(sum(l,v: H[n,i,u,l,v] * U[n,l,v,m]) - w[n,m] * U[n,i,u,m]); rise max= w[n,1] - w[n,0]");
    }
}

#define MATRIX(w, x, y, z) "array A[2,2]; A[0,0] = " #w "; A[0,1] = " #x "; A[1,0] = " #y "; A[1,1] = " #z "; "

Test(matrix_calls, give_known_results)
{
    static const char *const cases[][2] = {
        {MATRIX(2, 1, 1, 2) "w, U = eigh(A)", "U = 0.707107 0.707107 0.707107 -0.707107; w = 3 1"},
        {MATRIX(-5, 0, 0, 2) "size m = 1; w[m], U[i,m] = eigh(A[i,j])", "U = 0 1; w = 2"},
        {MATRIX(0, -2, 3, 0) "U, S, V = svd(A)", "S = 3 2; U = 0 1 1 0; V = 1 0 0 -1"},
        {MATRIX(3, 0, 4, 5) "size m = 1; Q[i,m], R[m,j] = qr(A[i,j])", "Q = 0.6 0.8; R = 5 4"},
        {MATRIX(1e-200, 0, 1, 1e100) "B = inverse(A)", "B = 1e+200 0 -1e+100 1e-100"},
        {MATRIX(1, 1, 1, 1 + 2 ^ -30) "B = inverse(A); b = B[1,1] / 2^30", "b = 1"},
        {MATRIX(1, inf, 1, 2) "U, S, V = svd(A); output S", "S = nan nan"},
        {"h = 4; b = 2; x = solve(h, b); y = inverse(h)", "x = 0.5; y = 0.25"},
        {"size i, j = 0; A[i,j] = 1; B = inverse(A)", "B ="},
    };
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        const char *got = support_results(a, cases[k][0], DTYPE_F64);
        cr_expect_str_eq(got, cases[k][1], "%s gives %s", cases[k][0], got);
    }
}

/* The kernel matrix of a Gaussian process, whose condition number is 1e8. */
Test(matrix_calls, f32_has_no_limit_of_its_own_on_the_condition)
{
    const program *p =
        support_parse(a,
                      "size i, j = 200; K[i,j] = exp(-(value(i - j) / 100)^2) + 2e-6 * (value(i - j) == 0)\n"
                      "b[i] = K[i,0]; x = solve(K, b)",
                      DTYPE_F32);
    const float *x = support_evaluate(a, p, NULL)[0];
    for (int i = 0; i < 200; i++)
        cr_assert(fabsf(x[i] - (float)(i == 0)) < 1e-5);
}

Test(matrix_calls, a_singular_matrix_is_an_error_that_names_the_statement)
{
    static const char *const cases[][2] = {
        {"size i, j = 3; A[i,j] = value(3*i+j+1) / 8\nB = inverse(A)",
         "inverse that gives 'B', the matrix is singular"},
        {"size i, j = 40; size k = 39; array A[i,j] f64; array F[i,k] f64; A[i,j] = F[i,k] * G[k,j]\nrepeat 2 { step: "
         "x = solve(A, b) }",
         "'step'"},
        {"size n = 900; size i, j = 3; A[n,i,j] = F[n,i,j] * (value(n) < 700)\nx[n,j] = solve(A[n,i,j], b[n,i])",
         "matrix 700 "},
    };
    const machine m = support_machine(NULL);
    for (size_t k = 0; k < 2 * sizeof cases / sizeof *cases; k++) {
        const program *p = support_parse(a, cases[k / 2][0], k % 2 ? DTYPE_F32 : DTYPE_F64);
        executor *e = executor_make(a, p, &m, &(plan_options){.compile = COMPILE_NEVER, .threads = 8}, NULL);
        hbltile_diag diag = {0};
        cr_assert_not(
            executor_run(e, (const void *const *)support_random_inputs(a, p, 1), support_blank_outputs(a, p), &diag),
            "%s", cases[k / 2][0]);
        cr_expect(diag.status == HBLTILE_INVALID && diag.line == 2 && strstr(diag.message, cases[k / 2][1]), "%s",
                  diag.message);
        executor_free(e);
    }
}
