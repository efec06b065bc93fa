/* Derivatives through blocks, on seeded random programs with loops, windows and overwritten arrays. */
#include "base/random.h"
#include "base/text.h"
#include "lang/print_program.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/listing.h"
#include "support/passes.h"
#include "support/random_blocks.h"
#include "support/random_program.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <math.h>

TestSuite(loops, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 900);

enum { LENGTH = 4 };

#define LOSS "f = y[i]^2 + y[i] * U[i]; "

static const char *const derivatives[] = {
    "d = vjp(y, x, U); output d, y",
    "d = jvp(y, x, U); output d",
    LOSS "d = grad(f, x); e = grad(f, G); output f, d, e",
    LOSS "d = hvp(f, x, V); output d",
    "d = jacobian(y, x); output d",
    "size l = 2; top[l] = y[l]; d = jacobian(top, x); output d",
    LOSS "d = hessian(f, x); g = grad(f, x); output d, g",
    LOSS "g = grad(f, x); n = g[i]^2; d = grad(n, x); output d",
    "t[i] = U[i]; repeat 2 { t = vjp(y, x, t) }; d = jvp(y, x, t); e = vjp(y, x, V); output d, e",
    "t = jvp(y, x, U); d = vjp(t, x, V); output d",
    "t[i] = U[i]; repeat 2 { t = vjp(y, x, t) }; d = jvp(t, x, V); e = vjp(t, x, V); output d, e",
};
enum { DERIVATIVE_COUNT = sizeof derivatives / sizeof *derivatives };

static const program *expanded(arena *a, const char *function, const char *rest)
{
    return support_expand(a, arena_format(a, "%s%s", function, rest), DTYPE_F64);
}

static void expect_same(arena *a, const program *p, const program *model, const char *what)
{
    cr_assert(p->input_count == model->input_count && p->output_count == model->output_count, "%s", what);
    void **inputs = support_random_inputs(a, model, 1);
    void **got = support_evaluate(a, p, inputs), **wanted = support_evaluate(a, model, inputs);
    for (int o = 0; o < p->output_count; o++)
        cr_assert_lt(support_first_difference(p->outputs[o]->array, got[o], wanted[o], 1e-9), 0, "'%s' of\n%s",
                     p->outputs[o]->array->name, what);
}

static double dot(const double *x, const double *y)
{
    double sum = 0;
    for (int i = 0; i < LENGTH; i++)
        sum += x[i] * y[i];
    return sum;
}

static double moved_result(arena *a, const program *p, void *const *inputs, double step)
{
    void **moved = ARENA_COPY(a, inputs, p->input_count);
    double *x = moved[support_input(p, "x")] = ARENA_COPY(a, (double *)inputs[support_input(p, "x")], LENGTH);
    for (int i = 0; i < LENGTH; i++)
        x[i] += step * ((const double *)inputs[support_input(p, "V")])[i];
    return dot(inputs[support_input(p, "U")], support_evaluate(a, p, moved)[0]);
}

Test(loops, tangents_and_adjoints_are_transposes_and_match_differences)
{
    const seed_range seeds = support_seeds(60);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        const char *source = support_random_function(&a, seed).looped;
        const program *p = expanded(&a, source, "t = jvp(y, x, V); d = vjp(y, x, U); output y, t, d");
        void **inputs = support_random_inputs(&a, p, seed), **outputs = support_evaluate(&a, p, inputs);
        const double forward = dot(inputs[support_input(p, "U")], outputs[1]), step = 1e-6;
        const double reverse = dot(outputs[2], inputs[support_input(p, "V")]);
        const double difference = (moved_result(&a, p, inputs, step) - moved_result(&a, p, inputs, -step)) / (2 * step);
        cr_assert_float_eq(forward, reverse, 1e-10 * (1 + fabs(forward)), "%s", source);
        cr_assert_float_eq(forward, difference, 1e-5 * (1 + fabs(forward)), "%s", source);
        arena_free(&a);
    }
}

static void expect_twins_agree(arena *a, uint64_t seed, twins made, const char *form)
{
    const machine m = support_machine(NULL);
    const program *p = expanded(a, made.looped, form), *model = expanded(a, made.unrolled, form);
    p = seed % 2 ? support_optimize(a, p, (optimize_options){0}) : p;
    const char *printed = print_program(a, p);
    const char *what = arena_format(a, "seed %d\n%s%s\nbecame\n%s", (int)seed, made.looped, form, printed);
    expect_same(a, p, model, what);
    const program *again = support_expand(a, printed, DTYPE_F64);
    expect_same(a, again, model, what);
    for (int snapshots = 0; snapshots < 2; snapshots++)
        support_check_executor(seed / 2 % 2 ? again : p, &m,
                               &(plan_options){.compile = COMPILE_NEVER, .snapshots = snapshots}, what);
}

Test(loops, every_form_is_that_of_the_unrolled_twin_however_it_is_run_or_printed)
{
    const seed_range seeds = support_seeds(3 * DERIVATIVE_COUNT);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        expect_twins_agree(&a, seed, support_random_function(&a, seed), derivatives[seed % DERIVATIVE_COUNT]);
        arena_free(&a);
    }
}

static const char *const observations[] = {
    "e = grad(q, x)",
    "e = hvp(q, x, V)",
    "t = jvp(q, x, V); e[i] = t",
    "e = grad(q, x); own = grad(q, w); e[i] += own[i]; detach w",
    "e = grad(q, x); n = e[i]^2; e = grad(n, w)",
};
enum { OBSERVATION_COUNT = sizeof observations / sizeof *observations };

Test(loops, a_derivative_inside_a_block_goes_through_its_earlier_passes)
{
    const seed_range seeds = support_seeds(3 * OBSERVATION_COUNT);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        const char *start = "array V[4]; array total[4]; detach V, total\n";
        const char *observation =
            arena_format(&a, "w[i] += 0; q = sin(u[i] + v[i]) + s * w[i] * p[i]; %s; total[i] = e[i] - total[i] / 2",
                         observations[seed % OBSERVATION_COUNT]);
        twins made = support_random_observed(&a, seed, observation);
        made.looped = arena_format(&a, "%s%s", start, made.looped);
        made.unrolled = arena_format(&a, "%s%s", start, made.unrolled);
        expect_twins_agree(&a, seed, made, seed % 3 ? "output total, y" : "d = vjp(y, x, U); output total, d");
        arena_free(&a);
    }
}

/* In these, @ is a small shift. */
static const char *const stencil_terms[] = {
    "u[i+@,j+@]",          "0.3 * u[i+@,j+@]",        "u[i+@,j+@] * u[i+@,j+@]",
    "u[i+1,j+1]^3",        "c[i+@,j] * u[i+@,j+@]",   "sin(u[i+@,j+@])",
    "p[i-@,j] * u[i+@,j]", "value(i) * u[i+@,j] / 9", "log(2 + p[i,j]) * u[i,j]"};

Test(loops, gathered_stencils_are_transposes)
{
    const seed_range seeds = support_seeds(100);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        uint64_t state = seed;
        text source = {.arena = &a};
        text_add(&source, "size m, n = 9; size i, j = %d; array u[m,n]%s; array c[11,9]; array p[i,j] pad -1.5\n",
                 seed % 2 ? 9 : 7, seed % 2 ? " pad 0.5" : "");
        text_add(&source, "u[m,n] = x[m,n]; repeat 2 { u[%s] %s 0.1", seed % 4 == 2 ? "i+1,j+1" : "i,j",
                 seed % 3 ? "=" : "+=");
        for (int64_t left = random_between(&state, 2, 7); left > 0; left--) {
            text_add(&source, left % 3 ? " + " : " - ");
            const int64_t kind = random_between(&state, 0, sizeof stencil_terms / sizeof *stencil_terms + 2) - 3;
            for (const char *term = stencil_terms[kind < 0 ? 0 : kind]; *term; term++)
                text_add(&source, "%c", *term == '@' ? (char)('0' + random_between(&state, 0, 2)) : *term);
        }
        const program *p =
            expanded(&a, text_string(&source),
                     " }; f = sin(u[m,n]); g = grad(f, x); r = g[m,n] * V[m,n]; t = jvp(f, x, V); output r, t");
        double **results = (double **)support_evaluate(&a, p, support_random_inputs(&a, p, seed));
        cr_assert_float_eq(*results[0], *results[1], 1e-10 * (1 + fabs(*results[1])), "%s", text_string(&source));
        arena_free(&a);
    }
}

Test(loops, a_replayed_window_may_leave_its_padded_array)
{
    const char *source = "size t = 9; array w[4] pad 2; y = x; for t { y = sin(y * w[t]) }; g = grad(y, x)";
    const machine m = support_machine(NULL);
    support_check_executor(support_expand(&support_arena, source, DTYPE_F64), &m, &(plan_options){.snapshots = 1},
                           source);
}

Test(loops, the_argument_of_a_tanh_is_taken_from_the_next_pass)
{
    arena *a = &support_arena;
    const char *form = "size i, j = 16; h[i] = x[i]; %s; f = h[i]^2; g = grad(f, x); G = grad(f, W); output g, G";
    const char *pass = "z[i] = W[i,j] * h[j] + x[i]; u[i] = tanh(z[i]); h[i] = tanh(sum(j: W[j,i] * u[j]))";
    const char *looped = arena_format(a, form, arena_format(a, "repeat 3 { %s }", pass));
    const program *p = support_expand(a, looped, DTYPE_F64);
    const program *unrolled =
        support_expand(a, arena_format(a, form, arena_format(a, "%s; %s; %s", pass, pass, pass)), DTYPE_F64);
    void **inputs = support_random_inputs(a, p, 1);
    support_assert_outputs(p, support_evaluate(a, p, inputs), support_evaluate(a, unrolled, inputs), looped);
    const machine m = support_machine(NULL);
    support_check_executor(p, &m, &(plan_options){.compile = COMPILE_NEVER, .snapshots = 1}, looped);
}

Test(loops, give_known_results)
{
    static const char *const cases[][2] = {
        {"w = 2; y = 1; repeat 3 { y = y * w }; g = grad(y, w); h = hessian(y, w); output g, h", "g = 12; h = 12"},
        {"x = 3; y = x; repeat 9 until y > 50 { y = y^2 }; g = grad(y, x); h = grad(g, x)", "h = 108"},
        {"x = 99; y = x; repeat 9 until y > 50 { y = y^2 }; g = grad(y, x); output g", "g = 1"},
        {"w = 2; y = 1; repeat 3 { y = y * w; detach y; z = y * w }; g = grad(z, w); output g", "g = 8"},
        {"w = 2; y = w; repeat 3 { detach y; y = y * w }; g = grad(y, w); u = 1; t = jvp(y, w, u); output g, t",
         "g = 8; t = 8"},
        {"size t = 3; s[t] = value(t + 1); y = 1; for t { y = y * s[t] }; g = grad(y, s); output g", "g = 6 3 2"},
        {"size t = 3; x = 2; h[0,t] = 0; y = x; for t { y = y * x; h[0,t] = y }; g = jacobian(h, x); output g",
         "g = 4 12 32"},
        {"through x; r = 0.25; x = 8; detach x; repeat 2 { f = x^2; g = grad(f, x); x -= r * g }; d = grad(x, r); "
         "output d",
         "d = -16"},
        {"y = 1; up: repeat 3 { y = 2 * y }; s = 0; reverse up for t restore y { s = 10 * s + y; n[t] = s }; output n",
         "n = 421 42 4"},
    };
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        const char *got = support_results(&support_arena, cases[k][0], DTYPE_F64);
        cr_expect_str_eq(got, cases[k][1], "%s gives %s", cases[k][0], got);
    }
}
