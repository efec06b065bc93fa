/* Derivatives against central differences. */
#include "base/random.h"
#include "base/text.h"
#include "support/evaluate.h"
#include "support/listing.h"
#include "support/random_program.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

TestSuite(differences, .timeout = 120);

static double seeded_result(arena *a, const program *p, void *const *inputs)
{
    const double *y = support_evaluate(a, p, inputs)[0], *seed = inputs[support_input(p, "seed")];
    double sum = 0;
    for (int64_t at = 0; at < array_elements(p->outputs[0]->array); at++)
        sum += y[at] * seed[at];
    return sum;
}

static double central_difference(arena *a, const program *p, void *const *inputs, double *element)
{
    const double step = 1e-6, kept = *element;
    *element = kept + step;
    double above = seeded_result(a, p, inputs);
    *element = kept - step;
    double below = seeded_result(a, p, inputs);
    *element = kept;
    return (above - below) / (2 * step);
}

/* The statements make y from the inputs x and w, which they do not overwrite. */
static void expect_true_derivatives(const char *statements, uint64_t seed)
{
    arena a = {0};
    const char *source =
        arena_format(&a, "size i, j, k = 3; %s; gx = vjp(y, x, seed); gw = vjp(y, w, seed); output y", statements);
    const program *forward = support_expand(&a, source, DTYPE_F64);
    const program *backward = support_expand(&a, arena_format(&a, "%s, gx, gw", source), DTYPE_F64);
    void **inputs = support_random_inputs(&a, forward, seed), **outputs = support_evaluate(&a, backward, inputs);
    for (int o = 1; o <= 2; o++) {
        double *input = inputs[support_input(forward, o == 1 ? "x" : "w")];
        for (int64_t at = 0; at < array_elements(backward->outputs[o]->array); at++) {
            double got = ((double *)outputs[o])[at], wanted = central_difference(&a, forward, inputs, &input[at]);
            double scale = 1 + fabs(wanted) + 1e-3 * fabs(seeded_result(&a, forward, inputs));
            if (!(fabs(got - wanted) <= 1e-5 * scale))
                cr_assert_fail("%s[%d] is %g, not %g, with seed %d in: %s\n%s", backward->outputs[o]->array->name,
                               (int)at, got, wanted, (int)seed, source, support_listing(&a, backward));
        }
    }
    arena_free(&a);
}

static void expect_all(const char *const *programs)
{
    for (; *programs; programs++)
        for (uint64_t seed = 0; seed < 3; seed++)
            expect_true_derivatives(*programs, seed);
}

Test(differences, of_every_operation)
{
    expect_all((const char *[]){"y[i] = exp(x[i]) * sin(w[i]) - cos(x[i] * w[i]) / (2 + w[i])",
                                "y[i] = log(2 + x[i]) * sqrt(2 - w[i]) + tanh(-x[i])",
                                "y[i] = (2 + x[i])^w[i] + 3^x[i] + w[i]^3 + (2 + w[i])^-0.5 + x[i]^0 + x[i]^1",
                                "y[i] = max(x[i], w[i]) * min(x[i], 0.1) + abs(w[i]) + max(x[i], x[i])",
                                "y[i] = (x[i] > w[i]) * x[i] + value(i) * w[i] / len(i)",
                                "a[i] = tanh(x[i]); b[i] = exp(a[i] * w[i]); y[i] = sqrt(b[i])", NULL});
}

Test(differences, of_sums_and_repeated_reads)
{
    expect_all((const char *[]){"y[i,j] = x[i,k] * x[k,j] * w[k,k]", "y[i+j] = x[i] * w[j] + x[i]",
                                "y = sum(i, j, k: x[i] + w)", "y[i] = x[i] / sum(j: exp(x[j] * w[j]))",
                                "y[i] = x[2*i+j] * w[2-j] + x[0]", "y[j,i] = x[i,j] + w[j,i]",
                                "t[i,j] = x[i,j] * w[i]; y[j,i] = t[i,j]", "t[i] = x[i] * w[i]; y[i,j] = t[i]",
                                "size e = 0; t[e] = x; y = t[e] * w + x", NULL});
}

Test(differences, of_overwrites_and_updates)
{
    expect_all((const char *[]){"y[i] = x[i]; y[i] = y[i] * w[i]; y[i] = y[i] * y[j]", "y[i] = x[i]^2; y[1] = w * y[0]",
                                "y[i] = x[i]; y[i] -= y[j] * w[i]; y[i] += x[i]",
                                "y[i,j] = x[i,j]; y[i,i] = w[i] * y[i,j]", "y[i] = x[i] * w[i]; y[i] = 1",
                                "y[i] = x[i] * w[i]; size e = 0; y[1] = y[e]", NULL});
}

Test(differences, of_padded_reads_and_dropped_writes)
{
    expect_all((const char *[]){"array x[4] pad 2; y[i] = x[2*i+j-1]^2 * w[j]",
                                "array y[3] pad 5; y[i+j-1] = x[i] * w[j]",
                                "array t[2] pad 5; t[i-1] = x[i] * w[i]; y = t[k]",
                                "array t[2] pad 5; t[j] = -0.1; t[i+j-1] max= x[i] * w[j]; y[i] = t[i]^2",
                                "array y[3] pad 0; array seed[3] pad 7; y[i+1] = x[i] * w[i]",
                                "array x[3] pad 0; array gx[3] f64 pad 3; y[i] = x[i-1] * w[i]", NULL});
}

Test(differences, of_extremes)
{
    expect_all((const char *[]){"y[i] max= x[i,j] + w[j]", "y min= exp(x[i]) * w[j] + x[j]",
                                "y[i] = w[i]; y[i] max= x[i,j]", "y[i] = w[i]; y[i] min= sin(x[i,j])",
                                "y[i+j] max= x[i] * w[j]",
                                "m[i] max= x[i,j]; y[i] = log(sum(j: exp(x[i,j] * w - m[i]))) + m[i]", NULL});
}

Test(differences, of_derivatives)
{
    expect_all(
        (const char *[]){"f = sum(i: tanh(sum(j: w[i,j] * x[j]))); y = grad(f, x)",
                         "f = x[i]^4 * sin(w[i]); g = grad(f, x); h = g[i]^2; y = grad(h, x)",
                         "array x[4] pad 0; t[i] = x[i+j-1] * w[j]; f = t[i]^3; y = grad(f, x)",
                         "m[i] max= x[i,j] * w[j]; f = m[i]^3; y = grad(f, w)", "t[i] = exp(x[i]); y = vjp(t, x, w)",
                         "t[i] = x[i]; f = t[i]^2 * w[i]; g = grad(f, t); t[i] -= 0.1 * g[i]; y = t[i]^3", NULL});
}

static const char *pick(uint64_t *state, const char *const *choices, int count)
{
    return choices[random_between(state, 0, count - 1)];
}

/* Smooth and bounded, so that differences are accurate however the statements are chained. */
static const char *random_statements(arena *a, uint64_t state)
{
    static const char *const arrays[] = {"y", "p", "q", "x", "w"};
    static const char *const subscripts[] = {"i", "j", "2-i", "1", "0", "i+j-1", "2*j-1", "i+1"};
    static const char *const signs[] = {"=", "=", "+=", "-="};
    static const char *const bodies[] = {"%s * %s", "sin(%s) - %s", "tanh(%s + %s)", "%s / (2 + cos(%s))", "%s + %s"};
    text t = {.arena = a};
    text_add(&t, "array x[3] pad 0; array w[3] pad 1; array p[3] pad 0; array q[3] pad -1; array y[3] pad 0; "
                 "p[i] = x[i]; q[i] = w[i]; y[i] = p[i] * q[i]");
    for (int64_t count = random_between(&state, 1, 6); count > 0; count--) {
        const char *parts[3];
        for (int k = 0; k < 3; k++) {
            const char *name = pick(&state, arrays, k ? 5 : 3);
            parts[k] = arena_format(a, "%s[%s]", name, pick(&state, subscripts, 8));
        }
        const char *body = arena_format(a, pick(&state, bodies, 5), parts[1], parts[2]);
        text_add(&t, "; %s %s sum(k%s%s: 0.05 * (%s))", parts[0], pick(&state, signs, 4),
                 strchr(parts[0], 'i') ? "" : ", i", strchr(parts[0], 'j') ? "" : ", j", body);
    }
    text_add(&t, "; y[i] += p[i] * q[2-i]");
    return text_string(&t);
}

Test(differences, of_random_programs)
{
    seed_range seeds = support_seeds(200);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        const char *statements = random_statements(&a, seed);
        expect_true_derivatives(statements, seed);
        expect_true_derivatives(arena_format(&a, "%s; f = sin(y[i]); y = grad(f, x)", statements), seed);
        arena_free(&a);
    }
}
