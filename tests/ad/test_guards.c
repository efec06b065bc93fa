/* Masks keep NaN and infinities out of derivatives, and hide none that reaches the result. */
#include "base/random.h"
#include "loopnest/timeline.h"
#include "support/evaluate.h"
#include "support/listing.h"
#include "support/passes.h"
#include "support/random_program.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

static arena memory;

static void release(void)
{
    arena_free(&memory);
}

TestSuite(guards, .timeout = 120, .fini = release);

/* x is -1, 0, 1, 4. */
static void expect_results(const char *statements, const char *wanted)
{
    const char *source = arena_format(
        &memory, "size i = 4; x[i] = value(i - 1) * abs(value(i - 1)); v[i] = 1; %s; output g", statements);
    for (dtype type = DTYPE_F64; type <= DTYPE_F32; type++) {
        const char *got = support_results(&memory, source, type);
        cr_expect_str_eq(got, wanted, "%s\ngives %s in %s", statements, got, dtype_name(type));
    }
}

Test(guards, each_kind_of_mask_reaches_earlier_statements)
{
    for (const char *const *mask =
             (const char *[]){"f = when(x[i] > 0, r[i])", "f = r[i] where i > 1", "size k = 2; f = r[k+2]",
                              "r[0] = 1; r[1] = 1; f = r[i]", "size k = 2; array y[k] pad 0; y[i-2] = r[i]; f = y[k]",
                              "r[0] = 0; f = max(r[i], 0.5)", "size t = 4; f = 0; for t { f += when(x[t] > 0, r[t]) }",
                              "repeat 2 { r[i] = r[i] + 1 }; f = r[i] where i > 1", NULL};
         *mask; mask++) {
        const char *start = arena_format(&memory, "q[i] = sqrt(x[i]); r[i] = 2 * q[i]; %s", *mask);
        expect_results(arena_format(&memory, "%s; g = grad(f, x)", start), "g = 0 0 1 0.5");
        expect_results(arena_format(&memory, "%s; g = jvp(f, x, v)", start), "g = 1.5");
        expect_results(arena_format(&memory, "%s; g = hvp(f, x, v)", start), "g = 0 0 -0.5 -0.0625");
        expect_results(arena_format(&memory, "%s; h = grad(f, x); g = vjp(h, x, v)", start), "g = 0 0 -0.5 -0.0625");
        expect_results(arena_format(&memory, "%s; H = hessian(f, x); g[i] = H[i,j]", start), "g = 0 0 -0.5 -0.0625");
    }
    expect_results(
        "size t = 4; size a, b = 1; f = 0; for t { A[a,b] = sqrt(x[t] - 0.75); c[a] = x[t]; y = solve(A, c); "
        "f += when(x[t] == 1, y[0]) }; g = grad(f, x)",
        "g = 0 0 -2 0");
    expect_results("l[i] = log(abs(x[i])); f max= l[i]; g = grad(f, x)", "g = 0 0 0 0.25");
    expect_results("u[i] = max(x[i], 0); y[i] = sqrt(u[i]); g = jvp(y, x, v)", "g = 0 0 0.5 0.25");
    expect_results("size j = 4; A[i,j] = sqrt(x[i] * x[j]); f = A[i,i] where i > 1; g = grad(f, x)", "g = 0 0 1 1");
}

Test(guards, what_reaches_the_result_shows)
{
    expect_results("r[i] = sqrt(x[i]); f = r[i] where i < 3; g = grad(f, x)", "g = nan inf 0.5 0");
    expect_results("r[i] = sqrt(x[i]); f = r[i]^2 where i < 3; g = grad(f, x)", "g = nan nan 1 0");
    const char *spread = "size k = 2; r[i] = sqrt(x[i]); y[i,k] = r[i] * value(k); %s; g = grad(f, x)";
    expect_results(arena_format(&memory, spread, "f = sum(k: when(x[i] >= 0, y[i,k]^2))"), "g = 0 nan 1 1");
    expect_results(arena_format(&memory, spread, "f = y[i,k]^2 where k < i"), "g = 0 nan 1 1");
    expect_results(arena_format(&memory, spread, "f = sum(k: when(x[i] > 0, y[i,k]^2))"), "g = 0 0 1 1");
    expect_results("l[i] = log(x[i]); e[i] = exp(l[i]); f = when(x[i] >= 0, e[i]); g = grad(f, x)", "g = 0 nan 1 1");
    expect_results("r[i] = sqrt(x[i]); f = max(r[i], 1.5); g = grad(f, x)", "g = nan 0 0 0.25");
    expect_results("e[i] = exp(1000 * x[i]); l[i] = log(1 + e[i]); f = l[i] where i > 2; g = grad(f, x)",
                   "g = 0 0 0 inf");
}

Test(guards, a_weight_that_happens_to_be_0_keeps_its_slope)
{
    const char *start = "l[i] = log(x[i]); f = when(x[i] > 0 , l[i]^2) where i < 3";
    expect_results(arena_format(&memory, "%s; g = hvp(f, x, v)", start), "g = 0 0 2 0");
    expect_results(arena_format(&memory, "%s; h = grad(f, x); g = vjp(h, x, v)", start), "g = 0 0 2 0");
}

Test(guards, an_infinite_slope_stays_in_its_place_in_a_jacobian)
{
    const char *diagonal = "g = nan 0 0 0 0 inf 0 0 0 0 0.5 0 0 0 0 0.25";
    expect_results("y[i] = sqrt(x[i]); g = jacobian(y, x)", diagonal);
    expect_results("u[i] = x[i] / 4; y[i] = 2 * sqrt(u[i]); g = jacobian(y, x)", diagonal);
    expect_results("y[i] = x[i]; repeat 1 { y[i] = sqrt(y[i]) }; g = jacobian(y, x)", diagonal);
    expect_results("size k = 2; r[i] = sqrt(x[i]); y[k] = r[k+1] + r[k+2]; g = jacobian(y, x)",
                   "g = 0 inf 0.5 0 0 0 0.5 0.25");
}

static const char *nests_of(const char *source)
{
    return support_listing(&memory, support_expand(&memory, source, DTYPE_F32));
}

Test(guards, large_contractions_stay_products)
{
    const char *form = "size n, c, k, j = 64; h[n,k] = max(sum(c: X[n,c] * U[c,k]), 0); y[n,j] = h[n,k] * W[k,j]; "
                       "z[n,j] = max(y[n,j], 0); f = z[n,j]^2 %s; dU = grad(f, U); dW = grad(f, W)";
    const char *plain = nests_of(arena_format(&memory, form, "")),
               *masked = nests_of(arena_format(&memory, form, "where n < 9"));
    cr_expect(strstr(plain, "dW[k,j] = dy[n,j] * h[n,k]") && strstr(plain, "= dy[n,j] * W[k,j]"), "%s", plain);
    cr_expect(strstr(masked, "dW[k,j] = dy[n,j] * h_used[n,k]"), "%s", masked);

    const char *formulas = nests_of("size n, c, k = 64; y[n,k] = max(X[n,c], 0) * W[c,k] / s[n]; f = max(y[n,k], 0); "
                                    "dW = grad(f, W); dX = grad(f, X)");
    cr_expect(strstr(formulas, "dW_factor_2[n,c] = max(X[n,c], 0)") && strstr(formulas, "dX_product[n,c] ="), "%s",
              formulas);

    const char *divided =
        nests_of("size n, c, k = 64; y[n,k] = X[n,c] * W[c,k] / s[c]; f = max(y[n,k], 0); dW = grad(f, W)");
    cr_expect(strstr(divided, "dW_factor[c] = 1 / s[c]"), "%s", divided);

    const char *causal =
        nests_of("size i, j, e = 64; S[i,j] = Q[i,e] * K[j,e] where j <= i; f = sin(S[i,j]) where j <= i; "
                 "dQ = grad(f, Q); dK = grad(f, K)");
    cr_expect(!strstr(causal, "when"), "%s", causal);
}

/* The twin's ReLU is a product, which has no guards. */
Test(guards, a_formula_in_a_convolution_is_computed_once_an_element)
{
    static const char *const layers[][2] = {{"array H[n,p,k] pad 0", "H[n,p+r-1,k]"},
                                            {"array H[n,p,k] pad 0.5", "(H[n,p+r-2,k] + b[k])"},
                                            {"array H[n,30,k]", "H[n,2*p+r,k]"},
                                            {"array H[n,40,k]", "(H[n,38-3*p-r,k] * b[k])"}};
    const char *form = "size n = 2; size p = 12; size r = 3; size k = 8; size c = 32; %s; y[n,p,c] = %s * V[r,k,c]; "
                       "f = max(y[n,p,c], 0)^2; dV = grad(f, V); dH = grad(f, H); output dV, dH";
    for (size_t k = 0; k < sizeof layers / sizeof *layers; k++) {
        const char *x = layers[k][1];
        const char *source = arena_format(&memory, form, layers[k][0], arena_format(&memory, "max(%s, 0)", x));
        const char *twin = arena_format(&memory, form, layers[k][0], arena_format(&memory, "%s * (%s > 0)", x, x));
        const program *p = support_expand(&memory, source, DTYPE_F64);
        void **inputs = support_random_inputs(&memory, p, k);
        support_assert_outputs(p, support_evaluate(&memory, p, inputs),
                               support_evaluate(&memory, support_expand(&memory, twin, DTYPE_F64), inputs), source);
        const char *listing = support_listing(&memory, p);
        cr_expect(strstr(listing, "dV_factor") && strstr(listing, "dH_product"), "%s", listing);
    }
}

Test(guards, a_temperature_may_follow_a_mask_of_minus_infinity)
{
    for (const char *const *logit = (const char *[]){"s[i] / t", "t * s[i]", "s[i] / t + 1", NULL}; *logit; logit++)
        for (const char *const *slope = (const char *[]){"grad(f, t)", "jvp(f, t, t)", "hvp(f, t, t)", NULL}; *slope;
             slope++)
            expect_results(arena_format(&memory,
                                        "s[i] = log(x[i] > 0); t = 2; z[i] = %s; m max= z[i]; e[i] = exp(z[i] - m); "
                                        "f = e[3] / sum(i: e[i]); d = %s; g = abs(d)",
                                        *logit, *slope),
                           "g = 0");
    expect_results("s[i] = log(x[i] > 0); t = 2; m max= s[i]; f = exp((s[i] - m) / t); d = grad(f, t); g = abs(d)",
                   "g = 0");
}

Test(guards, a_hessian_keeps_the_square_of_a_large_sum_in_range)
{
    for (int shift = -70; shift <= 70; shift += 140)
        expect_results(
            arena_format(&memory, "size k = 2; y[k] = %d; s = exp(y[k]); f = log(s); g = hessian(f, y)", shift),
            "g = 0.25 -0.25 -0.25 0.25");
}

Test(guards, leave_the_optimizer_its_structure)
{
    static const char *const programs[] = {
        "size i = 100000; e[i] = exp(x[i]); f = e[i] - b[i] * log(1 + e[i]); g = grad(f, x); H = hessian(f, x); s = "
        "solve(H, g); output s",
        "size i = 100000; h[i] = max(x[i], 0); y[i] = sqrt(h[i]); J = jacobian(y, x); s[i] = J[i,j] * v[j]; output s",
        "size i, j = 100000; size r = 2; K[i,j] = U[i,r] * V[j,r]; y[i] = K[i,j] * x[j]; f = y[i]^2 where i < 9; g = "
        "grad(f, x); G = grad(f, U)",
        "size i, j = 200; size k = 3; q[i,j] = (X[i,k] - X[j,k])^2; f = 1 / sqrt(q[i,j] + eps); H = hessian(f, X)"};
    for (size_t k = 0; k < sizeof programs / sizeof *programs; k++) {
        const program *p =
            support_optimize(&memory, support_expand(&memory, programs[k], DTYPE_F64), (optimize_options){0});
        const timeline t = timeline_of(&memory, p);
        for (const event *e = t.events; e < t.events + t.count; e++)
            cr_expect(!event_nest(e) || (nest_box_points(event_nest(e)) < 1000000 &&
                                         array_elements(event_nest(e)->references[0].value->array) < 1000000),
                      "%s", programs[k]);
    }
}

Test(guards, a_clamp_of_sparse_entries_stays_outside_the_dense_factors)
{
    const char *source = "size i, j, k = 3000; size r = 16; array X[i,j,k] sparse(200000); "
                         "M[i,j,k] = A[i,r] * B[j,r] * C[k,r]; f = M[i,j,k] - X[i,j,k] * log(max(M[i,j,k], 1e-9)); "
                         "g = grad(f, A); output g";
    const char *listing = support_listing(
        &memory, support_optimize(&memory, support_expand(&memory, source, DTYPE_F64), (optimize_options){0}));
    cr_expect(strstr(listing, "1e-09))) * "), "%s", listing);
}

Test(guards, infinite_rows_behind_a_relu_are_left_out)
{
    for (int size = 4; size <= 20; size += 16) {
        const char *source = arena_format(&memory,
                                          "size n, c, k = %d; X[n,c] = log((value(n) > 0)) + 1; W[c,k] = 1; "
                                          "h[n,k] = X[n,c] * W[c,k]; f = max(h[n,k], 0); d = grad(f, W); g = d[1,2]",
                                          size);
        cr_expect_str_eq(support_results(&memory, source, DTYPE_F32), arena_format(&memory, "g = %d", size - 1));
    }
}

/* Rows of X that `keep` masks get hostile numbers. The twin multiplies by the mask, so it has no guards, and it gets
 * tame numbers. The larger size is guarded by rows. */
static void expect_masked_rows_ignored(const char *losses, const char *derivative, int size, uint64_t seed)
{
    const char *form = "size n, c, k, j = %d; %s; f = %s; %s; output g";
    const char *source = arena_format(&memory, form, size, losses, "when(keep[n] > 0, l[n])", derivative);
    const program *p = support_expand(&memory, source, DTYPE_F64);
    const program *twin = support_expand(
        &memory, arena_format(&memory, form, size, losses, "(keep[n] > 0) * l[n]", derivative), DTYPE_F64);
    void **inputs = support_random_inputs(&memory, p, seed);
    void **wanted = support_evaluate(&memory, twin, inputs);
    const double *keep = inputs[support_input(p, "keep")], hostile[] = {NAN, INFINITY, -INFINITY, 1e308, 0};
    double *x = inputs[support_input(p, "X")];
    const int64_t elements = array_elements(p->inputs[support_input(p, "X")].value->array);
    for (int64_t at = 0; at < elements; at++)
        if (keep[at * size / elements] <= 0)
            x[at] = hostile[random_between(&seed, 0, 4)];

    for (int64_t at = 0; at < array_elements(p->outputs[0]->array); at++)
        cr_assert(isfinite(((double *)wanted[0])[at]), "%s", source);
    support_assert_outputs(p, support_evaluate(&memory, p, inputs), wanted, source);
    const program *optimized = support_optimize(&memory, p, (optimize_options){0});
    support_assert_outputs(p, support_evaluate(&memory, optimized, inputs), wanted, source);
}

Test(guards, masked_rows_may_hold_anything)
{
    static const char *const layers[] = {
        "h[n,k] = sum(c: X[n,c] * W[c,k]) / len(c)",
        "array X[n,c] pad 0; size r = 3; h[n,k] = X[n,c+r-1] * W[c,k] / len(c)",
        "array W[c,k]; size r = 2; a1[c,r] = W[c,r]; L[c,k] = a1[c,r] * a1[k,r]; h[n,k] = X[n,c] * L[c,k] / len(c)",
        "u[n,c] = X[n,k] * W[k,c] / len(k); q[n] = 2 + u[n,c]^2; h[n,k] = max(u[n,c], 0) * W[c,k] / q[n]",
        "h[n,k] = X[n,k]; repeat 2 { s[n,k] = h[n,c] * W[c,k]; h[n,k] = sin(s[n,k] / len(c)) }",
        "A[n,c,k] = X[n,c] * W[c,k] / len(c)^2 + (value(c) == value(k)); h[n,k] = solve(A[n,c,k], X[n,c])"};
    static const char *const activations[] = {"tanh(h[n,k])", "max(h[n,k], 0)", "1 / (1 + exp(-h[n,k]))",
                                              "sqrt(1 + h[n,k]^2)", "exp(h[n,k]) / sum(k: exp(h[n,k]))"};
    static const char *const derivatives[] = {"g = grad(f, W)", "g = grad(f, V)", "g = jvp(f, W, V)",
                                              "g = hvp(f, W, V)", "d = grad(f, W); e = d[c,k]^2; g = grad(e, V)"};
    const seed_range seeds = support_seeds(40);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        uint64_t state = seed;
        const char *layer = layers[random_between(&state, 0, 5)],
                   *activation = activations[random_between(&state, 0, 4)];
        const char *losses = arena_format(&memory, "%s; a[n,k] = %s; y[n,j] = a[n,k] * V[k,j]; l[n] = (y[n,j] - 1)^2",
                                          layer, activation);
        expect_masked_rows_ignored(losses, derivatives[seed % 5], seed % 2 ? 4 : 17, seed);
        release();
    }
}
