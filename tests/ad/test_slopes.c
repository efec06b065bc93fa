/* Slopes that exist are finite, whatever the scale; where a factorization has none, the run says why. */
#include "base/random.h"
#include "exec/reference/reference.h"
#include "support/evaluate.h"
#include "support/listing.h"
#include "support/passes.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

static arena memory;

static void release(void)
{
    arena_free(&memory);
}

TestSuite(slopes, .timeout = 120, .fini = release);

/* Of statements that make the scalar y from the scalar x. The error may be relative to the slope, or to `floor`. */
static void expect_slopes(const char *statements, dtype type, double x, long double first, long double second,
                          double floor)
{
    const char *source = arena_format(&memory,
                                      "%s; v = 1; a = grad(y, x); b = jvp(y, x, v); c = hvp(y, x, v); "
                                      "d = grad(a, x); output a, b, c, d",
                                      statements);
    const program *p = support_expand(&memory, source, type);
    void **inputs = support_random_inputs(&memory, p, 0);
    buffer_set(type, inputs[0], 0, x);
    const double tolerance = type == DTYPE_F32 ? 1e-4 : 1e-11;
    for (int optimized = 0; optimized < 2; optimized++) {
        void **got =
            support_evaluate(&memory, optimized ? support_optimize(&memory, p, (optimize_options){0}) : p, inputs);
        for (int o = 0; o < 4; o++) {
            const double own = buffer_get(type, got[o], 0), wanted = (double)(o < 2 ? first : second);
            cr_expect(fabs(own - wanted) <= tolerance * (fabs(wanted) + floor),
                      "%s of %s at %g is %g, not %g (optimized: %d)", p->outputs[o]->array->name, statements, x, own,
                      wanted, optimized);
        }
    }
}

Test(slopes, of_saturated_functions)
{
    uint64_t state = 1;
    for (int trial = 0; trial < 24; trial++) {
        const dtype type = trial % 2 ? DTYPE_F32 : DTYPE_F64;
        const double overflow = type == DTYPE_F32 ? 88 : 709;
        const double x = round(overflow * 3 * (random_unit(&state) - 0.5));
        const long double e = expl(x), sigmoid = e / (1 + e), first = 0.25L / powl(coshl(x / 2), 2);
        const long double second = -first * tanhl(x / 2);
        if (fabs(fabs(x) - overflow) < 20) /* the slopes are subnormal */
            continue;

        for (const char *const *spelling =
                 (const char *[]){"y = 1 / (1 + exp(-x))", "e = exp(-x); s = 1 + e; y = 1 / s", "y = (1 + exp(-x))^-1",
                                  "y = 1 - 1 / (exp(x) + 1)", NULL};
             *spelling; spelling++)
            expect_slopes(*spelling, type, x, first, second, 1e-12);
        expect_slopes("y = tanh(x / 2) / 2", type, x, first, second, fabs(x) < overflow ? 0 : 1e-30);
        expect_slopes("y = x / (1 + exp(-x))", type, x, sigmoid + x * first, 2 * first + x * second, 1);
        expect_slopes("e = exp(x); y = min(e, 5)", type, x, e < 5 ? e : 0, e < 5 ? e : 0, 1e-30);
        expect_slopes("y = exp(-exp(x))", type, x, -expl(x - e), (e - 1) * expl(x - e), 1e-30);
        if (x < overflow) {
            expect_slopes("y = exp(x) / (1 + exp(x))", type, x, first, second, 1);
            expect_slopes("y = log(1 + exp(x))", type, x, sigmoid, first, 1);
        }
    }
}

Test(slopes, of_quotients_and_roots_at_extreme_scales)
{
    for (int sign = -1; sign <= 1; sign += 2) {
        const double x = ldexp(1, sign * 600);
        expect_slopes(sign > 0 ? "s = 2^900; y = s / x" : "s = 2^-900; y = s / x", DTYPE_F64, x,
                      -ldexpl(1, sign * -300), ldexpl(2, sign * -900), 0);
        expect_slopes("y = sqrt(sqrt(x))", DTYPE_F64, ldexp(1, sign * 400), ldexpl(0.25, sign * -300),
                      ldexpl(-0.1875, sign * -700), 0);
    }
}

static void expect_results(const char *source, const char *wanted)
{
    const char *got = support_results(&memory, source, DTYPE_F64);
    cr_expect_str_eq(got, wanted, "%s\ngives %s", source, got);
}

/* A chain of four states, which can only stay or step on. After two steps the last is still impossible, and the
 * logarithm of the total weight is 2 x + log(4). */
Test(slopes, in_log_space_pass_over_impossible_states)
{
    for (const char *const *step =
             (const char *[]){"u[j] = log(sum(i: exp(Z[i,j])))",
                              "m[j] = -1e30; m[j] max= Z[i,j]; s[j] = exp(Z[i,j] - m[j]); u[j] = m[j] + log(s[j])",
                              NULL};
         *step; step++) {
        const char *statements =
            arena_format(&memory,
                         "array x; size i, j = 4; M[i,j] = log((value(j) == value(i)) + (value(j) == value(i + 1))); "
                         "u[i] = log((value(i) == 0)); repeat 2 { Z[i,j] = u[i] + M[i,j] + x; %s }; "
                         "y = log(sum(i: exp(u[i]))); y = (y - log(4))^2",
                         *step);
        for (dtype type = DTYPE_F64; type <= DTYPE_F32; type++)
            expect_slopes(statements, type, 1.5, 12, 8, 0);
    }
}

Test(slopes, of_an_overflow_from_an_earlier_pass)
{
    expect_slopes("array x; e = 0; repeat 2 { y = 1 / (1 + e); e = exp(-x) }", DTYPE_F32, -200, 0, 0, 1e-30);
}

Test(slopes, of_powers_and_norms_at_0)
{
    expect_results("size i = 3; x[i] = 0; p[i] = value(i); f = x[i]^p[i]; g = grad(f, x); H = hessian(f, x); "
                   "h[i] = H[i,i]; output g, h",
                   "g = 0 1 0; h = 0 0 2");
    expect_results("x = 2; p = 0; f = x^p; h = hessian(f, x, p); k = hessian(f, p, x); output h, k",
                   "h = 0.5; k = 0.5");

    expect_results("size i = 2; x[i] = 0; q = x[i]^2; f = q^0.5; g = grad(f, x); output g", "g = 0 0");
    const char *norm = "size i = 2; x[i] = 0; q = x[i]^2; r = sqrt(q); %s; output g";
    expect_results(arena_format(&memory, norm, "f = (1 + r) * exp(-r); g = grad(f, x)"), "g = 0 0");
    expect_results(arena_format(&memory, norm, "f = 1 / r; g = grad(f, x)"), "g = nan nan");
    expect_results(arena_format(&memory, norm, "f = r; g = grad(f, q)"), "g = inf");
    expect_results(arena_format(&memory, norm, "f = r^2; g = hessian(f, x)"), "g = nan nan nan nan");
}

/* Each point's term with itself is 0, but has a curvature of 10^9. */
Test(slopes, of_pair_forces_keep_their_digits)
{
    const char *form = "size i, j = 6; size k = 2; q[i,j] = (X[i,k] - X[j,k])^2; e = 1 / sqrt(q[i,j] + 1e-6) %s; "
                       "a = hvp(e, X, V); g = grad(e, X); b = vjp(g, X, V); H = hessian(e, X); output a, b, H";
    const program *p = support_expand(&memory, arena_format(&memory, form, ""), DTYPE_F32);
    const program *apart = support_expand(&memory, arena_format(&memory, form, "where j != i"), DTYPE_F32);
    void **inputs = support_random_inputs(&memory, p, 1), **wanted = support_evaluate(&memory, apart, inputs);
    support_assert_outputs(p, support_evaluate(&memory, p, inputs), wanted, "as written");
    support_assert_outputs(p, support_evaluate(&memory, support_optimize(&memory, p, (optimize_options){0}), inputs),
                           wanted, "optimized");
}

/* A is scale * Q diag(values) Q', with Q a seeded reflection, or the identity for seed 0. Gives g, or the message. */
static const void *run_on_spectrum(const char *statements, const double values[4], double scale, dtype type,
                                   uint64_t seed, hbltile_diag *diag)
{
    const char *source = arena_format(&memory, "size i, j = 4; array A[i,j]; array W[i,j]; %s; output g", statements);
    const program *p = support_optimize(&memory, support_expand(&memory, source, type), (optimize_options){0});
    void **inputs = support_random_inputs(&memory, p, seed), **outputs = support_blank_outputs(&memory, p);
    double u[4], length = 0;
    for (uint64_t k = 0, state = seed; k < 4; k++) {
        u[k] = random_unit(&state) - 0.5;
        length += u[k] * u[k];
    }
    const double twice = seed ? 2 / length : 0;
    for (int at = 0; at < 16; at++) {
        double sum = 0;
        for (int k = 0; k < 4; k++)
            sum += ((at / 4 == k) - twice * u[at / 4] * u[k]) * values[k] * ((at % 4 == k) - twice * u[at % 4] * u[k]);
        buffer_set(type, inputs[support_input(p, "A")], at, scale * sum);
    }
    return reference_run_program(p, (const void *const *)inputs, outputs, 1, diag) ? outputs[0] : NULL;
}

/* The statements make g, the largest error of a derivative. */
static void expect_right(const char *statements, const double values[4], double scale, dtype type)
{
    for (uint64_t seed = 0; seed < 3; seed++) {
        hbltile_diag diag;
        const void *error = run_on_spectrum(statements, values, scale, type, seed, &diag);
        cr_assert(error, "%s\ngives %s", statements, diag.message);
        cr_expect(buffer_get(type, error, 0) < (type == DTYPE_F32 ? 1e-4 : 1e-10), "%s\nerrs by %g at scale %g",
                  statements, buffer_get(type, error, 0), scale);
    }
}

static void expect_error(const char *statements, const double values[4], const char *words)
{
    for (uint64_t seed = 0; seed < 4; seed++) {
        hbltile_diag diag;
        cr_assert_null(run_on_spectrum(statements, values, 1, seed % 2 ? DTYPE_F32 : DTYPE_F64, seed, &diag),
                       "accepted: %s", statements);
        cr_expect(strstr(diag.message, words), "%s\ngives %s", statements, diag.message);
    }
}

#define EIGH "w[m], U[i,m] = eigh(A[i,j]); "
#define SVD "U[i,m], w[m], V[m,j] = svd(A[i,j]); "
#define QR "Q[i,m], R[m,j] = qr(A[i,j]); "

Test(slopes, of_factorizations_at_extreme_scales)
{
    for (const char *const *product =
             (const char *[]){EIGH "Y[i,j] = U[i,m] * w[m] * U[j,m]", SVD "Y[i,j] = U[i,m] * w[m] * V[m,j]",
                              QR "Y[i,j] = Q[i,m] * R[m,j]", NULL};
         *product; product++) {
        const char *statements = arena_format(&memory,
                                              "%s; S[i,j] = W[i,j] + W[j,i]; B = vjp(Y, A, S); F = jvp(Y, A, S); "
                                              "g = abs(B[i,j] - S[i,j]) + abs(F[i,j] - S[i,j])",
                                              *product);
        for (int sign = -1; sign <= 1; sign += 2) {
            expect_right(statements, (double[]){8, 6, 4, 2}, pow(1e30, sign), DTYPE_F32);
            expect_right(statements, (double[]){8, 6, 4, 2}, pow(1e200, sign), DTYPE_F64);
        }
    }
}

Test(slopes, of_vectors_with_repeated_values_are_refused)
{
    const double twice[] = {3, 3, 2, 1}, nearly[] = {3 + 1e-12, 3, 2, 1}, ones[] = {1, 1, 1, 1},
                 deficient[] = {3, 2, 0, 0};
    expect_error(EIGH "y = U[i,m] * exp(w[m]) * U[j,m] * W[i,j]; g = grad(y, A)", twice, "eigenvalue is repeated");
    expect_error(EIGH "y = U[i,m] * exp(w[m]) * U[j,m] * W[i,j]; g = grad(y, A)", nearly, "eigenvalue is repeated");
    expect_error(EIGH "y = U[0,m] * log(w[m]) * U[1,m]; g = grad(y, A)", ones, "eigenvalue is repeated");
    expect_error(EIGH "y = U[i,0] * U[j,0] * W[i,j]; g = grad(y, A)", twice, "eigenvalue is repeated");
    expect_error(EIGH "y = U[i,2]; h = jvp(y, A, W); z = U[i,0] * h; g = jvp(z, A, W)", twice,
                 "eigenvalue is repeated");
    expect_error(EIGH "y = log(w[m]); g = hvp(y, A, W)", twice, "eigenvalue is repeated");
    expect_error(SVD "y = U[i,m] * w[m] * V[m,j] * W[i,j]; g = grad(y, A)", twice, "singular value is repeated or 0");
    expect_error(SVD "y = U[i,m] * V[m,j] * W[i,j]; g = grad(y, A)", deficient, "singular value is repeated or 0");
    expect_error(QR "y = Q[i,m] * W[i,m]; g = grad(y, A)", deficient, "rank-deficient");
}

/* Two small values, whose gap is far above their own rounding but under 2^-17 of the largest. */
Test(slopes, of_near_values_in_f32_are_refused_only_if_inexact)
{
    const double near[] = {1000, 2, 1.005, 1};
    expect_right(
        EIGH "y = U[i,m] * w[m] * U[j,m] * W[i,j]; G = grad(y, A); g = 0; g max= abs(2 * G[i,j] - W[i,j] - W[j,i]) / 4",
        near, 1, DTYPE_F32);
    expect_right(SVD "y = U[i,m] * w[m] * V[m,j] * W[i,j]; G = grad(y, A); g = 0; g max= abs(G[i,j] - W[i,j]) / 2",
                 near, 1, DTYPE_F32);

    hbltile_diag diag;
    cr_assert_null(run_on_spectrum(EIGH "y = U[i,m] * (w[m] + 1e4) * U[j,m] * W[i,j]; g = grad(y, A)", near, 1,
                                   DTYPE_F32, 1, &diag));
    cr_expect(strstr(diag.message, "eigenvalue is repeated"), "%s", diag.message);
}

Test(slopes, that_repeated_values_leave_defined_are_right)
{
    const double twice[] = {3, 3, 1, 1}, below[] = {3, 2, 1, 1};
    expect_right(EIGH "y = log(w[m]); G = grad(y, A); I = inverse(A); g = abs(G[i,j] - I[i,j])", twice, 1, DTYPE_F64);

    /* The projector P on the leading two moves by (P S C + C S P) / (3 - 1), with C its complement. */
    const char *moved = "P[i,j] = (A[i,j] - (value(i) == value(j))) / 2; C[i,j] = (value(i) == value(j)) - P[i,j]; "
                        "H[i,j] = P[i,a] * (W[a,b] + W[b,a]) * C[b,j] / 4; g = abs(G[i,j] - H[i,j] - H[j,i])";
    expect_right(arena_format(&memory, "size m = 2; " EIGH "y = U[i,m] * U[j,m] * W[i,j]; G = grad(y, A); %s", moved),
                 twice, 1, DTYPE_F64);
    expect_right(arena_format(&memory, EIGH "y = U[i,m] * U[j,m] * W[i,j] where m < 2; G = grad(y, A); %s", moved),
                 twice, 1, DTYPE_F64);

    /* Three ways to discard the repeated values agree, and so do the two modes. */
    expect_right(EIGH "y = U[i,m] * w[m] * U[j,m] * W[i,j] where m < 2; G = grad(y, A); "
                      "f[m] = when(w[m] > 1.5, w[m]); z = U[i,m] * f[m] * U[j,m] * W[i,j]; H = grad(z, A); "
                      "size k = 2; e[k], E[i,k] = eigh(A[i,j]); t = E[i,k] * e[k] * E[j,k] * W[i,j]; d = jvp(t, A, W); "
                      "g = abs(G[i,j] - H[i,j]) + abs(d - sum(i, j: G[i,j] * W[i,j]))",
                 below, 1, DTYPE_F64);
}
