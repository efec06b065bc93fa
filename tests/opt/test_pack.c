/* Packed programs give the results of the same programs without their declarations, in fewer flops. */
#include "lang/print_program.h"
#include "loopnest/counting/flops.h"
#include "opt/storage/pack.h"
#include "support/evaluate.h"
#include "support/listing.h"
#include "support/passes.h"
#include "support/random_program.h"
#include "support/random_symmetry.h"

#include <criterion/criterion.h>

TestSuite(pack, .timeout = 600);

static void expect_outputs(arena *a, const program *p, void *const *inputs, void *const *wanted, const char *what)
{
    void **got = support_evaluate(a, p, inputs);
    for (int o = 0; o < p->output_count; o++) {
        const array *of = p->outputs[o]->array;
        const int64_t at = support_first_difference(of, got[o], wanted[o], of->type == DTYPE_F64 ? 1e-9 : 1e-4);
        if (at >= 0)
            cr_assert_fail("element %d of %s is %.17g, not %.17g, %s", (int)at, of->name,
                           buffer_get(of->type, got[o], at), buffer_get(of->type, wanted[o], at), what);
    }
}

/* As written, optimized, and read back from what `show` prints. */
static void expect_like_plain(arena *a, const char *source, const char *plain, dtype type, uint64_t seed)
{
    const program *written = support_expand(a, source, type),
                  *optimized = support_optimize(a, written, (optimize_options){0});
    void **inputs = support_symmetric_inputs(a, written, seed);
    void **wanted = support_evaluate(a, support_expand(a, plain, type), inputs);
    const char *shown = print_program(a, optimized);
    const program *read_back = support_expand(a, shown, type);
    const program *const programs[] = {written, pack_symmetric(a, written), pack_symmetric(a, optimized), read_back,
                                       pack_symmetric(a, read_back)};
    for (size_t k = 0; k < sizeof programs / sizeof *programs; k++)
        expect_outputs(a, programs[k], inputs, wanted,
                       arena_format(a, "in form %zu of seed %d:\n%s\nshown as:\n%s", k, (int)seed, source, shown));
}

Test(pack, random_programs_keep_their_results)
{
    const seed_range seeds = support_seeds(150);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        const char *source = support_random_symmetry(&a, seed);
        expect_like_plain(&a, source, support_without_symmetry(&a, source), DTYPE_F64, seed);
        arena_free(&a);
    }
}

#define SIZES "size a, b, c, e, f, g = 6; size i, j, k, m, n = 4; size t = 3\n"
#define BOTH(name, x, y) "array " name "[" x "," y "] antisymmetric(" x ") antisymmetric(" y ")\n"
#define LADDER BOTH("V", "a,b", "e,f") BOTH("T", "e,f", "i,j")
#define PAIRED "array V[a,b,e,f] symmetric((a,e),(b,f)); array T[a,b,i,j] symmetric((a,i),(b,j))\n"
#define EIGHTFOLD(name) "array " name "[a,b,e,f] symmetric(a,b) symmetric(e,f) symmetric((a,b),(e,f))\n"
#define MATRIX "array S[a,b] symmetric(a,b); array A[a,b] antisymmetric(a,b)\n"

Test(pack, flops_fall_with_the_unique_tuples)
{
    static const struct {
        const char *source;
        double flops;
    } cases[] = {
        {LADDER BOTH("Z", "a,b", "i,j") "Z[a,b,i,j] = V[a,b,e,f] * T[e,f,i,j]", 2 * 15 * 15 * 6},
        {LADDER "Z[a,b,i,j] = V[b,a,e,f] * T[f,e,i,j]", 2 * 15 * 15 * 6},
        {LADDER "Z[a,b,i,j] = X[a,b,i,j]; Z[a,b,i,j] += V[a,b,e,f] * T[e,f,i,j]", 2 * 15 * 15 * 6 + 576},
        {LADDER "Z[a,b,i,j] = F[a,e] * T[e,b,i,j]", 2 * 6 * 6 * 6 * 6},
        {LADDER "E = T[a,b,i,j] * T[a,b,i,j]", 4 * 15 * 6},
        {PAIRED "array Z[a,b,i,j] symmetric((a,i),(b,j)); Z[a,b,i,j] = V[a,b,e,f] * T[e,f,i,j]", 2 * 21 * 36 * 16},
        {EIGHTFOLD("V") "array D[e,f] symmetric(e,f); J[a,b] = V[a,b,e,f] * D[e,f]", 3 * 21 * 21},
        {EIGHTFOLD("V") EIGHTFOLD("Z") "Z[a,b,c,g] = V[a,b,e,f] * V[c,g,e,f]", 2 * 231 * 21},
        {EIGHTFOLD("V") "E max= V[a,b,e,f]", 231},
        {"size l = 9; array C[a,b] symmetric(a,b); C[a,b] = X[a,l] * X[b,l]", 2 * 21 * 9},
        {"size l = 9; array C[a,b,c] symmetric(a,b,c); C[a,b,c] = X[a,l] * X[b,l] * X[c,l]", 3 * 56 * 9},
        {"array W[a,b,c,i] antisymmetric(a,b,c); G[i,j] = W[a,b,c,i] * W[a,b,c,j]", 2 * 20 * 10},
        {"array W[a,b,c] antisymmetric(a,b,c); Y[a,b,i] = W[a,b,c] * X[c,i]", 2 * 15 * 6 * 4}};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        arena a = {0};
        const char *source = arena_format(&a, SIZES "%s", cases[k].source);
        const double flops = flops_of_program(&a, pack_symmetric(&a, support_expand(&a, source, DTYPE_F64)));
        cr_expect_eq(flops, cases[k].flops, "%g flops, not %g, in:\n%s", flops, cases[k].flops, source);
        expect_like_plain(&a, source, support_without_symmetry(&a, source), k % 2 ? DTYPE_F32 : DTYPE_F64, k);
        arena_free(&a);
    }
}

Test(pack, other_statements_keep_their_results)
{
    static const char *const sources[] = {
        MATRIX
        "x = sum(a, b: exp(A[a,b]^2)); y max= A[a,b] * A[a,b] - 1; z min= S[a,b]; w *= 1 + S[a,b]; d = S[a,b] * A[a,b]",
        MATRIX "repeat 3 { S[a,b] min= S[a,c] + S[c,b] }; output S",
        MATRIX "repeat 9 until S[1,0] > 2 { S[a,b] += A[a,c] * A[b,c] }; output S",
        MATRIX "fixpoint S tol 1e-13 { S[a,b] = A[a,c] * A[b,c] + 0.5 * S[a,b] }; output S",
        MATRIX "S[a,a] += 9; S[0,0] = 8; x = solve(S, y); I = inverse(S); output x, I, S",
        MATRIX "S[a,b] += A[a,c] * A[b,c] where a != b; z = S[a,b] * S[a,b] where a < b; y = S[i,j] * A[i+1,j]",
        MATRIX "Y[a,b] = S[a,b] * value(a - b); Z[a,b] = A[5-a,5-b] * (value(a) != value(b))",
        MATRIX "for b { S[a,b] = A[a,c] * A[b,c] }; y[a] = S[a,b] * S[b,a]",
        MATRIX "Y[a,b] = 2 * A[a,b]; for c { y[c] = Y[c,a] * Y[a,c] }; output y",
        MATRIX "array H[t,a,b] antisymmetric(a,b)\n"
               "for t { A[a,b] = S[a,c] * A[c,b] + A[a,e] * S[e,b] + H[2-t,a,b]; H[t,a,b] = A[a,b] }; output A, H",
        "array P[t,a,b] pad 1 antisymmetric(a,b); Y[t,a,b] = P[t+1,a,b]; Z[a,b] = P[0,a+1,b+1]\n"
        "W[t,c] = P[t-1,a,b] * P[0,a,b] * x[c]; for t { Q[t,a,b] = P[t+1,a,b] }",
        "array W[2,2,2] antisymmetric(1,2,3); array Y[2,2,2] antisymmetric(1,2,3); size p, q, r = 2\n"
        "Y[p,q,r] = 2 * W[p,q,r]; z[p] = Y[p,q,r] + 1; output Y, z",
        "array R[a,b,c,i,j,k] symmetric((a,i),(b,j),(c,k)); z = R[a,b,c,i,j,k]^2; Y[a,b,i,j] = R[a,b,c,i,j,k] * "
        "x[c,k]"};
    for (size_t k = 0; k < sizeof sources / sizeof *sources; k++) {
        arena a = {0};
        const char *source = arena_format(&a, SIZES "%s", sources[k]);
        expect_like_plain(&a, source, support_without_symmetry(&a, source), DTYPE_F64, k);
        arena_free(&a);
    }
}

/* The twin has the symmetry only because it averages a plain array, so its derivatives by that are projected too. */
Test(pack, derivatives_are_those_of_the_mean_over_the_group)
{
    static const char *const means[][2] = {
        {"symmetric(a,b,c)", "(X[a,b,c,e] + X[b,a,c,e] + X[a,c,b,e] + X[c,b,a,e] + X[b,c,a,e] + X[c,a,b,e]) / 6"},
        {"antisymmetric(a,c) symmetric(b,e)", "(X[a,b,c,e] - X[c,b,a,e] + X[a,e,c,b] - X[c,e,a,b]) / 4"},
        {"symmetric((a,b),(c,e)) antisymmetric(a,b)", "(X[a,b,c,e] - X[b,a,c,e] - X[a,b,e,c] + X[b,a,e,c] + "
                                                      "X[c,e,a,b] - X[c,e,b,a] - X[e,c,a,b] + X[e,c,b,a]) / 8"}};
    static const char rest[] = "Y[a] = sin(M[a,b,c,e]) * W[b,c,e]; loss = Y[a]^2 * u[a]\n"
                               "G = grad(loss, X); B = vjp(Y, X, u); D = jvp(Y, X, V); P = hvp(loss, X, V)\n"
                               "J = jacobian(Y, X); H = hessian(loss, X); K = hessian(loss, W, X)\n"
                               "output G, B, D, P, J, H, K";
    for (size_t k = 0; k < sizeof means / sizeof *means; k++) {
        arena a = {0};
#define FORM "size a, b, c, e = 3; array X[a,b,c,e] %s\nM[a,b,c,e] = %s\n%s"
        expect_like_plain(&a, arena_format(&a, FORM, means[k][0], "X[a,b,c,e]", rest),
                          arena_format(&a, FORM, "", means[k][1], rest), DTYPE_F64, k);
        arena_free(&a);
    }
}

Test(pack, the_optimizer_knows_the_symmetries)
{
    static const struct {
        const char *source;
        double flops;
    } cases[] = {{MATRIX "y[a] = S[a,b] * x[b] + S[c,a] * x[c]", 2 * 36 + 6},
                 {MATRIX "y[a] = A[a,b] * x[b] + A[c,a] * x[c] + z[a]", 0},
                 {MATRIX "y[a] = tanh(sum(b: S[a,b] * x[b])); z[a] = exp(sum(b: S[b,a] * x[b]))", 2 * 36 + 2 * 6},
                 /* Two sites of a chain: the Hessian is the mean of an operator and its transpose, which are one. */
                 {"array E[a,t,b] symmetric(a,b); array W[t,i,j] symmetric(i,j)\n"
                  "half = 0.5 * x[a,i] * E[a,t,b] * W[t,i,j] * x[b,j]; r = hvp(half, x, v); output r",
                  2 * 6 * 3 * 4 * (6 + 4)}};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        arena a = {0};
        const char *source = arena_format(&a, SIZES "%s", cases[k].source);
        const optimize_options options = {.fast_math = cases[k].flops == 0}; /* only then may the terms cancel */
        const program *optimized = support_optimize(&a, support_expand(&a, source, DTYPE_F64), options);
        cr_expect_leq(flops_of_program(&a, optimized), cases[k].flops, "%s", print_program(&a, optimized));
        expect_like_plain(&a, source, support_without_symmetry(&a, source), DTYPE_F64, k);
        arena_free(&a);
    }
}
