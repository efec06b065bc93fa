/* The nests that derivatives become, and their values where differences say nothing: at ties and kinks. */
#include "ad/expand.h"
#include "base/text.h"
#include "support/evaluate.h"
#include "support/listing.h"

#include <criterion/criterion.h>

static arena memory;

static void release(void)
{
    arena_free(&memory);
}

TestSuite(expand, .timeout = 120, .fini = release);

static void expect_nests(const char *statements, const char *wanted)
{
    const char *source = arena_format(&memory, "size i, j, k = 3; %s", statements);
    const char *got = support_listing(&memory, support_expand(&memory, source, DTYPE_F32));
    cr_expect_str_eq(got, wanted, "%s\ngives %s", source, got);
}

static void expect_results(const char *source, const char *wanted)
{
    for (dtype type = DTYPE_F64; type <= DTYPE_F32; type++) {
        const char *got = support_results(&memory, source, type);
        cr_expect_str_eq(got, wanted, "%s\ngives %s in %s", source, got, dtype_name(type));
    }
}

Test(expand, the_gradient_of_a_contraction_or_a_convolution_is_one_nest)
{
    expect_nests("C[i,j] = A[i,k] * B[k,j]; dA = vjp(C, A, dC); dB = vjp(C, B, dC)",
                 "dA[i,k] = dC[i,j] * B[k,j]; dB[k,j] = dC[i,j] * A[i,k]");
    expect_nests("array X[6] pad 0; Y[i,k] = X[2*i+j-1] * W[j,k]; dX = vjp(Y, X, dY)",
                 "dX[2*i+j-1] = dY[i,k] * W[j,k]");
}

Test(expand, seeds_of_ones_copies_and_dead_nests_are_gone)
{
    expect_nests("t[i] = A[i,j] * x[j] + b[i]; f = t[i]; g = grad(f, x)", "g[j] = A[i,j]");
    expect_nests("f = 0.5 * (x[i] - m[i])^2; g = grad(f, x)", "g[i] = x[i] - m[i]");
    expect_nests("t[i] = 2 * x[i]; y[i] = t[i] + b[i]; g = vjp(y, x, u)", "g[i] = 2 * u[i]");
    expect_nests("h[i] = exp(z[i]); g = vjp(h, z, u)", "h[i] = exp(z[i]); g[i] = u[i] * h[i]");
    expect_nests("h[i] = max(z[i] + b, 0); g = vjp(h, z, u)",
                 "h[i] = max(z[i] + b, 0); g[i] = when((h[i] != 0), u[i])");
    expect_nests("unused = x[i]; y = 1; output y", "y = 1");
}

Test(expand, gradients_of_one_result_share_their_sweep_under_names_of_their_own)
{
    expect_nests("t[i] = a[i] * b[i]; f = sin(t[i]) * dt; ga = grad(f, a); gb = grad(f, b)",
                 "t[i] = a[i] * b[i]; dt_2[i] = dt * cos(t[i]); ga[i] = dt_2[i] * b[i]; gb[i] = dt_2[i] * a[i]");
}

Test(expand, each_term_of_a_tangent_is_a_contraction)
{
    expect_nests("C[i,j] = A[i,k] * A[k,j]; D = jvp(C, A, V)", "D[i,j] = V[i,k] * A[k,j]; D[i,j] += V[k,j] * A[i,k]");
}

Test(expand, a_jacobian_keeps_its_identity_as_a_factor_whatever_its_size)
{
    expect_nests("size i = 1000000000; y[i] = log(x[i]); J = jacobian(y, x)", "J[i,i] = 1 / x[i]");
    expect_nests("size i = 1000000000; y[i] = x[i]^2; J = jacobian(y, x)",
                 "J[i,p1] = 2 * x[i] * (value(i) == value(p1))");
    expect_nests("size j = 1000000000; t[j] = x[j]^2; y[i] = A[i,j] * t[j]; J = jacobian(y, x)",
                 "dt[p1,j] = A[i,j] * (value(i) == value(p1)); J[p1,j] = 2 * x[j] * dt[p1,j]");
}

Test(expand, shortcuts_add_no_dependence)
{
    expect_results("x = 2; h = x^2; f = h^2; gh = grad(f, h); gx = grad(f, x); d = grad(gx, gh); output gx, d",
                   "gx = 32; d = 0");
    expect_results("x = 0; h = exp(x); g = grad(h, x); d = grad(g, h); output g, d", "g = 1; d = 0");
}

Test(expand, a_derivative_is_by_the_current_value)
{
    expect_results("x = 3; s = x^2; x = 2 * x; f = s + x^2; g = grad(f, x); output g", "g = 12");
    expect_results("size i = 2; x[i] = 1; z[i] = 1; f = z[i]; x[i] = 2; g = grad(f, x); output g", "g = 0 0");
    expect_results("x = 3; g = grad(x, x); u = 5; h = vjp(x, x, u); output g, h", "g = 1; h = 5");
    expect_results("x = 3; f = x^2; x = grad(f, x); f = x^2; x = grad(f, x)", "x = 12");
}

Test(expand, ties_share_and_kinks_are_flat)
{
    expect_results("size i = 4; x[i] = min(value(i), 1) / 10; m max= x[i]; g = grad(m, x)",
                   "g = 0 0.333333 0.333333 0.333333");
    expect_results("size i = 3; x[i] = 1; s = 1; m = s; m min= x[i]; g = grad(m, x); h = grad(m, s)",
                   "g = 0.25 0.25 0.25; h = 0.25");
    expect_results("x = 0; f = max(x, 0) + min(0, x) + abs(x); g = grad(f, x)", "g = 0");
    expect_results("size i = 3; x[i] = value(i); h[i] = min(1, x[i]); f = h[i]; g = grad(f, x)", "g = 1 0 0");
    expect_results("x = 1; z = 1; f = max(x, z); g = grad(f, x)", "g = 0.5");
    expect_results("x = 0; p = 0; q = 2; f = x^p + x^q; g = grad(f, x); h = grad(f, q)", "g = 0; h = 0");
    expect_results("size i = 2; x[i] = value(i) * (inf - inf); m max= x[i]; g = grad(m, x)", "g = nan nan");
}

Test(expand, a_rounded_extreme_still_finds_its_points)
{
    expect_results("size i = 2; x[i] = value(i+1) / 3; m max= x[i] * 0.1; g = grad(m, x)", "g = 0 0.1");
    expect_results("size i = 2; x[i] = 0.1 * value(i); m max= exp(x[i]) + 0.1; g = grad(m, x)", "g = 0 1.10517");
    expect_results("size i = 2; array m f32; x[i] = value(i+1) / 3; m max= x[i]; g = grad(m, x)", "g = 0 1");
}

Test(expand, a_deep_chain_takes_one_sweep_and_leaves_the_program_as_it_was)
{
    enum { LAYERS = 3000 };
    text t = {.arena = &memory};
    for (int k = 0; k < LAYERS; k++)
        text_add(&t, "w%d = 2 * w%d; x = x * w%d\n", k, k, k);
    for (int k = 0; k < LAYERS; k++)
        text_add(&t, "g%d = grad(x, w%d)\n", k, k);
    const program *written = support_parse(&memory, text_string(&t), DTYPE_F64);
    const char *before = support_listing(&memory, written);
    const program *expanded = ad_expand(&memory, written, NULL);
    cr_assert(expanded && expanded->output_count == LAYERS);
    cr_expect_leq(expanded->body.count, 4 * LAYERS);
    cr_expect_str_eq(support_listing(&memory, written), before);
}
